"""What is answered to which output. No process runs here."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.run.steps import step_plan
from runner.run.steps.authorisation import PROMPT, decide, plain, question, show_plan


def no_secrets(text):
    return text


def decision(printed, expected, mask=no_secrets):
    output = plain(f"{printed}\n{PROMPT} ".encode())
    return decide(output, question(output), expected, mask, first=True)


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
texts = st.text() | st.sampled_from([PROMPT, '{"a": 1}', "}]", "\\", '"', "\n{", "1", "true"])


def containers(inner):
    return st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4)


values = st.recursive(scalars | texts, containers, max_leaves=8)
plans = containers(values)
styles = st.fixed_dictionaries(
    {"indent": st.sampled_from([None, 0, 2, "\t"]), "ensure_ascii": st.booleans(), "sort_keys": st.booleans()}
)


def edits(value, new, key):
    """Each field in turn, at any depth, replaced, retyped, added, dropped, renamed or moved."""
    yield from (new, [value], json.dumps(value))
    if isinstance(value, int | float):
        yield from (int(value), float(value), bool(value), value + 1, -value)
    elif isinstance(value, str):
        yield from (value + " ", value.swapcase())
    elif isinstance(value, list):
        yield [*value, new]
        for index, inner in enumerate(value):
            before, after = value[:index], value[index + 1 :]
            yield from (before + after, [*before, *after, inner])
            yield from ([*before, edit, *after] for edit in edits(inner, new, key))
    elif isinstance(value, dict):
        yield {**value, key: new}
        for name, inner in value.items():
            rest = {other: value[other] for other in value if other != name}
            yield from (rest, {**rest, key: inner})
            yield from ({**value, name: edit} for edit in edits(inner, new, key))


@given(plans, styles, styles)
def test_the_captured_plan_gets_y_however_it_is_laid_out(plan, first, second):
    captured = decision(json.dumps(plan, **first), None)
    assert captured.refusal
    assert json.dumps(json.loads(captured.plan), sort_keys=True) == json.dumps(plan, sort_keys=True)
    assert decision(json.dumps(plan, **second), captured.plan).refusal == ""


@given(plans, styles, values, texts)
def test_change_any_one_field_and_the_answer_is_n(plan, style, new, key):
    expected = json.dumps({"plan": plan}, sort_keys=True)
    for other in edits(plan, new, key):
        if json.dumps({"plan": other}, sort_keys=True) != expected:
            printed = f"{expected}\nOn second thoughts:\n{json.dumps({'plan': other}, **style)}"
            assert "differs from the expected one:\n  $.plan" in decision(printed, expected).refusal


@given(plans, styles, st.data())
def test_a_plan_that_is_cut_off_gets_n(plan, style, data):
    whole = json.dumps({"plan": plan}, **style)
    cut = whole[: data.draw(st.integers(whole.index('"') + 1, len(whole) - 1))]
    for expected in (whole, json.dumps(plan)):
        assert decision(f"{expected}\n{cut}", expected).refusal


@pytest.mark.parametrize(
    ("expected", "printed", "field"),
    [
        ('{"n": 1}', '{"n": 1.0}', "$.n: expected 1, got 1.0"),
        ('{"n": 1}', '{"n": true}', "$.n: expected 1, got true"),
        ('{"n": 1.0}', '{"n": true}', "$.n: expected 1.0, got true"),
        ('{"n": 1}', '{"n": "1"}', '$.n: expected 1, got "1"'),
        ('{"n": 0.1}', '{"n": 0.10000000000000000001}', "$.n: expected 0.1, got 0.10000000000000000001"),
        ('["é"]', '["e\u0301"]', '$[0]: expected "é", got "e\u0301" (in another Unicode normalisation)'),
        ('{"n": null}', "{}", "$.n: expected null, got nothing"),
        ("{}", '{"a b": []}', '$["a b"]: expected nothing, got []'),
        ('{"l": [1, 2]}', '{"l": [2, 1]}', "$.l[0]: expected 1, got 2\n  $.l[1]: expected 2, got 1"),
        ('{"l": []}', '{"l": {}}', "$.l: expected [], got {}"),
    ],
)
def test_the_differing_fields_are_shown(expected, printed, field):
    assert decision(printed, expected).refusal == f"its plan differs from the expected one:\n  {field}"


@pytest.mark.parametrize(
    "printed",
    [
        '\x1b[1m{\x1b[0m\x1b[34m"a"\x1b[0m: \x1b[38;5;2m[1, "é"]\x1b[0m}\x1b[K',
        '{\r\r\n  "a": [\r\r\n    1,\r\r\n    "\\u00e9"\r\r\n  ]\r\r\n}',
        '\ufeff{"a": [1, "é"]}',
        '[INFO] [2/5] Plan: {"a": [1, "é"]} (dry run)',
        '{"level": "debug"}\n{"a": [1, "é"]}',
        '{"cut": "off\n{"a": [1, "é"]}',
        '{"a": [1, "é"]}\n[WARN] items[0] is new, see [1]\n[2026-01-01] options {\'x\': 1}',
    ],
)
def test_the_plan_is_found_among_what_tools_print(printed):
    assert decision(printed, '{"a": [1, "é"]}').refusal == ""


@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        ("no plan here", "is missing"),
        ('{"a": 2, "a": 1}', 'duplicate key "a"'),
        ('{"a": 1, "\\u0061": 1}', 'duplicate key "a"'),
        ('{"a": 1}\n{"level": "debug"}', "differs"),
        ('{"a": 1}\n[1, 2]', "differs"),
        ('{"outer": {"a": 1}}', "differs"),
        ('{"a": 1}\n{"a": 2,}', "not valid JSON"),
        ('{"a": NaN}', "NaN"),
        ('{"a": 1e9999999999}', "exponent"),
        (f'{{"a": 1}}\n{PROMPT}\n{{"a": 1}}', "second time"),
        pytest.param("[" * 101 + "]" * 101, "nested more than 100", id="deep"),
        pytest.param("[]" * 1_000_001, "1,000,000 opening brackets", id="flood"),
        pytest.param("[" * 100_000, "nested more than 100", id="bottomless"),
        pytest.param(json.dumps(["a"] * (step_plan.MAX_VALUES + 1)), "1,000,000 values", id="wide"),
    ],
)
def test_anything_but_one_sound_equal_last_plan_gets_n(printed, cause):
    assert cause in decision(printed, '{"a": 1}').refusal


def test_commas_in_a_text_are_not_values():
    plan = json.dumps({"csv": "," * step_plan.MAX_VALUES})
    assert decision(plan, plan).refusal == ""


@pytest.mark.parametrize(
    "asked",
    [
        "Ok to proceed? (y) ",
        "Proceed? [Y/n] ",
        "proceed? [y/n]",
        "Continue connecting (yes/no/[fingerprint])? ",
        "Overwrite? [y/N]\n",
        "Type yes or no: ",
        "? Link to existing project? (y/N) › ",
        "Delete it [y/n] (n): ",
    ],
)
def test_any_other_question_gets_n(asked):
    output = "{}\n" + asked
    assert "other than" in decide(output, question(output), "{}", no_secrets, first=True).refusal


@pytest.mark.parametrize("output", ["", "working...", f"{PROMPT} y\n", "cached (yes)\n", f'  "{PROMPT}",\n'])
def test_a_log_line_is_no_question(output):
    assert question(output) is None


def test_a_secret_in_a_plan_is_compared_but_never_kept_or_shown():
    def mask(text):
        return text.replace("first-secret", "[masked]").replace("other-secret", "[masked]")

    printed = '{"url": "db?first-secret", "first-secret": 1}'
    sealed = decision(printed, None, mask).plan
    assert "first-secret" not in sealed
    assert decision(printed, sealed, mask).refusal == decision(printed, sealed).refusal == ""
    refusal = decision(printed.replace("?first", "?other"), sealed, mask).refusal
    assert refusal.endswith("$.url: differs, and is not shown since it holds a secret")
    assert decision(sealed, sealed, mask).refusal  # the concealed form cannot pose as the secret


def test_a_hold_shows_a_short_plan_whole_and_a_long_one_on_one_screen():
    assert show_plan('{"b": "猫\\u202e", "a": 1}') == ['{"a": 1, "b": "猫\\u202e"}']
    one, other = (show_plan(json.dumps([*["x" * 1000] * 1000, last])) for last in (1, 2))
    assert len(one) == 16
    assert max(map(len, one)) <= 301
    assert one[:-1] == other[:-1]
    assert one[-1] != other[-1]
