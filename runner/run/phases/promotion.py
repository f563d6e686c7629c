"""`[promotion]`: production takes only site files that are live on staging."""

from dataclasses import dataclass

from runner.checks.sweep.staging import require_live_on_staging
from runner.machine.concerns import Concerns
from runner.release.locations import Locations
from runner.release.settings import Config
from runner.run.workspace import Workspace
from runner.stores.seal import Seal
from runner.system import formats
from runner.system.files import write_atomic
from runner.system.formats import Record


@dataclass(frozen=True)
class _Promoted:
    """Staging had the files of this attempt at a release."""

    staging_url: str
    release: str
    base: str | None
    endings: int


PROMOTED, _FILE = Record(_Promoted, formats.PROMOTION), "promoted.json"


def check_promotion(workspace: Workspace, seal: Seal) -> Concerns:
    config, target = workspace.config, workspace.target
    if config.promotion is None:
        return Concerns()
    url = config.promotion.staging_url
    if PROMOTED.read_or_none(workspace.paths.evidence / _FILE) != _promoted(url, seal):
        base = workspace.contents(seal.base)
        require_live_on_staging(
            seal.release, base, target.endpoint(url), config.verify, target.behaviour.max_rate
        )
    return Concerns(evidence=(f"Promotion: every site file was read from {url}, with the same bytes",))


def remember_promotion(config: Config, paths: Locations, seal: Seal) -> None:
    """Call once the startup checks have passed. Staging may then move on while this release waits."""
    if promotion := config.promotion:
        write_atomic(paths.evidence / _FILE, PROMOTED.to_bytes(_promoted(promotion.staging_url, seal)))


def _promoted(url: str, seal: Seal) -> _Promoted:
    return _Promoted(url, seal.release.id, seal.base.id if seal.base else None, seal.earlier_endings)
