"""Compares CSS rule by rule, since a minified stylesheet is one line with few words to hold on to."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import tinycss2
from tinycss2.ast import CurlyBracketsBlock, LiteralToken, Node

_LONGEST_NESTING = 200  # characters. Every rule repeats them, so they must be few


class Rule(NamedTuple):
    within: str  # the rules around it, as in "@media print » "
    selector: str  # empty for statements such as @import
    declarations: tuple[str, ...]

    def __str__(self) -> str:
        body = "; ".join(self.declarations)
        return f"{self.within}{self.selector} {{ {body} }}" if self.selector else self.within + body


def read_rules(css: str) -> list[Rule]:
    """In order. Only comments and spacing are left out, so even what is no valid CSS is compared."""
    return list(_rules(tinycss2.parse_component_value_list(css, skip_comments=True), "", ""))


def _rules(tokens: Sequence[Node], within: str, selector: str) -> Iterator[Rule]:
    inside = f"{within}{selector} » "[-_LONGEST_NESTING:] if selector else within
    declarations: list[str] = []
    pending: list[Node] = []
    has_nested = False
    for token in tokens:
        if isinstance(token, CurlyBracketsBlock):
            yield from [Rule(within, selector, tuple(declarations))] if declarations else []
            yield from _rules(token.content, inside, _text(pending) or "{}")
            declarations, pending, has_nested = [], [], True
        elif isinstance(token, LiteralToken) and token.value == ";":
            declarations += _declaration(pending)
            pending = []
        else:
            pending.append(token)
    declarations += _declaration(pending)
    if declarations or (selector and not has_nested) or len(selector) > _LONGEST_NESTING:
        yield Rule(within, selector, tuple(declarations))


def _declaration(tokens: list[Node]) -> list[str]:
    """One or none, spelled the same with or without a space after its name."""
    name, colon, value = _text(tokens).partition(":")
    return [f"{name.rstrip()}{colon}{value.lstrip()}"] if name or colon else []


def _text(tokens: list[Node]) -> str:
    return " ".join(tinycss2.serialize(tokens).split())
