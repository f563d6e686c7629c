"""The state behind the Vercel stand-in, and its REST API. Time passes in API requests, not in seconds."""

import hashlib
import json
import re
import time
from dataclasses import dataclass, field

from tests.support.vercel_edge import BuildError, Output
from tests.support.vercel_wire import Reply

TEAM, TEAM_SLUG, PROJECT, PROJECT_NAME = "team_loopback", "loopback", "prj_loopback", "site"
DEFAULT_ALIAS = "site.vercel.app"


@dataclass
class Quirks:
    """Switches, which a test may set at any time. A number counts API requests."""

    plan: str = "pro"  # hobby: no bulk redirects, and 402 for a rollback
    bulk_capacity: int = 1_000_000
    protected: bool = False  # deployment URLs answer 401 without the bypass secret
    challenges: int = 0  # so many requests for pages get 429 with x-vercel-mitigated
    rolling_release: bool = False
    root_directory: str | None = None
    page_size: int = 100
    sparse: bool = False  # replies leave out what is optional
    listing_lag: int = 0  # until a new deployment is listed
    build_time: int = 1
    build_outcomes: list = field(default_factory=list)  # for the next builds: ERROR or CANCELED
    deploy_moves: set = field(default_factory=set)  # in spite of --skip-domain: domains, pointer, crons
    names_latest_build: bool = True  # as `targets.production`, whatever became of it
    promotes_once: bool = False  # as its docs have it: what has been live takes only a rollback
    queue_time: int = 0  # a job is answered with 202, and stays out of sight so long
    job_time: int = 1  # until a job moves its first domain; it moves one more with each request
    job_outcomes: list = field(default_factory=list)  # for the next jobs: failed, skipped or partial


@dataclass
class Deployed:
    id: str
    output: Output | None
    meta: dict
    created: int
    state: str = "BUILDING"
    target: str | None = "production"
    host: str = ""
    error: str = ""
    assigns_domains: bool = False
    was_live: bool = False
    listed_at: int = 0
    ends_at: int = 0

    @property
    def url(self):
        return f"http://{self.host}"


def error(status, code, message="", headers=None, **more):
    return Reply(status, {"error": {"code": code, "message": message or code, **more}}, headers or {})


class Project:
    def __init__(self, domains, open_host):
        self.quirks = Quirks()
        self.deployments = {}  # by ID, oldest first
        self.aliases = dict.fromkeys([*domains, DEFAULT_ALIAS])  # domain: deployment ID
        self.redirecting = {}  # domain: the domain that it redirects to
        self.pointer = self.crons = None  # deployment IDs
        self.auto_assign = True
        self.job, self._jobs, self._blobs, self._now = None, [], {}, 0
        self._open_host = open_host

    def add(self, output, meta=None, **others):
        number = len(self.deployments) + 1
        made = Deployed(f"dpl_{number:06}", output, meta or {}, 1_700_000_000_000 + number, **others)
        made.host = self._open_host(made)
        self.deployments[made.id] = made
        return made

    def make_live(self, deployment_id):
        self.aliases = dict.fromkeys(self.aliases, deployment_id)
        self.pointer = self.crons = deployment_id
        self.deployments[deployment_id].was_live = True

    def start_job(self, deployment_id, kind="promote"):
        outcome = self.quirks.job_outcomes.pop(0) if self.quirks.job_outcomes else "succeeded"
        shown = {"type": kind, "toDeploymentId": deployment_id, "jobStatus": "pending"}
        self._jobs.append(self._run_job(shown, outcome, self.quirks.queue_time, self.quirks.job_time))
        self._advance_job()

    def settle(self):
        """Let every build and job end."""
        while self._jobs or any(made.state == "BUILDING" for made in self.deployments.values()):
            self.tick()

    def tick(self):
        self._now += 1
        self._advance_job()
        for made in self.deployments.values():
            if made.state == "BUILDING" and self._now >= made.ends_at:
                self._end_build(made)

    def _advance_job(self):
        if self._jobs and next(self._jobs[0], "done") == "done":
            self._jobs.pop(0)

    def _run_job(self, shown, outcome, queue_time, job_time):
        yield from range(queue_time)
        self.job = shown
        shown["requestedAt"] = time.time() * 1000
        yield from range(job_time)
        shown["jobStatus"] = "in-progress"
        for domain in list(self.aliases)[: {"succeeded": None, "partial": 1}.get(outcome, 0)]:
            self.aliases[domain] = shown["toDeploymentId"]
            yield
        if outcome == "succeeded":
            self.make_live(shown["toDeploymentId"])
            self.auto_assign = shown["type"] == "promote"
        shown["jobStatus"] = "failed" if outcome == "partial" else outcome

    def _end_build(self, made):
        outcomes = self.quirks.build_outcomes
        made.state = "ERROR" if made.error else outcomes.pop(0) if outcomes else "READY"
        if made.state != "READY" or made.target != "production":
            return
        self.aliases[DEFAULT_ALIAS] = made.id
        if made.assigns_domains and self.auto_assign:
            self.make_live(made.id)
        if "domains" in self.quirks.deploy_moves:
            self.aliases = dict.fromkeys(self.aliases, made.id)
        for name in self.quirks.deploy_moves & {"pointer", "crons"}:
            setattr(self, name, made.id)

    def answer(self, request):
        if request.path == "/v2/user":
            return Reply(200, {"user": {"id": "user_loopback", "username": "loopback", "email": "a@b.test"}})
        if re.fullmatch(f"(/v2)?/teams/{TEAM}", request.path):
            billing = self._optional(billing={"plan": self.quirks.plan})
            return Reply(200, {"id": TEAM, "slug": TEAM_SLUG, "name": "Loopback", **billing})
        if request.query.get("teamId") != TEAM and request.query.get("slug") != TEAM_SLUG:
            return error(403, "forbidden", "Not authorized for this scope")
        project = f"projects/(?:{PROJECT}|{PROJECT_NAME})"
        for pattern, handler in {
            f"GET /v9/{project}": self._project,
            f"GET /v9/{project}/domains": self._domains,
            "GET /v4/aliases": self._list_aliases,
            "GET /v6/deployments": self._list_deployments,
            "GET /v13/deployments/([^/]+)": self._deployment,
            "POST /v13/deployments": self._create,
            "POST /v2/files": self._upload,
            "POST /v2/deployments/([^/]+)/aliases": self._assign,
            f"POST /v10/projects/{PROJECT}/(promote)/([^/]+)": self._switch,
            f"POST /v[19]/projects/{PROJECT}/(rollback)/([^/]+)": self._switch,
        }.items():
            if match := re.fullmatch(pattern, str(request)):
                return handler(request, *match.groups())
        return error(404, "not_found")

    def _optional(self, **fields):
        return {} if self.quirks.sparse else fields

    def _project(self, request):
        definitions = self.deployments[self.crons].output.config.get("crons", []) if self.crons else []
        built = [made.id for made in self.deployments.values() if made.target == "production"]
        named = built[-1] if built and self.quirks.names_latest_build else self.pointer
        details = self._optional(
            accountId=TEAM,
            rootDirectory=self.quirks.root_directory,
            autoAssignCustomDomains=self.auto_assign,
            targets={"production": {"id": named}} if named else {},
            crons={"deploymentId": self.crons, "definitions": definitions},
            rollingRelease={"target": "production", "stages": []} if self.quirks.rolling_release else None,
            ssoProtection={"deploymentType": "all_except_custom_domains"} if self.quirks.protected else None,
            lastAliasRequest=self.job and dict(self.job) if request.query.get("rollbackInfo") else None,
        )
        return Reply(200, {"id": PROJECT, "name": PROJECT_NAME, **details})

    def _domains(self, request):
        return self._page(request, "domains", [{"name": name} for name in [*self.aliases, *self.redirecting]])

    def _list_aliases(self, request):
        rows = [{"alias": name, "deploymentId": at} for name, at in self.aliases.items() if at]
        rows += [
            {"alias": name, "deploymentId": None, "redirect": to} for name, to in self.redirecting.items()
        ]
        return self._page(request, "aliases", rows if request.query.get("projectId") == PROJECT else [])

    def _list_deployments(self, request):
        """Applies no filter but the project."""
        rows = [
            {"uid": made.id, "state": made.state, **self._describe(made)}
            for made in self.deployments.values()
            if self._now >= made.listed_at and made.state != "DELETED"
        ]
        return self._page(request, "deployments", rows if request.query.get("projectId") == PROJECT else [])

    def _page(self, request, key, oldest_first):
        until = int(request.query.get("until", len(oldest_first)))
        start = max(0, until - min(self.quirks.page_size, int(request.query.get("limit", 20))))
        pagination = {"pagination": {"next": start}} if start else self._optional(pagination={"next": None})
        return Reply(200, {key: oldest_first[start:until][::-1], **pagination})

    def _describe(self, made):
        details = self._optional(
            createdAt=made.created,
            target=made.target,
            readySubstate="PROMOTED" if made.was_live else "STAGED",
            errorMessage=made.error or None,
        )
        return {"url": made.host, **({"meta": made.meta} if made.meta else {}), **details}

    def _deployment(self, _request, deployment_id):
        made = self.deployments.get(deployment_id)
        if made is None or made.state == "DELETED":
            return error(404, "not_found", "Deployment not found")
        crons = self._optional(crons=made.output.config.get("crons", []) if made.output else [])
        return Reply(
            200, {"id": made.id, "readyState": made.state, "alias": [], **self._describe(made), **crons}
        )

    def _upload(self, request):
        digest = hashlib.sha1(request.body).hexdigest()
        if digest != request.headers.get("x-now-digest"):
            return error(400, "invalid_digest")
        self._blobs[digest] = request.body
        return Reply(200, {})

    def _create(self, request):
        order = json.loads(request.body)
        digests = [file["sha"] for file in order["files"]]
        if missing := [digest for digest in digests if digest not in self._blobs]:
            return error(400, "missing_files", missing=missing)
        output, failure = None, ""
        try:
            archive = b"".join(self._blobs[digest] for digest in digests)
            output = Output.of_archive(archive, self.quirks.root_directory, order.get("bulkRedirectsPath"))
            if len(output.bulk) > (0 if self.quirks.plan == "hobby" else self.quirks.bulk_capacity):
                raise BuildError("The project's capacity for bulk redirects is exceeded")
        except BuildError as refusal:
            failure = str(refusal)
        made = self.add(
            output,
            order.get("meta"),
            error=failure,
            target=order.get("target"),
            assigns_domains=order.get("autoAssignCustomDomains") is not False,
            listed_at=self._now + self.quirks.listing_lag,
            ends_at=self._now + self.quirks.build_time,
        )
        return self._deployment(request, made.id)

    def _switch(self, _request, kind, deployment_id):
        made = self.deployments.get(deployment_id)
        if made is None or made.state != "READY" or made.target != "production":
            return error(422, "unprocessable_entity", "The deployment is not a ready production deployment")
        if kind == "rollback" and self.quirks.plan == "hobby":
            return error(402, "payment_required", "This rollback needs a paid plan")
        if kind == "rollback" and not made.was_live:
            return error(422, "unprocessable_entity", "The deployment has never served production")
        if self.job and self.job["jobStatus"] in ("pending", "in-progress"):
            return error(409, "conflict", "Another promote or rollback is in progress")
        if deployment_id == self.pointer:
            return error(409, "conflict", "It is already the current production deployment")
        if kind == "promote" and made.was_live and self.quirks.promotes_once:
            return error(400, "bad_request", "The deployment has already been promoted")
        self.start_job(deployment_id, kind)
        return Reply(202 if self.quirks.queue_time else 201)

    def _assign(self, request, deployment_id):
        """Moves one domain, and neither the production pointer nor the crons."""
        domain, made = json.loads(request.body)["alias"], self.deployments.get(deployment_id)
        if domain not in self.aliases or made is None or made.state != "READY":
            return error(404, "not_found")
        if self.aliases[domain] == deployment_id:
            return error(409, "not_modified", "The alias is already assigned to this deployment")
        self.aliases[domain] = deployment_id
        return Reply(200, {"alias": domain})
