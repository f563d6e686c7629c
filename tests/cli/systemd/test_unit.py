"""The life of the unit, on a real system manager."""

import shlex
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from runner.run.phases.starting import MOST_FRUITLESS_STARTS
from tests.support.project import OLD_SITE
from tests.support.servers import wait_until
from tests.support.systemd import ASK_EVERY, documented

pytestmark = pytest.mark.root

# Runs its arguments once the test lets it.
SLOWLY = ["sh", "-c", 'touch waiting; until [ -e proceed ]; do sleep 0.1; done; exec "$@"', "slowly"]


def test_a_killed_release_comes_back_with_no_second_approval_and_the_unit_ships_the_next(blog):
    def echo_go(gate):
        line = f'echo "reviewed $(sha256sum HOLD-{gate}.txt | cut -c1-64) note" > GO-{gate}'
        blog.machine.shell(f"cd {shlex.quote(str(blog.place))}/state/blog; {line}")
        approved.append(gate)

    approved = []
    blog.systemctl("start")
    blog.reach(3, echo_go)
    assert f"waiting at HOLD-3, SHA-256 {blog.sha256(3)}" in blog.systemctl("status", "--full", "--lines=0")
    assert f"--sha {blog.sha256(3)}" in blog.machine.journal()

    blog.machine.run("kill", "-KILL", *blog.show("MainPID"))
    wait_until(lambda: blog.show("NRestarts") == ("1",), "the restart", every=ASK_EVERY)
    assert blog.next_hold() == 3
    assert blog.live().body.decode() == OLD_SITE["index.html"]
    blog.finish(echo_go)
    assert approved == [1, 2, 3, 4]
    blog.cli("audit")

    # Finding it live is no failure, and a start alone ships the next release.
    blog.systemctl("start")
    assert blog.ended() == ("inactive", "0", "0")
    assert "is already live" in blog.machine.journal()

    blog.write({"post.html": "a post"}, "dist")
    assert blog.json("status")["next"] == "systemctl start release-runner@blog"
    blog.release()
    assert blog.live("/post.html").body == b"a post"


def test_a_start_that_is_refused_or_cannot_reach_the_runner_fails_and_is_not_restarted(blog, folder):
    def failed_start():
        blog.systemctl("start", expect=1)
        state, code, restarts = blog.ended()
        assert (state, restarts) == ("failed", "0")
        return int(code)

    blog.configure(windw_ends=1)
    assert failed_start() == 2
    blog.configure(windw_ends=None, window_ends="2020-01-01T00:00:00Z")
    assert failed_start() == 3
    blog.configure(window_ends=None)
    blog.write({"dist/.env": "A=1"})
    assert failed_start() == 7
    blog.write({"state/blog/STOP": ""})
    assert failed_start() == 5

    (folder / "token").write_text("a-token-0f3a9c")
    blog.cli("install-units", "--credential", f"TOKEN={folder}/token")
    (folder / "token").unlink()
    assert failed_start() == 243

    blog.machine.run("systemctl", "start", "release-runner@unknown", expect=1)
    assert "run release-runner install-units" in blog.machine.journal()


def test_exit_75_is_restarted_a_bounded_number_of_times(blog):
    step = {"name": "flaky", "command": ["sh", "-c", "exit 9"], "check": ["false"], "attempts": 1}
    blog.configure(steps=[{**step, "retry": [{"exit_code": 9}]}])
    blog.systemctl("start", expect=1)
    assert blog.ended() == ("failed", "3", str(MOST_FRUITLESS_STARTS))
    assert [end["exit_code"] for end in blog.events("end")] == [75] * MOST_FRUITLESS_STARTS + [3]

    blog.configure(steps=None)
    blog.systemctl("start")
    assert blog.next_hold() == 1


def test_the_start_waits_for_the_checks_and_a_stop_is_no_failure(blog):
    blog.write({"src/index.html": "built"})
    blog.configure(site={"build": [*SLOWLY, "cp", "-r", "src/.", "dist"]})
    with ThreadPoolExecutor() as pool:
        start = pool.submit(blog.systemctl, "start", expect=None)
        wait_until((blog.folder / "waiting").exists, "the build")
        shown = blog.show("ActiveState", "StatusText", "TimeoutStartUSec")
        has_returned = start.done()
        blog.systemctl("stop")
    assert (shown, has_returned) == (("activating", "build", "infinity"), False)
    assert blog.ended()[0] == "inactive"

    blog.write({"proceed": ""})
    blog.systemctl("start")
    blog.reach(2)
    blog.systemctl("stop")
    assert blog.ended()[0] == "inactive"
    assert [(end["exit_code"], end["cause"]) for end in blog.events("end")] == [(5, "stopped by SIGTERM")] * 2

    blog.systemctl("start")
    assert blog.next_hold() == 2
    blog.cli("stop")
    assert blog.ended()[0] == "inactive"


def test_a_stop_lets_the_switch_finish(blog):
    blog.configure(deploy={"reload": [*SLOWLY, *blog.served.nginx.reload]})
    blog.write({"proceed": ""})
    blog.systemctl("start")
    blog.reach(4)
    for name in ("proceed", "waiting"):
        (blog.folder / name).unlink()
    blog.go(4)
    wait_until((blog.folder / "waiting").exists, "the reload")
    blog.systemctl("stop", "--no-block")
    wait_until(lambda: blog.show("SubState") != ("running",), "SIGTERM")
    blog.write({"proceed": ""})
    assert blog.ended()[0] == "inactive"
    assert blog.live_release() == blog.sealed_release()


def test_the_one_shot_units_check_seal_and_roll_back(blog):
    blog.systemctl("start", unit="release-runner-doctor")
    assert "Every check passes" in blog.machine.journal()
    assert not blog.evidence.joinpath("plan.json").exists()
    blog.systemctl("start", unit="release-runner-seal")
    first = blog.sealed_release()
    blog.release()
    assert blog.live_release() == first

    blog.systemctl("start", unit="release-runner-rollback")
    assert blog.live().body.decode() == OLD_SITE["index.html"]

    blog.write({".env": "A=1"}, "dist")
    blog.systemctl("start", unit="release-runner-doctor", expect=1)
    shown = blog.show("ActiveState", "ExecMainStatus", "NRestarts", unit="release-runner-doctor")
    assert shown == ("failed", "7", "0")


def test_the_rollback_unit_stops_a_release_that_waits_at_a_gate(blog):
    blog.systemctl("start")
    blog.reach(4)
    blog.systemctl("start", unit="release-runner-rollback")
    assert blog.ended()[0] == "inactive"
    assert blog.events("end")[0]["cause"] == "stopped to make way for another command"
    assert blog.live().body.decode() == OLD_SITE["index.html"]


def test_the_sandbox_holds_and_the_documented_drop_in_opens_it(blog):
    def builds(*command):
        then_a_page = '"$@" && mkdir -p dist && echo Built > dist/index.html'
        blog.configure(site={"build": ["sh", "-c", then_a_page, "sh", *command]})
        blog.systemctl("start", unit="release-runner-seal", expect=None)
        return blog.show("Result", unit="release-runner-seal") == ("success",)

    assert builds("node", "-e", "for (let i = 0; i < 1e7; i++); require('os').networkInterfaces()")
    assert not builds("touch", "/etc/written")
    assert not builds(sys.executable, "-c", "import socket; socket.socket(socket.AF_PACKET, socket.SOCK_RAW)")
    assert not builds("unshare", "--user", "true")
    blog.machine.shell(documented("systemd.md", "override.conf"))
    blog.cli("install-units")
    assert builds("unshare", "--user", "true")
