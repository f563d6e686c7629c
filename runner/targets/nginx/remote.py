"""The connector for an nginx on another machine. Each call is one script, for `sh` and GNU coreutils."""

import base64
import shlex
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from shlex import quote

from runner.system import processes
from runner.system.errors import Refused, RunnerError, collect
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
from runner.targets.nginx.remote_trees import RemoteTrees, fetched
from runner.targets.nginx.ssh import Ssh

# Each of these prints three fields for a path: what kind of answer it is, the path, and the answer.
_LOOK = r"""
names() { for path; do
    if [ -L "$path" ]; then target=$(readlink -- "$path") || continue
    elif [ -e "$path" ]; then target=
    else continue; fi
    if [ -d "$path" ]; then kind=folder; else kind=name; fi
    printf '%s\0' $kind "$path" "$target"
done; }
contents() { for path; do
    if [ -f "$path" ] && data=$(base64 -w0 -- "$path"); then printf '%s\0' contents "$path" "$data"; fi
done; }
sha256() {
    for path; do shift; [ ! -f "$path" ] || set -- "$@" "$path"; done
    [ $# = 0 ] || { printf 'sha256\0\0'; sha256sum -- "$@" || :; printf '\0'; }
}
"""
_UNWRITABLE = """for path in %s; do
    while [ ! -e "$path" ] && [ ! -L "$path" ]; do path=$(dirname -- "$path"); done
    [ -d "$path" ] && [ -w "$path" ] && [ -x "$path" ] || { printf %%s "$path"; exit; }
done"""


class Remote:
    def __init__(self, ssh: Ssh, root: Path) -> None:
        self.root, self._ssh = root, ssh
        self.trees = RemoteTrees(ssh, root / "trees")

    def show(self, path: Path) -> str:
        return f"{self._ssh.host}:{path}"

    def look(
        self, *, names: Sequence[str] = (), contents: Sequence[str] = (), sha256: Sequence[str] = ()
    ) -> Seen:
        root = quote(str(self.root))
        calls = {"names": names, "contents": contents, "sha256": sha256}
        lines = (" ".join([function, *map(_glob, patterns)]) for function, patterns in calls.items())
        return self._look("\n".join([f"[ -d {root} ] || exit 0; cd {root}", *lines]))

    def read_configuration(self, pattern: str) -> list[str]:
        found = self._look(f"pattern={quote(pattern)}; IFS=; contents $pattern").contents
        return [data.decode("utf-8", "surrogateescape") for data in found.values()]

    def apply(self, steps: Sequence[Step]) -> None:
        if steps:
            self._ssh.script("\n".join(map(self._command, steps)))

    def run(self, command: Sequence[str]) -> processes.Finished:
        finished = self._ssh.attempt(f"{shlex.join(command)} || exit $(($? == 255 ? 254 : $?))")
        return replace(finished, command=command)

    def shell(self) -> list[str]:
        return self._ssh.shell()

    def fetched(self, folder: Path) -> AbstractContextManager[Path]:
        return fetched(self._ssh, folder)

    def check(self, commands: Sequence[Sequence[str]]) -> list[RunnerError]:
        errors = processes.missing_programs([self._ssh.program, ["rsync"]], self._ssh.cwd)
        programs = shlex.join(dict.fromkeys(["rsync", "sha256sum", *(command[0] for command in commands)]))
        script = (
            f'for each in {programs}; do command -v -- "$each" >/dev/null || printf "%s\\n" "$each"; done'
        )
        with collect(errors):
            errors += [
                Refused(
                    f"`{program}` is not in the PATH that ssh gives this account on {self._ssh.host}",
                    "install it there, or give its full path",
                )
                for program in self._ssh.read(script).splitlines()
            ]
        return errors

    def unwritable(self, folders: Sequence[Path]) -> Path | None:
        found = self._ssh.read(_UNWRITABLE % shlex.join(map(str, folders)))
        return Path(found) if found else None

    def _look(self, script: str) -> Seen:
        seen, fields = Seen(), self._ssh.read(_LOOK + script).split("\0")[:-1]
        for kind, path, value in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
            if kind == "contents":
                seen.contents[path] = base64.b64decode(value)
            elif kind == "sha256":
                seen.sha256 |= {line[66:]: line[:64] for line in value.splitlines()}
            else:
                seen.names.add(path)
                seen.folders |= {path} if kind == "folder" else set()
                seen.links |= {path: value} if value else {}
        return seen

    def _command(self, step: Step) -> str:
        whole = self.root / step.path
        path, folder, partial = (
            quote(str(each)) for each in (whole, whole.parent, whole.with_name(f".partial-{whole.name}"))
        )
        publish = f"mv -fT {partial} {path}; sync {folder}"
        match step:
            case MakeFolder():
                return _open_to_workers(path)
            case WriteFile(data=data):
                # printf is built into the shell, so its argument may have any length.
                write = f"printf %s '{base64.b64encode(data).decode()}' | base64 -d > {partial}"
                return f"{_open_to_workers(folder)}; {write}; sync {partial}; {publish}"
            case Link(target=target):
                return f"ln -sfT -- {quote(target)} {partial}; {publish}"
            case LinkFiles(source=source, names=names):
                files = defaultdict(list)
                for name in names:
                    files[quote(str((whole / name).parent))].append(str(self.root / source / name))
                return "\n".join(
                    f"mkdir -p {into}; ln -sf -t {into} -- {shlex.join(each)}" for into, each in files.items()
                )
            case Rename(to=to, missing_ok=missing_ok):
                unless_gone = f" || [ ! -L {path} ]" * missing_ok
                return f"mv -fT {path} {quote(str(self.root / to))}{unless_gone}; sync {folder}"
            case Remove():
                return f"rm -rf {path}; [ ! -d {folder} ] || sync {folder}"
            case RemoveEmptyFolder():
                return f"rmdir {path}"


def _open_to_workers(quoted: str) -> str:
    return f"[ -d {quoted} ] || mkdir -p {quoted}; [ ! -O {quoted} ] || chmod a+rx {quoted}"


def _glob(pattern: str) -> str:
    return "*".join(quote(part) if part else "" for part in pattern.split("*"))
