"""A stand-in for Cloudflare's API for one Worker. The real wrangler deploys to it, and workerd serves it."""

import base64
import email
import hashlib
import json
import mimetypes
import os
import re
import secrets
import threading
import uuid
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from unittest import mock

from tests.support.nginx_site import get
from tests.support.vercel_wire import Reply, serving
from tests.support.workers_edge import edge

ACCOUNT, NAME = "5f1e2d3c4b5a69788796a5b4c3d2e1f0", "site"
TOKEN, READ_ONLY_TOKEN = "loopback-workers-token-91c4", "loopback-workers-token-read-2a7e"
SERVICE_TOKEN = {
    "cf-access-client-id": "loopback-5d2c.access",
    "cf-access-client-secret": "loopback-access-8e61f0",
}
SCRIPT = f"/scripts/{NAME}"
_COMPATIBILITY = ("compatibility_date", "compatibility_flags")


def result(content, status=200):
    return Reply(status, {"success": True, "errors": [], "messages": [], "result": content})


def failure(status, code, message):
    return Reply(status, {"success": False, "errors": [{"code": code, "message": message}], "result": None})


@dataclass
class Version:
    id: str
    number: int
    paths: dict  # the hash of each
    metadata: dict
    script: str | None
    url: str
    edge: str = ""  # workerd starts at the first visit


class Worker(ExitStack):
    def __init__(self):
        super().__init__()
        self.files = {}  # bytes and type, by hash
        self.versions, self.deployments = [], []  # newest first
        self.calls, self.uploaded = [], []
        self.has_previews, self.has_access = True, False
        self.other_preview_urls = []  # such as those on a custom domain
        self.wants_single_files = False
        self.most_files, self.most_deployable = 20_000, 100
        self.unlisted = 0  # so many listings lack the newest version
        # It runs "before" and "after" each call, and may raise Drop, or give a Reply.
        self.hook = lambda moment, call: None
        self.broken_on_live = set()  # paths
        self._sessions, self._completions = {}, {}  # manifests, by token
        self._previews = {}
        self._lock = threading.RLock()

    def __enter__(self):
        self.api_url = f"http://{self.enter_context(serving(self._api))}/client/v4"
        self.live_url = f"http://{self.enter_context(serving(self._live))}"
        self.deploy_table = {"target": "cloudflare", "account": ACCOUNT, "worker": NAME, "api": self.api_url}
        return self

    def publish_by_hand(self, site, script=None):
        paths = {f"/{name}": hashlib.md5(f"{name}{text}".encode()).hexdigest() for name, text in site.items()}
        for name, text in site.items():
            self.files[paths[f"/{name}"]] = text.encode(), mimetypes.guess_type(name)[0]
        version = self._add_version(paths, {"main_module": "own.js"} if script else {}, script)
        self.roll_out({version.id: 100})
        return version

    def roll_out(self, shares):
        versions = [{"version_id": version, "percentage": share} for version, share in shares.items()]
        self.deployments.insert(0, {"id": str(uuid.uuid4()), "created_on": _now(), "versions": versions})

    def url_of(self, number):
        """The preview URL of the version with that number, which may be yet to come."""
        if number not in self._previews:
            server = serving(lambda request: self._preview(self.versions[-number], request))
            self._previews[number] = f"http://{self.enter_context(server)}"
        return self._previews[number]

    def _add_version(self, paths, metadata, script):
        number = len(self.versions) + 1
        self.versions.insert(
            0, Version(str(uuid.uuid4()), number, paths, metadata, script, self.url_of(number))
        )
        return self.versions[0]

    def _version(self, version_id):
        return next((one for one in self.versions if one.id == version_id), None)

    # The API.

    def _api(self, request):
        call = str(request).replace(f"/client/v4/accounts/{ACCOUNT}/workers", "")
        self.calls.append(call)
        if early := self.hook("before", call):
            return early
        with self._lock:
            reply = self._answer(call, request)
        return self.hook("after", call) or reply

    def _answer(self, call, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if call.startswith("POST /assets/upload") and token in self._sessions:
            return self._upload(self._sessions[token], request)
        if token != TOKEN and not (token == READ_ONLY_TOKEN and request.method == "GET"):
            return failure(403, 10000, "Authentication error")
        subdomain = {"enabled": True, "previews_enabled": self.has_previews}
        script = {"tag": "0", "tags": [], "last_deployed_from": "wrangler"}
        calls = {
            f"GET /workers/{NAME}": lambda: result({"name": NAME, "subdomain": subdomain}),
            f"GET /services/{NAME}": lambda: result({"default_environment": {"script": script}}),
            f"GET {SCRIPT}/deployments": lambda: result({"deployments": self.deployments}),
            f"GET {SCRIPT}/versions": self._list_versions,
            f"POST {SCRIPT}/assets-upload-session": lambda: self._begin(json.loads(request.body)["manifest"]),
            f"POST {SCRIPT}/versions": lambda: self._create_version(_form(request)),
            f"POST {SCRIPT}/deployments": lambda: self._create_deployment(json.loads(request.body)),
        }
        if named := re.fullmatch(rf"GET /(workers|scripts)/{NAME}/versions/([\w-]+)", call):
            if not (version := self._version(named[2])):
                return failure(404, 100146, "The requested Worker version could not be found")
            return result(self._detail(version) if named[1] == "workers" else _summary(version))
        return calls.get(call, lambda: failure(404, 10007, "This Worker does not exist on your account."))()

    def _list_versions(self):
        listed = self.versions[bool(self.unlisted) : self.most_deployable]
        self.unlisted = max(self.unlisted - 1, 0)
        return result({"items": list(map(_summary, listed))})

    def _detail(self, version):
        script = {"main_module": version.metadata["main_module"]} if version.script else {}
        urls = [version.url, *self.other_preview_urls] * self.has_previews
        return {"id": version.id, "annotations": version.metadata.get("annotations"), "urls": urls, **script}

    def _begin(self, manifest):
        if len(manifest) > self.most_files:
            return failure(400, 10304, f"Invalid manifest: it has more than {self.most_files} files")
        if not all(
            path[0] == "/" and re.fullmatch("[0-9a-f]{32}", one["hash"]) for path, one in manifest.items()
        ):
            return failure(400, 10304, "Invalid manifest")
        missing = sorted({one["hash"] for one in manifest.values()} - set(self.files))
        claims = {"wrangler_single_asset_uploads": self.wants_single_files}
        token = _token(self._sessions if missing else self._completions, manifest, **claims)
        return result({"jwt": token, "buckets": [missing[at : at + 10] for at in range(0, len(missing), 10)]})

    def _upload(self, manifest, request):
        sizes = {one["hash"]: one["size"] for one in manifest.values()}
        if self.wants_single_files:
            files = {request.path.rpartition("/")[2]: (request.body, request.headers["content-type"])}
        elif request.query.get("base64") == "true":
            files = {name: (base64.b64decode(text), kind) for name, (text, kind) in _form(request).items()}
        else:
            return failure(400, 10305, "The files must be in base64")
        for name, (content, kind) in files.items():
            if len(content) != sizes.get(name):
                return failure(400, 10305, "This file is not in the manifest")
            self.files[name] = content, kind
            self.uploaded.append(content)
        if set(sizes) - set(self.files):
            return result({}, 202)
        return result({"jwt": _token(self._completions, manifest)}, 201)

    def _create_version(self, form):
        metadata = json.loads(form["metadata"][0])
        if (manifest := self._completions.get(metadata["assets"]["jwt"])) is None:
            return failure(400, 10306, "The upload of the assets is not complete")
        script = form[metadata["main_module"]][0].decode() if "main_module" in metadata else None
        paths = {path: one["hash"] for path, one in manifest.items()}
        return result(_summary(self._add_version(paths, metadata, script)))

    def _create_deployment(self, body):
        shares = {one["version_id"]: one["percentage"] for one in body["versions"]}
        deployable = {one.id for one in self.versions[: self.most_deployable]}
        if body["strategy"] != "percentage" or sum(shares.values()) != 100 or set(shares) - deployable:
            return failure(400, 10209, "Invalid deployment")
        self.roll_out(shares)
        return result(self.deployments[0])

    # What visitors get.

    def _live(self, request):
        reply = self._serve(self._version(self.deployments[0]["versions"][0]["version_id"]), request)
        return Reply(500) if reply.status == 200 and request.path in self.broken_on_live else reply

    def _preview(self, version, request):
        if self.has_access and not SERVICE_TOKEN.items() <= request.headers.items():
            return Reply(302, b"", {"Location": f"{self.api_url}/cdn-cgi/access/login/{NAME}"})
        return self._serve(version, request) if self.has_previews else Reply(404)

    def _serve(self, version, request):
        with self._lock:
            if not version.edge:
                config = {key: version.metadata.get(key) for key in _COMPATIBILITY}
                config |= version.metadata.get("assets", {}).get("config", {})
                version.edge = self.enter_context(edge(version.paths, self.files, config, version.script))
        sent = {name: value for name, value in request.headers.items() if name != "accept-encoding"}
        target = request.path + f"?{request.raw_query}" * bool(request.raw_query)
        status, headers, body = get(version.edge, target, sent)
        framing = ("content-length", "transfer-encoding")
        return Reply(
            status, body, {name: value for name, value in headers.items() if name.lower() not in framing}
        )


def _summary(version):
    return {
        "id": version.id,
        "number": version.number,
        "annotations": version.metadata.get("annotations", {}),
        "metadata": {"created_on": _now(), "source": "api", "has_preview": True},
        "resources": {"bindings": [], "script": {"etag": version.id}, "script_runtime": {}},
    }


def _token(manifests, manifest, **claims):
    payload = base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")
    manifests[token := f"e30.{payload}.{secrets.token_hex(8)}"] = manifest
    return token


def _form(request):
    """Each part's bytes and type, by name."""
    head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(head + request.body).get_payload()
    return {
        part.get_param("name", header="content-disposition"): (
            part.get_payload(decode=True),
            part["content-type"],
        )
        for part in parts
    }


def _now():
    return datetime.now(UTC).isoformat().replace("+00:00", "Z")


@contextmanager
def worker_site(first_site):
    with Worker() as worker, mock.patch.dict(os.environ, CLOUDFLARE_API_TOKEN=TOKEN):
        worker.publish_by_hand(first_site)
        yield worker
