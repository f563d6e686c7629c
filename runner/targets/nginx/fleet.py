"""The one server or the several that a site is on, and doing the same on each, side by side."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from runner.release.deployment import Deployment
from runner.release.release import Release, Tree
from runner.release.settings import Config
from runner.system.errors import BadInput, RunnerError, Unreachable, raise_all
from runner.targets.disks import side_by_side
from runner.targets.nginx.connector import Connector
from runner.targets.nginx.inventory import Inventory
from runner.targets.nginx.local import Local
from runner.targets.nginx.own import OwnNginx
from runner.targets.nginx.remote import Remote
from runner.targets.nginx.server import NginxServer
from runner.targets.nginx.settings import Machine, NginxConfig
from runner.targets.nginx.ssh import Ssh
from runner.targets.nginx.survey import Survey
from runner.targets.nginx.trees import DEEPEST
from runner.targets.nginx.upload import SiteUpload, Source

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

    def holders(self, deployment: Deployment) -> dict[NginxServer, Survey]:
        """The reachable servers that can switch to this deployment. The others can fetch it from them."""
        surveys = self.on_reachable(NginxServer.survey)
        return {server: each for server, each in surveys.items() if each.can_be_switched_to(deployment.id)}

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
