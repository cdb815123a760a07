"""Plans one pass of a pool. `plan_pool` runs the phases in their order."""

from datetime import datetime

from trueup.model.machine import LAUNCHING, MachineStage, PlanPoolInput, PoolPlan, undo_id
from trueup.model.machine_snapshot import MachineKinds, MachineSnapshot
from trueup.model.pool import UNHEALTHY
from trueup.model.status import Notice
from trueup.plan.messages import listed
from trueup.plan.pool import termination
from trueup.plan.pool.background import background_work
from trueup.plan.pool.control_plane import ControlPlane
from trueup.plan.pool.data_disks import unattached_disks
from trueup.plan.pool.detachment import detach_machines
from trueup.plan.pool.discovery import detect_outdated_state, discover_machines, match_nodes
from trueup.plan.pool.disruption import Disruption, awaiting_replacement, counted_machines
from trueup.plan.pool.draft import PoolPlanDraft
from trueup.plan.pool.lifecycle import advance_machines
from trueup.plan.pool.steps import StepPlanner
from trueup.plan.stale_state import STATE_OUTDATED, UNTIL_NEXT_APPLY

_POLL_WHILE_JOINING = 2.0


def start_pass(state: PlanPoolInput, snapshot: MachineSnapshot, kinds: MachineKinds, now: datetime) -> PoolPlanDraft:
    """Return the draft of a pass. A new request clears the pool's back-offs, and a new apply its adoption holds."""
    command, inventory = state.command, state.inventory
    draft = PoolPlanDraft(command, inventory, state.records, snapshot, kinds, now, state.in_flight)
    is_new_apply = command.apply_id != inventory.apply_id
    for machine in inventory.machines.values():
        if machine.key:
            record = draft.records[machine.key]
            if machine.guid:  # Release 0.1.0 kept on the machine what is now in its record.
                record.guid, record.confirmed = machine.guid, True
                record.held_since_adoption = bool(machine.adopted_by) and machine.adopted_by == command.apply_id
            record.held_since_adoption &= not is_new_apply
        machine.guid = machine.adopted_by = ""
        if is_new_apply and machine.stage is MachineStage.CREATING and machine.failure:
            machine.stage = MachineStage.CLEANING  # An earlier apply's failure must not fail the new one.
    if is_new_apply:
        # If the pool never planned the apply that is rolled back, its list of new disks is an earlier apply's.
        if not (command.is_rollback and command.apply_id == undo_id(inventory.apply_id)):
            inventory.new_disks = []
        inventory.apply_id, inventory.applying = command.apply_id, True
        inventory.launch_back_off, inventory.replacement_back_off, inventory.shortages = None, None, {}
    if command.replace_request_id != inventory.replace_request_id:
        inventory.replace_request_id, inventory.replacement_back_off = command.replace_request_id, None
    if command.reconcile_request_id != inventory.reconcile_request_id:
        inventory.reconcile_request_id, inventory.launch_back_off = command.reconcile_request_id, None
    return draft


def plan_pool(draft: PoolPlanDraft, *, observe_only: bool = False) -> PoolPlan:
    """Return the plan of one pass. That of a paused pool, or with `observe_only`, reports and has no work in it."""
    command, inventory = draft.command, draft.inventory
    observe_only |= command.paused
    detect_outdated_state(draft)
    discover_machines(draft)
    match_nodes(draft)
    advance_machines(draft)
    _report_kubernetes_error(draft)
    if inventory.outdated_by is not None:
        draft.report(STATE_OUTDATED, f"the cloud is newer than this pool's state. {UNTIL_NEXT_APPLY}")
        return _with_state(draft, PoolPlan(inventory=inventory))
    if command.goal == "run" and command.detach_from and not observe_only:
        return _with_state(draft, PoolPlan(inventory=inventory, steps=detach_machines(draft)))
    if command.goal != "run":
        termination.terminate_all(draft)
    elif not observe_only:
        Disruption(draft).run()
    dead_nodes = termination.advance_terminations(draft) + termination.orphaned_nodes(draft)
    steps = StepPlanner(draft, observe_only).run()
    _report_conditions(draft)

    plan = PoolPlan(inventory=inventory)
    for (reason, what), names in draft.events.items():
        plan.events.append(Notice(**dict(draft.condition(reason, f"{listed(names)} {what}"))))
    if not observe_only:
        plan.steps, plan.dead_nodes, plan.drains = steps, dead_nodes, termination.drains(draft)
        plan.background, keys = background_work(draft, plan), {step.key for step in steps} | draft.keys_in_flight
        inventory.detached_parts = sorted(keys.intersection(inventory.detached_parts))
        _set_progress(draft, plan)
    return _with_state(draft, plan)


def _report_kubernetes_error(draft: PoolPlanDraft) -> None:
    """Say why Kubernetes does not answer, unless that is because its first machine is still starting."""
    control_plane, error = ControlPlane.of(draft), draft.snapshot.kubernetes_error
    if control_plane and any(machine.first for machine in draft.inventory.in_stage(*LAUNCHING)):
        if error:
            draft.report("Founding", f"the first machine is starting Kubernetes. So far: {error}")
    elif not (control_plane and control_plane.report_lost_quorum()) and error:
        draft.report(error.code, f"{str(error).rstrip('.')}. Meanwhile, no machine is disrupted")


def _with_state(draft: PoolPlanDraft, plan: PoolPlan) -> PoolPlan:
    """Add the conditions, and the changes that the workflow must make to its records."""
    shared = [resource.key for resource in draft.shared_resources]
    records = draft.records.to_carry(draft.inventory.machines.values(), shared, plan.steps)
    # A step in flight goes on writing to its record, so the workflow's is newer than this plan's.
    records |= {key: draft.stored_records[key] for key in draft.keys_in_flight}
    plan.records = [record for key, record in records.items() if record != draft.stored_records.get(key)]
    plan.dropped = [key for key in draft.stored_records if key not in records]
    plan.conditions = draft.conditions
    return plan


def _set_progress(draft: PoolPlanDraft, plan: PoolPlan) -> None:
    """Say whether the pool is waiting for a machine, and whether it has reached its goal."""
    inventory = draft.inventory
    starting = inventory.in_stage(MachineStage.STARTING)
    plan.starting = any(not ((each.replaces or each.moving_disks) and draft.nodes_are_unknown) for each in starting)
    plan.awaits_kubernetes = draft.is_held_up or (bool(starting) and not plan.starting)
    if draft.spec.kubernetes and not all(draft.has_passed(draft.spec.rules.ready_timeout, m.since) for m in starting):
        plan.longest_poll = _POLL_WHILE_JOINING
    plan.starting |= any(map(draft.records.may_yet_appear, inventory.in_stage(MachineStage.CLEANING)))
    draining = inventory.in_stage(MachineStage.DRAINING)
    in_service = len(counted_machines(draft)) + sum(machine.moving_disks for machine in draining)
    has_its_machines = in_service >= draft.spec.replicas if draft.command.goal == "run" else not inventory.machines
    has_work = plan.steps or plan.dead_nodes or draft.in_flight.keys() - {each.name for each in draining}
    plan.complete = has_its_machines and not (has_work or plan.starting or draft.is_held_up)
    if draft.spec.runs_etcd and draft.command.goal == "run":
        # The apply goes on to the add-ons and the nodes once this pool is complete, and they must not be newer than it.
        due = [machine for machine in inventory.machines.values() if not draft.records.is_held(machine)]
        plan.complete &= all(map(draft.has_current_version, due))
        holding = {reason.name for reason in draft.kinds.reasons if reason.holds_apply}
        plan.complete &= all(holding.isdisjoint(machine.reasons) for machine in due)


def _report_conditions(draft: PoolPlanDraft) -> None:
    inventory, health = draft.inventory, draft.snapshot.health
    is_full = len(counted_machines(draft)) >= draft.spec.replicas and not draft.is_waiting(inventory.launch_back_off)
    if (is_full or draft.command.goal != "run") and not inventory.in_stage(*LAUNCHING):
        inventory.launch_back_off = None
    back_offs = {"LaunchFailed": inventory.launch_back_off, "ReplacementFailed": inventory.replacement_back_off}
    for reason, back_off in back_offs.items():
        if back_off:
            cause = back_off.cause.message.removeprefix(f"pool {draft.spec.name}: ").rstrip(".")
            draft.report(reason, f"{cause}. The next try is at {back_off.until:%Y-%m-%d %H:%M:%S} UTC")
    if missing := [machine.name for machine in inventory.in_stage(MachineStage.MISSING)]:
        remedy = f"Remove it from etcd, then run `trueup machines replace {draft.owner.name} {missing[0]}`"
        remedy = "It is replaced once etcd can do without it" if draft.spec.runs_etcd else remedy
        draft.is_held_up |= draft.spec.runs_etcd
        draft.report("MachineMissing", f"{listed(missing)} no longer exists. {remedy}")
    unreported = [machine for machine in inventory.in_stage(MachineStage.READY) if UNHEALTHY not in machine.reasons]
    if down := [machine.name for machine in unreported if machine.key in health and not health[machine.key].healthy]:
        draft.report("MachineDown", f"{listed(down)} is not running, or fails its health probe")
    if unattached := unattached_disks(draft, awaiting_replacement(draft)):
        remedy = "Raise replicas to use it again, or apply with --allow-destroy to delete it"
        draft.report("DiskUnattached", f"{listed(unattached)} may hold data, and no machine has it. {remedy}")
    if lost := [machine.name for machine in inventory.in_stage(MachineStage.LOST)]:
        draft.report("OwnershipLost", f"{listed(lost)} no longer has this cluster's owner tags, so it is left alone")
