"""Files of redirects and headers, in any of their formats, to one checked part of a release."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from runner.release.notes import Notes
from runner.release.redirects import (
    csv_file,
    headers_file,
    netlify_toml,
    nginx_map,
    redirects_file,
    vercel_json,
)
from runner.release.redirects.arranging import arrange
from runner.release.redirects.rules import RuleCollector
from runner.release.redirects.walks import check_walks
from runner.release.release import Mapping, Release
from runner.release.settings import Config
from runner.release.text_files import Limits, read_lines
from runner.system.errors import RunnerError, collect, raise_all

# A spreadsheet can save 1,048,576 rows.
LIMITS = Limits(megabytes=100, lines=1_050_000, line_length=65_000)
JSON_LIMITS = Limits(megabytes=10, lines=1_050_000, line_length=10_000_000)
REDIRECTS, HEADERS = "_redirects", "_headers"


def with_routing(config: Config, release: Release, derived: Sequence[Mapping], notes: Notes) -> Release:
    """`release`, which has its files, with the rules of every file and the rows `derived` from site_path."""
    files, unpublished = _files(config, release)
    rules, errors = RuleCollector(config, release.serving, notes), list[RunnerError]()
    for file in files:
        with collect(errors):
            _read(file, rules)
    site = (
        {name: one for name, one in release.site.items() if name not in unpublished} if unpublished else None
    )
    release = replace(release, site=release.site if site is None else site, serving=rules.serving)
    arranged = arrange(rules, release, derived)
    check_walks(arranged, rules)
    raise_all([*errors, *rules.errors()])
    return arranged.release


def _files(config: Config, release: Release) -> tuple[list[Path], list[str]]:
    """The files to read, in order, and those among them that are in the site and must not be published."""
    files = list(dict.fromkeys(config.mappings.file))
    unpublished = [name for name in release.site if name[0] == "_" and name.lower() in (REDIRECTS, HEADERS)]
    for file in (config.site.dir / name for name in unpublished):
        if file not in files:
            # Netlify tries the build's own rules before those of netlify.toml.
            files.insert(next((n for n, one in enumerate(files) if _is_toml(one)), len(files)), file)
    return files, unpublished


def _is_toml(file: Path) -> bool:
    return file.suffix.lower() == ".toml"


def _read(file: Path, rules: RuleCollector) -> None:
    rules.open(file)
    name = file.name.lower().removesuffix(".txt")
    if file.suffix.lower() == ".json":
        vercel_json.parse("".join(read_lines(file, rules.shown, JSON_LIMITS)), rules)
    elif _is_toml(file):
        netlify_toml.parse(file, rules)
    else:
        lines = read_lines(file, rules.shown, LIMITS)
        if name == REDIRECTS or file.name.lower().endswith((REDIRECTS, ".redirects")):
            redirects_file.parse(lines, rules)
        elif name == HEADERS or file.name.lower().endswith((HEADERS, ".headers")):
            headers_file.parse(lines, rules)
        else:
            (nginx_map if nginx_map.is_map(lines) else csv_file).parse(lines, rules)
    rules.close()
