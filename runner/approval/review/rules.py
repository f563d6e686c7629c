"""Edits of what holds for the whole site: redirects, header rules, robots.txt and settings."""

import json
from collections.abc import Iterator
from itertools import zip_longest

from runner.approval.review.edits import differing
from runner.release.changes.comparison import HEADER_RULE, REDIRECT, ROBOTS_FILE, SETTING, Edit
from runner.release.release import Release

# Files that a host or a crawler obeys line by line.
RULE_FILES = {"robots.txt": ROBOTS_FILE, "_headers": HEADER_RULE, "_redirects": REDIRECT}
_SETTINGS = ("clean_urls", "not_found", "fallback", "base", "aliases", "either_slash")

_Line = tuple[str, str]  # what a rule is for, and what it says


def rule_edits(old: Release, new: Release) -> Iterator[Edit]:
    olds, news = _mappings(old), _mappings(new)
    for source in sorted({*olds, *news}):
        if olds.get(source) != news.get(source):
            yield Edit(REDIRECT, olds.get(source, ""), news.get(source, ""), f"{source} ")
    yield from _line_edits(REDIRECT, _ordered_rules(old), _ordered_rules(new))
    yield from _line_edits(HEADER_RULE, _headers(old), _headers(new))
    for name in _SETTINGS if old.site else ():
        was, now = getattr(old.serving, name), getattr(new.serving, name)
        if was != now:
            yield Edit(SETTING, json.dumps(was), json.dumps(now), f"{name} = ")


def rule_file_edits(kind: str, old: bytes, new: bytes) -> Iterator[Edit]:
    return _line_edits(kind, _file_lines(kind, old), _file_lines(kind, new))


def _line_edits(kind: str, olds: list[_Line], news: list[_Line]) -> Iterator[Edit]:
    """Order matters to these rules, so one that moved is shown as removed and added."""
    for span in differing(list(map("\n".join, olds)), list(map("\n".join, news))):
        for (old_subject, removed), (subject, added) in zip_longest(
            olds[span.old], news[span.new], fillvalue=("", "")
        ):
            if old_subject == subject:
                yield Edit(kind, removed, added, subject)
            else:
                yield from [Edit(kind, removed, "", old_subject)] if removed else []
                yield from [Edit(kind, "", added, subject)] if added else []


def _mappings(release: Release) -> dict[str, str]:
    return {row.source: f"{row.status} to {row.target}" for row in release.mappings}


def _ordered_rules(release: Release) -> list[_Line]:
    return [
        (
            f"{rule.name} ",
            f"{rule.status} to {rule.target or 'no page'}" + ", unless a file is there" * (not rule.force),
        )
        for rule in release.rules
    ]


def _headers(release: Release) -> list[_Line]:
    return [
        (f"{rule.name} ", f"{name}: {value or '(not sent)'}")
        for rule in release.headers
        for name, value in rule.headers
    ]


def _file_lines(kind: str, data: bytes) -> list[_Line]:
    """A line of robots.txt is for the crawlers named above it, and one of _headers for the path above it."""
    lines: list[_Line] = []
    subject, was_heading = "", False
    for raw in data.decode("utf-8-sig", errors="replace").splitlines():
        line = " ".join(raw.split())
        if not line or line.startswith("#"):
            continue
        is_agent = kind == ROBOTS_FILE and line.lower().startswith("user-agent")
        is_heading = is_agent or (kind == HEADER_RULE and not raw[0].isspace())
        if is_heading:
            subject = f"{subject if was_heading and is_agent else ''}{line} "[-500:]
        else:
            lines.append(("" if line.lower().startswith("sitemap:") else subject, line))
        was_heading = is_heading
    return lines
