"""The nginx target: immutable deployments under one folder, and a link that says which is live.

After a reload, `preview` and `switch` wait until fresh connections stop showing another deployment.
They have no credentials and may meet a cache, so they never fail for what they see: the caller's own
wait for the marker is the verdict.
"""

import hashlib
import os
from collections.abc import Collection
from pathlib import Path

from runner.errors import BadInput, Refused, RunnerError, Transient, collect, raise_all
from runner.model.config import Config
from runner.model.deployment import Behaviour, Deployment, Endpoint
from runner.model.release import File, Release, Tree, digest, marker_bytes
from runner.model.text import one_line
from runner.system import processes
from runner.targets.nginx import layout, probe, redirects, render
from runner.targets.nginx.adoption import read_served_folder
from runner.targets.nginx.control import Control
from runner.targets.nginx.releases import Releases
from runner.targets.nginx.settings import NginxConfig
from runner.targets.nginx.trees import DEEPEST, Source
from runner.targets.protocol import explained
from runner.targets.static import MARKER_FILE, check_static_site

_ADOPTED = "adopted-"


class NginxTarget:
    behaviour = Behaviour()

    def __init__(self, config: Config) -> None:
        assert isinstance(config.deploy, NginxConfig)
        self._config, self._settings, self._root = config, config.deploy, config.deploy.root
        self._releases = Releases(self._root)
        self._control = Control(config.deploy, config.folder)

    def describe(self) -> str:
        return one_line(f"nginx, from {self._root}")

    def deploy_notes(self) -> list[str]:
        return [one_line(f"nginx is reloaded to show the candidate at {self._settings.preview_url}")]

    def check(self, release: Release) -> list[RunnerError]:
        errors = check_static_site(release, self._config.site.dir)
        errors += redirects.check(release.mappings, render.variable_prefix(self._root))
        with collect(errors):
            _check_depth(release.site, self._config.site.dir)
        return errors + self._check_host()

    @explained
    def current(self) -> Deployment | None:
        """What the configuration selects. After a crash before the reload, `switch` makes nginx follow."""
        name = self._control.selected("live")
        return self._deployment(name) if name else None

    def footprint(self) -> dict[str, str]:
        live = self.current()
        return {"live": live.id if live else "nothing"}

    @explained
    def find(self, release_id: str) -> Deployment | None:
        return self._deployment(release_id) if self._releases.is_whole(release_id) else None

    @explained
    def deployments(self) -> list[Deployment]:
        return [
            self._deployment(name) for name in self._releases.names() if self._releases.can_be_loaded(name)
        ]

    @explained
    def exists(self, deployment: Deployment) -> bool:
        return self._releases.can_be_loaded(deployment.id)

    @explained
    def files(self, deployment: Deployment) -> Tree | None:
        return self._releases.files(deployment.id) if deployment.release is None else None

    def site_folder(self, deployment: Deployment) -> Path | None:
        """Where its files lie on this machine. Whoever reads them checks their hashes."""
        return self._releases.site(deployment.id)

    @explained
    def deploy(self, release: Release, site_dir: Path) -> Deployment:
        self._control.end_trials()
        if found := self.find(release.id):
            return found
        marker = marker_bytes(release.id)
        tree = {**release.site, MARKER_FILE: File(hashlib.sha256(marker).hexdigest(), len(marker))}
        recent = dict.fromkeys([self._control.selected("live"), *self._releases.names()[:1]])
        donors = [self._releases.site(name) for name in recent if name]
        self._releases.write(release.id, tree, Source(site_dir, {MARKER_FILE: marker}, donors), release)
        return self._deployment(release.id)

    @explained
    def adopt(self, folder: Path) -> Deployment:
        """Make a copy of the folder that is served today, and make that live."""
        if (live := self.current()) and live.release:
            raise Refused(
                f"release {live} is live already, so there is nothing to adopt", "run the next release"
            )
        raise_all(self._check_host())
        tree = read_served_folder(folder, self._root)
        _check_depth(tree, folder)
        name = _ADOPTED + digest(tree)[:12]
        # With the same times, nginx gives the same ETag and Last-Modified.
        self._releases.write(name, tree, Source(folder, {}, [], keep_times=True), None)
        self.switch(self._deployment(name), rollback=False)
        return self._deployment(name)

    @explained
    def preview(self, deployment: Deployment) -> Endpoint:
        url = self._settings.preview_url
        self._require(deployment)
        self._control.end_trials()
        if self._control.selected("preview") != deployment.id or not probe.previews(url, deployment):
            self._control.select("preview", deployment.id)
            probe.wait_out_old_workers(lambda: probe.previews(url, deployment))
        return Endpoint(url)

    def endpoint(self, url: str) -> Endpoint:
        return Endpoint(url.rstrip("/"))

    @explained
    def switch(self, to: Deployment, *, rollback: bool) -> None:
        self._require(to)
        try:
            explained(self._control.select)("live", to.id)
        except Refused as error:
            if self._control.selected("live") != to.id:
                raise
            # Not a refusal: the link has moved, so nginx has followed it or will at its next reload.
            raise Transient(error.cause, error.remedy) from error
        probe.wait_out_old_workers(lambda: probe.serves(self._config.site.live_url, to))

    @explained
    def prune(self, keep: Collection[str]) -> None:
        self._control.end_trials()
        in_use = [*map(self._control.selected, layout.ROLES), self._control.previous()]
        newest = self._releases.names()[: self._settings.keep_releases]
        self._releases.remove_all_but({*keep, *newest, *filter(None, in_use)})

    def _deployment(self, name: str) -> Deployment:
        url = self._settings.preview_url if self._control.selected("preview") == name else ""
        return Deployment(name, None if name.startswith(_ADOPTED) else name, url)

    def _require(self, deployment: Deployment) -> None:
        if not self.exists(deployment):
            raise Refused(
                f"deployment {deployment.id} is missing from {self._root / 'releases'}, or damaged",
                "release its inputs again, or choose another deployment",
            )

    def _check_host(self) -> list[RunnerError]:
        errors: list[RunnerError] = []
        for command in filter(None, (self._settings.test, self._settings.reload)):
            with collect(errors):
                processes.require_program(command, self._config.folder)
        if not errors:
            with collect(errors):
                self._control.test()
        with collect(errors):
            self._check_root()
        if self._settings.preview_url == self._config.site.live_url:
            errors.append(
                BadInput(
                    f"{self._config.place('deploy', 'preview_url')}: preview_url is the same as live_url",
                    "give the preview a server block of its own, on another port or name",
                )
            )
        return errors

    def _check_root(self) -> None:
        root, site_dir = self._root, self._config.site.dir
        if root.resolve().is_relative_to(site_dir.resolve()):
            raise BadInput(
                f"{self._config.place('deploy', 'root')}: root lies in [site] dir", "choose a root outside it"
            )
        for own in (root, root / "http", root / "releases", root / "trees"):
            nearest = next(path for path in (own, *own.parents) if os.path.lexists(path))
            if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
                raise Refused(
                    f"{nearest} is not a folder that this account can write to, and [deploy] root needs that",
                    f"create {root} and give it to this account",
                )
        for link in (root / role for role in layout.ROLES):
            if link.exists() and not link.is_symlink() and (link.is_file() or any(link.iterdir())):
                raise Refused(f"{link} holds files that the runner did not write", "move them elsewhere")
        self._releases.names()  # refuses a newer format


def _check_depth(tree: Tree, folder: Path) -> None:
    if deep := next((name for name in tree if name.count("/") > DEEPEST), None):
        raise BadInput(f"{folder / deep}: more than {DEEPEST} folders deep", "move it higher")
