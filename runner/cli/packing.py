"""`pack`: the inputs as one archive, for CI."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from runner.cli.common import AsJson, ReleaseFile
from runner.release import git
from runner.release.archives.layout import CI_URL, LONGEST_SUBJECT, ArchiveDescription
from runner.release.archives.packing import ci_run_url, write_archive
from runner.run.building import build_site
from runner.run.release_file import load_config
from runner.system import console, stopping
from runner.system.errors import BadInput


def pack(
    file: ReleaseFile,
    output: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Where to write it.", show_default="NAME.zip")
    ] = None,
    no_build: Annotated[bool, typer.Option("--no-build", help="Pack the site as it is.")] = False,
    ci_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="This CI run's page.", show_default="from CI's variables"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Build, and write an archive for `run --from`. Needs no credential."""
    config = load_config(file)
    output, ci_url = output or Path(f"{config.name}.zip"), ci_url or ci_run_url(os.environ)
    if ci_url and not re.fullmatch(CI_URL, ci_url):
        raise BadInput("the CI run's URL is not an http or https URL", "give the right one with --ci-url")
    if output.is_dir():
        raise BadInput(f"{output} is a folder", f"name a file, such as --output {output / config.name}.zip")
    with stopping.stop_on_signals():
        receipt = git.checkout(config, output.parent.resolve() / output.name)
        if config.site.build and not no_build:
            build_site(config)
        description = ArchiveDescription(
            commit=receipt.commit,
            subject=receipt.subject[:LONGEST_SUBJECT],
            dirty=receipt.dirty,
            ci_url=ci_url,
            committed_at=receipt.committed_at,
            lineage=git.lineage(config.folder),
        )
        sha256, release = write_archive(config, description, output)
    if as_json:
        console.set_json({"path": str(output), "sha256": sha256, "release": release})
    else:
        console.warn(f"packed release {release}")
        console.say(f"{sha256}  {output}")  # as sha256sum prints it
