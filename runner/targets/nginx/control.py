"""Moving the `live` and `preview` links, and making nginx follow.

One link selects a deployment's files and redirects together, and running workers never read it. So a
visitor gets the old release whole until the reload, and then the new one.

nginx can test only what is in place. Until it has passed, a link is on trial: an undo link beside it
holds the old value, and one rename restores that. If the runner dies, a watcher does the rename at
once. If the watcher dies too, readers believe the undo link and the next writer does the rename.
"""

import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.errors import Refused, RunnerError, Transient
from runner.system import processes
from runner.system.files import sync_folder
from runner.targets.nginx import layout
from runner.targets.nginx.layout import Role
from runner.targets.nginx.settings import NginxConfig
from runner.targets.nginx.syntax import include, to_bytes

_NOTHING = "nothing"  # an include that matches no file is no error
_WATCHER = ["/bin/sh", "-c", 'read -r _; [ ! -L "$1" ] || exec mv -fT -- "$1" "$2"', "release-runner-undo"]
_WITHOUT_ROOT = "without root, leave `test` out and reload through systemctl, as the systemd how-to shows"
_REMEDIES = {
    '"root" directive is duplicate': "remove `root` from the server block: the include sets it",
    "duplicate location": "remove that location from the server block, and include each folder only once",
    'unknown "rr': "add `{http}` to nginx's http block",
    "directive is not allowed here": "put `{http}` in the http block, and the other two in server blocks",
    "Permission denied": _WITHOUT_ROOT,
    "not permitted": _WITHOUT_ROOT,
    ".pid": "start nginx",
    "No such process": "start nginx",
}


class Control:
    def __init__(self, settings: NginxConfig, cwd: Path) -> None:
        self._settings, self._root, self._cwd = settings, settings.root, cwd

    def selected(self, role: Role) -> str | None:
        """The deployment that nginx serves in that role from its next reload on."""
        return _name(next(filter(None, map(layout.read_link, [*self._undos(role), self._root / role])), None))

    def previous(self) -> str | None:
        return _name(layout.read_link(self._root / "previous"))

    def end_trials(self) -> None:
        for role in layout.ROLES:
            for undo in self._undos(role):
                with suppress(FileNotFoundError):  # the watcher was quicker
                    undo.replace(self._root / role)
                sync_folder(self._root)

    def test(self) -> None:
        """Whether nginx takes its configuration as it stands. A link on trial would be undone first."""
        if self._settings.test and not any(map(self._undos, layout.ROLES)):
            self._run(self._settings.test)

    def select(self, role: Role, name: str) -> None:
        """Test and reload, even if the link is right already: a crash may have come before the reload."""
        self.end_trials()
        link, new = self._root / role, f"releases/{name}/{role}"
        old, previous = (layout.read_link(each) or _NOTHING for each in (link, self._root / "previous"))
        self._include_tables(name)
        if old == new:
            self.test()
            self._reload()
            return
        if link.is_dir() and not link.is_symlink():
            link.rmdir()  # the operator made it, to have something to include
        try:
            with self._trial(role, old, new):
                # Without `test`, the reload is the only judge.
                self._run(self._settings.test) if self._settings.test else self._reload()
            if self._settings.test:
                self._reload()
        except (Refused, OSError):
            layout.write_link(link, old)
            layout.write_link(self._root / "previous", previous)
            self._include_tables(None)
            with suppress(RunnerError):  # a reload may take effect and still fail, as over a broken ssh
                self._reload()
            raise

    def _include_tables(self, coming: str | None) -> None:
        """Those of both sides of a move, for an nginx that is reading its files while the link moves."""
        names = sorted(filter(None, {coming, *map(self.selected, layout.ROLES)}))
        lines = "".join(include(self._root / "releases" / name, "*.conf") + "\n" for name in names)
        layout.write_file(self._root / "http/release-runner.conf", to_bytes(lines))

    @contextmanager
    def _trial(self, role: Role, old: str, new: str) -> Iterator[None]:
        # A name of its own, so that a late watcher cannot undo the next runner's work.
        link, undo = self._root / role, self._root / f".undo-{role}-{secrets.token_hex(8)}"
        watcher = [*_WATCHER, str(undo), str(link)]
        # Not through `processes`, whose children die with the runner.
        with subprocess.Popen(watcher, stdin=subprocess.PIPE, start_new_session=True):
            try:
                layout.write_link(undo, old)
                layout.write_link(link, new)
                yield
                undo.replace(self._root / "previous") if role == "live" else undo.unlink()
                sync_folder(self._root)
            finally:
                self.end_trials()

    def _reload(self) -> None:
        try:
            self._run(self._settings.reload)
        except processes.TimedOut as error:
            raise Transient(f"{error.cause}, so nginx may or may not have reloaded") from error

    def _run(self, command: list[str]) -> None:
        finished = processes.run(command, cwd=self._cwd, stoppable=False)
        if finished.exit_code:
            raise self._explain(finished)

    def _explain(self, finished: processes.Finished) -> RunnerError:
        output = finished.stdout + finished.stderr
        known = (remedy for symptom, remedy in _REMEDIES.items() if symptom in output)
        remedy = next(known, "correct what it reports").format(http=include(self._root / "http", "*.conf"))
        return Refused(
            f"nginx did not take the configuration: {finished.describe()}", f"{remedy}; then start again"
        )

    def _undos(self, role: Role) -> list[Path]:
        return list(self._root.glob(f".undo-{role}-*"))


def _name(link: str | None) -> str | None:
    return Path(link).parent.name or None if link else None
