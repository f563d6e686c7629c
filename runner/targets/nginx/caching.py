"""Cache-Control on the runner's own nginx, wherever no header rule gives one."""

from collections.abc import Iterable

from runner.release.files.hashed_names import is_hashed_asset
from runner.targets.nginx import table
from runner.targets.nginx.headers import Headers
from runner.targets.nginx.scope import Scope, on_match

ADDING = "add_header Cache-Control $rr_cache;"  # not `always`: no error may be kept


def lines(names: Iterable[str], headers: Headers, scope: Scope) -> list[str]:
    """A hashed asset is kept for a year. A cache must ask again for all else, so a switch shows at once.

    They follow `Pages.lines`. A hashed file that answers for another path, through a rule, is not kept.
    """
    found = ["set $rr_cache no-cache;"]
    if rows := [(f"/{name}", "") for name in sorted(names) if is_hashed_asset(name) and table.can_hold(name)]:
        bucket = table.bucket_of("$rr_asset", rows, scope)
        found += [
            'set $rr_ask "";',
            on_match("$rr_file", r"^(?<rr_asset>[^\t\n]+)\z", f"set $rr_ask {bucket};"),
            'if ($rr_file != $rr_name) { set $rr_ask ""; }',
            on_match("$rr_ask", table.ROW, 'set $rr_cache "max-age=31536000, immutable";'),
        ]
    if of_rules := headers.variable("cache-control"):
        found.append(f'if ({of_rules}) {{ set $rr_cache ""; }}')
    return found
