"""What a reviewer should know about the inputs: one line a kind, however many cases there are."""

from collections import defaultdict

from runner.system.text import one_line, some

SET_ASIDE = "Rules set aside"
_LONGEST = 100
_MOST_SET_ASIDE_SHOWN = 10


def brief(text: str) -> str:
    return one_line(text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "...")


class Notes:
    def __init__(self) -> None:
        self._cases: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, kind: str, case: str) -> None:
        self._cases[kind].add(case)

    def whole(self) -> dict[str, list[str]]:
        return {kind: sorted(cases) for kind, cases in sorted(self._cases.items())}

    def lines(self) -> list[str]:
        return [
            f"{kind} ({len(cases):,}): {some([brief(case) for case in cases], _most_shown(kind))}"
            for kind, cases in self.whole().items()
        ]


def _most_shown(kind: str) -> int:
    return _MOST_SET_ASIDE_SHOWN if kind.startswith(SET_ASIDE) else 3
