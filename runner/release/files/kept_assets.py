"""Which assets of earlier releases stay served, so that a tab opened before a switch can load its chunks.

Each release passes on what it kept, so the base alone says what all recent releases dropped, and when.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection

from runner.release.files.content_types import is_page
from runner.release.files.hashed_names import is_hashed_asset, without_hash
from runner.release.release import File, KeptAsset, Release, digest, folders_of
from runner.release.routing.router import Router, Why
from runner.release.routing.rules import group_count
from runner.system.globs import glob_matcher
from runner.system.text import count, has_undecoded_bytes, size, some

_DAY_SECONDS = 86_400
_KEPT_KINDS = re.compile(r"\.(?:[cm]?js|css|wasm|woff2?|[ot]tf|eot)(?:\.gz|\.br)?$")
_SCRIPT = re.compile(r"\.[cm]?js(?P<compressed>\.gz|\.br)?$")
_MOST_SEARCHED_PAGES = 100


def choose(
    release: Release, base: Release | None, *, days: float, base_went_live: float | None, now: float
) -> dict[str, KeptAsset]:
    """The assets that `base` serves and `release` replaces, unless they were replaced `days` ago."""
    if base is None or not days or _layout(base) != _layout(release):
        return {}

    def dropped(name: str) -> KeptAsset:
        if asset := base.kept.get(name):
            return asset._replace(dropped_at=asset.dropped_at or int(base_went_live or now))
        return KeptAsset(*base.site[name])

    assets = {name: dropped(name) for name in replaced_assets(release, base, base.kept)}
    return {name: one for name, one in assets.items() if now - (one.dropped_at or now) < days * _DAY_SECONDS}


def replaced_assets(release: Release, other: Release, older: Collection[str] = ()) -> list[str]:
    """The files of `other`, and the `older` ones, that may be served beside `release`.

    Only code and fonts may, and only if `release` has a successor: a file of that name with another hash.
    So the chunk of a deleted page goes with it. `naming_no_dropped_page` sees to other scripts that quote it.
    """
    gone = (other.site.keys() - release.site.keys()) | {name for name in older if name not in release.site}
    if not any(map(_KEPT_KINDS.search, gone)):
        return []
    before, after = (
        Counter(map(without_hash, filter(is_hashed_asset, one.site))) for one in (other, release)
    )
    drops_a_page = bool(_dropped_pages(release, other))

    def has_successor(name: str) -> bool:
        plain = without_hash(name)
        # Where several files differ by their hashes alone, any one may be the deleted page's.
        may_hold_a_deleted_page = drops_a_page and before[plain] > 1
        return after[plain] >= max(before[plain], 1) and not may_hold_a_deleted_page

    wanted = {
        name: File("", 0)
        for name in gone
        if _KEPT_KINDS.search(name)
        and has_successor(name)
        and not (is_withdrawn(name, release) or has_undecoded_bytes(name))
    }
    if not wanted:
        return []
    router, folders = Router(release), {folder for name in release.site for folder in folders_of(name)}
    # This leaves out the files of functions.
    paths = Release(wanted, serving=release.serving).page_paths
    return [
        name
        for path, name in sorted(paths.items())
        if _is_free(path, router) and name not in folders and release.site.keys().isdisjoint(folders_of(name))
    ]


def naming_no_dropped_page(
    assets: Collection[str], release: Release, other: Release, read: Callable[[str], bytes | None]
) -> list[str]:
    """Leaves out each script that may quote a page which `other` has and `release` drops.

    A search index or a list of posts holds a page's text beside its address, and has a successor.
    """
    slugs = {_slug(name) for name in _dropped_pages(release, other)}

    def may_quote(name: str) -> bool:
        if not (slugs and (script := _SCRIPT.search(name))):
            return False
        data = None if script["compressed"] or len(slugs) > _MOST_SEARCHED_PAGES else read(name)
        return data is None or any(slug in data for slug in slugs)

    return [name for name in assets if not may_quote(name)]


def is_withdrawn(name: str, release: Release) -> bool:
    """A pattern may give the file's name in the site or its URL's path, and may name a folder above it."""
    own = name.removeprefix(release.serving.public_folder)
    spellings = {name, own, f"{release.serving.base}/{own}".lstrip("/")}
    spellings |= {folder for each in spellings for folder in folders_of(each)}
    matchers = [glob_matcher(pattern.strip("/"), also="?") for pattern in release.withdrawn]
    return any(matches(each) for each in spellings for matches in matchers)


def evidence_lines(release: Release) -> list[str]:
    """They name no time, so they are the same whenever they are written."""
    lines = []
    if release.kept:
        total = size(sum(asset.size for asset in release.kept.values()))
        # The digest makes an approval cover the names that are not shown, and every hash.
        whole = digest({name: asset.sha256 for name, asset in release.kept.items()})[:12]
        names = f"{some(sorted(release.kept), 5)} (list {whole})"
        lines.append(f"  {count(len(release.kept), 'old asset')} kept for open tabs, {total}: {names}")
    if release.withdrawn:
        lines.append(f"  old assets withdrawn: {some(release.withdrawn, 10)}")
    return lines


def expiry_lines(release: Release, days: float) -> list[str]:
    """For every HOLD. The days count from a switch that is still to come, so there is no date to give."""
    until = f"until the first release {days:g} {'day' if days == 1 else 'days'} after their replacement"
    return [f"Kept for open tabs {until}: {count(len(release.kept), 'file')}"] if release.kept else []


def _dropped_pages(release: Release, other: Release) -> list[str]:
    return [name for name in other.site.keys() - release.site.keys() if is_page(name)]


def _slug(page: str) -> bytes:
    """The longest piece of the last part of its address that is spelled the same in every encoding."""
    last = page.rpartition(".")[0].removesuffix("/index").rpartition("/")[2]
    return max(re.split(r"[^\w-]", last, flags=re.ASCII), key=len).encode()


def _layout(release: Release) -> tuple[str, str]:
    return release.serving.public_folder, release.serving.base


def _is_free(path: str, router: Router) -> bool:
    """Whether an asset may stay served: not if a rule would hide it, names it or says that it is gone."""
    answer = router.answer(path)
    if answer.rule is None:
        return answer.why in (Why.MISSING, Why.FALLBACK)
    return not answer.rule.force and answer.status != 410 and group_count(answer.rule.pattern) > 0
