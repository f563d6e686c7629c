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
        "facts.ledger.failed(move.to, cause, facts.now)", "facts.ledger", "refused rollback", 5
    ),
    "a failure rolls back": Safeguard(
        "    if move.source:\n        back", "    if False:\n        back", "refused rollback", 6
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
    "a broken base is no way back": Safeguard(
        "if facts.ledger.broken else", "if False else", "refused rollback", 9
    ),
    "a failure stays on record": Safeguard("replace(ledger, broken=cause)", "ledger", "first release", 9),
    "an unfinished move comes first": Safeguard("if ledger.pending:  #", "if False:  #", "kills", 10),
    "a missed server is mended": Safeguard("if live and behind and not facts.stop", "if False", "fleet", 10),
    "pruning keeps a good release": Safeguard(
        "if entry.is_good_way_back\n", "if True\n", "three releases", 10
    ),
    "the window": Safeguard("return (starts is None or", "return True or (starts is None or", "window", 1),
    "adopt copies again": Safeguard("ledger.arrived or facts.has_done(actions.Copy)", "True", "adopt", 3),
    "a watch lapses": Safeguard("if is_unattended and ledger.watch_ends", "if False", "old watch", 3),
    "damage is not blamed on the release": Safeguard(
        " or would_repair(facts, goal, ledger.last.to)", "", "damage", 3
    ),
    "a site that is down rolls back": Safeguard('verdict.outcome == "down" and', "False and", "verdicts", 6),
    "a move goes on with no ledger": Safeguard(
        "error is None or facts.ledger.pending", "error is None", "ledger down", 6
    ),
    "servers that differ leave a release": Safeguard(
        "source = situation.meant_to_be_live", "source = live", "servers differ", 7
    ),
    "a rollback needs no ledger": Safeguard(
        "pending or isinstance(facts.goal, RollBack):", "pending:", "ledger down", 8
    ),
    "an unknown is no pass": Safeguard(
        '== "passed":\n        return', '!= "failed":\n        return', "verdicts", 9
    ),
    "damage is repaired": Safeguard("if need(facts, actions.FindDamage(live)):", "if False:", "repair", 10),
    "a move gives way to another site": Safeguard(
        "any(others) and not is_from_anywhere", "False", "another site", 11
    ),
    "a person comes before the writes": Safeguard(
        "if checked.public_writes and", "if False and", "objects", 12
    ),
    "a step's gate counts as a wait": Safeguard(", *checked.step_gates}", "}", "step gate", 12),
    "so does a change that returns": Safeguard(
        "of_files or ledger.setbacks", "ledger.setbacks", "undone", 12
    ),
    "a step waits at its gate": Safeguard(
        "approval_of(facts, hold(step.gate", "(facts, hold(step.gate", "step gate", 12
    ),
    "newer sources are built": Safeguard("seal.sources == sources.digest and ", "", "sources", 13),
    "a draft is built over": Safeguard(
        "goal.resumes) and _is_on_disk(facts, seal)", "goal.resumes)", "resume", 13
    ),
    "RESUME_AT never builds": Safeguard("if goal.resumes and not has_output", "if False", "resume", 13),
    "a build asks first": Safeguard("if protected and has_output", "if False", "replace", 13),
    "an archive asks first": Safeguard("if protected and is_other", "if False", "archives", 13),
    "a change is followed": Safeguard(
        "(undone)) if undone else ()", "(undone)) if False else ()", "undone", 14
    ),
    "a rejection is remembered": Safeguard(
        "ledger = ledger.with_undone(Undone(seal", "ledger.with_undone(Undone(seal", "rejected", 14
    ),
    "an unfinished switch is undone": Safeguard(
        'elif pending.kind == "switch":', "elif False:", "undone", 14
    ),
    "the ledger says which server is right": Safeguard(
        "else self.meant_to_be_live\n", "else self.live\n", "servers differ", 15
    ),
    "a failed start undoes nothing": Safeguard(
        "if facts.last_start_failed and", "if False and", "failed start", 15
    ),
}
