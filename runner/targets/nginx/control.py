"""Moving the `live` and `preview` links, and making nginx follow.

One link selects a deployment's files and redirects together, and running workers never read it. So a
visitor gets the old release whole until the reload, and then the new one.

nginx can test only what is in place. Until it has passed, a link is on trial: an undo link beside it
holds the old value, and one rename restores that. If the runner dies or loses its connection, a watcher
on nginx's machine does the rename at once. If the watcher dies too, readers believe the undo link and the
next writer does the rename.
"""

import os
import secrets
import shlex
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from runner.system import processes
from runner.system.errors import Refused, RunnerError, Transient
from runner.system.tether import start_untethered
from runner.targets.nginx.connector import Connector, Link, Remove, RemoveEmptyFolder, Rename, Step, WriteFile
from runner.targets.nginx.layout import ROLES, LinkRole
from runner.targets.nginx.settings import Machine
from runner.targets.nginx.survey import HTTP_INCLUDES, Selection, Survey
from runner.targets.nginx.syntax import include, to_bytes

NOTHING = "nothing"  # as a link's target: an include that matches no file is no error
_WITHOUT_ROOT = "without root, leave `test` out and reload through systemctl, as the systemd how-to shows"
_REMEDIES = {
    '"root" directive is duplicate': "remove `root` from the server block, since the include sets it, "
    "and leave the reload to the runner",
    "duplicate location": "remove that location from the server block, and include each folder only once",
    'unknown "rr': "add `{http}` to nginx's http block",
    "directive is not allowed here": "put `{http}` in the http block, and the other two in server blocks",
    "a password is required": "let this account run that command through sudo with NOPASSWD",
    "Permission denied": _WITHOUT_ROOT,
    "not permitted": _WITHOUT_ROOT,
    ".pid": "start nginx",
    "No such process": "start nginx",
}


class Control:
    def __init__(self, connector: Connector, machine: Machine) -> None:
        self._connector, self._machine, self._root = connector, machine, connector.root

    def end_trials(self, selection: Selection) -> None:
        # The watcher may have renamed an undo link already, so a missing one is no error.
        self._connector.apply(
            [Rename(undo, role, missing_ok=True) for role in ROLES for undo in selection.undos(role)]
        )

    def test(self) -> None:
        """Whether nginx takes its configuration as it stands."""
        if self._machine.test:
            self._run(self._machine.test)

    def reload(self) -> None:
        try:
            self._run(self._machine.reload)
        except processes.TimedOut as error:
            raise Transient(f"{error.cause}, so nginx may or may not have reloaded") from error

    def lacks_tables(self, survey: Survey) -> bool:
        """Whether http/ fails to include the tables of a deployment that is in use."""
        included = survey.seen.contents.get(HTTP_INCLUDES, b"")
        return any(self._table_line(name) not in included for name in survey.in_use())

    def include_tables(self, survey: Survey, coming: str | None = None) -> WriteFile:
        """The write that includes the tables of the deployments in use, and of the `coming` one.

        Both are needed, since nginx may be reading its configuration while the link moves.
        """
        names = sorted(filter(None, {coming, *survey.in_use()}))
        return WriteFile(HTTP_INCLUDES, b"".join(map(self._table_line, names)))

    def select(self, survey: Survey, role: LinkRole, name: str, confirm: Callable[[], None]) -> None:
        """Test and reload, even if the link is right already: a crash may have come before the reload.

        `survey` shows no link on trial. `confirm` raises Refused if nginx did not follow its reload.
        """
        new = f"releases/{name}/{role}"
        old, previous = (survey.seen.links.get(link, NOTHING) for link in (role, "previous"))
        first: list[Step] = [self.include_tables(survey, name)]
        if old == new:
            self._connector.apply(first)
            self.test()
            self.reload()
            confirm()
            return
        if role in survey.seen.folders and role not in survey.seen.links:
            first.append(RemoveEmptyFolder(role))  # the operator made it, to have something to include
        # Without `test`, only the reload shows whether the configuration is valid.
        judge = self.test if self._machine.test else self.reload
        has_passed = False
        try:
            with self._trial(first, role, old, new):
                judge()
                has_passed = True
            if self._machine.test:
                self.reload()
            confirm()
        except (Refused, OSError):
            if has_passed:
                self._connector.apply([Link(role, old), Link("previous", previous)])
            with suppress(OSError):  # an unused table does no harm
                self._connector.apply([self.include_tables(survey)])
            with suppress(RunnerError):  # a reload may take effect and still fail
                self.reload()
            raise

    def _table_line(self, name: str) -> bytes:
        return to_bytes(include(self._root / "releases" / name, "*.conf") + "\n")

    @contextmanager
    def _trial(self, first: list[Step], role: LinkRole, old: str, new: str) -> Iterator[None]:
        # A name of its own, so that a late watcher cannot undo the next runner's work.
        undo = f".undo-{role}-{secrets.token_hex(8)}"
        with self._watcher(undo, role):
            try:
                self._connector.apply([*first, Link(undo, old), Link(role, new)])
                yield
                self._connector.apply([Rename(undo, "previous") if role == "live" else Remove(undo)])
            except (Refused, OSError):
                with suppress(FileNotFoundError):  # the root could not be made
                    self._connector.apply([Rename(undo, role, missing_ok=True)])
                raise

    @contextmanager
    def _watcher(self, undo: str, role: LinkRole) -> Iterator[None]:
        """A shell that waits for the end of its stdin, and then undoes the trial if that is still open."""
        undo_path, link = (shlex.quote(str(self._root / name)) for name in (undo, role))
        # To replace a link to a folder, and not move into it, GNU's mv needs -T and BSD's -h.
        on_exit = f"[ ! -L {undo_path} ] || mv -fT -- {undo_path} {link} || mv -fh -- {undo_path} {link}"
        with start_untethered(
            self._connector.shell(),
            bufsize=0,
            cwd=self._machine.cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as watcher:
            assert watcher.stdin is not None
            with suppress(BrokenPipeError):  # the server is lost, which the next call reports
                watcher.stdin.write(os.fsencode(f"trap {shlex.quote(on_exit)} EXIT\n"))
            yield

    def _run(self, command: list[str]) -> None:
        finished = self._connector.run(command)
        if finished.exit_code:
            raise self._explain(finished)

    def _explain(self, finished: processes.Finished) -> RunnerError:
        output = finished.stdout + finished.stderr
        known = (remedy for symptom, remedy in _REMEDIES.items() if symptom in output)
        remedy = next(known, "correct what it reports").format(http=include(self._root / "http", "*.conf"))
        return Refused(
            f"{self._machine.nginx} did not take the configuration: {finished.describe()}",
            f"{remedy}; then start again",
        )
