"""The nginx target: immutable deployments under one folder, and a link that says which is live.

It works on one server or on several, side by side. server.py has what is done on each.
"""

import hashlib
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from runner.release.deployment import Behaviour, Deployment, Endpoint
from runner.release.release import File, Release, Tree, digest, marker_bytes
from runner.release.settings import Config
from runner.release.wiring import Wiring
from runner.system import console
from runner.system.errors import BadInput, RunnerError, SplitLive, Unreachable, collect, raise_all
from runner.system.text import one_line
from runner.targets.nginx import render
from runner.targets.nginx.adoption import read_served_folder, refuse_root_inside
from runner.targets.nginx.claim import ForeignRoot
from runner.targets.nginx.connector import Connector
from runner.targets.nginx.inventory import Inventory, tree_of
from runner.targets.nginx.local import Local
from runner.targets.nginx.lookalikes import without_lookalikes
from runner.targets.nginx.parcel import Source
from runner.targets.nginx.releases import recent, shipment_of
from runner.targets.nginx.remote import Remote
from runner.targets.nginx.server import NginxServer
from runner.targets.nginx.settings import Machine, NginxConfig
from runner.targets.nginx.ssh import Ssh
from runner.targets.nginx.survey import ADOPTED, Survey
from runner.targets.nginx.trees import DEEPEST
from runner.targets.protocol import ManifestOf, Server, Target, explained
from runner.targets.static import MARKER_FILE, check_static_site

T = TypeVar("T")
_SERVERS_AT_ONCE = 16


class NginxTarget(Target):
    behaviour = Behaviour()

    def __init__(self, config: Config) -> None:
        assert isinstance(config.deploy, NginxConfig)
        self._config, self._settings = config, config.deploy
        self._all = [NginxServer(each, self._connector(each)) for each in config.deploy.machines(config)]
        for server in self._all:
            server.peers = [other for other in self._all if other is not server]

    @property
    def servers(self) -> Sequence[Server]:
        return self._all if len(self._all) > 1 else ()

    @property
    def keep_releases(self) -> int:
        return self._settings.keep_releases

    def describe(self) -> str:
        roots = (server.connector.show(server.machine.root) for server in self._all)
        return one_line(f"nginx, from {', '.join(roots)}")

    def deploy_notes(self) -> list[str]:
        previews = ", ".join(server.machine.preview.url for server in self._all)
        return [one_line(f"nginx is reloaded to show the candidate at {previews}")]

    def require_own(self) -> None:
        errors = self._side_by_side(NginxServer.survey)[1]
        raise_all(error for error in errors if isinstance(error, ForeignRoot))

    def check(self, release: Release) -> list[RunnerError]:
        errors = check_static_site(release, self._config.site.dir)
        errors += render.check(release)
        with collect(errors):
            _check_depth(release.site, self._config.site.dir)
        return errors + self._check_servers()

    def wiring(self) -> list[Wiring]:
        return list(self._side_by_side(NginxServer.wiring)[0].values())  # `check` reports those that fail

    def current(self) -> Deployment | None:
        found = {server: live for server, live in self._on_reachable(NginxServer.current).items() if live}
        if len(set(found.values())) > 1:
            raise SplitLive(
                "the servers differ: " + ", ".join(f"{each.name} has {live}" for each, live in found.items()),
                "make one of those live on all of them, with `release-runner rollback FILE --to ID`",
            )
        return next(iter(found.values()), None)

    def footprint(self) -> dict[str, str]:
        return {
            f"live on {server.name}" if self.servers else "live": live.id if live else "nothing"
            for server, live in self._on_all(NginxServer.current).items()
        }

    def find(self, release_id: str) -> Deployment | None:
        surveys = self._on_all(NginxServer.survey)
        # Two trees of one release differ in their times, and so would their ETags.
        trees = {survey.tree(release_id) for survey in surveys.values()}
        if len(trees) > 1 or not all(survey.can_be_loaded(release_id) for survey in surveys.values()):
            return None
        if not all(self._on_all(lambda server: server.is_whole(surveys[server], release_id)).values()):
            return None
        return self._all[0].deployment(surveys[self._all[0]], release_id)

    def deployments(self) -> list[Deployment]:
        found: dict[str, Deployment] = {}
        surveys = self._on_reachable(NginxServer.survey)
        # Start with the server that has the most deployments, since it knows most about their order.
        for server, survey in sorted(surveys.items(), key=lambda item: -len(item[1].records)):
            for name in filter(survey.can_be_switched_to, [*survey.records, *survey.folders]):
                found.setdefault(name, server.deployment(survey, name))
        return list(found.values())

    def exists(self, deployment: Deployment) -> bool:
        return bool(self._holders(deployment))

    def is_whole(self, deployment: Deployment, beside: Deployment | None = None) -> bool:
        holders = self._holders(deployment)
        verdicts = self._on_reachable(
            lambda server: (
                server not in holders
                or server.is_whole(holders[server], deployment.id, beside.id if beside else None)
            )
        )
        return bool(holders) and all(verdicts.values())

    def damaged_places(self, live: Deployment) -> list[str]:
        verdicts = self._on_reachable(lambda server: server.serves_damaged(live.id))
        damaged = (server for server, is_damaged in verdicts.items() if is_damaged)
        return [server.connector.show(server.machine.root / "releases" / live.id) for server in damaged]

    @explained
    def files(self, deployment: Deployment) -> Tree | None:
        for server, survey in ({} if deployment.release else self._holders(deployment)).items():
            if server.is_whole(survey, deployment.id):
                return tree_of(server.releases.inventory(survey, deployment.id) or {})
        return None

    def site_folder(self, deployment: Deployment) -> Path | None:
        """Where its files lie, if on this machine. Whoever reads them checks their hashes."""
        return None if self._settings.servers else self._settings.root / "releases" / deployment.id / "site"

    @explained
    def deploy(self, release: Release, site_dir: Path) -> Deployment:
        if found := self.find(release.id):
            return found
        marker = marker_bytes(release.id)
        tree = {**release.site, MARKER_FILE: File(hashlib.sha256(marker).hexdigest(), len(marker))}
        source = Source(site_dir, {MARKER_FILE: marker})
        return self._write(release.id, release, source.inventory(tree, self._earlier(release)), source)

    @explained
    def copy_served(self, folder: Path, without: Collection[str] = ()) -> Deployment:
        raise_all(self._check_servers())
        first = self._all[0]
        refuse_root_inside(folder, first.machine.root)
        with first.connector.fetched(folder) as copy:
            whole = read_served_folder(copy, first.connector.show(folder))
            tree = {name: file for name, file in whole.items() if name not in without}
            _check_depth(tree, folder)
            source = Source(copy)
            return self._write(
                ADOPTED + digest(tree)[:12], None, source.inventory_with_own_times(tree), source
            )

    def preview(self, deployment: Deployment) -> Endpoint:
        return self._on_all(lambda server: server.preview(deployment))[self._all[0]]

    def end_preview(self, deployment: Deployment) -> bool:
        self._on_all(lambda server: server.end_preview(deployment))
        return True

    def was_reverted(self, to: Deployment, since: float) -> bool:
        return any(self._on_reachable(NginxServer.was_reverted).values())

    def endpoint(self, url: str) -> Endpoint:
        return Endpoint(url.rstrip("/"), base=self._config.site.base)

    def prepare_move(self, source: Deployment | None, to: Deployment) -> None:
        if source and self.servers:
            self._on_reachable(lambda server: server.serve_assets_of_next(source, to))

    def switch(self, to: Deployment, *, rollback: bool) -> None:
        self._on_all(lambda server: server.switch(to, rollback=rollback))

    def mend(self, manifest_of: ManifestOf) -> None:
        for error in self._side_by_side(lambda server: server.mend(manifest_of))[1]:
            if not isinstance(error, Unreachable):  # the next step that needs that server reports it
                console.warn(str(error))

    def prune(self, keep: Collection[str]) -> None:
        self._on_all(lambda server: server.prune(keep))

    def _connector(self, machine: Machine) -> Connector:
        if not machine.name:
            return Local(machine.root, machine.cwd)
        return Remote(Ssh(machine.name, self._settings.ssh, machine.cwd), machine.root)

    def _write(self, name: str, release: Release | None, inventory: Inventory, source: Source) -> Deployment:
        with shipment_of(name, release, inventory, source) as shipment:
            self._on_all(lambda server: server.write(shipment))
        return Deployment(name, name if release else None)

    def _earlier(self, release: Release) -> list[Inventory]:
        """What a deployment takes its times from: its own inventory if a server has it, then live's."""
        surveys = self._on_all(NginxServer.survey)
        found: dict[str, tuple[Release | None, Inventory]] = {}
        for server, survey in surveys.items():
            for name in (release.id, *recent(survey)):
                if name not in found and (inventory := server.releases.inventory(survey, name)):
                    found[name] = server.releases.release(name), inventory
        if own := found.get(release.id):
            return [own[1]]
        return without_lookalikes(release, list(found.values()))

    def _holders(self, deployment: Deployment) -> dict[NginxServer, Survey]:
        """The reachable servers that can switch to this deployment. The others can fetch it from them."""
        surveys = self._on_reachable(NginxServer.survey)
        return {server: each for server, each in surveys.items() if each.can_be_switched_to(deployment.id)}

    def _check_servers(self) -> list[RunnerError]:
        found, errors = self._side_by_side(NginxServer.check)
        return [
            *(error for each in found.values() for error in each),
            *errors,
            *self._settings.mistakes(self._config),
        ]

    def _on_all(self, action: Callable[[NginxServer], T]) -> dict[NginxServer, T]:
        """One server's failure is raised only after the others have finished."""
        results, errors = self._side_by_side(action)
        raise_all(errors)
        return results

    def _on_reachable(self, action: Callable[[NginxServer], T]) -> dict[NginxServer, T]:
        """Leaves out the servers that are down, unless all are."""
        results, errors = self._side_by_side(action)
        raise_all(error for error in errors if not (results and isinstance(error, Unreachable)))
        return results

    def _side_by_side(
        self, action: Callable[[NginxServer], T]
    ) -> tuple[dict[NginxServer, T], list[RunnerError]]:
        def attempt(server: NginxServer) -> T | RunnerError:
            try:
                return explained(action)(server)
            except RunnerError as error:
                return error

        if self.servers:
            with ThreadPoolExecutor(_SERVERS_AT_ONCE) as pool:
                outcomes = dict(zip(self._all, pool.map(attempt, self._all), strict=True))
        else:
            outcomes = {server: attempt(server) for server in self._all}
        results = {server: each for server, each in outcomes.items() if not isinstance(each, RunnerError)}
        return results, [each for each in outcomes.values() if isinstance(each, RunnerError)]


def _check_depth(tree: Tree, folder: Path) -> None:
    if deep := next((name for name in tree if name.count("/") > DEEPEST), None):
        raise BadInput(f"{folder / deep}: more than {DEEPEST} folders deep", "move it higher")
