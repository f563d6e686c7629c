"""Whole releases, through the command."""

import pytest

from tests.support.project import NEW_SITE, OLD_SITE, Project
from tests.support.workers import SERVICE_TOKEN, TOKEN, worker_site


@pytest.fixture
def worker():
    with worker_site(OLD_SITE) as worker:
        yield worker


def job(folder, worker, auto=(1, 2, 3, 4), **tables):
    settings = {"name": "site", "site": {"dir": "dist", "live_url": worker.live_url}, "gates": {"auto": auto}}
    project = Project(
        folder, {**settings, "deploy": worker.deploy_table, **tables}, env={"CLOUDFLARE_API_TOKEN": TOKEN}
    )
    project.write(NEW_SITE, "dist")
    return project


def test_one_job_releases_and_a_new_machine_rolls_back_by_the_ledger_in_a_bucket(folder, worker, s3):
    ledger = {"store": f"s3://{s3.bucket}/{s3.new_prefix()}", "endpoint": s3.url}
    with job(folder / "first", worker, ledger=ledger) as first:
        assert first.release().approved == []
        assert first.live_release() == first.sealed_release()
        assert "one host only" not in first.hold(1)
    with job(folder / "second", worker, ledger=ledger) as second:
        second.cli("rollback")
        assert second.live().body.decode() == OLD_SITE["index.html"]


def test_a_person_is_asked_before_a_draft_is_open_to_all_and_not_if_it_is_behind_access(folder, worker):
    with job(folder, worker, auto=(1, 2, 4)) as project:
        runner = project.start()
        assert runner.next_hold()["number"] == 1
        assert "anyone with the address can see the draft" in project.hold(1)
        assert (worker.uploaded, len(worker.versions)) == ([], 1)
        runner.kill()

        worker.has_access = True
        said = project.cli("doctor", expect=3)
        assert "CF-Access-Client-Id" in said.stdout + said.stderr
        names = {"CF-Access-Client-Id": "ACCESS_ID", "CF-Access-Client-Secret": "ACCESS_SECRET"}
        project.configure(verify={"access": [{"origin": worker.url_of(n), "headers": names} for n in (1, 2)]})
        project.env |= dict(zip(names.values(), SERVICE_TOKEN.values(), strict=True))
        assert project.release().approved == [3]
