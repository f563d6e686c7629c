"""Reads the release.toml of earlier versions. No other code knows its `format`, or the keys that are gone."""

from typing import Any

from runner.release.settings.mistakes import Mistake

NEWEST_FORMAT = 2  # both 1 and 2 are read alike

# These switches are now always on. Each has the step for a file that turns it off.
_ALWAYS_ON = {
    ("cutover", "roll_back_when_down"): "a release that takes the site down is always rolled back",
    ("inspect", "enforce"): 'to make a site check only warn, write levels = { KIND = "warning" }',
    ("mappings", "ask_about_changes"): "a change to a live redirect now waits for a person",
    ("mappings", "like_old_host"): "add ! to the status of each redirect that must win over a file",
    ("mappings", "build_redirects"): "to apply none of the build's rules, have the build delete `_redirects`",
    ("mappings", "build_headers"): "to apply none of the build's headers, have the build delete `_headers`",
}


def migrate(data: dict[str, Any]) -> list[Mistake]:
    """Take what is obsolete out of a parsed file. Returns the keys that ask for behaviour that is gone."""
    if data.get("format") in (1, NEWEST_FORMAT):
        del data["format"]
    mistakes = []
    for (table, key), step in _ALWAYS_ON.items():
        if not isinstance(data.get(table), dict) or key not in data[table]:
            continue
        if data[table][key] is True:
            del data[table][key]
        else:
            cause = f"{table}.{key} can no longer be turned off"
            mistakes.append(Mistake((table, key), cause, f"remove it; {step}"))
    return mistakes
