"""Which URLs live and the candidate are both asked for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from runner.checks.sweep.expectations import Expectations
from runner.release.release import File
from runner.release.routing.router import Why, encode_path
from runner.release.urls import Patterns

_FILES_OF_A_KIND = 2
MOST_SAMPLED = 50
MOST_GUESSED = 2000
_INDEX_NAMES = ("index.html", "index.htm", "index.xhtml", "index.shtml", "index.xml", "index.php")


class Compared(NamedTuple):
    target: str
    file: File | None  # what the base has behind it, if that is known
    is_swept: bool  # the sweep of live will ask for it


class ComparedUrls:
    """Every URL when the way of serving may change. Otherwise one file stands for all the files like it."""

    def __init__(
        self,
        expectations: Expectations,
        base: Expectations | None,
        protected: Sequence[str],
        *,
        base_is_foreign: bool,
    ) -> None:
        self._expectations, self._base = expectations, base
        release = expectations.release
        self.is_whole = base is None or base_is_foreign or base.release.serving != release.serving
        pages = list(expectations.pages)
        if base is None:  # live most likely has much the same files
            self._paths = _spread(pages, MOST_GUESSED)
        elif self.is_whole:
            self._paths = pages
        else:
            self._paths = [*_of_each_kind(pages), *_of_each_kind([p for p in pages if p not in base.pages])]
        if protected and len(set(self._paths)) < len(pages):
            self._paths += _of_each_pattern(pages, protected)
        self.files = len(set(self._paths))

    def swept(self) -> set[str]:
        """The targets that the candidate's sweep asks for anyway."""
        return set(map(encode_path, self._paths))

    def __iter__(self) -> Iterator[Compared]:
        swept, given = self.swept(), set()
        for path, file in self._all():
            target = encode_path(path)
            # A rule's answer is intended by the release, and the sweep has checked it.
            if path not in given and self._expectations.router.answer(path).why is not Why.RULE:
                given.add(path)
                yield Compared(target, file, target in swept)

    def _all(self) -> Iterator[tuple[str, File | None]]:
        old_files = self._base.release.site if self._base else {}
        names = [self._expectations.pages[path] for path in self._paths]
        yield from ((path, old_files.get(name)) for path, name in zip(self._paths, names, strict=True))
        # A file that the release drops is the site check's finding, so only those that stay are compared.
        staying = [name for name in names if name in old_files or self._base is None]
        if not self._expectations.release.serving.has_own_routes:
            start = self._expectations.release.serving.base + "/"
            for name in staying:
                forms = _other_forms(name)
                # Netlify serves each file under its name in lower case too.
                forms += [form.lower() for form in forms or [name] if form != form.lower()]
                yield from ((start + form, old_files.get(name)) for form in forms)
            folders = {name[: at + 1] for name in staying for at, char in enumerate(name) if char == "/"}
            without_page = (one for one in sorted(folders) if one + "index.html" not in old_files)
            yield from ((start + folder, None) for folder in without_page if self._base)
        for row in self._base.release.mappings if self._base else ():
            if not row.is_splat and row.source not in self._expectations.pages:
                yield row.source, None


def _other_forms(name: str) -> list[str]:
    """Where web servers are commonly set up to serve a file."""
    folder, _, last = name.rpartition("/")
    if last in _INDEX_NAMES:
        return [name, f"{folder}/", folder] if folder else [name, ""]
    stem, _, extension = name.rpartition(".")
    return [name, stem, f"{stem}/"] if extension in ("html", "htm") and last != f".{extension}" else []


def _of_each_kind(paths: list[str]) -> list[str]:
    """Servers choose their settings by the top folder and the extension."""
    taken: Counter[tuple[str, str]] = Counter()
    by_extension: dict[str, str] = {}
    chosen = []
    for path in paths:
        folder, _, last = path.rpartition("/")
        extension = last.rpartition(".")[2] if "." in last else ""
        kind = folder[1:].partition("/")[0], extension
        if taken[kind] < _FILES_OF_A_KIND:
            taken[kind] += 1
            by_extension.setdefault(extension, path)
            chosen.append(path)
    return [*_spread(list(by_extension.values()), MOST_SAMPLED // 2), *_spread(chosen, MOST_SAMPLED // 2)]


def _of_each_pattern(paths: list[str], protected: Sequence[str]) -> list[str]:
    """A protected file that is open on live would otherwise fail only after the switch."""
    matched: dict[str, list[str]] = {pattern: [] for pattern in protected}
    patterns = Patterns(matched)
    for path in paths:
        for pattern in patterns.matching(encode_path(path)):
            matched[pattern].append(path)
    return [path for its_paths in matched.values() for path in _spread(its_paths, MOST_SAMPLED)]


def _spread(paths: list[str], most: int) -> list[str]:
    return paths if len(paths) <= most else [paths[step * len(paths) // most] for step in range(most)]
