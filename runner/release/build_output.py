"""A site in the Build Output format: public files, functions, and routes of its own in config.json.

Other code asks `Serving.public_folder` and `Serving.has_own_routes`, which any such format could answer.
"""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner.release.release import Release, Serving, Tree

_LARGEST_BUILD_CONFIG = 64 << 20
_FUNCTION = re.compile(r"functions(/.*?)\.func(?:/|$)")


def recognised(folder: Path, tree: Tree, serving: Serving) -> tuple[Tree, Serving]:
    """Both as they are, unless the folder is build output."""
    if not (built := _config(folder, tree)):
        return tree, serving
    # `vercel build` keeps its timings there, which would make every build another release.
    tree = {name: file for name, file in tree.items() if not name.startswith("diagnostics/")}
    return tree, serving._replace(prebuilt=True, renamed=_renamed_files(built))


def function_routes(release: Release) -> set[str]:
    names = release.site if release.serving.prebuilt else ()
    return {found[1] for name in names if (found := _FUNCTION.match(name))}


def _config(folder: Path, tree: Tree) -> dict[str, Any]:
    """Empty unless the site is Vercel build output."""
    if "config.json" not in tree or tree["config.json"].size > _LARGEST_BUILD_CONFIG:
        return {}
    with suppress(ValueError, RecursionError):
        described = json.loads((folder / "config.json").read_bytes())
        has_output = any(os.path.isdir(folder / name) for name in ("static", "functions"))
        if has_output and isinstance(described, dict) and described.get("version") == 3:
            return described
    return {}


def _renamed_files(built: dict[str, Any]) -> dict[str, str] | None:
    with suppress(AttributeError):  # the target's check says what is wrong with malformed overrides
        paths = {name: override.get("path") for name, override in built.get("overrides", {}).items()}
        return {name: path for name, path in paths.items() if isinstance(path, str)} or None
    return None
