"""The work that is spread over the cores. No text leaves here that the content guard objects to."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from runner.approval.review.edits import by_words, passages
from runner.approval.review.pages import Outline, Site, read_outline, read_parts, spelled
from runner.approval.review.reading import Text
from runner.approval.review.tally import bounded
from runner.release.changes import comparison as kinds
from runner.release.changes.comparison import WITHHELD, Edit

Blocks = Callable[[str], str | None]

_LONGEST_TITLE, _LONGEST_MENU_ENTRY = 300, 100
_UNDECODED = "some of its bytes are no text in its charset, and may differ"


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

    def page_edits(
        self, titles: Mapping[str, set[str]], batch: Iterable[tuple[Text, ...]]
    ) -> list[list[Edit]]:
        """`titles` has what each new page is called, by its path."""
        found = []
        for old, new in batch:
            parts = read_parts(old.data, self.site), read_parts(new.data, self.site)
            edits = [self._marked(one) for one in passages(*parts, self.site, old.path, new.path)]
            if not edits and any("\ufffd" in piece for piece in parts[1][kinds.TEXT]):
                edits = [Edit(kinds.UNDECODED, "", "", _UNDECODED)]
            found.append(_with_menu_entries(edits, titles))
        return self.edits(found)

    def code_edits(self, batch: Iterable[tuple[Text, ...]]) -> list[list[Edit]]:
        found = []
        for pair in batch:
            kind = kinds.STYLE if pair[1].path.lower().endswith(".css") else kinds.CODE
            old, new = (
                spelled(kind, one.data.decode(errors="backslashreplace"), self.site, "") for one in pair
            )
            old = self.renamed(old)
            found.append([Edit(kind, old, new)] if old != new else [])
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
        is_file = edit.kind in (kinds.SCRIPT, kinds.STYLESHEET, kinds.IMAGE)
        return (
            edit._replace(kind=kinds.BUNDLE) if is_file and self.renamed(edit.removed) == edit.added else edit
        )

    def _blocked(self, texts: Iterable[str]) -> set[str]:
        """Nearly always none is, and then one question does for all."""
        distinct = dict.fromkeys(texts)
        return {text for text in distinct if self.blocks(text)} if self.blocks("\n".join(distinct)) else set()


def _with_menu_entries(edits: list[Edit], titles: Mapping[str, set[str]]) -> list[Edit]:
    """Marks the text that is just the title of a new page, to which this page now links."""
    links = [edit for edit in edits if edit.kind == kinds.LINK and edit.added in titles]
    entries = {title for link in links for title in titles[link.added]}
    # Where the link takes another's place, as under "Next", so does its title.
    longest_removed = _LONGEST_MENU_ENTRY if any(link.removed for link in links) else 0
    return [
        Edit(kinds.MENU_ENTRY, edit.removed, edit.added)
        if edit.kind == kinds.TEXT and edit.added in entries and len(edit.removed) <= longest_removed
        else edit
        for edit in edits
    ]
