"""`inspect`: the site checks alone, for any folder."""

from pathlib import Path
from typing import Annotated

import typer

from runner.cli.common import AsJson, BaseOption, PublicUrl, RulesOption
from runner.system import console
from runner.system.errors import VerificationFailed, raise_all
from runner.system.text import count, some


def inspect(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The built site.", show_default=False)],
    base: BaseOption = None,
    url: PublicUrl = None,
    rules: RulesOption = None,
    as_json: AsJson = False,
) -> None:
    """Check a built site for what it makes worse.

    Exits 6 if a finding blocks or needs a person. Without `--base`, only a missing script or
    stylesheet does.
    """
    from runner.checks.findings import warning_lines
    from runner.checks.site.verdict import remedy_for
    from runner.run.folder_and_base import opened_with_base

    with opened_with_base(folder, base, url, rules) as site:
        verdict = site.verdict()
    concerns = verdict.concerns()
    unread = (f"NOT COMPARED ({why}): {some(paths)}" for why, paths in site.unread.items())
    notes = [*concerns.evidence, *unread, *site.notes]
    if as_json:
        facts = {"pages": site.inspection.pages, "blocked": bool(concerns.blocks), "notes": notes}
        console.set_json(
            {**facts, "needs_person": bool(concerns.needs_person), "findings": verdict.to_json()}
        )
    else:
        console.say("\n".join([*warning_lines(concerns), *notes]))
    where = "" if rules else ". Then name that file with --rules"
    raise_all(VerificationFailed(error.cause, error.remedy + where) for error in concerns.blocks)
    if waiting := [one.finding for one in verdict.judged if one.level == "person"]:
        # No gate follows, at which a person could see them.
        raise VerificationFailed(
            f"{count(len(waiting), 'finding needs', 'findings need')} a person",
            remedy_for(waiting[0], is_alone=len(waiting) == 1) + where,
        )
