"""SIGKILL before each write and each command, with somebody else reloading nginx afterwards."""

import os
import signal
import subprocess
import sys
import traceback
import warnings
from functools import partial
from itertools import count

import pytest

from runner.release.release import Mapping
from runner.system.errors import Refused
from tests.support.nginx_site import get
from tests.support.servers import wait_until
from tests.targets.hosts import empty_nginx_host, polling

EFFECTS = {"os.rename", "os.symlink", "os.link", "os.remove", "os.mkdir", "os.rmdir", "os.chmod"}
EFFECTS |= {"subprocess.Popen"}


def is_killed(action, at):
    """Run `action` in a fork that dies just before its effect number `at`. False if it has fewer."""
    effects = count()

    def die(event, details):
        is_effect = event in EFFECTS or (event == "open" and details[2] & os.O_CREAT)
        if is_effect and os.getpid() == victim and next(effects) == at:
            os.kill(victim, signal.SIGKILL)

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        try:
            victim = os.getpid()
            sys.addaudithook(die)
            action()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def version(name):
    return {"index.html": name, "a/b.txt": name, "same/c.txt": "c"}, [Mapping("/go", f"/{name}", 308)]


def whole_version(host):
    seen = {get(host.live_url, path).body.decode() for path in ("/", "/a/b.txt")}
    (only,) = seen | {get(host.live_url, "/go").headers["Location"][1:]}
    return only


def reload_as_somebody_else(host):
    wait_until(lambda: not list(host.server.root.glob(".undo-*")), "the watcher")
    wait_until(lambda: len(host.worker_ids()) == 1, "an earlier reload")
    old = host.worker_ids()
    subprocess.run(host.server.nginx.reload, check=True, capture_output=True)
    wait_until(lambda: (now := host.worker_ids()) and not now & old, "new workers")


@pytest.fixture
def host(folder):
    with empty_nginx_host(folder) as host:
        _, host.old = host.ship(*version("old"))
        yield host


def test_a_killed_deploy_is_absent_or_whole_and_the_next_one_finishes(host):
    for at in count():
        release, site_dir = host.build(*version(f"new{at}"))
        killed = is_killed(lambda: host.target.deploy(release, site_dir), at)  # noqa: B023
        if host.target.find(release.id):
            assert (host.server.root / f"releases/{release.id}/site/a/b.txt").read_text() == f"new{at}"
        assert host.target.deploy(release, site_dir) == host.target.find(release.id)
        if not killed:
            break
        host.target.prune(())  # each deploy looks at all that came before it
    assert at > 20
    reload_as_somebody_else(host)
    assert whole_version(host) == "old"


def test_a_killed_switch_leaves_live_wholly_old_or_wholly_new(host):
    deployments = {"old": host.old, "new": host.deploy(*version("new"))[1]}
    moved, name = set(), "old"
    with polling(host.live_url, "/", pause=0.01) as seen:
        for at in count():
            name = "new" if name == "old" else "old"
            killed = is_killed(lambda: host.target.switch(deployments[name], rollback=False), at)  # noqa: B023
            reload_as_somebody_else(host)
            assert host.target.current() == deployments[whole_version(host)]
            moved.add(whole_version(host) == name)
            host.target.switch(deployments[name], rollback=False)
            assert whole_version(host) == name
            if not killed:
                break
    assert moved == {False, True}
    assert set(seen) == {(200, b"old"), (200, b"new")}


def test_a_kill_leaves_no_refused_configuration_to_break_the_next_restart(host):
    host.server.configure(preview=f"root {host.config.folder};")

    def preview():
        with pytest.raises(Refused, match="remove `root`"):
            host.target.preview(host.old)

    for at in count():
        killed = is_killed(preview, at)
        wait_until(lambda: not list(host.server.root.glob(".undo-*")), "the watcher")
        subprocess.run(host.server.nginx.test, check=True, capture_output=True)
        if not killed:
            break
    assert at > 5


def test_an_untested_switch_counts_as_not_made_when_the_watcher_died_too(host):
    _, new = host.deploy(*version("new"))
    root = host.server.root
    (root / "live").rename(root / ".undo-live-0")
    (root / "live").symlink_to(f"releases/{new.id}/live")
    assert host.target.current() == host.old
    host.target.preview(new)
    assert whole_version(host) == "old"


def test_a_killed_prune_harms_nothing_that_is_kept(host):
    for at in count():
        for extra in range(7 - len(host.target.deployments())):
            host.deploy(*version(f"{at}-{extra}"))
        newest = [each.id for each in host.target.deployments()[:5]]
        killed = is_killed(partial(host.target.prune, newest), at)
        assert all(host.target.find(each.id) for each in host.target.deployments())
        host.target.prune(newest)
        assert len(os.listdir(host.server.root / "releases")) == 6
        if not killed:
            break
    assert at > 5
    assert whole_version(host) == "old"


def test_an_nginx_that_has_read_the_tables_when_the_link_moves_still_loads(host):
    _, new = host.deploy(*version("new"))
    host.target.preview(new)
    tables = host.server.root / "http/release-runner.conf"
    for deployment in (new, host.old):
        read_before = tables.read_bytes()
        host.target.switch(deployment, rollback=False)
        written = tables.read_bytes()
        tables.write_bytes(read_before)
        subprocess.run(host.server.nginx.test, check=True, capture_output=True)
        tables.write_bytes(written)
