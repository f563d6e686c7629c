"""The review of a folder against its base: as a HOLD tells it, as Markdown, and as a page."""

import re
import textwrap
from dataclasses import replace
from pathlib import Path

from runner.approval.review.comparing import compare
from runner.approval.review.page import Review, changed_images, render
from runner.checks.browser.check import check_in_browser
from runner.checks.browser.page_loads import BrowserJob
from runner.checks.findings import warning_lines
from runner.release import difference
from runner.release.changes.comparison import WITHHELD
from runner.release.changes.comparison_summary import summary
from runner.release.changes.pictures import Pictures
from runner.release.settings.trials import BrowserConfig
from runner.run.folder_and_base import FolderAndBase
from runner.system import console
from runner.system.errors import Refused, Transient

_LARGEST_COMMENT = 60_000  # bytes. GitHub takes 65,536 characters, and the Action adds a few lines
_COLUMNS = 100  # a code block does not wrap


class FolderReview:
    def __init__(self, site: FolderAndBase) -> None:
        assert site.old
        self._site, self._old, self._new = site, site.old, site.new
        self._blocks = site.blocks
        self._url = site.inspection.url or site.config.site.live_url
        ask = site.server.content_type if site.server else None
        found = compare(*self._old, *self._new, live_url=self._url, blocks=self._blocks, type_on_live=ask)
        not_compared = {why: list(paths) for why, paths in found.not_compared.items()}
        for why, paths in site.unread.items():
            not_compared.setdefault(why, []).extend(paths)
        self.comparison = replace(found, not_compared=not_compared)
        self.verdict = site.verdict()
        self.concerns = self.verdict.concerns()

    @property
    def _findings(self) -> list[str]:
        blocks = [f"BLOCKS: {error.cause}\n  Next: {error.remedy}" for error in self.concerns.blocks]
        lines = [line for text in (*blocks, *warning_lines(self.concerns)) for line in text.split("\n")]
        return [WITHHELD if self._blocks(line) else line for line in lines]  # the browser's quote URLs too

    @property
    def _results(self) -> list[str]:
        return [*self.concerns.evidence, *self._site.notes]

    def lines(self) -> list[str]:
        return [*self._findings, *summary(self.comparison), *self._results]

    def markdown(self) -> str:
        """All of the site's text is in code blocks, where nothing is a link, a mention or a command."""
        verdict = (
            "**A finding needs a person**" if self.concerns.needs_person else "No finding needs a person"
        )
        verdict = "**A finding blocks**" if self.concerns.blocks else verdict
        parts = [self._findings, summary(self.comparison), self._results]
        blocks = [_code_block(lines, _LARGEST_COMMENT // len(parts)) for lines in parts if lines]
        heading = f"### What changes on the site\n\n{verdict}."
        return "\n\n".join([heading, *blocks])

    def page(self) -> bytes:
        """What the browser finds while it takes the pictures joins `concerns`."""
        site, (old, read_old), (new, read_new) = self._site, self._old, self._new
        pictures = self._pictures()
        files = difference.compare(old, new).site
        review = Review(
            site.config.name,
            self.comparison.title or "What changes on the site",
            self.comparison,
            self._url,
            base_path=new.serving.base,
            warnings=re.split(r"\n(?! )", "\n".join(self._findings)) if self._findings else (),
            results=self._results,
            images=changed_images(files, old.site, read_old, new.site, read_new, self._blocks),
            pictures=pictures,
        )
        return render(review)

    def _pictures(self) -> Pictures | None:
        config, (old, read_old), (new, read_new) = self._site.config, self._old, self._new
        job = BrowserJob(
            settings=config.browser or BrowserConfig(),
            folder=config.folder if self._site.given else Path(),
            url=self._url,
            release=new,
            read=read_new,
            base=old,
            has_base=True,
            comparison=self.comparison,
            candidate=read_new,
            live=read_old,
            blocks=self._blocks,
        )
        try:
            found, pictures = check_in_browser(job)
        except (Refused, Transient) as error:  # the comparison stands without a browser
            console.warn(f"The page has no pictures: {error}")
            return None
        self.concerns += found
        return pictures


def _code_block(lines: list[str], most_bytes: int) -> str:
    wrapped = (
        part
        for line in lines
        for part in textwrap.wrap(line, _COLUMNS, subsequent_indent="    ", break_on_hyphens=False)
    )
    text = console.for_output("\n".join(wrapped))
    if len(data := text.encode()) > most_bytes:
        text = data[:most_bytes].rpartition(b"\n")[0].decode() + "\n(The rest is too long for a comment.)"
    # No text can end a fence that is longer than any of its own.
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}text\n{text}\n{fence}"
