"""`[promotion]`: production takes only site files that are live on staging."""

from runner.checks.sweep.staging import require_live_on_staging
from runner.machine.concerns import Concerns
from runner.release.locations import Locations
from runner.release.release import canonical
from runner.release.settings import Config
from runner.run.workspace import Workspace
from runner.stores.seal import Seal
from runner.system.files import read_if_present, write_atomic

FORMAT = 1
_FILE = "promoted.json"


def check_promotion(workspace: Workspace, seal: Seal) -> Concerns:
    config, target = workspace.config, workspace.target
    if config.promotion is None:
        return Concerns()
    url = config.promotion.staging_url
    if read_if_present(workspace.paths.evidence / _FILE) != _record(url, seal):
        base = workspace.contents(seal.base)
        require_live_on_staging(
            seal.release, base, target.endpoint(url), config.verify, target.behaviour.max_rate
        )
    return Concerns(evidence=(f"Promotion: every site file was read from {url}, with the same bytes",))


def remember_promotion(config: Config, paths: Locations, seal: Seal) -> None:
    """Call once the startup checks have passed. Staging may then move on while this release waits."""
    if promotion := config.promotion:
        write_atomic(paths.evidence / _FILE, _record(promotion.staging_url, seal))


def _record(url: str, seal: Seal) -> bytes:
    attempt = {
        "release": seal.release.id,
        "base": seal.base and seal.base.id,
        "endings": seal.earlier_endings,
    }
    return canonical({"format": FORMAT, "staging_url": url, **attempt})
