import pytest

from runner.machine.gate import Approval, GateRules, GoFile, Subject, auto_line, judge, tap_line

HASH = "ab" * 32
SUBJECT = Subject("blog", 3, HASH)
TOKEN = "bot-token"
ANYONE = GateRules(tappers={7: "telegram:7"})
ONE_OF_TWO = GateRules({"first": "key 1", "second": "key 2"}, tappers={7: "second"})
BOTH = GateRules(ONE_OF_TWO.signers, ONE_OF_TWO.tappers, quorums={"default": 2})
REVIEWED = f"reviewed {HASH} fine\n"
TAP = tap_line(SUBJECT, 7, TOKEN)


def signed(name):
    return f"-----BEGIN SSH SIGNATURE-----\n{name}\n-----END SSH SIGNATURE-----\n"


def verdict(text, rules, *, is_early=False, may_pass_alone=False):
    found = judge(
        GoFile(text.encode(), "owner", is_early),
        SUBJECT,
        rules,
        may_pass_alone=may_pass_alone,
        signer_of=lambda block: name if (name := block.split("\n")[1]) in (rules.signers or {}) else None,
        bot_token=TOKEN,
    )
    return (found.method, found.by) if isinstance(found, Approval) else None


@pytest.mark.parametrize(
    ("text", "rules", "expected"),
    [
        (REVIEWED, ANYONE, ("file", ["owner"])),
        (f"\ufeff{HASH.upper()}\r\n", ANYONE, ("file", ["owner"])),
        (f"reviewed {HASH[:-1]}", ANYONE, None),
        (TAP, ANYONE, ("telegram", ["telegram:7"])),
        (auto_line(SUBJECT), ANYONE, None),
        (REVIEWED, ONE_OF_TWO, None),
        (REVIEWED + signed("stranger"), ONE_OF_TWO, None),
        (signed("first"), ONE_OF_TWO, None),
        (REVIEWED + signed("first"), ONE_OF_TWO, ("signature", ["first"])),
        (TAP, ONE_OF_TWO, ("telegram", ["second"])),
        (tap_line(SUBJECT, 8, TOKEN), ONE_OF_TWO, None),
        (tap_line(SUBJECT, 7, "a guess"), ONE_OF_TWO, None),
        (tap_line(SUBJECT._replace(gate=4), 7, TOKEN), ONE_OF_TWO, None),
        (tap_line(SUBJECT._replace(name="shop"), 7, TOKEN), ONE_OF_TWO, None),
        (REVIEWED + signed("first") * 2, BOTH, None),
        (TAP + signed("second"), BOTH, None),
        (TAP + signed("first"), BOTH, ("telegram", ["first", "second"])),
    ],
)
def test_what_a_go_proves(text, rules, expected):
    assert verdict(text, rules) == expected
    assert verdict(text, rules, is_early=True) is None


def test_an_automatic_go_counts_only_while_the_gate_may_pass_alone():
    assert verdict(auto_line(SUBJECT), BOTH, may_pass_alone=True) == ("auto", ["auto"])


def test_a_wish_only_tightens():
    host = GateRules(
        {"first": "key 1", "second": "key 2"}, {7: "second"}, {"default": 2, 1: 1}, frozenset({1, 2})
    )
    wish = GateRules({"x": "key 1", "y": "key 9"}, {7: "a", 8: "b"}, {"default": 1, 4: 3}, frozenset({2, 3}))
    rules = host.tightened_by(wish)
    assert (rules.people(), rules.auto) == ({"first"}, {2})
    assert [rules.quorum(gate) for gate in (1, 2, 4)] == [1, 2, 3]
