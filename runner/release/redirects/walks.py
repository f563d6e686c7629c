"""Follow each redirect within the site, as a browser would, to find loops and chains."""

from collections.abc import Iterator
from urllib.parse import unquote

from runner.release.notes import brief
from runner.release.redirects.arranging import Arranged
from runner.release.redirects.rules import Place, RuleCollector, line_of, way_to_set_aside
from runner.release.routing.router import Request, Router, as_rule
from runner.release.routing.rule_examples import examples
from runner.release.routing.rules import GROUP, MAX_HOPS, Rule, is_exact
from runner.release.urls import without_dot_segments

# What a splat is tried with: nothing, and something that no other rule names.
_RESTS = ("", "\N{HORIZONTAL ELLIPSIS}")
_MOST_SHOWN = 5


def check_walks(arranged: Arranged, rules: RuleCollector) -> None:
    router = Router(arranged.release)
    reported: set[Rule | None] = set()
    places: dict[Rule, Place] = {}  # filled only if there is a loop to tell of
    for start in _starts(arranged, router):
        trail = _walk(start, router, rules)
        if len(trail) <= MAX_HOPS:
            if len(trail) > 1:
                rules.notes.add("Redirects that take several hops", trail[0].source)
        elif ends_at_files := next(filter(_yields_to_files, trail[MAX_HOPS // 2 :]), None):
            rules.notes.add(
                "Redirects that loop where no file answers, as on the old host", ends_at_files.source
            )
        else:
            places = places or _places_by_rule(arranged)
            # One mistake in site_path would otherwise be reported for every media file.
            causes = {rule if rule in places else None for rule in trail}
            if reported.isdisjoint(causes):
                _refuse(trail, places, rules)
            reported |= causes
    for rule in arranged.release.rules:
        if not rule.is_redirect and not GROUP.search(rule.target) and not router.page_for(rule.target):
            rules.notes.add("Rules whose page is not in the site", str(arranged.places[rule]))


def _places_by_rule(arranged: Arranged) -> dict[Rule, Place]:
    return {one if isinstance(one, Rule) else as_rule(one): place for one, place in arranged.places.items()}


def _starts(arranged: Arranged, router: Router) -> Iterator[Request]:
    """In the files' order, so that an error names the first line of a loop."""
    for rule in (*arranged.places, *(row for row in arranged.release.mappings if row.from_site_path)):
        if isinstance(rule, Rule):
            yield from examples(router, rule) if rule.is_redirect else ()
        elif rule.is_splat:
            yield from (Request(rule.source[:-1] + rest) for rest in _RESTS)
        else:
            yield Request(rule.source)


def _yields_to_files(rule: Rule) -> bool:
    """Such as /docs/* to /docs/latest/:splat, which ends well for every page that exists."""
    return not rule.force and not is_exact(rule.pattern)


def _walk(request: Request, router: Router, rules: RuleCollector) -> list[Rule]:
    """The redirects that a request meets: more than MAX_HOPS, if it finds no end."""
    trail: list[Rule] = []
    while len(trail) <= MAX_HOPS and (answer := router.answer(*request)).rule and answer.location:
        trail.append(answer.rule)
        host, address = rules.addresses.alias_of(answer.location)
        onward = rules.addresses.on_site(address)
        if onward is None:
            break
        if len(onward) > 1 << 14:  # a splat that doubles itself
            return trail * (MAX_HOPS + 1)
        path, _, query = onward.partition("#")[0].partition("?")
        request = Request(
            without_dot_segments(unquote(path)), query, request.host if answer.location[0] == "/" else host
        )
    return trail


def _refuse(trail: list[Rule], places: dict[Rule, Place], rules: RuleCollector) -> None:
    loop = list(dict.fromkeys(rule for rule in trail if trail.count(rule) > 1))
    named = loop or trail
    place = places.get(named[0]) or rules.site_path_place

    def step(rule: Rule) -> str:
        own = places.get(rule)
        target = own.target if own else rule.target
        return (
            f"{brief(rule.source)} -> {brief(target)} ({line_of(own, place) if own else 'media.site_path'})"
        )

    shown = ", ".join(map(step, named[:_MOST_SHOWN])) + (", ..." if len(named) > _MOST_SHOWN else "")
    if loop:
        remedy = "remove or correct one of these rules, which apply even where a file exists"
        rules.refuse_at(place, f"a redirect loop: {shown}", remedy + way_to_set_aside(place))
    else:
        cause = f"a loop or a chain of more than {MAX_HOPS} hops, where browsers give up: {shown}"
        rules.refuse_at(place, cause, "point each rule at the final address")
