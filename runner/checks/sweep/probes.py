"""Small questions around a switch: which release answers, and whether a site answers as it once did."""

import time
from collections.abc import Sequence
from typing import Any

from runner.checks.sweep import urls
from runner.checks.sweep.access import Keys
from runner.checks.sweep.chains import location_of, usable
from runner.checks.sweep.client import Client
from runner.checks.sweep.exchange import PEEK, REDIRECTS, TEXT, Conversation, Reply, Request, relayed
from runner.checks.sweep.files import EXCESS_BYTES
from runner.checks.sweep.findings import Check, Fault, Finding, Kind, Outcome
from runner.checks.sweep.judge import MARKER_BYTES, release_named_by
from runner.checks.sweep.remedies import for_server
from runner.checks.sweep.report import Report
from runner.checks.sweep.symptoms import LOCKED_OUT, Symptom, symptom_of
from runner.checks.sweep.triage import CONFIRM_AFTER_SECONDS
from runner.release.deployment import Endpoint
from runner.release.routing.router import encode_path
from runner.release.settings.verify import VerifyConfig
from runner.system import console, stopping
from runner.system.errors import Transient
from runner.system.formats import newer_format

FORMAT = 1
_AGREEING_ANSWERS = 5
_BETWEEN_ANSWERS_SECONDS = 0.02
_LONGEST_POLL_SECONDS = 1
_QUIET_SECONDS = 2
_PROBE_SECONDS = 5
_PROBE_WAITS = (0, 0.2, 0.8)


def is_answering(endpoint: Endpoint, settings: VerifyConfig) -> bool:
    """Whether the server is up now. Any reply but 502, 503 and 504 counts, a 404 or a challenge too."""
    reply = first_reply(endpoint, settings)
    return bool(reply.status) and symptom_of(reply) is not Symptom.DOWN


def _remedy(reply: Reply, endpoint: Endpoint, settings: VerifyConfig) -> str:
    symptom = symptom_of(reply)
    return for_server(symptom, endpoint.url, Keys(settings, [endpoint])) if symptom else ""


def first_reply(endpoint: Endpoint, settings: VerifyConfig, target: str = "") -> Reply:
    """Ask for one URL, or the home page, and again briefly, so that one lost packet decides nothing."""

    def ask() -> Conversation[Reply]:
        url = urls.Site(endpoint.url).absolute(target or encode_path(endpoint.base + "/"))
        for wait in _PROBE_WAITS:
            reply = yield Request(url, MARKER_BYTES, PEEK, patient=False, fresh=True, wait=wait)
            if not reply.unknown and reply.status < 500:
                break
        return reply

    brief = settings.model_copy(update={"timeout": min(settings.timeout, _PROBE_SECONDS), "patience": 0})
    [reply] = Client(brief, [endpoint]).run([ask()], at_once=1)
    return reply


def await_marker(endpoint: Endpoint, release_id: str | None, settings: VerifyConfig, timeout: float) -> bool:
    """Wait until the marker names that release, or with None until there is no marker.

    Old workers and old edges go on answering for a while, so it takes several answers in a row, each
    on a connection of its own. A certificate or a password that keeps the runner out ends the wait at once.
    """
    started, pause, announced = time.monotonic(), _BETWEEN_ANSWERS_SECONDS, False
    brief = settings.model_copy(update={"timeout": max(1, min(settings.timeout, int(timeout)))})
    client = Client(brief, [endpoint])
    while True:
        [dissent] = client.run([_dissent(endpoint, release_id)], at_once=1)
        if dissent is None:
            return True
        waited = time.monotonic() - started
        if waited >= timeout or symptom_of(dissent) in LOCKED_OUT:
            return False
        if waited >= _QUIET_SECONDS and not announced:
            announced = True
            console.warn(
                f"waiting up to {timeout:.0f} s for {endpoint.url} to serve {release_id or 'the old site'}"
            )
        stopping.sleep(min(pause, timeout - waited))
        pause = min(pause * 2, _LONGEST_POLL_SECONDS)


def _dissent(endpoint: Endpoint, release_id: str | None) -> Conversation[Reply | None]:
    """The first reply that does not name the release, if there is one."""
    url = urls.Site(endpoint.url).url + endpoint.marker_path
    request = Request(url, MARKER_BYTES, TEXT, patient=False, fresh=True)
    for _ in range(_AGREEING_ANSWERS):
        reply = yield request
        if reply.fault or reply.status >= 500 or release_named_by(reply) != release_id:
            return reply
        request = request._replace(wait=_BETWEEN_ANSWERS_SECONDS)
    return None


def record_responses(endpoint: Endpoint, paths: Sequence[str], settings: VerifyConfig) -> dict[str, Any]:
    """What a site answers for these decoded paths, as far as two readings agree."""
    site = urls.Site(endpoint.url)
    readings = dict(Client(settings, [endpoint]).run(_read_twice(site, path) for path in set(paths)))
    if readings and all(first.fault for first, _ in readings.values()):
        reply = readings[min(readings)][0]
        remedy = _remedy(reply, endpoint, settings) or "check `live_url` and the site, then start again"
        raise Transient(f"{endpoint.url} {reply.fault}", remedy)
    responses = {}
    for path, replies in sorted(readings.items()):
        if not any(reply.fault for reply in replies):
            first, second = (_response(site, site.url + encode_path(path), reply) for reply in replies)
            if first["status"] == second["status"]:
                responses[path] = {name: value for name, value in first.items() if second.get(name) == value}
    return {"format": FORMAT, "site": site.url, "responses": responses}


def _read_twice(site: urls.Site, path: str) -> Conversation[tuple[str, tuple[Reply, Reply]]]:
    request = Request(site.url + encode_path(path), EXCESS_BYTES)
    first = yield request
    return path, (first, first if first.fault else (yield request))


def _response(site: urls.Site, url: str, reply: Reply) -> dict[str, Any]:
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
    if recorded["format"] > FORMAT:
        raise newer_format("the record of the base's responses", recorded["format"], FORMAT)
    site = urls.Site(endpoint.url, recorded["site"])
    allowed = urls.Patterns(entry.path for entry in settings.allow)
    rewritten = urls.Patterns(settings.rewritten)
    report = Report(settings, Keys(settings, [endpoint]))

    def compare(path: str, expected: dict[str, Any]) -> Conversation[Finding | None]:
        check = Check(Kind.RECORDED, encode_path(path))
        finding = yield from _compare(site, check, expected, rewritten)
        if finding and allowed.matching(check.target):
            return finding._replace(outcome=Outcome.ALLOWED)
        if finding and finding.outcome is Outcome.FAILED:
            return (
                yield from relayed(_compare(site, check, expected, rewritten), [], wait=CONFIRM_AFTER_SECONDS)
            )
        return finding

    for finding in Client(settings, [endpoint]).run(compare(*item) for item in recorded["responses"].items()):
        report.counts[Kind.RECORDED] += 1
        report.findings += [finding] if finding else []
    return report


def _compare(
    site: urls.Site, check: Check, expected: dict[str, Any], rewritten: urls.Patterns
) -> Conversation[Finding | None]:
    url = site.url + check.target
    try:
        reply = usable((yield Request(url, EXCESS_BYTES)))
        found = _response(site, url, reply)
        if found["status"] != expected["status"]:
            raise Fault(f"answers {found['status']}, not {expected['status']}", symptom=symptom_of(reply))
        if "location" in expected and found["location"] != expected["location"]:
            raise Fault("leads elsewhere", f"to {found['location']}, not {expected['location']}")
        is_exact = "sha256" in expected and not rewritten.matching(check.target, reply.type)
        if is_exact and found.get("sha256") != expected["sha256"]:
            symptom = Symptom.OTHER_HTML if reply.type.startswith("text/html") else Symptom.NONE
            raise Fault("has other bytes", f"live gave SHA-256 {expected['sha256'][:12]}", symptom=symptom)
    except Fault as fault:
        return fault.finding(check, site)
    return None
