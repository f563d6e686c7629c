"""A real systemd in namespaces of its own. Its accounts, and its files outside /tmp, end with it."""

import os
import re
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.nginx_site import NginxSite
from tests.support.project import COMMAND, NEW_SITE, OLD_SITE, Project
from tests.support.servers import REPOSITORY, Nginx, free_port, is_listening, wait_until
from tests.support.sites import write_files

ASK_EVERY = 0.4  # seconds, since each question to systemd starts three programs


def documented(page, containing):
    """The first example on a how-to page that has this text, so that tests run what readers will."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", (REPOSITORY / "docs/how-to" / page).read_text(), re.M | re.S)
    return next(block for block in blocks if containing in block)


class Machine:
    def __init__(self, pid):
        self._pid = pid

    def path(self, path):
        """How the test reaches one of the machine's files."""
        return Path(f"/proc/{self._pid}/root{path}")

    def run(self, *command, account="root", expect=0, env=None):
        uid, home = self._account(account)
        variables = {"HOME": home, "XDG_RUNTIME_DIR": f"/run/user/{uid}", "PATH": os.environ["PATH"]}
        enter = ["nsenter", f"--target={self._pid}", "--mount", "--pid", "--uts", "--ipc"]
        become = ["setpriv", f"--reuid={uid}", f"--regid={account}", "--init-groups"]
        done = subprocess.run(
            [*enter, *become, *command],
            env={**variables, "LANG": "C.UTF-8", **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        assert expect in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{self.journal()}"
        return done

    def shell(self, script, **options):
        return self.run("sh", "-ec", script, **options)

    def journal(self):
        self.run("journalctl", "--sync", expect=None)
        return self.run("journalctl", "--output=cat", "--all", expect=None).stdout

    def add_user(self, name):
        """An ordinary account, with a user manager."""
        self.run("useradd", "--create-home", name)
        self.run("systemctl", "start", f"user@{self._account(name)[0]}")

    def share(self, *folders):
        """Let every account reach these, though they lie in a closed home folder. Its other files vanish."""
        hidden = {folder: closed for folder in folders if (closed := _outermost_closed(folder))}
        for number, folder in enumerate(hidden):
            self.run("mount", "--mkdir", "--bind", "--make-private", folder, f"/run/shared/{number}")
        for closed in set(hidden.values()):
            self.run("mount", "--types=tmpfs", "--options=mode=755", "tmpfs", closed)
        for number, folder in enumerate(hidden):
            self.run("mount", "--mkdir", "--bind", f"/run/shared/{number}", folder)

    def serve(self, folder, *, root=None, account="root"):
        """nginx.service, set up for the nginx target, with the reload command that Debian gives it."""
        served = NginxSite(folder, root or folder / "www", free_port(3))
        served.media_dir.mkdir()
        served.nginx = Nginx(folder / "nginx", served.http_block(), served.port)
        self.run("chown", "-R", account, served.nginx.folder)
        start, reload = " ".join(served.nginx.command), " ".join(served.nginx.reload)
        unit = f"[Service]\nUser={account}\nExecStart={start}\nExecReload={reload}\n"
        self.path("/etc/systemd/system/nginx.service").write_text(unit)
        self.run("systemctl", "start", "nginx")
        wait_until(lambda: is_listening(served.port) and (folder / "nginx/nginx.pid").exists(), "nginx")
        return served

    def _account(self, name):
        rows = (line.split(":") for line in self.path("/etc/passwd").read_text().splitlines())
        return next((row[2], row[5]) for row in rows if row[0] == name)


def _outermost_closed(folder):
    return next((path for path in reversed(folder.parents) if not path.stat().st_mode & stat.S_IXOTH), None)


@contextmanager
def booted():
    # It lasts until its input closes, so it ends even if the test is killed.
    command = [REPOSITORY / "scripts/with-systemd", "sh", "-c", "readlink /proc/1/ns/pid; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as script:
        namespace = script.stdout.readline().strip()
        assert namespace, "systemd did not start"
        machine = Machine(_a_process_in(namespace))
        machine.share(Path(sys.base_prefix), REPOSITORY)
        yield machine


def _a_process_in(namespace):
    listed = subprocess.check_output(["ps", "-e", "-o", "pidns=,pid=,comm="], text=True)
    return re.search(rf"^\s*{namespace[5:-1]}\s+(\d+) systemd$", listed, re.M)[1]


class UnitProject(Project):
    """NEW_SITE at `place` on the machine, named "blog", and driven through systemctl."""

    def __init__(self, machine, served, place, *, account="root", user=False, command=COMMAND):
        self.machine, self.served, self.place = machine, served, Path(place)
        self.account, self._scope = account, ["--user"] if user else []
        site = {"dir": "dist", "live_url": served.live_url}
        super().__init__(machine.path(place), {"name": "blog", "site": site, "deploy": served.deploy_table})
        self.command = command
        self.write(NEW_SITE, "dist")

    def cli(self, verb, *arguments, **options):
        options = {"account": self.account, **options}
        return self.machine.run(*self.command, verb, self.place / "release.toml", *arguments, **options)

    def adopt(self, folder, **options):
        self.served.serve_until_the_next_reload(
            folder, reload=lambda: self.machine.run("systemctl", "reload", "nginx")
        )
        self.cli("adopt", folder, **options)

    def install(self, *arguments, **options):
        """Adopt OLD_SITE, and install the units."""
        self.adopt(write_files(self.served.folder / "old", OLD_SITE))
        return self.cli("install-units", *self._scope, *arguments, **options)

    def systemctl(self, verb, *arguments, unit="release-runner", **options):
        options = {"account": self.account, **options}
        return self.machine.run("systemctl", *self._scope, verb, f"{unit}@blog", *arguments, **options).stdout

    def show(self, *names, unit="release-runner"):
        shown = self.systemctl("show", f"--property={','.join(names)}", unit=unit)
        values = dict(line.split("=", 1) for line in shown.splitlines())
        return tuple(values[name] for name in names)

    def next_hold(self, after=0):
        """The gate that the unit says it waits at, or None if it ended first."""

        def settled():
            state, text = self.show("ActiveState", "StatusText")
            found = state == "active" and re.fullmatch(r"waiting at HOLD-(\d), SHA-256 \w{64}", text)
            number = int(found[1]) if found else 0
            return [None] if state in ("inactive", "failed") else number > after and [number]

        return wait_until(settled, "a gate or the end", 300, every=ASK_EVERY)[0]

    def reach(self, number, approve=None):
        """Approve the gates before this one. With None, all of them."""
        gate = 0
        while (gate := self.next_hold(gate)) and gate != number:
            (approve or self.go)(gate)
        assert gate == number, self.machine.journal()

    def finish(self, approve=None):
        self.reach(None, approve)
        assert self.show("ActiveState", "Result") == ("inactive", "success"), self.machine.journal()
        assert self.live_release() == self.sealed_release()

    def release(self):
        self.systemctl("start")
        self.finish()

    def ended(self):
        """How the unit ended, once it is neither running nor about to restart."""
        at_rest = ("inactive", "failed")
        wait_until(lambda: self.show("ActiveState")[0] in at_rest, "the unit to end", 300, every=ASK_EVERY)
        return self.show("ActiveState", "ExecMainStatus", "NRestarts")
