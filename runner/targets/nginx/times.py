"""The modification time of each deployed file, from which nginx makes ETag and Last-Modified.

nginx never looks at a file's bytes: its validators are the time, in whole seconds, and the size. So
other bytes at a path must get another time, and the same bytes must keep theirs. Each time is the real
moment at which those bytes were first deployed at that path. An invented old one would make browsers
cache the page for a tenth of its supposed age.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from runner.model.release import Tree

# A time further ahead than this was not given by the runner, and must not push new files after it.
_LONGEST_LEAD_SECONDS = 3600


class Dated(NamedTuple):
    sha256: str
    time: int


def file_times(tree: Tree, deployed: Sequence[Mapping[str, Dated]], now: float) -> dict[str, int]:
    """The time for each path of `tree`. `deployed` has the files of earlier deployments, live first.

    Call it once for a deployment, and give every server the same result.
    """
    used = {file.time for files in deployed for file in files.values()}
    fresh = max([int(now), *(time + 1 for time in used if time < now + _LONGEST_LEAD_SECONDS)])
    while fresh in used:
        fresh += 1

    def time_of(path: str, sha256: str) -> int:
        earlier = [files[path] for files in deployed if path in files]
        # An adopted site, or one from an earlier version, may have given one time to two contents.
        ambiguous = {file.time for file in earlier if file.sha256 != sha256}
        return next((file.time for file in earlier if file.time not in ambiguous), fresh)

    return {path: time_of(path, file.sha256) for path, file in tree.items()}
