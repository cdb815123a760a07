"""Runs each machine's part of a roll by itself, so that the next pass need not wait for the slowest machine."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass, field

from trueup.model.machine import PoolCommand, PoolPlan, PoolState
from trueup.model.status import Condition
from trueup.workflows.pool.plan_runner import MOST_REPAIR_EVENTS, PoolPlanRunner


@dataclass
class BackgroundOutcome:
    """How the work in the background stands, over all of its machines."""

    progressed: bool = False
    """The next pass can take some machine further."""
    has_ended: bool = False
    """Some machine's work has ended, so a pass must follow soon even without progress."""
    is_untried: bool = False
    """Some work is running whose outcome no earlier try foretells."""
    busy: bool = False
    conditions: list[Condition] = field(default_factory=list)
    failure: Condition | None = None
    retry_after: float = 0


@dataclass
class _MachineWork:
    """The work that one plan has for one machine."""

    runner: PoolPlanRunner
    task: asyncio.Task[None]
    last_try: PoolPlanRunner | None
    """The runner of the pass before, if that had the same work."""
    follows_progress: bool

    @property
    def progressed(self) -> bool:
        """The same work as before is progress only if it failed then. Otherwise the pool would be in a busy loop."""
        is_news = self.last_try is None or (self.runner.succeeded and not self.last_try.succeeded)
        return self.task.done() and (self.runner.can_advance or (self.runner.wrote and is_news))

    @property
    def result(self) -> PoolPlanRunner | None:
        """The runner whose outcome to report. While blocked work is tried again, its reason stays on show."""
        if self.task.done():
            self.task.result()  # A fault in the runner must fail the workflow task, as it does in the foreground.
            return self.runner
        return None if self.follows_progress else self.last_try


@dataclass
class BackgroundWork:
    """The work that goes on while later passes are planned. Those leave its machines and its records as they are."""

    machines: dict[str, _MachineWork] = field(default_factory=dict)
    """By the machine's name, the work that is running, or that has ended and that no plan has seen yet."""

    @property
    def in_flight(self) -> dict[str, list[str]]:
        running = {name: work.runner for name, work in self.machines.items() if not work.task.done()}
        return {name: [step.key for step in runner.plan.steps] for name, runner in running.items()}

    def take_from(self, plan: PoolPlan, state: PoolState, unseen: Collection[str]) -> bool:
        """Move the plan's background work out of it and start that. Return whether any of it is new.

        `unseen` names the machines that had work in flight when the plan was asked for.
        """
        earlier, self.machines = self.machines, {name: self.machines[name] for name in unseen}
        if not plan.background:
            return False
        for step in [step for step in plan.steps if step.event][MOST_REPAIR_EVENTS:]:
            step.event = None
        for name, keys in plan.background.items():
            runner, last = PoolPlanRunner(state, state.command, _take_part(plan, name, keys)), earlier.get(name)
            last_try = last.runner if last and last.runner.task_ids == runner.task_ids else None
            task = asyncio.create_task(runner.run())
            self.machines[name] = _MachineWork(runner, task, last_try, last is not None and last.progressed)
        return any(self.machines[name].last_try is None for name in plan.background)

    def outcome(self, command: PoolCommand) -> BackgroundOutcome:
        """A try that began before this command does not answer it, since a user may have removed the cause since."""
        outcome = BackgroundOutcome()
        for work in self.machines.values():
            result = work.result if work.result and work.result.command.serial == command.serial else None
            outcome.progressed |= work.progressed or (work.task.done() and result is None)
            if work.task.done():
                outcome.has_ended, outcome.retry_after = True, max(outcome.retry_after, work.runner.retry_after)
            if result:
                outcome.conditions += result.conditions
                outcome.failure = outcome.failure or result.failure
            outcome.is_untried |= result is None
            outcome.busy |= result is None or result.is_draining
        return outcome

    async def finish_if_superseded(self, state: PoolState) -> None:
        """Wait for the work of an earlier command, because a pause, an apply or a delete must find none in flight."""
        if any(not state.command.has_same_intent(work.runner.command) for work in self.machines.values()):
            await self._finish()

    async def interrupt(self) -> None:
        """End the work early. The operations that are still running are then in the records, for the next pass."""
        for work in self.machines.values():
            work.runner.is_interrupted = True
        await self._finish()

    async def _finish(self) -> None:
        if self.machines:
            await asyncio.gather(*(work.task for work in self.machines.values()))
            self.machines = {}


def _take_part(plan: PoolPlan, name: str, keys: list[str]) -> PoolPlan:
    """Remove one machine's work from the plan, and return it as a plan of its own."""
    part = PoolPlan(inventory=plan.inventory)
    part.steps = [step for step in plan.steps if step.key in keys]
    part.drains = [node for node in plan.drains if node.name == name]
    part.dead_nodes = [node for node in plan.dead_nodes if node.name == name]
    plan.steps = [step for step in plan.steps if step.key not in keys]
    plan.drains = [node for node in plan.drains if node.name != name]
    plan.dead_nodes = [node for node in plan.dead_nodes if node.name != name]
    return part
