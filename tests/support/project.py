"""A folder with a release.toml, driven through the `release-runner` command as a user would."""

import hashlib
import json
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

from runner.targets.registry import open_target
from tests.support import launcher
from tests.support.launcher import COMMAND
from tests.support.nginx_site import get, nginx_site
from tests.support.servers import wait_until
from tests.support.sites import write_files

OLD_SITE = {"index.html": "<title>Old</title>old home", "about/index.html": "old about"}
NEW_SITE = {"index.html": "<title>New</title>new home", "about/index.html": "new about", "a.css": "a {}"}


def toml(value):
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{json.dumps(str(key))} = {toml(inner)}" for key, inner in value.items()) + "}"
        )
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    if isinstance(value, datetime):
        return value.isoformat()
    return json.dumps(str(value) if isinstance(value, Path) else value, ensure_ascii=False)


class Project:
    def __init__(self, folder, settings, *, env=None):
        self.folder, self.settings, self.env = folder, settings, dict(env or {})
        self.file = folder / "release.toml"
        self.state, self.evidence = (folder / kind / settings["name"] for kind in ("state", "evidence"))
        self.command, self._runners = COMMAND, []
        self.configure()

    def configure(self, **tables):
        """Merge into release.toml. None removes a table or a key."""
        for name, table in tables.items():
            merged = {**self.settings.get(name, {}), **table} if isinstance(table, dict) else table
            self.settings[name] = _without_none(merged)
        self.settings = _without_none(self.settings)
        lines = [
            f"{key} = {toml(value)}" for key, value in self.settings.items() if not isinstance(value, dict)
        ]
        for name, table in self.settings.items():
            if isinstance(table, dict):
                lines += [f"\n[{name}]", *(f"{key} = {toml(value)}" for key, value in table.items())]
        write_files(self.folder, {".next.toml": "\n".join(lines) + "\n"})
        (self.folder / ".next.toml").replace(self.file)

    def set_policy(self, **policy):
        path = self.folder.parent / "policy.toml"
        path.write_text("".join(f"{key} = {toml(value)}\n" for key, value in policy.items()))
        self.env["RELEASE_RUNNER_POLICY"] = str(path)

    def write(self, files, under=""):
        return write_files(self.folder / under, files)

    def cli(self, verb, *arguments, expect=0, env=None):
        """Run a command on the release file, to its end."""
        done = launcher.run([*self.command, verb, self.file, *arguments], env=self._environment(env))
        assert expect in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def json(self, verb, *arguments, **options):
        return json.loads(self.cli(verb, "--json", *arguments, **options).stdout)

    def start(self, *arguments, env=None, command=None):
        log = self.folder / f"run-{len(self._runners)}.log"
        self._runners.append(
            Runner(
                self, [*(command or self.command), "run", self.file, *arguments], self._environment(env), log
            )
        )
        return self._runners[-1]

    def release(self, *arguments, expect=0, **options):
        """One start, approving every gate that it stops at."""
        return self.start(*arguments, **options).finish(expect)

    def hold(self, number):
        return (self.state / f"HOLD-{number}.txt").read_text()

    def sha256(self, number):
        return hashlib.sha256((self.state / f"HOLD-{number}.txt").read_bytes()).hexdigest()

    def go(self, number, sha256=None):
        (self.state / f"GO-{number}").write_text(f"reviewed {sha256 or self.sha256(number)} note\n")

    def events(self, kind=None):
        log = self.evidence / "audit.jsonl"
        lines = log.read_text().split("\n")[:-1] if log.exists() else []
        return [event for event in map(json.loads, lines) if kind in (None, event["event"])]

    def live(self, path="/"):
        return get(self.settings["site"]["live_url"], path)

    def adopt(self, folder):
        self.cli("adopt", self.served.serve_until_the_next_reload(folder))

    def serve_by_hand(self, files):
        """Make nginx serve these, behind the runner's back."""
        target = open_target(self.served.config)
        folder = write_files(Path(tempfile.mkdtemp(dir=self.folder.parent)), files)
        folder.chmod(0o755)
        target.switch(target.disks.copy_served(folder), rollback=False)

    def live_release(self):
        reply = self.live("/.well-known/release-runner.json")
        return json.loads(reply.body)["release"] if reply.status == 200 else None

    def sealed_release(self):
        return json.loads((self.evidence / "plan.json").read_text())["release"]

    def _environment(self, extra):
        return {**os.environ, **self.env, **(extra or {})}

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for runner in self._runners:
            runner.kill()


def _without_none(table):
    return (
        {key: value for key, value in table.items() if value is not None}
        if isinstance(table, dict)
        else table
    )


class Runner:
    """One start of `run`. `approved` lists the gates that were given a GO through it."""

    def __init__(self, project, command, env, log):
        self.project, self._log, self.approved, self._answered = project, log, [], set()
        with open(os.devnull) as nothing, log.open("wb") as out:
            self.process = launcher.start(command, env=env, stdin=nothing, stdout=out, stderr=out)

    @property
    def output(self):
        return self._log.read_text()

    def open_hold(self):
        with suppress(FileNotFoundError):
            status = json.loads((self.project.state / "status.json").read_text())
            hold = status["hold"]
            if hold and status["pid"] == self.process.pid and hold["sha256"] not in self._answered:
                return hold
        return None

    def next_hold(self):
        """The next gate that waits for an answer, or None if the runner ended first."""
        # The pause between two looks is a wait for the process, which ends as soon as that does.
        wait_until(lambda: self.open_hold() or self._has_ended_in(0.08), "a gate or the end", 300, every=0)
        return self.open_hold() if self.process.poll() is None else None

    def _has_ended_in(self, seconds):
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        return self.process.poll() is not None

    def approve(self, hold):
        self._answered.add(hold["sha256"])
        self.approved.append(hold["number"])
        self.project.go(hold["number"], hold["sha256"])

    def reach(self, number):
        """Approve the gates before this one, and return its hash."""
        while (hold := self.next_hold()) and hold["number"] != number:
            self.approve(hold)
        assert hold, f"exit {self.process.returncode} before HOLD-{number}\n{self.output}"
        return hold["sha256"]

    def pass_gate(self, number):
        self.reach(number)
        self.approve(self.open_hold())

    def finish(self, expect=0):
        while hold := self.next_hold():
            self.approve(hold)
        return self.ended(expect)

    def ended(self, expect):
        code = self.process.wait(300)
        assert expect in (None, code) and "Traceback" not in self.output, f"exit {code}\n{self.output}"
        return self

    def says(self, text, times=1):
        def has_said():
            has_ended = self.process.poll() is not None
            assert self.output.count(text) >= times or not has_ended, f"never said {text!r}\n{self.output}"
            return self.output.count(text) >= times

        wait_until(has_said, f"the runner to say {text!r}")

    def kill(self, number=signal.SIGKILL):
        self.process.send_signal(number)
        self.process.wait(120)
        return self


@contextmanager
def nginx_project(folder, *, adopted=True, media=None, redirects=None, **site_options):
    """NEW_SITE, ready to release on real nginx over OLD_SITE. `.served` is the NginxSite."""
    today = write_files(folder / "old", OLD_SITE) if adopted else None
    with nginx_site(folder, today=today, **site_options) as served:
        site = {"dir": "dist", "live_url": served.live_url}
        with Project(
            folder / "project", {"name": "site", "site": site, "deploy": served.deploy_table}
        ) as project:
            project.served = served
            project.write(NEW_SITE, "dist")
            if media:
                project.write(media, "media")
                store = {"store": served.media_dir, "public_url": served.media_url}
                project.configure(media={"dir": "media", **store, "site_path": "/assets"})
            if redirects:
                project.write({"mappings.csv": redirects})
                project.configure(mappings={"file": "mappings.csv"})
            if adopted:
                project.cli("adopt", today)
            yield project
