"""The content guard: what must not become public, in a release, in any folder, or in a message."""

import difflib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from runner.checks.guard import env_files, private_files, secret_values
from runner.checks.guard.clean_files import CleanFiles
from runner.checks.guard.findings import UNREADABLE, GuardVerdict, Leak, judge
from runner.checks.guard.novelty import BaseFiles, new_against
from runner.checks.guard.reading import is_large_recording
from runner.checks.guard.rules import BUILT_IN, PREVIEW_LINK, GuardRule, operator_rule, preview_rules
from runner.checks.guard.scanner import ScannedFile, Scanner, rows_of
from runner.release.release import Release
from runner.release.settings import Config
from runner.release.settings.guard import Advisory, GuardConfig
from runner.release.untrusted import run_untrusted
from runner.system import console
from runner.system.cache import Cache
from runner.system.errors import BadInput, LeakFound, Refused, RunnerError, collect, raise_all
from runner.system.parallel import FEW_ITEMS
from runner.system.secrets import known_secrets
from runner.system.text import some

_WORTH_HYPERSCAN_BYTES = 512 << 10
_WORTH_A_FORK_BYTES = 64 << 20


class Guard:
    def __init__(self, config: Config | None) -> None:
        self._config = config
        self._settings = config.guard if config else GuardConfig()

    def scan_release(
        self,
        release: Release,
        kept_dir: Path | None = None,
        cache: Cache | None = None,
        base: BaseFiles | None = None,
    ) -> GuardVerdict:
        """Scan the sealed bytes of site and media, their names and the redirects; then run the advisories."""
        config = self._config
        assert config is not None
        vars(self).pop("_env_files", None)  # the build may have written one
        site, label = f"{config.site.dir}/", _label(config.site.dir, config.folder, "site")
        sources = [ScannedFile(site, name, label, file.sha256) for name, file in release.site.items()]
        kept = release.kept if kept_dir else {}
        sources += [ScannedFile(f"{kept_dir}/", name, label, asset.sha256) for name, asset in kept.items()]
        sizes = dict(release.site.values()) | {asset.sha256: asset.size for asset in kept.values()}
        if config.media:
            media, label = f"{config.media.dir}/", _label(config.media.dir, config.folder, "media")
            for item in release.media:
                sources.append(
                    ScannedFile(
                        media, item.path, label, item.sha256, not is_large_recording(item.path, item.size)
                    )
                )
                sizes[item.sha256] = item.size

        rules, rows = self._rules(), rows_of(release)

        def size_of(files: Sequence[ScannedFile]) -> int:
            return sum(sizes[file.sha256 or ""] for file in files)

        def is_little(files: Sequence[ScannedFile]) -> bool:
            return len(files) + len(rows) <= FEW_ITEMS and size_of(files) < _WORTH_HYPERSCAN_BYTES

        def new_among(doubtful: list[Leak]) -> list[Leak]:
            if not (base and doubtful):
                return doubtful
            return new_against(base, release, Scanner(rules, is_little=is_little(sources)), doubtful)

        clean = CleanFiles(cache, rules, sources) if cache and not is_little(sources) else None
        unknown = clean.unknown() if clean else sources
        scanner = Scanner(rules, is_little=is_little(unknown))
        findings = scanner.files(unknown, few=0 if size_of(unknown) > _WORTH_A_FORK_BYTES else FEW_ITEMS)
        if clean:
            clean.remember(findings)
        findings += scanner.closed_archives(sources)
        table = next(iter(config.mappings.file), config.file)
        shown = _label(table.parent, config.folder, "mappings") + table.name
        findings += scanner.redirects(rows, shown, _lines(table) if config.mappings.file else ())
        if release.serving.has_own_routes:  # the functions run on the host, and nobody can download them
            unserved = {name for name in release.site if not name.startswith(release.serving.public_folder)}
            findings = [one for one in findings if one.blocks or one.path not in unserved or one.line]
        verdict = self._judge(findings, new_among)
        if old := sorted({one.file for one in verdict.findings if one.blocks and one.path in release.kept}):
            verdict.errors.append(
                LeakFound(
                    f"these are not in the build, but are kept for open tabs: {some(old, 10)}",
                    "to stop serving them, list their URL paths in withdraw under [site]",
                )
            )
        for advisory in self._settings.advisory:
            _run_advisory(advisory, config, verdict)
        return verdict

    def scan_paths(self, paths: Sequence[Path]) -> tuple[GuardVerdict, int]:
        """Scan files and folders as they are now. Also says how many files that was."""
        roots = [self._config.site.dir] if self._config else []
        roots += [self._config.media.dir] if self._config and self._config.media else []
        sources, unreadable = walk(paths, roots)
        scanner = Scanner(self._rules())
        findings = [*scanner.files(sources, few=FEW_ITEMS), *scanner.closed_archives(sources)]
        findings += [scanner.unreadable(source, cause) for source, cause in unreadable]
        return self._judge(findings, list), len(sources)

    def blocks(self, text: str) -> str | None:
        """The kind of leak in an outgoing message, if any. The preview link passes: reviewers need it."""
        data = text.encode(errors="backslashreplace")
        rules = (rule for rule in self._rules() if rule.blocks and rule.kind != PREVIEW_LINK)
        return next((rule.kind for rule in rules if any(rule.values_in(data))), None)

    def _rules(self) -> list[GuardRule]:
        # Not kept: the runner learns of some credentials only when it first needs them.
        return [
            *BUILT_IN,
            *secret_values.rules_for(known_secrets().items()),
            *self._env_files[0],
            *(preview_rules(self._config) if self._config else []),
            *map(operator_rule, self._settings.patterns),
        ]

    @cached_property
    def _env_files(self) -> tuple[list[GuardRule], list[RunnerError]]:
        if self._config is None:
            return [], []
        named: env_files.Variables = []
        errors: list[RunnerError] = []
        for path in self._settings.env_files:
            with collect(errors):
                named += env_files.named_variables(path, self._config.shown(path))
        found = set(env_files.found_variables(self._config)) - set(named)
        return [*secret_values.rules_for(named), *secret_values.rules_for(found, are_guessed=True)], errors

    def _judge(self, findings: list[Leak], new_among: Callable[[list[Leak]], list[Leak]]) -> GuardVerdict:
        mistakes = list(self._unknown_kinds())
        exceptions = [one for one in self._settings.allow if self._is_kind(one.kind)]
        verdict = judge(
            findings, exceptions, {pattern.name for pattern in self._settings.patterns}, new_among
        )
        verdict.errors[:0] = [*self._env_files[1], *mistakes]
        return verdict

    @cached_property
    def _kinds(self) -> list[str]:
        own = (pattern.name for pattern in self._settings.patterns)
        return sorted(
            {
                *(rule.kind for rule in BUILT_IN),
                *private_files.KINDS,
                UNREADABLE,
                PREVIEW_LINK,
                *own,
            }
        )

    def _is_kind(self, kind: str) -> bool:
        return kind in self._kinds or kind.startswith(secret_values.KIND_PREFIX)

    def _unknown_kinds(self) -> Iterator[BadInput]:
        for index, exception in enumerate(self._settings.allow):
            if self._config and not self._is_kind(exception.kind):
                [nearest] = difflib.get_close_matches(exception.kind, self._kinds, n=1, cutoff=0)
                yield BadInput(
                    f"{self._config.place('guard', 'allow', index, 'kind')}: "
                    f"guard.allow names the unknown kind {exception.kind!r}",
                    f"give the kind as a finding spells it; the nearest is {nearest!r}",
                )


def _lines(file: Path) -> Iterator[str]:
    """Only to place a finding, which stands without them."""
    with suppress(OSError), file.open(encoding="utf-8", errors="replace") as lines:
        yield from lines


def _label(folder: Path, beside: Path, otherwise: str) -> str:
    """How messages name a folder. Evidence holds it, so it must not depend on where the project lies."""
    return (
        f"{folder.relative_to(beside)}/".removeprefix("./")
        if folder.is_relative_to(beside)
        else f"{otherwise}/"
    )


def _run_advisory(advisory: Advisory, config: Config, verdict: GuardVerdict) -> None:
    """A check of the operator's; it never blocks. Its output may vary, so only the log gets it."""
    name = f"advisory {advisory.name}"
    try:
        finished = run_untrusted(config, advisory.command, advisory.credentials, timeout=advisory.timeout)
    except Refused as error:
        console.warn(f"{name}: {error.cause}")
        verdict.warnings.append(f"{name} did not run to its end; the log says why")
        return
    if finished.exit_code == 0:
        verdict.notes.append(f"Guard {name} passed")
    else:
        console.warn(f"{name}: {finished.describe()}")
        verdict.warnings.append(f"{name} exited {finished.exit_code}; the log has its output")


# The files under the paths that `scan` is given. Links are followed, as a web server follows them.


def walk(
    paths: Sequence[Path], roots: Sequence[Path]
) -> tuple[list[ScannedFile], list[tuple[ScannedFile, str]]]:
    """The files, and what cannot be read with the cause. Under one of `roots`, names start there."""
    raise_all(
        BadInput(f"{path}: no such file or folder", "check the path; if it is a site, build it first")
        for path in paths
        if not os.path.lexists(path)
    )
    entries = [entry for path in paths for entry in _entries(_source(path, roots), frozenset())]
    return [source for source, cause in entries if not cause], [entry for entry in entries if entry[1]]


def _source(path: Path, roots: Sequence[Path]) -> ScannedFile:
    absolute = Path(os.path.abspath(path))
    if root := next((root for root in roots if absolute.is_relative_to(root)), None):
        folder = root if path.is_absolute() else Path(os.path.relpath(root))
        name = "" if absolute == root else str(absolute.relative_to(root))
    elif os.path.isdir(path) and path.name != ".git":
        folder, name = path, ""
    else:
        folder, name = path.parent, path.name
    return ScannedFile(f"{folder}/", name, f"{folder}/".removeprefix("./"))


def _entries(source: ScannedFile, above: frozenset[tuple[int, int]]) -> Iterator[tuple[ScannedFile, str]]:
    path = source.folder + source.name
    try:
        status = os.stat(path)
        names = _listing(path) if stat.S_ISDIR(status.st_mode) else None
    except OSError as error:
        yield source, error.strerror or "it cannot be read"
        return
    if names is None:
        yield source, "" if stat.S_ISREG(status.st_mode) else "it is not a regular file"
    elif (folder := (status.st_dev, status.st_ino)) not in above:
        prefix = os.path.join(source.name, "")
        for name, is_plain_file in names:
            inner = ScannedFile(source.folder, prefix + name, source.label)
            yield from [(inner, "")] if is_plain_file else _entries(inner, above | {folder})


def _listing(path: str) -> list[tuple[str, bool]]:
    """Each name, and whether it is a plain file, which then needs no call of its own."""
    with os.scandir(path) as entries:
        return sorted((entry.name, entry.is_file(follow_symlinks=False)) for entry in entries)
