"""Where the bytes of a deployment's files can be had."""

from collections.abc import Iterable, Iterator

from runner.release.deployment import Deployment
from runner.release.files.file_reader import Files
from runner.release.release import Release
from runner.release.settings import Config
from runner.run.workspace import Workspace
from runner.stores.contents.reader import Folder, Reader


def input_reader(config: Config, inputs: Release) -> Files:
    return Reader(inputs.site, [Folder(config.site.dir, inputs.site)])


def deployment_reader(
    workspace: Workspace, deployment: Deployment, served: Release, inputs: Release
) -> Files:
    """Reads `served`, the contents of `deployment`: from the inputs, the target's disk, or else live."""
    folders = [Folder(workspace.config.site.dir, inputs.site)]
    target = workspace.target
    if folder := target.disks.site_folder(deployment):
        folders.append(Folder(folder, served.site))

    def from_live(names: Iterable[str]) -> Iterator[tuple[str, bytes | None]]:
        from runner.checks.sweep.site_client import SiteClient

        server = SiteClient(workspace.live, workspace.config.verify, rate=target.behaviour.max_rate)
        return server.download(served, names)

    return Reader(served.site, folders, from_live)
