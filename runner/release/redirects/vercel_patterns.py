"""A source of vercel.json, in the syntax of path-to-regexp 6, to a pattern."""

import re

from runner.release.notes import brief
from runner.release.redirects.addresses import BadRule, CannotHonour, decoded
from runner.release.redirects.patterns import PatternBuilder, checked
from runner.release.routing.rules import spellings

_TEXT = re.compile(r"(?>(?:\\.|[^\\:(){}*+?]++)*)", re.DOTALL)
_NAME = re.compile(r"(?::(\w+))?", re.ASCII)
_MODIFIER = re.compile(r"[*+?]?")
_BRACKET = re.compile(r"\\.|[()]", re.DOTALL)
_SEGMENT = "[^/]+?"
_ANYTHING = (".*", ".+", ".*?", ".+?")


def vercel_pattern(source: str) -> PatternBuilder:
    return _PatternReader(source).read()


class _PatternReader:
    def __init__(self, source: str) -> None:
        self._source, self._at, self._built = source, 0, PatternBuilder()

    def read(self) -> PatternBuilder:
        while True:
            text = self._take(_TEXT)[0]
            if self._at == len(self._source):
                self._built.text(_plain(text))
                return self._built
            if self._skip("{"):
                self._built.text(_plain(text))
                prefix, (name, inner), suffix = self._take(_TEXT)[0], self._parameter(), self._take(_TEXT)[0]
                if not self._skip("}"):
                    raise self._invalid()
            else:
                # A / or a dot before a parameter is optional, or repeated, together with it.
                prefix = text[-1:] if re.search(r"(?<!\\)[/.]\Z", text) else ""
                self._built.text(_plain(text.removesuffix(prefix)))
                (name, inner), suffix = self._parameter(), ""
                if not inner:
                    raise self._invalid()
            self._add(_plain(prefix), name, inner, _plain(suffix), self._take(_MODIFIER)[0])

    def _add(self, prefix: str, name: str, inner: str, suffix: str, modifier: str) -> None:
        before, after = spellings(prefix), spellings(suffix)
        if not inner:
            self._built.expression(f"(?:{before}{after}){modifier}")
        elif not modifier:
            self._built.text(prefix)
            ends_segment = not suffix and self._source[self._at : self._at + 1] in ("", "/")
            self._built.group(f"({'[^/]+' if inner == _SEGMENT and ends_segment else inner})", name)
            self._built.text(suffix)
        elif not prefix and not suffix:
            self._built.group(checked(f"({inner}){modifier}"), name)
        elif modifier == "?":
            self._built.group(f"(?:{before}({inner}){after})?", name)
        else:
            repeated = self._repeated(inner, after + before)
            self._built.group(f"(?:{before}({repeated}){after}){'?' * (modifier == '*')}", name)

    def _repeated(self, inner: str, between: str) -> str:
        if inner in _ANYTHING:
            return inner[:2]
        if between != "/" or (
            inner != _SEGMENT and re.search(r"[./]|\\[DSW]|\[\^", inner.replace("\\.", ""))
        ):
            raise CannotHonour(
                f"the source {brief(self._source)} repeats a part that can hold its own separator",
                "remove the * or + after that part",
            )
        return f"(?:{inner})(?:/(?:{inner}))*"

    def _parameter(self) -> tuple[str, str]:
        """Its name, and its expression. Both are empty where there is no parameter."""
        name = self._take(_NAME)[1] or ""
        if not self._skip("("):
            return name, _SEGMENT if name else ""
        depth = 1
        for bracket in _BRACKET.finditer(self._source, self._at):
            depth += {"(": 1, ")": -1}.get(bracket[0], 0)
            if not depth:
                inner, self._at = self._source[self._at : bracket.start()], bracket.end()
                if not inner or re.compile(checked(inner)).groups:
                    break
                return name, inner
        raise self._invalid()

    def _take(self, token: re.Pattern[str]) -> re.Match[str]:
        found = token.match(self._source, self._at)
        assert found is not None  # each can match nothing
        self._at = found.end()
        return found

    def _skip(self, char: str) -> bool:
        found = self._source.startswith(char, self._at)
        self._at += found
        return found

    def _invalid(self) -> BadRule:
        return BadRule(
            f"the source {brief(self._source)} is not a pattern that Vercel accepts",
            "write :name, :name* or (.*), and put \\\\ before a literal : ( ) { } * + or ?",
        )


def _plain(text: str) -> str:
    return decoded(re.sub(r"\\(.)", r"\1", text))
