"""Whose a root is. The runner changes and deletes things only under a root that is this site's.

A site is known by its address. Its name may be another project's too, and its folder and its git history
differ between hosts and clones.
"""

import os

from runner.system.errors import Refused
from runner.system.text import one_line, some
from runner.targets.nginx.connector import Connector, Step, WriteFile
from runner.targets.nginx.survey import CLAIM, RECORD, Survey

# What a deployment would replace or prune, and the sign of a folder that nginx serves.
_IN_THE_WAY = ["releases/*", "trees/*", "http/*", "reserve/*", "previous", "index.*"]


class ForeignRoot(Refused):
    pass


def require_own(connector: Connector, survey: Survey, site: str) -> None:
    root, owner = connector.show(survey.root), _owner(survey)
    remedy = "set [deploy] root to a folder for this site alone, and use that in nginx's include lines"
    if owner and owner != site:
        raise ForeignRoot(
            f"{root} belongs to the site at {one_line(owner)}, and this is {site}",
            f"{remedy}. If that site has only moved to this address, delete {root}/{CLAIM}",
        )
    # Earlier versions wrote no claim, so their roots are known by their deployments.
    if owner or any(f"releases/{name}/{RECORD}" in survey.seen.names for name in survey.folders):
        return
    if found := connector.look(names=_IN_THE_WAY).names | survey.seen.links.keys():
        raise ForeignRoot(f"{root} holds files that the runner did not write: {some(sorted(found))}", remedy)


def claiming(survey: Survey, site: str) -> list[Step]:
    return [] if _owner(survey) else [WriteFile(CLAIM, os.fsencode(f"{site}\n"))]


def _owner(survey: Survey) -> str:
    return os.fsdecode(survey.seen.contents.get(CLAIM, b"").strip(b"\0 \r\n"))
