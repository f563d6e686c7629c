"""The HTTP client of every sweep, and how it paces its requests."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, TypeVar

import pycurl

from runner.checks.sweep.access import Keys, Origin, check_settings, trust_options
from runner.checks.sweep.cloudflare import Originals
from runner.checks.sweep.exchange import BAD_GATEWAY, Conversation, HttpRequest, Reply
from runner.checks.sweep.transfer import CUT_SHORT, Transfer
from runner.release.deployment import Endpoint
from runner.release.settings.verify import VerifyConfig
from runner.release.urls import origin_of
from runner.system import console, stopping
from runner.system.errors import raise_all
from runner.system.retry import LONGEST_WAIT_SECONDS

# How many requests one origin may be sent. Times are monotonic seconds, given by the caller.

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0
_CATCH_UP = 0.01  # makes up for waking late, without a burst after a lull
_SLACK_PERIOD = 0.1
_AMPLE_SHARE = 0.2


@dataclass(slots=True)
class Slack:
    """Whether the client has lately spent a fair share of its time waiting for replies."""

    since: float
    idle_seconds: float = 0
    _is_ample: bool = True

    def is_ample(self, now: float) -> bool:
        if now - self.since >= _SLACK_PERIOD:
            self._is_ample = self.idle_seconds > _AMPLE_SHARE * (now - self.since)
            self.since, self.idle_seconds = now, 0
        return self._is_ample


@dataclass(slots=True)
class Pace:
    """Halves the requests in flight and pauses when the origin struggles, then recovers slowly."""

    most: int
    rate: float = 0
    in_flight: int = 0
    answered_at: float = 0
    _window: float = field(init=False)
    _not_before: float = 0
    _slowed_at: float = 0
    _pause: float = _FIRST_PAUSE

    def __post_init__(self) -> None:
        self._window = self.most

    def admit(self, now: float) -> bool:
        if now < self._not_before or self.in_flight >= self._window:
            return False
        self.in_flight += 1
        if self.rate:
            self._not_before = max(self._not_before, now - _CATCH_UP) + 1 / self.rate
        return True

    def widen(self, most: int) -> None:
        self._window *= most / self.most
        self.most = most

    def answered(self, now: float) -> None:
        self.answered_at = now
        if self._window < self.most:
            self._window += 1 / self._window
            self._pause = _FIRST_PAUSE

    def struggled(self, now: float, sent_at: float, retry_after: float) -> None:
        # Requests that were in flight together tell of one overload, not of many.
        if sent_at >= self._slowed_at:
            self._slowed_at = now
            self._window = max(1, self._window / 2)
            self._not_before = max(self._not_before, now + self._pause)
            self._pause = min(self._pause * 2, _LONGEST_PAUSE)
        self._not_before = max(self._not_before, now + retry_after)


# Holds many conversations at once over one libcurl multi handle, and asks again what is unknown.

T = TypeVar("T")
_FEWEST_ATTEMPTS = 3
_WAITING_POLL_SECONDS = 0.005
_FEW = 2
_ANNOUNCE_SECONDS = 10
_MOST_CONNECTIONS = 768  # select() takes no descriptor above 1,023
_MOST_STREAMS = 1024
_PAST_SCHEME = len("https://")


@dataclass(slots=True)
class _Host:
    origin: Origin
    pace: Pace
    given_up: Reply | None = None  # stands for every further reply
    announce_at: float = 0
    is_widened: bool = False  # it has more requests in flight than connections
    fresh_in_flight: int = 0


class _Lane:
    """One conversation at a time, and the request that it waits on."""

    conversation: Conversation[Any]
    request: HttpRequest
    host: _Host
    due: float
    sent_at: float
    setbacks: tuple[Reply, ...]
    troubled_since: float

    def __init__(self, transfer: Transfer) -> None:
        self.transfer = transfer

    def must_make_way(self) -> bool:
        """A fresh connection takes the place of an idle one, and overlapping streams would leave none."""
        return bool(self.host.fresh_in_flight and self.host.is_widened and not self.request.fresh)


class Client:
    def __init__(
        self,
        settings: VerifyConfig,
        endpoints: Sequence[Endpoint],
        *,
        site_rate: float = 0,
        observe: Callable[[HttpRequest, Reply], None] | None = None,
        originals: Originals | None = None,
    ) -> None:
        raise_all(check_settings(settings))
        self._settings = settings
        self._keys = Keys(settings, endpoints)
        self._rates = {origin_of(endpoint.url): site_rate for endpoint in endpoints}
        self._observe, self._originals = observe, originals
        self._hosts: dict[str, _Host] = {}

    def run(self, conversations: Iterable[Conversation[T]], at_once: int | None = None) -> Iterator[T]:
        """Yield what each returns, in any order. They are drawn lazily, and every call connects afresh."""
        connections = self._settings.concurrency
        most = max((host.pace.most for host in self._hosts.values()), default=connections)
        source = iter(conversations)
        # A handle costs time to make, so a few conversations get only a few lanes.
        first = list(islice(source, min(at_once or most, most)))
        lanes = len(first)
        with trust_options(self._settings.ca_file) as trust, ExitStack() as cleanup:
            multi = pycurl.CurlMulti()
            # A redirect's check goes to and fro between the site and the media.
            multi.setopt(pycurl.M_MAXCONNECTS, min(2 * min(lanes, connections) + 16, _MOST_CONNECTIONS))
            if lanes > connections:
                multi.setopt(pycurl.M_MAX_HOST_CONNECTIONS, connections)
            idle = [_Lane(Transfer(self._settings.timeout, trust, self._originals)) for _ in range(lanes)]
            for lane in idle:
                cleanup.callback(lane.transfer.handle.close)
            cleanup.callback(multi.close)
            yield from self._loop(multi, idle, chain(first, source))

    def _loop(
        self, multi: pycurl.CurlMulti, lanes: list[_Lane], source: Iterator[Conversation[T]]
    ) -> Iterator[T]:
        lane_of = {lane.transfer.handle: lane for lane in lanes}
        results: list[T] = []
        now = next_safe_point = time.monotonic()
        waiting = [lane for lane in lanes if self._advance(lane, None, source, results, now)]
        ended: list[tuple[pycurl.Curl, int]] = []
        in_flight, slack = 0, Slack(now)
        while waiting or in_flight:
            now = time.monotonic()
            if now >= next_safe_point:
                stopping.safe_point()
                next_safe_point = now + stopping.POLL_SECONDS
            answered: list[tuple[_Lane, Reply]] = []
            ready, waiting = waiting, []
            for lane in ready:
                if lane.host.given_up:
                    answered.append((lane, lane.host.given_up))
                elif now >= lane.due and not lane.must_make_way() and lane.host.pace.admit(now):
                    lane.host.fresh_in_flight += lane.request.fresh
                    lane.sent_at = now
                    lane.transfer.prepare(lane.request, lane.host.origin)
                    multi.add_handle(lane.transfer.handle)
                    in_flight += 1
                else:
                    waiting.append(lane)
            ended += _finished(multi)
            if not (ended or answered):
                idle_from = time.monotonic()
                _idle(multi, in_flight, others_wait=bool(waiting))
                slack.idle_seconds += time.monotonic() - idle_from
            # On a slow link, replies are handled a few at a time, so that each lane's next request leaves
            # at once. That costs processor time, so it is done only when there is some to spare.
            turn = _FEW if slack.is_ample(now) else len(ended)
            taken, ended = ended[:turn], ended[turn:]
            for handle, error in taken:
                multi.remove_handle(handle)
                in_flight -= 1
                lane = lane_of[handle]
                reply, pace = lane.transfer.reply(error), lane.host.pace
                pace.in_flight -= 1
                lane.host.fresh_in_flight -= lane.request.fresh
                if not reply.unknown and reply.status not in BAD_GATEWAY:
                    if not pace.answered_at and lane.transfer.is_multiplexed():
                        pace.widen(min(pace.most * self._settings.streams, _MOST_STREAMS))
                        lane.host.is_widened = self._settings.streams > 1
                    pace.answered(now)
                    answered.append((lane, reply))
                elif last := self._after_setback(lane, reply):
                    answered.append((lane, last))
                else:
                    waiting.insert(0, lane)
            waiting += [lane for lane, reply in answered if self._advance(lane, reply, source, results, now)]
            yield from results
            results.clear()
        yield from results

    def _advance(
        self,
        lane: _Lane,
        reply: Reply | None,
        source: Iterator[Conversation[T]],
        results: list[T],
        now: float,
    ) -> bool:
        """Give the lane its next request, from a new conversation if need be. False if none is left."""
        if reply:
            if self._observe:
                self._observe(lane.request, reply)
            try:
                self._take(lane, lane.conversation.send(reply), now)
                return True
            except StopIteration as end:
                results.append(end.value)
        for lane.conversation in source:
            try:
                self._take(lane, next(lane.conversation), now)
                return True
            except StopIteration as end:
                results.append(end.value)
        return False

    def _take(self, lane: _Lane, request: HttpRequest, now: float) -> None:
        url = request.url
        start = url[: url.index("/", _PAST_SCHEME)]
        lane.host = self._hosts.get(start) or self._meet(start)
        lane.request, lane.due, lane.setbacks = request, now + request.wait, ()

    def _meet(self, start: str) -> _Host:
        origin, rate = origin_of(start), self._settings.max_rate
        pace = Pace(self._settings.concurrency, self._rates.get(origin, 0) if rate is None else rate)
        return self._hosts.setdefault(start, _Host(self._keys.origin(origin), pace))

    def _after_setback(self, lane: _Lane, reply: Reply) -> Reply | None:
        """The reply to hand on, or None if the lane is to ask again."""
        now, host = time.monotonic(), lane.host
        if not lane.setbacks:
            lane.troubled_since = now
        lane.setbacks += (reply,)
        attempts, retry_after = len(lane.setbacks), lane.transfer.retry_after
        patience, hasty = self._settings.patience, not lane.request.patient
        if not reply.unknown or reply.fault == CUT_SHORT:
            # A temporary fault seldom ends three replies at the same byte; a broken upstream or file does.
            if sum(one.size == reply.size and one.status == reply.status for one in lane.setbacks) >= 3:
                return reply._replace(unknown=False)
        elif not hasty or reply.status:
            host.pace.struggled(
                now, lane.sent_at, min(retry_after, patience if hasty else LONGEST_WAIT_SECONDS)
            )
        exhausted = attempts >= _FEWEST_ATTEMPTS and now - lane.troubled_since >= patience
        silent = host.pace.answered_at < lane.troubled_since and reply.fault not in ("", CUT_SHORT)
        if not hasty and (retry_after > LONGEST_WAIT_SECONDS or (exhausted and silent)):
            host.given_up = reply
        if exhausted or host.given_up or hasty:
            return reply
        lane.due = now + min(0.05 * 2**attempts, patience / 8)
        if now >= host.announce_at:
            host.announce_at = now + _ANNOUNCE_SECONDS
            wait = f" in {retry_after:.0f} s" if retry_after else ""
            console.warn(f"{lane.request.url} {reply.in_words}; asking again{wait}")
        return None


def _finished(multi: pycurl.CurlMulti) -> list[tuple[pycurl.Curl, int]]:
    """Move the transfers on, and return those that ended, with error codes."""
    multi.perform()
    _, succeeded, failed = multi.info_read()
    return [(handle, 0) for handle in succeeded] + [(handle, error) for handle, error, _ in failed]


def _idle(multi: pycurl.CurlMulti, in_flight: int, *, others_wait: bool) -> None:
    longest = _WAITING_POLL_SECONDS if others_wait else stopping.POLL_SECONDS
    if not in_flight:
        time.sleep(_WAITING_POLL_SECONDS)
    elif due := multi.timeout():
        multi.select(min(longest, due / 1000) if due > 0 else longest)
