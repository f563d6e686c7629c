"""The files that are shipped beside the code: units/ and SKILL.md."""

from pathlib import Path

PACKAGE = Path(__file__).parents[2]


def packaged(name: str) -> Path:
    """A wheel has it inside the package, and a checkout beside it."""
    return PACKAGE / name if (PACKAGE / name).exists() else PACKAGE.parent / name
