"""The fourth phase of a pass: takes a machine that is leaving from its drain to its removal from the inventory."""

from datetime import timedelta

from trueup.model.machine import MACHINE_TAG, TERMINATING, Machine, MachineStage, NodeInput
from trueup.plan.pool.control_plane import ControlPlane
from trueup.plan.pool.data_disks import kept_disks
from trueup.plan.pool.draft import PoolPlanDraft, tag_value

_LISTED_WITHIN = 600


def terminate_all(draft: PoolPlanDraft) -> None:
    """Terminate every machine of a pool that is being removed. A user has agreed to that, so no budget applies."""
    for machine in draft.inventory.machines.values():
        if machine.stage in (MachineStage.STARTING, MachineStage.READY):
            machine.enter(MachineStage.DRAINING, draft.now)
        elif machine.stage not in TERMINATING:
            machine.enter(MachineStage.CLEANING, draft.now)
        machine.replaces = ""
        machine.drained |= draft.command.goal == "delete"
        machine.abandoned = draft.spec.runs_etcd
    if draft.spec.runs_etcd:
        # Only a create that is rolled back goes on from here, if a newer apply takes over, and it must start afresh.
        draft.inventory.founded = False


def advance_terminations(draft: PoolPlanDraft) -> list[NodeInput]:
    """Start to delete the drained machines, and forget those of which nothing is left. Return the Nodes to delete."""
    for machine in draft.at_rest(MachineStage.DRAINING):
        machine.drained |= draft.spec.runs_etcd and not draft.spec.drains
        if (machine.drained or not draft.spec.drains) and not is_needed_by_etcd(draft, machine):
            machine.enter(MachineStage.DELETING, draft.now)
    dead_nodes = []
    for machine in draft.at_rest(MachineStage.CLEANING):
        if is_needed_by_etcd(draft, machine):
            continue
        remains = set(filter(draft.is_owned, machine.resource_keys))
        # A cloud refuses to delete the parts of a machine that exists, so their deletion proves that it has vanished.
        is_in_doubt = machine.vanished_from and remains - set(kept_disks(draft, machine))
        is_gone = machine.key not in draft.snapshot.observed and not is_in_doubt
        may_have_run = draft.records.was_created(machine) or not machine.key
        may_have_node = may_have_run and draft.nodes_are_unknown and draft.command.goal == "run"
        if is_gone and draft.node_of(machine):
            dead_nodes.append(_node(draft, machine))
        elif was_taken_over(draft, machine) or not (remains or may_have_node or draft.records.may_yet_appear(machine)):
            del draft.inventory.machines[machine.name]
    return dead_nodes


def orphaned_nodes(draft: PoolPlanDraft) -> list[NodeInput]:
    """Return the Nodes of machines that went while the pool had lost its state. kubeadm would take one for a member."""
    access, machines = draft.command.api_access, draft.inventory.machines
    if not (draft.spec.kubernetes and access):
        return []
    known = {*machines, *(tag_value(live, MACHINE_TAG) for live in draft.snapshot.observed.values())}
    unknown = (
        node
        for node in (draft.snapshot.nodes or {}).values()
        if draft.is_own_name(node.name) and node.name not in known
    )
    # The cloud's listing may lack a machine that is new, and a deleted Node does not come back by itself.
    dead = (
        node
        for node in unknown
        if not node.ready and node.created_at and draft.has_passed(_LISTED_WITHIN, node.created_at)
    )
    return [NodeInput(name=node.name, access=access, since=draft.now) for node in dead]


def is_needed_by_etcd(draft: PoolPlanDraft, machine: Machine) -> bool:
    control_plane = ControlPlane.of(draft)
    return control_plane is not None and control_plane.still_needs(machine)


def was_taken_over(draft: PoolPlanDraft, machine: Machine) -> bool:
    """Return whether a machine that was the pool's now belongs to someone else, who needs its parts too."""
    exists = machine.key in draft.snapshot.observed
    return exists and not draft.is_owned(machine.key) and draft.records.was_created(machine)


def drains(draft: PoolPlanDraft) -> list[NodeInput]:
    return [_node(draft, machine) for machine in draft.at_rest(MachineStage.DRAINING) if not machine.drained]


def _node(draft: PoolPlanDraft, machine: Machine) -> NodeInput:
    access = draft.command.api_access
    assert access
    grace = draft.spec.rules.termination_grace_period
    deadline = machine.since + timedelta(seconds=grace) if grace else None
    return NodeInput(name=machine.name, node=machine.node, access=access, since=machine.since, deadline=deadline)
