"""Signed requests to a bucket of any S3 service, and what its refusals mean.

botocore finds the credentials, the bucket's URL, the proxy and the CAs, as the AWS settings say, and signs.
"""

import base64
import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.client import responses
from types import SimpleNamespace
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode, urlsplit
from xml.etree import ElementTree

import botocore.session
from botocore import exceptions
from botocore.auth import UNSIGNED_PAYLOAD, S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.httpsession import get_cert_path
from botocore.utils import get_environ_proxies

from runner.stores.s3_transport import CHECK_NETWORK, Body, Connections, S3Reply, Sink
from runner.system import secrets, text
from runner.system.errors import Refused, RunnerError, Transient, from_os_error

_KEY_ID, _SECRET, _TOKEN = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"
_GIVE_KEYS = f"export {_KEY_ID} and {_SECRET}, or give them to the unit with `install-units --credential`"
# 409 is a conditional write that met another; 520 to 524 are Cloudflare's gateway errors.
_PASSING_STATUSES = {408, 409, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524}
_PASSING_CODES = {
    "BadDigest",
    "ClientDisconnect",
    "IncompleteBody",
    "InternalError",
    "RequestTimeout",
    "SlowDown",
}
# R2 refuses to overwrite under a bucket lock with this, as 409 or 403, before it looks at If-None-Match.
LOCKED = "ObjectLockedByBucketPolicy"
# How AWS says that the bucket may be in another region. The reply to a HEAD has only the status.
_MOVED_STATUSES = {301, 302, 307}
_MOVED_CODES = {"AuthorizationHeaderMalformed", "IllegalLocationConstraintException", ""}


class Answered(Refused):
    """The service refused a request. The store gives some answers a meaning, such as 404 and 412."""

    def __init__(self, cause: str, remedy: str, status: int, code: str) -> None:
        super().__init__(cause, remedy)
        self.status = status
        self.code = code


class _Place(NamedTuple):
    url: str
    region: str
    connections: Connections


class _Signer(S3SigV4Auth):
    def payload(self, request: AWSRequest) -> str:
        """Content-MD5 is signed and guards the body. Many services reject or mangle other checksums."""
        return UNSIGNED_PAYLOAD


class S3Client:
    def __init__(self, bucket: str, endpoint: str | None, region: str | None, timeout: float) -> None:
        self._bucket, self._endpoint, self._timeout = bucket, endpoint, timeout
        self._session = botocore.session.get_session()
        with _classified(f"opening s3://{text.one_line(bucket)}"):
            if secrets.credential(_KEY_ID) or secrets.credential(_SECRET):
                self._session.set_credentials(
                    secrets.required_credential(_KEY_ID, "the S3 store"),
                    secrets.required_credential(_SECRET, "the S3 store"),
                    secrets.credential(_TOKEN),
                )
            self._keys()
            self._place = self._place_in(region)

    def send(
        self,
        method: str,
        key: str,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: Body | None = None,
        sink: Sink | None = None,
    ) -> S3Reply:
        """Send once. Raises Transient for a failure that is understood to pass, and else Refused."""
        verb = "listing" if not key else "reading" if method in ("GET", "HEAD") else "writing"
        doing = f"{verb} s3://{self._bucket}/{text.one_line(key or (query or {}).get('prefix', ''))}"
        target = (key and f"/{quote(key)}") + (f"?{urlencode(query, quote_via=quote)}" if query else "")
        if body and method == "PUT":
            headers = {**(headers or {}), "Content-MD5": base64.b64encode(body.md5).decode()}

        def send_to(place: _Place) -> S3Reply:
            signed = self._signed(method, place, target, headers)
            return place.connections.send(doing, method, place.url + target, signed, body, sink)

        with _classified(doing):
            reply = send_to(place := self._place)
            if (region := self._region_named_by(reply, place, doing)) and region != place.region:
                self._place = self._place_in(region)
                reply = send_to(self._place)
        # Joining parts can fail after the 200 has been sent.
        if method == "POST" and reply.status == 200 and xml_of(reply).tag == "Error":
            reply = reply._replace(status=500)
        if reply.status >= 300:
            raise _from_answer(doing, reply)
        return reply

    def _place_in(self, region: str | None) -> _Place:
        client: Any = self._session.create_client("s3", endpoint_url=self._endpoint, region_name=region)
        client.meta.events.register("before-call.s3", _return_unsent)
        request = client.head_bucket(Bucket=self._bucket)
        url = request["url"].rstrip("/")
        signing = request["context"].get("signing", {})
        if signing.get("signing_name", "s3") != "s3":
            raise Refused(
                f"s3://{self._bucket} is of a kind with its own way to sign, such as S3 Express",
                "use a general purpose bucket",
            )
        region = signing.get("region") or client.meta.region_name
        private_ca = self._session.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
        proxy = get_environ_proxies(url).get(urlsplit(url).scheme, "")
        return _Place(url, region, Connections(private_ca or str(get_cert_path(True)), proxy, self._timeout))

    def _region_named_by(self, reply: S3Reply, place: _Place, doing: str) -> str | None:
        is_moved = reply.status == 400 and xml_of(reply).findtext("Code", "") in _MOVED_CODES
        if not (is_moved or reply.status in _MOVED_STATUSES):
            return None
        if region := reply.headers.get("x-amz-bucket-region") or xml_of(reply).findtext("Region"):
            return region
        reply = place.connections.send(doing, "HEAD", place.url, self._signed("HEAD", place), None, None)
        return reply.headers.get("x-amz-bucket-region")

    def _signed(
        self, method: str, place: _Place, target: str = "", headers: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        request = AWSRequest(method, place.url + target, headers)
        _Signer(self._keys(), "s3", place.region).add_auth(request)
        # Cloudflare rewrites this header, so it is not signed.
        return {**dict(request.headers.items()), "Accept-Encoding": "identity"}

    def _keys(self) -> Any:
        """Those of a role are renewed as the run goes on."""
        found = self._session.get_credentials()
        if found is None:
            raise Refused("found no credentials for the S3 store", _GIVE_KEYS)
        keys = found.get_frozen_credentials()
        for name, value in ((_KEY_ID, keys.access_key), (_SECRET, keys.secret_key), (_TOKEN, keys.token)):
            if value:
                secrets.remember(name, value)
        return keys


def _return_unsent(params: dict[str, Any], **_: object) -> Any:
    """Makes a call of botocore send nothing, and return the request that it would have sent."""
    return SimpleNamespace(status_code=200), params


def body_of(content: bytes) -> Body:
    return Body(len(content), hashlib.md5(content, usedforsecurity=False).digest(), lambda: iter([content]))


def xml_of(reply: S3Reply) -> ElementTree.Element:
    """With no namespaces, since services differ in them. What is no XML counts as an empty <Error>."""
    try:
        root = ElementTree.fromstring(reply.content.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError):
        return ElementTree.Element("Error")
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


@contextmanager
def _classified(doing: str) -> Iterator[None]:
    """botocore's own failures, such as a bad setting, or a role whose keys cannot be fetched."""
    try:
        yield
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise Transient(f"{doing}: {text.one_line(str(error))}", CHECK_NETWORK) from error
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        remedy = "check the store in release.toml, and the AWS settings of this account"
        raise Refused(f"{doing}: {text.one_line(str(error))}", remedy) from error
    except OSError as error:
        raise from_os_error(error) from error


def _from_answer(doing: str, reply: S3Reply) -> RunnerError:
    status, error = reply.status, xml_of(reply)
    code = error.findtext("Code", "")
    said = f"{status} {code} {error.findtext('Message') or responses.get(status, '')}"
    cause = f"{doing}: the store answered {text.one_line(' '.join(said.split()))[:300]}"
    if code != LOCKED and (status in _PASSING_STATUSES or code in _PASSING_CODES):
        asked = reply.headers.get("retry-after", "")
        # R2 takes one write a second to a key.
        return Transient(cause, retry_after=int(asked) if asked.isdecimal() else int(status == 429))
    if code == "RequestTimeTooSkewed":
        remedy = "set this machine's clock"
    elif status in (401, 403):
        remedy = "check the credentials, and that they may list, read and write under this prefix"
    else:
        remedy = "check store, endpoint and region in release.toml, and that the bucket exists"
    return Answered(cause, remedy, status, code)
