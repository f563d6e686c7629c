"""One command of the runner, followed effect by effect. It stands still while the test looks or acts."""

import os
import re
import sys
from collections import Counter
from contextlib import suppress
from multiprocessing import Pipe
from typing import NamedTuple

from tests.support.launcher import COMMAND, Fork, can_read

MOMENTS = ("lost", "after", "before")
WAITING = re.compile(r"Waiting at HOLD-(\d+)\. To approve:\n.* --sha (\w{64})")
_NEEDS_SPACE = ("write ", "mkdir ", "symlink ", "link ", "COMMIT sqlite")
_WRITING_COMMANDS = ("run nginx reload", "run vercel deploy", "run host.sh deploy", "run host.sh switch")
_PATIENCE_SECONDS = 300
_MOST_EFFECTS = 3000


class Effect(NamedTuple):
    kind: str
    label: str  # the same in every run
    nth: int  # of those with this label

    @property
    def is_remote_write(self):
        return self.kind in ("request", "commit") or self.label in _WRITING_COMMANDS

    @property
    def only_reads(self):
        return self.kind in ("read", "query")

    def __str__(self):
        return f"{self.label} ({self.nth})"


class Killed(Exception):
    """Raise it in a callback to send the runner SIGKILL."""


class Plot:
    """What befalls a start. This one lets it be, and approves each gate."""

    def before(self, start, effect):
        """May return "lose"."""

    def after(self, start, effect):
        pass

    def at_gate(self, start, number, sha256):
        start.world.approve(start.host, number, sha256)

    def on_output(self, start, text):
        pass


class Crash(Plot):
    """A runner that loses a reply may react to that, and dies after its next remote write or at a gate."""

    def __init__(self, is_chosen, moment):
        self.is_chosen, self.moment, self.struck = is_chosen, moment, None

    def before(self, start, effect):
        if self.struck or not self.is_chosen(effect):
            return None
        self.struck = effect
        if self.moment == "before":
            raise Killed
        return "lose" if self.moment == "lost" else None

    def after(self, start, effect):
        if self.struck and (self.moment == "after" or (effect != self.struck and effect.is_remote_write)):
            raise Killed

    def at_gate(self, start, number, sha256):
        if self.struck:
            raise Killed
        super().at_gate(start, number, sha256)


class Start:
    """`code` is the exit code, or None after a kill."""

    def __init__(self, world, host, arguments, plot):
        self.world, self.host, self.arguments, self.plot = world, host, arguments, plot
        self.code, self.output, self.effects, self.gates = None, "", [], []
        self.disk_is_full = False
        self._seen, self._under_way = Counter(), {}

    def follow(self):
        connection, theirs = Pipe()
        with theirs:
            self._process = Fork(
                [*COMMAND, *self.arguments],
                {**os.environ, **self.host.env},
                (theirs, sys.__stderr__, sys.__stderr__),
                entry_point="tests.run.crash.reporting:run",
            )
        with connection:
            try:
                connection.send(str(self.world.folder))
                with suppress(Killed, EOFError, ConnectionError):
                    while self.code is None:
                        assert can_read(connection, _PATIENCE_SECONDS), "the runner hangs"
                        name, *details = connection.recv()
                        connection.send(getattr(self, name)(*details))
            finally:
                self.kill()

    def kill(self):
        self._process.kill()
        self._process.wait()

    def before(self, kind, label):
        if self.disk_is_full and label.startswith(_NEEDS_SPACE):
            return "full"
        label = self.world.plain(label)
        # How often a poll is repeated depends on the machine, so it counts once.
        if kind == "scratch" or (kind == "read" and self.effects and self.effects[-1].label == label):
            return "go"
        self._seen[label] += 1
        effect = self._under_way[label] = Effect(kind, label, self._seen[label])
        self.effects.append(effect)
        assert len(self.effects) < _MOST_EFFECTS, "the restart did not finish: it goes round in circles"
        verdict = self.plot.before(self, effect)
        self.world.before(self, effect)
        return verdict or "go"

    def after(self, kind, label, result):
        if effect := self._under_way.pop(self.world.plain(label), None):
            self.world.after(self, effect, result)
            self.plot.after(self, effect)

    def torn(self):
        raise Killed

    def said(self, text):
        self.output += text
        if waiting := WAITING.search(text):
            self.gates.append(int(waiting[1]))
            self.world.at_gate(self.host, int(waiting[1]), waiting[2])
            self.plot.at_gate(self, int(waiting[1]), waiting[2])
        self.plot.on_output(self, text)

    def exit(self, code):
        self.code = code

    def __str__(self):
        last = self.effects[-1] if self.effects else "its start"
        ending = f"killed at {last}" if self.code is None else f"exit {self.code}"
        return f"--- {self.host.folder.name}: {self.arguments[0]}, {ending}\n{self.output[-1500:]}"
