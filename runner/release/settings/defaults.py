"""What `format = 2` changes. It changes defaults only: each is a setting that either format may give.

To add one, give the field its format 1 default as usual, add a row here, and add the same row to the table
in docs/reference/release-toml.md. No other code may ask which format a file has.
"""

from typing import Any, NamedTuple

from pydantic import JsonValue

NEWEST_FORMAT = 2
# Leaving out one of these tables turns its feature off, so a default must not bring it into being.
_OPTIONAL_TABLES = {"media", "cloudflare", "telegram", "webhook"}


class Default(NamedTuple):
    key: str  # dotted, such as "cutover.roll_back_when_down"
    value: JsonValue  # under format 2
    change: str  # one sentence on what that does
    target: str | None = None  # for a key that only this `[deploy] target` has


FORMAT_2_DEFAULTS = (
    Default(
        "site.keep_assets_days", 7, "Dropped assets with hashed names stay served for 7 days, for open tabs."
    ),
    Default(
        "mappings.ask_about_changes",
        True,
        "A live redirect may lead elsewhere, as when a page is renamed again, if a person approves.",
    ),
    Default(
        "cutover.roll_back_when_down",
        True,
        "A lasting 503 or refused connections after the switch, where live answered before, roll back.",
    ),
    Default(
        "mappings.like_old_host",
        True,
        "A redirect file means what it meant on Netlify or Vercel: a file beats an unforced rule, and so on.",
    ),
    Default("mappings.build_redirects", True, "A `_redirects` in the build is applied, and not published."),
    Default("mappings.build_headers", True, "A `_headers` in the build is applied, and not published."),
    Default(
        "verify.lost_urls", "person", "A URL that works on live and not on the candidate needs a person."
    ),
    Default(
        "inspect.enforce",
        True,
        "What the site checks find blocks the release or needs a person, instead of only warning.",
    ),
    Default("verify.streams", 4, "A sweep keeps four times as many requests in flight over HTTP/2."),
    Default(
        "audit.keep_releases",
        30,
        "The seals and sweep results of older releases are deleted. Every event, HOLD and GO stays.",
    ),
)


def left_unset(file: dict[str, Any]) -> list[Default]:
    """The defaults that bear on this parsed file, and that it does not set itself."""
    return [default for default in FORMAT_2_DEFAULTS if _is_left_unset(default, file)]


def _is_left_unset(default: Default, file: dict[str, Any]) -> bool:
    *tables, name = default.key.split(".")
    table: Any = file
    for inner in tables:
        if not isinstance(table, dict) or (inner in _OPTIONAL_TABLES and not table.get(inner)):
            return False
        table = table.get(inner, {})
    deploy = file.get("deploy")
    target = deploy.get("target") if isinstance(deploy, dict) else None
    return isinstance(table, dict) and name not in table and default.target in (None, target)


def with_default(table: dict[str, Any], key: str, value: JsonValue) -> dict[str, Any]:
    """A copy of `table` in which the dotted `key` has `value`."""
    name, _, rest = key.partition(".")
    return {**table, name: with_default(table.get(name, {}), rest, value) if rest else value}
