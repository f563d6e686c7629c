"""Exact authorisation: every decision about what a tool printed, and what it is answered.

1. `y` goes only to `Proceed? [y/N]`, and only if no other question came before it.
2. `y` needs the last JSON document before that prompt to equal the expected plan.
3. A broken last document is no plan. Neither a piece of it nor an earlier document stands in for it.
4. Every other question gets `n`, with the reason.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from runner.run.steps import step_plan
from runner.run.steps.step_plan import BadPlan, Mask, Value
from runner.system.text import one_line, size

PROMPT = "Proceed? [y/N]"
_SHOWN_DIFFERENCES = 12
_SHOWN_LINES = 16
_SHOWN_WIDTH = 100

_TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\x07\x1b\n]*+(?:\x07|\x1b\\)|[ -/]*+[0-~])")
_PROCEED = re.compile(rf"{re.escape(PROMPT)}[ \t:]*+$", re.MULTILINE)
_YES_OR_NO = re.compile(
    r"""(?: [\[(] \s* (?:y|yes|n|no) \s* (?:[/|,][^\n]{1,40})? [\])]
          | \b (?: y(?:es)? (?:\s?/\s?|\ or\ ) no? | no? / y(?:es)? ) \b [\])]? )
        (?: \s* [\[(] [\w\ :=]{1,20} [\])] )? [\s?:>›».]* \Z""",
    re.IGNORECASE | re.VERBOSE,
)
# Brackets that open data, as those of "[INFO]" and "[2/5]" do not. `foreign` is another language's.
_OPENING = re.compile(
    r"""\{\s*+["}] | \[\s*+ (?: ["{\[\]] | (?:-?\d[\d.eE+-]*+|true|false|null) \s*+ [,\]] )
      | (?P<foreign> [{\[]\s*+' | \{\s*+\w++\s*+[:=] )""",
    re.VERBOSE,
)
_UP_TO_BRACKET = re.compile(
    r"""(?>(?: [^"\[\]{}]++ | "(?>(?:[^"\\\n]++|\\.)*)"? )*) ([\[\]{}])""", re.VERBOSE
)
_WORDLESS = re.compile(r"[\[\]{}\d\s,.-]*")
_LINE_END = re.compile(r"[ \t]*(?:\n|\Z|Proceed\?)")


def plain(output: bytes | bytearray) -> str:
    """Output as text, without colour and cursor codes. Bytes that are not UTF-8 stay distinct."""
    text = _TERMINAL_CODES.sub("", output.decode(errors="surrogateescape"))
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n")


def question(output: str) -> str | None:
    """The yes-or-no question that the output ends with, if it does."""
    text = output.rstrip()
    line = text[max(text.rfind("\n"), text.rfind("\r")) + 1 :][-300:]
    # A finished line is a log line, unless it has a question mark or tells the reader to answer.
    finished = "\n" in output[len(text) :] and not re.search(r"\?|y(es)?/n", line, re.IGNORECASE)
    return line.strip() if _YES_OR_NO.search(line) and not finished else None


@dataclass(frozen=True)
class Decision:
    """The answer is `y` exactly when there is no refusal."""

    refusal: str = ""
    plan: str | None = None  # canonical and concealed, if the tool printed a sound one and then asked


def decide(output: str, asked: str, expected: str | None, mask: Mask, *, first: bool) -> Decision:
    """Answer the question `asked`, which ends `output`. With no `expected`, only read the plan."""
    if not _PROCEED.search(asked):
        return Decision(f"it asked a question other than `{PROMPT}`")
    if not first or _asked_earlier(output):
        return Decision("it asked a second time, and one approval covers one plan")
    try:
        printed = step_plan.conceal(last_document(output), mask)
    except BadPlan as problem:
        return Decision(f"its plan {problem}")
    plan = step_plan.dump(printed)
    if expected is None:
        return Decision("its plan was only read", plan)
    fields = list(islice(step_plan.differences(step_plan.parse(expected), printed), _SHOWN_DIFFERENCES + 1))
    fields[_SHOWN_DIFFERENCES:] = ["and more"] * (len(fields) > _SHOWN_DIFFERENCES)
    return Decision("\n  ".join(["its plan differs from the expected one:", *fields]) if fields else "", plan)


def _asked_earlier(output: str) -> bool:
    # A prompt that is drawn again on its own line is still the first.
    return bool(_PROCEED.search(output, 0, max(0, output.rstrip().rfind("\n"))))


def last_document(output: str) -> Value:
    if output.count("[") + output.count("{") > step_plan.MAX_VALUES:
        raise BadPlan(f"is lost among more than {step_plan.MAX_VALUES:,} opening brackets")
    start, end = _last_span(output)
    if start == end:
        raise BadPlan("is missing: no JSON object or list came before the prompt")
    return step_plan.parse(output[start:end])


def without_plan(output: str) -> str:
    start, end = _last_span(output)
    return output[:start] + output[end:]


def _last_span(output: str) -> tuple[int, int]:
    last, position = (0, 0), 0
    while opening := _OPENING.search(output, position):
        start, position = opening.start(), _closing(output, opening.start())
        unclosed = position == len(output)
        if unclosed or not (opening["foreign"] or _is_prose(output, start, position)):
            last = start, position
    return last


def _closing(output: str, start: int) -> int:
    """Where the document that opens at `start` ends, or where a new one shows that it was cut off."""
    depth, position = 0, start
    while found := _UP_TO_BRACKET.match(output, position):
        bracket, position = found.span(1)
        if found[1] in "]}":
            depth -= 1
        elif depth and output[bracket - 1] == "\n" and not _awaits_value(output, bracket):
            return bracket
        else:
            depth += 1
        if depth == 0:
            return position
        if depth > step_plan.MAX_DEPTH:
            break
    return len(output)


def _awaits_value(output: str, position: int) -> bool:
    while output[position - 1].isspace():
        position -= 1
    return output[position - 1] in "[,:"


def _is_prose(output: str, start: int, end: int) -> bool:
    """Whether these are the brackets of a sentence, as in "see [1]" or "items[0] is new"."""
    if not _WORDLESS.fullmatch(output, start, end):
        return False
    before = output[max(0, start - 200) : start].rstrip(" \t\ufeff")
    return not (before[-1:] in ("", "\n", "\r", ":", "=") and _LINE_END.match(output, end))


def show_plan(plan: str) -> list[str]:
    """Lines for a HOLD: the whole of a short plan, else its start, size and digest."""
    lines = list(islice(_lines(step_plan.parse(plan)), _SHOWN_LINES + 1))
    longest = 3 * _SHOWN_WIDTH
    if len(lines) <= _SHOWN_LINES and all(len(line) <= longest for line in lines):
        return list(map(one_line, lines))
    start = [line if len(line) <= longest else line[:longest] + "…" for line in lines[: _SHOWN_LINES - 1]]
    data = plan.encode()
    return [*map(one_line, start), f"… {size(len(data))} in all, sha256 {hashlib.sha256(data).hexdigest()}"]


def _lines(value: Value, indent: str = "", label: str = "", comma: str = "") -> Iterator[str]:
    whole = step_plan.dump(value, ascii_only=False)
    if len(indent + label + whole) <= _SHOWN_WIDTH or not isinstance(value, dict | list):
        yield indent + label + whole + comma
        return
    yield indent + label + whole[0]
    for number, key in enumerate(sorted(value) if isinstance(value, dict) else range(len(value)), 1):
        name = f"{step_plan.dump(key, ascii_only=False)}: " if isinstance(key, str) else ""
        yield from _lines(value[key], indent + "  ", name, "," * (number < len(value)))
    yield indent + whole[-1] + comma
