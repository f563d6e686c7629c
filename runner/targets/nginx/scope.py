"""What the parts of one deployment's configuration share."""

from dataclasses import dataclass, field

from runner.release.release import MARKER_PATH
from runner.targets.nginx.operator_config import Directive, OperatorConfig
from runner.targets.nginx.syntax import LONGEST_PARAMETER, literal, quoted

# The marker is a file, so nothing below it is one. The runner's own locations lie there.
NOWHERE = f"{MARKER_PATH}/nowhere"
# A character takes four bytes at most, and a `$` becomes a variable of 15.
_PIECE = LONGEST_PARAMETER // 16


@dataclass
class Scope:
    prefix: str  # of its variables in the http block, which every site shares
    base: str  # the path that the site lies under, or ""
    disk: str  # the folder of its files, already `literal`
    operator: OperatorConfig | None = None
    http: list[str] = field(default_factory=list)  # blocks for the http block, added as they are needed

    def text(self, text: str) -> str:
        """Users' text, for a parameter in which nginx expands variables."""
        return literal(text, self.prefix)

    def new_variable(self) -> str:
        """A name for the block that is added to `http` next."""
        return f"${self.prefix}{len(self.http)}"

    def define(self, variable: str) -> None:
        """Make it empty until it is set. The http block's file must load without the servers' files."""
        if (line := f'geo {variable} {{ default ""; }}') not in self.http:
            self.http.append(line)

    def own_path(self, name: str) -> str:
        return f"{self.base}{MARKER_PATH}/{name}"

    def displaced(self, name: str) -> list[Directive]:
        """The operator's lines that nginx would stop inheriting beside one of that name."""
        if self.operator is None:
            return []
        return self.operator.in_force(name) if self.base else self.operator.inherited(name)

    def appending(self, variable: str, text: str) -> str:
        """Adds text of any length to a variable."""
        pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
        return "".join(
            f" set ${variable} {quoted(f'${{{variable}}}{self.text(piece)}')};" for piece in pieces
        )


def on_match(subject: str, expression: str, actions: str = "") -> str:
    """With no actions, it only sets the variables that the expression's named groups are."""
    return f"if ({subject} ~ {quoted(expression)}) {{ {actions.strip()} }}"


def declaring(*variables: str) -> str:
    """nginx warns whenever it reads a variable that no `set` has reached, unless a group has its name."""
    return on_match("$uri", "^(?!)" + "".join(f"(?<{name}>)" for name in variables))
