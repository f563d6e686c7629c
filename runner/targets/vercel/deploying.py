"""Deploys through the Vercel CLI."""

import os
import re
import shutil
import tempfile
from functools import cached_property
from pathlib import Path

from runner.release.deployment import Deployment
from runner.release.release import Release
from runner.system import processes
from runner.system.errors import Refused, Transient
from runner.system.processes import TimedOut
from runner.system.text import one_line
from runner.targets.rest import polls
from runner.targets.vercel.api import RELEASE_KEY, VercelApi, VercelBuild
from runner.targets.vercel.output import assemble
from runner.targets.vercel.settings import VercelConfig

_FETCHERS = {"npx", "npx-cli.js", "pnpx", "bunx", "npm", "pnpm", "yarn", "bun"}
# Nothing else: the CLI changes its output for some variables, and has no use for other secrets.
_INHERITED = re.compile(
    r"PATH|HOME|LANG|TMPDIR|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR)|(?i:(https?|no)_proxy)"
)
_VERSION = re.compile(r"\b\d+\.\d+\.\d+[\w.+-]*")
_DEPLOY = ("deploy", "--prebuilt", "--prod", "--skip-domain", "--yes", "--no-wait", "--json", "--archive=tgz")
_PIN = 'run `npm install --save-exact vercel`, and set cli = "node_modules/.bin/vercel"'


class Cli:
    """The pinned Vercel CLI, which does one thing here: it uploads prebuilt output."""

    def __init__(self, config: VercelConfig, folder: Path) -> None:
        self._config, self._folder = config, folder

    @cached_property
    def version(self) -> str:
        finished = self._run(["--version"], None, {}, timeout=120)
        found = _VERSION.search(f"{finished.stdout}\n{finished.stderr}")
        if finished.exit_code or not found:
            raise Refused(
                f"the Vercel CLI gave no version: {finished.describe()}", f"check Node.js, or {_PIN}"
            )
        return found[0]

    def deploy(
        self, folder: Path, release_id: str, *, token: str, owner: str, project: str
    ) -> processes.Finished:
        """Its exit code says nothing of whether the deployment exists."""
        arguments = [*_DEPLOY, "--meta", f"{RELEASE_KEY}={release_id}", "--api", self._config.api]
        variables = {"VERCEL_TOKEN": token, "VERCEL_ORG_ID": owner, "VERCEL_PROJECT_ID": project}
        return self._run(arguments, folder, variables, timeout=self._config.deploy_timeout)

    def _run(
        self, arguments: list[str], cwd: Path | None, variables: dict[str, str], timeout: float
    ) -> processes.Finished:
        program = self._program()
        with tempfile.TemporaryDirectory(prefix="release-runner-vercel-") as settings:
            environment = {
                **{name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)},
                **dict.fromkeys(("XDG_CACHE_HOME", "XDG_DATA_HOME"), settings),
                **dict.fromkeys(("VERCEL_TELEMETRY_DISABLED", "NO_UPDATE_NOTIFIER", "NO_COLOR"), "1"),
                **variables,
            }
            command = [program, *arguments, *(["--global-config", settings] if cwd else [])]
            return processes.run(command, cwd=cwd or Path(settings), env=environment, timeout=timeout)

    def _program(self) -> str:
        named = os.path.expanduser(self._config.cli)
        found = shutil.which(self._folder / named if "/" in named else named)
        names = (
            {Path(os.path.realpath(found)).name, Path(found).name} if found else set(re.split(r"[/ ]", named))
        )
        if names & _FETCHERS:
            raise Refused(
                f"cli = {self._config.cli!r} fetches whatever version is newest, and may ask first", _PIN
            )
        if found is None:
            raise Refused(f"cli = {self._config.cli!r} is not an executable file", _PIN)
        return os.path.abspath(found)


# Makes the one deployment of a release. The CLI runs at most once, and only the API says what it did.

_DEPLOYMENT_ID = re.compile(r'"id":\s*"(dpl_\w+)"')
_PASSING_FAULT = re.compile(
    r"fetch failed|socket hang up|other side closed|timed? ?out|E(CONN\w+|PIPE|AI_AGAIN|NOTFOUND)\b"
    r"|invalid json response|internal (server )?error|too many requests|rate.limit|try again|\((429|5\d\d)\)",
    re.IGNORECASE,
)


def find(api: VercelApi, release_id: str) -> Deployment | None:
    ready = [build.deployment for build in api.builds(release_id) if build.is_ready]
    if len(ready) > 1:
        # Someone redeployed it. Prefer the live one, else the oldest, so the choice holds while a gate waits.
        live = api.live().values()
        ready.sort(key=lambda deployment: deployment.id in live)
    return ready[-1] if ready else None


def deploy(api: VercelApi, cli: Cli, release: Release, site_dir: Path) -> Deployment:
    earlier = api.builds(release.id)
    if any(build.is_ready for build in earlier) and (found := find(api, release.id)):
        return found
    for build in earlier:
        if not build.is_dead and (ended := _await_end(api, build)).is_ready:
            return ended.deployment
    build = _await_end(api, _create(api, cli, release, site_dir, {b.deployment.id for b in earlier}))
    if not build.is_ready:
        raise Refused(
            f"Vercel deployment {build.deployment.id} ended as {build.state}"
            + (f": {one_line(build.error)}" if build.error else ""),
            "read its log in the Vercel dashboard; the next start makes a new one",
        )
    # The caller looks again, and must not take a late listing for an absent deployment.
    for _ in polls(api.config.listing_delay, f"Vercel to list {build.deployment.id} as ready"):
        if find(api, release.id):
            break
    return build.deployment


def _create(api: VercelApi, cli: Cli, release: Release, site_dir: Path, known: set[str]) -> VercelBuild:
    project = api.project()
    with tempfile.TemporaryDirectory(prefix="release-runner-output-") as folder:
        assemble(release, site_dir, Path(folder), _root_directory(project.get("rootDirectory") or ""))
        try:
            finished = cli.deploy(
                Path(folder), release.id, token=api.token(), owner=api.owner(project), project=api.project_id
            )
        except TimedOut as error:
            said, printed, may_pass = error.cause, "", True
        else:
            said, printed = finished.describe(), finished.stdout
            may_pass = finished.exit_code <= 0 or bool(_PASSING_FAULT.search(printed + finished.stderr))
    named = _DEPLOYMENT_ID.search(printed)
    for _ in polls(api.config.listing_delay, f"Vercel to list a deployment of release {release.id}"):
        for build in [api.build(named[1]) if named else None, *api.builds(release.id)]:
            if build and build.deployment.release == release.id and build.deployment.id not in known:
                return build
    cause = f"Vercel lists no new deployment of release {release.id} after {said}"
    raise (
        Transient(cause)
        if may_pass
        else Refused(cause, "remove the cause that the CLI gives, and start again")
    )


def _await_end(api: VercelApi, build: VercelBuild) -> VercelBuild:
    if build.is_dead or (build.is_ready and build.deployment.url):
        return build
    for _ in polls(api.config.deploy_timeout, f"Vercel to finish deployment {build.deployment.id}"):
        build = api.build(build.deployment.id) or build._replace(state="DELETED")
        if build.is_ready or build.is_dead:
            return build
    raise Transient(
        f"Vercel deployment {build.deployment.id} is still {build.state}",
        "start again to go on waiting, or cancel it in the Vercel dashboard",
    )


def _root_directory(setting: str) -> str:
    if ".." in setting.split("/"):
        raise Refused(f"the project's Root Directory leaves the project: {setting}", "correct it on Vercel")
    return setting.strip("/")
