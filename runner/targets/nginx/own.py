"""The nginx that `[deploy] serve` asks for. The runner writes all of its configuration, and starts it.

Its files lie in ROOT/nginx. It runs for as long as it holds the lock on `running` there: a pid file alone
proves nothing, since after a crash or a reboot that number may be another program's.
"""

import base64
import grp
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from runner.system import linux, processes, systemd
from runner.system.errors import Refused, RunnerError, collect
from runner.system.files import opened_folder, read_if_present, write_atomic
from runner.system.locks import exclusively, share, try_lock
from runner.system.secrets import remember
from runner.system.tether import start_untethered
from runner.targets.nginx import layout
from runner.targets.nginx.local import Local
from runner.targets.nginx.own_config import ports_in, whole_configuration
from runner.targets.nginx.settings import LOOPBACK, OWN_RELOAD, OWN_TEST, Machine
from runner.targets.nginx.syntax import to_bytes

USER = "preview"
_PATIENCE_SECONDS = 10


class DidNotStart(Refused):
    """nginx refuses its configuration, which the runner may yet mend."""


class OwnNginx(Local):
    """With a `reload` of the user's, something else runs nginx on the same files, such as a container."""

    def __init__(self, machine: Machine, port: int, name: str) -> None:
        super().__init__(machine.root, machine.cwd)
        assert machine.nginx_conf
        self._port, self._ports, self._name = port, {port, port + 1}, name
        self._reload, self._is_run_by_others = machine.reload, machine.reload != OWN_RELOAD
        self._file, self._folder = machine.nginx_conf, machine.nginx_conf.parent
        self.password_file, self._review_page = self._folder / "password", self._folder / "review.html"

    def run(self, command: Sequence[str]) -> processes.Finished:
        if self._is_run_by_others:
            return super().run(command)
        if command == OWN_RELOAD:
            self.start()  # it may have ended while a gate waited
        elif not self._file.exists():  # `doctor`, before the first start
            return processes.Finished(command, 0, "", "")
        return super().run(self._nginx(*command[1:]))

    def check(self, commands: Sequence[Sequence[str]]) -> list[RunnerError]:
        errors = super().check([command for command in commands if command not in (OWN_TEST, OWN_RELOAD)])
        with collect(errors):
            if not self._is_run_by_others:
                self._nginx()
            if not self._file.exists():
                _require_free(self._ports)
            elif not (self._is_listening() and (self._is_run_by_others or self._is_running())):
                raise Refused(
                    f"the site's nginx does not run on ports {self._port} and {self._port + 1}",
                    "start its container" if self._is_run_by_others else "run `release-runner serve FILE`",
                )
        return errors

    def authorization(self) -> dict[str, str]:
        """The header that opens the preview. There is none before the first start."""
        if not (
            password := (read_if_present(self.password_file) or b"").decode("utf-8-sig", "replace").strip()
        ):
            return {}
        token = base64.b64encode(f"{USER}:{password}".encode()).decode()
        remember("the preview's password", password)
        remember("the preview's password (encoded)", token)
        return {"Authorization": f"Basic {token}"}

    def show_review(self, page: bytes) -> None:
        if page:
            layout.write_file(self._review_page, page)
        else:
            self._review_page.unlink(missing_ok=True)

    def start(self) -> None:
        """Afterwards nginx runs with today's ports and password. One that runs already is not interrupted."""
        self._make_folders()
        with self._turn():
            if not self.authorization():
                write_atomic(self.password_file, f"{secrets.token_urlsafe(18)}\n".encode(), mode=0o600)
            header = self.authorization()["Authorization"]
            old = read_if_present(self._file) or b""
            new = to_bytes(whole_configuration(self.root, self._port, header, self._review_page))
            is_up = bool(old) if self._is_run_by_others else self._is_running()
            if not (is_up or self._is_run_by_others):
                self._end_processes()  # workers whose master was killed keep the ports
            # A reload would exit 0 even if nginx could not open a new port.
            _require_free(self._ports - (ports_in(os.fsdecode(old)) if is_up else set()))
            if new != old:
                write_atomic(self._file, new, mode=0o600)
            if self._is_run_by_others:
                if is_up and new != old:
                    super().run(self._reload)  # if that fails it is down, and `check` says so
                return
            if not is_up:
                self._launch()
            elif new != old or not self._is_listening():
                os.kill(self._pid(), signal.SIGHUP)
            if not _comes_true(lambda: self._pid() > 0 and self._is_listening()):
                raise DidNotStart("nginx did not open its ports", f"see why in {self._folder / 'error.log'}")

    def stop(self) -> bool:
        """False if it was not running."""
        if self._is_run_by_others:
            raise Refused("with `reload` set, the runner does not run nginx", "stop its container")
        if not self._folder.is_dir():
            return False
        with self._turn():
            return self._end_processes()

    def _make_folders(self) -> None:
        """Their parent keeps the password and the drafts from other accounts, and from git."""
        layout.make_folder(self._folder)
        top = self.root.parent
        if os.geteuid() == 0:  # then the workers run as nobody
            os.chown(top, -1, pwd.getpwnam("nobody").pw_gid)
        top.chmod(0o710 if os.geteuid() == 0 else 0o700)
        if not (top / ".gitignore").exists():
            write_atomic(top / ".gitignore", b"*\n")

    def _launch(self) -> None:
        unit = f"release-runner-serve@{self._name}"
        if manager := systemd.manager():
            raise Refused(
                "nginx is not running, and one that this unit started would end with it",
                f"{manager} start {unit}; if there is no such unit, run `install-units` again",
            )
        above = self.root.parent.parents
        if os.geteuid() == 0 and (closed := next((one for one in above if not one.stat().st_mode & 1), None)):
            raise Refused(
                f"under root, nginx's workers run as nobody, who cannot enter {closed}",
                "release as an ordinary user, or move the project",
            )
        (self._folder / "nginx.pid").unlink(missing_ok=True)
        command = self._nginx()
        # It inherits the lock, and no secret.
        with (self._folder / "running").open("a") as lock, linux.scratch_file() as output:
            share(lock.fileno())
            exit_code = start_untethered(
                command,
                cwd="/",
                env={"PATH": os.defpath},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            ).wait()
            output.seek(0)
            finished = processes.Finished(command, exit_code, "", output.read().decode(errors="replace"))
        if exit_code:
            raise DidNotStart(
                f"nginx did not start: {finished.describe()}",
                "correct what it reports. `release-runner run` writes empty or missing files again",
            )

    def _end_processes(self) -> bool:
        if not self._is_locked():
            return False
        for number in (signal.SIGQUIT, signal.SIGKILL):  # the first lets open requests finish
            if pid := self._pid():
                with suppress(ProcessLookupError):
                    os.killpg(pid, number)
            if _comes_true(lambda: not self._is_locked()):
                return True
        raise Refused("the site's nginx does not end", f"end what `fuser {self._folder / 'running'}` lists")

    def _nginx(self, *arguments: str) -> list[str]:
        # Debian keeps sbin off an ordinary user's PATH.
        program = shutil.which("nginx") or shutil.which("nginx", path="/usr/local/sbin:/usr/sbin")
        if program is None:
            raise Refused(
                "nginx is not installed",
                "install it with `apt install nginx`, `dnf install nginx` or `brew install nginx`. "
                "Without root: `conda install -c conda-forge nginx`",
            )
        workers = ["-g", f"user nobody {_group_of_nobody()};"] if os.geteuid() == 0 else []
        return [
            os.path.abspath(program),
            "-p",
            f"{self._folder}/",
            "-c",
            str(self._file),
            *workers,
            *arguments,
        ]

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with opened_folder(self._folder) as descriptor, exclusively(descriptor):
            yield

    def _pid(self) -> int:
        """Of the master and of its process group, or 0. Believe it only while the lock is held."""
        text = (read_if_present(self._folder / "nginx.pid") or b"").strip()
        return int(text) if text.isdigit() else 0

    def _is_locked(self) -> bool:
        with suppress(FileNotFoundError), (self._folder / "running").open() as lock:
            return not try_lock(lock.fileno())
        return False

    def _is_running(self) -> bool:
        with suppress(ProcessLookupError):
            return self._is_locked() and os.getpgid(self._pid()) == self._pid()
        return False

    def _is_listening(self) -> bool:
        return all(map(is_taken, self._ports))


def _group_of_nobody() -> str:
    return grp.getgrgid(pwd.getpwnam("nobody").pw_gid).gr_name


def is_taken(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # as nginx does
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return True
    return False


def _require_free(ports: Iterable[int]) -> None:
    if taken := next(filter(is_taken, sorted(ports)), None):
        raise Refused(
            f"port {taken} is in use by another program, or by another project's nginx",
            "set [deploy] serve to a free port whose next is free too, or end what "
            f"`ss -ltnp sport = :{taken}` shows",
        )


def _comes_true(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True
