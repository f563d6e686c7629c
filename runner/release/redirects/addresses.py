"""A source or a target as somebody typed it, to its one meaning or to the reason that it has none."""

import re
from collections.abc import Mapping as Table
from urllib.parse import unquote, urlsplit

from runner.release.files.content_types import BY_EXTENSION
from runner.release.notes import Notes, brief
from runner.release.release import MARKER_PATH, Serving
from runner.release.routing.router import SPLAT
from runner.release.routing.rules import MOST_GROUPS, PAGE_STATUSES
from runner.release.text_files import PLACEHOLDER
from runner.release.urls import ABSOLUTE, SCHEME, ascii_host, encode_url, without_default_port
from runner.system.errors import BadInput

MAX_SOURCE_BYTES = 2_000
MAX_TARGET_BYTES = 4_000

# Nearly every address is this plain, and needs no closer look.
_PLAIN_PATH = re.compile(r"(?>(?:/[\w~-][\w.~-]*+)*)/?", re.ASCII)
_HOST_NAME = re.compile(r"(?:[\w-]++\.)+(?P<ending>[^\W\d_]{2,})(:\d+)?")
_IP_ADDRESS = re.compile(r"\d+(\.\d+){3}(:\d+)?")
_FILE_ENDINGS = {*BY_EXTENSION, "asp", "aspx", "cfm", "cgi", "jsp", "php", "shtml"}
_PATTERN = re.compile(r"\*(?!$)|/\.\*|/:[A-Za-z]|^/?\^|\((?:\.[*+]|\\[dw]|\[|\?)")
_PARAMETER = re.compile(r":[A-Za-z]\w*")
_UNSENDABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_EMPTY_SEGMENTS = re.compile(r"/(?:\.?/)+|/\.$")
_PADDING = re.compile(r"^[\s\u200b\ufeff]+|(?<![\s\u200b\ufeff])[\s\u200b\ufeff]+$")
# Stands for a group while a target is encoded: the first character for private use, and the group's number.
_MARK, _ENCODED_MARK = "\ue000", re.compile(r"%EE%80%80([1-9])")
_FUNCTIONS = "/.netlify/"


class BadRule(BadInput):
    """A mistake in one rule. The code that catches it adds the file and the line."""


class CannotHonour(BadRule):
    """A sound rule of the old host, which a static site cannot carry out."""


class MalformedLine(BadRule):
    """A malformed line, which the old host ignored too."""


class Unused(BadRule):
    """No error: the rule is set aside. Its cause completes "Rules set aside, since ..."."""


def trimmed(text: str) -> str:
    """Without the spaces that pasting leaves round a value, invisible ones too."""
    return text.strip() if text.isascii() else _PADDING.sub("", text)


class Addresses:
    def __init__(self, live_url: str, notes: Notes, serving: Serving) -> None:
        live = urlsplit(live_url)
        self._scheme, self._notes = live.scheme, notes
        self._aliases, self._marker = serving.aliases, serving.base + MARKER_PATH
        self._host = without_default_port(live.scheme, live.netloc)

    def on_site(self, address: str) -> str | None:
        """What follows the host, if `address` is a path or a URL of the live site by either scheme."""
        found = ABSOLUTE.match(address)
        if not found:
            return address
        if without_default_port(found[1], _host(found[2])) != self._host:
            return None
        return "/" + found[3].removeprefix("/")

    def alias_of(self, address: str) -> tuple[str, str]:
        """The alias that `address` is a URL of, and its path. Or else "", and the address as it is."""
        if self._aliases and (found := ABSOLUTE.match(address)) and self.on_site(address) is None:
            host = _host(found[2]).partition(":")[0]
            return (host, "/" + found[3].removeprefix("/")) if host in self._aliases else ("", address)
        return "", address

    def host_and_path(self, source: str, target: str = "") -> tuple[str, str]:
        """For a file of another host, whose sources may name any domain. The path is as it was typed."""
        if not source:
            raise BadRule("the source is missing", "add it, or remove the rule")
        if source.lower().startswith("http://") and target.replace(SPLAT, "*") == "https" + source[4:]:
            raise Unused("sending visitors to HTTPS is the server's job")
        if re.match(r"(?i)https?://[^/]*(\*|(?<![^/.]):[A-Za-z])", source):
            raise Unused("their host is a pattern")
        host, path = self.alias_of(self._with_start(source))
        on_site = self.on_site(path)
        if on_site is None:
            raise Unused(f"{urlsplit(path).hostname} is not in site.aliases")
        if len(on_site.encode(errors="replace")) > 3 * MAX_SOURCE_BYTES:
            raise BadRule(f"the source is over the limit of {MAX_SOURCE_BYTES:,} bytes", "shorten it")
        return host, on_site

    def source(self, typed: str) -> str:
        if not typed:
            raise BadRule("the source is missing", "add it, or remove the rule")
        path = typed if _PLAIN_PATH.fullmatch(typed) else self._decoded(self._source_path(typed))
        if len(path.encode()) > MAX_SOURCE_BYTES:
            raise BadRule(f"the source is over the limit of {MAX_SOURCE_BYTES:,} bytes", "shorten it")
        if path == self._marker:
            raise BadRule(f"{path} is the runner's own release marker", "remove the rule")
        return path

    def _with_start(self, typed: str) -> str:
        """A source that starts with / or with a scheme."""
        if ABSOLUTE.match(typed):
            return typed
        if (typed[0] != "/" or typed[:2] == "//") and _starts_with_host(typed.lstrip("/")):
            return f"{self._scheme}://{typed.lstrip('/')}"
        if typed[0] == "/":
            return typed
        _refuse_relative("source", typed)
        self._notes.add("Sources that were given a leading slash", "/" + typed)
        return "/" + typed

    def _source_path(self, typed: str) -> str:
        path = self.on_site(typed if _PATTERN.search(typed) else self._with_start(typed))
        if path is None:
            raise BadRule(
                f"the source {brief(typed)} is on another host than {self._host}",
                "add that host to site.aliases if this site answers for it; start a path of this site with /",
            )
        _refuse_conditions(path)
        return path

    def _decoded(self, encoded: str) -> str:
        path = decoded(encoded)
        if path.endswith("*") and not encoded.endswith("*"):
            raise BadRule("a source cannot end in a literal *", "end it in a bare *, which matches any rest")
        if ".." in path.split("/"):
            raise BadRule(
                f"the source {brief(encoded)} has a .. segment, which servers resolve before they match",
                "write the path that it resolves to",
            )
        tidy = _EMPTY_SEGMENTS.sub("/", _EMPTY_SEGMENTS.sub("/", path))
        if tidy != path:
            self._notes.add("Sources read without their // or /./, as servers read them", path)
        return tidy

    def target(self, typed: str, typed_source: str) -> str:
        if not typed:
            raise BadRule("the target is missing", "add it, or remove the rule")
        if _PLAIN_PATH.fullmatch(typed):
            return _within_limit(typed)
        _refuse_stray_parameters(typed, typed_source)
        return _within_limit(self._encoded(typed))

    def template(self, typed: str, names: re.Pattern[str], groups: Table[str, int], status: int) -> str:
        """A rule's target, with each placeholder that `names` finds replaced by its number in `groups`."""
        if not typed:
            raise MalformedLine("the target is missing", "add it, or remove the rule")

        def mark(found: re.Match[str]) -> str:
            number = groups.get(found[found.lastindex or 0])
            if number and number > MOST_GROUPS:
                raise CannotHonour(f"the rule has over {MOST_GROUPS} placeholders", "split it")
            return f"{_MARK}{number}" if number else found[0]

        if _ENCODED_MARK.search(encode_url(_sendable(typed))):
            raise BadRule("the target holds the private character U+E000", "remove it")
        target = _ENCODED_MARK.sub(r"{\1}", self._encoded(names.sub(mark, typed)))
        return _within_limit(self._page(target) if status in PAGE_STATUSES else target)

    def _page(self, target: str) -> str:
        path = self.on_site(target)
        if path is None:
            raise CannotHonour("a proxy to another host cannot be honoured", "make it a redirect")
        if path.startswith(_FUNCTIONS):
            raise CannotHonour("a rewrite to a function cannot be honoured", "point it at a file of the site")
        return re.split("[?#]", path)[0]

    def _encoded(self, typed: str) -> str:
        _sendable(typed)
        if typed.startswith("//") and _starts_with_host(typed[2:]):
            self._notes.add("Targets that were given the live site's scheme", typed)
            typed = f"{self._scheme}:{typed}"
        if found := ABSOLUTE.match(typed):
            return f"{found[1].lower()}://{_host(found[2])}{encode_url(found[3])}"
        if typed.startswith("//") or _starts_with_host(typed):
            raise BadRule(
                f"the target {brief(typed)} could be a host or a path",
                "start it with https:// for a host, or with one / for a path",
            )
        if not typed.startswith("/"):
            _refuse_relative("target", typed)
            typed = "/" + typed
            self._notes.add("Targets that were given a leading slash", typed)
        return encode_url(typed)


def decoded(encoded: str) -> str:
    """A source, or a part of one."""
    path = unquote(encoded, errors="surrogateescape")
    if _UNSENDABLE.search(path):
        raise BadRule(
            f"the source {brief(encoded)} decodes to a control character or to bytes that are not UTF-8",
            "percent-encode it as UTF-8, and write a plain % as %25",
        )
    return path


def _sendable(target: str) -> str:
    if _UNSENDABLE.search(target):
        raise BadRule("the target holds a line break or another control character", "remove it")
    return target


def _within_limit(target: str) -> str:
    if len(target) > MAX_TARGET_BYTES:
        raise BadRule(f"the encoded target is over the limit of {MAX_TARGET_BYTES:,} bytes", "shorten it")
    return target


def _host(typed: str) -> str:
    if "@" in typed:
        raise BadRule("the URL holds a user name or a password", "remove them")
    if SPLAT in typed or _MARK in typed:
        raise CannotHonour(
            "a placeholder is part of the host, so a visitor could choose where the redirect leads",
            "put a host and a / before the placeholder",
        )
    if PLACEHOLDER.fullmatch(label := typed.partition(".")[0]) and label.isupper():
        raise BadRule(f"the URL still holds the placeholder {label}", "put in the real host")
    try:
        return ascii_host(typed)
    except ValueError:
        raise BadRule("the URL has no valid host", "write it like https://www.example.org/page") from None


def _starts_with_host(address: str) -> bool:
    """www.example.org/a does; about.html and v1.2/a do not."""
    first = re.split(r"[/?#]", address, maxsplit=1)[0]
    found = _HOST_NAME.fullmatch(first)
    return bool(_IP_ADDRESS.fullmatch(first) or (found and found["ending"].lower() not in _FILE_ENDINGS))


def _refuse_relative(role: str, typed: str) -> None:
    if SCHEME.match(typed) or typed.startswith(("./", "../", "?", "#", "\\", "=", '"', "'")) or typed in "..":
        raise MalformedLine(
            f"the {role} {brief(typed)} is neither a path from the site's root nor an http(s) URL",
            "start it with / or with https://",
        )


def _refuse_conditions(path: str) -> None:
    if _PATTERN.search(path.partition("?")[0]):
        raise BadRule(
            f"the source {brief(path)} is a pattern, and only a final * can be honoured in a table",
            "move it to a _redirects file, or percent-encode a literal * : ( or ^",
        )
    if "?" in path.partition("#")[0]:
        raise BadRule(
            f"the source {brief(path)} has a query, a condition that cannot be honoured",
            "remove the query to redirect every request for the path, or write a literal ? as %3F",
        )
    if "#" in path:
        raise BadRule(
            f"the source {brief(path)} has a #fragment, which browsers never send",
            "remove the fragment to redirect the whole page, or remove the rule; write a literal # as %23",
        )


def _refuse_stray_parameters(typed: str, typed_source: str) -> None:
    is_splat, names = typed_source.endswith("*"), _PARAMETER.findall(typed)
    if SPLAT in typed and not is_splat:
        raise BadRule(f"the target has {SPLAT}, but the source has no *", "end the source in *")
    if is_splat and (typed.endswith("*") or re.search(r"/(\$1|:(?!splat\b)[A-Za-z]\w*)(/|$)", typed)):
        raise BadRule(f"the target {brief(typed)} has a pattern", f"write {SPLAT} for what the * matched")
    for name in set(names) & set(_PARAMETER.findall(typed_source)):
        if "/" + name in typed:
            raise BadRule(f"the placeholder {brief(name)} cannot be honoured", "list its paths one by one")
