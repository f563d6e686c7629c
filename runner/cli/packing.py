"""`pack`: the inputs as one archive, for CI."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from runner.cli.common import AsJson, ReleaseFile
from runner.release.archives.layout import CI_URL, LONGEST_SUBJECT, Description
from runner.release.archives.packing import ci_run_url, write_archive
from runner.release.git import checkout
from runner.release.locations import locations_of
from runner.release.reading import read_release
from runner.run import sealing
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
    """Build, and write what ships as one archive for `run --from`. Needs no credential and no server."""
    config = load_config(file)
    paths = locations_of(config.file, config.name, config.paths.state, config.paths.evidence)
    output, ci_url = output or Path(f"{config.name}.zip"), ci_url or ci_run_url(os.environ)
    if ci_url and not re.fullmatch(CI_URL, ci_url):
        raise BadInput("the CI run's URL is not an http or https URL", "give the right one with --ci-url")
    if output.is_dir():
        raise BadInput(f"{output} is a folder", f"name a file, such as --output {output / config.name}.zip")
    with stopping.stop_on_signals():
        outputs = (config.site.dir, paths.state, paths.evidence, output.parent.resolve() / output.name)
        receipt = checkout(config.folder, outputs, databases=())
        if not no_build:
            sealing.build(config, paths)
        release = read_release(config).release
        description = Description(
            commit=receipt.commit,
            subject=receipt.subject[:LONGEST_SUBJECT],
            dirty=receipt.dirty,
            ci_url=ci_url,
        )
        sha256 = write_archive(config, description, output)
    if as_json:
        console.print_json({"path": str(output), "sha256": sha256, "release": release.id})
    else:
        console.warn(f"packed release {release.id}")
        console.say(f"{sha256}  {output}")  # as sha256sum prints it
