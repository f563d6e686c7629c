"""The target against an API that loses replies, lists late, and is used by other people too."""

import time
from itertools import cycle

import pytest

from runner.system.errors import Refused, SplitLive, Transient
from runner.targets.cloudflare import target as module
from runner.targets.registry import open_target
from tests.support.nginx_site import get
from tests.support.vercel_wire import Drop, Reply, serving
from tests.support.workers import READ_ONLY_TOKEN, SCRIPT, failure
from tests.targets.hosts import described, has

UPLOAD, CREATE, SWITCH = "POST /assets/upload", f"POST {SCRIPT}/versions", f"POST {SCRIPT}/deployments"
SITE = {"index.html": "new", **{f"{number}.txt": str(number) for number in range(15)}}


def drop_once(worker, *at):
    def hook(*now):
        if now == at:
            worker.hook = lambda *_: None
            raise Drop

    worker.hook = hook


def refusals(host, files=SITE):
    """As a new start finds them."""
    errors = open_target(host.config).check(host.build(files)[0])
    assert (host.server.uploaded, host.server.calls.count(CREATE)) == ([], 0)
    return "\n".join(f"{error.cause} {error.remedy}" for error in errors)


def test_only_what_is_missing_is_uploaded_also_after_a_failure_half_way(host):
    worker = host.server
    release, site_dir = host.build(SITE)
    worker.hook = lambda moment, call: moment == "before" and worker.uploaded and failure(400, 1, "No")
    with pytest.raises(Refused):
        host.target.deploy(release, site_dir)
    assert len(worker.uploaded) == 10
    worker.hook = lambda *_: None
    host.target.deploy(release, site_dir)
    assert len(worker.uploaded) == len(SITE) + 1
    worker.uploaded.clear()
    host.deploy({**SITE, "index.html": "newer"})
    assert sorted(content[:5] for content in worker.uploaded) == [b"newer", b'{"rel']


@pytest.mark.parametrize("call", [f"POST {SCRIPT}/assets-upload-session", UPLOAD, CREATE, SWITCH])
def test_a_lost_reply_leaves_one_version_and_one_switch(host, call):
    release, site_dir = host.build(SITE)
    drop_once(host.server, "after", call)
    host.target.switch(made := host.target.deploy(release, site_dir), rollback=False)
    assert host.target.current() == made
    assert (len(host.server.versions), len(host.server.deployments)) == (2, 2)


def test_a_version_that_is_listed_late_is_awaited_and_one_that_never_is_may_still_come(host, monkeypatch):
    host.server.hook = lambda *now: setattr(host.server, "unlisted", 2) if now == ("after", CREATE) else None
    release, made = host.deploy(SITE)
    assert (made.release, len(host.server.versions)) == (release.id, 2)
    monkeypatch.setattr(module, "LISTING_SECONDS", 0)
    drop_once(host.server, "before", CREATE)
    with pytest.raises(Transient):
        host.deploy({"index.html": "other"})
    assert host.server.calls.count(CREATE) == 2


def test_files_are_sent_one_by_one_if_the_session_asks_for_that(host):
    host.server.wants_single_files = True
    _, made = host.deploy({**SITE, "empty.txt": ""})
    page = get(made.url, "/")
    assert (page.body, page.headers.get_content_type()) == (b"new", "text/html")
    assert len(host.server.uploaded) == len(SITE) + 2


def test_a_new_version_may_be_found_by_one_call_and_not_by_the_next(host):
    is_found = cycle([False, True])

    def hook(moment, call):
        is_missed = moment == "before" and "/versions/" in call and not next(is_found)
        return is_missed and failure(404, 100146, "The requested Worker version could not be found")

    host.server.hook = hook
    _, made = host.deploy(SITE)
    assert host.target.preview(made).url == host.server.versions[0].url


def test_a_draft_is_private_only_if_access_stands_before_each_of_its_urls(host):
    host.server.has_access = True
    assert described(host.target).exposure == ""
    with serving(lambda _: Reply(200)) as open_to_all:
        host.server.other_preview_urls = [f"http://{open_to_all}"]
        assert "not behind Cloudflare Access" in described(host.target).exposure


def test_a_refusal_after_a_lost_switch_does_not_claim_that_live_stayed(host):
    _, made = host.deploy(SITE)

    def hook(moment, call):
        if (moment, call) == ("after", SWITCH):
            host.server.hook = lambda *_: failure(403, 10000, "Authentication error")
            raise Drop

    host.server.hook = hook
    with pytest.raises(Transient):
        host.target.switch(made, rollback=False)


def test_split_traffic_is_refused_but_a_version_at_0_percent_is_not(host):
    worker = host.server
    first, second = worker.versions[0].id, worker.publish_by_hand(SITE).id
    worker.roll_out({first: 90, second: 10})
    with pytest.raises(SplitLive, match=f"10% to {second}"):
        host.target.current()
    assert "splits its traffic" in refusals(host)
    worker.roll_out({first: 100, second: 0})
    assert (host.target.current().id, refusals(host)) == (first, "")


def test_a_worker_with_a_script_of_its_own_is_refused(host):
    host.server.publish_by_hand(SITE, script="export default { fetch: () => new Response('mine') };")
    assert "has a script of its own" in refusals(host)


def test_the_checks_name_what_the_worker_the_plan_or_the_token_lacks(host, monkeypatch):
    host.server.has_previews = False
    assert "turn on Preview URLs" in refusals(host)
    host.server.has_previews, host.server.most_files = True, 5
    monkeypatch.setattr(module, "MOST_FREE_FILES", 5)
    assert "more than 5 files" in refusals(host)
    monkeypatch.setenv("CLOUDFLARE_API_TOKEN", READ_ONLY_TOKEN)
    assert "Workers Scripts: Edit" in refusals(host)
    host.server.hook = lambda *_: failure(404, 10007, "This Worker does not exist on your account.")
    assert "create it in the dashboard" in refusals(host)


def test_a_version_beyond_the_latest_hundred_is_no_way_back(host):
    base = host.target.current()
    host.ship(SITE)
    host.server.most_deployable = 1
    assert not has(host.target, base)


def test_a_switch_that_a_person_undid_is_seen(host):
    base, began = host.target.current(), time.time()
    _, made = host.ship(SITE)
    assert not host.target.was_reverted(made, began)
    host.server.roll_out({base.id: 100})
    assert host.target.was_reverted(made, began)
    assert not host.target.was_reverted(made, time.time())
