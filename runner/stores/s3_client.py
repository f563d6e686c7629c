"""boto3, set up for any S3 service, and the one place where its failures are classified."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import boto3
import botocore.session
import urllib3.exceptions
from botocore import exceptions
from botocore.config import Config

from runner.system import files, secrets, text
from runner.system.errors import Refused, RunnerError, Transient, from_os_error

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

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
_BROKEN_CONNECTION = (
    exceptions.EndpointConnectionError,
    exceptions.ConnectTimeoutError,
    exceptions.ReadTimeoutError,  # also a TLS handshake that timed out
    exceptions.ConnectionClosedError,
    exceptions.ProxyConnectionError,
    exceptions.ResponseStreamingError,
    exceptions.IncompleteReadError,
    ssl.SSLEOFError,
    ssl.SSLZeroReturnError,
    ssl.SSLSyscallError,
)


class Answered(Refused):
    """The service refused a request. The store gives some answers a meaning, such as 404 and 412."""

    def __init__(self, cause: str, remedy: str, status: int, code: str) -> None:
        super().__init__(cause, remedy)
        self.status = status
        self.code = code


def connect(endpoint: str | None, region: str | None, timeout: float, connections: int) -> "S3Client":
    core = botocore.session.get_session()
    # No date of a reply is used, and parsing them is most of the cost of a listing.
    core.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=lambda date: date)
    session = boto3.Session(botocore_session=core, **_given_keys())
    _remember_keys(session)
    settings = Config(
        # botocore's own retry of a lost reply would meet the first attempt's object.
        retries={"total_max_attempts": 1},
        connect_timeout=timeout,
        read_timeout=timeout,
        max_pool_connections=connections,
        parameter_validation=False,
        # Content-MD5 is signed and guards the body. Many services reject or mangle other checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
        s3={"payload_signing_enabled": False},
    )
    client = session.client("s3", endpoint_url=endpoint, region_name=region, config=settings)
    client.meta.events.register("before-sign.s3.PutObject", _send_small_bodies_at_once)
    # Keys of a role are renewed as the run goes on.
    client.meta.events.register("before-send.s3", lambda **_: _remember_keys(session))
    return client


def _given_keys() -> dict[str, Any]:
    if not (secrets.credential(_KEY_ID) or secrets.credential(_SECRET)):
        return {}
    return {
        "aws_access_key_id": secrets.required_credential(_KEY_ID, "the S3 store"),
        "aws_secret_access_key": secrets.required_credential(_SECRET, "the S3 store"),
        "aws_session_token": secrets.credential(_TOKEN),
    }


def _remember_keys(session: boto3.Session) -> None:
    found = session.get_credentials()
    if found is None:
        raise Refused("found no credentials for the S3 store", _GIVE_KEYS)
    keys = found.get_frozen_credentials()
    for name, value in ((_KEY_ID, keys.access_key), (_SECRET, keys.secret_key), (_TOKEN, keys.token)):
        if value:
            secrets.remember(name, value)


def _send_small_bodies_at_once(request: Any, **_: object) -> None:
    """Waiting for "100 Continue" costs a round trip."""
    if int(request.headers.get("Content-Length", 0)) <= files.CHUNK:
        del request.headers["Expect"]


@contextmanager
def classified(doing: str) -> Iterator[None]:
    """Raise Transient for a failure that is understood to pass, and Refused for every other."""
    try:
        yield
    except exceptions.ClientError as error:
        raise _from_answer(doing, error) from error
    except (exceptions.BotoCoreError, urllib3.exceptions.HTTPError) as error:
        raise _from_failure(doing, error) from error
    except OSError as error:
        raise from_os_error(error) from error


def _from_answer(doing: str, error: exceptions.ClientError) -> RunnerError:
    reply, details = error.response.get("ResponseMetadata"), error.response.get("Error", {})
    status, code = reply["HTTPStatusCode"] if reply else 0, details.get("Code") or ""
    said = f"{status} {'' if code.isdigit() else code} {details.get('Message') or ''}"
    cause = f"{doing}: the store answered {text.one_line(' '.join(said.split()))[:300]}"
    if code != LOCKED and (status in _PASSING_STATUSES or code in _PASSING_CODES):
        asked = reply["HTTPHeaders"].get("retry-after", "") if reply else ""
        # R2 takes one write a second to a key.
        return Transient(cause, retry_after=int(asked) if asked.isdecimal() else int(status == 429))
    if code == "RequestTimeTooSkewed":
        remedy = "set this machine's clock"
    elif status in (401, 403):
        remedy = "check the credentials, and that they may list, read and write under this prefix"
    else:
        remedy = "check store, endpoint and region in release.toml, and that the bucket exists"
    return Answered(cause, remedy, status, code)


def _from_failure(doing: str, error: Exception) -> RunnerError:
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, RunnerError):  # raised by the body as it was sent
            return cause
    said = f"{doing}: {text.one_line(str(error))}"
    if any(isinstance(cause, _BROKEN_CONNECTION) for cause in causes):
        return Transient(said, "check the network and the endpoint, then start again")
    if isinstance(error, exceptions.SSLError):
        return Refused(said, "check the endpoint; for a private CA, set AWS_CA_BUNDLE to its certificate")
    return Refused(said, "check the store in release.toml, and the AWS settings of this account")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
