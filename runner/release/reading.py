"""From release.toml to what ships."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import unquote

from runner.release import build_output
from runner.release.files.media import media_objects, site_path_mappings
from runner.release.files.output_folder import OutputFolder, check_folder
from runner.release.files.trees import Hashed, read_tree
from runner.release.notes import Notes, brief
from runner.release.redirects import with_routing
from runner.release.release import MARKER_PATH, Mapping, MediaObject, Release, Serving, StepCommands, Tree
from runner.release.routing.router import Router
from runner.release.settings import Config
from runner.system.errors import BadInput, RunnerError, collect, raise_all


@dataclass(frozen=True)
class ReleaseAndNotes:
    release: Release
    notes: list[str]  # canonical lines for HOLD-1
    whole_notes: dict[str, list[str]] = field(default_factory=dict)  # every case of each line


def read_release(config: Config, known_media: Sequence[MediaObject] = ()) -> ReleaseAndNotes:
    """Read site, media and mappings, or raise the errors of all three."""
    errors: list[RunnerError] = []
    notes = Notes()
    media: tuple[MediaObject, ...] = ()
    derived: list[Mapping] = []
    site: Tree = {}
    serving = Serving(base=config.site.base, aliases=tuple(sorted(set(config.site.aliases))))
    with collect(errors):
        site, serving = _read_site(config, serving, notes)
    with collect(errors):
        if config.media:
            hashed = _read_folder(config, "media", config.media.dir, notes, known_media)
            media = media_objects(config.media, hashed)
    with collect(errors):
        derived = site_path_mappings(config, media, notes)
    steps = tuple(StepCommands(step.name, tuple(step.command), tuple(step.check)) for step in config.steps)
    with collect(errors):
        release = with_routing(config, Release(site, media, (), serving, steps), derived, notes)
    raise_all(errors)

    _note_hidden_files(release, notes)
    _note_outdated_media_urls(config, release, notes)
    release = replace(release, withdrawn=tuple(sorted(set(config.site.withdraw))))
    return ReleaseAndNotes(release, notes.lines(), notes.whole())


def _read_folder(
    config: Config, section: str, folder: Path, notes: Notes, known: Sequence[MediaObject] = ()
) -> Hashed:
    check_folder(config, section, folder)
    unbuilt = OutputFolder(config).left_out() if section == "site" else set()
    hashed = read_tree(
        folder, config.shown(folder), with_md5=section == "media", skipped=unbuilt, known=known
    )
    for path in sorted(unbuilt):
        notes.add("Left out of the site, since the build did not write them", path)
    for path in hashed.left_out:
        notes.add(f"Left out of the {section} as clutter", path)
    for path in hashed.tree if section == "media" else ():  # the site answers to both spellings
        if not unicodedata.is_normalized("NFC", path):
            notes.add(f"Names in the {section} with decomposed accents, which a typed link will miss", path)
    return hashed


def _read_site(config: Config, serving: Serving, notes: Notes) -> tuple[Tree, Serving]:
    site = config.site
    tree = _read_folder(config, "site", site.dir, notes).tree
    if not tree:
        raise BadInput(
            f"{config.place('site', 'dir')}: the site folder {config.shown(site.dir)} holds no files",
            "build the site, or correct site.dir",
        )
    tree, serving = build_output.recognised(site.dir, tree, serving)
    serving = serving._replace(clean_urls=site.clean_urls, not_found=site.not_found, fallback=site.fallback)
    raise_all(_serving_errors(config, tree, serving))
    return tree, serving


def _serving_errors(config: Config, tree: Tree, serving: Serving) -> Iterator[BadInput]:
    root, shown = serving.public_folder, config.shown(config.site.dir)
    for key, name in (("not_found", serving.not_found), ("fallback", serving.fallback)):
        if name is not None and root + name not in tree:
            yield BadInput(
                f"{config.place('site', key)}: site.{key}: {brief(name)} is not a file of {shown / root}",
                "name a file of the built site, relative to that folder",
            )
    marker = root + MARKER_PATH[1:]
    in_the_way = {marker, os.path.dirname(marker), *([marker + ".html"] if serving.clean_urls else [])}
    for name in tree:
        if name.startswith(marker + "/") or name in in_the_way:
            yield BadInput(
                f"{shown / brief(name)}: the runner serves its own release marker at {MARKER_PATH}",
                "remove this file from the build",
            )


def _note_hidden_files(release: Release, notes: Notes) -> None:
    if release.mappings or release.rules:
        served = set(Router(release).pages.values())
        for path, name in release.page_paths.items():
            if name not in served:
                notes.add("Files that a redirect hides", path)


def _note_outdated_media_urls(config: Config, release: Release, notes: Notes) -> None:
    if config.media is None or config.media.keys != "content":
        return
    unhashed = {f"{unquote(config.media.public_url)}/{item.path}" for item in release.media}
    for row in release.mappings:
        if unquote(row.target) in unhashed:
            notes.add('Redirects to a media URL that lacks the hash of keys = "content"', row.source)
