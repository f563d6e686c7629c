"""A tab that was opened before a switch can still load its scripts."""

import re

import pytest

from tests.support.generators import Source
from tests.support.project import Project, nginx_project
from tests.support.vercel import Vercel

CHUNKS = [f"assets/page-{digit}a2b3c4d.js" for digit in "123"]


def build(project, chunk, text=None):
    for old in (project.folder / "dist/assets").glob("*"):
        old.unlink()
    project.write(
        {"index.html": f'<title>App</title>app <script src="/{chunk}"></script>', chunk: text or chunk},
        "dist",
    )


def served(project):
    return [chunk for chunk in CHUNKS if project.live("/" + chunk)[::2] == (200, chunk.encode())]


@pytest.fixture
def project(folder):
    with nginx_project(folder, adopted=False) as project:
        yield project


@pytest.mark.browser
def test_a_tab_loads_its_lazy_route_after_a_release_and_after_a_rollback(project, chromium):
    def opened_tab():
        tab = chromium.new_context().new_page()
        tab.goto(project.served.live_url)
        tab.wait_for_selector("#tides")
        return tab

    def tides_in(tab):
        with tab.expect_response(re.compile("tides")) as chunk:
            tab.click("#tides")
        assert chunk.value.status == 200
        return tab.get_by_text("twice").inner_text()

    app, dist = Source("vite"), project.folder / "dist"
    app.build_into(dist, project.served.live_url)
    project.release()
    old_tab = opened_tab()
    app.with_everyday_edit().build_into(dist, project.served.live_url)
    project.release()
    new_tab = opened_tab()
    assert "twice a day" in tides_in(old_tab)
    project.cli("rollback")
    assert "twice each day" in tides_in(new_tab)


def test_kept_assets_are_listed_swept_passed_on_and_can_be_withdrawn(project):
    build(project, CHUNKS[0])
    project.release()
    build(project, CHUNKS[1])
    planned = project.json("plan")
    assert planned["kept_assets"] == CHUNKS[:1]
    assert planned["release"] == project.json("plan", "--offline")["release"]
    runner = project.start()
    runner.reach(4)
    assert f"1 old asset kept for open tabs, 23 bytes: {CHUNKS[0]} (list" in project.hold(1)
    assert "kept asset" in project.hold(3)
    assert served(project) == CHUNKS[:1]
    # Neither a restart nor a new seal changes the choice, although its days have passed by then.
    runner.kill()
    project.configure(site={"keep_assets_days": 1e-9})
    project.cli("seal")
    assert project.release().approved == [1, 2, 3, 4], "each HOLD says for how long they are kept"
    assert served(project) == CHUNKS[:2]
    second = project.live_release()

    project.configure(site={"keep_assets_days": None})
    build(project, CHUNKS[2])
    project.release()
    assert served(project) == CHUNKS
    project.configure(site={"withdraw": ["/assets/page-2*"]})
    project.release()
    assert served(project) == [CHUNKS[0], CHUNKS[2]]

    withdrawing = project.live_release()
    project.cli("rollback", "--to", second)
    project.cli("rollback", "--to", withdrawing)
    assert served(project) == [CHUNKS[0], CHUNKS[2]]


def test_no_url_serves_what_was_deleted_or_rolled_back(project):
    def urls_that_serve(text):
        replies = {name: project.live("/" + name) for name in names}
        return [name for name, reply in replies.items() if reply.status == 200 and text in reply.body]

    def kinds_that_serve(text):
        return {name.partition(".md.")[0] for name in urls_that_serve(text)}

    def release(source, more=None):
        source.build_into(dist, project.served.live_url)
        project.write(more or {}, "dist")
        names.update(str(path.relative_to(dist)) for path in dist.rglob("*") if path.is_file())
        runner = project.start()
        runner.reach(3)
        hold = project.hold(3)
        runner.finish()
        return hold

    dist, names, site = project.folder / "dist", set(), Source("vitepress")
    page = site.with_files({"guide/wreck.md": "# Wreck\n\nThe gold lies off the cape.\n"})
    private = {
        "data/customers-9be41c07.json": '"The gold card holders"',
        "photos/0b9e6c1e-5f0a-4c57-9d1c-7a2e3b4c5d6f.jpg": "The gold",
    }
    release(page, private)
    assert len(urls_that_serve(b"The gold")) == 5  # the page, its two chunks, the list and the photo
    hold = release(site.with_everyday_edit(), {"data/customers-1c2d3e4f.json": "[]"})
    assert urls_that_serve(b"The gold") == []
    assert kinds_that_serve(b"twice a day") == {"assets/guide_tides"}
    assert re.search(
        r"Kept for open tabs until the first release 7 days after their replacement: \d+ file", hold
    )
    assert "guide_tides" not in "".join(re.findall(r"dropped \(.*?\)", hold))

    release(page.replacing("guide/tides.md", "twice a day", "twice daily"), private)
    project.cli("rollback")
    assert urls_that_serve(b"The gold") == []
    assert kinds_that_serve(b"twice daily") == {"assets/guide_tides"}


def test_a_list_of_posts_that_quotes_a_deleted_one_is_not_kept(project):
    project.configure(gates={"auto": [1, 2, 3, 4]})
    listing = 'posts = [{url: "/wreck", excerpt: "The gold"}]'
    project.write({"wreck.html": "<title>Wreck</title>The gold"}, "dist")
    build(project, CHUNKS[0], listing)
    project.release()
    (project.folder / "dist/wreck.html").unlink()
    build(project, CHUNKS[1], "posts = []")
    project.release()
    assert project.live("/" + CHUNKS[0]).status == 404

    project.write({"wreck.html": "<title>Wreck</title>The gold"}, "dist")
    build(project, CHUNKS[2], listing)
    project.release()
    project.cli("rollback")
    assert project.live("/" + CHUNKS[2]).status == 404


def test_on_vercel_the_bytes_are_read_from_live(folder):
    with Vercel(folder / "vercel") as vercel:
        deploy, live_url, secrets = vercel.settings()
        settings = {
            "name": "site",
            "site": {"dir": "dist", "live_url": live_url},
            "deploy": deploy,
        }
        with Project(folder / "project", settings, env=secrets) as project:
            for chunk in CHUNKS[:2]:
                build(project, chunk)
                project.release()
            assert served(project) == CHUNKS[:2]


def test_the_guard_scans_kept_assets_and_its_remedy_works(project):
    build(project, CHUNKS[0], "internal-name")
    project.release()
    build(project, CHUNKS[1])
    project.configure(guard={"patterns": [{"name": "codename", "regex": "internal-name"}]})
    output = project.release(expect=7).output
    assert f"kept for open tabs: dist/{CHUNKS[0]}" in output
    assert "withdraw under [site]" in output
    project.configure(site={"withdraw": CHUNKS[:1]})
    project.release()
    assert project.live("/" + CHUNKS[0]).status == 404


def test_an_old_asset_that_live_has_lost_stops_no_release(project):
    build(project, CHUNKS[0])
    project.release()
    build(project, CHUNKS[1])
    project.cli("seal")
    (project.served.root / "releases" / project.live_release() / "site" / CHUNKS[0]).write_text("damaged")
    assert "live no longer gives their bytes" in project.release(expect=3).output
    assert "cannot be read from live, so they are not kept" in project.cli("seal").stderr
    project.release()
    assert served(project) == CHUNKS[1:2]
