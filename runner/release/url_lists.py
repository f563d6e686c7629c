"""Keep lists: plain text, CSV, sitemaps and sitemap indexes, each of them gzipped or not."""

import csv
import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from runner.release import sitemaps
from runner.release.urls import ABSOLUTE, site_name, split_url
from runner.system import console
from runner.system.errors import BadInput, RunnerError, collect, raise_all
from runner.system.text import one_line

_MOST_ERRORS = 50
_URL_CELL = re.compile(r'(?:^|([,;\t]))[ "]*(?:/|https?://)', re.IGNORECASE)
_URL_HEADING = re.compile(
    r"(old|source|from|original|top|landing|full)?[ _-]*(url|uri|page|path|address|loc|location|link)?s?",
    re.IGNORECASE,
)
_WRITE_A_URL = "write a path that starts with /, or a full URL; # starts a comment"


class _Entry(NamedTuple):
    line: int
    text: str


def read_keep(paths: Sequence[Path], live_url: str) -> list[str]:
    """The request targets (path and query, as written) that the files list, sorted and distinct."""
    reader = _KeepListReader(live_url)
    for path in paths:
        reader.read(path)
    raise_all(reader.errors)
    return sorted(reader.targets)


class _KeepListReader:
    def __init__(self, live_url: str) -> None:
        self.targets: set[str] = set()
        self.errors: list[RunnerError] = []
        self._live = site_name(live_url)
        self._seen: set[Path] = set()

    def read(self, path: Path, depth: int = 1) -> None:
        if path in self._seen:
            return
        self._seen.add(path)
        with collect(self.errors):
            is_index, entries = _entries(path)
            if not entries and depth == 1:
                raise BadInput(f"{path}:1: it lists no URL", f"{_WRITE_A_URL}; or take it out of `keep`")
            if is_index:
                self._read_children(path, entries, depth)
            else:
                self._add(path, entries)

    def _read_children(self, index: Path, entries: list[_Entry], depth: int) -> None:
        if depth == sitemaps.MAX_NESTING or len(self._seen) + len(entries) > sitemaps.MAX_FILES:
            raise BadInput(
                f"{index}:1: the sitemaps pass the limit of {sitemaps.MAX_NESTING} levels"
                f" or {sitemaps.MAX_FILES:,} files",
                "join them into fewer files",
            )
        for line, url in entries:
            if child := _saved_copy(index.parent, url):
                self.read(child, depth + 1)
            else:
                cause = f"the sitemap {one_line(url)} is not beside this index"
                self._refuse(index, line, cause, f"save it under its own name in {index.parent}")

    def _add(self, path: Path, entries: list[_Entry]) -> None:
        origins: dict[str, int] = {}
        for line, text in entries:
            if ABSOLUTE.match(text):
                origin, target = split_url(text)
                origins.setdefault(origin, line)
                self.targets.add(target)
            elif text.startswith("/"):
                self.targets.add(text.partition("#")[0])
            else:
                self._refuse(path, line, f"'{one_line(text[:200])}' is not a URL", _WRITE_A_URL)
        self._check_hosts(path, origins)
        if len(self.targets) > sitemaps.MAX_URLS:
            raise BadInput(f"{path}:1: the lists pass the limit of {sitemaps.MAX_URLS:,} URLs", "list fewer")

    def _check_hosts(self, path: Path, origins: dict[str, int]) -> None:
        """A list wholly of one other host is the site at an old domain. A mix could mean anything."""
        first_lines: dict[str, int] = {}
        for origin, line in origins.items():
            try:
                first_lines.setdefault(site_name(origin), line)
            except ValueError:
                self._refuse(path, line, f"'{one_line(origin)}' is not a valid host", _WRITE_A_URL)
        for name, line in first_lines.items():
            if name == self._live:
                continue
            if len(first_lines) == 1:
                console.warn(f"{path}: its URLs are on {name}; their paths are checked on {self._live}")
            else:
                self._refuse(
                    path,
                    line,
                    f"{one_line(name)} is not the live site, and the file lists {len(first_lines):,} hosts",
                    "remove that host's URLs; if it is an old domain of this site, give it a file of its own",
                )

    def _refuse(self, path: Path, line: int, cause: str, remedy: str) -> None:
        if len(self.errors) >= _MOST_ERRORS:
            raise BadInput(f"{path}:{line}: too many errors to read on", "correct those above")
        self.errors.append(BadInput(f"{path}:{line}: {cause}", remedy))


def _saved_copy(folder: Path, url: str) -> Path | None:
    """The file that holds an index's child: under its path or its name, gzipped or not."""
    target = split_url(url)[1] if ABSOLUTE.match(url) else url
    parts = [part for part in unquote(target).split("/") if part not in ("", ".", "..")]
    for start in range(len(parts)):
        name = "/".join(parts[start:])
        for spelling in (name, name.removesuffix(".gz"), name + ".gz"):
            if os.path.isfile(folder / spelling):
                return folder / spelling
    return None


def _entries(path: Path) -> tuple[bool, list[_Entry]]:
    try:
        with path.open("rb") as file:
            data = sitemaps.unpack(file.read(sitemaps.MAX_BYTES + 1))
        if sitemaps.is_xml(data):
            sitemap = sitemaps.parse(data)
            return sitemap.is_index, [_Entry(*entry) for entry in sitemap.urls]
        if max(data.count(b"\n"), data.count(b"\r")) > sitemaps.MAX_URLS:
            raise sitemaps.Unreadable(f"it passes the limit of {sitemaps.MAX_URLS:,} lines")
        return False, list(_listed(re.split(r"\r\n?|\n", data.decode("utf-8-sig")), path))
    except OSError as error:
        raise BadInput(
            f"{path}:1: cannot read the file: {error.strerror}", "correct `keep` under [verify]"
        ) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{path}:{line}: it is not UTF-8 text", "save it as UTF-8") from None
    except sitemaps.Unreadable as error:
        raise BadInput(f"{path}:{error.line}: {error}", "export it again, in parts if it is large") from None


def _listed(lines: list[str], path: Path) -> Iterator[_Entry]:
    """The URL column. Above the first URL stand titles and headings; a plain list has one column."""
    separator = _separator(lines, path)
    column: int | None = None
    named_column: int | None = None
    for line, cells in _rows(lines, separator):
        if column is None:
            with_urls = [at for at, cell in enumerate(cells) if _is_url(cell)]
            if not with_urls:
                if len(filled := [cell for cell in cells if cell]) == 1 and _is_mistyped_url(filled[0]):
                    yield _Entry(line, filled[0])
                headings = (at for at, cell in enumerate(cells) if cell and _URL_HEADING.fullmatch(cell))
                named_column = next(headings, None)
                continue
            column = named_column if named_column in with_urls else with_urls[0]
            assert column is not None
        yield _Entry(
            line, cells[column] if column < len(cells) and cells[column] else " ".join(cells).strip()
        )


def _rows(lines: list[str], separator: str | None) -> Iterator[tuple[int, list[str]]]:
    filled = _filled(lines)
    for number, line in filled:
        if separator is None:
            yield number, [re.split(r"\s#", line)[0].strip().strip('"')]
            continue
        # A quoted cell may run on over the next lines. Strict, or a stray quote would swallow them all.
        record = chain([line.rstrip(" ")], (more.rstrip(" ") for _, more in filled))
        try:
            row = next(csv.reader(record, delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error:
            raise sitemaps.Unreadable('a quote (") is unmatched', number) from None
        if any(cells := [cell.strip() for cell in row]):
            yield number, cells


def _filled(lines: list[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, start=1):
        if len(line) > sitemaps.MAX_URL_LENGTH:
            cause = f"the line is longer than the limit of {sitemaps.MAX_URL_LENGTH:,} characters"
            raise sitemaps.Unreadable(cause, number)
        if line.strip() and not line.lstrip().startswith("#"):
            yield number, line


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _separator(lines: list[str], path: Path) -> str | None:
    """None for a plain list, whose URLs may hold commas. A table is known by its name or its heading."""
    heading = ""
    for _, line in _filled(lines):
        if not _URL_CELL.search(line):
            heading = line
            continue
        marks = [mark for mark in "\t;," if len(_cells(line, mark)) > 1]
        if shared := [mark for mark in marks if mark in heading]:
            return max(shared, key=heading.count)
        if heading and _URL_HEADING.fullmatch(heading.strip(' "')):
            return None
        is_table = "\t" in marks or not _is_url(line.strip()) or ".csv" in path.name.lower()
        return marks[0] if marks and is_table else None
    return None


def _is_url(text: str) -> bool:
    return text.startswith("/") or bool(ABSOLUTE.match(text))


def _is_mistyped_url(text: str) -> bool:
    """Such as `about/team` or `page.html`, which must not pass for a title."""
    return " " not in text and ("/" in text or "." in text)
