"""The calls of the Telegram Bot API, with its refusals told from its outages."""

from typing import Any

from runner.approval.notify.posting import TIMEOUT_SECONDS, Poster, Rejected, Undelivered, Uploads


class Bot:
    def __init__(self, api: str, token: str) -> None:
        self._url, self._token = f"{api}/bot{token}", token
        self._poster = Poster()

    def call(
        self,
        method: str,
        *,
        patience: float = TIMEOUT_SECONDS,
        files: Uploads | None = None,
        **parameters: object,
    ) -> Any:
        response = self._poster.post(f"{self._url}/{method}", parameters, patience, files)
        status = response.status_code
        if status == 413:
            raise Rejected("413 the file is too large")
        try:
            reply = response.json()
            if reply["ok"]:
                return reply["result"]
            description = str(reply["description"]).replace(self._token, "TOKEN")[:200]
            retry_after = float(reply.get("parameters", {}).get("retry_after", 0))
        except (ValueError, LookupError, TypeError, AttributeError):
            raise Undelivered(f"HTTP {status}, and not from the Bot API") from None
        if status == 409:
            raise Undelivered("another program or a webhook reads this bot; give each site a bot of its own")
        if status in (401, 404):
            raise Undelivered("it does not know the token in TELEGRAM_BOT_TOKEN")
        raise (Rejected if status in (400, 403) else Undelivered)(f"{status} {description}", retry_after)
