"""Each safeguard, the edit that removes it, and a scenario in which an invariant must then break."""

from typing import NamedTuple


class Safeguard(NamedTuple):
    text: str  # found once in runner/machine/
    without: str
    scenario: str
    invariant: int


SAFEGUARDS = {
    "the site's lock": Safeguard("action.needs_lock and not facts.has_lock", "False", "kills", 3),
    "gate 3": Safeguard("third = approval_of(facts, results)", "third = second", "kills", 1),
    "gate 4": Safeguard("third, approval_of(facts, cutover))", "third, third)", "kills", 1),
    "HOLD-4 names HOLD-3": Safeguard("SHA-256 {results_sha256}", "", "kills", 1),
    "approvals are judged again": Safeguard(
        " and counts(given, hold.gate, rules, needs_person=hold.needs_person)", "", "rules", 1
    ),
    "an inherited switch is judged again": Safeguard(
        "counts(approval, gate, terms.rules)", "True", "rules", 1
    ),
    "facts go stale in a wait": Safeguard("if action.outlasts_a_wait and not", "if not", "rules", 1),
    "live is the base": Safeguard("    if live != base:\n", "    if False:\n", "overtaken", 1),
    "the first server goes first": Safeguard("bool(others and move.source)", "False", "fleet", 1),
    "only what has been live": Safeguard("if not situation.has_been_live(to)", "if False", "drafts", 2),
    "HOLD-4 names the code": Safeguard("code {ledger.approval_code}", "", "restored twice", 4),
    "the checkpoint": Safeguard(
        "if facts.checkpoint and facts.ledger.is_behind(facts.checkpoint)", "if False", "ledger", 4
    ),
    "the checkpoint foresees a rollback": Safeguard(
        "(move and move.to, leaving)", "(move and move.to,)", "restored in a rollback", 4
    ),
    "a failed watch comes first": Safeguard(
        "        notice_move_by_hand(facts)\n    roll_back_if",
        "        notice_move_by_hand(facts)\n        mend_servers(facts)\n    roll_back_if",
        "fleet in a watch",
        9,
    ),
    "an unknown deployment needs a person": Safeguard(
        "if found and not entry and", "if False and", "lost host", 7
    ),
    "an earlier stay voids approvals": Safeguard("if stays and not", "if False and not", "overtaken", 4),
    "the deploy is noted": Safeguard("if not found and not is_deploying", "if False", "kills", 5),
    "the failure is noted": Safeguard(
        "facts.ledger.failed(move.to, cause, facts.now)", "facts.ledger", "kills", 5
    ),
    "a failure rolls back": Safeguard(
        "    if move.source:\n        back", "    if False:\n        back", "kills", 6
    ),
    "a full disk stops no way back": Safeguard("may_fail=is_going_back", "may_fail=False", "full disk", 6),
    "a revert is noticed": Safeguard("if ledger.live and live != ledger.live", "if False", "by hand", 7),
    "a revert in a move is noticed": Safeguard(
        "if name in ledger.arrived and at != move.to", "if False", "by hand", 4
    ),
    "a revert after a kill is noticed": Safeguard(
        "if _has_come_and_gone(facts, move)", "if False", "by hand", 4
    ),
    "a setback needs a person": Safeguard('if ending != "live")', "if False)", "by hand", 7),
    "a broken base is no way back": Safeguard("if facts.ledger.broken else", "if False else", "kills", 9),
    "a failure stays on record": Safeguard("replace(ledger, broken=cause)", "ledger", "kills", 9),
    "an unfinished move comes first": Safeguard("if ledger.pending:  #", "if False:  #", "kills", 10),
    "a missed server is mended": Safeguard("if live and behind and not facts.stop", "if False", "fleet", 10),
    "pruning keeps a good release": Safeguard(
        "if entry.is_good_way_back\n", "if True\n", "three releases", 10
    ),
}
