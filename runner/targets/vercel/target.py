"""Vercel: a production deployment that holds no domain, then a promote.

Old deployments are left to the project's retention policy.
"""

from collections.abc import Sequence
from pathlib import Path

from runner.machine.concerns import Concerns
from runner.release.deployment import Behaviour, Deployment, Endpoint
from runner.release.release import Release
from runner.release.settings import Config
from runner.release.urls import origin_of
from runner.stores.seal import Seal
from runner.system.errors import Mismatch, RunnerError, SplitLive, collect
from runner.system.secrets import credential
from runner.system.text import one_line
from runner.targets.protocol import Description, Target, explained
from runner.targets.vercel import checks, deploying, output
from runner.targets.vercel.api import Crons, SwitchJob, VercelApi, describe_crons
from runner.targets.vercel.deploying import Cli
from runner.targets.vercel.settings import VercelConfig
from runner.targets.vercel.switching import DomainSwitch

_NONE = "none"
_NOTE = "Note: The deploy may move the project's *.vercel.app alias, and its crons. Its own domains stay."
_CRONS, _CRONS_DEPLOYMENT = "crons", "crons deployment"


class VercelTarget(Target):
    behaviour = Behaviour(
        clean_url_redirects=True, reorders_query=True, rewrites_fall_through=True, max_rate=100
    )

    def __init__(self, config: Config) -> None:
        assert isinstance(config.deploy, VercelConfig)
        super().__init__(config)
        self._site, self._settings = config.site, config.deploy
        self._api = VercelApi(config.deploy)
        self._cli = Cli(config.deploy, config.folder)

    @explained
    def describe(self, seal: Seal) -> Description:
        project = "/".join(filter(None, (self._settings.team, self._settings.project)))
        domains = ", ".join(sorted(self._settings.domains))
        release, running = seal.release, seal.footprint.get(_CRONS)
        own = output.own_config(release, self._site.dir) if release.serving.prebuilt else {}
        return Description(
            one_line(f"Vercel project {project} at {domains}, with Vercel CLI {self._cli.version}"),
            concerns=Concerns(evidence=(_NOTE,))
            + checks.about_crons(describe_crons(own.get("crons")), None if running == _NONE else running)
            + checks.about_size(release, self._api.plan(self._api.project()))
            + checks.about_reserved_paths(release),
        )

    @explained
    def check(self, release: Release) -> list[RunnerError]:
        errors = list(checks.default_alias_faults(self._settings.domains, self._site.live_url))
        errors += checks.host_faults(self._settings.domains, self._site.live_url, release.serving)
        project = None
        with collect(errors):
            _ = self._cli.version
        with collect(errors):
            project = self._api.project()
            errors.extend(checks.project_faults(self._api, project))
        with collect(errors):
            if release.serving.prebuilt:
                errors.extend(output.faults(release, self._site.dir))
            bulk = output.read_layout(release, self._site.dir).bulk
            errors.extend(checks.capacity_faults(self._api, project, len(bulk)))
        return errors

    def current(self) -> Deployment | None:
        live = self._api.live()
        places = set(live.values())
        if len(places) > 1:
            raise SplitLive(
                "the domains point at different deployments: "
                + ", ".join(f"{name} at {live[name] or _NONE}" for name in sorted(live)),
                "promote one deployment in the Vercel dashboard, or correct `domains` under [deploy]",
            )
        if (place := next(iter(places), None)) is None:
            return None
        build = self._api.build(place)
        return build.deployment if build else Deployment(place)

    def footprint(self, seal: Seal | None = None) -> dict[str, str]:
        crons = Crons.of(self._api.project())
        now = {
            **{f"domain {name}": place or _NONE for name, place in sorted(self._api.live().items())},
            _CRONS_DEPLOYMENT: crons.deployment or _NONE,
            _CRONS: crons.jobs or _NONE,
        }
        if seal is None:
            return now
        ignored = {"production pointer"}  # older seals have it
        if crons.deployment and crons.deployment != seal.footprint.get(_CRONS_DEPLOYMENT):
            build = self._api.build(crons.deployment)
            # If that affects any cron job, `describe` has already made a person approve it.
            if build and build.deployment.release == seal.release.id:
                ignored |= {_CRONS_DEPLOYMENT, _CRONS}
        return now | {key: value for key, value in seal.footprint.items() if key in ignored}

    def find(self, release_id: str) -> Deployment | None:
        return deploying.find(self._api, release_id)

    def deployments(self, known: Sequence[Deployment] = ()) -> list[Deployment]:
        listed = [build.deployment for build in self._api.builds() if build.is_ready]
        # The list has only production deployments, and a person can point the domains at any other.
        others = {one: self._api.build(one.id) for one in known if one not in listed}
        return listed + [one for one, build in others.items() if build and build.is_ready]

    @explained
    def deploy(self, release: Release, site_dir: Path) -> Deployment:
        return deploying.deploy(self._api, self._cli, release, site_dir)

    def preview(self, deployment: Deployment) -> Endpoint:
        # Asked anew: the secret goes to an address that Vercel gives, never to one read from a file.
        build = self._api.build(deployment.id)
        if build is None or not build.is_ready or not build.deployment.url:
            raise Mismatch(f"Vercel no longer serves deployment {deployment.id}", "start again")
        return Endpoint(build.deployment.url, _bypass(), base=self._site.base)

    def endpoint(self, url: str) -> Endpoint:
        headers = _bypass()
        needs_bypass = headers and self._needs_bypass(origin_of(url))
        return Endpoint(url.rstrip("/"), headers if needs_bypass else {}, base=self._site.base)

    def switch(self, to: Deployment, *, rollback: bool) -> None:
        DomainSwitch(self._api, to, rollback=rollback).run()

    def was_reverted(self, to: Deployment, since: float) -> bool:
        job = SwitchJob.of(self._api.project())
        # `vercel alias` starts no job, so after it the latest one is still the switch itself.
        return job.requested_ms > since * 1000 and (job.to != to.id or job.status == "succeeded")

    def _needs_bypass(self, origin: str) -> bool:
        live = [self._site.live_url, *map(self._api.origin, self._settings.domains)]
        if origin in map(origin_of, live):
            # With the secret, a sweep would pass a site that visitors cannot enter.
            return self._settings.protected_live
        own = [*map(self._api.origin, self._api.aliases()), *(d.url for d in self.deployments() if d.url)]
        return origin in map(origin_of, own)


def _bypass() -> dict[str, str]:
    secret = credential(checks.BYPASS_SECRET)
    return {"x-vercel-protection-bypass": secret} if secret else {}
