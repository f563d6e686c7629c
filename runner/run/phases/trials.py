"""Whether the site works when it is used: the operator's own checks, and a real browser."""

from contextlib import suppress
from dataclasses import replace

from runner.checks import own_checks
from runner.checks.sweep.access import Keys
from runner.checks.sweep.job import Sweep
from runner.checks.sweep.triage import CONFIRM_AFTER_SECONDS
from runner.machine.concerns import Concerns
from runner.release.changes.comparison import Comparison
from runner.release.changes.comparison_text import PAGE_FILE
from runner.release.changes.pictures import PICTURES_FILE, STORED_PICTURES
from runner.release.deployment import Endpoint
from runner.release.settings import Config
from runner.release.settings.trials import CheckConfig
from runner.release.urls import origin_of
from runner.run.workspace import Workspace, input_reader
from runner.stores.seal import Seal
from runner.system import console, stopping
from runner.system.errors import Refused, Transient, VerificationFailed
from runner.system.files import write_atomic


def try_candidate(workspace: Workspace, seal: Seal, job: Sweep) -> Concerns:
    config, paths = workspace.config, workspace.paths
    found = own_checks.check_candidate(config, job.endpoint, seal.release.id)
    if config.browser is None:
        return found
    from runner.approval.review.page import Review, render
    from runner.checks.browser.check import check_in_browser
    from runner.checks.browser.page_loads import BrowserJob

    def with_secrets(endpoint: Endpoint) -> Endpoint:
        origin = Keys(config.verify, [endpoint]).origin(origin_of(endpoint.url))
        return replace(endpoint, headers=origin.headers())

    comparison = seal.comparison or Comparison()
    in_browser, pictures = check_in_browser(
        BrowserJob(
            settings=config.browser,
            folder=config.folder,
            url=job.live.url,
            release=seal.release,
            read=input_reader(config, seal.release),
            base=job.base,
            has_base=seal.base is not None,
            comparison=comparison,
            candidate=with_secrets(job.endpoint),
            live=with_secrets(job.live),
            blocks=workspace.guard.blocks,
            aliases=job.aliases,
            ca_file=config.verify.ca_file,
        )
    )
    with suppress(OSError):  # the review then says that it has no pictures
        write_atomic(paths.state / PICTURES_FILE, STORED_PICTURES.to_bytes(pictures))
        if in_browser.blocks:  # no gate will follow, to show what the browser saw
            causes, page = [error.cause for error in in_browser.blocks], paths.state / PAGE_FILE
            review = Review(
                seal.name, seal.title, comparison, job.live.url, warnings=causes, pictures=pictures
            )
            write_atomic(page, render(review._replace(base_path=seal.release.serving.base)))
            console.warn(f"What the browser saw: {page}")
    return found + in_browser


def watch_live(config: Config, live: Endpoint, release_id: str) -> VerificationFailed | None:
    """One round of the checks that are marked for the watch. A check must fail twice in a row."""

    def failure_of(check: CheckConfig) -> VerificationFailed | None:
        try:
            own_checks.run_check(config, check, "live", live, release_id)
        except VerificationFailed as failure:
            return failure
        except (Refused, Transient) as error:
            console.warn(f"{error.cause}\n  That is no reason to roll back, so the watch goes on.")
        return None

    for check in config.checks:
        if check.watch and failure_of(check):
            stopping.sleep(CONFIRM_AFTER_SECONDS)
            if failure := failure_of(check):
                return failure
    return None
