"""What every target does. Methods raise RunnerError only, and retry passing faults themselves."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from runner.machine.concerns import Concerns
from runner.release.deployment import Behaviour, Deployment, Endpoint
from runner.release.release import MARKER_PATH, Release
from runner.release.settings import Config
from runner.stores.seal import Seal
from runner.system.errors import BadInput, RunnerError, from_os_error
from runner.targets.disks import Disks, Server

P = ParamSpec("P")
T = TypeVar("T")
MARKER_FILE = MARKER_PATH.removeprefix("/")


class Target(ABC):
    """A host implements the seven abstract methods. The rest is right for most hosts as it stands."""

    behaviour = Behaviour()
    # Only for servers that the runner looks after itself. A hosted service leaves both as they are.
    disks = Disks()
    # Empty unless there are several. The first is switched first. `current`, `exists` and `deployments` go by
    # the reachable ones. All else works on each, and afterwards raises Unreachable for those that are down.
    servers: Sequence[Server] = ()

    def __init__(self, config: Config) -> None:
        """Does no I/O."""
        self._config = config

    @abstractmethod
    def describe(self) -> str:
        """One line of evidence: where the site goes, and with which tool version."""

    @abstractmethod
    def check(self, release: Release) -> list[RunnerError]:
        """Every reason why this release could not ship. Writes nothing."""

    @abstractmethod
    def current(self) -> Deployment | None:
        """What is live. Raises SplitLive while domains, or servers that are not empty, differ."""

    @abstractmethod
    def deployments(self) -> list[Deployment]:
        """What a rollback could go to, newest first. One that failed or is half written is absent."""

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

    def exists(self, deployment: Deployment) -> bool:
        """Whether a switch could still go to it. Reads no page: a damaged one must not stop a rollback."""
        return deployment in self.deployments()

    def endpoint(self, url: str) -> Endpoint:
        """`url`, with the headers that this target needs there if the host is its own. Writes nothing."""
        return Endpoint(url.rstrip("/"), base=self._config.site.base)

    def footprint(self, seal: Seal | None = None) -> dict[str, str]:
        """What only a switch may move, by name, beyond what `current` shows: other domains, or crons.

        With a seal, whatever the deploy of its release was approved to move is given as the seal has it.
        """
        return {}

    def draft_exposure(self) -> str:
        """What strangers can see once a release is deployed, in words, if anything. Writes nothing."""
        return ""

    def deploy_concerns(self, seal: Seal) -> Concerns:
        """For HOLD-2: what must be known, or approved by a person, although the deploy takes no traffic."""
        return Concerns()

    def end_preview(self, deployment: Deployment) -> bool:
        """Make the deployment answer nowhere. False if the host keeps it at a URL of its own."""
        return False

    def was_reverted(self, to: Deployment, since: float) -> bool:
        """Whether a switch to `to`, begun at that time, is seen to have been made and then undone."""
        return False

    def prune(self, keep: Collection[str], good: Sequence[str] = ()) -> None:
        """May delete every deployment but those in use, those in `keep` and the first few of `good`.

        Both hold IDs. `good` has those that have been live, newest first, and at least two of them stay.
        """
        return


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
