"""What to do about the findings of a sweep. Each remedy is followed in a test."""

import json
from collections.abc import Sequence

from runner.checks.sweep.access import Keys
from runner.checks.sweep.exchange import Symptom
from runner.checks.sweep.findings import UrlFinding, UrlKind, UrlOutcome
from runner.release.urls import origin_of, parts_of
from runner.system.text import one_line

_ABOUT_THE_SERVER = {
    Symptom.UNTRUSTED: "if {origin} has its certificate from a private CA, name that CA's PEM file as"
    " `ca_file` under [verify]; otherwise make the server send its whole certificate chain",
    Symptom.BAD_CERTIFICATE: "give {origin} a current certificate for that name, or correct its URL",
    Symptom.DOWN: "{origin} is down: start the server or what stands behind it, or correct its URL;"
    " then try again",
    Symptom.UNREACHABLE: "check that this machine can reach {origin}, and try again;"
    " if the server is only slow, raise `timeout` under [verify]",
    Symptom.THROTTLED: "{origin} is throttling the sweep: lower `concurrency` or `max_rate` under [verify],"
    " and try again",
    Symptom.CHALLENGED: "make the firewall of {origin} skip its bot challenge for a secret header,"
    " and name that header under `headers` in a [[verify.access]] table",
    Symptom.OTHER_HTML: "if a CDN or proxy in front of {origin} rewrites HTML, turn that off, or set"
    ' `rewritten = ["text/html"]` under [verify] to check only the status and content type of pages',
    Symptom.OTHER_HEADER: "take out the setting that drops or replaces the header on {origin}. In nginx, a"
    " location with an `add_header` of its own needs `include ROOT/live/*.headers;` (in the preview server,"
    " `ROOT/preview/*.headers`), where ROOT is deploy.root. If a CDN has to replace the header,"
    " list those paths in `rewritten` under [verify]",
    Symptom.DOUBLED_HEADER: "both a header rule and the configuration of {origin} give that header:"
    " take it out of the rule, or name it as `target` in mappings.set_aside; then seal the release again",
    Symptom.SAME_VALIDATORS: "make {origin} send the ETag and Last-Modified of each file, and no fixed ones",
    Symptom.PAGE_FOR_ASSET: "take the server's own fallback, such as `try_files ... /index.html`, out of the"
    " configuration of {origin}: site.fallback already answers for pages",
}
_CACHE = "purge the cache in front of the site, or wait until it expires; then try again"


def remedy_for(findings: Sequence[UrlFinding], keys: Keys, correct: str, *, may_allow: bool) -> str:
    """One remedy for each kind of trouble. `correct` says how to mend a fault of the site itself."""
    # These cannot be allowed, and whatever fails beside them most likely has the same cause.
    basic = [one for one in findings if one.kind in (UrlKind.MARKER, UrlKind.SELF_TEST)]
    other_bytes = (one for one in findings if "other bytes" in one.cause)
    only_html_differs = all(one.symptom is Symptom.OTHER_HTML for one in other_bytes)
    first_of_each: dict[tuple[Symptom, UrlOutcome, str], UrlFinding] = {}
    for one in basic or findings:
        if one.symptom is Symptom.OTHER_HTML and not only_html_differs:
            one = one._replace(symptom=Symptom.NONE)
        first_of_each.setdefault((one.symptom, one.outcome, one.answering_origin), one)
    remedies = [_remedy(one, keys, correct, may_allow and not basic) for one in first_of_each.values()]
    return one_line("; and ".join(dict.fromkeys(remedies)))


def _remedy(finding: UrlFinding, keys: Keys, correct: str, may_allow: bool) -> str:
    if finding.outcome is UrlOutcome.STALE:
        return _CACHE
    if finding.symptom in (Symptom.PASSWORD, Symptom.FORBIDDEN):
        return _for_refusal(finding, keys, may_allow)
    if finding.symptom is Symptom.CATCH_ALL:
        return (
            "if the server is meant to answer every unknown path with one page, name that page as"
            ' site.fallback, such as `fallback = "index.html"` under [site]; otherwise make it answer 404'
        )
    if finding.symptom is Symptom.OTHER_HTML:
        return f"{for_server(finding.symptom, finding.answering_origin, keys)}; otherwise {correct}"
    if finding.symptom:
        return for_server(finding.symptom, finding.answering_origin, keys)
    if finding.outcome is UrlOutcome.UNKNOWN:
        return "try again"
    if finding.kind is UrlKind.MARKER:
        return (
            f"check that {finding.answering_origin} is the server that this release was deployed to,"
            " and that nothing else there answers for the release marker"
        )
    if not may_allow:
        return correct
    entry = f'{{ path = {json.dumps(finding.target)}, reason = "..." }}'
    return f"{correct}; or, if this is intended, add an entry such as {entry} to `allow` under [verify]"


def for_server(symptom: Symptom, url: str, keys: Keys) -> str:
    """The remedy for a trouble that concerns the whole server."""
    origin = origin_of(url)
    if symptom not in (Symptom.PASSWORD, Symptom.FORBIDDEN):
        return _ABOUT_THE_SERVER[symptom].format(origin=origin)
    if names := keys.credential_names(origin):
        return (
            f"{origin} refuses the credentials that [[verify.access]] sends it: correct {' or '.join(names)}"
        )
    table = f'a [[verify.access]] table with origin = "{origin}"'
    if symptom is Symptom.FORBIDDEN:
        return (
            f"make {origin} let this machine in, and let it read the site's files;"
            f" if it wants a secret header, name it under `headers` in {table}"
        )
    return f'add {table} and basic_auth = "SITE_AUTH", and set the variable SITE_AUTH to user:password'


def _for_refusal(finding: UrlFinding, keys: Keys, may_declare: bool) -> str:
    remedy = for_server(finding.symptom, finding.answering_origin, keys)
    if not may_declare:
        return remedy
    path = json.dumps(parts_of(finding.answering)[0])
    return f"{remedy}; or, if the URL is meant to be closed, add {path} to `protected` under [verify]"
