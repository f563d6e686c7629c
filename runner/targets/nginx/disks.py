"""Looking after what lies in the servers' roots: whose it is, whether it is whole, and adoption."""

from collections.abc import Collection
from pathlib import Path

from runner.release.deployment import Deployment
from runner.release.release import Tree, digest
from runner.release.wiring import Wiring
from runner.system import console
from runner.system.errors import Unreachable, raise_all
from runner.targets.disks import Disks, ManifestOf
from runner.targets.nginx.adoption import read_served_folder, refuse_root_inside
from runner.targets.nginx.claim import ForeignRoot
from runner.targets.nginx.fleet import Fleet, check_depth
from runner.targets.nginx.inventory import tree_of
from runner.targets.nginx.layout import include_lines
from runner.targets.nginx.own import USER, DidNotStart
from runner.targets.nginx.server import NginxServer
from runner.targets.nginx.settings import NginxConfig
from runner.targets.nginx.survey import ADOPTED
from runner.targets.nginx.upload import Source
from runner.targets.protocol import explained


class NginxDisks(Disks):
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

    def is_whole(self, deployment: Deployment, beside: Deployment | None = None) -> bool:
        holders = self._fleet.holders(deployment)
        verdicts = self._fleet.on_reachable(
            lambda server: (
                server not in holders
                or server.is_whole(holders[server], deployment.id, beside.id if beside else None)
            )
        )
        return bool(holders) and all(verdicts.values())

    def damaged_places(self, live: Deployment) -> list[str]:
        verdicts = self._fleet.on_reachable(lambda server: server.serves_damaged(live.id))
        damaged = (server for server, is_damaged in verdicts.items() if is_damaged)
        return [server.connector.show(server.machine.root / "releases" / live.id) for server in damaged]

    @explained
    def files(self, deployment: Deployment) -> Tree | None:
        for server, survey in ({} if deployment.release else self._fleet.holders(deployment)).items():
            if server.is_whole(survey, deployment.id):
                return tree_of(server.releases.inventory(survey, deployment.id) or {})
        return None

    def site_folder(self, deployment: Deployment) -> Path | None:
        return None if self._settings.servers else self._settings.root / "releases" / deployment.id / "site"

    def prepare_move(self, source: Deployment | None, to: Deployment) -> None:
        if source and len(self._fleet.all) > 1:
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
