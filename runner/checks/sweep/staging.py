"""Promotion: whether a staging site serves the same site files, byte for byte.

A release ID also hashes media URLs and redirects, which differ between staging and production. So the marker
cannot show that the files are the same. They are read from staging and hashed, and the marker only shows that
one release was live there throughout.
"""

from collections.abc import Generator
from contextlib import closing
from itertools import islice
from urllib.parse import unquote

from runner.checks.sweep.comparing import Expected
from runner.checks.sweep.exchange import LOCKED_OUT, TEXT, HttpRequest, symptom_of
from runner.checks.sweep.expectations import Expectations
from runner.checks.sweep.findings import UrlOutcome
from runner.checks.sweep.judge import MARKER_BYTES, release_named_by
from runner.checks.sweep.scope import dropped_files
from runner.checks.sweep.site_client import SiteClient
from runner.release.deployment import Endpoint
from runner.release.release import Release
from runner.release.routing.router import encode_path
from runner.release.settings.verify import VerifyConfig
from runner.system import console
from runner.system.errors import Refused, Transient
from runner.system.text import count, listed

_MOST_SHOWN = 5


def require_live_on_staging(
    release: Release, base: Release | None, staging: Endpoint, settings: VerifyConfig, rate: float = 0
) -> None:
    """Every file must be there with these bytes, and every file that the release drops must be gone."""
    server, expectations = SiteClient(staging, settings, rate=rate), Expectations(release)
    before = _live_release(server, expectations.marker)
    with closing(_differences(server, expectations, base)) as found:
        differences = list(islice(found, _MOST_SHOWN))
    if _live_release(server, expectations.marker) != before:
        raise Transient(f"another release went live on {staging.url} while it was being read")
    if differences:
        raise Refused(
            f"these site files are not live on {staging.url}, which serves release {before}. "
            f"The first differences:{listed(sorted(differences))}",
            "release the same build or archive to staging first, then start again",
        )


def _live_release(server: SiteClient, marker: str) -> str:
    url = server.site.url + marker
    [(_, reply)] = server.fetch({marker: HttpRequest(url, MARKER_BYTES, TEXT, fresh=True)}, at_once=1)
    if reply.unknown:
        raise Transient(f"staging could not be read: {url} {reply.fault}")
    if symptom_of(reply) in LOCKED_OUT:
        raise Refused(f"{url} {reply.in_words}", server.remedy(reply))
    if found := release_named_by(reply):
        return found
    raise Refused(
        f"no release is live on {server.site.url}: {url} {reply.in_words}",
        "release to staging with release-runner first, or correct `staging_url`",
    )


def _differences(server: SiteClient, new: Expectations, base: Release | None) -> Generator[str, None, None]:
    files = new.release.site
    wanted = {encode_path(path): Expected(200, *files[name]) for path, name in new.pages.items()}
    dropped = {
        check.target: Expected(200, *check.file)
        for check in (dropped_files(Expectations(base), new) if base else ())
        # After a move with a redirect, the old URL rightly leads to the old bytes.
        if check.file and check.name not in files and new.answer(check.target).location is None
    }
    total = len(wanted) + len(dropped)
    with console.progress(f"reading {count(total, 'file')} from staging", total) as advance:
        # Staging's own redirects are followed, since a host may prefer /a to /a.html.
        for target, reply, fault in server.compare(wanted | dropped, follows=True):
            advance(1)
            if fault and fault.outcome is UrlOutcome.UNKNOWN:
                raise Transient(f"staging could not be read: {server.site.url}{target} {fault.cause}")
            if target in dropped and not fault:
                yield f"{unquote(target)} is still there, and this release drops it"
            elif target in wanted and fault:
                is_whole = reply.status == 200 and not reply.fault
                yield f"{unquote(target)} {'has other bytes' if is_whole else reply.in_words}"
