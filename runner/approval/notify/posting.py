"""Posts JSON to a URL that is itself a secret, so no error and no log line may quote it."""

import json
import logging
import threading

import httpx

from runner.system import console

Uploads = dict[str, tuple[str, bytes, str]]  # by field: the name, the bytes and the type of a file

TIMEOUT_SECONDS = 10
_LONGEST_WAIT_SECONDS = 3600
_LONGEST_BACKOFF_SECONDS = 5
_NOTHING_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError, httpx.UnsupportedProtocol)

logging.getLogger("httpx").setLevel(logging.WARNING)  # at INFO it logs each URL


class Undelivered(Exception):
    """The service did not take the request. `retry_after` is how long it asked to be left alone."""

    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = min(retry_after, _LONGEST_WAIT_SECONDS)


class Unanswered(Undelivered):
    """The request may have arrived."""


class Rejected(Undelivered):
    """The service understood the request, and will not do it."""


class Poster:
    def __init__(self) -> None:
        self._client: httpx.Client | None = None
        self._lock = threading.Lock()

    def post(
        self,
        url: str,
        body: dict[str, object],
        timeout: float = TIMEOUT_SECONDS,
        files: Uploads | None = None,
    ) -> httpx.Response:
        """Honours the proxy variables, and follows no redirect. With `files`, it posts a form."""
        try:
            with self._lock:
                # Made here, where a proxy variable that httpx cannot use fails a message and not the run.
                # No connection is kept: one that the server has dropped would pass for a lost reply.
                self._client = self._client or httpx.Client(limits=httpx.Limits(max_keepalive_connections=0))
            if files:
                form = {
                    key: value if isinstance(value, str) else json.dumps(value) for key, value in body.items()
                }
                return self._client.post(url, data=form, files=files, timeout=timeout)
            return self._client.post(url, json=body, timeout=timeout)
        except _NOTHING_SENT as error:
            raise Undelivered(f"no connection ({type(error).__name__})") from None
        except httpx.HTTPError as error:
            raise Unanswered(f"no answer ({type(error).__name__})") from None
        except (httpx.InvalidURL, ImportError, ValueError, OSError) as error:
            cause = f"its address, a proxy variable or SSL_CERT_FILE cannot be used ({type(error).__name__})"
            raise Undelivered(cause) from None


class Outage:
    """Counts failures in a row, and says once that they began and once that they ended."""

    def __init__(self, subject: str, consequence: str) -> None:
        self._subject, self._consequence = subject, consequence
        self._failures = 0
        self._began = self._ended = False

    def failed(self, error: Exception) -> float:
        """How long to wait before the next try."""
        if not self._began:
            self._began = True
            cause = error if isinstance(error, Undelivered) else f"internal error ({type(error).__name__})"
            console.warn(f"{self._subject}: {cause}; {self._consequence}")
        self._failures += 1
        backoff = min(0.25 * 2.0 ** min(self._failures, 10), _LONGEST_BACKOFF_SECONDS)
        return max(backoff, error.retry_after if isinstance(error, Undelivered) else 0)

    def over(self) -> None:
        if self._failures and not self._ended:
            # A service that flaps gets two reports, not one a flap.
            console.warn(f"{self._subject}: working again")
            self._ended, self._began = True, False
        self._failures = 0
