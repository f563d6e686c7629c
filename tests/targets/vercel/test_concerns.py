"""What a deploy may move before any switch, and what the reviewer is told of it."""

import json
from types import SimpleNamespace

import pytest

from runner.machine.concerns import Concerns
from runner.release.release import File, Mapping, Release, Serving
from tests.targets.hosts import described

CRONS = [{"path": "/nightly", "schedule": "0 3 * * *"}]


def output(stage, **config):
    files = {"config.json": json.dumps({"version": 3, **config}), "static/index.html": "home"}
    return stage.release(files, serving=Serving(prebuilt=True))


def sealed(stage, release, **older):
    return SimpleNamespace(release=release, footprint=stage.target.footprint() | older)


def concerns(stage, release):
    return described(stage.target, release).concerns


def moved_since(stage, seal):
    return sorted({name for name, _ in stage.target.footprint(seal).items() ^ seal.footprint.items()})


def test_a_plain_site_raises_none(stage):
    found = concerns(stage, stage.release())
    assert found == concerns(stage, output(stage)) == Concerns(evidence=found.evidence)
    assert "*.vercel.app" in found.evidence[0]


def test_crons_that_could_start_or_stop_early_need_a_person(stage):
    (line,) = concerns(stage, output(stage, crons=CRONS)).needs_person
    assert "crons (0 3 * * * /nightly) may then run against production" in line
    stage.vercel.first.output.config["crons"] = CRONS
    (line,) = concerns(stage, output(stage)).needs_person
    assert "(0 3 * * * /nightly) may then stop" in line


def test_crons_may_move_to_this_release_and_to_no_other(stage):
    stage.quirks.deploy_moves = {"crons"}
    own, other = sealed(stage, output(stage, crons=CRONS)), sealed(stage, Release(site={}))
    stage.target.deploy(own.release, stage.site)
    assert moved_since(stage, own) == []
    assert moved_since(stage, other) == ["crons", "crons deployment"]


def test_a_cancelled_deployment_moves_nothing_even_for_an_older_seal(stage):
    seal = sealed(stage, Release(site={}), **{"production pointer": stage.vercel.first.id})
    stage.vercel.add_deployment({"index.html": "skipped"}, state="CANCELED")
    assert moved_since(stage, seal) == []


@pytest.mark.parametrize(
    ("plan", "megabytes", "warns"),
    [
        ("hobby", 100, False),
        ("hobby", 101, True),
        ("pro", 101, False),
        ("pro", 1001, True),
        ("enterprise", 9999, False),
    ],
)
def test_a_site_over_the_plans_upload_limit_is_a_warning(stage, plan, megabytes, warns):
    stage.quirks.plan = plan
    found = concerns(stage, Release(site={"film.mp4": File("0" * 64, megabytes * 10**6)}))
    assert len(found.warnings) == warns and not (found.blocks or found.needs_person)


def test_a_redirect_under_well_known_is_a_warning(stage):
    rows = [Mapping("/.well-known/webfinger", "/about/", 301), Mapping("/old", "/about/", 301)]
    (line,) = concerns(stage, stage.release(mappings=rows)).warnings
    assert "rewrite /.well-known/webfinger. " in line
