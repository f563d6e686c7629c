"""Sitemaps and sitemap indexes, as keep lists and as a new build serves them."""

import gzip
import io
import zlib
from typing import NamedTuple
from xml.parsers import expat

# The sitemap protocol allows 50 MB a file, and no index within an index.
MAX_BYTES = 64_000_000
MAX_NESTING = 4
MAX_FILES = 10_000
MAX_URLS = 2_000_000
MAX_URL_LENGTH = 16_000
_MAX_ELEMENT_DEPTH = 32
_ENTRY_OF = {"urlset": "url", "sitemapindex": "sitemap"}


class Unreadable(ValueError):
    def __init__(self, cause: str, line: int = 1) -> None:
        super().__init__(cause)
        self.line = line


class OtherDocument(Unreadable):
    """XML of another kind, such as a feed or a style sheet."""


class Sitemap(NamedTuple):
    is_index: bool
    urls: list[tuple[int, str]]  # each with its line
    images: list[str]
    translations: list[str]  # the addresses of hreflang entries


def unpack(data: bytes) -> bytes:
    """The bytes of a file that may be gzipped, if they are within the limit."""
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise Unreadable(f"it is a damaged gzip file ({error})") from None
    if len(data) > MAX_BYTES:
        raise Unreadable(f"it holds more than the limit of {MAX_BYTES // 1_000_000} MB, unpacked")
    return data


def is_xml(data: bytes) -> bool:
    return _from_first_character(data).startswith(b"<")


def parse(data: bytes) -> Sitemap:
    return _SitemapReader(data).read()


def _from_first_character(data: bytes) -> bytes:
    return data.removeprefix(b"\xef\xbb\xbf").lstrip()


class _SitemapReader:
    def __init__(self, data: bytes) -> None:
        # Generators often print an empty line before the XML declaration, and crawlers forgive it.
        self._data = _from_first_character(data)
        self._lines_skipped = data.count(b"\n", 0, len(data) - len(self._data))
        self._open: list[str] = []
        self._text: list[str] = []
        self._place_of_urls: list[str] = []
        self._urls: list[tuple[int, str]] = []
        self._images: list[str] = []
        self._translations: list[str] = []
        self._parser = expat.ParserCreate()
        self._parser.buffer_text = True
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._text.append
        self._parser.EntityDeclHandler = self._refuse_entity

    def read(self) -> Sitemap:
        try:
            self._parser.Parse(self._data, True)
        except Unreadable:
            raise
        except expat.ExpatError as error:
            raise self._error(f"it is not well-formed XML: {expat.ErrorString(error.code)}") from None
        except (LookupError, ValueError):
            raise self._error("it is not in UTF-8") from None
        return Sitemap(self._place_of_urls[0] == "sitemapindex", self._urls, self._images, self._translations)

    @property
    def _line(self) -> int:
        return self._parser.CurrentLineNumber + self._lines_skipped

    def _error(self, cause: str) -> Unreadable:
        return Unreadable(cause, self._line)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        if not self._open:
            if name not in _ENTRY_OF:
                raise OtherDocument(
                    f"it is not a sitemap: it starts with <{name[:40]}>, not <urlset>", self._line
                )
            self._place_of_urls = [name, _ENTRY_OF[name], "loc"]
        if len(self._open) == _MAX_ELEMENT_DEPTH:
            raise self._error(f"its elements nest deeper than the limit of {_MAX_ELEMENT_DEPTH}")
        if name == "link" and "hreflang" in attributes:
            self._translations.append(attributes.get("href", ""))
        self._open.append(name)
        self._text.clear()

    def _end(self, _name: str) -> None:
        if self._open == self._place_of_urls and (url := "".join(self._text).strip()):
            if len(url) > MAX_URL_LENGTH:
                raise self._error(f"a URL is longer than the limit of {MAX_URL_LENGTH:,} characters")
            if len(self._urls) == MAX_URLS:
                raise self._error(f"it passes the limit of {MAX_URLS:,} URLs")
            self._urls.append((self._line, url))
        elif self._open == ["urlset", "url", "image", "loc"]:
            self._images.append("".join(self._text).strip())
        self._open.pop()

    def _refuse_entity(self, *_declaration: object) -> None:
        raise self._error("it declares an XML entity, which no sitemap needs")
