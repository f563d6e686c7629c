"""Vercel's REST API. Every field of a reply is optional here, except an ID.

Only the aliases say what is live. The project's `targets.production` also names deployments that are still
building, or were cancelled or skipped, so nothing reads it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple, Self
from urllib.parse import quote, urlsplit

from runner.release.deployment import Deployment
from runner.release.release import ID_LENGTH
from runner.system.errors import Refused
from runner.system.text import one_line
from runner.targets.rest import ApiRefusal, Json, Rest
from runner.targets.vercel.settings import VercelConfig

RELEASE_KEY = "releaseId"
_RELEASE_ID = re.compile(f"[0-9a-f]{{{ID_LENGTH}}}")
_DEAD = ("ERROR", "CANCELED", "BLOCKED", "DELETED")
_GONE = (404, 410)
_PATHS = {"promote": "/v10/projects/{}/promote/{}", "rollback": "/v1/projects/{}/rollback/{}"}


class VercelBuild(NamedTuple):
    """A deployment in any state."""

    deployment: Deployment
    state: str
    created: int
    error: str
    has_crons: bool = False  # a listing does not say

    @property
    def is_ready(self) -> bool:
        return self.state == "READY"

    @property
    def is_dead(self) -> bool:
        return self.state in _DEAD


class SwitchJob(NamedTuple):
    """The project's latest promote or rollback."""

    status: str
    to: str
    requested_ms: int

    @classmethod
    def of(cls, project: Json) -> Self:
        job = project.get("lastAliasRequest") or {}
        return cls(job.get("jobStatus") or "", job.get("toDeploymentId") or "", job.get("requestedAt") or 0)


class Crons(NamedTuple):
    deployment: str | None  # the one that they run on
    jobs: str | None

    @classmethod
    def of(cls, project: Json) -> Self:
        crons = project.get("crons") or {}
        return cls(crons.get("deploymentId"), describe_crons(crons.get("definitions")))


def describe_crons(definitions: object) -> str | None:
    jobs = [job for job in definitions if isinstance(job, dict)] if isinstance(definitions, list) else []
    return one_line("; ".join(sorted(f"{job.get('schedule')} {job.get('path')}" for job in jobs))) or None


class VercelApi:
    def __init__(self, config: VercelConfig) -> None:
        self.config = config
        self._rest = Rest("Vercel", config.api, "VERCEL_TOKEN")
        self._scope = {"teamId": config.team} if config.team else {}
        if config.team and not config.team.startswith("team_"):
            self._scope = {"slug": config.team}
        self._project_id = ""

    def token(self) -> str:
        return self._rest.token()

    def project(self) -> Json:
        project = self._get_if_there(f"/v9/projects/{self.config.project}", {"rollbackInfo": "true"})
        if project is None:
            raise Refused(
                f"Vercel has no project {self.config.project} in {self.config.team or 'the default team'}",
                "check `project` and `team` under [deploy], and the scope of VERCEL_TOKEN",
            )
        self._project_id = project.get("id") or self.config.project
        return project

    @property
    def project_id(self) -> str:
        if not self._project_id:
            self.project()
        return self._project_id

    def owner(self, project: Json) -> str:
        """The ID of the project's team, or of its user."""
        return str(project.get("accountId") or self.config.team or self._get("/v2/user", {})["user"]["id"])

    def plan(self, project: Json) -> str | None:
        """None where the token may not read it."""
        try:
            team = self._get(f"/v2/teams/{self.owner(project)}", {})
        except ApiRefusal:
            return None
        return (team.get("billing") or {}).get("plan")

    def aliases(self) -> dict[str, str | None]:
        """Each domain's deployment; None if it has none. Leaves out the domains that only redirect."""
        listed: dict[str, Json] = {name: {} for name in self.config.domains}
        listed |= {
            alias.get("alias", "").lower(): alias
            for alias in self._pages("/v4/aliases", "aliases", {"projectId": self.project_id})
            if not alias.get("deletedAt") and alias.get("projectId") in (None, self.project_id)
        }
        return {
            name: alias.get("deploymentId") or (alias.get("deployment") or {}).get("id")
            for name, alias in listed.items()
            if not alias.get("redirect")
        }

    def live(self) -> dict[str, str | None]:
        """Where each configured domain points."""
        aliases = self.aliases()
        return {name: aliases[name] for name in self.config.domains if name in aliases}

    def production_domains(self) -> set[str]:
        """Also those that have had no deployment yet."""
        try:
            domains = list(self._pages(f"/v9/projects/{self.project_id}/domains", "domains", {}))
        except ApiRefusal:
            return set()
        return {domain.get("name", "").lower() for domain in domains if not domain.get("gitBranch")}

    def builds(self, release_id: str | None = None) -> list[VercelBuild]:
        """Production deployments, newest first. Vercel's own filters only shorten the list."""
        query = {"projectId": self.project_id, "target": "production"}
        if release_id:
            query[f"meta-{RELEASE_KEY}"] = release_id
        listed = self._pages("/v6/deployments", "deployments", query)
        builds = [self._build(one) for one in listed if one.get("target", "production") == "production"]
        distinct = {b.deployment.id: b for b in builds if release_id in (None, b.deployment.release)}
        return sorted(distinct.values(), key=lambda build: -build.created)

    def build(self, deployment_id: str) -> VercelBuild | None:
        found = self._get_if_there(f"/v13/deployments/{quote(deployment_id, safe='')}", {})
        return None if found is None else self._build(found)

    def request_switch(self, verb: str, deployment_id: str) -> None:
        """One attempt. A reply means that a job was started or queued, not that anything moved."""
        path = _PATHS[verb].format(self.project_id, quote(deployment_id, safe=""))
        self._rest.send("POST", path, query=self._scope, body={})

    def assign(self, domain: str, deployment_id: str) -> None:
        """One attempt to move one domain. The crons stay where they are."""
        path = f"/v2/deployments/{quote(deployment_id, safe='')}/aliases"
        self._rest.send("POST", path, query=self._scope, body={"alias": domain})

    def origin(self, host: str) -> str:
        """Vercel names hosts without a scheme. They have that of the API."""
        return host if "://" in host else f"{urlsplit(self.config.api).scheme}://{host}"

    def _build(self, found: Json) -> VercelBuild:
        identity = found.get("uid") or found.get("id")
        if not identity:
            raise Refused("Vercel described a deployment without its ID", "check `api` under [deploy]")
        # Another tool may have used the same key, on a deployment that has no marker.
        named = str((found.get("meta") or {}).get(RELEASE_KEY))
        release = named if _RELEASE_ID.fullmatch(named) else None
        url = self.origin(found["url"]).rstrip("/") if found.get("url") else ""
        state = found.get("readyState") or found.get("state") or found.get("status") or ""
        return VercelBuild(
            Deployment(identity, release, url),
            "DELETED" if found.get("deletedAt") or found.get("softDeletedByRetention") else state,
            found.get("createdAt") or found.get("created") or 0,
            found.get("errorMessage") or "",
            bool(found.get("crons")),
        )

    def _pages(self, path: str, key: str, query: Json) -> Iterator[Json]:
        query, seen = {**query, "limit": 100}, set()
        while True:
            page = self._get(path, query)
            # A list that is cut short would pass for "absent", and lead to a second deployment.
            until = (page.get("pagination") or {}).get("next")
            if not isinstance(page.get(key), list) or until in seen:
                raise Refused(f"Vercel: GET {path} did not list the {key}", "check `api` under [deploy]")
            yield from page[key]
            if not until:
                return
            seen.add(until)
            query["until"] = until

    def _get(self, path: str, query: Json) -> Json:
        return self._rest.get(path, {**self._scope, **query})

    def _get_if_there(self, path: str, query: Json) -> Json | None:
        try:
            return self._get(path, query)
        except ApiRefusal as error:
            if error.status in _GONE:
                return None
            raise
