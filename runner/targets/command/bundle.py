"""What a deploy command is given: the sealed files, and the redirects in the forms that hosts read."""

import json
from pathlib import Path

from runner.release.release import Mapping, Release, marker_bytes
from runner.release.routing.router import composed_names, spelled_out
from runner.release.routing.rules import HeaderRule, Rule, regex
from runner.system import console, formats, stopping
from runner.system.files import read_sealed
from runner.targets.command.netlify_files import headers_file, redirects_file
from runner.targets.nginx import render
from runner.targets.protocol import MARKER_FILE


def write_bundle(release: Release, site_dir: Path, folder: Path) -> None:
    site = folder / "site" / release.serving.base[1:]
    with console.progress("Copying the site", len(release.site)) as advance:
        for name, file in release.site.items():
            stopping.safe_point()
            with _parent_made(site / name).open("wb") as copy:
                copy.writelines(read_sealed(site_dir / name, file.sha256))
            advance(1)
    # For hosts where the first match wins.
    rows = sorted(
        spelled_out(release.mappings), key=lambda row: (row.is_splat, -len(row.source) * row.is_splat)
    )
    http, server = render.rules(release, render.variable_prefix(release.id))
    others = {
        f"site{release.serving.base}/{MARKER_FILE}": marker_bytes(release.id),
        "release.json": _description(release, rows),
        "_redirects": redirects_file(release, rows).encode(),
        **({"_headers": headers_file(release).encode()} if release.headers else {}),
        "nginx/http.conf": render.file_of(http),
        "nginx/server.conf": render.file_of(server),
    }
    for name, data in others.items():
        _parent_made(folder / name).write_bytes(data)


def _description(release: Release, rows: list[Mapping]) -> bytes:
    description = {
        "format": formats.COMMAND_BUNDLE.version,
        "release": release.id,
        "clean_urls": release.serving.clean_urls,
        "not_found": release.serving.not_found,
        "fallback": release.serving.fallback,
        "redirects": [{"source": row.source, "target": row.target, "status": row.status} for row in rows],
        "base": release.serving.base,
        "aliases": release.serving.aliases,
        "either_slash": release.serving.either_slash,
        "composed_names": composed_names(release),
        "rules": [_with_regex(rule) for rule in release.rules],
        "headers": [_with_regex(rule) for rule in release.headers],
    }
    return json.dumps(description, indent=1).encode() + b"\n"


def _with_regex(rule: Rule | HeaderRule) -> dict[str, object]:
    return {**rule._asdict(), "pattern": regex(rule.pattern)}


def _parent_made(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
