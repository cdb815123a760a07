"""Runs the plan of one pass: its steps on the executor that the cluster uses too, and its drains beside them."""

import asyncio
from dataclasses import dataclass, field
from datetime import timedelta

from temporalio import workflow

from trueup.model import machine
from trueup.model.errors import RATE_LIMIT
from trueup.model.machine import DrainResult, MachineStage, NodeInput, PoolCommand, PoolPlan, PoolState
from trueup.model.resource import ResourceState
from trueup.model.status import Condition
from trueup.workflows.activity_calls import ActivityFailure, result_or_failure, start
from trueup.workflows.saga.executor import PlanExecutor

MOST_REPAIR_EVENTS = 5
"""One edit can reach every machine of a pool, and their events would push all others out of the cluster's."""


@dataclass
class PoolPlanRunner:
    """Runs one plan, writes its progress to the pool's state, and holds its outcome."""

    state: PoolState
    command: PoolCommand
    """The command that the plan was made for. The state's can become newer while the plan runs."""
    plan: PoolPlan
    conditions: list[Condition] = field(default_factory=list)
    """Why each step, drain or deletion of a Node did not finish."""
    failure: Condition | None = None
    retry_after: float = 0
    """The seconds that the cloud has asked trueup to wait."""
    wrote: bool = False
    steps_succeeded: bool = False
    can_advance: bool = False
    """A drain has ended or a launch has failed, so the next pass can move that machine to its next stage."""
    is_draining: bool = False
    is_interrupted: bool = False
    """The workflow's run is about to end, so the steps must hand their operations over to their records."""

    @property
    def task_ids(self) -> list[str]:
        """Identifies the plan's work, so that a pass can tell whether it repeats the one before."""
        nodes = [*self.plan.drains, *self.plan.dead_nodes]
        return [*(step.id for step in self.plan.steps), *(node.name for node in nodes)]

    @property
    def succeeded(self) -> bool:
        return self.steps_succeeded and not self.conditions

    async def run(self) -> None:
        if not self._should_halt():
            drains, deletes = map(self._drain, self.plan.drains), map(self._delete_node, self.plan.dead_nodes)
            await asyncio.gather(self._run_steps(), *drains, *deletes)

    def _should_interrupt(self) -> bool:
        """Return whether to stop waiting for the operations in flight, as when a newer command makes that pointless."""
        newest = self.state.command
        is_ending = newest.goal in ("delete", "forget") and newest.goal != self.command.goal
        return self.is_interrupted or is_ending or newest.owner.uid != self.command.owner.uid

    def _should_halt(self) -> bool:
        """Return whether a newer command has made the steps that have not started out of date."""
        newest, command = self.state.command, self.command
        has_changed = newest.paused or newest.goal != command.goal or newest.spec != command.spec
        return (newest is not command and has_changed) or self._should_interrupt()

    async def _run_steps(self) -> None:
        deadline = workflow.now() + timedelta(seconds=self.state.limits.plan_seconds)
        executor = PlanExecutor(
            self.command.owner,
            self.state.records,
            self.plan.steps,
            self.state.limits,
            should_halt=lambda _: self._should_halt() or workflow.now() > deadline,
            should_interrupt=lambda: self._should_interrupt() or workflow.now() > deadline,
        )
        await executor.run()
        self.conditions += executor.conditions
        self.wrote |= bool(executor.done)
        self.state.events += [step.event for step in executor.done if step.event][:MOST_REPAIR_EVENTS]
        self.steps_succeeded, self.retry_after = executor.complete, max(self.retry_after, executor.retry_after)
        causes = {condition.resource: condition for condition in executor.conditions}
        # A machine that is being terminated cannot be brought back, so a delete that fails is only tried again.
        writes = [self.state.records[step.key] for step in self.plan.steps if not step.is_removal]
        failures = {record.key: causes[record.id] for record in writes if record.state is ResourceState.FAILED}
        self.failure = next(iter(failures.values()), None)
        for each in self.state.inventory.in_stage(MachineStage.CREATING):
            if failure := next((failures[key] for key in each.resource_keys if key in failures), None):
                each.failure, self.can_advance = failure, True

    async def _drain(self, node: NodeInput) -> None:
        drain = await result_or_failure(start(machine.DRAIN_NODE, node, DrainResult, f"drain {node.name}"))
        if isinstance(drain, ActivityFailure) and drain.reason == RATE_LIMIT:
            self.is_draining = True
            self._note_failure(drain)
            return
        if isinstance(drain, ActivityFailure):
            drain = DrainResult(state="blocked", message=drain.condition.message)
        if drain.state == "done":
            self.state.inventory.machines[node.name].drained = self.can_advance = True
            return
        self.is_draining |= drain.state == "waiting"
        if drain.state == "blocked" or drain.message:
            reason = "DrainBlocked" if drain.state == "blocked" else "VolumesAttached"
            message = f"pool {self.command.spec.name}: the drain of {node.name} waits: {drain.message}"
            self.conditions.append(Condition(reason=reason, resource=f"node/{node.name}", message=message))

    async def _delete_node(self, node: NodeInput) -> None:
        if failure := await result_or_failure(start(machine.DELETE_NODE, node, type(None), f"delete node {node.name}")):
            self._note_failure(failure)
        else:
            self.wrote = True

    def _note_failure(self, failure: ActivityFailure) -> None:
        self.conditions.append(failure.condition)
        self.retry_after = max(self.retry_after, failure.retry_after)
