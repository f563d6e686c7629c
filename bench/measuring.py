"""Wall time and peak memory of commands that take turns."""

import re
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread

_SAMPLE_SECONDS = 0.01


class Race:
    """A first round warms the caches and finds peak memory. It is not timed: sampling slows a command."""

    def __init__(self, runs: int) -> None:
        self._runs = runs
        self._is_warming = True
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self.megabytes: dict[str, float] = {}

    def rounds(self) -> Iterator[int]:
        for number in range(1 + self._runs):
            self._is_warming = number == 0
            yield number

    def median(self, name: str) -> float:
        return statistics.median(self.seconds[name])

    def ratio(self, name: str, other: str) -> float:
        return self.median(name) / self.median(other)

    def note(self, name: str, seconds: float) -> None:
        if not self._is_warming:
            self.seconds[name].append(seconds)

    def time(
        self,
        name: str,
        command: Sequence[str | Path],
        cwd: Path | None = None,
        exit_codes: Sequence[int] = (0,),
    ) -> str:
        output, seconds = self.run(name, command, cwd, exit_codes)
        self.note(name, seconds)
        return output

    def run(
        self,
        name: str,
        command: Sequence[str | Path],
        cwd: Path | None = None,
        exit_codes: Sequence[int] = (0,),
    ) -> tuple[str, float]:
        """The output and the seconds of a command that must end with one of `exit_codes`."""
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
            started = time.monotonic()
            process = subprocess.Popen(command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=out, stderr=errors)
            with self.weighing(name, process.pid):
                process.wait()
            seconds = time.monotonic() - started
            out.seek(0), errors.seek(0)
            assert process.returncode in exit_codes, (
                f"{name}: exit {process.returncode}\n{errors.read()[-2000:]}"
            )
            return out.read(), seconds

    @contextmanager
    def weighing(self, name: str, pid: int) -> Iterator[None]:
        if not self._is_warming:
            yield
            return
        ended = Event()

        def sample() -> None:
            while not ended.wait(_SAMPLE_SECONDS):
                self.megabytes[name] = max(self.megabytes.get(name, 0), megabytes_of(pid))

        sampler = Thread(target=sample)
        sampler.start()
        try:
            yield
        finally:
            ended.set()
            sampler.join()


def megabytes_of(pid: int) -> float:
    """Of a process and its descendants, shared pages counted once; or the highest that one has reached."""
    family, shares, highest = [pid], {}, 0
    for member in family:
        with suppress(OSError):  # it has just ended
            for children in Path(f"/proc/{member}").glob("task/*/children"):
                family += map(int, children.read_text().split())
    for member in family:
        with suppress(OSError):
            # Until its exec, a child of vfork has its parent's very memory, and so the same share of it.
            summary = Path(f"/proc/{member}/smaps_rollup").read_text()
            shares[_kibibytes(summary, "Pss_Anon")] = _kibibytes(summary, "Pss")
            highest = max(highest, _kibibytes(Path(f"/proc/{member}/status").read_text(), "VmHWM"))
    return max(sum(shares.values()), highest) * 1024 / 1e6


def _kibibytes(text: str, field: str) -> int:
    found = re.search(rf"^{field}:\s+(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else 0


def moment_when(condition: Callable[[], object], process: subprocess.Popen[bytes]) -> float:
    while not condition():
        assert process.poll() is None, f"{process.args} ended early, with {process.returncode}"
        time.sleep(0.005)
    return time.monotonic()
