"""Requests to one bucket. Each is sent once, and raises Transient if it may be sent again."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from html import escape
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote_plus

from runner.release.files.content_types import content_type, needs_charset
from runner.release.release import MediaObject
from runner.release.settings.stores import MediaConfig
from runner.stores.objects import sealed_chunks
from runner.stores.s3_client import LOCKED, Answered, S3Client, body_of, xml_of
from runner.stores.s3_transport import Body, S3Reply, Sink
from runner.system import console, files, formats, stopping
from runner.system.errors import Refused, RunnerError, Transient
from runner.system.retry import retrying
from runner.system.text import is_utf_8

# Up to here an object is one request, so that its ETag is its MD5 and a listing proves it.
LARGEST_SINGLE_PART = 64 << 20
SMALLEST_PART = 8 << 20
MOST_PARTS = 10_000
_ALL_PARTS = (
    '<CompleteMultipartUpload xmlns="http://s3.amazonaws.com/doc/2006-03-01/">{}</CompleteMultipartUpload>'
)
_SERVED_HEADERS = (
    "cache-control",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-type",
    "expires",
    "x-amz-website-redirect-location",
)


class Stored(NamedTuple):
    etag: str
    size: int | None
    modified: str = ""  # from a listing only
    headers: dict[str, str] | None = None  # those that visitors get; a listing has none
    reservation: str = ""


class Bucket:
    def __init__(self, media: MediaConfig, name: str, region: str | None) -> None:
        self._name = name
        self._condition = {"If-None-Match": "*"}
        self._send = S3Client(name, media.endpoint, region, media.timeout).send

    def page(self, prefix: str, token: str | None) -> tuple[dict[str, Stored], str | None]:
        """One page of a listing, and the token of the next."""
        # XML cannot hold every character that a key can.
        query = {"list-type": "2", "prefix": prefix, "encoding-type": "url"}
        page = xml_of(self._send("GET", "", query | ({"continuation-token": token} if token else {})))
        if page.find("IsTruncated") is None and page.find("KeyCount") is None:
            raise Refused(
                f"the answer for s3://{self._name} is not a listing", "check endpoint under [media]"
            )
        listed, is_encoded = {}, page.findtext("EncodingType") == "url"
        for entry in page.findall("Contents"):
            key, etag, size, modified = (
                entry.findtext(name, "") for name in ("Key", "ETag", "Size", "LastModified")
            )
            listed[unquote_plus(key) if is_encoded else key] = Stored(_bare(etag), _size(size), modified)
        return listed, page.findtext("NextContinuationToken") or None

    def head(self, key: str) -> Stored | None:
        if (reply := self._read("HEAD", key)) is None:
            return None
        return Stored(
            _etag(reply),
            _size(reply.headers.get("content-length", "")),
            headers={name: reply.headers[name] for name in _SERVED_HEADERS if name in reply.headers},
            reservation=reply.headers.get("x-amz-meta-reservation", ""),
        )

    def compare(self, key: str, item: MediaObject) -> tuple[bool, str] | None:
        """Download the object: whether it has the item's bytes, and its ETag."""
        digest = hashlib.sha256()

        def take(piece: bytes) -> None:
            digest.update(piece)
            stopping.safe_point()

        reply = self._read("GET", key, take)
        return (digest.hexdigest() == item.sha256, _etag(reply)) if reply else None

    @staticmethod
    def needs_parts(item: MediaObject) -> bool:
        return item.size > LARGEST_SINGLE_PART

    def create(self, key: str, item: MediaObject, source: Path) -> str | None:
        """Store the sealed bytes and return the ETag, or None if the key is taken."""
        labels = {
            "Content-Type": _content_type(item, source),
            "x-amz-meta-reservation": item.reservation,
            "x-amz-meta-sha256": item.sha256,
            "x-amz-meta-format": str(formats.OBJECT_METADATA.version),
        }
        if self.needs_parts(item):
            return self._create_in_parts(key, item, source, labels)
        body = Body(item.size, bytes.fromhex(item.md5), partial(_chunks, item, source))
        if item.size <= files.CHUNK:  # a file that has changed then starts no request
            chunks = list(body.chunks())
            body = body._replace(chunks=lambda: iter(chunks))
        return self._write_if_free("PUT", key, {}, labels, body)

    def delete(self, key: str) -> None:
        self._send("DELETE", key)

    def create_probe(self, key: str) -> bool:
        """False if the service refused because the key is taken."""
        body = body_of(b"release-runner create-only probe, format %d\n" % formats.OBJECT_METADATA.version)
        try:
            return self._write_if_free("PUT", key, {}, {"Content-Type": "text/plain"}, body) is not None
        except Answered as answer:
            if answer.status != 501:
                raise
            self._condition = {}  # the service says that it has no create-only writes
            return True

    def abort_uploads(self, key: str) -> None:
        """Clear the unfinished multipart uploads to this key, which cost money and no listing shows."""

        def clear() -> None:
            for upload in xml_of(self._send("GET", "", {"uploads": "", "prefix": key})).findall("Upload"):
                if upload.findtext("Key") == key and (upload_id := upload.findtext("UploadId")):
                    self._abort(key, upload_id)

        try:
            retrying(clear)
        except (Refused, Transient) as error:
            console.warn(
                f"clearing unfinished uploads: {error.cause}; "
                "a lifecycle rule on the bucket can clear them instead"
            )

    def _create_in_parts(
        self, key: str, item: MediaObject, source: Path, labels: dict[str, str]
    ) -> str | None:
        begun = self._send("POST", key, {"uploads": ""}, labels, body_of(b""))
        # Without an ID, a service could take the requests below for a write and a delete of the object.
        if not (upload := xml_of(begun).findtext("UploadId")):
            raise Refused(f"s3://{self._name} began no upload in parts", "check endpoint under [media]")
        etag = None
        try:
            parts = "".join(
                self._send_part(key, upload, number, part)
                for number, part in enumerate(_parts(item, source), 1)
            )
            body = body_of(_ALL_PARTS.format(parts).encode())
            etag = self._write_if_free("POST", key, {"uploadId": upload}, {}, body)
            return etag
        except Answered as answer:
            if answer.code == "NoSuchUpload":
                raise Transient(f"{answer.cause}, so another writer has ended this upload") from answer
            raise
        finally:
            if etag is None:
                with suppress(RunnerError):
                    self._abort(key, upload)

    def _send_part(self, key: str, upload: str, number: int, part: bytes) -> str:
        """Returns its entry for the list of all parts."""
        query = {"uploadId": upload, "partNumber": str(number)}
        reply = retrying(partial(self._send, "PUT", key, query, body=body_of(part)))
        etag = escape(reply.headers.get("etag", ""), quote=False)
        return f"<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag></Part>"

    def _abort(self, key: str, upload: str) -> None:
        try:
            self._send("DELETE", key, {"uploadId": upload})
        except Answered as answer:
            if answer.status != 404:
                raise

    def _read(self, method: str, key: str, sink: Sink | None = None) -> S3Reply | None:
        try:
            return self._send(method, key, sink=sink)
        except Answered as answer:
            if answer.status == 404:
                return None
            raise

    def _write_if_free(
        self, method: str, key: str, query: dict[str, str], headers: dict[str, str], body: Body
    ) -> str | None:
        try:
            reply = self._send(method, key, query, headers | self._condition, body)
        except Answered as answer:
            if answer.status == 412 or answer.code == LOCKED:
                return None
            raise
        return _etag(reply) or _bare(xml_of(reply).findtext("ETag", ""))


def part_size(size: int) -> int:
    return max(SMALLEST_PART, -(-size // MOST_PARTS))


def _chunks(item: MediaObject, source: Path) -> Iterator[bytes]:
    with files.refusing_os_errors(source):
        yield from sealed_chunks(item, source)


def _parts(item: MediaObject, source: Path) -> Iterator[bytes]:
    """All of one size but the last, as R2 demands."""
    size, pending = part_size(item.size), bytearray()
    for chunk in _chunks(item, source):
        pending += chunk
        if len(pending) >= size:
            part, pending = bytes(memoryview(pending)[:size]), pending[size:]
            yield part
    if pending:
        yield bytes(pending)


def _etag(reply: S3Reply) -> str:
    return _bare(reply.headers.get("etag", ""))


def _bare(etag: str) -> str:
    return etag.strip('"').lower()


def _size(written: str) -> int | None:
    return int(written) if written.isdecimal() else None


def _content_type(item: MediaObject, source: Path) -> str:
    is_labelled = needs_charset(item.path) and is_utf_8(_chunks(item, source))
    return content_type(item.path) + ("; charset=utf-8" if is_labelled else "")
