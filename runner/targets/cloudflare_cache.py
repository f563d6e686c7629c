"""Purges Cloudflare's cache in front of the live site."""

from collections.abc import Sequence
from functools import partial
from urllib.parse import urlsplit

from runner.release.settings.delivery import CloudflareConfig
from runner.system import stopping
from runner.system.errors import Refused, RunnerError, Transient, collect
from runner.system.retry import retrying
from runner.targets.rest import Json, Rest, complaint

ITEMS_PER_CALL = 100
# An account has 1,200 API calls in five minutes, and a rollback may need its own purge at once.
MOST_URLS = 10_000
_SECONDS_PER_CALL = ITEMS_PER_CALL / 800  # the smallest plan purges 800 URLs a second
_LONGEST_WAIT_SECONDS = 10  # the sweep of live, and so a rollback, waits for the purge


def check(config: CloudflareConfig) -> list[RunnerError]:
    """A token that may only purge can read nothing, so all that can be checked is that it is there."""
    errors: list[RunnerError] = []
    with collect(errors):
        _api(config).token()
    return errors


def purge(config: CloudflareConfig, urls: Sequence[str]) -> None:
    """Purge these absolute URLs; past MOST_URLS, their whole hosts. Safe to repeat."""
    kind, items = "files", list(dict.fromkeys(urls))
    if len(items) > MOST_URLS:
        kind, items = "hosts", sorted({urlsplit(url).hostname or "" for url in items})
    api = _api(config)
    for start in range(0, len(items), ITEMS_PER_CALL):
        if start:
            stopping.sleep(_SECONDS_PER_CALL)
        retrying(partial(_purge, api, config.zone, {kind: items[start : start + ITEMS_PER_CALL]}))


def _purge(api: Rest, zone: str, body: Json) -> None:
    try:
        reply = api.send("POST", f"/zones/{zone}/purge_cache", body=body)
    except Transient as fault:
        fault.retry_after = min(fault.retry_after, _LONGEST_WAIT_SECONDS)
        raise
    if not reply.get("success"):
        raise Refused(
            f"Cloudflare did not purge zone {zone}{complaint(reply)}",
            "check that `zone` is the ID of the live site's zone, and that the token may purge it",
        )


def _api(config: CloudflareConfig) -> Rest:
    return Rest("Cloudflare", config.api, "CLOUDFLARE_API_TOKEN")
