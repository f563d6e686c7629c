"""The operator's own `[[checks]]`: commands that are given a URL, and pass by exiting 0."""

import shlex
from typing import Literal

from runner.machine.concerns import Concerns
from runner.release.deployment import Endpoint
from runner.release.routing.router import encode_path
from runner.release.settings import Config
from runner.release.settings.trials import CheckConfig
from runner.release.untrusted import run_untrusted
from runner.system import console, processes
from runner.system.errors import Refused, RunnerError, Transient, VerificationFailed, collect
from runner.system.secrets import mask
from runner.system.text import one_line


def check_candidate(config: Config, preview: Endpoint, release_id: str) -> Concerns:
    errors: list[RunnerError] = []
    lines = []
    for check in (check for check in config.checks if check.candidate):
        with collect(errors):
            run_check(config, check, "candidate", preview, release_id)
            console.say(f"check {check.name}: passed")
            # Not its output, which seldom gives the same bytes twice.
            lines.append(one_line(f"Check {check.name}: passed ({mask(shlex.join(check.command))})"))
    return Concerns(blocks=tuple(errors), evidence=tuple(lines))


def run_check(
    config: Config, check: CheckConfig, of: Literal["candidate", "live"], server: Endpoint, release_id: str
) -> None:
    """VerificationFailed says that the site is broken. Any other error, that the check could not tell."""
    url = server.url + encode_path(config.site.base)
    variables = {"CHECK_URL": url, "CHECK_OF": of, "LIVE_URL": config.site.url, "RELEASE_ID": release_id}
    # Apart from the others, which an error prints.
    secret = {"CHECK_AUTHORIZATION": value} if (value := server.headers.get("Authorization")) else {}
    try:
        finished = run_untrusted(
            config, check.command, check.credentials, timeout=check.timeout, variables=variables | secret
        )
    except processes.TimedOut as error:
        cause = f"the check {check.name} gave no result: {error.cause}"
        raise Refused(cause, "run it by hand to see why, or raise its `timeout`") from None
    if finished.exit_code == Transient.exit_code:
        raise Transient(f"the check {check.name} could not tell: {finished.describe()}")
    if finished.exit_code:
        by_hand = ["env", *(f"{name}={value}" for name, value in variables.items()), *check.command]
        raise VerificationFailed(
            f"the check {check.name} failed on {url}: {finished.describe()}",
            "correct the check, or correct the site and `seal` it; then start again. "
            f"To try the check, run this beside release.toml: {shlex.join(by_hand)}",
        )
