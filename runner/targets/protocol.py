"""What every target does. Methods raise RunnerError only, and retry passing faults themselves."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import wraps
from pathlib import Path
from typing import ParamSpec, Protocol, TypeVar, runtime_checkable

from runner.machine.concerns import Concerns
from runner.release.deployment import Behaviour, Deployment, Endpoint
from runner.release.release import Release, Tree
from runner.release.settings import Config
from runner.release.settings.deploy import DeploySettings
from runner.system.errors import RunnerError, from_os_error

P = ParamSpec("P")
T = TypeVar("T")
# From a release's ID to what the ledger has kept of it.
ManifestOf = Callable[[str], Release | None]


class Server(Protocol):
    """One server of several. Each method raises Unreachable while it is down, and may run in any thread."""

    @property
    def name(self) -> str: ...

    @property
    def live(self) -> Endpoint:
        """Where this server alone answers for the site."""

    def current(self) -> Deployment | None:
        """None for a new, empty server."""

    def preview(self, deployment: Deployment) -> Endpoint: ...

    def switch(self, to: Deployment, *, rollback: bool) -> None:
        """As `Target.switch`. If this server lacks `to`, it first fetches that from another."""


class Target(Protocol):
    """A target inherits from this, and overrides the members with a body only if it has something to add."""

    behaviour: Behaviour

    @property
    def servers(self) -> Sequence[Server]:
        """Empty unless there are several. The first is switched first.

        `current`, `exists`, `is_whole` and `deployments` then go by the reachable ones. All else works
        on every server, side by side, and afterwards raises Unreachable for those that are down.
        """
        return ()

    @property
    def keep_releases(self) -> int:
        """How many good deployments the caller of `prune` should keep, live among them."""
        return 2

    def describe(self) -> str:
        """One line of evidence: where the site goes, and with which tool version."""

    def deploy_notes(self) -> list[str]:
        """For HOLD-2: what a deploy may move although it takes no traffic."""

    def require_own(self) -> None:
        """Refuse a place that is another site's, or somebody else's. It comes before any lock or write."""
        return

    def check(self, release: Release) -> list[RunnerError]:
        """Every reason why this release could not ship. Writes nothing."""

    def current(self) -> Deployment | None:
        """What is live. Raises SplitLive while domains, or servers that are not empty, differ."""

    def footprint(self) -> dict[str, str]:
        """Everything that a deploy must not move, by name: domains and crons."""

    def moved_since(self, sealed: dict[str, str], release_id: str) -> list[str]:
        """A line for each thing that is not where the sealed footprint has it."""
        return differences(sealed, self.footprint())

    def deploy_concerns(self, release: Release, sealed: dict[str, str]) -> Concerns:
        """What must be known, or approved by a person, before the deploy. `sealed` is the footprint."""
        return Concerns()

    def find(self, release_id: str) -> Deployment | None:
        """The working deployment of a release. One that failed or is half written is absent."""

    def deployments(self) -> list[Deployment]:
        """What a rollback could go to, newest first."""

    def exists(self, deployment: Deployment) -> bool:
        """Whether a switch could still go to it. Reads no page: a damaged one must not stop a rollback."""

    def is_whole(self, deployment: Deployment, beside: Deployment | None = None) -> bool:
        """As `exists`, but with every file hashed now, if the target can do that.

        `beside` has just been hashed, by `find` or `deploy`. Files that the two share may be passed over.
        """
        return self.exists(deployment)

    def damaged_places(self, live: Deployment) -> list[str]:
        """Where files that visitors get were edited, added or deleted. `deploy` mends them in place."""
        return []

    def files(self, deployment: Deployment) -> Tree | None:
        """The files of a deployment that has no marker, if the target can list them."""

    def deploy(self, release: Release, site_dir: Path) -> Deployment:
        """Make a deployment that takes no traffic, unless there is one. Hashes files as it reads them."""

    def preview(self, deployment: Deployment) -> Endpoint:
        """Make the deployment answer away from live, and say where. Safe to repeat."""

    def end_preview(self, deployment: Deployment) -> bool:
        """Make the deployment answer nowhere. False if the host keeps it at a URL of its own."""
        return False

    def was_reverted(self, to: Deployment, since: float) -> bool:
        """Whether a switch to `to`, begun at that time, is seen to have been made and then undone."""
        return False

    def endpoint(self, url: str) -> Endpoint:
        """`url`, with the headers that this target needs there if the host is its own. Writes nothing."""

    def prepare_move(self, source: Deployment | None, to: Deployment) -> None:
        """Before the first of several servers moves: let each serve the hashed assets of `to`."""
        return

    def switch(self, to: Deployment, *, rollback: bool) -> None:
        """Make it live, and return when the target itself says that it is.

        Safe to repeat, also after a crash at any point. Refused means that live did not move and
        will not; Transient means that it still may.
        """

    def mend(self, manifest_of: ManifestOf) -> None:
        """Derive again the configuration that is lost or out of date. Needs the site's lock; only warns."""
        return

    def prune(self, keep: Collection[str]) -> None:
        """Delete every deployment but these IDs and those in use. Only the caller knows which were good."""


@runtime_checkable
class Adopting(Protocol):
    """A target that cannot see what was served before it came, and so has to be given that folder."""

    def copy_served(self, folder: Path, without: Collection[str] = ()) -> Deployment:
        """Make a deployment that is a copy of the folder that is served today. It takes no traffic."""


class TargetSettings(DeploySettings):
    """The `[deploy]` table of one target. Every command imports it, so it imports the target only to open."""

    @abstractmethod
    def open(self, config: Config) -> Target:
        """Does no I/O."""

    def after_adoption(self, base: str) -> str:
        """What the operator must still do once a folder is adopted, for a site under the path `base`."""
        return ""


def differences(before: dict[str, str], now: dict[str, str]) -> list[str]:
    names = sorted(name for name in {*before, *now} if before.get(name) != now.get(name))
    return [f"{name}: was {before.get(name)}, is {now.get(name)}" for name in names]


def explained(method: Callable[P, T]) -> Callable[P, T]:
    """A full disk or a denied path comes out as a RunnerError, as the protocol requires."""

    @wraps(method)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(*args, **kwargs)
        except OSError as error:
            raise from_os_error(error) from error

    return wrapper
