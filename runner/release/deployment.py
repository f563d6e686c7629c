"""What a target says of itself and of its deployments."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from runner.release.release import MARKER_PATH
from runner.release.routing.rule_index import encode_path
from runner.system.errors import RunnerError


@dataclass(frozen=True)
class Deployment:
    id: str  # the target's own
    release: str | None = None  # None: it has no marker, so something else deployed it
    url: str = field(default="", compare=False)  # where it answers without being live, if anywhere

    def __str__(self) -> str:
        if self.release is None:
            return f"{self.id} (no release marker)"
        return self.id if self.id == self.release else f"{self.release} (deployment {self.id})"


@dataclass(frozen=True)
class Endpoint:
    """A server to sweep. The headers may be secret: they go to this origin and to no other."""

    url: str  # no trailing slash
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    # For one server of several: the site's URL. `url` is connected to, with the site's Host and TLS name.
    asked_as: str = ""
    base: str = ""  # the path that the site lies under, decoded. `url` never has it

    @property
    def marker_path(self) -> str:
        """Percent-encoded."""
        return encode_path(self.base) + MARKER_PATH


@dataclass(frozen=True)
class Behaviour:
    """What the verifier must know to judge a target fairly."""

    # It may redirect between /a, /a/, /a.html and /a/index.html before it serves the page.
    clean_url_redirects: bool = False
    # It merges a request's query into the target's own in an order of its choosing.
    reorders_query: bool = False
    # A rewrite that finds no file goes on to the fallback or to later rules, and so may not give a 404.
    rewrites_fall_through: bool = False
    max_rate: float = 0  # requests a second that it tolerates; 0 is no limit
    # Its operator sets the server up, so faults that only its configuration can mend are noted and pass.
    set_up_by_operator: bool = False
    # `preview` and `switch` return only when nothing answers for the deployment before any more.
    waits_until_settled: bool = False


class Wiring(NamedTuple):
    """What a target knows, before any deploy, of how one of its servers is connected."""

    errors: Sequence[RunnerError]
    preview_url: str
    # What to do if nothing answers there. None: the server will open that port itself, at the deploy.
    remedy_for_silence: str | None
    asked_as: str = ""  # as in Endpoint
