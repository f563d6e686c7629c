"""A file as a visitor could read it: unpacked, each member of an archive by itself, and UTF-16 as UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, Any, NamedTuple

from runner.release.files.content_types import content_type
from runner.system.files import CHUNK, read_sealed

MAX_UNPACKED_BYTES = 1 << 30  # of one file, with all that it holds
MAX_DEPTH = 6  # a .tar.gz counts as two
LARGEST_READ_RECORDING = 1 << 20
_LEAST_BYTES_A_MEMBER = 1 << 12  # so that empty members count towards the limit too
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_PACKED = re.compile(
    rb"(?P<gzip>\x1f\x8b\x08)|(?P<bz2>BZh\d1AY&SY)|(?P<xz>\xfd7zXZ\0)|(?P<zip>PK(?:\x03\x04|\x05\x06))"
    rb"|(?P<tar>.{257}ustar(?:\0|  \0))",
    re.DOTALL,
)
_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open}
_COMPRESSED_NAME = re.compile(r"\.(?:gz|bz2|xz)$", re.IGNORECASE)
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error),
    *(EOFError, OSError, ValueError, NotImplementedError, RecursionError),
)


class Part(NamedTuple):
    """A file, or a member of one. Read its chunks before asking for the next part."""

    name: str  # without the extension of a compression that was undone
    member: str  # its path within the file; empty for the file itself
    start: bytes  # its first chunk
    chunks: Iterator[bytes]  # all of them

    @property
    def is_binary(self) -> bool:
        return self.start.find(0, 0, 1024) >= 0 and not content_type(self.name).startswith("text/")


class _OverLimit(Exception):
    pass


def is_large_recording(name: str, size: int) -> bool:
    """A picture, a sound or a film. It goes by name and size alone, which cannot change after the seal."""
    kind = content_type(name)
    may_be_text = "xml" in kind or name.lower().endswith(".ts")  # a video segment, or TypeScript
    return size > LARGEST_READ_RECORDING and kind.startswith(("image", "audio", "video")) and not may_be_text


def open_content(path: str, sha256: str | None) -> Iterator[bytes]:
    """With `sha256`, the end of the chunks proves that they are as sealed."""
    if sha256:
        yield from read_sealed(path, sha256)
        return
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(CHUNK):
            yield chunk


class Unpacker:
    """For one file. What it could not open is in `unopened` afterwards, with the cause, by member."""

    def __init__(self) -> None:
        self.unopened: dict[str, str] = {}
        self._room = MAX_UNPACKED_BYTES

    def parts(self, name: str, chunks: Iterator[bytes], member: str = "", depth: int = 0) -> Iterator[Part]:
        start = next(chunks, b"")
        whole = chain([start], chunks)
        packed = _PACKED.match(start)
        if packed and depth >= MAX_DEPTH:
            self.unopened[member] = "it is nested too deeply"
        elif packed:
            stream = io.BufferedReader(_Stream(whole), CHUNK)
            for inner_name, path, inner in self._members(packed.lastgroup or "", name, member, stream):
                yield from self.parts(inner_name, inner, path, depth + 1)
            # What follows the end of an archive, or a damaged place, is served too.
            yield Part("", member, b"", iter(lambda: stream.read(CHUNK), b""))
        elif start.startswith(_UTF_16):
            text = map(str.encode, codecs.iterdecode(whole, "utf-16", "replace"))
            start = next(text, b"")
            yield Part(name, member, start, chain([start], text))
        else:
            yield Part(name, member, start, whole)

    def _members(
        self, kind: str, name: str, member: str, stream: IO[bytes]
    ) -> Iterator[tuple[str, str, Iterator[bytes]]]:
        if kind in _DECOMPRESSORS:
            yield _COMPRESSED_NAME.sub("", name), member, self._read(_DECOMPRESSORS[kind](stream), member)
            return
        try:
            for inner, file in self._zip(stream) if kind == "zip" else _tar(stream):
                self._spend(_LEAST_BYTES_A_MEMBER)
                path = f"{member}/{inner}".strip("/")
                if file is None:
                    self.unopened[path] = "it is encrypted, or compressed in a rare way"
                yield inner, path, self._read(file or io.BytesIO(), path)
        except (_OverLimit, *_DAMAGE) as error:
            self._give_up(member, error)

    def _zip(self, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes] | None]]:
        # Its table of contents is at its end. The file itself could change after its hash was checked.
        with tempfile.SpooledTemporaryFile(16 * CHUNK) as copy:
            try:
                while chunk := stream.read(CHUNK):
                    copy.write(chunk)
                    if copy.tell() > self._room:
                        raise _OverLimit
                archive = zipfile.ZipFile(copy)
            except (_OverLimit, *_DAMAGE):
                copy.seek(len(b"PK"))  # so that it is not taken for a ZIP again
                yield "", copy  # members that are not compressed can still be read
                raise
            for entry in archive.infolist():
                # Only these two methods unpack a piece at a time.
                is_usual = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
                is_encrypted = entry.flag_bits & 1
                name = entry.filename.replace("\\", "/")
                yield name, archive.open(entry) if is_usual and not is_encrypted else None
            yield "", io.BytesIO(archive.comment)

    def _read(self, file: IO[bytes], member: str) -> Iterator[bytes]:
        try:
            while chunk := file.read(CHUNK):
                self._spend(len(chunk))
                yield chunk
        except (_OverLimit, *_DAMAGE) as error:
            self._give_up(member, error)

    def _spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise _OverLimit

    def _give_up(self, member: str, error: Exception) -> None:
        if isinstance(error, _OverLimit):
            self.unopened[""] = f"it unpacks to more than {MAX_UNPACKED_BYTES >> 20:,} MB"
        elif isinstance(error, OSError) and error.errno:
            raise error  # the disk's fault, not the archive's
        else:
            self.unopened.setdefault(member, "it is damaged or cut off")


def _tar(stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes] | None]]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for entry in archive:
            if entry.isfile():
                yield entry.name.removeprefix("./"), archive.extractfile(entry)


class _Stream(io.RawIOBase):
    """Chunks as a file, which is what the standard library's unpackers take."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._left = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size
