"""The copy that `adopt` makes, and the proof that making it live changes nothing for visitors."""

from pathlib import Path

from runner.checks.sweep.adoption import require_served
from runner.checks.sweep.probes import first_reply, record_responses
from runner.machine.actions import Copy
from runner.release.deployment import Deployment, Endpoint
from runner.release.release import Release, Serving, Tree
from runner.release.routing.router import page_paths
from runner.release.settings.verify import VerifyConfig
from runner.run.phases.deployed_files import KeepsFilesHere
from runner.run.workspace import Workspace
from runner.system.errors import Refused, raise_all
from runner.system.text import some
from runner.targets.protocol import Adopting


def copy(workspace: Workspace, action: Copy, adopted_before: Deployment | None) -> Deployment:
    target, settings, folder = workspace.target, workspace.config.verify, action.folder
    assert isinstance(target, Adopting)
    made = target.copy_served(folder)
    files = target.files(made) or {}
    if made == adopted_before:
        return made
    # A server that is still empty only gets what the others serve already.
    serving = [server.live for server in target.servers if first_reply(server.live, settings).status != 404]
    is_here = isinstance(target, KeepsFilesHere) and target.site_folder(made) is not None
    for live in serving or [workspace.live]:
        if action.may_fill_empty_site and is_here and first_reply(live, settings).status != 200:
            raise_all(workspace.guard.scan_paths([folder])[0].errors)  # they may be new to the public
        else:
            require_served(live, files, folder, settings)
        if adopted_before:
            _require_changes_served(live, target.files(adopted_before) or {}, files, folder, settings)
    return made


def _require_changes_served(
    live: Endpoint, old: Tree, new: Tree, folder: Path, settings: VerifyConfig
) -> None:
    """nginx may be serving the earlier copy, so a sample will not do: each difference must show on live."""
    names = {name for name in {*old, *new} if old.get(name) != new.get(name)}
    paths = {
        name: path
        for path, name in page_paths(Release({**old, **new}, serving=Serving(base=live.base))).items()
        if name in names
    }
    served = record_responses(live, list(paths.values()), settings)["responses"]
    unserved = [
        name
        for name, path in paths.items()
        if served.get(path, {}).get("sha256") != (new[name].sha256 if name in new else None)
    ]
    if unserved:
        raise Refused(
            f"{folder} is not what {live.url} serves today: it differs at {some(sorted(unserved))}",
            "to publish these files, release them with `run`",
        )
