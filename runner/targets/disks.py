"""The work that only arises where the runner itself keeps the site on servers' disks.

A hosted service has none of it. It gets `Disks` as it stands here, whose answers are all empty, so that no
caller has to ask which kind of host it has.
"""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol, TypeVar

from runner.release.deployment import Deployment, Endpoint, Wiring
from runner.release.release import Release, Tree
from runner.system.errors import RunnerError, result_or_error

K = TypeVar("K")
S = TypeVar("S")
T = TypeVar("T")
_SERVERS_AT_ONCE = 32
# From a release's ID to what the ledger has kept of it.
ManifestOf = Callable[[str], Release | None]


class Server(Protocol):
    """One server of several. Each method raises Unreachable while it is down, and may run in any thread."""

    name: str
    live: Endpoint  # where this server alone answers for the site

    def current(self) -> Deployment | None:
        """None for a new, empty server."""

    def preview(self, deployment: Deployment) -> Endpoint: ...

    def switch(self, to: Deployment, *, rollback: bool) -> None:
        """As `Target.switch`. If this server lacks `to`, it first fetches that from another."""


class Disks:
    def require_own(self) -> None:
        """Refuse a place that is another site's, or somebody else's. It comes before any lock or write."""

    def start_server(self, *, may_mend: bool = False) -> str:
        """Start the runner's own server, if there is one, and say how to reach its preview.

        With `may_mend`, configuration that the server refuses is left to `mend` and `check`.
        """
        return ""

    def stop_server(self) -> bool:
        """Whether there was one to stop."""
        return False

    def show_review(self, page: bytes) -> None:
        """Serve the page at the settings' `review_url`, if they have one. An empty page takes it down."""

    def wiring(self) -> list[Wiring]:
        """How the operator has connected each server. Writes nothing."""
        return []

    def mend(self, manifest_of: ManifestOf) -> None:
        """Derive again the configuration that is lost or out of date. Needs the site's lock; only warns."""

    def damaged_places(self, deployment: Deployment, beside: Deployment | None = None) -> list[str]:
        """Where its files were edited, added or deleted, each hashed now. `deploy` mends them in place.

        `beside` has just been hashed, by `find` or `deploy`. Files that the two share may be passed over.
        """
        return []

    def files(self, deployment: Deployment) -> Tree | None:
        """The files of a deployment that has no marker, if they can be listed."""
        return None

    def site_folder(self, deployment: Deployment) -> Path | None:
        """Where its files lie, if on this machine. Whoever reads them checks their hashes."""
        return None

    def prepare_move(self, source: Deployment | None, to: Deployment) -> None:
        """Before the first of several servers moves: let each serve the hashed assets of `to`."""

    def after_adoption(self) -> str | None:
        """What the operator must do after `adopt`. None: the host shows by itself what it served before."""
        return None

    def copy_served(self, folder: Path, without: Collection[str] = ()) -> Deployment:
        """For `adopt`: a deployment that is a copy of the folder that is served today, with no traffic."""
        raise NotImplementedError


def side_by_side(servers: dict[K, S], work: Callable[[S], T]) -> dict[K, T | RunnerError]:
    """One server's error is its result, and stops no other."""

    def attempt(server: S) -> T | RunnerError:
        return result_or_error(lambda: work(server))

    if len(servers) == 1:
        return {key: attempt(server) for key, server in servers.items()}
    with ThreadPoolExecutor(_SERVERS_AT_ONCE) as threads:
        return dict(zip(servers, threads.map(attempt, servers.values()), strict=True))
