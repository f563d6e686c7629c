"""The pinned Vercel CLI, which does one thing here: it uploads prebuilt output."""

import os
import re
import shutil
import tempfile
from functools import cached_property
from pathlib import Path

from runner.system import processes
from runner.system.errors import Refused
from runner.targets.vercel.api import RELEASE_KEY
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
