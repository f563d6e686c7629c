"""Moves the domains. Vercel does that in a job, so only the aliases say whether it happened."""

import time
from collections.abc import Callable
from functools import partial

from runner.release.deployment import Deployment
from runner.system import console, stopping
from runner.system.errors import Refused, Transient
from runner.system.retry import LONGEST_WAIT_SECONDS
from runner.targets.rest import ApiRefusal, Json, polls
from runner.targets.vercel.api import Crons, SwitchJob, VercelApi

_RUNNING = ("pending", "in-progress", "queued")
_GIVEN_UP = ("failed", "skipped")
_CONFLICT = 409
# Such a refusal is of this verb for this deployment, so the other verb may still work.
_OF_THIS_VERB = (400, 402, _CONFLICT, 422)
# A job that is queued and not yet shown gives conflicts too, but only for a moment.
_LASTING_REFUSALS = 5
# Vercel can show a lost job as running for ever, which must not block a rollback.
_STALE_JOB_SECONDS = 600


def rolling_releases() -> Refused:
    return Refused(
        "the Vercel project has rolling releases on, so a promote would move only part of the traffic",
        "turn Rolling Releases off in the project's settings",
    )


class DomainSwitch:
    def __init__(self, api: VercelApi, to: Deployment, *, rollback: bool) -> None:
        self._api, self._to, self._rollback = api, to, rollback
        self._accepted_after: SwitchJob | None = (
            None  # the latest job at the time that Vercel took the request
        )
        self._refusals_in_a_row = 0
        self._may_move = False  # whether a request that was sent has taken effect, or still could
        self._arrived: bool | None = None  # None until read: an earlier start's request may be under way
        self._news = "its job has not finished"

    def run(self) -> None:
        try:
            for _ in polls(self._api.config.switch_timeout, f"Vercel to move the domains to {self._to.id}"):
                if self._step():
                    return
        except Refused as error:
            if self._arrived is not None and not self._may_move:
                raise
            self._news = error.cause
        if not self._arrived:
            raise Transient(
                f"Vercel has not moved every domain to {self._to.id}, and still may: {self._news}",
                "start again: the runner first finds out whether the switch happened, and finishes it",
            )

    def _step(self) -> bool:
        # In this order: the aliases are then at least as new as the job.
        project = self._api.project()
        live = self._api.live()
        job = SwitchJob.of(project)
        running = job.status in _RUNNING and time.time() - job.requested_ms / 1000 < _STALE_JOB_SECONDS
        behind = [domain for domain, place in live.items() if place != self._to.id]
        self._arrived = bool(live) and not behind and not (running and job.to != self._to.id)
        if running:
            # Wait for this switch's own job to end too, since the crons may move after the domains do.
            self._may_move |= job.to == self._to.id
            self._refusals_in_a_row = 0
            self._news = f"a job that moves them to {job.to} is running"
        elif self._arrived:
            if (crons := Crons.of(project)).jobs and crons.deployment != self._to.id:
                console.warn(
                    f"Warning: the domains are at {self._to.id}, but the crons still run on "
                    f"{crons.deployment}; see the project's Cron Jobs page"
                )
            return True
        elif self._accepted_after is None:
            self._ask(project, behind)
        elif job != self._accepted_after and job.to == self._to.id and job.status in _GIVEN_UP:
            self._accepted_after, self._may_move = None, len(behind) < len(live)
            self._news = f"its job ended as {job.status}"
            if not self._may_move:
                raise Refused(
                    f"Vercel's job to move the domains to {self._to.id} ended as {job.status}; none moved",
                    "read the reason in the Vercel dashboard, and start again",
                )
        return False

    def _ask(self, project: Json, behind: list[str]) -> None:
        # Vercel's cheaper plans refuse most rollbacks, and it may refuse to promote what was live before.
        if project.get("rollingRelease"):
            verbs = ["rollback"] if self._rollback else []
        else:
            verbs = ["rollback", "promote"] if self._rollback else ["promote", "rollback"]
        refusals: list[ApiRefusal] = []
        for verb in verbs:
            try:
                if self._send(partial(self._api.request_switch, verb, self._to.id)):
                    self._accepted_after, self._news = (
                        SwitchJob.of(project),
                        "its job is queued or has not finished",
                    )
                return
            except ApiRefusal as error:
                refusals.append(error)
                if error.status not in _OF_THIS_VERB and not self._rollback:
                    break
        conflicts = [refusal for refusal in refusals if refusal.status == _CONFLICT]
        has_last_resort = self._rollback and refusals and refusals[-1].status in _OF_THIS_VERB
        if not (conflicts or has_last_resort):
            raise refusals[-1 if self._rollback else 0] if refusals else rolling_releases()
        self._news, self._refusals_in_a_row = (conflicts or refusals)[0].cause, self._refusals_in_a_row + 1
        # Vercel starts no job for a deployment that it believes is in production, even if the domains point
        # elsewhere. So after repeated refusals, move the domains one by one.
        if self._refusals_in_a_row >= _LASTING_REFUSALS and (
            self._rollback or self._leaves_no_crons(project)
        ):
            for domain in behind:
                self._send(partial(self._api.assign, domain, self._to.id))

    def _leaves_no_crons(self, project: Json) -> bool:
        """Whether moving the domains one by one would be a whole switch."""
        crons, build = Crons.of(project), self._api.build(self._to.id)
        return crons.deployment == self._to.id or not (crons.jobs or (build and build.has_crons))

    def _send(self, request: Callable[[], None]) -> bool:
        """Whether Vercel is known to have taken the request."""
        try:
            request()
        except Transient as fault:
            self._may_move, self._news = True, fault.cause
            console.warn(f"{fault.cause}; reading what happened")
            stopping.sleep(min(fault.retry_after, LONGEST_WAIT_SECONDS))
            return False
        self._may_move = True
        return True
