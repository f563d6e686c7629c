"""What the phases rely on, held against every target."""

import json
from urllib.parse import quote, urljoin, urlsplit

import pytest

from runner.release.deployment import Deployment
from runner.release.release import MARKER_PATH, Mapping
from runner.release.routing.rules import OPTIONAL_SLASH, REST, SEGMENT, HeaderRule, Rule
from runner.system.errors import Refused
from tests.support.nginx_site import get
from tests.support.servers import readable_folder
from tests.targets.hosts import (
    FIRST_SITE,
    cloudflare_host,
    command_host,
    described,
    has,
    nginx_host,
    polling,
    vercel_host,
)

HOSTS = {"nginx": nginx_host, "command": command_host, "vercel": vercel_host, "cloudflare": cloudflare_host}
BEFORE = FIRST_SITE["index.html"].encode()
ODD_NAMES = [
    "a b",
    "it's",
    'say "hi"',
    "$uri",
    "100%",
    "%41",
    "a;b",
    "中文",
    "a+b",
    "{x}",
    "a#b",
    "a?b",
    "(x)",
]
SITE = {
    "index.html": "home",
    "404.html": "nothing here",
    "about/index.html": "about",
    "Case.txt": "upper",
    "case.txt": "lower",
    "empty.txt": "",
    "hidden.html": "a redirect hides this",
    "docs/guide/intro.html": "intro",
    "app.mjs": "export {}",
    "font.woff2": "font",
    **{f"{name}/{name}.html": name for name in ODD_NAMES},
}
MAPPINGS = [
    *(Mapping(f"/status/{status}", "/about/", status) for status in (301, 302, 303, 307, 308)),
    *(Mapping(f"/old/{name}", quote(f"/{name}/{name}.html"), 308) for name in ODD_NAMES),
    Mapping("/Moved", "/Case.txt", 308),
    Mapping("/moved", "/case.txt", 308),
    Mapping("/hidden.html", "/about/", 308),
    Mapping("/own-query", "/about/?from=old", 308),
    Mapping("/own-fragment", "/about/#team", 308),
    Mapping("/own-both", "/about/?from=old#team", 308),
    Mapping("/manual/*", "/docs/:splat", 301),
    Mapping("/manual/retired/*", "/about/", 302),
    Mapping("/manual/retired/but-this", "/", 307),
    Mapping("/early/exact", "/Case.txt", 308),
    Mapping("/people/boss/bio", "/", 308),
]
RULES = (
    Rule("/early/*", ("/early/", REST), "/about/", 302, early=True),
    Rule("/people/:name/bio", ("/people/", SEGMENT, "/bio", OPTIONAL_SLASH), "/team/{1}", 301),
    Rule("/swap/:a/:b", ("/swap/", SEGMENT, "/", SEGMENT), "/{2}/{1}", 307),
    Rule("/swap/*", ("/swap/", REST), "/", 302),
    Rule("/shop", ("/shop",), "/items/{1}", 301, query=(("id", None),)),
    Rule("/latest/*", ("/latest/", REST), "/docs/guide/{1}", 200),
    # Apart from the rewrite: on Vercel, a rewrite that finds no file goes on to the rules of its target.
    Rule("/about/*", ("/about/", REST), "/", 302, force=False),
    Rule("/gone/*", ("/gone/", REST), "/404.html", 410),
)
HEADERS = (
    HeaderRule("/*", ("/", REST), (("X-Everywhere", 'a "b"; c'), ("X-Section", "top"))),
    HeaderRule("/docs/*", ("/docs/", REST), (("X-Section", "docs"),)),
    HeaderRule("/:name.woff2", ("/", SEGMENT, ".woff2"), (("Cache-Control", "max-age=600"),)),
)

# The sources of the rules that a host has no way to serve. It must refuse them, by name.
BEYOND = {"cloudflare": ("/own-query", "/own-both", "/shop", "/gone/")}


@pytest.fixture(params=HOSTS)
def host(request, folder):
    with HOSTS[request.param](folder) as host:
        yield host


@pytest.fixture(params=HOSTS, scope="module")
def shipped(request):
    with readable_folder() as folder, HOSTS[request.param](folder) as host:
        host.beyond = BEYOND.get(request.param, ())
        mappings, rules = (
            tuple(one for one in given if not one.source.startswith(host.beyond))
            for given in (MAPPINGS, RULES)
        )
        host.release, host.deployment = host.ship(
            SITE, mappings, rules=rules, headers=HEADERS, not_found="404.html"
        )
        yield host


def is_refused_instead(host, path):
    source = next((one for one in host.beyond if path.startswith(one)), None)
    if source:
        release, _ = host.build(SITE, MAPPINGS, rules=RULES)
        assert any(source in error.cause for error in host.target.check(release))
    return bool(source)


def test_a_release_takes_no_traffic_until_the_switch_and_rolls_back_to_a_site_with_no_marker(host):
    target = host.target
    base, footprint = target.current(), target.footprint()
    assert base.release is None
    release, site_dir = host.build({"index.html": "new"}, [Mapping("/old.html", "/", 308)])
    assert target.find(release.id) is None
    old_page = get(host.live_url, "/old.html")[::2]
    assert old_page[0] in (200, 307)  # Cloudflare leads to /old

    with polling(host.live_url, "/") as seen:
        candidate = target.deploy(release, site_dir)
        preview = target.preview(candidate)
        host.assert_sweep_passes(release, preview)
    assert set(seen) == {(200, BEFORE)}
    assert get(host.live_url, "/old.html")[::2] == old_page
    assert (target.current(), target.footprint()) == (base, footprint)
    assert target.find(release.id) == candidate
    assert candidate.release == release.id

    with polling(host.live_url, "/") as seen:
        target.switch(candidate, rollback=False)
        assert target.current() == candidate
        host.assert_sweep_passes(release)
        way_back = target.preview(base)
        assert get(way_back.url, "/", way_back.headers).body == BEFORE
        target.switch(base, rollback=True)
    assert set(seen) == {(200, BEFORE), (200, b"new")}
    assert seen[-1] == (200, BEFORE)
    assert target.current() == base
    assert get(host.live_url, "/old.html")[::2] == old_page
    assert get(host.live_url, MARKER_PATH).status == 404
    assert host.sweep(release).failures


def test_a_description_holds_through_the_deploy_since_approvals_cover_it(host):
    release, site_dir = host.build({"index.html": "new"})
    before = described(host.target, release)
    host.target.preview(host.target.deploy(release, site_dir))
    assert before.place
    assert described(host.target, release) == before


def test_every_write_can_be_repeated(host):
    release, site_dir = host.build({"index.html": "new"})
    first = host.target.deploy(release, site_dir)
    assert host.target.deploy(release, site_dir) == first
    assert host.target.preview(first) == host.target.preview(first)
    for _ in range(2):
        host.target.switch(first, rollback=False)
        assert host.target.current() == first
    assert [each.release for each in host.target.deployments()] == [release.id, None]


@pytest.mark.parametrize("content", ["NEW", None])
def test_a_file_changed_since_the_seal_does_not_ship(host, content):
    release, site_dir = host.build({"index.html": "new", "a.txt": "a"})
    page = site_dir / "index.html"
    page.write_text(content) if content else page.unlink()
    with pytest.raises(Refused, match=r"index\.html has changed since the seal"):
        host.target.deploy(release, site_dir)
    assert host.target.find(release.id) is None

    page.write_text("new")
    assert host.target.deploy(release, site_dir).release == release.id


def test_a_switch_to_what_is_not_there_is_refused(host):
    base, missing = host.target.current(), Deployment("a" * 24, "a" * 24)
    assert not has(host.target, missing)
    with pytest.raises(Refused):
        host.target.switch(missing, rollback=False)
    assert host.target.current() == base
    assert get(host.live_url, "/").body == BEFORE


def test_pruning_spares_live_and_what_it_is_told_to_keep(host):
    base = host.target.current()
    _, live = host.ship({"index.html": "live"})
    for number in range(6):
        host.deploy({"index.html": f"never live {number}"})
    host.target.prune({base.id})
    assert has(host.target, live)
    assert get(host.live_url, "/").body == b"live"
    host.target.switch(base, rollback=True)
    assert get(host.live_url, "/").body == BEFORE


def test_clean_urls(host):
    files = {"index.html": "home", "a.html": "a", "a/b.html": "b", "c/index.html": "c", "中 文.html": "d"}
    release, _ = host.ship(files, [Mapping("/old", "/a/b", 308)], clean_urls=True)
    host.assert_sweep_passes(release)
    assert [get(host.live_url, path).body for path in ("/a", "/a/b", quote("/中 文"))] == [b"a", b"b", b"d"]


def test_a_fallback_answers_unknown_paths_but_hides_no_file_or_redirect(host):
    files = {"index.html": "app", "assets/app.js": "code"}
    release, _ = host.ship(files, [Mapping("/old", "/", 308)], fallback="index.html")
    host.assert_sweep_passes(release)
    for path in ("/users/7", "/users/7/?tab=a", "/assets/"):
        assert get(host.live_url, path)[::2] == (200, b"app")


@pytest.mark.parametrize("unknown", ["not_found", "fallback"])
def test_a_rewrite_that_finds_no_file_gets_the_sites_own_page_and_fails_no_sweep(host, unknown):
    files = {"index.html": "own page", "docs/a.txt": "a"}
    rules = (
        Rule("/latest/*", ("/latest/", REST), "/docs/{1}", 200),
        Rule("/*", ("/", REST), "/docs/{1}", 200, force=False),
    )
    release, _ = host.ship(files, rules=rules, headers=HEADERS[:1], **{unknown: "index.html"})
    host.assert_sweep_passes(release)
    for folder in ("/latest", ""):
        assert get(host.live_url, f"{folder}/a.txt")[::2] == (200, b"a")
        missing = get(host.live_url, f"{folder}/missing")
        if unknown == "not_found":
            assert missing[::2] == (404, b"own page")
        else:
            assert missing.status == (200 if host.target.behaviour.rewrites_fall_through else 404)


def test_a_splat_that_starts_with_a_slash_sends_nobody_to_another_host(host):
    rules = (
        Rule("/:a/news*", ("/", SEGMENT, "/news", REST), "/{2}", 302),
        Rule("/shop*/at/:a", ("/shop", REST, "/at/", SEGMENT), "/{1}/{2}", 302),
    )
    rows = [Mapping("/blog*", "/:splat", 301)]
    release, _ = host.ship({"index.html": "home", "a.html": "a"}, rows, rules=rules)
    host.assert_sweep_passes(release)
    for start in ("/blog", "/en/news", "/shop/at", "/shop//at"):
        location = get(host.live_url, f"{start}/other.example").headers["Location"]
        assert urljoin(host.live_url, location) == f"{host.live_url}/other.example"


def test_the_verifier_passes_odd_names_and_every_kind_of_redirect(shipped):
    shipped.assert_sweep_passes(shipped.release)
    shipped.assert_sweep_passes(shipped.release, shipped.target.preview(shipped.deployment))


def test_the_marker_names_the_release(shipped):
    assert json.loads(get(shipped.live_url, MARKER_PATH).body) == {"release": shipped.release.id}


@pytest.mark.parametrize("path", ["/missing", "/missing/", "/CASE.txt", "/MOVED", "/docs/", "/status/3011"])
def test_unknown_paths_get_the_404_page(shipped, path):
    assert get(shipped.live_url, path)[::2] == (404, b"nothing here")


@pytest.mark.parametrize(
    ("path", "status", "location"),
    [
        ("/Moved", 308, "/Case.txt"),
        ("/moved?v=1%262", 308, "/case.txt?v=1%262"),
        ("/hidden.html", 308, "/about/"),
        ("/own-query?v=1", 308, "/about/?from=old&v=1"),
        ("/own-fragment?v=1", 308, "/about/?v=1#team"),
        ("/own-both", 308, "/about/?from=old#team"),
        ("/own-both?v=1", 308, "/about/?from=old&v=1#team"),
        ("/manual/", 301, "/docs/"),
        ("/manual/a%20b/%E4%B8%AD%3F?v=1", 301, "/docs/a%20b/%E4%B8%AD%3F?v=1"),
        ("/manual/retired/x/y", 302, "/about/"),
        ("/manual/retired/but-this", 307, "/"),
        ("/early/exact", 302, "/about/"),
        ("/people/boss/bio", 308, "/"),
        ("/people/a%20b/bio/?v=1", 301, "/team/a%20b?v=1"),
        ("/swap/x/y", 307, "/y/x"),
        ("/swap/x/y/z", 302, "/"),
        ("/about/no-such-file", 302, "/"),
    ],
)
def test_redirects(shipped, path, status, location):
    if is_refused_instead(shipped, path):
        return
    reply = get(shipped.live_url, path)
    got = urljoin(shipped.live_url, reply.headers["Location"])
    accepted = {location, location.replace("from=old&v=1", "v=1&from=old")}
    assert reply.status == status
    assert got.removeprefix(shipped.live_url) in (
        accepted if shipped.target.behaviour.reorders_query else {location}
    )


def test_a_rule_with_a_condition_takes_only_the_requests_that_meet_it(shipped):
    if is_refused_instead(shipped, "/shop"):
        return
    reply = get(shipped.live_url, "/shop?id=7")
    assert (reply.status, urlsplit(reply.headers["Location"]).path) == (301, "/items/7")
    assert get(shipped.live_url, "/shop?other=7").status == 404


@pytest.mark.parametrize(
    ("path", "status", "body"),
    [
        ("/latest/intro.html", 200, b"intro"),
        ("/about/", 200, b"about"),  # a rule that is not forced yields to the file
        ("/gone/for/good", 410, b"nothing here"),
        ("/people/a/b/bio", 404, b"nothing here"),
        ("/PEOPLE/a/bio", 404, b"nothing here"),
    ],
)
def test_pages_beside_pattern_rules(shipped, path, status, body):
    assert is_refused_instead(shipped, path) or get(shipped.live_url, path)[::2] == (status, body)


@pytest.mark.parametrize(
    ("path", "section"),
    [("/", "top"), ("/docs/guide/intro.html", "docs"), ("/latest/intro.html", "top"), ("/missing", "top")],
)
def test_header_rules_go_by_the_path_asked_for_and_the_last_one_wins(shipped, path, section):
    headers = get(shipped.live_url, path).headers
    assert (headers.get_all("X-Everywhere"), headers.get_all("X-Section")) == (['a "b"; c'], [section])


def test_a_header_rule_replaces_the_hosts_own_value_on_its_paths_alone(shipped):
    assert get(shipped.live_url, "/font.woff2").headers.get_all("Cache-Control") == ["max-age=600"]
    assert get(shipped.live_url, "/app.mjs").headers["Cache-Control"] != "max-age=600"


@pytest.mark.parametrize("mode", ["navigate", "cors"])
def test_a_404_does_not_get_the_lifetime_that_a_rule_gives_its_path(shipped, mode):
    reply = get(shipped.live_url, "/missing.woff2", {"Sec-Fetch-Mode": mode})
    assert (reply.status, reply.body) == (404, b"nothing here")
    assert "max-age=600" not in reply.headers.get("Cache-Control", "")
