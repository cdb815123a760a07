"""The first phase of a pass: compares the inventory with the resources that the cloud has tagged for this pool."""

from datetime import datetime

from trueup.model.machine import KUBERNETES_TAG, MACHINE_TAG, SIZE_TAG, TEMPLATE_TAG, Machine, MachineStage
from trueup.model.machine_snapshot import Node
from trueup.model.revision import newest_revision
from trueup.plan.pool.draft import PoolPlanDraft, tag_value


def detect_outdated_state(draft: PoolPlanDraft) -> None:
    """Set `outdated_by` if the cloud is newer than the pool's state, and clear it once a later apply has come.

    `plan/stale_state.py` explains revisions.
    """
    inventory, revision = draft.inventory, draft.owner.revision
    owned = [live for live in draft.snapshot.observed.values() if draft.is_tagged_for_pool(live, may_adopt=False)]
    inventory.revision = max(inventory.revision, revision)
    newest = max(inventory.revision, newest_revision(draft.owner, owned))
    # The inventory records a machine's number before it is used. Only an empty one, which is being rebuilt, has none.
    has_later_machine = any(_number(tag_value(live, MACHINE_TAG)) > inventory.last_number > 0 for live in owned)
    if inventory.outdated_by is not None and revision > inventory.outdated_by:
        inventory.outdated_by = None
    if newest > revision or (has_later_machine and not inventory.applying and draft.command.goal == "run"):
        inventory.outdated_by = max(newest, inventory.outdated_by or "")


def discover_machines(draft: PoolPlanDraft) -> None:
    """Add the machines that the inventory lacks, after an adoption or a loss of state, and refresh every record."""
    machines, observed = draft.inventory.machines, draft.snapshot.observed
    draft.inventory.founded |= draft.spec.runs_etcd and not draft.command.may_found
    known, holders = set(machines), {key: machine for machine in machines.values() for key in machine.parts}
    names = _machine_names(draft)
    for key, name in names.items():
        if holder := holders.get(key):
            if _number(name) <= _number(holder.name):
                continue  # A disk that is moving keeps its previous machine's name until it is tagged again.
            holder.parts.remove(key)
        if name not in known or draft.kinds.disks.name_of(key):
            _add_resource(draft, name, key)
    for machine in list(machines.values()):
        if machine.name in known:
            draft.records.refresh(machine, observed, draft.now)
            continue
        draft.inventory.last_number = max(draft.inventory.last_number, _number(machine.name))
        if not machine.key and any(observed[key].users for key in machine.parts):
            del machines[machine.name]  # These are the parts of a machine that someone else has taken over.
            continue
        # The disk that the cloud made with the machine may not have been tagged yet.
        untagged = {part.key for part in draft.resources_of(machine)} - {*names, machine.key}
        machine.parts = sorted({*machine.parts, *untagged})
        draft.records.refresh(machine, observed, draft.now)
        machine.parts = [key for key in machine.parts if key not in untagged or draft.is_owned(key)]


def match_nodes(draft: PoolPlanDraft) -> None:
    """Find the Nodes that are not named after their machines, by provider id or else by address."""
    machines, nodes = draft.inventory.machines.values(), draft.snapshot.nodes
    if draft.spec.kubernetes is None or nodes is None:
        return
    taken = {machine.node_name for machine in machines}
    for machine in (each for each in machines if draft.is_owned(each.key) and each.id and not draft.node_of(each)):
        found = (node.name for node in nodes.values() if node.name not in taken and _is_node_of(node, machine))
        machine.node = next(found, machine.node)


def _is_node_of(node: Node, machine: Machine) -> bool:
    if node.provider_id:
        return node.provider_id.lower().endswith(machine.id.lower())
    # An address is given out again, and the Node of the machine that had it before may still be there.
    return machine.address in node.addresses and node.created_at is not None and node.created_at >= machine.created_at


def _add_resource(draft: PoolPlanDraft, name: str, key: str) -> None:
    """Add a resource to the machine of this name, which counts as gone unless the machine itself is found too."""
    live, gone = draft.snapshot.observed[key], MachineStage.CLEANING
    machine = draft.inventory.machines.setdefault(
        name, Machine(name=name, stage=gone, since=draft.now, created_at=draft.now)
    )
    draft.records.take(key, live)
    machine.former_uid = machine.former_uid or draft.records[key].former_uid
    if not draft.records.is_machine(key):
        machine.parts.append(key)
        return
    machine.key, machine.stage = key, MachineStage.READY
    machine.template, machine.size = tag_value(live, TEMPLATE_TAG), tag_value(live, SIZE_TAG)
    machine.created_at = datetime.fromisoformat(live.outputs["born"]) if "born" in live.outputs else draft.now
    machine.kubernetes_version = tag_value(live, KUBERNETES_TAG)
    draft.inventory.founded = True
    if draft.spec.runs_etcd and not draft.has_passed(draft.spec.rules.ready_timeout, machine.created_at):
        machine.stage = MachineStage.STARTING  # It may be joining etcd, and must not be taken for a dead member.


def _machine_names(draft: PoolPlanDraft) -> dict[str, str]:
    """Return the machine that each of the pool's resources belongs to according to its tags, by key."""
    tagged = {key: live for key, live in draft.snapshot.observed.items() if draft.is_tagged_for_pool(live)}
    names = {key: name for key, live in tagged.items() if (name := tag_value(live, MACHINE_TAG))}
    # Disks that were made together move together, but they are tagged one by one, which can be cut off halfway.
    origins = {key: key.removesuffix(disk) for key in names if (disk := draft.kinds.disks.name_of(key))}
    newest = {origins[key]: names[key] for key in sorted(origins, key=lambda key: _number(names[key]))}
    return names | {key: newest[origin] for key, origin in origins.items()}


def _number(machine_name: str) -> int:
    number = machine_name.rpartition("-")[2]
    return int(number) if number.isdecimal() else 0
