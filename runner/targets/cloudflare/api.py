"""The calls to Cloudflare's API about one Worker."""

import base64
import json
from collections.abc import Callable
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from runner.release.deployment import Deployment
from runner.stores.objects import in_threads
from runner.system.errors import Refused, Transient
from runner.system.retry import retrying
from runner.system.secrets import conceal
from runner.targets.cloudflare.settings import WorkerConfig
from runner.targets.rest import ApiRefusal, FormParts, Json, Rest

_TAG, _OURS = "workers/tag", "release-runner:"
_COMPATIBILITY_DATE = "2026-01-01"
_SCRIPT = "missing-paths.js"
_FILES_AT_ONCE = 16
_VERSION_ATTEMPTS = 7  # about 15 s


class Rollout(NamedTuple):
    """What Cloudflare calls a deployment. Ours is its version."""

    shares: dict[str, float]  # of the traffic, by version, without those at 0%
    made_at: float


class CloudflareApi:
    def __init__(self, settings: WorkerConfig) -> None:
        self._settings = settings
        self._rest = Rest(
            "Cloudflare", f"{settings.api}/accounts/{settings.account}/workers", "CLOUDFLARE_API_TOKEN"
        )
        self._script, self._worker = f"/scripts/{settings.worker}", f"/workers/{settings.worker}"

    def has_previews(self) -> bool:
        return bool(self._get(self._worker)["subdomain"].get("previews_enabled"))

    def rollouts(self) -> list[Rollout]:
        """The first is live."""
        return [
            Rollout(
                {part["version_id"]: part["percentage"] for part in one["versions"] if part["percentage"]},
                datetime.fromisoformat(one["created_on"]).timestamp(),
            )
            for one in self._get(f"{self._script}/deployments")["deployments"]
        ]

    def versions(self) -> list[Deployment]:
        """Those that can still be deployed, newest first. This listing has no pages."""
        items = self._get(f"{self._script}/versions", deployable="true")["items"]
        return [_deployment(one) for one in sorted(items, key=lambda one: -one["number"])]

    def version(self, version_id: str) -> Deployment:
        """With its preview URL, if it has one."""
        return _deployment(self._read_version(version_id))

    def preview_urls(self, version_id: str) -> list[str]:
        return [url.rstrip("/") for url in self._read_version(version_id).get("urls") or ()]

    def has_script(self, version_id: str) -> bool:
        version = self._read_version(version_id, include="modules")
        names = {module["name"] for module in version.get("modules") or ()}
        return bool(version.get("main_module") or names - {"_headers", "_redirects"})

    def begin_upload(self, manifest: Json) -> tuple[str, list[list[str]]]:
        """A token, and the hashes that Cloudflare lacks, in the batches in which it wants them."""
        path = f"{self._script}/assets-upload-session"
        session = retrying(partial(self._call, "POST", path, body={"manifest": manifest}))
        conceal(session["jwt"])
        return session["jwt"], session.get("buckets") or []

    def upload(self, manifest: Json, read: Callable[[str], tuple[bytes, str]]) -> str:
        """Send what Cloudflare lacks, and return the token that a version needs.

        `read` gives the bytes and the type that belong to a hash.
        """
        token, batches = self.begin_upload(manifest)
        completions = [] if batches else [token]

        def send(path: str, **request: Any) -> None:
            if completion := retrying(partial(self._call, "POST", path, token=token, **request)).get("jwt"):
                conceal(completion)
                completions.append(completion)

        if _wants_single_files(token):
            hashes = chain.from_iterable(batches)
            in_threads(lambda one: send(f"/assets/upload/{one}", file=read(one)), hashes, _FILES_AT_ONCE)
        else:
            for batch in batches:
                files = zip(batch, map(read, batch), strict=True)
                parts = {name: (name, base64.b64encode(content), kind) for name, (content, kind) in files}
                send("/assets/upload", query={"base64": "true"}, parts=parts)
        if not completions:
            raise Transient("Cloudflare took every file, but did not call the upload complete")
        return completions[-1]

    def create_version(self, release_id: str, token: str, config: Json, script: str) -> None:
        """One attempt, since a second could make a second version."""
        metadata: Json = {
            "assets": {"jwt": token, "config": config},
            "annotations": {_TAG: _OURS + release_id},
            "compatibility_date": _COMPATIBILITY_DATE,
        }
        parts: FormParts = {}
        if script:
            metadata |= {"main_module": _SCRIPT, "bindings": [{"name": "ASSETS", "type": "assets"}]}
            parts[_SCRIPT] = (_SCRIPT, script.encode(), "application/javascript+module")
            # By default a browser that opens a page runs no script. That is right only for an app's pages.
            if config["not_found_handling"] == "404-page":
                metadata["compatibility_flags"] = ["assets_navigation_has_no_effect"]
        parts = {"metadata": (None, json.dumps(metadata).encode(), None), **parts}
        self._call("POST", f"{self._script}/versions", parts=parts)

    def roll_out(self, version_id: str, *, force: bool) -> None:
        """One attempt. Without `force`, Cloudflare refuses a version whose secrets have changed since."""
        body = {"strategy": "percentage", "versions": [{"version_id": version_id, "percentage": 100}]}
        self._call("POST", f"{self._script}/deployments", query={"force": "true"} if force else {}, body=body)

    def _read_version(self, version_id: str, **query: str) -> Json:
        def attempt() -> Json:
            try:
                return self._call("GET", f"{self._worker}/versions/{version_id}", query=query)
            except ApiRefusal as error:
                # For some seconds a new version is found by one call, and not by the next.
                raise Transient(error.cause) if error.status == 404 else error from None

        return retrying(attempt, attempts=_VERSION_ATTEMPTS)

    def _get(self, path: str, **query: str) -> Json:
        return retrying(partial(self._call, "GET", path, query=query))

    def _call(self, method: str, path: str, **request: Any) -> Json:
        try:
            reply = self._rest.send(method, path, **request)
        except ApiRefusal as error:
            raise ApiRefusal(error.cause, self._remedy(error, path), error.status) from None
        if not isinstance(result := reply.get("result") or {}, dict) or not reply.get("success"):
            raise Refused(
                f"Cloudflare: {method} {path} gave no result", "check `api`, and any proxy in between"
            )
        return result

    def _remedy(self, error: ApiRefusal, path: str) -> str:
        if error.status in (401, 403):
            if path.startswith("/assets/"):
                return "start again: an upload may take one hour, and what has been sent is kept"
            return (
                f"CLOUDFLARE_API_TOKEN needs the permission Workers Scripts: Edit on account "
                f"{self._settings.account}, and must not have expired"
            )
        if error.status == 404:
            return (
                f"check `account` and `worker` under [deploy]; if {self._settings.worker} is new, "
                "create it in the dashboard by uploading any static page"
            )
        return error.remedy


def _wants_single_files(token: str) -> bool:
    """Cloudflare chooses the way to upload, and says so among the claims of the session's JWT."""
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    except (IndexError, ValueError):
        return False
    return claims.get("wrangler_single_asset_uploads") is True


def _deployment(version: Json) -> Deployment:
    tag = (version.get("annotations") or {}).get(_TAG) or ""
    release = tag.removeprefix(_OURS) if tag.startswith(_OURS) else None
    return Deployment(version["id"], release, next(iter(version.get("urls") or ()), "").rstrip("/"))
