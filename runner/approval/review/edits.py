"""From two versions of a page or a file to its edits, in a time that no content can blow up."""

import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import zip_longest
from operator import attrgetter
from typing import NamedTuple

import tinycss2
from rapidfuzz.distance import LCSseq, Postfix, Prefix
from tinycss2.ast import CurlyBracketsBlock, LiteralToken, Node

from runner.approval.review.pages import Parts, SiteAddress, joined, runs_code, spelled
from runner.release.changes import comparison as kinds
from runner.release.changes.comparison import Edit
from runner.release.files.css import css_tokens

# Compares CSS rule by rule, since a minified stylesheet is one line with few words to hold on to.

_LONGEST_NESTING = 200  # characters. Every rule repeats them, so they must be few


class StyleRule(NamedTuple):
    within: str  # the rules around it, as in "@media print » "
    selector: str  # empty for statements such as @import
    declarations: tuple[str, ...]

    def __str__(self) -> str:
        body = "; ".join(self.declarations)
        return f"{self.within}{self.selector} {{ {body} }}" if self.selector else self.within + body


def read_rules(css: str) -> list[StyleRule]:
    """In order. Only comments and spacing are left out, so even what is no valid CSS is compared."""
    return list(_rules(css_tokens(css), "", ""))


def _rules(tokens: Sequence[Node], within: str, selector: str) -> Iterator[StyleRule]:
    inside = f"{within}{selector} » "[-_LONGEST_NESTING:] if selector else within
    declarations: list[str] = []
    pending: list[Node] = []
    has_nested = False
    for token in tokens:
        if isinstance(token, CurlyBracketsBlock):
            yield from [StyleRule(within, selector, tuple(declarations))] if declarations else []
            yield from _rules(token.content, inside, _text(pending) or "{}")
            declarations, pending, has_nested = [], [], True
        elif isinstance(token, LiteralToken) and token.value == ";":
            declarations += _declaration(pending)
            pending = []
        else:
            pending.append(token)
    declarations += _declaration(pending)
    if declarations or (selector and not has_nested) or len(selector) > _LONGEST_NESTING:
        yield StyleRule(within, selector, tuple(declarations))


def _declaration(tokens: list[Node]) -> list[str]:
    """One or none, spelled the same with or without a space after its name."""
    name, colon, value = _text(tokens).partition(":")
    return [f"{name.rstrip()}{colon}{value.lstrip()}"] if name or colon else []


def _text(tokens: list[Node]) -> str:
    return " ".join(tinycss2.serialize(tokens).split())


# Pages and other text are compared passage by passage, and then word by word.

# Aligning two lists takes a bit of memory, and as much time, for each pair of their items.
_MOST_PAIRS = 200_000_000
_LONGEST_BY_WORDS = 2_000_000  # characters
_CONTEXT, _LEAST_CONTEXT = 40, 8  # characters
_FEW_PIECES = 4
_LIKENESS_READ, _LEAST_LIKENESS = 500, 0.7  # characters, and the share of them that is the same
_BRIDGED_TOKENS = 3  # two edits with only a space, a word and a space between them read better as one
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese
_TOKEN = re.compile(rf"(?>(?:\\x[0-9a-f]{{2}}|[^\W{_UNSPACED}])+)|.", re.DOTALL)
_BY_WORDS = (
    *(kinds.TEXT, kinds.TITLE, kinds.DESCRIPTION, kinds.LINK_PREVIEW),
    *(kinds.INLINE_SCRIPT, kinds.DATA, kinds.CODE),
)
# Signs that a rule is the same as before, the surest first.
_SAME_RULE = (
    attrgetter("within", "selector", "declarations"),
    attrgetter("within", "selector"),
    attrgetter("within", "declarations"),
)


class Span(NamedTuple):
    old: slice
    new: slice


def differing(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Span]:
    """Where two lists differ. If they are too long to align, all between their common ends differs."""
    start = Prefix.similarity(old, new)
    end = Postfix.similarity(old[start:], new[start:])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    is_alignable = len(old) * len(new) <= _MOST_PAIRS
    matches = LCSseq.editops(old, new).as_matching_blocks() if is_alignable else [(len(old), len(new), 0)]
    spans, old_at, new_at = [], 0, 0
    for old_match, new_match, length in matches:
        if old_match > old_at or new_match > new_at:
            spans.append(
                Span(slice(start + old_at, start + old_match), slice(start + new_at, start + new_match))
            )
        old_at, new_at = old_match + length, new_match + length
    return spans


def passages(old: Parts, new: Parts, site: SiteAddress, old_path: str, new_path: str) -> Iterator[Edit]:
    """Each whole value or stretch of text that differs. `by_words` narrows one down."""
    for kind in sorted({*old, *new}):
        olds, news = old.get(kind, []), new.get(kind, [])
        if kind == kinds.TEXT:
            yield from _text_passages(olds, news) if olds != news else ()
        elif old_path != new_path:  # the same relative address leads elsewhere now
            yield from _values(
                kind,
                [spelled(kind, value, site, old_path) for value in olds],
                [spelled(kind, value, site, new_path) for value in news],
            )
        elif olds != news:
            for span in differing(olds, news):
                yield from _values(
                    kind,
                    [spelled(kind, value, site, old_path) for value in olds[span.old]],
                    [spelled(kind, value, site, new_path) for value in news[span.new]],
                )


def _values(kind: str, olds: list[str], news: list[str]) -> Iterator[Edit]:
    for span in differing(olds, news):
        gone, come = olds[span.old], news[span.new]
        pairs = list(zip_longest(gone, come, fillvalue=""))
        if kind == kinds.LINK and len(gone) != len(come):  # none of them took the place of another
            pairs = [*((link, "") for link in gone), *(("", link) for link in come)]
        for removed, added in filter(any, pairs):  # an empty value says as much as none
            is_script = kind == kinds.LINK and runs_code(added)
            yield Edit(kinds.INLINE_SCRIPT if is_script else kind, removed, added)


def _text_passages(olds: list[str], news: list[str]) -> Iterator[Edit]:
    for span in (part for whole in differing(olds, news) for part in _piece_by_piece(whole, olds, news)):
        removed, added = joined(olds[span.old]), joined(news[span.new])
        if removed != added:
            before = _neighbours(news[max(span.new.start - 2, 0) : span.new.start])
            after = _neighbours(news[span.new.stop : span.new.stop + 2])
            yield Edit(kinds.TEXT, removed, added, before, after)


def _neighbours(pieces: list[str]) -> str:
    """They are mostly other items of a list or a menu, which would read as one sentence if run together."""
    return " · ".join(filter(None, (joined([piece]) for piece in pieces)))


def _piece_by_piece(span: Span, olds: list[str], news: list[str]) -> Iterator[Span]:
    """An edit of the last paragraph and a new or changed footer below it are two edits."""
    old, new = span.old.start, span.new.start
    is_parallel = span.old.stop - old == span.new.stop - new <= _FEW_PIECES
    while old < span.old.stop and new < span.new.stop and (is_parallel or _are_alike(olds[old], news[new])):
        yield Span(slice(old, old + 1), slice(new, new + 1))
        old, new = old + 1, new + 1
    yield Span(slice(old, span.old.stop), slice(new, span.new.stop))


def _are_alike(old: str, new: str) -> bool:
    return LCSseq.normalized_similarity(old[:_LIKENESS_READ], new[:_LIKENESS_READ]) > _LEAST_LIKENESS


def by_words(passage: Edit) -> Iterator[Edit]:
    """Only the words that changed, with a few on either side."""
    kind, old, new, before, after = passage
    if kind not in _BY_WORDS:
        yield from _style_edits(old, new) if kind == kinds.STYLE else [passage]
        return
    for edit in _word_edits(kind, old, new):
        start, end = edit.before, edit.after
        if len(start) + len(end) < _LEAST_CONTEXT:  # such as a price in a cell of its own
            start, end = f"{before} {start}".lstrip(), f"{end} {after}".rstrip()
        yield edit._replace(before=_end_of(start), after=_start_of(end))


@lru_cache(maxsize=256)  # a footer is the same on every page
def _word_edits(kind: str, old: str, new: str) -> tuple[Edit, ...]:
    if not (old and new) or kinds.WITHHELD in (old, new) or len(old) + len(new) > _LONGEST_BY_WORDS:
        return (Edit(kind, old, new),)
    olds, news = _TOKEN.findall(old), _TOKEN.findall(new)
    spans: list[Span] = []
    for span in differing(olds, news):
        if spans and span.new.start - spans[-1].new.stop <= _BRIDGED_TOKENS:
            last = spans.pop()
            span = Span(slice(last.old.start, span.old.stop), slice(last.new.start, span.new.stop))
        spans.append(span)
    return tuple(
        Edit(
            kind,
            "".join(olds[span.old]),
            "".join(news[span.new]),
            "".join(news[max(span.new.start - _CONTEXT - 1, 0) : span.new.start]),
            "".join(news[span.new.stop : span.new.stop + _CONTEXT + 1]),
        )
        for span in spans
    )


@lru_cache(maxsize=16)  # many pages have the same <style>
def _style_edits(old: str, new: str) -> tuple[Edit, ...]:
    if kinds.WITHHELD not in (old, new) and len(old) + len(new) <= _LONGEST_BY_WORDS:
        with suppress(RecursionError):
            return tuple(_rule_edits(read_rules(old), read_rules(new)))
    return (Edit(kinds.STYLE, old, new),)


def _rule_edits(olds: list[StyleRule], news: list[StyleRule], likeness: int = 0) -> Iterator[Edit]:
    """Pairs the rules off in order, which matters in CSS. One that moved is shown as removed and added."""
    if likeness == len(_SAME_RULE):
        yield from (Edit(kinds.STYLE, str(rule), "") for rule in olds)
        yield from (Edit(kinds.STYLE, "", str(rule)) for rule in news)
        return
    key, old_at, new_at = _SAME_RULE[likeness], 0, 0
    ends = Span(slice(len(olds), None), slice(len(news), None))
    for span in (*differing(list(map(key, olds)), list(map(key, news))), ends):
        pairs = zip(olds[old_at : span.old.start], news[new_at : span.new.start], strict=True)
        yield from (_edit_of_rule(old, new) for old, new in pairs if old != new)
        yield from _rule_edits(olds[span.old], news[span.new], likeness + 1)
        old_at, new_at = span.old.stop, span.new.stop


def _edit_of_rule(old: StyleRule, new: StyleRule) -> Edit:
    if old.selector != new.selector:
        return Edit(kinds.STYLE, old.selector, new.selector, new.within, kinds.SAME_DECLARATIONS)
    spans = differing(old.declarations, new.declarations)
    removed = "; ".join(one for span in spans for one in old.declarations[span.old])
    added = "; ".join(one for span in spans for one in new.declarations[span.new])
    opening, closing = (" { ", " }") if new.selector else ("", "")
    return Edit(kinds.STYLE, removed, added, f"{new.within}{new.selector}{opening}", closing)


def _end_of(text: str) -> str:
    if len(text) <= _CONTEXT:
        return text
    partial_word, space, words = text[-_CONTEXT:].partition(" ")
    return "…" + (words or partial_word + space)


def _start_of(text: str) -> str:
    if len(text) <= _CONTEXT:
        return text
    words, space, partial_word = text[:_CONTEXT].rpartition(" ")
    return (words or space + partial_word) + "…"
