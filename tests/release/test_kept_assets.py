"""Which assets of earlier releases stay served."""

import json
from dataclasses import replace

import pytest

from runner.release.files.kept_assets import choose, naming_no_dropped_page
from runner.release.release import File, KeptAsset, Mapping, Release, Serving, canonical
from runner.release.routing.rules import REST, Rule

DAY = 86_400
FILE = File("f" * 64, 1)
OLD, OLDER = "assets/[id]-1a2b3c4d.js", "assets/app-5e6f7a8b.css"


def site(*names, **parts):
    """It has a successor of OLD and of OLDER, unless it has that file itself."""
    successors = {OLD: "assets/[id]-9c8d7e6f.js", OLDER: "assets/app-9c8d7e6f.css"}
    bundles = [new for old, new in successors.items() if old not in names]
    return Release(dict.fromkeys(("index.html", *bundles, *names), FILE), **parts)


def only(names):
    return Release(dict.fromkeys(names.split(), FILE))


def kept(release, base, days=7, base_went_live=None, now=100 * DAY):
    return choose(release, base, days=days, base_went_live=base_went_live, now=now)


@pytest.mark.parametrize(
    ("before", "after", "is_kept"),
    [
        *((f"a-1a2b3c4d.{end}", f"a-5e6f7a8b.{end}", True) for end in ("js", "css", "woff2", "js.gz")),
        *((f"a-1a2b3c4d.{end}", f"a-5e6f7a8b.{end}", False) for end in ("json", "jpg", "svg", "js.map")),
        ("a-1a2b3c4d.js", "b-5e6f7a8b.js", False),
        ("_astro/a.js", "_astro/b.js", False),
        ("a-1a2b3c4d.js gone.html", "a-5e6f7a8b.js", True),
        ("1a2b3c4d.js 2a2b3c4d.js", "2a2b3c4d.js 3a2b3c4d.js", True),
        ("1a2b3c4d.js 2a2b3c4d.js", "2a2b3c4d.js", False),
        ("1a2b3c4d.js 2a2b3c4d.js gone.html", "2a2b3c4d.js 3a2b3c4d.js new.html", False),
    ],
)
def test_only_code_and_fonts_with_a_successor_are_kept(before, after, is_kept):
    assert list(kept(only(after), only(before))) == before.split()[:is_kept]


@pytest.mark.parametrize(
    ("dropped", "asset", "content", "is_kept"),
    [
        ("posts/wreck.html", "a.js", b'{"url":"/posts/wreck.html"}', False),
        ("posts/wreck/index.html", "a.mjs", b'"\\u002Fposts\\u002Fwreck"', False),
        ("über uns.html", "a.js", b'"/%C3%BCber%20uns"', False),
        ("沈没.html", "a.js", b"any script", False),
        ("posts/wreck.html", "a.js.gz", b"\x1f\x8b", False),
        ("posts/wreck.html", "a.js", None, False),
        ("posts/wreck/index.html", "a.js", b'"/posts/fog/index.html"', True),
        ("posts/wreck.html", "a.css", b".wreck {}", True),
        ("wreck.jpg", "a.js.gz", None, True),
    ],
)
def test_a_script_that_names_a_dropped_page_is_not_kept(dropped, asset, content, is_kept):
    base = Release({dropped: FILE})
    assert bool(naming_no_dropped_page([asset], Release({}), base, lambda name: content)) == is_kept


def test_what_an_earlier_release_kept_goes_with_its_successor():
    base = replace(only("a-5e6f7a8b.js"), kept={"a-1a2b3c4d.js": KeptAsset(*FILE)})
    assert kept(only("b-5e6f7a8b.js"), base) == {}


def test_only_dropped_assets_with_hashed_names_are_kept():
    base = site(OLD, OLDER, "logo.png", "about.html", "post-1a2b3c4d.html")
    assert kept(site(OLDER), base) == {OLD: KeptAsset(*FILE)}
    assert kept(site(), base, days=0) == kept(site(), None) == {}


def test_an_asset_is_kept_for_its_days_from_the_switch_that_dropped_it():
    second = replace(site(OLD), kept={OLDER: KeptAsset(*FILE)})
    third = replace(site(), kept=kept(site(), second, base_went_live=100 * DAY, now=106 * DAY))
    assert third.kept == {OLD: KeptAsset(*FILE), OLDER: KeptAsset(*FILE, 100 * DAY)}
    assert list(kept(site(), third, base_went_live=106 * DAY, now=107 * DAY)) == [OLD]
    assert kept(site(), third, base_went_live=106 * DAY, now=113 * DAY) == {}
    assert OLDER not in kept(site(OLDER), third, base_went_live=106 * DAY, now=106 * DAY)


@pytest.mark.parametrize(
    ("release", "is_kept"),
    [
        *((site(withdrawn=(each,)), False) for each in (OLD, f"/{OLD}", "*.js", "assets", "assets/", "*")),
        (site(withdrawn=("assets/app-*", "asset")), True),
        (site(mappings=(Mapping("/assets/*", "/", 301),)), False),
        (site(rules=(Rule("", ("/assets/", REST), "", 410, force=False),)), False),
        (site(rules=(Rule("", (f"/{OLD}",), "/new.js", 301, force=False),)), False),
        (site(rules=(Rule("", ("/", REST), "/index.html", 200),)), False),
        (site(rules=(Rule("", ("/", REST), "/index.html", 200, force=False),)), True),
        (site("assets"), False),
        (site(f"{OLD}/index.html"), False),
        (site(serving=Serving(base="/docs")), False),
    ],
)
def test_what_the_operator_withdraws_or_the_release_has_no_room_for_is_not_kept(release, is_kept):
    assert bool(kept(release, site(OLD))) == is_kept


def test_of_prebuilt_output_only_static_files_are_kept():
    prebuilt = Serving(prebuilt=True)
    base = site(f"static/{OLD}", f"functions/a.func/{OLD}", serving=prebuilt)
    release = site(*(name.replace("1a2b", "9c8d") for name in base.site), serving=prebuilt)
    assert list(kept(release, base)) == [f"static/{OLD}"]
    assert kept(replace(release, withdrawn=(f"/{OLD}",)), base) == {}


def test_the_id_depends_on_the_inputs_alone():
    sealed = replace(site(), kept={OLD: KeptAsset(*FILE, 5)})
    assert site().id == sealed.id == sealed.as_served().id != site(withdrawn=(OLD,)).id
    assert list(sealed.as_served().site) == sorted([OLD, *site().site])
    assert Release.from_json(json.loads(canonical(sealed.to_json()))) == sealed
