"""One class for each exit code. Every error says what happened, and what to do next."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class RunnerError(Exception):
    exit_code = 1

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n  Next: {self.remedy}" if self.remedy else self.cause


class BadInput(RunnerError):
    """Bad usage or a bad input file. The cause starts with FILE:LINE where there is one."""

    exit_code = 2


class Refused(RunnerError):
    exit_code = 3


class Mismatch(RunnerError):
    """Remote state or the audit chain conflicts with the evidence."""

    exit_code = 4


class SplitLive(Mismatch):
    """The site's domains or servers point at different deployments."""


class Stopped(RunnerError):
    exit_code = 5


class Declined(Stopped):
    """A reviewer rejected or cancelled the release."""


class VerificationFailed(RunnerError):
    exit_code = 6


class LeakFound(RunnerError):
    exit_code = 7


class RolledBack(RunnerError):
    exit_code = 8


class Transient(RunnerError):
    """A temporary fault of a known kind. No other error is retried."""

    exit_code = 75

    def __init__(self, cause: str, remedy: str = "start again", *, retry_after: float = 0) -> None:
        super().__init__(cause, remedy)
        self.retry_after = retry_after


class Unreachable(Transient):
    """One server does not answer. The cause names it."""


_PRECEDENCE = (2, 7, 4, 3, 75, 5, 6, 8, 1)


class SeveralErrors(RunnerError):
    """Several errors reported at once, the one that gives the exit code first."""

    def __init__(self, errors: Iterable[RunnerError]) -> None:
        flat = (
            one for error in errors for one in (error.errors if isinstance(error, SeveralErrors) else [error])
        )
        distinct = {str(error): error for error in flat}.values()
        self.errors: list[RunnerError] = sorted(distinct, key=lambda e: _PRECEDENCE.index(e.exit_code))
        self.exit_code = self.errors[0].exit_code
        super().__init__("\n".join(map(str, self.errors)))


def raise_all(errors: Iterable[RunnerError]) -> None:
    found = list(errors)
    if found:
        raise found[0] if len(found) == 1 else SeveralErrors(found)


def errors_as_json(errors: list[RunnerError]) -> list[dict[str, object]]:
    found = SeveralErrors(errors).errors if errors else []
    return [{"exit_code": one.exit_code, "cause": one.cause, "remedy": one.remedy} for one in found]


@contextmanager
def collect(errors: list[RunnerError]) -> Iterator[None]:
    """Add an error of the block to `errors`, so that the next check runs too."""
    try:
        yield
    except Stopped:
        raise
    except RunnerError as error:
        errors.append(error)
    except OSError as error:
        errors.append(from_os_error(error))


def result_or_error(work: Callable[[], T]) -> T | RunnerError:
    """Returns what `collect` would have collected. So a stop is still raised."""
    errors: list[RunnerError] = []
    with collect(errors):
        return work()
    return errors[0]


def from_os_error(error: OSError) -> Refused:
    place = f"{error.filename}: " if error.filename else ""
    return Refused(
        f"{place}{error.strerror or error}",
        "check the free space, and that this account may use that path; then start again",
    )
