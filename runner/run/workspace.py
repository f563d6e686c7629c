"""One release file, and the adapters that it names. Each is imported and opened when first used."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from runner.checks.guard.env_files import mask_their_secrets
from runner.machine import rollback
from runner.machine.ledger import Ledger
from runner.release import git
from runner.release.deployment import Deployment, Endpoint
from runner.release.files.file_reader import Files
from runner.release.locations import Locations
from runner.release.release import Release, Serving
from runner.release.settings import Config
from runner.run.plan_text import Destinations
from runner.run.release_file import load_config
from runner.stores.contents.kept import KeptFiles
from runner.stores.contents.reader import Folder, Reader
from runner.stores.opening import open_ledger, open_mappings, open_objects
from runner.stores.protocols import MappingStore, ObjectStore
from runner.stores.records.audit import AuditLog
from runner.stores.seal import Seal, read_seal
from runner.stores.site_ledger import SiteLedger
from runner.system import console, stopping
from runner.system.cache import Cache
from runner.system.files import write_atomic
from runner.system.locks import ReleaseLock
from runner.targets.protocol import Target
from runner.targets.registry import open_target

if TYPE_CHECKING:
    from runner.checks.guard.guard import Guard


class Workspace:
    def __init__(self, config: Config) -> None:
        self.config = config
        mask_their_secrets(config)
        self.paths = config.locations
        self.lock = ReleaseLock(self.paths.evidence, config.name)
        self.audit = AuditLog(self.paths.evidence)
        self.ledger = SiteLedger(open_ledger(config), self.paths.command("rebuild-ledger"))

    @cached_property
    def target(self) -> Target:
        return open_target(self.config)

    @cached_property
    def objects(self) -> ObjectStore:
        return open_objects(self.config)

    @cached_property
    def mappings(self) -> MappingStore:
        return open_mappings(self.config)

    @cached_property
    def guard(self) -> "Guard":
        from runner.checks.guard.guard import Guard

        return Guard(self.config)

    @cached_property
    def kept_files(self) -> KeptFiles:
        return KeptFiles()

    @cached_property
    def live(self) -> Endpoint:
        return self.target.endpoint(self.config.site.live_url)

    @contextmanager
    def locked(self, lock: AbstractContextManager[None]) -> Iterator[None]:
        """The site's lock goes before the release's, so that whoever takes over finds both free."""
        with (
            stopping.stop_on_signals(),
            lock,
            closing(self.ledger.store),
            stopping.watching(self.lock.displacement),
        ):
            keep_private(self.config, self.paths)
            with stopping.watching(partial(close_again, self.paths)):
                yield

    def cache(self, *, may_keep: bool = True) -> Cache:
        """What is known of files by their hashes. Not in the state folder, which agents can write to."""
        is_a_run = self.lock.is_mine()  # `doctor` takes no lock, and writes nothing
        return Cache(self.paths.evidence / "cache", writable=may_keep and is_a_run)

    def seal(self) -> Seal | None:
        return read_seal(self.paths.seal_file, self.paths.command("seal"))

    def settled_ledger(self) -> Ledger:
        ledger = self.ledger.read()
        if ledger.pending:
            raise rollback.unfinished(ledger.pending, self.paths.command)
        return ledger

    def contents(self, deployment: Deployment | None) -> Release | None:
        """What a deployment serves, as far as anything knows."""
        if deployment is None:
            return None
        if deployment.release:
            return self.ledger.manifest(deployment.release)
        files = self.target.disks.files(deployment)
        return None if files is None else Release(files, serving=Serving(base=self.config.site.base))

    def destinations(self, release: Release, site_place: str) -> Destinations:
        return Destinations(
            live_url=self.config.site.url,
            target=site_place,
            objects=self.objects.describe() if release.media else None,
            mappings=self.mappings.describe() if release.mappings else None,
        )


@contextmanager
def opened(file: Path, load: Callable[[Path], Config] = load_config) -> Iterator[Workspace]:
    workspace = Workspace(load(file))
    try:
        yield workspace
    finally:
        workspace.ledger.store.close()


# Keeps what the runner stores from other accounts, and out of `git add -A`.


def keep_private(config: Config, paths: Locations) -> None:
    """Never fails, since a rollback must not. Whatever needs these folders says what is wrong with them."""
    for folder in (paths.state, paths.evidence):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                _close(folder)
            except PermissionError:
                console.warn(f"every account can read {folder}: have its owner run `chmod o-rwx` on it")
            _hide_from_git(folder)
    with suppress(OSError):
        git.exclude_databases(config.folder, [config.database_file, config.ledger_file])


def close_again(paths: Locations) -> None:
    """If `git clean` deletes one of these folders during a run, the next write makes it anew, and open."""
    for folder in (paths.state, paths.evidence):
        with suppress(OSError):
            if _close(folder):
                _hide_from_git(folder)


def _hide_from_git(folder: Path) -> None:
    if not os.path.lexists(folder / ".gitignore"):
        write_atomic(folder / ".gitignore", b"*\n")


def _close(folder: Path) -> bool:
    """Whether it was open. What somebody has decided, here or at the folder above, is left as it is."""
    status = folder.stat()
    if not (status.st_mode & stat.S_IRWXO and folder.resolve().parent.stat().st_mode & stat.S_IXOTH):
        return False
    # An account's own group may be everybody's, as `staff` and `users` are. Reviewers have to write.
    is_for_reviewers = status.st_gid != os.getegid() or status.st_mode & stat.S_IWGRP
    closed = stat.S_IRWXO if is_for_reviewers else stat.S_IRWXO | stat.S_IRWXG
    folder.chmod(stat.S_IMODE(status.st_mode) & ~closed)
    return True


# Where the bytes of a deployment's files can be had.


def input_reader(config: Config, inputs: Release) -> Files:
    return Reader(inputs.site, [Folder(config.site.dir, inputs.site)])


def deployment_reader(
    workspace: Workspace, deployment: Deployment, served: Release, inputs: Release
) -> Files:
    """Reads `served`, the contents of `deployment`: from the inputs, the target's disk, or else live."""
    folders = [Folder(workspace.config.site.dir, inputs.site)]
    target = workspace.target
    if folder := target.disks.site_folder(deployment):
        folders.append(Folder(folder, served.site))

    def from_live(names: Iterable[str]) -> Iterator[tuple[str, bytes | None]]:
        from runner.checks.sweep.site_client import SiteClient

        server = SiteClient(workspace.live, workspace.config.verify, rate=target.behaviour.max_rate)
        return server.download(served, names)

    return Reader(served.site, folders, from_live)
