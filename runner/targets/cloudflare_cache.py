"""Purges Cloudflare's cache in front of the live site."""

from functools import partial
from urllib.parse import urlsplit

from runner.release.settings.delivery import CloudflareConfig
from runner.system.errors import Refused, RunnerError, Transient, result_or_error
from runner.system.retry import retrying
from runner.targets.rest import Json, Rest, complaint

_LONGEST_WAIT_SECONDS = 10  # the sweep of live, and so a rollback, waits for the purge


def check(config: CloudflareConfig) -> list[RunnerError]:
    """A token that may only purge can read nothing, so all that can be checked is that it is there."""
    token = result_or_error(_api(config).token)
    return [token] if isinstance(token, RunnerError) else []


def purge(config: CloudflareConfig, live_url: str) -> str:
    """Purge the whole host, and return its name. Safe to repeat.

    A purge by URL would miss the copies that are kept for each query and each Origin header.
    """
    host = urlsplit(live_url).hostname or ""
    retrying(partial(_purge, _api(config), config.zone, {"hosts": [host]}))
    return host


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
