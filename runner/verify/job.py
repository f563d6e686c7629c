"""What a sweep is asked to do."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from runner.model.config.verify import VerifyConfig
from runner.model.deployment import Behaviour, Endpoint
from runner.model.release import Release


@dataclass(frozen=True, kw_only=True)
class Sweep:
    release: Release
    endpoint: Endpoint  # the server under test
    live: Endpoint  # absolute targets on this origin are followed on `endpoint`
    settings: VerifyConfig
    behaviour: Behaviour
    aliases: Sequence[str] = ()  # the site's other domains, as URLs; followed on `endpoint` too
    hosts: Sequence[str] = ()  # further URLs that release.toml names
    base: Release | None = None
    keep: Sequence[str] = ()
    after_switch: bool = False
    excused: Collection[str] = ()  # Report.excused of the approved sweep
    sample: int | None = None  # check only so many URLs, and the marker
    # None draws the sample afresh. Seeds 0, 1, 2... give samples that rotate until they cover the site.
    seed: int | None = None
    media: bool = True
    observations: Path | None = None  # where to keep every reply, for a replay
