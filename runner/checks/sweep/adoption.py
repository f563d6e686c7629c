"""Whether a folder is what a site serves today, so that making it live changes nothing for visitors."""

import re
import secrets
from pathlib import Path

from runner.checks.sweep.comparing import Expected
from runner.checks.sweep.probes import record_responses
from runner.checks.sweep.site_client import SiteClient
from runner.release import urls
from runner.release.deployment import Endpoint
from runner.release.files.content_types import BY_EXTENSION
from runner.release.release import Tree
from runner.release.routing.router import encode_path
from runner.release.settings.verify import VerifyConfig
from runner.system.errors import Refused
from runner.system.text import some

# nginx's `internal` answers these with 404, and still needs them.
_ERROR_PAGE = re.compile(r"(?:^|/)[45]\d[\dx]\.html?$")
_RUN_BY_THE_SERVER = (".php", ".cgi", ".shtml")


def require_served(
    live: Endpoint, files: Tree, folder: Path, settings: VerifyConfig, earlier: Tree | None = None
) -> set[str]:
    """Ask live for each of the folder's files. Raises Refused unless it answers with their bytes.

    A file that the server's own rules deny or redirect proves nothing either way, and those rules stay.
    Returns the files that live may be hiding or may lack, which must be left out of the copy.
    `earlier` is the copy that was adopted before, which nginx may be serving.
    """
    gone = {name: file for name, file in (earlier or {}).items() if name not in files}
    names = {live.base + path: name for name in {*files, *gone} for path in _paths_of(name)}
    expected = {
        encode_path(path): Expected(200, *(files.get(name) or gone[name])) for path, name in names.items()
    }
    served = {target for target, _, fault in SiteClient(live, settings).compare(expected) if not fault}
    # The rest is read twice, to tell a steady answer from one that changes at every reading.
    nowhere = f"{live.base}/{secrets.token_hex(8)}.html"
    rest = [path for path, name in names.items() if name in gone or encode_path(path) not in served]
    responses = record_responses(live, [*rest, nowhere], settings)["responses"]
    rewritten = urls.Patterns(settings.rewritten)
    same, other, hidden = set[str](), set[str](), set[str]()
    for path, name in names.items():
        response = responses.get(path, {"status": 404})
        status, is_served = response["status"], encode_path(path) in served
        # Some sites answer every unknown path with one page, or with one redirect.
        is_absent = status == 404 or (status < 400 and response == responses.get(nowhere))
        if name in gone:
            other |= {name} if is_served and not is_absent else set()
        elif is_served or (status == 200 and rewritten.matching(path)):
            same.add(name)
        elif is_absent and not _ERROR_PAGE.search(name):
            (other if _is_plain(name) else hidden).add(name)
        elif status == 200 and not is_absent and not name.endswith(_RUN_BY_THE_SERVER):
            other.add(name)
    if (other := other - same) or not same:
        sign = f"it differs at {some(sorted(other))}" if other else "it serves none of those files"
        raise Refused(
            f"{folder} is not what {live.url}{live.base} serves today: {sign}",
            "give the folder that nginx's `root` names now. If the live include has replaced `root` already, "
            "put `root` back in its place, reload nginx, and adopt again. To publish files that are not "
            "served today, release them with `run`",
        )
    return hidden - same


def _is_plain(name: str) -> bool:
    """Servers often hide names that start with a dot, and kinds of file that are no part of a site."""
    return "/." not in f"/{name}" and name.rpartition(".")[2].lower() in BY_EXTENSION


def _paths_of(name: str) -> set[str]:
    """An index is asked for by its own name too, since its folder may redirect."""
    return {f"/{name}", re.sub(r"/index\.html$", "/", f"/{name}")}
