"""Cloudflare Workers with static assets: a version that takes no traffic, then one call that gives it all.

Old versions stay on Cloudflare, where the latest 100 can be put live.
"""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import httpx

from runner.release.deployment import Behaviour, Deployment, Endpoint
from runner.release.files.content_types import content_type, needs_charset
from runner.release.release import MARKER_PATH, Release
from runner.release.settings import Config
from runner.stores.seal import Seal
from runner.system import stopping
from runner.system.errors import Refused, RunnerError, SplitLive, Transient, collect
from runner.system.files import read_sealed
from runner.system.retry import retrying
from runner.system.text import is_utf_8
from runner.targets.cloudflare.api import CloudflareApi
from runner.targets.cloudflare.assets import MOST_FREE_FILES, Assets
from runner.targets.cloudflare.rule_files import RuleFiles
from runner.targets.cloudflare.settings import LISTING_SECONDS, WorkerConfig
from runner.targets.protocol import MARKER_FILE, Description, Target, check_static_site, explained
from runner.targets.rest import polls

_PROBE_SECONDS = 10
_TURN_PREVIEWS_ON = "turn on Preview URLs in the Worker's settings, under Domains & Routes"


class CloudflareTarget(Target):
    behaviour = Behaviour(clean_url_redirects=True, rewrites_fall_through=True, max_rate=200)

    def __init__(self, config: Config) -> None:
        assert isinstance(config.deploy, WorkerConfig)
        super().__init__(config)
        self._settings, self._api = config.deploy, CloudflareApi(config.deploy)
        self._name = f"Worker {config.deploy.worker}"
        self._version = cache(self._api.version)  # a version never changes, and calls are limited

    def describe(self, seal: Seal) -> Description:
        place = f"Cloudflare {self._name} of account {self._settings.account}"
        if (urls := self._live_preview_urls()) and all(map(_is_behind_access, urls)):
            return Description(place)
        return Description(place, "the draft, at a preview URL that is not behind Cloudflare Access")

    def check(self, release: Release) -> list[RunnerError]:
        assets = Assets(release.as_served())
        errors = check_static_site(release, self._config.site.dir)
        errors += [*assets.faults(), *RuleFiles(release.as_served(), assets).faults()]
        with collect(errors):
            if not self._api.has_previews():
                errors.append(
                    Refused(f"{self._name} has no preview URLs to check a release at", _TURN_PREVIEWS_ON)
                )
            else:
                with collect(errors):
                    self._require_way_in()
            self._require_no_script()
            # An upload that is only begun stores nothing. It proves the permission, and the plan's limit.
            manifest = assets.manifest()
            is_large = len(manifest) > MOST_FREE_FILES
            self._api.begin_upload(manifest if is_large else {MARKER_PATH: manifest[MARKER_PATH]})
        return errors

    def current(self) -> Deployment | None:
        shares = self._shares()
        if len(shares) > 1:
            raise SplitLive(
                f"{self._name} splits its traffic: "
                + ", ".join(f"{share:g}% to {version}" for version, share in shares.items()),
                "deploy one version at 100% in the Cloudflare dashboard",
            )
        return next(map(self._version, shares), None)

    def deployments(self, known: Sequence[Deployment] = ()) -> list[Deployment]:
        return self._api.versions()

    def find(self, release_id: str) -> Deployment | None:
        found = super().find(release_id)
        return found and self._version(found.id)

    @explained
    def deploy(self, release: Release, site_dir: Path) -> Deployment:
        if found := self.find(release.id):
            return found
        assets = Assets(release)
        rules = RuleFiles(release, assets)
        token = self._upload(assets, site_dir)
        config = {
            "html_handling": "auto-trailing-slash",
            "not_found_handling": assets.not_found_handling,
            **{
                name: text
                for name, text in (("_redirects", rules.redirects), ("_headers", rules.headers))
                if text
            },
        }
        fault = Transient(f"Cloudflare does not list the new version of release {release.id}")
        try:
            self._api.create_version(release.id, token, config, assets.script)
        except Transient as error:
            fault = error  # it may have been made all the same
        for _ in polls(LISTING_SECONDS, f"Cloudflare to list a version of release {release.id}"):
            if found := self.find(release.id):
                return found
        raise fault

    def preview(self, deployment: Deployment) -> Endpoint:
        if not (url := self._api.version(deployment.id).url):
            raise Refused(f"version {deployment.id} has no preview URL", _TURN_PREVIEWS_ON)
        return Endpoint(url)

    def switch(self, to: Deployment, *, rollback: bool) -> None:
        may_have_landed = False

        def attempt() -> None:
            nonlocal may_have_landed
            if list(self._shares()) == [to.id]:
                return
            try:
                self._api.roll_out(to.id, force=rollback)
            except Transient:
                may_have_landed = True
                raise
            may_have_landed = True
            for _ in polls(LISTING_SECONDS, f"Cloudflare to list {to.id} as live"):
                if list(self._shares()) == [to.id]:
                    return
            raise Transient(f"Cloudflare took version {to.id}, but does not list it as live")

        try:
            retrying(attempt)
        except Refused as error:
            if may_have_landed:  # so this cannot promise that live has not moved
                raise Transient(error.cause, error.remedy) from None
            raise

    def was_reverted(self, to: Deployment, since: float) -> bool:
        return any(to.id in one.shares and one.made_at > since for one in self._api.rollouts()[1:])

    def _shares(self) -> dict[str, float]:
        return next((one.shares for one in self._api.rollouts()), {})

    def _require_no_script(self) -> None:
        if (live := self.current()) and not live.release and self._api.has_script(live.id):
            raise Refused(
                f"{self._name} has a script of its own, which a release would replace",
                "release to a Worker that has only static assets",
            )

    def _upload(self, assets: Assets, site_dir: Path) -> str:
        names = {assets.hash_of(name): name for name in assets.files}

        def read(asset_hash: str) -> tuple[bytes, str]:
            stopping.safe_point()
            name = names[asset_hash]
            chunks = (
                [assets.marker]
                if name == MARKER_FILE
                else read_sealed(site_dir / name, assets.files[name].sha256)
            )
            content = b"".join(chunks)
            is_labelled = needs_charset(name) and is_utf_8([content])
            return content, content_type(name) + "; charset=utf-8" * is_labelled

        return self._api.upload(assets.manifest(), read)

    def _live_preview_urls(self) -> list[str]:
        """A new version gets the like of each, behind Access or not as these are."""
        return self._api.preview_urls(live.id) if (live := self.current()) else []

    def _require_way_in(self) -> None:
        url = next(iter(self._live_preview_urls()), "")
        if url and _is_behind_access(url) and not any(entry.headers for entry in self._config.verify.access):
            origin = re.sub(r"//[0-9a-f]{8}-", "//*-", url)
            raise Refused(
                f"the previews of {self._name} are behind Cloudflare Access, and the runner has no way in",
                "let a service token in, export its two values, and add [[verify.access]] with "
                f'origin = "{origin}" and '
                'headers = { CF-Access-Client-Id = "ACCESS_ID", CF-Access-Client-Secret = "ACCESS_SECRET" }',
            )


def _is_behind_access(url: str) -> bool:
    def ask() -> httpx.Response:
        try:
            return httpx.head(url, timeout=_PROBE_SECONDS)
        except httpx.HTTPError as error:
            raise Transient(f"{url} does not answer: {type(error).__name__}") from None

    headers = retrying(ask).headers
    return "/cdn-cgi/access/login" in headers.get("location", "") or "cf-access-domain" in headers
