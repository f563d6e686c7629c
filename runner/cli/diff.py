"""`diff`: the inputs against live, or any folder against a base, in words."""

import hashlib
from pathlib import Path
from typing import Annotated

import typer

from runner.cli.common import AsJson, BaseOption, PublicUrl, RulesOption
from runner.release.changes.comparison_text import DIFF_FILE, full_diff
from runner.release.changes.edit_text import painted
from runner.system import console, stopping, streams
from runner.system.errors import BadInput
from runner.system.pager import start_pager


def diff(
    path: Annotated[
        Path,
        typer.Argument(metavar="FILE|DIR", help="The release file, or a built site.", show_default=False),
    ],
    base: BaseOption = None,
    url: PublicUrl = None,
    rules: RulesOption = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a comment for a pull request.")] = False,
    html: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Also write the review page, with pictures.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show how the built site differs from live.

    A folder needs `--base`, and only it takes the other options.
    """
    if base:
        _diff_folder(path, base, url, rules, html, markdown=markdown, as_json=as_json)
    elif path.is_dir() or url or rules or markdown or html:
        raise BadInput(
            f"{path} has nothing to be compared with" if path.is_dir() else "these options are for a folder",
            "name the built site and its base: release-runner diff dist --base https://www.example.org",
        )
    else:
        _diff_release(path, as_json=as_json)
    streams.require_written()


def _diff_folder(
    folder: Path,
    base: str,
    url: str | None,
    rules: Path | None,
    html: Path | None,
    *,
    markdown: bool,
    as_json: bool,
) -> None:
    from runner.run.folder_and_base import opened_with_base
    from runner.run.folder_review import FolderReview

    if html and (html.is_dir() or not html.parent.is_dir()):
        raise BadInput(f"--html {html} cannot be written", "name a file in a folder that exists")
    if html and html.resolve().is_relative_to(folder.resolve()):
        raise BadInput(
            f"--html {html} lies in the site, and would ship with it", f"name a file outside {folder}"
        )
    with opened_with_base(folder, base, url, rules) as site:
        review = FolderReview(site)
        if html:
            html.write_bytes(review.page())
            html.with_name(DIFF_FILE).write_bytes(full_diff(review.comparison))  # the page links to it
    if as_json:
        concerns = review.concerns
        facts = {"blocked": bool(concerns.blocks), "needs_person": bool(concerns.needs_person)}
        told = {
            "findings": review.verdict.to_json(),
            "summary": review.lines(),
            "markdown": review.markdown(),
        }
        console.set_json({**facts, **told, **review.comparison.to_json()})
    elif markdown:
        console.say(review.markdown())
    else:
        console.say("\n".join(review.lines()), painted)


def _diff_release(file: Path, *, as_json: bool) -> None:
    from runner.release.reading import read_release
    from runner.run.input_source import opened_read_only
    from runner.run.phases.reviews import compare_with

    with opened_read_only(file) as workspace, stopping.stop_on_signals():
        release, live = read_release(workspace.config).release, workspace.target.current()
        found = compare_with(workspace, live, release)
    text = full_diff(found)
    if as_json:
        facts = {"release": release.id, "base": live and live.id, "sha256": hashlib.sha256(text).hexdigest()}
        console.set_json({**facts, **found.to_json()})
        return
    console.warn(f"Release {release.id}, compared with {live or 'nothing, since nothing is live'}")
    if pager := start_pager(text.decode().rstrip("\n"), painted):
        with stopping.stop_on_signals():  # Ctrl-C is for the pager, which still has the terminal
            pager.wait()
