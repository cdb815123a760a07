"""Schedules the steps of a recorded plan. One executor serves create, change, repair, rollback, delete and machines."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from temporalio import workflow

from trueup.model.contracts import StepResult
from trueup.model.errors import Severity
from trueup.model.limits import RunLimits
from trueup.model.plan import Action, Step
from trueup.model.resource import ClusterIdentity, Inventory, ResourceState, UnconfirmedCreate
from trueup.model.status import Condition
from trueup.workflows.saga import step_activity, step_records

_MAX_WAITS_FOR_TURN = 4
"""How often one pass waits for a rate limit. Then the caller plans again, which also looks for drift."""


@dataclass
class PlanExecutor:
    """One pass through a plan's steps. Each starts as soon as the steps before it are done and its lock is free.

    A step that does not finish holds up only the steps that depend on it. `run` returns when no step is in flight and
    none can start, and the caller then plans again if the pass is not `complete`.
    """

    owner: ClusterIdentity
    inventory: Inventory
    """The executor writes each step's progress to these records."""
    steps: list[Step]
    limits: RunLimits
    should_halt: Callable[["PlanExecutor"], bool]
    """While this holds, no further step starts. Steps in flight run to their end."""
    should_interrupt: Callable[[], bool]
    """Once this holds, steps in flight stop waiting for the cloud's operations."""
    may_suspend: bool = False
    """Whether to end the pass when only long operations are left, so that the next plan can check for drift."""
    before_step: Callable[[Step], None] = lambda step: None
    on_progress: Callable[[], None] = lambda: None
    on_unconfirmed_create: Callable[[UnconfirmedCreate], None] = lambda create: None
    on_blocked: Callable[["PlanExecutor"], None] = lambda executor: None
    """Called when a step has not finished while others are still running."""
    wait_for_turn: Callable[["PlanExecutor"], Awaitable[bool]] | None = None
    """Called when only a rate limit holds the pass up. It waits, and returns whether the pass should go on.

    A new plan would read every resource, and so use up the very limit that the steps are waiting for.
    """

    done: list[Step] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)
    """Why each step that did not finish was blocked or failed, and what a finished step could not write."""
    failure: Condition | None = None
    """The first of those conditions that trying again cannot mend."""
    retry_after: float = 0
    suspended: bool = False
    """The pass was ended early. The operations that are still running are in the inventory, for the next pass."""
    _running: list[tuple[Step, asyncio.Task[bool]]] = field(default_factory=list)
    _deferred: list[Step] = field(default_factory=list)
    _waits_for_turn: int = 0
    _calls: dict[str, workflow.ActivityHandle[StepResult]] = field(default_factory=dict)

    @property
    def complete(self) -> bool:
        return len(self.done) == len(self.steps)

    async def run(self) -> None:
        unmet = {step.id: len(set(step.after)) for step in self.steps}
        followers = defaultdict(list)
        for step in self.steps:
            for earlier in dict.fromkeys(step.after):
                followers[earlier].append(step)
        ready = [step for step in self.steps if not step.after]
        early_steps = sum(not step.late for step in self.steps)
        has_cancelled, next_progress, conditions_shown = False, 0, 0
        while True:
            early_steps_remain = len(self.done) < early_steps
            ready = [step for step in ready if (step.late and early_steps_remain) or not self._try_to_start(step)]
            if not self._running:
                if not await self._has_waited_for_turn():
                    return
                ready, conditions_shown = [*self._deferred, *ready], 0
                self._deferred, self.conditions, self.retry_after = [], [], 0
                continue
            if len(self.done) >= next_progress:
                self.on_progress()
                next_progress = len(self.done) + len(self.steps) // self.limits.status_updates
            await workflow.wait_condition(
                lambda: any(task.done() for _, task in self._running) or (self._stops_waiting() and not has_cancelled)  # noqa: B023
            )
            if self._stops_waiting() and not has_cancelled:
                has_cancelled = True
                for call in self._calls.values():
                    call.cancel()
            for step, task in [entry for entry in self._running if entry[1].done()]:
                self._running.remove((step, task))
                for follower in followers[step.id] if task.result() else ():
                    unmet[follower.id] -= 1
                    if not unmet[follower.id]:
                        ready.append(follower)
            if self._running and len(self.conditions) > conditions_shown:
                conditions_shown = len(self.conditions)
                self.on_blocked(self)

    async def _has_waited_for_turn(self) -> bool:
        is_only_deferred = 0 < len(self._deferred) == len(self.conditions)
        if not (self.wait_for_turn and is_only_deferred) or self.suspended or self.should_halt(self):
            return False
        self._waits_for_turn += 1
        return self._waits_for_turn <= _MAX_WAITS_FOR_TURN and await self.wait_for_turn(self)

    def _stops_waiting(self) -> bool:
        return self.suspended or self.should_interrupt()

    def _try_to_start(self, step: Step) -> bool:
        if len(self._running) >= self.limits.steps_in_flight or self.suspended or self.should_halt(self):
            return False
        lock = self._lock(step)
        if lock and any(self._lock(other) == lock for other, _ in self._running):
            return False
        step_records.resolve_references(self.inventory, step)
        self.before_step(step)
        step_records.record_start(self.inventory, step)
        self._running.append((step, asyncio.create_task(self._perform(step))))
        return True

    def _lock(self, step: Step) -> str | None:
        return None if step.action is Action.SKIP else self.inventory[step.key].lock

    async def _perform(self, step: Step) -> bool:
        """Call the step's activity until it has an outcome, and return whether the step is done."""
        record = self.inventory[step.key]
        checkpoint_is_new, unanswered_creates = False, 0
        while True:
            result, severity = await self._call(step, checkpoint_is_new)
            checkpoint_is_new = result.checkpoint not in (None, record.checkpoint)
            step_records.record_progress(record, result)
            if result.unconfirmed_create:
                self.on_unconfirmed_create(result.unconfirmed_create)
                unanswered_creates += 1
            if unanswered_creates > self.limits.unanswered_creates:
                message = f"cannot {step.action} {record.label}: the cloud keeps failing to say whether it did"
                result = StepResult(state="blocked", condition=Condition(reason="NoAnswer", message=message))
            elif checkpoint_is_new and not record.confirmed and self.should_interrupt():
                record.checkpoint = None  # Nothing was sent under it, so there is nothing to look for later.
            if result.state == "unfinished" and self._can_suspend():
                self.suspended |= all(self.inventory[each.key].operation for each in self._in_flight())
            if result.state != "unfinished" or self._stops_waiting():
                break
        if result.state == "done":
            self.conditions += filter(None, [result.condition])
            self.done.append(step)
            step_records.record_success(self.inventory, step, result)
            return True
        is_terminal = severity is Severity.TERMINAL
        if not (self.suspended and record.operation):
            step_records.set_state(self.inventory, step, ResourceState.FAILED if is_terminal else ResourceState.BLOCKED)
        if result.condition:
            self.conditions.append(result.condition)
            self.failure = self.failure or (result.condition if is_terminal else None)
        if result.was_deferred:
            self._deferred.append(step)
        return False

    def _in_flight(self) -> list[Step]:
        return [step for step, task in self._running if not task.done()]

    def _can_suspend(self) -> bool:
        """Return whether the pass may end while the operations of the steps in flight go on.

        A delete is never suspended, because its operation may be the only proof that the resource is gone. Nor is a
        pass that has halted, because a rollback or a pause must wait until every step in flight has ended.
        """
        return self.may_suspend and all(step.is_write for step in self._in_flight()) and not self.should_halt(self)

    async def _call(self, step: Step, checkpoint_is_new: bool) -> tuple[StepResult, Severity | None]:
        self._calls[step.id] = step_activity.start(
            self.owner, self.inventory, step, checkpoint_is_new=checkpoint_is_new, may_suspend=self._can_suspend()
        )
        try:
            result, failure = await step_activity.outcome(self._calls[step.id], step, self.inventory[step.key])
        finally:
            del self._calls[step.id]
        self.retry_after = max(self.retry_after, failure.retry_after if failure else 0)
        return result, failure.severity if failure else None
