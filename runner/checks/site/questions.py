"""What the files of a release cannot tell, and only a server can."""

from collections.abc import Callable, Collection

from runner.checks.site.addresses import Address
from runner.checks.site.comparison import SitePair
from runner.checks.site.findings import ServerQuestion
from runner.checks.sweep.exchange import Reply
from runner.release.files.content_types import is_page
from runner.release.routing.router import Answer, Why, encode_path
from runner.release.routing.rules import GROUP

_NO_SUCH_PAGE = "/release-runner-no-such-page-7c1e"

# From paths with their queries, as they are sent, to the reply that each ends in. Status 0 is no answer.
SpotChecker = Callable[[Collection[str]], dict[str, Reply]]


def is_catch_all(answer: Answer) -> bool:
    """Whether it is the one page that is given, or redirected to, for every path that the site lacks."""
    start = gathers_from(answer)
    if answer.location:
        return start in ("", "/")
    is_rewritten = start is not None and answer.status == 200 and is_page(answer.file or "")
    return is_rewritten or answer.why is Why.FALLBACK


def gathers_from(answer: Answer) -> str | None:
    """How the paths start, if its rule sends any number of them to one place."""
    rule = answer.rule
    if rule and "*" in "".join(rule.pattern[1::2]) and not GROUP.search(rule.target):
        return rule.pattern[0]
    return None


def is_lost(answer: Answer) -> bool:
    return answer.status in (0, 404) or is_catch_all(answer)


def question_about(address: Address, wants: str, sites: SitePair) -> ServerQuestion | None:
    """None where a rule of the release itself says that there is nothing at this address."""
    answer = sites.new.answer(address)
    if answer.why is Why.RULE and (answer.location or not is_catch_all(answer)):
        return None
    # If live answers a path that the base lacks, the operator's own setup does, and will after the switch.
    old = sites.old
    is_operators = old and not old.release.serving.has_own_routes and old.answer(address).why is Why.MISSING
    live_knows = bool(is_operators) or answer.why is Why.OUTSIDE
    return ServerQuestion(
        address.sendable, wants, live_knows, address.path.rstrip("/") + "/" in sites.new.folders
    )


def ask(
    server: SpotChecker, questions: Collection[ServerQuestion], base: str
) -> tuple[set[ServerQuestion], dict[str, Reply]]:
    """The questions that the server answers, and by path what could not be learned."""
    if not questions:
        return set(), {}
    control = encode_path(base) + _NO_SUCH_PAGE
    replies = server({control, *(question.address for question in questions)})
    for_anything = replies.pop(control)
    answered = {one for one in questions if _answers(replies[one.address], one, for_anything)}
    return answered, {path: reply for path, reply in replies.items() if not reply.status}


def _answers(reply: Reply, question: ServerQuestion, for_anything: Reply) -> bool:
    if reply.status == 410:
        return question.wants == "anything"
    if reply.status >= 500:
        return False
    # nginx gives 403 for a folder that has no index.
    if reply.status in (0, 404) or (reply.status == 403 and question.is_folder):
        return False
    if reply.status == for_anything.status and reply.status >= 400:
        return False  # such as a password on the whole server
    if reply.status == 200 and question.wants != "page":
        is_for_anything = bool(reply.sha256) and reply == for_anything
        return not (is_for_anything or (question.wants == "asset" and "html" in reply.type.lower()))
    return True
