"""Whether a folder is what a site serves today, so that making it live changes nothing for visitors."""

from pathlib import Path

from runner.checks.sweep import urls
from runner.checks.sweep.probes import record_responses
from runner.release.deployment import Endpoint
from runner.release.files.content_types import BY_EXTENSION
from runner.release.release import Tree
from runner.release.settings.verify import VerifyConfig
from runner.system.errors import Refused
from runner.system.text import some

_SAMPLE = 500


def require_served(live: Endpoint, files: Tree, folder: Path, settings: VerifyConfig) -> None:
    """Ask live for a sample of the folder's files. Raises Refused unless it answers with their bytes.

    A file that the server's own rules deny or redirect proves nothing either way, and those rules stay.
    """
    names = [name for name in sorted(files) if _is_plain(name)] or sorted(files)
    by_path = {live.base + _path_of(name): name for name in names[:: len(names) // _SAMPLE + 1]}
    responses = record_responses(live, list(by_path), settings)["responses"]
    rewritten = urls.Patterns(settings.rewritten)
    same, other = [], []
    for path, response in responses.items():
        is_equal = response.get("sha256") == files[by_path[path]].sha256 or rewritten.matching(path)
        if response["status"] == 200 and is_equal:
            same.append(path)
        elif response["status"] in (200, 404) and not _is_error_page(path):
            other.append(path)
    if other or not same:
        sign = f"it lacks or has other bytes at {some(other)}" if other else "it serves none of those files"
        raise Refused(
            f"{folder} is not what {live.url}{live.base} serves today: {sign}",
            "give the folder that nginx's `root` names now, before you replace `root` with the include. "
            "To publish other files, release them with `run`",
        )


def _is_plain(name: str) -> bool:
    """Servers often hide names that start with a dot, and run scripts instead of sending them."""
    return "/." not in f"/{name}" and name.rpartition(".")[2].lower() in BY_EXTENSION


def _is_error_page(path: str) -> bool:
    """Such as /404.html or /50x.html, which nginx's `internal` answers with 404."""
    stem = path.rpartition("/")[2].partition(".")[0]
    return len(stem) == 3 and stem[:2].isdigit()


def _path_of(name: str) -> str:
    path = f"/{name}"
    return path.removesuffix("index.html") if path.endswith("/index.html") else path
