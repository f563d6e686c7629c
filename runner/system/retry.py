"""The one retry policy. Adapters classify; only what they raise as Transient is tried again."""

from collections.abc import Callable
from typing import TypeVar

import tenacity

from runner.system import console, stopping
from runner.system.errors import Transient

T = TypeVar("T")
ATTEMPTS = 6
LONGEST_WAIT_SECONDS = 300
_backoff = tenacity.wait_exponential(multiplier=0.25, max=8) + tenacity.wait_random(0, 0.25)


def retrying(action: Callable[[], T], *, attempts: int = ATTEMPTS) -> T:
    """Call `action`, which must be safe to repeat, until it stops raising Transient."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(Transient),
        stop=tenacity.stop_after_attempt(attempts),
        wait=_wait,
        sleep=stopping.sleep,
        before_sleep=_announce,
        reraise=True,
    )(action)


def _fault(state: tenacity.RetryCallState) -> Transient:
    fault = state.outcome and state.outcome.exception()
    assert isinstance(fault, Transient)
    return fault


def _wait(state: tenacity.RetryCallState) -> float:
    return max(_backoff(state), min(_fault(state).retry_after, LONGEST_WAIT_SECONDS))


def _announce(state: tenacity.RetryCallState) -> None:
    console.warn(f"{_fault(state).cause}; trying again in {state.upcoming_sleep:.1f} s")
