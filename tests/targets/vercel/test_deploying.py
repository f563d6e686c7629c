import os

import pytest

from runner.release.deployment import Deployment
from runner.release.release import Mapping
from runner.system.errors import Mismatch, Refused, RunnerError, Transient
from tests.support.vercel import TOKEN
from tests.support.vercel_project import DEFAULT_ALIAS, TEAM_SLUG
from tests.targets.hosts import has

CREATE = "POST /v13/deployments"
OTHER = {"index.html": "other"}


def test_a_deploy_moves_only_the_default_alias(stage):
    before = stage.target.footprint()

    deployment = stage.deploy()

    assert stage.target.footprint() == before
    assert stage.target.current() == Deployment(stage.vercel.first.id)
    assert stage.vercel.project.aliases[DEFAULT_ALIAS] == deployment.id


@pytest.mark.parametrize(
    ("what", "names"),
    [
        ("domains", {"domain www.site.test", "domain site.test"}),
        ("pointer", set()),
        ("crons", {"crons deployment"}),
    ],
)
def test_the_footprint_shows_what_a_deploy_moved(stage, what, names):
    stage.quirks.deploy_moves = {what}
    before = stage.target.footprint()
    stage.deploy()

    assert {name for name, value in stage.target.footprint().items() if value != before[name]} == names


@pytest.mark.parametrize("lose_reply", [False, True])
def test_a_late_listing_or_a_lost_reply_makes_no_second_deployment(stage, lose_reply):
    stage.configure(listing_delay=60)
    stage.quirks.listing_lag, stage.quirks.build_time = 12, 3
    if lose_reply:
        stage.vercel.lose_reply()

    deployment = stage.deploy()

    assert stage.target.find(deployment.release) == stage.deploy() == deployment
    assert len(stage.vercel.deployments_of(deployment.release)) == 1


def test_a_build_in_progress_is_absent_but_awaited_and_not_repeated(stage):
    release = stage.release()
    building = stage.vercel.add_deployment(
        OTHER, meta={"releaseId": release.id}, state="BUILDING", ends_at=10**9
    )
    assert stage.target.find(release.id) is None
    with pytest.raises(Transient, match="still BUILDING"):
        stage.configure(deploy_timeout=0.05).deploy(release, stage.site)
    building.ends_at = len(stage.vercel.requests) + 8

    assert stage.configure().deploy(release, stage.site).id == building.id
    assert stage.asked() == []


@pytest.mark.parametrize("state", ["ERROR", "CANCELED"])
def test_a_failed_deployment_counts_as_absent(stage, state):
    stage.quirks.build_outcomes = [state]
    with pytest.raises(Refused, match=f"ended as {state}"):
        stage.deploy()
    assert stage.target.find(stage.release().id) is None
    assert stage.target.deployments() == [Deployment(stage.vercel.first.id)]

    assert stage.deploy() == stage.target.find(stage.release().id)


def test_vercels_reason_for_a_failed_build_is_quoted(stage):
    stage.quirks.bulk_capacity = 0
    with pytest.raises(Refused, match="capacity for bulk redirects"):
        stage.deploy(mappings=[Mapping(f"/{n}", f"/?{n}", 301) for n in range(2100)])


@pytest.mark.parametrize("sparse", [False, True])
def test_a_release_is_found_on_a_late_page_among_others(stage, sparse):
    stage.quirks.page_size, stage.quirks.sparse = 2, sparse
    stage.configure(team=TEAM_SLUG if not sparse else stage.vercel.deploy_table["team"])
    deployment = stage.deploy()
    others = [stage.vercel.add_deployment(OTHER, meta={"releaseId": name}) for name in ("f" * 24, "v2", "v3")]

    assert stage.target.find(deployment.release) == deployment
    assert stage.target.find("0" * 24) is None
    assert [one.release for one in stage.target.deployments()] == [
        None,
        None,
        "f" * 24,
        deployment.release,
        None,
    ]
    assert stage.target.deployments()[0].id == others[-1].id


def test_of_several_deployments_the_oldest_counts_unless_another_is_live(stage):
    meta = {"releaseId": "a" * 24}
    stage.vercel.add_deployment(OTHER, meta=meta, target=None)  # a preview cannot be promoted
    oldest, newer = (stage.vercel.add_deployment(OTHER, meta=meta) for _ in range(2))
    assert stage.target.find("a" * 24).id == oldest.id
    stage.vercel.project.make_live(newer.id)
    assert stage.target.find("a" * 24).id == newer.id


def test_a_deleted_deployment_has_no_preview(stage):
    deployment = stage.deploy()
    stage.vercel.project.deployments[deployment.id].state = "DELETED"

    assert not has(stage.target, deployment)
    with pytest.raises(Mismatch, match="no longer serves"):
        stage.target.preview(deployment)


def test_a_file_edited_after_the_seal_is_not_deployed(stage):
    release = stage.release()
    (stage.site / "index.html").write_text("<p>edit")

    with pytest.raises(RunnerError, match=r"index\.html"):
        stage.target.deploy(release, stage.site)
    assert stage.asked() == []


def test_reads_wait_as_long_as_vercel_asks(stage, sleeps):
    stage.vercel.refuse("GET /v4/aliases", 429, headers={"Retry-After": "42"})
    stage.vercel.lose_request("GET /v4/aliases")
    stage.vercel.refuse("GET /v4/aliases", 503)

    assert stage.target.current() == Deployment(stage.vercel.first.id)
    assert (len(sleeps), sleeps[0]) == (3, 42)


def test_a_listing_that_fails_is_not_taken_for_absence(stage):
    stage.vercel.refuse("GET /v6/deployments", 500, times=6)
    with pytest.raises(Transient, match="answered 500"):
        stage.deploy()
    stage.vercel.refuse("GET /v6/deployments", 200)
    with pytest.raises(Refused, match="did not list the deployments"):
        stage.deploy()
    assert stage.asked() == []


def test_the_cli_gets_no_other_secret_and_its_token_stays_out_of_errors(stage, monkeypatch):
    spy = stage.folder / "spy"
    spy.write_text(
        f'#!/bin/sh\nenv > {spy}.env\necho "$@" > {spy}.args\necho "bad $VERCEL_TOKEN" >&2\nexit 1\n'
    )
    spy.chmod(0o755)
    monkeypatch.setenv("AI_AGENT", "1")
    stage.configure(cli="./spy", listing_delay=0)

    with pytest.raises(Refused, match="bad ") as refusal:
        stage.deploy()

    assert TOKEN not in str(refusal.value) + spy.with_suffix(".args").read_text()
    given = {line.partition("=")[0] for line in spy.with_suffix(".env").read_text().splitlines()}
    withheld = {"AI_AGENT", "AWS_SECRET_ACCESS_KEY", "VERCEL_AUTOMATION_BYPASS_SECRET"}
    assert withheld <= set(os.environ) - given
    assert {"VERCEL_TOKEN", "VERCEL_TELEMETRY_DISABLED"} <= given
