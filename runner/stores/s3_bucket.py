"""Requests to one bucket. Each is sent once, and raises Transient if it may be sent again."""

import base64
import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from runner.release.files.content_types import content_type, needs_charset
from runner.release.release import MediaObject
from runner.release.settings.stores import MediaConfig
from runner.stores.objects import are_bytes_of, sealed_chunks
from runner.stores.s3_client import LOCKED, Answered, classified, connect
from runner.system import console, files, text
from runner.system.errors import Refused, RunnerError, Transient
from runner.system.retry import retrying
from runner.system.text import is_utf_8

# Up to here an object is one request, so that its ETag is its MD5 and a listing proves it.
LARGEST_SINGLE_PART = 64 << 20
SMALLEST_PART = 8 << 20
MOST_PARTS = 10_000
FORMAT = "1"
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
        self._condition = {"IfNoneMatch": "*"}
        with classified(f"opening {text.one_line(media.store)}"):
            self._client = connect(media.endpoint, region, media.timeout, media.concurrency)

    def page(self, prefix: str, token: str | None) -> tuple[dict[str, Stored], str | None]:
        """One page of a listing, and the token of the next."""
        after: dict[str, Any] = {"ContinuationToken": token} if token else {}
        with self._doing("listing", prefix):
            page = self._client.list_objects_v2(Bucket=self._name, Prefix=prefix, **after)
        if "IsTruncated" not in page and "KeyCount" not in page:
            raise Refused(
                f"the answer for s3://{self._name} is not a listing", "check endpoint under [media]"
            )
        listed = {
            entry["Key"]: Stored(_etag(entry), entry["Size"], str(entry.get("LastModified")))
            for entry in page.get("Contents", ())
        }
        return listed, page.get("NextContinuationToken")

    def head(self, key: str) -> Stored | None:
        try:
            with self._doing("reading", key):
                reply = self._client.head_object(Bucket=self._name, Key=key)
        except Answered as answer:
            if answer.status == 404:
                return None
            raise
        sent = reply["ResponseMetadata"]["HTTPHeaders"]
        return Stored(
            _etag(reply),
            reply.get("ContentLength"),
            headers={name: sent[name] for name in _SERVED_HEADERS if name in sent},
            reservation=sent.get("x-amz-meta-reservation", ""),
        )

    def compare(self, key: str, item: MediaObject) -> tuple[bool, str] | None:
        """Download the object: whether it has the item's bytes, and its ETag."""
        try:
            with self._doing("reading", key):
                reply = self._client.get_object(Bucket=self._name, Key=key)
                with closing(reply["Body"]) as body:
                    return are_bytes_of(item, body.read), _etag(reply)
        except Answered as answer:
            if answer.status == 404:
                return None
            raise

    @staticmethod
    def needs_parts(item: MediaObject) -> bool:
        return item.size > LARGEST_SINGLE_PART

    def create(self, key: str, item: MediaObject, source: Path) -> str | None:
        """Store the sealed bytes and return the ETag, or None if the key is taken."""
        labels = {
            "ContentType": _content_type(item, source),
            "Metadata": {"reservation": item.reservation, "sha256": item.sha256, "format": FORMAT},
        }
        if self.needs_parts(item):
            return self._create_in_parts(key, item, source, labels)
        with files.refusing_os_errors(source):
            body = b"".join(sealed_chunks(item, source)) if item.size <= files.CHUNK else _Body(item, source)
        md5 = _base64(bytes.fromhex(item.md5))
        request = {"Body": body, "ContentLength": item.size, "ContentMD5": md5, **labels}
        return self._write_if_free("put_object", key, request)

    def delete(self, key: str) -> None:
        self._write("delete_object", key, {})

    def create_probe(self, key: str) -> bool:
        """False if the service refused because the key is taken."""
        body = f"release-runner create-only probe, format {FORMAT}\n".encode()
        request = {"Body": body, "ContentMD5": _md5(body), "ContentType": "text/plain"}
        try:
            return self._write_if_free("put_object", key, request) is not None
        except Answered as answer:
            if answer.status != 501:
                raise
            self._condition = {}  # the service says that it has no create-only writes
            return True

    def abort_uploads(self, key: str) -> None:
        """Clear the unfinished multipart uploads to this key, which cost money and no listing shows."""

        def clear() -> None:
            with self._doing("clearing unfinished uploads to", key):
                reply = self._client.list_multipart_uploads(Bucket=self._name, Prefix=key)
            for upload in reply.get("Uploads", ()):
                if upload["Key"] == key:
                    self._abort(key, upload["UploadId"])

        try:
            retrying(clear)
        except (Refused, Transient) as error:
            console.warn(f"{error.cause}; a lifecycle rule on the bucket can clear them instead")

    def _create_in_parts(
        self, key: str, item: MediaObject, source: Path, labels: dict[str, Any]
    ) -> str | None:
        upload = self._write("create_multipart_upload", key, labels)["UploadId"]
        etag = None
        try:
            parts = [
                {"PartNumber": number, "ETag": self._send_part(key, upload, number, part)}
                for number, part in enumerate(_parts(item, source), 1)
            ]
            request = {"UploadId": upload, "MultipartUpload": {"Parts": parts}}
            etag = self._write_if_free("complete_multipart_upload", key, request)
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
        request = {"UploadId": upload, "PartNumber": number, "Body": part, "ContentMD5": _md5(part)}
        return str(retrying(lambda: self._write("upload_part", key, request))["ETag"])

    def _abort(self, key: str, upload: str) -> None:
        try:
            self._write("abort_multipart_upload", key, {"UploadId": upload})
        except Answered as answer:
            if answer.status != 404:
                raise

    def _write_if_free(self, operation: str, key: str, request: dict[str, Any]) -> str | None:
        try:
            return _etag(self._write(operation, key, request | self._condition))
        except Answered as answer:
            if answer.status == 412 or answer.code == LOCKED:
                return None
            raise

    def _write(self, operation: str, key: str, request: dict[str, Any]) -> Any:
        with self._doing("writing", key):
            return getattr(self._client, operation)(Bucket=self._name, Key=key, **request)

    def _doing(self, verb: str, key: str) -> AbstractContextManager[None]:
        return classified(f"{verb} s3://{self._name}/{text.one_line(key)}")


class _Body:
    """A request body that breaks off before its end unless the file is the sealed one."""

    def __init__(self, item: MediaObject, source: Path) -> None:
        self._item, self._source = item, source
        self.seek(0)

    def seek(self, _start: int) -> None:
        """botocore rewinds a body when the bucket proves to be in another region."""
        self._chunks = sealed_chunks(self._item, self._source)

    def read(self, _hint: int) -> bytes:
        # An OSError that escaped from here would be taken for a broken connection.
        with files.refusing_os_errors(self._source):
            return next(self._chunks, b"")


def part_size(size: int) -> int:
    return max(SMALLEST_PART, -(-size // MOST_PARTS))


def _parts(item: MediaObject, source: Path) -> Iterator[bytes]:
    """All of one size but the last, as R2 demands."""
    size, pending = part_size(item.size), bytearray()
    with files.refusing_os_errors(source):
        for chunk in sealed_chunks(item, source):
            pending += chunk
            if len(pending) >= size:
                part, pending = bytes(memoryview(pending)[:size]), pending[size:]
                yield part
    if pending:
        yield bytes(pending)


def _etag(reply: Any) -> str:
    return str(reply.get("ETag", "")).strip('"').lower()


def _md5(data: bytes) -> str:
    return _base64(hashlib.md5(data, usedforsecurity=False).digest())


def _base64(digest: bytes) -> str:
    return base64.b64encode(digest).decode()


def _content_type(item: MediaObject, source: Path) -> str:
    with files.refusing_os_errors(source):
        is_labelled = needs_charset(item.path) and is_utf_8(sealed_chunks(item, source))
    return content_type(item.path) + ("; charset=utf-8" if is_labelled else "")
