"""Files that are private, or may be, for what they are: known by their names, or by how they start."""

import codecs
import re
from typing import NamedTuple

from runner.checks.guard.rules import SOURCE_MAP

ENV_FILE = "env-file"
UNOPENED_ARCHIVE = "unopened-archive"
_HIDDEN_FILE = "hidden-file"
_BACKUP = "backup-file"
_START_BYTES = 4096


class FileKind(NamedTuple):
    kind: str
    blocks: bool
    name: str = ""  # matches the last part of a path, whole and in any letter case
    start: bytes = b""  # matches at the first byte. Given both, both must match


class Named(NamedTuple):
    kind: str
    blocks: bool
    path: str  # of the file, or of the folder that makes it private


_ENV_NAME = r"\.env(?:rc|[._-].*)?|\.dev\.vars|\.flaskenv"
_SECRET_ASSIGNMENT = (
    rb"(?:(?:\#.*+|(?:export )?\w++=.*+)?\r?\n)*?"
    rb"""(?:export )?\w{0,60}(?:SECRET|PASSWORD|TOKEN|_KEY)=["']?(?=[^\s$]{0,200}\d)[\w+/.!#%-]{8}"""
)
_DER = rb"\x30(?:[\x20-\x80]|\x81[\s\S]|\x82[\s\S]{2})"  # an ASN.1 sequence, and its length
_DER_KEY = (
    _DER + rb"\x02\x01(?:\x03" + _DER + rb"\x06\x09\x2a\x86\x48"  # PKCS #12
    rb"|\x00\x30[\x05-\x13]\x06|\x00\x02[\x81\x82]|\x01\x04[\x20\x30\x42])"  # PKCS #8, RSA, elliptic curves
)

_FOLDERS = {
    ".git": "git-folder",
    **dict.fromkeys((".svn", ".hg", ".bzr", ".jj", "_darcs"), "version-control"),
    **dict.fromkeys((".ssh", ".gnupg", ".aws", ".azure", ".kube", ".terraform"), "credentials-file"),
}
# The first that matches counts, so what blocks stands first.
_FILES = (
    FileKind(ENV_FILE, True, _ENV_NAME),
    FileKind(ENV_FILE, True, r".+\.env", rb"(?!\x86\x16\x87\x96)"),  # that starts a texture of Babylon.js
    FileKind(
        "credentials-file",
        True,
        r"\.ht(?:passwd|digest)|[._]netrc|\.pgpass|\.my\.cnf|\.git-credentials|\.pypirc|\.s3cfg|\.boto"
        r"|\.\w+_history|wp-config\.php|localsettings\.php|.+\.tfstate(?:\.backup)?|master\.key|sftp-config\.json",
    ),
    FileKind("credentials-file", True, r"\.npmrc|\.yarnrc.*", rb"(?i:[\s\S]*?(?:auth(?:token)?|password)\b)"),
    FileKind("credentials-file", True, start=rb"[\w.@-]++:(?:\$(?:apr1|2[aby]|[156y])\$|\{SHA\})"),
    FileKind("credentials-file", True, start=rb"machine\s++\S++\s++login\s++\S++\s++password\s"),
    FileKind("key-store", True, r".+\.(?:p12|pfx|jks|keystore|kdbx|keytab)"),
    FileKind("key-store", True, start=_DER_KEY + rb"|\xfe\xed\xfe\xed\0|\x03\xd9\xa2\x9a"),
    FileKind("editor-file", True, r".+\.sw[n-p]|\#.+\#|\.\#.+"),
    FileKind("editor-file", True, start=rb"b0(?:VIM|nano) "),
    FileKind("database-dump", True, r"(?:.*[._-])?(?:(?:mysql|pg_?)?dump|backup)(?:[._\d-].*)?\.sql"),
    FileKind(
        "database-dump",
        True,
        start=rb"PGDMP|REDIS\d{4}|PRAGMA foreign_keys=OFF;\s+BEGIN TRANSACTION;|(?:(?:--|/\*).*+\n){0,3}"
        rb"-- (?:(?:MySQL|MariaDB|phpMyAdmin SQL|PostgreSQL database(?: cluster)?) [Dd]ump|Adminer \d)",
    ),
    FileKind("database", False, r".+\.(?:sqlite3?|mdb|accdb)"),
    FileKind("database", False, start=rb"SQLite format 3\0"),
    FileKind("database", False, r".+\.sql", rb"(?i:[\s\S]*?\n(?:INSERT INTO|COPY) )|INSERT INTO "),
    FileKind(ENV_FILE, False, start=_SECRET_ASSIGNMENT),
    FileKind("server-code", False, r".+\.(?:php\d?|phtml|inc)", rb"[\s\S]*?<\?php"),
    FileKind("server-code", False, start=rb"<\?php\s"),
    FileKind("log-file", False, r".*(?:access|error|debug)[._-]log(?:\.\d+)?"),
    FileKind(SOURCE_MAP, False, r".+\.(?:[cm]?js|css)\.map"),
    FileKind(UNOPENED_ARCHIVE, False, r".+\.(?:7z|rar)"),
    FileKind(UNOPENED_ARCHIVE, False, r".+\.(?:zip|tar|tgz)", rb"[\s\S]"),  # else it would have been opened
    FileKind(UNOPENED_ARCHIVE, False, start=rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07"),
)
KINDS = frozenset({*_FOLDERS.values(), *(one.kind for one in _FILES), _HIDDEN_FILE, _BACKUP})

_COPY = re.compile(r"(?<=.)(?:~|\.(?:bak|backup|old|orig|save))$", re.IGNORECASE)
_COMPRESSED = re.compile(r"\.(?:gz|bz2|xz|br|zst)$", re.IGNORECASE)
_TEMPLATE = re.compile(r"(?:^|[._-])(?:example|sample|template|dist)(?:\.env)?$", re.IGNORECASE)
# The source maps of published libraries, and of Material for MkDocs.
_PUBLISHED_MAP = re.compile(
    r"(?:^|/)(?:(?:bootstrap|jquery|popper)[\w.-]*"
    r"|assets/(?:javascripts|stylesheets)/(?:bundle|workers/search|main|palette)\.[0-9a-f]{8}\.min\.\w+)\.map$"
)
# What generators write, and what hosts read.
_USUAL_HIDDEN = re.compile(
    r"\.(?:well-known|nojekyll|htaccess|buildinfo|doctrees|vite|lock|keep|domains|assetsignore"
    r"|git(?:ignore|attributes)|env[._-].*)"
)


def _any_of(kinds: list[FileKind]) -> re.Pattern[str]:
    return re.compile("|".join(f"({one.name})" for one in kinds), re.IGNORECASE | re.DOTALL)


# One pass says which matches, by the number of its group: a large site has a hundred thousand files.
_BY_NAME = [one for one in _FILES if not one.start]
_BY_START = [one for one in _FILES if not one.name]
_BY_BOTH = [one for one in _FILES if one.name and one.start]
_NAMES, _NAMES_OF_BOTH = _any_of(_BY_NAME), _any_of(_BY_BOTH)
_STARTS = re.compile(b"|".join(b"(%s)" % one.start for one in _BY_START))


def is_env_file(name: str) -> bool:
    return bool(re.fullmatch(rf"{_ENV_NAME}|.+\.env", name, re.IGNORECASE)) and not _TEMPLATE.search(name)


def by_name(path: str, *, is_member: bool = False) -> Named | None:
    """An archive of source code is full of hidden files, so those are not doubted in a member."""
    parts = path.split("/")
    for depth, part in enumerate(parts, 1):
        if kind := _FOLDERS.get(part.lower()):
            return Named(kind, True, "/".join(parts[:depth]))
    name = _COMPRESSED.sub("", parts[-1])
    found = _NAMES.fullmatch(name) or _NAMES.fullmatch(_COPY.sub("", name))
    if found and not _TEMPLATE.search(name) and not _PUBLISHED_MAP.search(_COMPRESSED.sub("", path)):
        one = _BY_NAME[(found.lastindex or 0) - 1]
        return Named(one.kind, one.blocks, path)
    if _COPY.search(name):
        return Named(_BACKUP, False, path)
    for depth, part in enumerate([] if is_member else [*parts[:-1], name], 1):
        if part.startswith(".") and not _USUAL_HIDDEN.fullmatch(part):
            return Named(_HIDDEN_FILE, False, "/".join(parts[:depth]))
    return None


def by_content(path: str, start: bytes) -> FileKind | None:
    """What `by_name` could not tell."""
    name, start = _COPY.sub("", path.rpartition("/")[2]), start.removeprefix(codecs.BOM_UTF8)
    found = []
    if starts := _STARTS.match(start, 0, _START_BYTES):
        found.append(_BY_START[(starts.lastindex or 0) - 1])
    if named := _NAMES_OF_BOTH.fullmatch(name):
        one = _BY_BOTH[(named.lastindex or 0) - 1]
        found += [one] if re.match(one.start, start) else []
    return min(found, key=_FILES.index) if found and not _TEMPLATE.search(name) else None
