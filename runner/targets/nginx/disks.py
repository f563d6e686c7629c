"""All the servers of a site, and what lies in their roots."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeVar

from runner.release.deployment import Deployment, Wiring
from runner.release.release import Release, Tree, digest
from runner.release.settings import Config
from runner.system import console
from runner.system.errors import BadInput, RunnerError, Unreachable, raise_all
from runner.targets.disks import Disks, ManifestOf, side_by_side
from runner.targets.nginx.claim import ForeignRoot
from runner.targets.nginx.connector import Connector
from runner.targets.nginx.inventory import Inventory, tree_of
from runner.targets.nginx.layout import include_lines
from runner.targets.nginx.local import Local
from runner.targets.nginx.own import USER, DidNotStart, OwnNginx
from runner.targets.nginx.remote import Remote
from runner.targets.nginx.server import NginxServer
from runner.targets.nginx.settings import Machine, NginxConfig
from runner.targets.nginx.ssh import Ssh
from runner.targets.nginx.survey import ADOPTED
from runner.targets.nginx.trees import DEEPEST
from runner.targets.nginx.upload import SiteUpload, Source, read_served_folder, refuse_root_inside
from runner.targets.protocol import explained

# The one server or the several that a site is on, and doing the same on each, side by side.

T = TypeVar("T")


class Fleet:
    def __init__(self, config: Config, settings: NginxConfig) -> None:
        self._config, self._settings = config, settings
        machines = settings.machines(config)
        self.own = OwnNginx(machines[0], settings.serve, config.name) if settings.serve else None
        self.all = [NginxServer(each, self.own or self._connector(each)) for each in machines]
        for server in self.all:
            server.peers = [other for other in self.all if other is not server]

    def check(self) -> list[RunnerError]:
        found, errors = self.try_on_all(NginxServer.check)
        return [
            *(error for each in found.values() for error in each),
            *errors,
            *self.mistakes(),
        ]

    def mistakes(self) -> list[BadInput]:
        return list(self._settings.mistakes(self._config))

    def write(self, name: str, release: Release | None, inventory: Inventory, source: Source) -> Deployment:
        with SiteUpload(name, release, inventory, source) as upload:
            self.on_all(lambda server: server.write(upload))
        return Deployment(name, name if release else None)

    def on_all(self, action: Callable[[NginxServer], T]) -> dict[NginxServer, T]:
        """One server's failure is raised only after the others have finished."""
        results, errors = self.try_on_all(action)
        raise_all(errors)
        return results

    def on_reachable(self, action: Callable[[NginxServer], T]) -> dict[NginxServer, T]:
        """Leaves out the servers that are down, unless all are."""
        results, errors = self.try_on_all(action)
        raise_all(error for error in errors if not (results and isinstance(error, Unreachable)))
        return results

    def try_on_all(
        self, action: Callable[[NginxServer], T]
    ) -> tuple[dict[NginxServer, T], list[RunnerError]]:
        outcomes = side_by_side({server: server for server in self.all}, action)
        results = {server: each for server, each in outcomes.items() if not isinstance(each, RunnerError)}
        return results, [each for each in outcomes.values() if isinstance(each, RunnerError)]

    def _connector(self, machine: Machine) -> Connector:
        if not machine.name:
            return Local(machine.root, machine.cwd)
        return Remote(Ssh(machine.name, self._settings.ssh, machine.cwd), machine.root)


def check_depth(tree: Tree, folder: Path) -> None:
    if deep := next((name for name in tree if name.count("/") > DEEPEST), None):
        raise BadInput(f"{folder / deep}: more than {DEEPEST} folders deep", "move it higher")


class NginxDisks(Disks):
    """Looking after what lies in the servers' roots: whose it is, whether it is whole, and adoption."""

    def __init__(self, fleet: Fleet, settings: NginxConfig) -> None:
        self._fleet, self._settings = fleet, settings

    def require_own(self) -> None:
        errors = self._fleet.try_on_all(NginxServer.survey)[1]
        raise_all(error for error in errors if isinstance(error, ForeignRoot))

    @explained
    def start_server(self, *, may_mend: bool = False) -> str:
        if not (own := self._fleet.own):
            return ""
        raise_all(self._fleet.mistakes())
        try:
            own.start()
        except DidNotStart as error:
            if not may_mend:
                raise
            console.warn(error.cause)  # the next reload tries again, after the mending or the switch
        preview = self._settings.preview_for_people(self._fleet.all[0].machine.preview.url)
        return f"The preview is at {preview}, for the user {USER}, with the password in {own.password_file}"

    @explained
    def stop_server(self) -> bool:
        return bool(self._fleet.own and self._fleet.own.stop())

    def show_review(self, page: bytes) -> None:
        if self._fleet.own:
            self._fleet.own.show_review(page)

    def wiring(self) -> list[Wiring]:
        if self._fleet.own:
            return []
        return list(self._fleet.try_on_all(NginxServer.wiring)[0].values())  # `check` reports those that fail

    def mend(self, manifest_of: ManifestOf) -> None:
        for error in self._fleet.try_on_all(lambda server: server.mend(manifest_of))[1]:
            if not isinstance(error, Unreachable):  # the next step that needs that server reports it
                console.warn(str(error))

    def damaged_places(self, deployment: Deployment, beside: Deployment | None = None) -> list[str]:
        verdicts = self._fleet.on_reachable(
            lambda server: server.holds_damaged(deployment.id, beside.id if beside else None)
        )
        damaged = (server for server, is_damaged in verdicts.items() if is_damaged)
        return [each.connector.show(each.machine.root / "releases" / deployment.id) for each in damaged]

    @explained
    def files(self, deployment: Deployment) -> Tree | None:
        for server, survey in self._fleet.on_reachable(NginxServer.survey).items():
            if survey.can_be_switched_to(deployment.id) and server.is_whole(survey, deployment.id):
                return tree_of(server.releases.inventory(survey, deployment.id) or {})
        return None

    def site_folder(self, deployment: Deployment) -> Path | None:
        return None if self._settings.servers else self._settings.root / "releases" / deployment.id / "site"

    def prepare_move(self, source: Deployment | None, to: Deployment) -> None:
        if source:
            self._fleet.on_reachable(lambda server: server.serve_assets_of_next(source, to))

    @explained
    def copy_served(self, folder: Path, without: Collection[str] = ()) -> Deployment:
        raise_all(self._fleet.check())
        first = self._fleet.all[0]
        refuse_root_inside(folder, first.machine.root)
        with first.connector.fetched(folder) as copy:
            whole = read_served_folder(copy, first.connector.show(folder))
            tree = {name: file for name, file in whole.items() if name not in without}
            check_depth(tree, folder)
            source = Source(copy)
            return self._fleet.write(
                ADOPTED + digest(tree)[:12], None, source.inventory_with_own_times(tree), source
            )

    def after_adoption(self) -> str:
        machines = [server.machine for server in self._fleet.all]
        roots = dict.fromkeys(machine.root for machine in machines)
        lines = ["If nginx lacks these lines, add them and reload it:"]
        for root in roots:
            hosts = [machine.name for machine in machines if machine.root == root]
            lines += [f"On {', '.join(hosts)}:"] * (len(roots) > 1)
            lines += (f"  {line}" for line in include_lines(root, machines[0].site.base))
        return "\n".join(lines)
