from collections.abc import Sequence

from runner.errors import RunnerError
from runner.model.release import Mapping, Release
from runner.targets.nginx import limits


def check(mappings: Sequence[Mapping], _prefix: str) -> list[RunnerError]:
    return limits.check(Release({}, mappings=tuple(mappings)))
