"""Which assets of earlier releases stay served, so that a tab opened before a switch can load its chunks.

Each release passes on what it kept, so the base alone says what all recent releases dropped, and when.
"""

from fnmatch import fnmatchcase

from runner.release.files.hashed_names import is_hashed_asset
from runner.release.release import KeptAsset, Mapping, Release, digest, folders_of
from runner.release.routing.router import STATIC, Router, Why, page_paths
from runner.release.routing.rules import group_count
from runner.system.text import count, has_undecoded_bytes, size, some

_DAY_SECONDS = 86_400


def choose(
    release: Release, base: Release | None, *, days: float, base_went_live: float | None, now: float
) -> dict[str, KeptAsset]:
    """The assets that `base` serves and `release` lacks, and that were dropped less than `days` ago."""
    if base is None or not days or _layout(base) != _layout(release):
        return {}
    dropped = {name: KeptAsset(*file) for name, file in base.site.items() if name not in release.site}
    for name, asset in base.kept.items():
        dropped_at = asset.dropped_at or int(base_went_live or now)
        if name not in release.site and now - dropped_at < days * _DAY_SECONDS:
            dropped[name] = asset._replace(dropped_at=dropped_at)
    wanted = {
        name: asset.file
        for name, asset in dropped.items()
        if is_hashed_asset(name) and not is_withdrawn(name, release) and not has_undecoded_bytes(name)
    }
    if not wanted:
        return {}
    router, folders = Router(release), {folder for name in release.site for folder in folders_of(name)}
    # Of prebuilt output, this leaves out the files of functions.
    paths = page_paths(Release(wanted, serving=release.serving))
    return {
        name: dropped[name]
        for path, name in sorted(paths.items())
        if _is_free(path, router) and name not in folders and release.site.keys().isdisjoint(folders_of(name))
    }


def is_withdrawn(name: str, release: Release) -> bool:
    """A pattern may give the file's name in the site or its URL's path, and may name a folder above it."""
    own = name.removeprefix(STATIC) if release.serving.prebuilt else name
    spellings = {name, own, f"{release.serving.base}/{own}".lstrip("/")}
    spellings |= {folder for each in spellings for folder in folders_of(each)}
    # Bundlers put brackets in names, as in [slug]-1a2b3c4d.js, so only * and ? are special.
    patterns = [pattern.strip("/").replace("[", "[[]") for pattern in release.withdrawn]
    return any(fnmatchcase(each, pattern) for each in spellings for pattern in patterns)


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


def _layout(release: Release) -> tuple[bool, str]:
    return release.serving.prebuilt, release.serving.base


def _is_free(path: str, router: Router) -> bool:
    """Whether an asset may stay served: not if a rule would hide it, names it or says that it is gone."""
    answer = router.answer(path)
    if isinstance(answer.rule, Mapping) or answer.rule is None:
        return answer.why in (Why.MISSING, Why.FALLBACK)
    return not answer.rule.force and answer.status != 410 and group_count(answer.rule.pattern) > 0
