"""ROOT/trees on another machine: the same folders as trees.py makes, sent by rsync.

Only the folders that the server lacks are staged here and sent. Within them, rsync hard-links each file
that the same folder of an earlier site has, so only changed files travel. The server has no Python to
work out a digest, so two lists lie beside each top folder, for coreutils to check and prune by:

TOP.sha256    every file of that site, as `sha256sum --check` reads it
TOP.folders   the digest of every folder of that site, with TOP last
"""

import os
import re
import shlex
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from shlex import quote

from runner.system.errors import Refused
from runner.targets.nginx.ssh import Ssh
from runner.targets.nginx.trees import OWN_NAME, Trees
from runner.targets.nginx.upload import SiteUpload, read_stored_tree

_LISTS = (".sha256", ".folders")
_NAMES_A_COMMAND = 500
_PARTLY_COPIED = 23
# --checksum, since a damaged file can have the right size and time.
_SEND = ["-rlptOJ", "--checksum", "--delete", "--force", "--files-from=-", "--link-dest=.donors"]

# rsync looks for a file to link to under the new folder's name, so the earlier folder is linked there.
_OFFER = """
offer() { for site in %(donors)s; do
    if [ -d "$site/$2" ]; then cp -al "$site/$2." ".donors/$1" || :; return; fi
done; }
for site in %(donors)s; do for list in .sha256 .folders; do
    ln "$(readlink -f "$site")$list" ".donors/%(top)s$list" 2>/dev/null || :
done; done
"""
_HASH = """
[ -s %(top)s.sha256 ] || { echo unlisted; exit; }
cd -P %(top)s && sha256sum --check --strict --status ../%(top)s.sha256 || { echo damaged; exit; }
wc -l < ../%(top)s.sha256
"""
# How many entries there are with each mode, size and time.
_COUNT = """
cd -P %s || exit 0; export TIME_STYLE=+%%s BLOCK_SIZE=1
{ ls -dgG .; ls -RLAUgGq; } | tr -s ' ' | cut -d' ' -f1,3,4 | sort | uniq -c
"""
# A name that is in a list comes at least twice, so `uniq -u` leaves those that are in none.
_UNUSED = """
set -- %s
for top; do [ "$(tail -n1 "$top.folders")" = "$top" ] || exit 0; done
{ ls | cut -d. -f1 | sort -u; for top; do cat "$top.folders" "$top.folders"; done; } | sort | uniq -u
"""


def _sizes_and_times(counted: str) -> Counter[tuple[int, int]]:
    """Of a site's files, from the output of _COUNT. Empty if it holds anything that nginx could not read."""
    found: Counter[tuple[int, int]] = Counter()
    for line in counted.splitlines():
        match line.split():
            case [count, mode, size, time] if re.match(r"-.{6}r", mode):
                found[int(size), int(time)] += int(count)
            case [_, mode, *_] if not re.match(r"d.{8}[xt]|total$|\.", mode):  # the last two are headings
                return Counter()
    return found


class RemoteTrees:
    def __init__(self, ssh: Ssh, folder: Path) -> None:
        self._ssh, self._folder = ssh, folder

    def store(self, upload: SiteUpload, donors: Sequence[Path]) -> None:
        folder = quote(str(self._folder))
        present = set(self._ssh.read(f"[ ! -d {folder} ] || ls -U {folder}").split())
        missing = [digest for digest in upload.folders if digest not in present]
        found = self._send(upload, missing, donors)
        # Hashing a large site takes far longer than sending a change, and the sweep is about to hash each
        # file anyway. Should that find damage, the next start comes here with the top folder present.
        wanted = Counter((entry.size, entry.time) for entry in upload.inventory.values())
        if found == wanted and (upload.top in missing or self.is_whole(upload.top)):
            return
        # A folder that was there is damaged, or a killed runner left it half sent.
        self._send(upload, list(upload.folders), donors)
        if not self.is_whole(upload.top):
            raise Refused(
                f"the site is not whole in {self._ssh.host}:{self._folder}, although it has just been sent",
                "check that server's disk, and that nothing else writes there; then start again",
            )

    def is_whole(self, top: str, beside: str | None = None) -> bool:
        both = f"({_HASH % {'top': quote(top)}}){_COUNT % quote(top)}"
        verdict, _, counted = self._script(both).strip().partition("\n")
        if verdict == "unlisted":  # as where a runner on that machine itself has stored it
            with fetched(self._ssh, self._folder / top) as copy:
                return read_stored_tree(copy, top) is not None
        # sha256sum misses a file that was added, and one that nginx may not read.
        return verdict.isdecimal() and int(verdict) == _sizes_and_times(counted).total()

    def remove_all_but(self, tops: Iterable[str]) -> None:
        """Removes nothing while one of them has no whole list of its folders."""
        unused = filter(OWN_NAME.fullmatch, self._script(_UNUSED % shlex.join(tops)).splitlines())
        names = [digest + suffix for digest in unused for suffix in (*_LISTS, "")]
        batches = (
            names[start : start + _NAMES_A_COMMAND] for start in range(0, len(names), _NAMES_A_COMMAND)
        )
        if names:
            self._script("\n".join(f"rm -rf -- {shlex.join(batch)}" for batch in batches))

    def _send(
        self, upload: SiteUpload, digests: list[str], donors: Sequence[Path]
    ) -> Counter[tuple[int, int]]:
        """Returns the sizes and times of the files that the site then has there."""
        staged = _stage(upload, digests)
        # A changed folder with a single entry has nothing to link to.
        folders = {digest: upload.folders[digest] for digest in digests if donors}
        offers = [
            f"offer {digest} {quote(each.prefix)}"
            for digest, each in folders.items()
            if len(each.listing) > 1
        ]
        offering = _OFFER % {"donors": shlex.join(map(str, donors)), "top": upload.top}
        self._script("\n".join(["chmod a+rx .; rm -rf .donors; mkdir .donors", offering, *offers]))
        names = [*digests, *(upload.top + suffix for suffix in _LISTS)]
        self._ssh.require_success(
            self._ssh.rsync(self._folder, [*_SEND, f"{staged}/", f"{self._ssh.host}:."], names)
        )
        return _sizes_and_times(self._script(f"rm -rf .donors; sync -f .{_COUNT % quote(upload.top)}"))

    def _script(self, script: str) -> str:
        folder = quote(str(self._folder))
        return self._ssh.script(f"mkdir -p {folder}; cd {folder}\n{script}", is_long=True)


@contextmanager
def fetched(ssh: Ssh, folder: Path) -> Iterator[Path]:
    """A temporary copy with its links followed. If the server has no such folder, there is none here."""
    with tempfile.TemporaryDirectory(prefix="release-runner-") as private:
        copy = Path(private) / "copy"
        if ssh.script(f"[ ! -d {quote(str(folder))} ] || echo found"):
            finished = ssh.rsync(folder, ["-rLpt", f"{ssh.host}:.", f"{copy}/"])
            # nginx serves nothing at a link that leads nowhere, so leaving it out loses nothing.
            complaints = finished.stderr.count("rsync: ")
            if not (
                finished.exit_code == _PARTLY_COPIED and "no referent" in finished.stderr and not complaints
            ):
                ssh.require_success(finished)
        yield copy


def _stage(upload: SiteUpload, digests: list[str]) -> Path:
    with upload.staging() as folder:
        staged = set(os.listdir(folder))
        Trees(folder).build(upload, [digest for digest in digests if digest not in staged])
        if f"{upload.top}.sha256" not in staged:
            lines = (_checksum_line(entry.sha256, name) for name, entry in upload.inventory.items())
            (folder / f"{upload.top}.sha256").write_bytes(os.fsencode("".join(lines)))
            (folder / f"{upload.top}.folders").write_bytes(
                "".join(f"{each}\n" for each in upload.folders).encode()
            )
        return folder


def _checksum_line(sha256: str, name: str) -> str:
    escaped = name.replace("\\", "\\\\").replace("\n", "\\n")
    flag = "\\" if escaped != name else ""
    return f"{flag}{sha256}  ./{escaped}\n"
