"""Old seals and sweep results are deleted, and `audit` still tells a loss from that."""

import pytest

from runner.stores.records.audit import AuditLog
from runner.stores.records.checking import check_audit
from runner.stores.records.retention import expire_bulky_files
from tests.stores.records.logs import approve, hold

RELEASES = [digit * 24 for digit in "abcd"]


@pytest.fixture
def log(tmp_path):
    made = AuditLog(tmp_path)
    for release in RELEASES:
        made.append("seal", release, {"plan.json": release.encode()})
        approve(made, release, 1, hold(made, release, 1))
        made.append("sweep", release, {"sweep.json": b"[]"})
    expire_bulky_files(made, keep_releases=2)
    return made


def kept(log, release):
    return sorted(path.name.partition(".")[0] for path in (log.folder / "releases" / release).iterdir())


def test_old_releases_keep_their_holds_and_approvals_and_the_log_verifies(log):
    assert [kept(log, release) for release in RELEASES[1:3]] == [
        ["GO-1", "HOLD-1"],
        ["GO-1", "HOLD-1", "plan", "sweep"],
    ]
    expire_bulky_files(log, keep_releases=2)
    assert [event["event"] for event in log.events()].count("expired") == 1
    assert check_audit(log.folder).problems == []


@pytest.mark.parametrize(("release", "name"), [(RELEASES[0], "HOLD-1"), (RELEASES[2], "plan")])
def test_any_other_missing_file_is_still_a_problem(log, release, name):
    next((log.folder / "releases" / release).glob(f"{name}.*")).unlink()
    [problem] = check_audit(log.folder).problems
    assert "is missing" in problem


def test_a_release_that_is_sealed_again_gets_its_seal_back(log):
    log.append("seal", RELEASES[0], {"plan.json": RELEASES[0].encode()})
    expire_bulky_files(log, keep_releases=2)
    assert "plan" in kept(log, RELEASES[0]) and "plan" not in kept(log, RELEASES[2])
    assert check_audit(log.folder).problems == []


def test_an_edited_seal_is_not_deleted_so_audit_goes_on_reporting_it(log):
    next((log.folder / "releases" / RELEASES[2]).glob("plan.*")).write_text("edited")
    expire_bulky_files(log, keep_releases=1)
    [problem] = check_audit(log.folder).problems
    assert "was edited" in problem


def test_no_added_event_excuses_the_loss_of_the_newest_seal(log):
    next((log.folder / "releases" / RELEASES[3]).glob("plan.*")).unlink()
    log.append("expired", "", before=1000)
    [problem] = check_audit(log.folder).problems
    assert "is missing" in problem


def test_rejected_releases_do_not_push_out_the_seal_that_a_rollback_may_need(tmp_path):
    log = AuditLog(tmp_path)
    for release, outcome in zip(RELEASES, ("live", "rejected", "rejected", "live"), strict=True):
        log.append("seal", release, {"plan.json": release.encode()})
        log.append("outcome", release, outcome=outcome)
    expire_bulky_files(log, keep_releases=2)
    assert [kept(log, release) for release in RELEASES] == [["plan"], [], ["plan"], ["plan"]]
    assert check_audit(log.folder).problems == []
