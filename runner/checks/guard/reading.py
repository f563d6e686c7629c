"""A file's bytes as a visitor would get them: unpacked, and with UTF-16 turned into UTF-8."""

import codecs
import zlib
from collections.abc import Iterator
from itertools import chain

from runner.release.files.content_types import content_type
from runner.system.files import CHUNK, read_sealed

MAX_UNPACKED_BYTES = 1 << 30
LARGEST_READ_RECORDING = 1 << 20
_GZIP = b"\x1f\x8b\x08"
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ARCHIVES = (".7z", ".br", ".bz2", ".rar", ".xz", ".zip", ".zst")


class Unreadable(Exception):
    pass


def is_large_recording(name: str, size: int) -> bool:
    """A picture, a sound or a film. It goes by name and size alone, which cannot change after the seal."""
    kind = content_type(name)
    may_be_text = "xml" in kind or name.lower().endswith(".ts")  # a video segment, or TypeScript
    return size > LARGEST_READ_RECORDING and kind.startswith(("image", "audio", "video")) and not may_be_text


def is_closed_archive(name: str) -> bool:
    return name.lower().endswith(_ARCHIVES)


def open_content(path: str, sha256: str | None) -> tuple[bool, Iterator[bytes]]:
    """Whether it is binary, and its chunks. With `sha256`, their end proves that they are as sealed."""
    chunks = read_sealed(path, sha256) if sha256 else _read(path)
    first = next(chunks, b"")
    if first.startswith(_GZIP):
        chunks = _unpack(chain([first], chunks))
        first = next(chunks, b"")
    if first.startswith(_UTF_16):
        return False, map(str.encode, codecs.iterdecode(chain([first], chunks), "utf-16", "replace"))
    binary = first.find(0, 0, 1024) >= 0 and not content_type(path).startswith("text/")
    return binary, chain([first], chunks)


def _read(path: str) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(CHUNK):
            yield chunk


def _unpack(chunks: Iterator[bytes]) -> Iterator[bytes]:
    member, size = zlib.decompressobj(wbits=31), 0
    for packed in chunks:
        while packed := packed.lstrip(b"\0") if member.eof else packed:  # tapes pad with zeros
            if member.eof:
                member = zlib.decompressobj(wbits=31)
            try:
                data = member.decompress(packed, CHUNK)
            except zlib.error:
                raise Unreadable("its gzip data is damaged") from None
            packed = member.unused_data if member.eof else member.unconsumed_tail
            if (size := size + len(data)) > MAX_UNPACKED_BYTES:
                raise Unreadable(f"it unpacks to more than {MAX_UNPACKED_BYTES >> 30} GB")
            if data:
                yield data
    if not member.eof:
        raise Unreadable("its gzip data is cut off")
