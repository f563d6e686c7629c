import time

import pytest

from runner.release.deployment import Deployment
from runner.system.errors import Refused, SplitLive, Transient
from runner.targets.vercel.target import VercelTarget
from tests.support.vercel import FIRST_SITE, vercel_site

PROMOTE, ROLLBACK = "POST .*/promote/.*", "POST .*/rollback/.*"
CRONS = [{"path": "/nightly", "schedule": "0 3 * * *"}]


@pytest.fixture
def new(stage):
    return Deployment(stage.vercel.add_deployment({"index.html": "new"}).id)


@pytest.fixture
def first(stage):
    return Deployment(stage.vercel.first.id)


def places(stage):
    """Where the domains, the pointer and the crons are now, with no more time passing."""
    project = stage.vercel.project
    return {*(project.aliases[name] for name in stage.vercel.domains), project.pointer, project.crons}


@pytest.mark.parametrize("queue_time", [0, 9])
@pytest.mark.parametrize("job_time", [0, 1, 6])
def test_a_switch_asks_once_and_returns_when_everything_has_moved(stage, new, queue_time, job_time):
    stage.quirks.queue_time, stage.quirks.job_time, stage.quirks.page_size = queue_time, job_time, 2

    stage.target.switch(new, rollback=False)

    assert places(stage) == {new.id}
    stage.target.switch(new, rollback=False)
    assert stage.vercel.count("POST .*") == 1


@pytest.mark.parametrize(("plan", "promotes"), [("pro", 1), ("hobby", 2)])
def test_the_first_cutover_rolls_back_to_the_deployment_without_a_marker(stage, new, first, plan, promotes):
    stage.quirks.plan = plan
    stage.target.switch(new, rollback=False)

    stage.target.switch(first, rollback=True)

    assert stage.get(stage.vercel.live_url).text == FIRST_SITE["index.html"]
    assert places(stage) == {first.id}
    assert (stage.vercel.count(ROLLBACK), stage.vercel.count(PROMOTE)) == (1, promotes)


@pytest.mark.parametrize("by", ["rollback", "alias"])
def test_a_switch_that_a_person_undid_is_told_from_one_that_never_took_place(stage, new, first, by):
    project, began = stage.vercel.project, time.time()
    assert not stage.target.was_reverted(new, began)
    stage.quirks.job_outcomes = ["failed"]
    with pytest.raises(Refused):
        stage.target.switch(new, rollback=False)
    assert not stage.target.was_reverted(new, began)

    stage.target.switch(new, rollback=False)
    if by == "alias":
        project.aliases = dict.fromkeys(project.aliases, first.id)
    else:
        project.start_job(first.id, "rollback")
        project.settle()

    assert stage.target.current() == first
    assert stage.target.was_reverted(new, began)
    assert not stage.target.was_reverted(new, time.time())


def test_a_project_with_no_deployment_gets_its_first(folder):
    with vercel_site(folder, first_site=None) as vercel:
        target = VercelTarget(vercel.config)
        assert target.current() is None
        made = Deployment(vercel.add_deployment({"index.html": "new"}).id)
        target.switch(made, rollback=False)
        assert target.current() == made


@pytest.mark.parametrize(
    ("fault", "requests"),
    [
        (lambda vercel: vercel.lose_reply(PROMOTE), 1),
        (lambda vercel: vercel.lose_request(PROMOTE), 2),
        (lambda vercel: vercel.refuse(PROMOTE, 409, times=2), 3),
        (lambda vercel: vercel.refuse(PROMOTE, 429), 2),
        (lambda vercel: vercel.refuse(PROMOTE, 500), 2),
        (lambda vercel: vercel.quirks.job_outcomes.append("partial"), 2),
    ],
    ids=["lost reply", "lost request", "409", "429", "500", "half a job"],
)
def test_a_passing_fault_is_settled_by_reading(stage, new, fault, requests):
    fault(stage.vercel)

    stage.target.switch(new, rollback=False)

    assert places(stage) == {new.id}
    assert stage.vercel.count(PROMOTE) == requests


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda vercel: vercel.refuse(PROMOTE, 403), "answered 403"),
        (lambda vercel: vercel.quirks.job_outcomes.append("failed"), "ended as failed; none moved"),
        (lambda vercel: vercel.quirks.job_outcomes.append("skipped"), "ended as skipped; none moved"),
        (lambda vercel: setattr(vercel.quirks, "rolling_release", True), "rolling releases"),
    ],
    ids=["403", "failed", "skipped", "rolling"],
)
def test_a_refusal_means_that_live_will_not_move(stage, new, first, fault, cause):
    fault(stage.vercel)

    with pytest.raises(Refused, match=cause):
        stage.target.switch(new, rollback=False)

    stage.vercel.project.settle()
    assert places(stage) == {first.id}


def test_an_earlier_failed_job_is_not_taken_for_this_one(stage, new):
    stage.quirks.job_outcomes = ["failed"]
    with pytest.raises(Refused):
        stage.target.switch(new, rollback=False)
    stage.quirks.queue_time = 9

    stage.target.switch(new, rollback=False)

    assert places(stage) == {new.id}


def test_a_job_that_outlasts_the_wait_is_not_a_refusal_and_is_not_repeated(stage, new):
    stage.quirks.job_time = 60
    with pytest.raises(Transient, match="still may"):
        stage.configure(switch_timeout=0.02).switch(new, rollback=False)

    stage.configure().switch(new, rollback=False)

    assert places(stage) == {new.id}
    assert stage.vercel.count(PROMOTE) == 1


def test_a_token_that_expires_after_the_request_is_not_a_refusal(stage, new):
    def expire(moment, request):
        if moment == "after" and request.method == "POST":
            stage.vercel.refuse("GET .*", 403)

    stage.vercel.hook = expire
    with pytest.raises(Transient, match=r"still may.*403"):
        stage.target.switch(new, rollback=False)


def test_a_switch_that_cannot_look_does_not_say_that_nothing_will_move(stage, new):
    stage.vercel.project.start_job(new.id)
    stage.vercel.refuse("GET .*", 403)

    with pytest.raises(Transient, match=r"still may.*403"):
        stage.target.switch(new, rollback=False)


def test_a_rollback_outwaits_a_promote_that_has_moved_nothing_yet(stage, new, first):
    stage.quirks.job_time = 9
    stage.vercel.project.start_job(new.id)

    stage.target.switch(first, rollback=True)

    stage.vercel.project.settle()
    assert places(stage) == {first.id}


def test_a_rollback_works_with_rolling_releases_on(stage, new, first):
    stage.target.switch(new, rollback=False)
    stage.quirks.rolling_release = True

    stage.target.switch(first, rollback=True)

    assert places(stage) == {first.id}


def test_half_a_job_is_reported_and_can_be_rolled_back(stage, new, first):
    stage.quirks.job_outcomes = ["partial"]
    stage.vercel.project.start_job(new.id)
    stage.vercel.project.settle()
    with pytest.raises(SplitLive, match=f"site.test at {first.id}, www.site.test at {new.id}"):
        stage.target.current()

    stage.configure(switch_timeout=30).switch(first, rollback=True)

    assert places(stage) == {first.id}


def test_a_domain_that_only_redirects_is_not_waited_for(stage, new):
    stage.vercel.project.redirecting["old.test"] = "www.site.test"
    target = stage.configure(domains=["https://WWW.site.test/", "old.test"])

    target.switch(new, rollback=False)

    assert target.current() == new
    assert target.check(stage.release()) == []


def test_what_has_been_live_goes_live_again_where_vercel_promotes_only_once(stage, new, first):
    stage.quirks.promotes_once = True
    for to, rollback in [(new, False), (first, True), (new, False)]:
        stage.target.switch(to, rollback=rollback)
        assert places(stage) == {to.id}


def test_a_rollback_that_both_verbs_refuse_moves_the_domains_and_names_the_crons(stage, new, first, capsys):
    stage.vercel.project.deployments[new.id].output.config["crons"] = CRONS
    stage.target.switch(new, rollback=False)
    stage.quirks.promotes_once, stage.quirks.plan = True, "hobby"

    stage.target.switch(first, rollback=True)

    assert stage.target.current() == first
    assert f"the crons still run on {new.id}" in capsys.readouterr().err


@pytest.mark.parametrize("has_crons", ["first", "new"])
def test_lasting_conflicts_never_move_the_domains_without_the_crons(stage, new, first, has_crons):
    stage.vercel.project.deployments[{"first": first, "new": new}[has_crons].id].output.config["crons"] = (
        CRONS
    )
    stage.vercel.refuse(PROMOTE, 409, times=8)

    stage.target.switch(new, rollback=False)

    assert places(stage) == {new.id}
