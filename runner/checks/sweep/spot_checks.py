"""Asks a server for paths that are in no release, to learn whether anything answers them."""

from collections.abc import Collection

from runner.checks.spot_checks import Outcome
from runner.checks.sweep.downloads import within
from runner.checks.sweep.exchange import REDIRECTS, Asker, Conversation, Request
from runner.checks.sweep.urls import Site

_MOST_REDIRECTS = 4
_LONGEST_BODY = 256 << 10
_MOST_UNANSWERED = 16


def spot_check(asker: Asker, site: Site, paths: Collection[str], *, patient: bool) -> dict[str, Outcome]:
    """A redirect to another host is the outcome, since other hosts are not contacted."""
    unanswered = 0

    def ask(path: str) -> Conversation[tuple[str, Outcome]]:
        nonlocal unanswered
        if unanswered >= _MOST_UNANSWERED:
            return path, Outcome(0, fault="was not asked, since the server does not answer")
        url = site.absolute(path)
        for _ in range(1 + _MOST_REDIRECTS):
            reply = yield Request(url, _LONGEST_BODY, patient=patient)
            unanswered = unanswered + 1 if reply.unknown and not reply.status else 0
            if reply.unknown:
                return path, Outcome(0, fault=reply.fault)
            if reply.status not in REDIRECTS or not (onward := within(site, url, reply.location)):
                break
            url = onward
        return path, Outcome(reply.status, reply.type, reply.sha256)

    return dict(asker.run(map(ask, sorted(paths))))
