"""The three things that every saga and the reconcile loop do: ask for a plan, execute it, and wait."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from temporalio import workflow

from trueup.model import contracts
from trueup.model.contracts import PlanInput
from trueup.model.plan import Action, Plan, Policy, Step
from trueup.model.request import Request
from trueup.model.state import ClusterState
from trueup.model.status import Condition
from trueup.workflows import activity_calls, patches
from trueup.workflows.activity_calls import ActivityFailure
from trueup.workflows.check_schedule import CheckSchedule
from trueup.workflows.cluster.pool_links import PoolLinks
from trueup.workflows.cluster.request_queue import RequestQueue
from trueup.workflows.cluster.transitions import Transitions
from trueup.workflows.cluster.visibility import StatusPublisher
from trueup.workflows.saga.executor import PlanExecutor

DRIFT_CHECK_SUMMARY = "check for drift"
_SUMMARIES = {"apply": "plan", "rollback": "plan the rollback", "delete": "plan the delete"}
_FIRST_BACK_OFF = 0.5
_SHORTEST_SLEEP = 0.01


class ReconcileContext:
    """One run's view of a cluster: its state, the ways to change that, and what the run has done so far."""

    def __init__(self, state: ClusterState) -> None:
        self.state = state
        self.requests = RequestQueue(state)
        self.transitions = Transitions(state, self.requests)
        self.pools = PoolLinks(state, self.requests, self.transitions)
        self.publisher = StatusPublisher(state)
        self.checks = CheckSchedule(state.limits.idle_checks)
        self.turn_began = workflow.now()
        self.has_written = False
        self.should_continue_as_new = False
        self.retry_after = 0.0
        """The seconds that the cloud asked trueup to wait, in the last plan or pass."""
        self.was_suspended = bool(self.suspended_steps())
        """The last pass left long operations running, so the next plan is due at once."""

    @property
    def policy(self) -> Policy:
        desired = self.state.managed.newest
        return desired.policy if desired else Policy()

    def publish(self) -> None:
        self.transitions.expire_unanswered_writes()
        self.publisher.publish()

    async def plan(self, purpose: Any, request: Request | None = None) -> Plan | ActivityFailure:
        plan_input = PlanInput(purpose=purpose, managed=self.state.managed, request=request)
        self.checks.begin_plan()
        call = activity_calls.start(contracts.MAKE_PLAN, plan_input, Plan, _SUMMARIES.get(purpose, DRIFT_CHECK_SUMMARY))
        return self.note_plan(await activity_calls.result_or_failure(call))

    def note_plan(self, plan: Plan | ActivityFailure) -> Plan | ActivityFailure:
        self.retry_after, self.was_suspended = plan.retry_after if isinstance(plan, ActivityFailure) else 0, False
        self.checks.end_plan(plan.watch if isinstance(plan, Plan) else None)
        return plan

    async def execute(
        self,
        plan: Plan,
        should_halt: Callable[[PlanExecutor], bool] = lambda executor: False,
        before_step: Callable[[Step], None] = lambda step: None,
        *,
        may_suspend: bool = False,
        waits_for_turn: bool = False,
    ) -> PlanExecutor:
        """Run one pass through a plan. A pause lets the steps in flight finish, and a delete or forget interrupts."""
        state = self.state
        self.transitions.begin_pass(plan)
        self.publisher.has_search_attributes |= plan.indexed

        def show_blocked(executor: PlanExecutor) -> None:
            if workflow.patched(patches.BLOCKED_SHOWS_AT_ONCE):
                self.transitions.set_conditions([*plan.conditions, *executor.conditions])
                self.publish()

        async def wait_for_turn(executor: PlanExecutor) -> bool:
            self.transitions.set_conditions([*plan.conditions, *executor.conditions])
            self.publish()
            # An expiry does not end this wait, because a deferred apply is left to finish.
            await self._wait(max(executor.retry_after, _FIRST_BACK_OFF), f"wait for {executor.conditions[0].reason}")
            return not self.requests.has_new_request

        executor = PlanExecutor(
            state.managed.owner,
            state.managed.inventory,
            plan.steps,
            state.limits,
            should_halt=lambda executor: self._is_interrupted() or state.pause is not None or should_halt(executor),
            should_interrupt=self._is_interrupted,
            may_suspend=may_suspend,
            before_step=before_step,
            on_progress=self.publish,
            on_unconfirmed_create=self.transitions.add_unconfirmed_create,
            on_blocked=show_blocked,
            wait_for_turn=wait_for_turn if waits_for_turn else None,
        )
        await executor.run()
        self.has_written |= bool(executor.done)
        self.retry_after, self.was_suspended = executor.retry_after, executor.suspended
        self.transitions.finish_pass([*plan.conditions, *executor.conditions], complete=executor.complete)
        return executor

    def suspended_steps(self) -> list[Step]:
        """Return a step that only waits, for each write whose operation a suspended pass has left running."""
        records = [] if self.state.delete_requests else self.state.managed.inventory.values()
        waiting = [r for r in records if r.operation and r.operation.action in (Action.CREATE, Action.UPDATE)]
        return [Step(action=Action.UPDATE, key=record.key, note="to wait for its operation") for record in waiting]

    async def finish_steps(self, steps: list[Step]) -> None:
        """Let suspended steps end before a pause or a rollback, as steps in flight do."""
        managed, limits = self.state.managed, self.state.limits
        await PlanExecutor(managed.owner, managed.inventory, steps, limits, lambda _: False, self._is_interrupted).run()
        # A failed activity can leave its operation on record, and the controller would then call this in a busy loop.
        for step in steps:
            managed.inventory[step.key].operation = None

    def _is_interrupted(self) -> bool:
        return bool(self.requests.pending("forget") or (self.state.delete_requests and not self.state.delete_started))

    async def sleep(self, seconds: float | None, summary: str, until: Callable[[], bool] = lambda: False) -> None:
        """Publish the status, and wait for this long, until a request comes, or until the cluster expires."""
        self.publish()
        # An expiry that had passed when this turn began has been considered, and would make every wait end at once.
        if (expiry := self.state.next_expiry_attempt) and expiry > self.turn_began:
            left = max((expiry - workflow.now()).total_seconds(), _SHORTEST_SLEEP)
            seconds = left if seconds is None else min(seconds, left)
        await self._wait(seconds, summary, until)

    async def _wait(self, seconds: float | None, summary: str, until: Callable[[], bool] = lambda: False) -> None:
        if not (self.requests.has_new_request or until()):
            with suppress(asyncio.TimeoutError):
                await workflow.wait_condition(
                    lambda: self.requests.has_new_request or until(), timeout=seconds, timeout_summary=summary
                )

    def fail_reconciles(self, reconcile_ids: list[str], blocker: Condition | None) -> None:
        message, reason = (blocker.message, blocker.reason) if blocker else ("the pass was interrupted", "")
        self.requests.end_all(reconcile_ids, "failed", message, reason)

    async def back_off(self, reconcile_ids: list[str]) -> None:
        """Wait after a pass that could not finish, and fail the reconcile requests that the pass stood in for."""
        blocker = next((condition for condition in self.state.conditions if condition.degrades), None)
        if not (reconcile_ids and activity_calls.waits_for_its_turn(blocker)):
            self.fail_reconciles(reconcile_ids, blocker)
        self.transitions.count_blocked_attempt()
        seconds = min(_FIRST_BACK_OFF * 2 ** min(self.state.blocked_attempts - 1, 8), self.policy.interval)
        await self.sleep(max(seconds, self.retry_after), f"wait for {blocker.reason if blocker else 'the cloud'}"[:100])

    async def wait_for_pools(self) -> None:
        """Wait for a pool's report, but no longer than a drift check may wait, since the next plan is also one."""
        await self.pools.send_commands()
        await self.sleep(min(self.policy.interval, 60), "wait for the pools")
        if not self.requests.has_new_request:
            self.pools.resend_commands()
