"""Tries each server that a sweep will ask, so that a fault in the setup shows before any approval."""

import secrets
from collections.abc import Sequence

from runner.checks.sweep.access import Keys
from runner.checks.sweep.exchange import Reply
from runner.checks.sweep.probes import first_reply
from runner.checks.sweep.remedies import for_server
from runner.checks.sweep.symptoms import LOCKED_OUT, Symptom, symptom_of
from runner.checks.sweep.urls import origin_of
from runner.release.deployment import Endpoint
from runner.release.release import MARKER_PATH
from runner.release.settings.verify import VerifyConfig
from runner.release.wiring import Wiring
from runner.system.errors import Refused, RunnerError


def try_servers(
    settings: VerifyConfig, wirings: Sequence[Wiring], others: Sequence[str]
) -> list[RunnerError]:
    """The previews must answer. The `others`, such as live, may be down: the release may be the repair."""
    errors: list[RunnerError] = []
    for wiring in wirings:
        errors += wiring.errors
        reply = _ask(Endpoint(wiring.preview_url, asked_as=wiring.asked_as), settings)
        if symptom_of(reply) in LOCKED_OUT:
            errors.append(_locked_out(wiring.preview_url, reply, settings))
        elif not reply.status and wiring.remedy_for_silence:
            cause = f"nothing answers at preview_url: {wiring.preview_url} {reply.fault}"
            errors.append(Refused(cause, wiring.remedy_for_silence))
    for origin in dict.fromkeys(origin_of(url) for url in others if url.startswith("https:")):
        reply = _ask(Endpoint(origin), settings)
        if symptom_of(reply) in (Symptom.UNTRUSTED, Symptom.BAD_CERTIFICATE):
            errors.append(_locked_out(origin, reply, settings))
    return errors


def _ask(endpoint: Endpoint, settings: VerifyConfig) -> Reply:
    # With a query of its own, so that no cache keeps a 404 for the URL that the release is about to fill.
    return first_reply(endpoint, settings, f"{MARKER_PATH}?{secrets.token_hex(4)}")


def _locked_out(url: str, reply: Reply, settings: VerifyConfig) -> Refused:
    return Refused(
        f"{url} {reply.fault or f'answers {reply.status}'}, so the release could not be verified there",
        for_server(symptom_of(reply), url, Keys(settings, [])),
    )
