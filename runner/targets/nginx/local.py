"""The connector for an nginx on the runner's own machine."""

import glob
import hashlib
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from runner.system import processes
from runner.system.errors import RunnerError
from runner.system.files import obstacle_to_writing, sync_folder
from runner.targets.nginx import layout
from runner.targets.nginx.connector import (
    Link,
    LinkFiles,
    MakeFolder,
    Remove,
    RemoveEmptyFolder,
    Rename,
    Seen,
    Step,
    WriteFile,
)
from runner.targets.nginx.operator_config import read_local
from runner.targets.nginx.trees import Trees


class Local:
    def __init__(self, root: Path, cwd: Path) -> None:
        self.root, self._cwd = root, cwd
        self.trees = Trees(root / "trees")

    def show(self, path: Path) -> str:
        return str(path)

    def look(
        self, *, names: Sequence[str] = (), contents: Sequence[str] = (), sha256: Sequence[str] = ()
    ) -> Seen:
        seen = Seen()
        for name, path in self._matches(names):
            seen.names.add(name)
            if os.path.isdir(path):
                seen.folders.add(name)
            if target := layout.read_link(path):
                seen.links[name] = target
        for name, path in self._matches(contents):
            with suppress(FileNotFoundError, IsADirectoryError), open(path, "rb") as file:
                seen.contents[name] = file.read()
        for name, path in self._matches(sha256):
            with suppress(FileNotFoundError, IsADirectoryError), open(path, "rb") as file:
                seen.sha256[name] = hashlib.sha256(file.read()).hexdigest()
        return seen

    def read_configuration(self, pattern: str) -> list[str]:
        # A relative `-c` starts where the commands run.
        return read_local(os.path.join(glob.escape(str(self._cwd)), pattern))

    def apply(self, steps: Sequence[Step]) -> None:
        for step in steps:
            path = self.root / step.path
            match step:
                case MakeFolder():
                    layout.open_to_workers(path)
                    with suppress(PermissionError):  # the root's parent may be closed to reading
                        sync_folder(path.parent)
                case WriteFile(data=data):
                    layout.write_file(path, data)
                case Link(target=target):
                    layout.write_link(path, target)
                case LinkFiles(source=source, names=names):
                    for name in names:
                        layout.make_folder((path / name).parent)
                        with suppress(FileExistsError):
                            (path / name).symlink_to(self.root / source / name)
                case Rename(to=to, missing_ok=missing_ok):
                    with suppress(FileNotFoundError) if missing_ok else nullcontext():
                        path.replace(self.root / to)
                    sync_folder(path.parent)
                case Remove() if os.path.lexists(path):
                    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
                    sync_folder(path.parent)
                case RemoveEmptyFolder():
                    path.rmdir()

    def run(self, command: Sequence[str]) -> processes.Finished:
        return processes.run(command, cwd=self._cwd, stoppable=False)

    def shell(self) -> list[str]:
        return ["/bin/sh"]

    def fetched(self, folder: Path) -> AbstractContextManager[Path]:
        return nullcontext(folder)

    def check(self, commands: Sequence[Sequence[str]]) -> list[RunnerError]:
        return processes.missing_programs(commands, self._cwd)

    def unwritable(self, folders: Sequence[Path]) -> Path | None:
        return next(filter(None, map(obstacle_to_writing, folders)), None)

    def _matches(self, patterns: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Paths are strings here, since pathlib would take longer than the system calls."""
        for pattern in patterns:
            for name in glob.glob(pattern, root_dir=self.root):
                yield name, f"{self.root}/{name}"
