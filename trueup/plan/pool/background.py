"""Chooses the work that later passes do not wait for, so that one slow machine holds up no other in a roll."""

from trueup.model.machine import TERMINATING, MachineStage, PoolPlan
from trueup.model.plan import Step
from trueup.plan.pool.draft import PoolPlanDraft


def background_work(draft: PoolPlanDraft, plan: PoolPlan) -> dict[str, list[str]]:
    """Return the machines whose work can go on by itself, by name, each with the keys of its steps.

    A pool that is only being created or removed has no budget to wait for, so further passes would gain nothing. A
    control plane changes one machine at a time, and must decide from a state in which nothing is in flight.
    """
    machines = draft.inventory.machines.values()
    is_rolling = draft.in_flight or any(m.reasons or m.moving_disks or m.stage in TERMINATING for m in machines)
    if not is_rolling or draft.command.goal != "run" or draft.spec.control_plane:
        return {}
    holders = {key: machine.name for machine in machines for key in machine.resource_keys}
    work: dict[str, list[Step]] = {node.name: [] for node in (*plan.drains, *plan.dead_nodes)}
    for step in plan.steps:
        # A bootstrap token is none of its machine's resources, but has its name.
        work.setdefault(holders.get(step.key) or draft.records[step.key].name, []).append(step)
    # A launch removes the detached machine whose disks it takes, and one with work in flight must stay on record.
    staying = {machine.name for machine in machines if machine.stage is not MachineStage.DETACHED}
    return {
        name: [step.key for step in steps]
        for name, steps in work.items()
        if name in staying and _wait_only_for_each_other(steps)
    }


def _wait_only_for_each_other(steps: list[Step]) -> bool:
    return {earlier for step in steps for earlier in step.after} <= {step.id for step in steps}
