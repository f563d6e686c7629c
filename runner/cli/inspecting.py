"""`inspect`: the site checks alone, for any folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from runner.cli.common import AsJson
from runner.system import console, stopping
from runner.system.errors import VerificationFailed, raise_all
from runner.system.text import count

if TYPE_CHECKING:
    from runner.checks.site.site import Build
    from runner.release.settings import Config


def inspect(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The built site.", show_default=False)],
    base: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The build that is live. Without it, most findings only warn."),
    ] = None,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="The site's public address. It is not contacted."),
    ] = None,
    rules: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Use this release file's address, redirects, levels and excuses."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check a built site for what it makes worse, such as a missing script. Exits 6 if it finds that."""
    from runner.checks.site.inspection import inspect as inspect_build
    from runner.checks.site.site import Hosts
    from runner.checks.site.verdict import Verdict, remedy_for
    from runner.release.settings.loose_folder import config_for_folder
    from runner.run.release_file import load_config
    from runner.system.cache import Cache

    given = load_config(rules) if rules else None
    config = config_for_folder(folder, url, given)
    with stopping.stop_on_signals():
        older = _build(config_for_folder(base, url, given)) if base else None
        hosts = Hosts.of(config) if url or given else Hosts()
        inspection = inspect_build(_build(config), older, hosts, Cache(None))
    verdict = Verdict(inspection, config.inspect)
    concerns = verdict.concerns()
    if as_json:
        facts = {"pages": inspection.pages, "blocked": bool(concerns.blocks), "notes": concerns.evidence}
        console.print_json(
            {**facts, "needs_person": bool(concerns.needs_person), "findings": verdict.to_json()}
        )
    else:
        lines = [
            *(f"WARNING, needs a person: {line}" for line in concerns.needs_person),
            *(f"WARNING: {line}" for line in concerns.warnings),
        ]
        console.say("\n".join([*lines, *concerns.evidence]))
    where = "" if rules else ". Then name that file with --rules"
    raise_all(VerificationFailed(error.cause, error.remedy + where) for error in concerns.blocks)
    if waiting := [one.finding for one in verdict.judged if one.level == "person"]:
        # No gate follows, at which a person could see them.
        raise VerificationFailed(
            f"{count(len(waiting), 'finding needs', 'findings need')} a person",
            remedy_for(waiting[0], is_alone=len(waiting) == 1) + where,
        )


def _build(config: "Config") -> "Build":
    from runner.checks.site.site import Build
    from runner.release.reading import read_release
    from runner.stores.contents.reader import Folder, Reader

    release = read_release(config).release
    return Build(release, Reader(release.site, [Folder(config.site.dir, release.site)]))
