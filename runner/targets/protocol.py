"""What every target does. Methods raise RunnerError only, and retry passing faults themselves."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from runner.machine.concerns import Concerns
from runner.release.deployment import Behaviour, Deployment, Endpoint
from runner.release.release import MARKER_PATH, File, Release, Tree, marker_bytes
from runner.release.settings import Config
from runner.stores.seal import Seal
from runner.system.errors import BadInput, RunnerError, from_os_error
from runner.targets.disks import Disks, Server

P = ParamSpec("P")
T = TypeVar("T")
MARKER_FILE = MARKER_PATH.removeprefix("/")


@dataclass(frozen=True)
class Description:
    """What reviewers are told of a release's deploy. The same facts must give the same words."""

    place: str  # one line: where the site goes, and with which tool version
    exposure: str = ""  # what strangers can see once it is deployed, if anything
    concerns: Concerns = Concerns()  # for HOLD-2: what the deploy does although it takes no traffic


class Target(ABC):
    """A host implements the seven abstract methods. The rest is right for most hosts as it stands."""

    behaviour = Behaviour()
    # Only for servers that the runner looks after itself. A hosted service leaves both as they are.
    disks = Disks()
    # Empty unless there are several. The first is switched first. `current` and `deployments` go by the
    # reachable ones. All else works on each, and afterwards raises Unreachable for those that are down.
    servers: Sequence[Server] = ()

    def __init__(self, config: Config) -> None:
        """Does no I/O."""
        self._config = config

    @abstractmethod
    def describe(self, seal: Seal) -> Description:
        """Writes nothing."""

    @abstractmethod
    def check(self, release: Release) -> list[RunnerError]:
        """Every reason why this release could not ship. Writes nothing."""

    @abstractmethod
    def current(self) -> Deployment | None:
        """What is live. Raises SplitLive while domains, or servers that are not empty, differ."""

    @abstractmethod
    def deployments(self, known: Sequence[Deployment] = ()) -> list[Deployment]:
        """What a switch could go to, newest first. One that failed or is half written is absent.

        A host whose list may have gaps looks up those of `known` too, and puts them last.
        Reads no page: a damaged one must not stop a rollback.
        """

    @abstractmethod
    def deploy(self, release: Release, site_dir: Path) -> Deployment:
        """Make a deployment that takes no traffic, unless there is one. Hashes files as it reads them."""

    @abstractmethod
    def preview(self, deployment: Deployment) -> Endpoint:
        """Make the deployment answer away from live, and say where. Safe to repeat."""

    @abstractmethod
    def switch(self, to: Deployment, *, rollback: bool) -> None:
        """Make it live, and return when the target itself says that it is.

        Safe to repeat, also after a crash at any point. Refused means that live did not move and
        will not; Transient means that it still may.
        """

    def find(self, release_id: str) -> Deployment | None:
        """The working deployment of a release. Of several the oldest, so that it holds while a gate waits."""
        return next((one for one in reversed(self.deployments()) if one.release == release_id), None)

    def endpoint(self, url: str) -> Endpoint:
        """`url`, with the headers that this target needs there if the host is its own. Writes nothing."""
        return Endpoint(url.rstrip("/"), base=self._config.site.base)

    def footprint(self, seal: Seal | None = None) -> dict[str, str]:
        """What only a switch may move, by name, beyond what `current` shows: other domains, or crons.

        With a seal, whatever the deploy of its release was approved to move is given as the seal has it.
        """
        return seal.footprint if seal else {}  # older seals repeat there what was live

    def end_preview(self, deployment: Deployment) -> bool:
        """Make the deployment answer nowhere. False if the host keeps it at a URL of its own."""
        return False

    def was_reverted(self, to: Deployment, since: float) -> bool:
        """Whether a switch to `to`, begun at that time, is seen to have been made and then undone.

        Asked only while `to` is not live.
        """
        return False

    def prune(self, keep: Collection[str], good: Sequence[str] = ()) -> None:
        """May delete every deployment but those in use, those in `keep` and the first few of `good`.

        Both hold IDs. `good` has those that have been live, newest first, and at least two of them stay.
        """
        return


def files_with_marker(release: Release) -> Tree:
    marker = marker_bytes(release.id)
    return {**release.site, MARKER_FILE: File(hashlib.sha256(marker).hexdigest(), len(marker))}


def check_static_site(release: Release, site_dir: Path) -> list[RunnerError]:
    """For the hosts that serve plain files."""
    if release.serving.prebuilt:
        return [
            BadInput(
                f"{site_dir}: this is prebuilt Vercel output, which only the Vercel target can serve",
                'point [site] dir at a folder of plain files, or set target = "vercel"',
            )
        ]
    return []


def explained(method: Callable[P, T]) -> Callable[P, T]:
    """A full disk or a denied path comes out as a RunnerError, as the protocol requires."""

    @wraps(method)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(*args, **kwargs)
        except OSError as error:
            raise from_os_error(error) from error

    return wrapper
