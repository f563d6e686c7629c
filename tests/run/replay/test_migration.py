"""The migration that took 13 starts and 14 approvals: each of its 12 stops, then the whole of it.

A test is named for the stop's cause and, after the double underscore, for what happens now.
"""

import json
import random
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from runner.release.release import digest
from tests.run.replay.stack import MEDIA, STEP
from tests.support import step_tool, vercel_edge
from tests.support.faulty_proxy import drop, on
from tests.support.launcher import REAL_START
from tests.support.servers import REPOSITORY
from tests.support.sites import release_of

GUESTBOOK = "/legacy/guestbook.html"
RETIRED = {"path": "/legacy/*", "reason": "retired in 2024"}
RESERVATION = "x-amz-meta-reservation"


def keep(stack, urls, **settings):
    stack.write({"keep.txt": "\n".join(urls)})
    stack.configure(verify={"keep": ["keep.txt"], **settings})


def test_01_stale_build_receipt__made_anew_before_any_write(stack):
    stack.configure(site={"build": ["cp", "draft.html", "dist/post.html"]})
    stack.write({"draft.html": "first attempt"})
    stale = stack.json("seal")["receipt"]
    stack.write({"draft.html": "second attempt", "dist/post.html": "built by hand"})

    runner = stack.start()
    runner.reach(1)
    runner.kill()
    fresh = stack.events("seal")[-1]["receipt"]
    assert stale["output_digest"] != fresh["output_digest"] == digest(release_of(stack.folder / "dist").site)
    assert stack.writes() == {}
    stack.goes_live()
    assert stack.live("/post.html").body == b"second attempt"


def test_02_edit_that_silently_failed__the_start_says_what_differs_or_that_nothing_does(stack):
    def edit(script):
        subprocess.run(["sed", "-i", script, stack.folder / "mappings.csv"], check=True)

    stack.cli("seal")
    edit("s|/abuot/|/|")
    runner = stack.start()
    runner.reach(1)
    assert "no input differs from the seal" in runner.kill().output

    stack.go(1)
    edit("s|/about/|/|")
    said = stack.refused(3)
    assert "mappings changed: /old" in said and "no input differs" not in said
    assert stack.writes() == {}


def test_03_count_copied_from_the_rehearsal__every_count_comes_from_the_seal(stack):
    rehearsal = stack.start()
    rehearsal.reach(1)
    rehearsal.kill()
    stack.go(1)
    assert "Media: 2 files" in stack.hold(1) and re.search(r'count"?: 3', stack.hold(1))
    settings = stack.file.read_bytes()

    stack.write({"media/new.png": "new", "wanted.txt": "a\nb\nc\nd\n"})
    stack.cli("seal")
    stack.goes_live()

    assert "Media: 3 files" in stack.hold(1) and re.search(r'count"?: 4', stack.hold(1))
    assert "3 objects read back" in stack.hold(2) and "4 rows read back" in stack.hold(2)
    assert (stack.indexed(), stack.file.read_bytes()) == (list("abcd"), settings)


def test_04_helper_without_its_python_path__refused_before_any_write(stack):
    helper = [sys.executable, "-m", "step_tool"]
    stack.configure(steps=[{**STEP, "command": [*helper, "apply"], "check": [*helper, "check"]}])
    operators_shell = {"PYTHONPATH": str(Path(step_tool.__file__).parent)}
    stack.cli("seal", env=operators_shell)

    said = stack.refused(3)

    assert "step index: its check crashed" in said and "No module named step_tool" in said
    assert stack.writes() == {}


def test_05_the_operators_own_state__every_finding_at_once_before_any_write(stack):
    stack.s3.client.put_object(Bucket=stack.s3.bucket, Key=f"{stack.prefix}/a.png", Body=b"a trial upload")
    stack.sql("create table mappings (source text primary key, target text, status integer)")
    stack.sql("insert into mappings values ('/old', '/by-hand', 308)")
    stack.vercel.quirks.rolling_release = True
    stack.configure(deploy={"cli": "npx vercel"})
    del stack.env["CLOUDFLARE_API_TOKEN"]

    said = stack.refused(4)

    findings = ("a.png", "/by-hand", "rolling releases", "npx", "CLOUDFLARE_API_TOKEN")
    assert [finding for finding in findings if finding not in said] == []
    assert said.count("  Next: ") == len(findings)


def test_06_known_harmless_page__compared_with_live_or_allowed_with_a_reason(stack):
    keep(stack, ["/broken-for-years", GUESTBOOK], allow=[RETIRED])

    stack.goes_live()

    assert re.search(r"Already broken on live, not blocking: 1 URL.*\n.*/broken-for-years", stack.hold(3))
    assert re.search(rf"Allowed: /legacy/\* \(retired in 2024\): 1 URL.*{GUESTBOOK}", stack.hold(3))


def test_07_hash_randomisation__evidence_is_rebuilt_to_the_same_bytes(stack):
    stack.write({f"{kind}/{n}.png": f"{n}" for kind in ("media", "dist") for n in range(10)})
    keep(stack, [GUESTBOOK, *(f"/broken/{n}" for n in range(10))], allow=[RETIRED])
    runner = stack.start(env={"PYTHONHASHSEED": "1"})
    runner.reach(4)
    runner.kill()
    files = [stack.evidence / "plan.json", *stack.state.glob("HOLD-?.txt")]
    before = [file.read_bytes() for file in files]

    stack.cli("seal", env={"PYTHONHASHSEED": "2"})
    stack.goes_live(env={"PYTHONHASHSEED": "3"}, gates=[4])

    assert len(files) == 5 and [file.read_bytes() for file in files] == before


def test_08_one_step_without_the_allow_list__every_sweep_has_the_same_one(stack):
    keep(stack, [GUESTBOOK], allow=[RETIRED])
    runner = stack.start()
    runner.reach(4)
    runner.kill()

    stack.goes_live("--resume-at", "cutover", gates=[4])

    assert stack.sweeps() == [("candidate", 0), ("sample", 0), ("live", 0)]
    reports = [json.loads(path.read_text()) for path in stack.evidence.glob("releases/*/sweep*.json")]
    assert {len(report["allowances"][0]["used"]) for report in reports} == {1}
    assert stack.json("verify")["failed"] == 0
    stack.configure(verify={"allow": None})
    assert [one["url"] for one in stack.json("verify", expect=6)["failures"]] == [
        stack.vercel.live_url + GUESTBOOK
    ]


def test_09_a_308_that_keeps_the_query__passes_and_real_failures_are_grouped(stack, monkeypatch):
    stack.write({f"{n}.m4a": f"sound {n}" for n in range(17)}, "media")
    keep(stack, [f"/assets/{n}.m4a?v=123" for n in range(17)])

    stack.goes_live()

    reply = stack.live("/assets/talks/x.m4a?v=123")
    assert (reply.status, reply.headers["Location"]) == (308, f"{stack.media_url}/talks/x.m4a?v=123")
    monkeypatch.setattr(vercel_edge, "_merged", lambda location, query: location)
    (group,) = stack.json("verify", expect=6)["causes"]
    assert group["count"] == 20 and "drops the query" in group["cause"]


def test_10_tls_handshake_timeout__retried_under_the_same_reservation(stack):
    stack.configure(media={"timeout": 3, "concurrency": 1})
    stack.proxy.before = on(lambda _: (stack.proxy.stall_next_handshake(), drop()), "PUT", "/x.m4a")

    said = stack.goes_live()

    assert re.search(r"x\.m4a.*timeout.*trying again", said)
    stored = stack.s3.client.head_object(Bucket=stack.s3.bucket, Key=f"{stack.prefix}/talks/x.m4a")
    sent = [one.headers[RESERVATION] for one in stack.proxy.uploads if one.path.endswith("x.m4a")]
    assert len(sent) > 1 and set(sent) == {stored["Metadata"]["reservation"]}


def test_11_vercel_cli_fails_after_deploying__the_deployment_is_found_and_used(real_cli_stack):
    stack = real_cli_stack
    stack.vercel.lose_reply()

    stack.goes_live()

    assert stack.deploy_exit_codes() == [1]
    assert list(stack.vercel.project.deployments.values()) == [stack.vercel.first, stack.vercel.live]
    pinned = json.loads((REPOSITORY / "tests/vercel-cli/package.json").read_text())["dependencies"]["vercel"]
    assert all(f"Vercel CLI {pinned}" in stack.hold(number) for number in (1, 2))


def test_12_too_little_of_the_window_left__refused_before_any_write(stack):
    # An hour is enough to write it all, but not to verify it at this rate and roll back.
    keep(stack, [f"/?page={n}" for n in range(4000)], max_rate=1)
    stack.configure(window_ends=datetime.now(UTC) + timedelta(hours=1))

    assert re.search("the remaining work and a rollback need .* s are left", stack.refused(3))
    assert stack.writes() == {}


def test_the_whole_migration__one_start_and_four_approvals(request, real_cli_stack):
    """At its real size with --soak, and otherwise at a tenth of that."""
    stack, chance = real_cli_stack, random.Random(0)
    scale = 1 if request.config.getoption("--soak") else 10
    media, posts, old_urls, stalled = (number // scale for number in (2000, 300, 4758, 767))
    names = [f"{2015 + n % 10}/item-{n}.{'m4a' if n % 20 == 0 else 'jpg'}" for n in range(media - len(MEDIA))]
    stack.write({name: chance.randbytes(chance.randrange(1000, 20_000)) for name in names}, "media")
    stack.write({f"posts/{n}/index.html": f"post {n}" for n in range(posts)}, "dist")
    stack.write(
        {"mappings.csv": "source,target\n" + "".join(f"/p/{n}.php,/posts/{n}/\n" for n in range(posts))}
    )
    keep(stack, [f"/assets/{names[n % len(names)]}?v={n}" for n in range(old_urls)], max_rate=0)
    stack.configure(media={"timeout": 8})

    def stall_the_next_upload(request):
        request.reply.headers.append(("Connection", "close"))
        stack.proxy.stall_next_handshake()

    stack.proxy.after = on(stall_the_next_upload, "PUT", skip=stalled)
    stack.vercel.lose_reply()

    said = stack.goes_live(env=REAL_START)

    assert stack.proxy.before_handshake is None and re.search(r"item-\d+.*timeout.*trying again", said)
    assert stack.deploy_exit_codes() == [1] and stack.candidate() is stack.vercel.live
    assert stack.live(f"/assets/{names[0]}?v=1").headers["Location"] == f"{stack.media_url}/{names[0]}?v=1"
    assert (len(stack.events("start")), len(stack.events("approval"))) == (1, 4)
    assert stack.sweeps() == [("candidate", 0), ("live", 0)]
    counts = (f"{media:,} media files", f"{media + posts:,} redirects", f"{old_urls:,}")
    assert all(checked in stack.hold(3) for checked in counts)
    written = stack.writes()
    assert set(written) == {"objects", "S3 requests", "tables", "step", "Vercel requests", "purges"}
    assert set(names) < set(written["objects"]) and len(written["tables"]["mappings"]) == media + posts
    stack.cli("audit")
