"""The nginx target: immutable deployments under one folder, and a link that says which is live.

It works on one server or on several, side by side. server.py has what is done on each.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from runner.machine.concerns import Concerns
from runner.release.deployment import Behaviour, Deployment, Endpoint
from runner.release.release import Release, marker_bytes
from runner.release.settings import Config
from runner.stores.seal import Seal
from runner.system.errors import RunnerError, SplitLive, collect
from runner.system.text import one_line
from runner.targets.nginx import limits
from runner.targets.nginx.disks import Fleet, NginxDisks, check_depth
from runner.targets.nginx.inventory import Inventory, without_etag_collisions
from runner.targets.nginx.releases import recent
from runner.targets.nginx.server import NginxServer
from runner.targets.nginx.settings import NginxConfig
from runner.targets.nginx.upload import Source
from runner.targets.protocol import (
    MARKER_FILE,
    Description,
    Target,
    check_static_site,
    explained,
    files_with_marker,
)


class NginxTarget(Target):
    behaviour = Behaviour(waits_until_settled=True)

    def __init__(self, config: Config) -> None:
        assert isinstance(config.deploy, NginxConfig)
        super().__init__(config)
        self._settings, self._fleet = config.deploy, Fleet(config, config.deploy)
        self.disks = NginxDisks(self._fleet, config.deploy)
        self.servers = self._fleet.all if len(self._fleet.all) > 1 else ()

    def describe(self, seal: Seal) -> Description:
        roots = ", ".join(server.connector.show(server.machine.root) for server in self._fleet.all)
        previews = ", ".join(server.machine.preview.url for server in self._fleet.all)
        note = one_line(f"Note: nginx is reloaded to show the candidate at {previews}")
        return Description(one_line(f"nginx, from {roots}"), concerns=Concerns(evidence=(note,)))

    def check(self, release: Release) -> list[RunnerError]:
        errors = check_static_site(release, self._config.site.dir)
        errors += limits.check(release)
        with collect(errors):
            check_depth(release.site, self._config.site.dir)
        return errors + self._fleet.check()

    def current(self) -> Deployment | None:
        found = {
            server: live for server, live in self._fleet.on_reachable(NginxServer.current).items() if live
        }
        if len(set(found.values())) > 1:
            raise SplitLive(
                "the servers differ: " + ", ".join(f"{each.name} has {live}" for each, live in found.items()),
                "make one of those live on all of them, with `release-runner rollback FILE --to ID`",
            )
        return next(iter(found.values()), None)

    def find(self, release_id: str) -> Deployment | None:
        surveys = self._fleet.on_all(NginxServer.survey)
        # Two trees of one release differ in their times, and so would their ETags.
        trees = {survey.tree(release_id) for survey in surveys.values()}
        if len(trees) > 1 or not all(survey.can_be_loaded(release_id) for survey in surveys.values()):
            return None
        if not all(self._fleet.on_all(lambda server: server.is_whole(surveys[server], release_id)).values()):
            return None
        return self._fleet.all[0].deployment(surveys[self._fleet.all[0]], release_id)

    def deployments(self, known: Sequence[Deployment] = ()) -> list[Deployment]:
        found: dict[str, Deployment] = {}
        surveys = self._fleet.on_reachable(NginxServer.survey)
        # Start with the server that has the most deployments, since it knows most about their order.
        for server, survey in sorted(surveys.items(), key=lambda item: -len(item[1].records)):
            for name in filter(survey.can_be_switched_to, [*survey.records, *survey.folders]):
                found.setdefault(name, server.deployment(survey, name))
        return list(found.values())

    @explained
    def deploy(self, release: Release, site_dir: Path) -> Deployment:
        if found := self.find(release.id):
            return found
        tree, source = files_with_marker(release), Source(site_dir, {MARKER_FILE: marker_bytes(release.id)})
        return self._fleet.write(release.id, release, source.inventory(tree, self._earlier(release)), source)

    def preview(self, deployment: Deployment) -> Endpoint:
        shown = self._fleet.on_all(lambda server: server.preview(deployment))[self._fleet.all[0]]
        return self.endpoint(shown.url) if self._fleet.own else shown

    def endpoint(self, url: str) -> Endpoint:
        endpoint, own = super().endpoint(url), self._fleet.own
        if own and endpoint.url in (self._fleet.all[0].machine.preview.url, self._settings.preview_url):
            return replace(endpoint, headers=own.authorization())
        return endpoint

    def end_preview(self, deployment: Deployment) -> bool:
        self._fleet.on_all(lambda server: server.end_preview(deployment))
        return True

    def was_reverted(self, to: Deployment, since: float) -> bool:
        return any(self._fleet.on_reachable(NginxServer.was_reverted).values())

    def switch(self, to: Deployment, *, rollback: bool) -> None:
        self._fleet.on_all(lambda server: server.switch(to, rollback=rollback))

    def prune(self, keep: Collection[str], good: Sequence[str] = ()) -> None:
        self._fleet.on_all(lambda server: server.prune({*keep, *good[: self._settings.keep_releases]}))

    def _earlier(self, release: Release) -> list[Inventory]:
        """What a deployment takes its times from: its own inventory if a server has it, then live's."""
        surveys = self._fleet.on_all(NginxServer.survey)
        found: dict[str, tuple[Release | None, Inventory]] = {}
        for server, survey in surveys.items():
            for name in (release.id, *recent(survey)):
                if name not in found and (inventory := server.releases.inventory(survey, name)):
                    found[name] = server.releases.release(name), inventory
        if own := found.get(release.id):
            return [own[1]]
        return without_etag_collisions(release, list(found.values()))
