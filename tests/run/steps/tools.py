"""Small real programs that print, ask and remember what they were answered."""

import json
import sys
from pathlib import Path

PRELUDE = """
import os, signal, sys, time
def ask(prompt="Proceed? [y/N] "):
    answer = input(prompt)
    with open("answers", "a") as file:
        print(answer, file=file)
    return answer == "y"
"""
PLAN = {"index": "search", "add": ["a", "b"], "count": 1}
SHOW = f"print({json.dumps(PLAN)!r})"


def tool(folder, *lines):
    (folder / "tool.py").write_text("\n".join([PRELUDE, *lines]))
    return [sys.executable, "-S", "tool.py"]


def answers(folder):
    path = folder / "answers"
    return path.read_text().splitlines() if path.exists() else []


def has_ended(pid):
    try:
        return ") Z" in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True
