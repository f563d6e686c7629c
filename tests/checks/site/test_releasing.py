"""The site checks in a real `run`, on real builds."""

import shutil
import subprocess

import pytest

from tests.support.generators import GENERATORS, Source
from tests.support.project import Project, nginx_project
from tests.support.servers import readable_folder, wait_until
from tests.support.sites import write_files
from tests.targets.hosts import command_host, vercel_host

HUGO = Source("hugo")
FRAME, ABOUT, KNOTS = "layouts/baseof.html", "content/about.md", "content/posts/knots.md"
NOINDEX = '<meta name="robots" content="noindex">'
UNATTENDED = {"gates": {"auto": [1, 2, 3, 4]}}


def in_head(markup):
    return HUGO.replacing(FRAME, "</head>", markup + "\n</head>")


def build(project, source):
    source.build_into(project.folder / "dist", project.served.live_url)


def release_first(project, source):
    project.configure(**UNATTENDED)
    build(project, source)
    assert "WARNING" not in project.cli("run").stderr


@pytest.fixture(scope="module")
def live_hugo():
    with readable_folder() as folder, nginx_project(folder, adopted=False) as project:
        release_first(project, HUGO)
        yield project


@pytest.fixture
def site(live_hugo):
    """No test that takes this one lets a release go live."""
    live = live_hugo.live_release()
    yield live_hugo
    live_hugo.configure(**UNATTENDED, inspect=None)
    (live_hugo.evidence / "plan.json").unlink(missing_ok=True)
    assert live_hugo.live_release() == live


def deployments(project):
    return sorted((project.served.root / "releases").iterdir())


@pytest.mark.parametrize("generator", GENERATORS)
def test_an_everyday_edit_ships_unattended_with_no_finding(folder, generator):
    with nginx_project(folder, adopted=False) as project:
        release_first(project, Source(generator))
        first = project.live_release()
        build(project, Source(generator).with_everyday_edit())
        assert "WARNING" not in project.cli("run").stderr
        assert project.live_release() != first
        assert ", 0 findings, against the base" in project.hold(3)
        if generator == "vite":  # the candidate would serve the lost chunk, but only for some days
            next((project.folder / "dist/assets").glob("knots-*.js")).unlink()
            assert "the module /assets/knots-" in project.cli("run", expect=6).stderr


def test_what_the_files_alone_show_blocks_before_any_write_and_all_at_once(site):
    broken = in_head(NOINDEX + '<script src="http://localhost:1313/livereload.js"></script>')
    broken = broken.replacing("layouts/robots.txt", "Allow: /", "Disallow: /")
    build(site, broken.with_files({"static/images/paper.svg": None, "layouts/single.html": "<html></html>"}))
    before, cached = deployments(site), sorted((site.evidence / "cache").iterdir())
    findings = site.json("plan", expect=6)["site_checks"]
    kinds = ["missing_asset", "private_host", "robots", "noindex_site", *["empty_page"] * 3]
    assert [(one["kind"], one["level"]) for one in findings if one["level"] != "note"] == [
        (kind, "block") for kind in kinds
    ]
    assert sorted((site.evidence / "cache").iterdir()) == cached != []
    output = site.cli("run", expect=6).stderr
    assert all(one["cause"] in output for one in findings if one["level"] == "block")
    assert "robots.txt:2: " in output and "Next: add the file to the build" in output
    assert deployments(site) == before


def test_nothing_is_kept_of_a_build_with_a_leak(site):
    build(site, in_head("<!-- edited -->"))
    site.write({".env": "TOKEN=1"}, "dist")
    cached = sorted((site.evidence / "cache").iterdir())
    site.cli("run", expect=7)
    assert sorted((site.evidence / "cache").iterdir()) == cached


def test_a_path_that_a_server_might_answer_blocks_once_the_candidate_has_not(site):
    build(site, HUGO.replacing(ABOUT, "weather.", "weather. ![A map](/uploads/map.png)"))
    output = site.cli("run", expect=6).stderr
    assert "unless the candidate answers it" in output and "1 missing asset:\n    about/index.html:" in output


@pytest.mark.parametrize(
    ("source", "says"),
    [
        (HUGO.replacing(KNOTS, "/posts/tides/#spring-tides", "/Posts/Tides/"), "the build has /posts/tides/"),
        (
            HUGO.with_files({KNOTS: None, "content/posts/rope.md": HUGO.files()[KNOTS]}),
            "redirect it to /posts/rope/",
        ),
        (in_head('{{ if eq .Title "About" }}' + NOINDEX + "{{ end }}"), "it now says noindex"),
        (
            HUGO.replacing(FRAME, "{{ .Permalink }}", "https://staging.example{{ .RelPermalink }}"),
            "another host",
        ),
        (in_head('<link rel="alternate" hreflang="de" href="/de/">'), "the hreflang entry /de/ is not"),
        (
            HUGO.with_files({KNOTS: None, ABOUT: None, "content/posts/tides.md": None}),
            "drops most of the live",
        ),
    ],
    ids=["link", "rename", "noindex", "staging", "hreflang", "dropped"],
)
def test_what_needs_a_person_waits_at_hold_3_though_every_gate_is_automatic(site, source, says):
    build(site, source)
    runner = site.start()
    assert runner.next_hold()["number"] == 3, runner.output
    runner.kill()
    for text in (runner.output, site.hold(1), site.hold(3)):
        assert any(line.startswith("WARNING: ") and says in line for line in text.splitlines()), text
    assert site.hold(3).splitlines()[1].startswith("WARNING: ")
    assert site.hold(3).count(says) == 1 and "unless the candidate" not in site.hold(3)


def test_hold_3_shows_no_secret_that_stands_in_an_address(site):
    secret = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
    # Only the parser sees it whole, so the content guard lets the page through.
    escaped = "".join(f"&#{ord(letter)};" for letter in secret)
    build(site, HUGO)
    site.write({"lost.html": f'<title>Lost</title><p>See <img src="/{escaped}.png">'}, "dist")
    site.configure(inspect={"levels": {"missing_asset": "person"}})  # so it is the candidate that settles it
    runner = site.start()
    assert runner.next_hold()["number"] == 3, runner.output
    runner.kill()
    for text in (site.hold(3), site.hold(1), runner.output):
        assert secret not in text and "lost.html:1: missing asset [withheld" in text, text


def test_the_same_hold_comes_back_without_the_cache(site):
    build(site, HUGO.replacing(KNOTS, "/posts/tides/", "/nowhere/"))
    assert "WARNING: posts/knots/index.html:" in site.cli("doctor").stdout
    first = site.start()
    first.reach(3)
    first.kill()
    holds = site.hold(1), site.hold(3)
    shutil.rmtree(site.evidence / "cache")
    second = site.start()
    second.reach(3)
    second.kill()
    assert (site.hold(1), site.hold(3)) == holds


def test_the_printed_excuse_works_and_a_lowered_level_only_warns(folder):
    with nginx_project(folder, adopted=False) as project:
        release_first(project, HUGO)
        lacking = HUGO.with_files({"static/images/buoy.svg": None})
        build(project, lacking)
        assert 'kind = "missing_asset", path = "/images/buoy.svg"' in project.cli("run", expect=6).stderr
        excuse = {"kind": "missing_asset", "path": "/images/buoy.svg", "reason": "It is being redrawn"}
        project.configure(inspect={"allow": [excuse]})
        assert "WARNING" not in project.cli("run").stderr and "It is being redrawn" in project.hold(3)

        project.configure(inspect={"levels": {"robots": "warning", "broken_link": "warning"}})
        build(
            project,
            lacking.replacing(KNOTS, "/posts/tides/", "/nowhere/").with_files(
                {"layouts/robots.txt": "User-agent: *\nDisallow: /"}
            ),
        )
        output = project.cli("run").stderr
        assert "WARNING: robots.txt:2: " in output and "/nowhere/" in output
        assert b"Disallow" in project.live("/robots.txt").body


def test_what_the_operators_own_locations_answer_is_no_finding(folder):
    everywhere = "location = /about/ { return 301 /; } location = /tags/rope/ { return 410; }"
    on_live = "location /shop/ { return 200 shop; }"
    on_preview = "location /uploads/ { default_type image/png; return 200 png; }"
    with nginx_project(folder, adopted=False) as project:
        release_first(project, HUGO)
        project.served.configure(live=everywhere + on_live, preview=everywhere + on_preview)
        source = HUGO.replacing(KNOTS, "A bowline", "[Rope](/shop/rope?size=8) ![A map](/uploads/map.png)")
        build(project, source.replacing(KNOTS, "tags: [rope]", "").with_files({ABOUT: None}))
        subprocess.run(project.served.nginx.reload, check=True)
        wait_until(lambda: project.live("/shop/").status == 200, "the reload")
        runner = project.start()
        assert runner.next_hold() is None, runner.output
        runner.ended(0)
        assert "WARNING" not in project.hold(3) and "4 paths not in the build" in project.hold(3)


@pytest.mark.parametrize("host", [command_host, vercel_host])
def test_on_other_targets_the_base_is_read_from_live(folder, host):
    with host(folder) as served:
        deploy = served.config.deploy.model_dump(mode="json", exclude_unset=True)
        settings = {"name": "site", "site": {"dir": "dist", "live_url": served.live_url}, "deploy": deploy}
        with Project(served.config.folder, {**settings, **UNATTENDED}) as project:
            old_fault = HUGO.replacing(ABOUT, "weather.", "weather. ![A map](/images/map.png)")
            old_fault.build_into(project.folder / "dist", served.live_url)
            project.release()
            shutil.rmtree(project.evidence / "cache")
            edited = old_fault.replacing(ABOUT, "boats", "ships")
            edited.replacing("content/_index.md", "harbour.", "![A gull](/images/gull.png)").build_into(
                project.folder / "dist", served.live_url
            )
            output = project.cli("run", expect=6).stderr
            assert "1 missing asset:\n    index.html:" in output and "map.png" not in output


def test_a_finding_that_only_warns_stands_if_the_candidate_cannot_tell(folder):
    with nginx_project(folder) as project:
        project.configure(inspect={"levels": {"broken_link": "warning"}})
        project.served.configure(preview="location /api/ { return 503; }")
        project.write({"index.html": '<a href="/api/login">Sign in</a>'}, "dist")
        project.release()
        assert "WARNING: index.html:1: the link to /api/login" in project.hold(3)


def test_where_the_bases_files_are_unknown_lives_sitemap_says_what_must_not_be_lost(folder):
    with command_host(folder) as served:
        urls = "".join(f"<url><loc>{served.live_url}/{name}</loc></url>" for name in ("", "a.html", "dead"))
        live = {"a.html": "A", "map.xml": f"<urlset>{urls}</urlset>", "robots.txt": "Sitemap: /map.xml"}
        write_files(folder / "server/releases/first/site", live)
        deploy = served.config.deploy.model_dump(mode="json", exclude_unset=True)
        settings = {"name": "site", "site": {"dir": "dist", "live_url": served.live_url}, "deploy": deploy}
        with Project(served.config.folder, settings) as project:
            project.write({"index.html": "Home"}, "dist")
            findings = project.json("plan")["site_checks"]
            assert [(one["level"], one["kind"], one["path"]) for one in findings] == [
                ("person", "gone_page", "/a.html")
            ]
