"""What a target knows, before any deploy, of how one of its servers is connected."""

from collections.abc import Sequence
from typing import NamedTuple

from runner.system.errors import RunnerError


class Wiring(NamedTuple):
    errors: Sequence[RunnerError]
    preview_url: str
    # What to do if nothing answers there. None: the server will open that port itself, at the deploy.
    remedy_for_silence: str | None
    asked_as: str = ""  # as in Endpoint
