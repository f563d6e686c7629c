"""Imports runner/machine with a safeguard removed, or with a counter before each statement."""

import ast
import sys
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path

MACHINE = Path(__file__).parents[2] / "runner/machine"
# `decide`, and the files that it is split into.
DECIDING = ("decide", "asking", "choosing", "shipping", "gating", "going_back", "moving", "rollback", "facts")
NOT_COUNTED = ("outcome", "__call__")  # a word that `releases` prints too, and a Protocol's empty method


def _import_changed(names, change):
    """`change` gets a module's text and path, and gives its text or its tree."""
    assert "runner.machine" not in sys.modules

    class Loader(SourceFileLoader):
        def get_code(self, name):  # no cached bytecode is read or written
            path = Path(self.path)
            return compile(change(path.read_text(), path), path, "exec")

    class Finder:
        def find_spec(self, name, path, target=None):
            if name not in (f"runner.machine.{one}" for one in names):
                return None
            spec = PathFinder.find_spec(name, path)
            spec.loader = Loader(name, spec.origin)
            return spec

    sys.meta_path.insert(0, Finder())


def remove(safeguard):
    (file,) = (one for one in MACHINE.glob("*.py") for _ in range(one.read_text().count(safeguard.text)))
    _import_changed([file.stem], lambda text, _: text.replace(safeguard.text, safeguard.without))


def count_statements():
    """The statements that have not run yet, as FILE:LINE. A trace function would triple the time."""

    def counted(text, path):
        tree = ast.parse(text)
        exempt = {tree}
        for node in list(ast.walk(tree)):
            if isinstance(node, ast.FunctionDef) and node.name in NOT_COUNTED:
                exempt.update(ast.walk(node))
            for part in ("body", "orelse", "finalbody"):
                if node not in exempt and isinstance(block := getattr(node, part, None), list):
                    block[:] = [new for old in block for new in (counter(f"{path.name}:{old.lineno}"), old)]
        sys.modules[f"runner.machine.{path.stem}"].__reached__ = unreached.discard
        return ast.fix_missing_locations(tree)

    def counter(place):
        unreached.add(place)
        return ast.Expr(ast.Call(ast.Name("__reached__", ast.Load()), [ast.Constant(place)], []))

    unreached = set()
    _import_changed(DECIDING, counted)
    return unreached
