"""The command target: the operator's commands take values from the environment, and print JSON.

An exit code is not trusted: `find` confirms a deploy, and `current` confirms a switch.
"""

import json
import shlex
import tempfile
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from runner.machine.concerns import Concerns
from runner.release.deployment import Behaviour, Deployment, Endpoint
from runner.release.release import ID_LENGTH, Release
from runner.release.settings import Config
from runner.release.settings.fields import OriginUrl
from runner.stores.seal import Seal
from runner.system import processes
from runner.system.errors import Mismatch, Refused, RunnerError, Transient, collect
from runner.system.retry import retrying
from runner.system.secrets import required_credential
from runner.system.tether import Tether, tethered
from runner.system.text import one_line
from runner.targets.command.bundle import write_bundle
from runner.targets.command.settings import CommandConfig
from runner.targets.protocol import Description, Target, check_static_site, explained

T = TypeVar("T")
_COMMANDS = ("find", "deploy", "current", "switch", "preview", "deployments", "prune")
_TEMPORARY_FAILURE = 75
_POLL_SECONDS = 0.5
_GOOD_ONES_KEPT = 2
_NOTE = (
    "Note: the runner relies on the `current` command to notice if the deploy command changes what is live"
)
_SHAPE = '{"id": "...", "release": "..." or null, "url": "https://..."}'


class _Printed(BaseModel, coerce_numbers_to_str=True):
    # It goes back to the operator's scripts, so it holds nothing that a shell would read.
    id: Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.:/@+=-]*$", max_length=200)]
    release: Annotated[str, Field(pattern=rf"^([0-9a-f]{{{ID_LENGTH}}})?$")] | None
    url: OriginUrl | None = None

    def deployment(self) -> Deployment:
        return Deployment(self.id, self.release or None, self.url or "")


class CommandTarget(Target):
    def __init__(self, config: Config) -> None:
        assert isinstance(config.deploy, CommandConfig)
        super().__init__(config)
        self._settings = config.deploy
        self.behaviour = Behaviour(
            config.deploy.clean_url_redirects, config.deploy.reorders_query, set_up_by_operator=True
        )

    def describe(self, seal: Seal) -> Description:
        deploy, switch = shlex.join(self._settings.deploy), shlex.join(self._settings.switch)
        place = one_line(f"commands: `{deploy}`, then `{switch}`")
        return Description(place, concerns=Concerns(evidence=(_NOTE,)))

    def check(self, release: Release) -> list[RunnerError]:
        errors = check_static_site(release, self._config.site.dir)
        for command in filter(None, (getattr(self._settings, name) for name in _COMMANDS)):
            with collect(errors):
                processes.require_program(command, self._config.folder)
        for name in self._settings.credentials:
            with collect(errors):
                required_credential(name, "[deploy]")
        return errors

    def current(self) -> Deployment | None:
        return self._read_one("current")

    def find(self, release_id: str) -> Deployment | None:
        found = self._read_one("find", RELEASE_ID=release_id)
        if found and found.release != release_id:
            raise Mismatch(
                f"[deploy] find was asked for release {release_id}, and gave {found}",
                "make it print the deployment of $RELEASE_ID, or null",
            )
        return found

    def deployments(self, known: Sequence[Deployment] = ()) -> list[Deployment]:
        listed = []
        if self._settings.deployments:
            printed = self._read("deployments", TypeAdapter(list[_Printed]), f"a list of {_SHAPE}")
            listed = [each.deployment() for each in printed]
        return listed + [one for one in known if one not in listed and self._afresh(one)]

    @explained
    def deploy(self, release: Release, site_dir: Path) -> Deployment:
        return retrying(partial(self._deploy_once, release, site_dir))

    def preview(self, deployment: Deployment) -> Endpoint:
        found = self._require(deployment)
        if not found.url:
            raise Refused(
                f"deployment {deployment} has no `url`, so it cannot be verified before it goes live",
                f"make the commands of [deploy] print {_SHAPE}",
            )
        if self._settings.preview:
            retrying(lambda: self._run("preview", DEPLOYMENT_ID=found.id))
        return self.endpoint(found.url)

    def switch(self, to: Deployment, *, rollback: bool) -> None:
        self._require(to)
        # The command may leave a job to finish in the background, so it is tethered until `current` agrees.
        with ExitStack() as tethers:
            self._run_switch(to, rollback, tethers)
            deadline = time.monotonic() + self._config.cutover.patience
            while not self._is_live(to):
                if time.monotonic() > deadline:
                    raise Transient(f"[deploy] switch succeeded, but `current` does not name {to} yet")
                time.sleep(_POLL_SECONDS)

    def _run_switch(self, to: Deployment, rollback: bool, tethers: ExitStack) -> None:
        attempts = 0

        def attempt() -> None:
            nonlocal attempts
            attempts += 1
            with ExitStack() as this_attempt:
                tether = this_attempt.enter_context(tethered())
                self._run("switch", tether, DEPLOYMENT_ID=to.id, ROLLBACK=str(int(rollback)))
                tethers.push(this_attempt.pop_all())

        # Run it even if `current` names the deployment already: an earlier switch may be only half done.
        try:
            retrying(attempt)
        except Refused as error:
            if attempts == 1 and not self._is_live(to):
                raise
            raise Transient(f"the switch may have happened, but {error.cause}", error.remedy) from error

    def prune(self, keep: Collection[str], good: Sequence[str] = ()) -> None:
        if self._settings.prune:
            live = self.current()
            kept = " ".join(sorted({*keep, *good[:_GOOD_ONES_KEPT], *([live.id] if live else [])}))
            retrying(lambda: self._run("prune", KEEP=kept))

    def _deploy_once(self, release: Release, site_dir: Path) -> Deployment:
        if found := self.find(release.id):
            return found
        failure: RunnerError = Refused(
            f"[deploy] deploy succeeded, but `find` does not find release {release.id}",
            "make `deploy` record $RELEASE_ID where `find` looks, and wait until the deployment is ready",
        )
        with tempfile.TemporaryDirectory(prefix="release-runner-") as bundle:
            write_bundle(release, site_dir, Path(bundle))
            try:
                self._run("deploy", RELEASE_ID=release.id, BUNDLE=bundle)
            except (Refused, Transient) as error:
                failure = error
        if found := self.find(release.id):
            return found
        raise failure

    def _is_live(self, deployment: Deployment) -> bool:
        try:
            live = self.current()
        except Refused as error:
            raise Transient(f"the switch may have happened, but {error.cause}", error.remedy) from error
        return live is not None and live.id == deployment.id

    def _afresh(self, deployment: Deployment) -> Deployment | None:
        if self._settings.deployments:
            return next((each for each in self.deployments() if each.id == deployment.id), None)
        if deployment.release:
            found = self.find(deployment.release)
            return found if found == deployment else None
        return deployment  # no command can look it up, so only a request shows whether it exists

    def _require(self, deployment: Deployment) -> Deployment:
        if found := self._afresh(deployment):
            return found
        raise Refused(
            f"the host no longer has deployment {deployment}",
            "release its inputs again, or choose another deployment",
        )

    def _read_one(self, name: str, **values: str) -> Deployment | None:
        shape: TypeAdapter[_Printed | None] = TypeAdapter(_Printed | None)
        printed = self._read(name, shape, f"null or {_SHAPE}", **values)
        return printed.deployment() if printed else None

    def _read(self, name: str, shape: TypeAdapter[T], wanted: str, **values: str) -> T:
        finished = retrying(lambda: self._run(name, **values))
        try:
            return shape.validate_python(json.loads(finished.stdout))
        except ValidationError as error:
            problem = "; ".join(
                f"{'.'.join(map(str, each['loc'])) or 'the value'}: {each['msg']}"
                for each in error.errors()[:3]
            )
        except (ValueError, RecursionError):
            problem = "not one JSON document"
        raise Refused(
            f"[deploy] {name} printed something unusable ({one_line(problem)}): {finished.describe()}",
            f"make it print {wanted} on stdout, and all else on stderr",
        )

    def _run(self, name: str, tether: Tether | None = None, /, **values: str) -> processes.Finished:
        secrets = {each: required_credential(each, "[deploy]") for each in self._settings.credentials}
        try:
            finished = processes.run(
                getattr(self._settings, name),
                cwd=self._config.folder,
                env={**processes.child_environment(), **secrets, **values},
                timeout=self._settings.timeout,
                # A switch is never cut short, nor are the reads that prepare and settle it.
                stoppable=name in ("deploy", "prune"),
                tether=tether,
            )
        except processes.TimedOut as error:
            raise Transient(f"[deploy] {name}: {error.cause}", error.remedy) from error
        if finished.exit_code == _TEMPORARY_FAILURE:
            raise Transient(f"[deploy] {name}: {finished.describe()}")
        if finished.exit_code:
            raise Refused(
                f"[deploy] {name}: {finished.describe()}", "correct what it reports; then start again"
            )
        return finished
