"""Decides when a cluster or a pool that is at rest checks for drift.

A workflow checks at its own interval, unless the watcher has accepted the watch that its last check made. It then
checks when the watcher wakes it, and otherwise rarely.
"""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime

from temporalio import workflow
from temporalio.common import Priority, RawValue

from trueup.model import rounds
from trueup.model.contracts import DELETE_CLUSTER
from trueup.model.watch import WAKE_SIGNAL, WATCH_MEMO, Watch, WatchStatus
from trueup.workflows import signals

IDLE_PRIORITY = Priority(priority_key=4)
"""This is behind the default of 3, which the work that people are waiting for has."""

_JITTER = 0.1
"""An interval varies by this much, so that workflows that began at one moment do not wake at one moment."""
_INTERVALS_FOR_A_CHECK = 10
"""How much of a run's `idle_checks` a watched workflow's check uses up. Most need a replay, so a run holds few."""
_SHORTEST_SLEEP = 0.01


class CheckSchedule:
    """The schedule of one run's idle checks. What the next run must know of it is in the memo."""

    def __init__(self, intervals_per_run: int) -> None:
        self._status = workflow.memo_value(WATCH_MEMO, None, type_hint=WatchStatus)
        self.is_woken = self._status is not None and self._status.is_woken
        self._intervals_left = intervals_per_run

    @property
    def needs_new_run(self) -> bool:
        """Whether to continue as new. That keeps the history short, and is how the watcher learns of a new watch."""
        return self._intervals_left <= 0

    @property
    def _relied_on(self) -> WatchStatus | None:
        """The status, if the watcher can be relied on. A cluster may be paused in a delete, which is not watched."""
        status = None if workflow.info().workflow_type == DELETE_CLUSTER else self._status
        return status if status and status.accepted and status.is_current else None

    def take_signal(self, name: str, values: Sequence[RawValue]) -> None:
        if name == WAKE_SIGNAL:
            self.is_woken = True
        elif self._status and signals.decoded(values, str) == self._status.watch.scope:
            first_check = _next_check(self._status.watch)
            self._publish(self._status.model_copy(update={"accepted": True, "next_check": first_check}))

    def seconds_to_sleep(self, interval: float) -> float:
        status = self._relied_on
        if status and status.next_check and not status.watch.kubernetes:
            return max((status.next_check - workflow.now()).total_seconds(), _SHORTEST_SLEEP)
        return interval * workflow.random().uniform(1 - _JITTER, 1 + _JITTER)

    async def is_check_due(self, read_kubernetes: Callable[[Watch], Awaitable[object]]) -> bool:
        """Return whether to check, now that a sleep has ended. `read_kubernetes` gives a fingerprint or a failure."""
        status = self._relied_on
        if self.is_woken or status is None or _is_past_next_check(status):
            return True
        if not status.watch.kubernetes:
            return False
        self._intervals_left -= 1
        return await read_kubernetes(status.watch) != status.watch.kubernetes

    def begin_plan(self) -> None:
        """Note that the cloud is about to be read. A wake-up that comes from now on may be for a later change."""
        self.is_woken = False

    def abandon_plan(self) -> None:
        """Note that a check has given way to other work, and must be made up for if the watcher had asked for it."""
        self.is_woken |= self._status is not None

    def end_plan(self, watch: Watch | None) -> None:
        """Take the watch that a plan has made. Any plan without one ends the reliance on the watcher."""
        status = self._status
        if watch is None:
            if status and status.is_current:
                self._publish(status.model_copy(update={"is_current": False}))
        elif status is None or status.watch.scope != watch.scope:
            self._publish(WatchStatus(watch=watch))
            self._intervals_left = 0
        else:
            self._intervals_left -= _INTERVALS_FOR_A_CHECK if self._relied_on else 1
            # The watcher reads a run's memo only once, and its rounds need the new fingerprints. That takes a new run.
            if watch.rounds_per_check > 1 and watch.reads != status.watch.reads:
                self._intervals_left = 0
            renewed = status.model_copy(update={"watch": watch, "is_current": True})
            if _is_past_next_check(status):
                renewed.next_check = _next_check(watch)
            self._publish(renewed)

    def memo_for_next_run(self) -> dict[str, object]:
        """Return the whole memo. The next run would otherwise get the one that this run began with."""
        memo = dict(workflow.memo())
        if self._status:
            memo[WATCH_MEMO] = self._status.model_copy(update={"is_woken": self.is_woken})
        return memo

    def _publish(self, status: WatchStatus) -> None:
        """Take the status. Writing a memo is an action, so a new time for the next check alone is not written."""
        before, self._status = self._status, status
        if before is None or before.model_copy(update={"next_check": status.next_check}) != status:
            workflow.upsert_memo({WATCH_MEMO: status})


def _next_check(watch: Watch) -> datetime:
    return rounds.next_check(watch, workflow.info().workflow_id, workflow.now())


def _is_past_next_check(status: WatchStatus) -> bool:
    return status.next_check is not None and workflow.now() >= status.next_check
