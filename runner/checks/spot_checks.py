"""What a server gives for a path in the end, once its redirects within the site are followed."""

from collections.abc import Callable, Collection
from typing import NamedTuple


class Outcome(NamedTuple):
    status: int  # 0: it could not be learned
    type: str = ""
    sha256: str = ""  # empty for a long body
    fault: str = ""  # why it could not be learned


# From paths with their queries, as they are sent, to the outcome of each.
SpotChecker = Callable[[Collection[str]], dict[str, Outcome]]
