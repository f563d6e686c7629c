"""Compares a release with its base, in words."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from urllib.parse import unquote

from runner.approval.review import files
from runner.approval.review.moves import Outlines, find_moves, most_like_a_post, name_of
from runner.approval.review.pages import Outline, SiteAddress
from runner.approval.review.reading import OTHER_CHARSET, FileCopy, Job, Text, Version, work_on
from runner.approval.review.rules import RULE_FILES, rule_edits, rule_file_edits
from runner.approval.review.workers import LONGEST_EDIT, Tally, Workers
from runner.release import difference
from runner.release.changes.comparison import (
    CODE,
    FORWARDING,
    HEADER_RULE,
    IMAGE,
    LARGEST_CODE,
    MAY_BE_OLD,
    REDIRECT,
    TEXT,
    TITLE,
    UNDECODED,
    Blocks,
    Change,
    Comparison,
    Edit,
    NewPage,
    PageMove,
)
from runner.release.files.content_types import is_page
from runner.release.files.file_reader import Files
from runner.release.release import Release
from runner.release.routing.router import Router, Why

_ROOM_FOR_NEW_TEXT = 2_000_000  # characters, shared by the new pages
_SHORTEST_NEW_TEXT = 60
_LARGEST_FORWARDING_PAGE = 2000
_MOST_CODE_EDITS = 200
_MOST_READ_WITHOUT_A_BASE = 500
_NEIGHBOURS, _MOST_NEIGHBOURS = 3, 60
_MOST_PAGES_OF_A_POST, _MOST_COPIES_OF_A_POST = 20, 10  # lists and tag pages repeat its start


def compare(
    old: Release | None,
    read_old: Files,
    new: Release,
    read_new: Files,
    *,
    live_url: str,
    blocks: Blocks,
    type_on_live: Callable[[str], str] | None = None,
) -> Comparison:
    """With no `old`, everything is new. A file that cannot be read is listed, and raises nothing.

    `type_on_live` gives the Content-Type of a path. It is asked only if some text could not be decoded.
    """

    def compared(live_type: str) -> Comparison:
        base = Version(old or Release(site={}), read_old, "the base's copy", live_type)
        now = Version(new, read_new, "the new copy", live_type)
        return _Comparer(base, now, SiteAddress(live_url), blocks).comparison()

    found = compared("")
    undecoded = [one for one in found.changes if one.edit.kind == UNDECODED or "\ufffd" in "".join(one.edit)]
    paths = [path for change in undecoded for path in change.places]
    live_type = type_on_live(paths[0]) if type_on_live and paths else ""
    return compared(live_type) if OTHER_CHARSET.search(live_type) else found


class _Comparer:
    def __init__(self, old: Version, new: Version, site: SiteAddress, blocks: Blocks) -> None:
        self._old, self._new = old, new
        self._differences = difference.compare(old.release, new.release)
        self._bundles = files.renamed_bundles(self._differences.site)
        self._workers = Workers(site, blocks, files.renaming(self._bundles))
        self._router = Router(new.release)
        self._tally = Tally()
        self._not_compared: defaultdict[str, list[str]] = defaultdict(list)
        self._root = new.release.serving.public_folder

    def comparison(self) -> Comparison:
        added, changed, dropped = (list(filter(is_page, names)) for names in self._differences.site)
        # A page that now only forwards its visitors has gone, and a new one stands in its place.
        forwarding = self._turned_into_forwarding(changed)
        changed = [name for name in changed if name not in forwarding]
        added, dropped = [*added, *forwarding], [*dropped, *forwarding]
        unread = 0 if self._old.release.site else max(len(added) - _MOST_READ_WITHOUT_A_BASE, 0)
        if unread:  # with nothing to compare them with, the pages nearest the top stand for the rest
            added = sorted(added, key=lambda name: name.count("/"))[:-unread]
        new_pages = self._outlines(self._new, added, skip=True)
        gone_pages = self._outlines(self._old, dropped)

        old_names = {self._old.path(name): name for name in dropped}
        new_names = {self._new.path(name): name for name in added}
        answers = {path: self._answer(path, new_pages) for path in old_names}
        moves = find_moves(gone_pages, new_pages, {path: target for path, (_, target) in answers.items()})
        pairs = [(name, name) for name in changed]
        pairs += [(old_names[old], new_names[new]) for old, new in moves.items()]

        self._compare_rules()
        arrived = set(moves.values())
        fresh = {path: page for path, page in new_pages.items() if path not in arrived}
        markup_only = self._compare_pages(pairs, fresh)
        self._compare_code()
        self._add_what_new_pages_run(fresh, gone_pages, new_names)
        for kind, places in self._tally.left_out.items():
            self._not_compared[f"too many edits to list ({kind})"] += places

        posts = {path: page for path, page in fresh.items() if not page.forwards_to}
        changes = self._tally.changes()
        return Comparison(
            title=self._title(posts, arrived or _most_edited(changes)),
            changed_pages=len(changed),
            changes=changes,
            new_pages=tuple(_new_pages(posts, self._new.path(self._root + "index.html"))),
            unread_new_pages=unread,
            moves=tuple(PageMove(old, new, answers[old][0]) for old, new in moves.items()),
            gone_pages=tuple(PageMove(path, "", answers[path][0]) for path in old_names if path not in moves),
            files=files.listing(
                self._differences.site.but_for(self._new.release.kept), self._differences.media, self._bundles
            ),
            markup_only=markup_only,
            not_compared=self._not_compared,
        )

    def _outlines(self, version: Version, names: Sequence[str], *, skip: bool = False) -> dict[str, Outline]:
        """By path. With `skip`, a page that cannot be read is listed as not compared."""
        longest = max(min(_ROOM_FOR_NEW_TEXT // (len(names) or 1), LONGEST_EDIT), _SHORTEST_NEW_TEXT)
        jobs = [(FileCopy(version, name),) for name in names]
        work = partial(self._workers.outlines, longest)
        shared: dict[Edit, Edit] = {}  # most pages run the same scripts, and one copy will do
        return {
            job[0].path: page._replace(additions=[shared.setdefault(edit, edit) for edit in page.additions])
            for job, page in work_on(jobs, work, self._skip if skip else lambda job, why: None)
        }

    def _skip(self, job: Job, why: str) -> None:
        self._not_compared[why].append(job[-1].path)

    def _turned_into_forwarding(self, changed: list[str]) -> dict[str, None]:
        small = [name for name in changed if self._new.size(name) <= _LARGEST_FORWARDING_PAGE]
        suspects = [name for name in small if _may_forward(self._new, name) > _may_forward(self._old, name)]
        olds, news = (self._outlines(version, suspects) for version in (self._old, self._new))
        return dict.fromkeys(
            name
            for name in suspects
            if (new := news.get(self._new.path(name))) and new.forwards_to
            if (old := olds.get(self._old.path(name))) and not old.forwards_to
        )

    def _answer(self, path: str, new_pages: Outlines) -> tuple[str, str]:
        """What the path of a page that has gone gives now, in words, and where that leads."""
        answer = self._router.answer(path)
        if answer.location:
            target = self._workers.site.resolve(answer.location, path)
            return f"{answer.status} to {answer.location}", unquote(target)
        if (page := new_pages.get(path)) and page.forwards_to:
            return f"a page that forwards to {page.forwards_to}", unquote(page.forwards_to)
        if answer.why is Why.MISSING:
            return "", ""
        return (f"{answer.status} with {answer.file}" if answer.file else str(answer.status)), ""

    def _compare_rules(self) -> None:
        edits = list(rule_edits(self._old.release, self._new.release))
        for file, kind in RULE_FILES.items():
            name, copies = self._root + file, []
            if self._old.release.site.get(name) == self._new.release.site.get(name):
                continue
            for version in (self._old, self._new):
                job = [(FileCopy(version, name),)] if name in version.release.site else []
                copies.append(b"".join(data for _, data in work_on(job, _bytes, self._skip)))
            edits += rule_file_edits(kind, *copies)
        self._tally.add("", *self._workers.edits([edits]))

    def _compare_pages(self, pairs: list[tuple[str, str]], fresh: Outlines) -> tuple[str, ...]:
        """Returns the pages in which nothing was found."""
        jobs = [(FileCopy(self._old, old), FileCopy(self._new, new)) for old, new in pairs]
        markup_only, unread = [], []

        def skip(job: Job, why: str) -> None:
            self._skip(job, why)
            unread.append(job[1].name)

        titles = {path: {page.heading, page.title} - {""} for path, page in fresh.items()}
        for (old, new), edits in work_on(jobs, partial(self._workers.page_edits, titles), skip):
            self._tally.add(new.path, edits)
            if not edits and old.name == new.name:
                markup_only.append(new.path)
        # With nothing to compare a page with, any script or form on it may be new.
        for path, page in self._outlines(self._new, unread).items():
            self._tally.add(
                path, (edit._replace(before=MAY_BE_OLD) for edit in page.additions if edit.kind != IMAGE)
            )
        return tuple(markup_only)

    def _compare_code(self) -> None:
        names = {name: name for name in self._differences.site.changed} | self._bundles
        hosts_rules = "config.json" if self._root else None
        jobs = [
            (FileCopy(self._old, old), FileCopy(self._new, new))
            for old, new in sorted(names.items())
            if files.is_code(new) or new == hosts_rules
            if max(self._old.size(old), self._new.size(new)) <= LARGEST_CODE
        ]
        for (_, new), edits in work_on(jobs, self._workers.code_edits, self._skip):
            if new.name == hosts_rules:
                edits = [edit._replace(kind=HEADER_RULE) for edit in edits]
            elif len(edits) > _MOST_CODE_EDITS and edits[0].kind == CODE:  # a minifier has renamed everything
                edits = [Edit(CODE, "", "", f"{len(edits):,} edits, which are too many to read")]
            self._tally.add(new.path, edits)

    def _add_what_new_pages_run(self, fresh: Outlines, gone: Outlines, names: dict[str, str]) -> None:
        """On a new page, leave out the scripts, forms and links that similar pages of the base have too."""
        neighbours = _neighbours([names[path] for path in fresh], self._old.release)
        known = {
            edit
            for page in [*self._outlines(self._old, neighbours).values(), *gone.values()]
            for edit in page.additions
        }
        for path, page in fresh.items():
            edits = [edit for edit in page.additions if edit not in known]
            if len(fresh) > _MOST_PAGES_OF_A_POST:  # the list of new files is enough then
                edits = [edit for edit in edits if edit.kind != IMAGE]
            if page.forwards_to.startswith("/") and self._workers.site.owns(page.forwards_to):
                edits = [edit for edit in edits if edit.kind != FORWARDING]
                edits += [] if path in gone else [Edit(REDIRECT, "", f"forwards to {page.forwards_to}")]
            self._tally.add(path, edits)

    def _title(self, posts: Outlines, edited: set[str]) -> str:
        home_name = self._root + "index.html"
        home_path = self._new.path(home_name)
        if home_path in posts or len(posts) > _MOST_PAGES_OF_A_POST:
            posts = {}
        if len(edited) > _MOST_PAGES_OF_A_POST:
            edited = set()
        names = [
            name for name in self._new.release.site if name == home_name or self._new.path(name) in edited
        ]
        pages = self._outlines(self._new, list(filter(is_page, names)))
        home = pages.get(home_path)
        for about in (posts, pages):
            if named := {path: page for path, page in about.items() if page.title or page.heading}:
                return name_of(named[most_like_a_post(named)], home)
        return ""


def _may_forward(version: Version, name: str) -> bool:
    return b"refresh" in (version.files.on_disk(name) or b"").lower()


def _most_edited(changes: Sequence[Change]) -> set[str]:
    """The pages with the edits that the fewest others share. `changes` come rarest first."""
    edits = [change for change in changes if change.edit.kind in (TEXT, TITLE)]
    if not edits or edits[0].pages > _MOST_COPIES_OF_A_POST:
        return set()
    return {place for change in edits if change.pages == edits[0].pages for place in change.places}


def _bytes(batch: Iterable[tuple[Text, ...]]) -> list[bytes]:
    return [text.data for (text,) in batch]


def _new_pages(posts: Outlines, home: str) -> Iterable[NewPage]:
    """The post comes before the pages that list it. A new site starts with its home page."""
    first = home if home in posts or not posts else most_like_a_post(posts)
    for path in sorted(posts, key=lambda path: (path != first, path)):
        yield NewPage(path, name_of(posts[path], None), posts[path].words, posts[path].text)


def _neighbours(new_names: list[str], old: Release) -> list[str]:
    """A few pages of the base in the same section as a new page, or as deep, or else at the top."""

    def places(name: str) -> list[tuple[str, int]]:
        return [(name.partition("/")[0], name.count("/")), ("", name.count("/")), ("", 0)]

    wanted = {place: _NEIGHBOURS for name in new_names for place in places(name)}
    found = []
    for name in filter(is_page, old.site if wanted else ()):
        if place := next((place for place in places(name)[:2] if wanted.get(place)), None):
            wanted[place] -= 1
            found.append(name)
    return found[:_MOST_NEIGHBOURS]
