"""Remembers which files had no finding, so that a release scans only what is new to the rules.

Files are known by name and SHA-256, never by their times.
"""

import hashlib
import secrets
from collections.abc import Sequence
from pathlib import Path

from runner.checks.guard.findings import Leak
from runner.checks.guard.rules import BUILT_IN, GuardRule
from runner.checks.guard.scanner import ScannedFile
from runner.release.files import content_types
from runner.release.release import folders_of
from runner.system.cache import Cache, digest_of_code

_ENTRY = "clean"
_DIGEST_BYTES = 16


class CleanFiles:
    def __init__(self, cache: Cache, rules: Sequence[GuardRule], sources: Sequence[ScannedFile]) -> None:
        self._cache = cache
        entry = cache.get(_ENTRY) or secrets.token_bytes(_DIGEST_BYTES)
        self._salt, *known = (entry[at : at + _DIGEST_BYTES] for at in range(0, len(entry), _DIGEST_BYTES))
        self._known = set(known)
        key = _key(rules, self._salt)
        self._sources = {_digest(key, source): source for source in sources}

    def unknown(self) -> list[ScannedFile]:
        """The files that have to be scanned."""
        return sorted(source for digest, source in self._sources.items() if digest not in self._known)

    def remember(self, findings: Sequence[Leak]) -> None:
        """A file with any finding is scanned every time, so exceptions and warnings are judged afresh."""
        named = {finding.path for finding in findings}
        clean = {
            digest
            for digest, source in self._sources.items()
            if digest in self._known or not _is_named(source.name, named)
        }
        if clean != self._known:
            self._cache.put(_ENTRY, self._salt + b"".join(clean))


def _is_named(name: str, named: set[str]) -> bool:
    """A finding may name a folder, such as .git."""
    return bool(named) and not named.isdisjoint([name, *folders_of(name)])


def _key(rules: Sequence[GuardRule], salt: bytes) -> bytes:
    """Another rule, secret or version of the guard gives another key."""
    code = digest_of_code([*Path(__file__).parent.glob("*.py"), Path(content_types.__file__)])
    described = repr([(rule.kind, rule.regex) for rule in rules]).encode()
    if any(rule.is_secret and rule not in BUILT_IN for rule in rules):  # that must be slow to guess
        return hashlib.scrypt(code + described, salt=salt, n=1 << 13, r=8, p=1)
    return hashlib.sha256(salt + code + described).digest()


def _digest(key: bytes, source: ScannedFile) -> bytes:
    file = f"{source.name}\0{source.sha256}\0{source.read}"
    return hashlib.sha256(key + file.encode()).digest()[:_DIGEST_BYTES]
