"""A one-page change, deployed to three servers over SSH, beside plain rsync."""

import json
import os
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench.measuring import Race, moment_when
from bench.rows import Inputs, Target
from tests.support.fleet import Fleet, fleet_in
from tests.support.project import Project
from tests.support.servers import postgresql, readable_folder, wait_until

OURS, PEER = "release-runner's deploy", "three rsync side by side"


def fleet(inputs: Inputs, race: Race) -> Iterator[Target]:
    site = inputs.site_of(max(1, inputs.pages * 2 // 5))
    page, sent = site.folder / site.names[len(site.names) // 2], 0
    with readable_folder() as folder, fleet_in(folder) as servers, postgresql() as database:
        log, deploy = folder / "ssh.log", servers.deploy_table
        deploy["ssh"] += ["-E", str(log), "-oLogLevel=VERBOSE"]
        settings = {
            "name": "bench",
            "site": {"dir": site.folder, "live_url": servers.live_url},
            "deploy": deploy,
            "ledger": {"store": database.new_database()},
        }
        with Project(folder / "project", settings) as project:
            project.release()
            _rsync(servers, site.folder, 0)
            for number in race.rounds():
                page.write_bytes(page.read_bytes()[:-10] + b"edit %5d" % number)
                before = _bytes_sent(log)
                race.note(OURS, _release(project))
                sent = max(sent, (_bytes_sent(log) - before) // len(servers.servers))
                race.note(PEER, _rsync(servers, site.folder, number + 1))
    yield Target("pages", len(site.names))
    yield Target("the deploy's time over rsync's", race.ratio(OURS, PEER), at_most=2)
    yield Target("sent to each server in a whole release, MB", sent / 1e6, at_most=10)


def _release(project: Project) -> float:
    """The seconds from GO-2 until the sweep begins: send, sync, hash on each server, and show the preview."""
    runner, status = project.start(), project.state / "status.json"
    runner.reach(2)
    os.sync()
    started = time.monotonic()
    runner.approve(runner.open_hold())
    ended = moment_when(lambda: json.loads(status.read_bytes())["phase"] == "verify", runner.process)
    runner.finish()
    return ended - started


def _rsync(servers: Fleet, site: Path, number: int) -> float:
    options = [
        "--archive",
        "--no-owner",
        "--no-group",
        "--checksum",
        f"--rsh=ssh -F {servers.folder}/ssh_config",
    ]
    options += [f"--link-dest=../copy-{number - 1}"] if number else []
    os.sync()
    started = time.monotonic()
    copies = [
        subprocess.Popen(["rsync", *options, f"{site}/", f"{each.name}:{each.folder}/copy-{number}/"])
        for each in servers.servers
    ]
    assert {copy.wait() for copy in copies} == {0}
    return time.monotonic() - started


def _bytes_sent(log: Path) -> int:
    """Over all connections so far. ssh logs its count when a connection ends."""
    wait_until(
        lambda: (text := log.read_text()).count("Authenticated to") == text.count("Transferred"), "ssh"
    )
    return sum(map(int, re.findall(r"Transferred: sent (\d+)", log.read_text())))
