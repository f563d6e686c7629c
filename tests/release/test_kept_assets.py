"""Which assets of earlier releases stay served."""

import json
from dataclasses import replace

import pytest

from runner.release.files.kept_assets import choose
from runner.release.release import File, KeptAsset, Mapping, Release, Serving, canonical
from runner.release.routing.rules import REST, Rule

DAY = 86_400
FILE = File("f" * 64, 1)
OLD, OLDER = "assets/[id]-1a2b3c4d.js", "assets/app-5e6f7a8b.css"


def site(*names, **parts):
    return Release(dict.fromkeys(("index.html", *names), FILE), **parts)


def kept(release, base, days=7, base_went_live=None, now=100 * DAY):
    return choose(release, base, days=days, base_went_live=base_went_live, now=now)


def test_only_dropped_assets_with_hashed_names_are_kept():
    base = site(OLD, OLDER, "logo.png", "about.html", "post-1a2b3c4d.html")
    assert kept(site(OLDER), base) == {OLD: KeptAsset(*FILE)}
    assert kept(site(), base, days=0) == kept(site(), None) == {}


def test_an_asset_is_kept_for_its_days_from_the_switch_that_dropped_it():
    first = site(OLDER)
    second = replace(site(OLD), kept=kept(site(OLD), first, base_went_live=1 * DAY))
    third = replace(site(), kept=kept(site(), second, base_went_live=100 * DAY, now=106 * DAY))
    assert third.kept == {OLD: KeptAsset(*FILE), OLDER: KeptAsset(*FILE, 100 * DAY)}
    assert list(kept(site(), third, base_went_live=106 * DAY, now=107 * DAY)) == [OLD]
    assert kept(site(), third, base_went_live=106 * DAY, now=113 * DAY) == {}
    assert list(kept(site(OLDER), third, base_went_live=106 * DAY, now=106 * DAY)) == [OLD]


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
    assert list(kept(site(serving=prebuilt), base)) == [f"static/{OLD}"]
    assert kept(site(serving=prebuilt, withdrawn=(f"/{OLD}",)), base) == {}


def test_the_id_depends_on_the_inputs_alone():
    sealed = replace(site(), kept={OLD: KeptAsset(*FILE, 5)})
    assert site().id == sealed.id == sealed.as_served().id != site(withdrawn=(OLD,)).id
    assert list(sealed.as_served().site) == [OLD, "index.html"]
    assert Release.from_json(json.loads(canonical(sealed.to_json()))) == sealed
