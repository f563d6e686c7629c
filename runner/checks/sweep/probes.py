"""Small questions to a server: whether it answers, with which release, and whether as it once did."""

import secrets
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from runner.checks.sweep.comparing import EXCESS_BYTES, Expected, location_of
from runner.checks.sweep.exchange import (
    LOCKED_OUT,
    PEEK,
    REDIRECTS,
    TEXT,
    Conversation,
    HttpRequest,
    Reply,
    Symptom,
    symptom_of,
)
from runner.checks.sweep.findings import Fault, UrlCheck, UrlFinding, UrlKind, UrlOutcome
from runner.checks.sweep.judge import MARKER_BYTES, release_named_by
from runner.checks.sweep.report import Report
from runner.checks.sweep.site_client import SiteClient
from runner.checks.sweep.triage import CONFIRM_AFTER_SECONDS
from runner.release import urls
from runner.release.deployment import Endpoint, Wiring
from runner.release.release import MARKER_PATH
from runner.release.routing.router import encode_path
from runner.release.settings.verify import VerifyConfig
from runner.system import console, formats, stopping
from runner.system.errors import Refused, RunnerError, Transient

_AGREEING_ANSWERS = 5
_BETWEEN_ANSWERS_SECONDS = 0.02
_LONGEST_POLL_SECONDS = 1
_QUIET_SECONDS = 2
_PROBE_SECONDS = 5
_PROBE_WAITS = (0, 0.2, 0.8)


def is_answering(endpoint: Endpoint, settings: VerifyConfig) -> bool:
    """Whether the server is up now. Any reply but a gateway's error counts, a 404 or a challenge too."""
    reply = first_reply(endpoint, settings)
    return bool(reply.status) and symptom_of(reply) is not Symptom.DOWN


def first_reply(endpoint: Endpoint, settings: VerifyConfig, target: str = "") -> Reply:
    """Ask for one URL, or the home page, and again briefly, so that one lost packet decides nothing."""

    def ask() -> Conversation[Reply]:
        url = urls.ServedSite(endpoint.url).absolute(target or encode_path(endpoint.base + "/"))
        for wait in _PROBE_WAITS:
            reply = yield HttpRequest(url, MARKER_BYTES, PEEK, patient=False, fresh=True, wait=wait)
            if not reply.unknown and reply.status < 500:
                break
        return reply

    brief = settings.model_copy(update={"timeout": min(settings.timeout, _PROBE_SECONDS), "patience": 0})
    [reply] = SiteClient(endpoint, brief).run([ask()], at_once=1)
    return reply


def try_servers(
    settings: VerifyConfig, wirings: Sequence[Wiring], others: Sequence[str]
) -> list[RunnerError]:
    """The previews must answer. The `others`, such as live, may be down: the release may be the repair."""
    errors: list[RunnerError] = []
    for wiring in wirings:
        errors += wiring.errors
        reply = _uncached_marker(Endpoint(wiring.preview_url, asked_as=wiring.asked_as), settings)
        if symptom_of(reply) in LOCKED_OUT:
            errors.append(_locked_out(wiring.preview_url, reply, settings))
        elif not reply.status and wiring.remedy_for_silence:
            cause = f"nothing answers at preview_url: {wiring.preview_url} {reply.fault}"
            errors.append(Refused(cause, wiring.remedy_for_silence))
    for origin in dict.fromkeys(urls.origin_of(url) for url in others if url.startswith("https:")):
        reply = _uncached_marker(Endpoint(origin), settings)
        if symptom_of(reply) in (Symptom.UNTRUSTED, Symptom.BAD_CERTIFICATE):
            errors.append(_locked_out(origin, reply, settings))
    return errors


def _uncached_marker(endpoint: Endpoint, settings: VerifyConfig) -> Reply:
    # With a query of its own, so that no cache keeps a 404 for the URL that the release is about to fill.
    return first_reply(endpoint, settings, f"{MARKER_PATH}?{secrets.token_hex(4)}")


def _locked_out(url: str, reply: Reply, settings: VerifyConfig) -> Refused:
    return Refused(
        f"{url} {reply.in_words}, so the release could not be verified there",
        SiteClient(Endpoint(url), settings).remedy(reply),
    )


def await_marker(
    endpoint: Endpoint,
    release_id: str | None,
    settings: VerifyConfig,
    timeout: float,
    *,
    is_settled: bool = False,
) -> bool:
    """Wait until the marker names that release, or with None until there is no marker.

    Old workers and old edges go on answering for a while, so it takes several answers in a row, each
    on a connection of its own. They are spaced out unless the server `is_settled` and agrees at once.
    A certificate or a password that keeps the runner out ends the wait at once.
    """
    started, pause, announced = time.monotonic(), _BETWEEN_ANSWERS_SECONDS, False
    brief = settings.model_copy(update={"timeout": max(1, min(settings.timeout, int(timeout)))})
    server, spacing = SiteClient(endpoint, brief), 0 if is_settled else _BETWEEN_ANSWERS_SECONDS
    while True:
        [wrong] = server.run([_first_wrong_marker(endpoint, release_id, spacing)], at_once=1)
        if wrong is None:
            return True
        waited = time.monotonic() - started
        if waited >= timeout or symptom_of(wrong) in LOCKED_OUT:
            return False
        if waited >= _QUIET_SECONDS and not announced:
            announced = True
            console.warn(
                f"waiting up to {timeout:.0f} s for {endpoint.url} to serve {release_id or 'the old site'}"
            )
        stopping.sleep(min(pause, timeout - waited))
        pause, spacing = min(pause * 2, _LONGEST_POLL_SECONDS), _BETWEEN_ANSWERS_SECONDS


def _first_wrong_marker(
    endpoint: Endpoint, release_id: str | None, spacing: float
) -> Conversation[Reply | None]:
    """The first reply that does not name the release, if there is one."""
    url = urls.ServedSite(endpoint.url).url + endpoint.marker_path
    request = HttpRequest(url, MARKER_BYTES, TEXT, patient=False, fresh=True)
    for _ in range(_AGREEING_ANSWERS):
        reply = yield request
        if reply.fault or reply.status >= 500 or release_named_by(reply) != release_id:
            return reply
        request = request._replace(wait=spacing)
    return None


def record_responses(endpoint: Endpoint, paths: Sequence[str], settings: VerifyConfig) -> dict[str, Any]:
    """What a site answers for these decoded paths, as far as two readings agree."""
    server = SiteClient(endpoint, settings)
    site = server.site
    readings = dict(server.run(_read_twice(site, path) for path in set(paths)))
    if readings and all(first.fault for first, _ in readings.values()):
        reply = readings[min(readings)][0]
        remedy = server.remedy(reply) or "check `live_url` and the site, then start again"
        raise Transient(f"{endpoint.url} {reply.fault}", remedy)
    responses = {}
    for path, replies in sorted(readings.items()):
        if not any(reply.fault for reply in replies):
            first, second = (_response(site, site.url + encode_path(path), reply) for reply in replies)
            if first["status"] == second["status"]:
                responses[path] = {name: value for name, value in first.items() if second.get(name) == value}
    return formats.BASE_RESPONSES.stamp({"site": site.url, "responses": responses})


def _read_twice(site: urls.ServedSite, path: str) -> Conversation[tuple[str, tuple[Reply, Reply]]]:
    request = HttpRequest(site.url + encode_path(path), EXCESS_BYTES)
    first = yield request
    return path, (first, first if first.fault else (yield request))


def _response(site: urls.ServedSite, url: str, reply: Reply) -> dict[str, Any]:
    """Servers write the bodies of redirects and errors themselves, often with their own name in them."""
    response: dict[str, Any] = {"status": reply.status}
    if reply.status == 200 and reply.sha256:
        response["sha256"] = reply.sha256
    if reply.status in REDIRECTS:
        try:
            response["location"] = urls.normal(site.relative(location_of(url, reply)))
        except Fault:
            response["location"] = reply.location
    return response


def compare_responses(endpoint: Endpoint, recorded: dict[str, Any], settings: VerifyConfig) -> Report:
    """Whether a server answers as `record_responses` saw the site answer."""
    formats.BASE_RESPONSES.check(recorded["format"], "the record of the base's responses")
    server = SiteClient(endpoint, settings, [recorded["site"]])
    allowed = urls.Patterns(entry.path for entry in settings.allow)
    expected = {encode_path(path): Expected(**response) for path, response in recorded["responses"].items()}

    def compare(targets: Iterable[str]) -> dict[str, UrlFinding]:
        compared = server.compare({one: expected[one] for one in targets}, rewritten=settings.rewritten)
        return {
            target: fault.finding(UrlCheck(UrlKind.RECORDED, target), server.site)
            for target, _, fault in compared
            if fault
        }

    findings = {
        target: finding._replace(outcome=UrlOutcome.ALLOWED) if allowed.matching(target) else finding
        for target, finding in compare(expected).items()
    }
    # As in a sweep of live, a failure counts only if a new connection shows it again.
    if failed := {target for target, finding in findings.items() if finding.outcome is UrlOutcome.FAILED}:
        stopping.sleep(CONFIRM_AFTER_SECONDS)
        findings = {target: findings[target] for target in findings.keys() - failed} | compare(failed)
    return Report(settings, server.keys, Counter({UrlKind.RECORDED: len(expected)}), list(findings.values()))
