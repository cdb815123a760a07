"""The workflow `cluster/<name>/pool/<pool>`. It is separate from its cluster's, so a long drain delays no repair."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, FailureError

from trueup.model import machine
from trueup.model.base import Json
from trueup.model.contracts import REFUSED_SIGNAL, cluster_workflow_id
from trueup.model.machine import PlanPoolInput, PoolCommand, PoolInventory, PoolPlan, PoolReport, PoolState
from trueup.model.state import FORMAT
from trueup.model.status import Condition
from trueup.model.watch import READ_NODES, WATCHER_SIGNALS
from trueup.workflows import activity_calls, patches, request_wording, signals, ui_details
from trueup.workflows.check_schedule import IDLE_PRIORITY, CheckSchedule
from trueup.workflows.limits import POOL_LIMITS, history_is_full
from trueup.workflows.pool.background import BackgroundWork
from trueup.workflows.pool.plan_runner import PoolPlanRunner

_SHORTEST_POLL, _LONGEST_POLL = 0.25, 15.0
"""The range of seconds between passes while a machine boots, a drain goes on, or a step is blocked."""
_POLLS_IN_A_BUSY_ROLL = 5
"""New work resets the polls. While other work is in flight that happens often, so they start at this one, of 2 s."""


@workflow.defn(name=machine.MACHINE_POOL)
class MachinePool:
    """A pool's reconcile loop. Each pass plans in an activity, runs that plan, reports to the cluster, and sleeps."""

    @workflow.init
    def __init__(self, value: Any = None) -> None:
        self._state: PoolState | None = None
        try:
            self._state = PoolState.model_validate(value)
        except ValidationError:
            if workflow.info().continued_run_id or workflow.info().parent:
                raise  # A newer release wrote this state. The task fails, and waits for a worker of that release.
        self._background = BackgroundWork()
        self._checks = CheckSchedule((self._state.limits if self._state else POOL_LIMITS).idle_checks)
        self._last_task_ids: list[str] = []
        self._last_tasks_succeeded = False
        self._has_ended = False
        self._retry_after = 0.0
        self._refusals_in_flight = 0

    @property
    def state(self) -> PoolState:
        if self._state is None or machine.pool_workflow_id(self._state.command) != workflow.info().workflow_id:
            raise ApplicationError("only a cluster starts a pool. Apply a manifest that has spec.machinePools")
        return self._state

    @workflow.run
    async def run(self, value: Any = None) -> None:
        state = self.state
        if state.report:  # A new run would otherwise show no details in the UI until its report changes.
            workflow.set_current_details(ui_details.of_pool(state.command, state.report))
        while True:
            await self._background.finish_if_superseded(state)
            command, self._has_ended = state.command, False
            if command.owner.uid != state.uid:  # This is a new cluster of the same name, which owns no machine yet.
                state.uid, state.inventory, state.records, state.report = command.owner.uid, PoolInventory(), {}, None
            await self._run_pass(command)
            if state.command.paused:  # Work that an interruption has left running would not hold the pause up.
                await self._background.finish_if_superseded(state)
            # An interruption delays a roll, so its history may first grow to twice the usual size.
            needs_new_run = history_is_full(state.limits, times=2 if self._background.in_flight else 1)
            needs_new_run |= self._checks.needs_new_run and not self._background.in_flight
            if needs_new_run or self._has_ended:
                await self._background.interrupt()
            if self._refusals_in_flight:
                await workflow.wait_condition(lambda: not self._refusals_in_flight)
            if self._has_ended and state.command is command:
                return
            if needs_new_run:
                state.format, state.limits = FORMAT, POOL_LIMITS
                workflow.continue_as_new(state, memo=self._checks.memo_for_next_run())

    @workflow.query
    def status(self) -> Json:
        return request_wording.to_json(self.state.report) if self.state.report else {}

    @workflow.signal(dynamic=True)
    async def on_signal(self, name: str, values: Sequence[RawValue]) -> None:
        """Take a command from the cluster. Any other signal is refused, in the cluster's events, where users look."""
        if name == machine.COMMAND_SIGNAL and (command := signals.decoded(values, PoolCommand)):
            self._take_command(command)
        elif name in WATCHER_SIGNALS:
            self._checks.take_signal(name, values)
        elif workflow.patched(patches.SIGNALS_ARE_PASSED_ON):
            cluster, pool = cluster_workflow_id(self.state.command.owner.name), self.state.command.spec.name
            message = f"{name[:100]}: pool {pool} takes no signals. Address the workflow {cluster}"
            self._refusals_in_flight += 1
            with suppress(FailureError):  # The cluster has ended, and this pool is about to.
                await workflow.get_external_workflow_handle(cluster).signal(REFUSED_SIGNAL, message)
            self._refusals_in_flight -= 1

    def _take_command(self, command: PoolCommand) -> None:
        """Replace `state.command` with another object, which is what abandons a plan or ends a sleep."""
        state = self.state
        if command.is_newer_than(state.command):
            if command.serial <= state.command.serial and command.owner.uid == state.uid:
                state.report = None  # After a reset the last report can have this serial too, without answering it.
            state.command, state.polls = command, 0
        elif state.report and command.last_report_digest not in (None, state.report.digest()):
            # The cluster has lost the last report, as it does in a reset. A new pass sends another.
            state.command, state.report = state.command.model_copy(), None

    async def _run_pass(self, command: PoolCommand) -> None:
        state = self.state
        has_answered = state.report is not None and state.report.serial == command.serial
        # No step is in flight here, so a forget or a pause is acknowledged at once, even if the cloud is down.
        if command.goal == "forget":
            await self._report(command, [], complete=True)
            self._has_ended = True
            return
        if command.paused and not has_answered:
            await self._report(command, state.report.conditions if state.report else [], busy=True)

        is_idle = has_answered and not (self._last_task_ids or self._background.machines)
        if is_idle and not await self._checks.is_check_due(lambda _: self._read_nodes(command)):
            await self._sleep(command, "until the next check", poll=False)
            return
        self._checks.begin_plan()
        plan_input = PlanPoolInput(command=command, inventory=state.inventory, records=state.records, idle=is_idle)
        plan_input.in_flight = self._background.in_flight
        plan = await activity_calls.plan_unless(
            machine.PLAN_POOL, plan_input, PoolPlan, "look at the pool", lambda: state.command is not command
        )
        self._checks.end_plan(plan.watch if isinstance(plan, PoolPlan) and state.command is command else None)
        if isinstance(plan, activity_calls.ActivityFailure):
            self._retry_after = plan.retry_after
        if plan is None or state.command is not command:
            return
        if isinstance(plan, activity_calls.ActivityFailure):
            plan.condition.message = f"pool {command.spec.name}: {plan.condition.message}"
            await self._report(command, [plan.condition], busy=self._background.outcome(command).busy)
            await self._sleep(command, f"wait for {plan.condition.reason}", poll=True)
        elif plan.orphaned:
            self._has_ended = True
        else:
            for name in plan_input.in_flight:  # Their work may have ended while the plan was being made.
                known, planned = state.inventory.machines[name], plan.inventory.machines[name]
                planned.drained, planned.failure = known.drained, known.failure
            state.inventory, state.records = plan.inventory, plan.applied_to(state.records)
            state.events += plan.events
            await self._run_plan(command, plan, plan_input.in_flight)

    async def _read_nodes(self, command: PoolCommand) -> object:
        def has_new_command() -> bool:
            return self.state.command is not command

        summary = "check the Nodes"
        return await activity_calls.plan_unless(
            READ_NODES, command, str, summary, has_new_command, priority=IDLE_PRIORITY
        )

    async def _run_plan(self, command: PoolCommand, plan: PoolPlan, in_flight: Collection[str]) -> None:
        """Run the plan. After progress the next pass follows at once, and otherwise the pool reports and sleeps."""
        has_started_work = self._background.take_from(plan, self.state, in_flight)
        state, runner = self.state, PoolPlanRunner(self.state, command, plan)
        is_new_work, self._last_task_ids = runner.task_ids != self._last_task_ids, runner.task_ids
        if has_started_work or (runner.task_ids and is_new_work):
            state.polls = _POLLS_IN_A_BUSY_ROLL if in_flight else 0
            await self._report(command, plan.conditions + self._background.outcome(command).conditions, busy=True)
            if self._has_ended:
                return
        await runner.run()
        self._retry_after = runner.retry_after
        # The same work as in the last pass is progress only if it failed then. Otherwise this would be a busy loop.
        recovered, self._last_tasks_succeeded = runner.succeeded and not self._last_tasks_succeeded, runner.succeeded
        progressed = runner.wrote and (is_new_work or (recovered and workflow.patched(patches.POOL_RETRY_IS_PROGRESS)))
        must_wait = runner.retry_after > 0 and workflow.patched(patches.POOL_HONOURS_RETRY_AFTER)
        if ((runner.can_advance or progressed) and not must_wait) or state.command is not command:
            return
        polls = state.polls
        while await self._report_and_sleep(command, plan, runner):
            state.polls = polls

    async def _report_and_sleep(self, command: PoolCommand, plan: PoolPlan, runner: PoolPlanRunner) -> bool:
        """Return True if work in the background has ended the sleep early, and False once the next pass is due."""
        state, background = self.state, self._background.outcome(command)
        self._retry_after = max(runner.retry_after, background.retry_after)
        if background.progressed and not self._retry_after:
            return False
        conditions = plan.conditions + runner.conditions + background.conditions
        busy = plan.starting or runner.is_draining or background.busy
        launch_failures = [each.failure for each in state.inventory.machines.values() if each.failure]
        failure = runner.failure or background.failure
        if failure in launch_failures and workflow.patched(patches.PLAN_JUDGES_FAILED_LAUNCH):
            failure = None
        complete = plan.complete and not background.is_untried
        await self._report(command, conditions, busy=busy, complete=complete, failure=failure)
        state.inventory.applying &= not complete
        self._has_ended |= complete and command.goal != "run"
        if self._has_ended:
            return False

        def has_news() -> bool:
            return self._background.outcome(command) != background

        poll = bool(runner.task_ids or plan.starting or plan.awaits_kubernetes or background.has_ended)
        await self._sleep(command, "until the next check", poll=poll, longest_poll=plan.longest_poll, until=has_news)
        return has_news() and state.command is command

    async def _report(self, command: PoolCommand, conditions: list[Condition], **progress: Any) -> None:
        """Signal the cluster, unless it already has the same report. `progress` holds further fields of the report."""
        state, inventory = self.state, self.state.inventory
        machines = [each.status(command.spec.name, state.records) for each in inventory.machines.values()]
        report = PoolReport(pool=command.spec.name, uid=command.owner.uid, serial=command.serial, **progress)
        report.machines, report.conditions, report.newest_version = machines, conditions[:10], inventory.newest_version
        report.has_steps_in_flight = report.busy and any(self._background.in_flight.values())
        back_offs = (inventory.launch_back_off, inventory.replacement_back_off)
        back_off = next((each for each in back_offs if each and not each.is_transient), None)
        if back_off and inventory.apply_id == command.apply_id:
            report.failure = back_off.cause
        if report == state.report and not state.events:
            return
        state.report, events, state.events = report, state.events[-10:], []
        workflow.set_current_details(ui_details.of_pool(command, report))
        try:
            cluster = workflow.get_external_workflow_handle(cluster_workflow_id(command.owner.name))
            await cluster.signal(machine.REPORT_SIGNAL, report.model_copy(update={"events": events}))
        except FailureError:
            self._has_ended = True

    async def _sleep(
        self,
        command: PoolCommand,
        summary: str,
        *,
        poll: bool,
        longest_poll: float | None = None,
        until: Callable[[], bool] = lambda: False,
    ) -> None:
        """Sleep until the next check, the end of a back-off or a new command. A `poll` starts short, and grows."""
        state = self.state
        seconds = self._checks.seconds_to_sleep(command.spec.interval)
        if poll:
            seconds = min(seconds, _SHORTEST_POLL * 1.5 ** min(state.polls, 20), longest_poll or _LONGEST_POLL)
        state.polls = state.polls + 1 if poll else 0
        for back_off in filter(None, (state.inventory.launch_back_off, state.inventory.replacement_back_off)):
            if (left := (back_off.until - workflow.now()).total_seconds()) > -_SHORTEST_POLL:
                seconds = min(seconds, max(left, 0) + _SHORTEST_POLL)
        seconds, may_be_woken, self._retry_after = max(seconds, self._retry_after), not self._retry_after, 0
        with suppress(asyncio.TimeoutError):
            await workflow.wait_condition(
                lambda: (
                    state.command is not command
                    or self._has_ended
                    or until()
                    or (may_be_woken and self._checks.is_woken)
                ),
                timeout=seconds,
                timeout_summary=summary[:100],
            )
