"""What lies where under ROOT. Only a deployment's `site` and `site.beside` are ever served.

release-runner.site        the address of the site that this root belongs to
http/release-runner.conf   includes the redirect tables of the deployments in use
live, preview              links to releases/ID/live and releases/ID/preview
previous                   what `live` was before the last switch
releases/ID/               one deployment:
  deployment.json            what it should hold; written last and deleted first
  tables.conf, live/, preview/   its configuration
  release.json, inventory    what that configuration is derived from
  site                       a link into trees/
  beside/OTHER/              links to some assets of another deployment
  site.beside                a link into that, served where `site` has no such file
trees/DIGEST/              the files, shared between deployments
reserve/                   disk space that is set aside for a rollback
"""

import errno
import os
from pathlib import Path
from typing import Literal

from runner.system.files import read_if_present, sync_folder, write_atomic
from runner.targets.nginx.syntax import include

LinkRole = Literal["live", "preview"]
ROLES: tuple[LinkRole, ...] = ("live", "preview")
FILE_MODE = 0o644
FOLDER_MODE = 0o755


def include_lines(root: Path, base: str = "") -> list[str]:
    """What the operator adds to nginx's configuration, once. `base` is the path that the site lies under."""
    place = f"to serve {base}/; keep `root`" if base else "in place of `root`"
    return [
        f"{include(root / 'http', '*.conf')}  # in the http block",
        f"{include(root / 'live', '*.conf')}  # in the live server block, {place}",
        f"{include(root / 'preview', '*.conf')}  # in the preview server block",
    ]


def make_folder(folder: Path) -> None:
    """Make it and its missing parents so that nginx's workers can enter, whatever the umask."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        folder.chmod(FOLDER_MODE)


def open_to_workers(folder: Path) -> None:
    """For the runner's own folders, which a crash or another writer may have left with the umask's mode."""
    make_folder(folder)
    if (mode := folder.stat().st_mode) & FOLDER_MODE != FOLDER_MODE:
        folder.chmod(mode | FOLDER_MODE)


def write_file(path: Path, data: bytes) -> None:
    open_to_workers(path.parent)
    if read_if_present(path) != data:
        write_atomic(path, data, mode=FILE_MODE)


def write_link(link: Path, target: str) -> None:
    partial = link.with_name(f".partial-{link.name}")
    partial.unlink(missing_ok=True)
    partial.symlink_to(target)
    partial.replace(link)
    sync_folder(link.parent)


def read_link(link: Path | str) -> str | None:
    try:
        return os.readlink(link)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EINVAL):
            return None
        raise
