"""The work that is spread over the cores. No text leaves here that the content guard objects to."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from runner.approval.review.edits import by_words, passages
from runner.approval.review.pages import Outline, Site, read_outline, read_parts, spelled
from runner.approval.review.reading import Text
from runner.approval.review.tally import bounded
from runner.release.changes.comparison import BUNDLE, CODE, IMAGE, SCRIPT, STYLESHEET, WITHHELD, Edit

Blocks = Callable[[str], str | None]

_LONGEST_TITLE = 300


class Workers(NamedTuple):
    site: Site
    blocks: Blocks  # the content guard. The base is judged too: this release may be what removes a secret
    renamed: Callable[[str], str]  # gives a text of the base with the new names of its bundles

    def outlines(self, longest_text: int, batch: Iterable[tuple[Text, ...]]) -> list[Outline]:
        outlines = [read_outline(page.data, self.site, page.path) for (page,) in batch]
        blocked = self._blocked(
            text for page in outlines for text in (page.title, page.heading, page.text, page.forwards_to)
        )

        def kept(text: str, longest: int = _LONGEST_TITLE) -> str:
            return WITHHELD if text in blocked else text if len(text) <= longest else text[:longest] + "…"

        additions = self.edits([page.additions for page in outlines])
        return [
            page._replace(
                title=kept(page.title),
                heading=kept(page.heading),
                text=kept(page.text, longest_text),
                forwards_to=kept(page.forwards_to),
                additions=edits,
            )
            for page, edits in zip(outlines, additions, strict=True)
        ]

    def page_edits(self, batch: Iterable[tuple[Text, ...]]) -> list[list[Edit]]:
        found = []
        for old, new in batch:
            parts = read_parts(old.data, self.site), read_parts(new.data, self.site)
            found.append([self._marked(one) for one in passages(*parts, self.site, old.path, new.path)])
        return self.edits(found)

    def code_edits(self, batch: Iterable[tuple[Text, ...]]) -> list[list[Edit]]:
        found = []
        for pair in batch:
            old, new = (spelled(CODE, text.data.decode(errors="replace"), self.site, "") for text in pair)
            old = self.renamed(old)
            found.append([Edit(CODE, old, new)] if old != new else [])
        return self.edits(found)

    def edits(self, pages: list[list[Edit]]) -> list[list[Edit]]:
        """Passages are judged whole and only then cut into words, since half a secret would pass."""
        distinct = dict.fromkeys(passage for page in pages for passage in page)
        blocked = self._blocked(text for passage in distinct for text in passage[1:])
        narrowed = {}
        for passage in distinct:
            screened = Edit(passage.kind, *(WITHHELD if text in blocked else text for text in passage[1:]))
            narrowed[passage] = [Edit(*map(bounded, edit)) for edit in by_words(screened)]
        return [[edit for passage in page for edit in narrowed[passage]] for page in pages]

    def _marked(self, edit: Edit) -> Edit:
        is_renamed = edit.kind in (SCRIPT, STYLESHEET, IMAGE) and self.renamed(edit.removed) == edit.added
        return edit._replace(kind=BUNDLE) if is_renamed else edit

    def _blocked(self, texts: Iterable[str]) -> set[str]:
        """Nearly always none is, and then one question does for all."""
        distinct = dict.fromkeys(texts)
        return {text for text in distinct if self.blocks(text)} if self.blocks("\n".join(distinct)) else set()
