"""The second phase of a pass: moves each machine to the stage that the cloud and Kubernetes show it to be in."""

from datetime import timedelta

from trueup.model.machine import EVERY_ZONE, LAUNCHING, Machine, MachineStage
from trueup.model.machine_snapshot import MachineHealth
from trueup.model.pool import CERTIFICATES_EXPIRING, DRIFTED, EXPIRED, KUBERNETES_OUTDATED, REQUESTED, UNHEALTHY
from trueup.model.resource import Observed
from trueup.model.status import Condition
from trueup.model.version import newest
from trueup.plan.pool import data_disks, joining, template
from trueup.plan.pool.control_plane import ControlPlane
from trueup.plan.pool.draft import PoolPlanDraft

_SHORTAGE_LASTS = timedelta(hours=1)
_RENEW_CERTIFICATES_AFTER = timedelta(days=305)
"""kubeadm's certificates last 365 days. The other 60 are for a roll that budgets or windows defer."""


def advance_machines(draft: PoolPlanDraft) -> None:
    inventory = draft.inventory
    inventory.shortages = {offer: until for offer, until in inventory.shortages.items() if until > draft.now}
    lifecycles = [_Lifecycle(draft, machine) for machine in draft.at_rest(*MachineStage)]
    for lifecycle in lifecycles:  # Matching one machine to etcd takes the addresses of all.
        lifecycle.copy_address()
    for lifecycle in lifecycles:
        lifecycle.advance()
    inventory.disk_sizes = draft.disk_sizes
    for machine in inventory.machines.values():
        old = inventory.machines.get(machine.replaces)
        if not (old and old.stage is MachineStage.READY and machine.stage in LAUNCHING):
            machine.replaces = ""
    if not any(machine.reasons for machine in inventory.in_stage(MachineStage.READY)):
        inventory.replacement_back_off = None


class _Lifecycle:
    """One machine's transitions in one pass. It can go through several stages at once."""

    def __init__(self, draft: PoolPlanDraft, machine: Machine) -> None:
        self.draft, self.machine = draft, machine
        self.live = draft.snapshot.observed.get(machine.key)
        self.is_owned = draft.is_owned(machine.key)
        self.health = draft.snapshot.health.get(machine.key, MachineHealth(off=False, healthy=False))
        self.control_plane, node = ControlPlane.of(draft), draft.node_of(machine)
        self.node_is_ready = not draft.spec.reaches_kubernetes or (node is not None and node.ready)
        self.may_have_pods = not self.health.off and (draft.nodes_are_unknown or node is not None)

    def advance(self) -> None:
        machine = self.machine
        machine.may_join |= self.control_plane is not None and machine.stage in LAUNCHING and not machine.first
        if self.live and self.is_owned:
            self._copy_outputs(self.live)
            if machine.vanished_from:
                machine.stage, machine.vanished_from = machine.vanished_from, None
        if machine.stage is MachineStage.CREATING:
            self._advance_creating()
        if machine.stage is MachineStage.STARTING:
            self._advance_starting()
        if machine.stage not in (*LAUNCHING, MachineStage.CLEANING, MachineStage.DETACHED):
            self._check_existence()
        if self.control_plane and machine.stage in (MachineStage.STARTING, MachineStage.READY):
            self._note_version()
        if machine.stage in (MachineStage.CLEANING, MachineStage.DETACHED):
            data_disks.detach_or_clean(self.draft, machine)
        elif machine.stage is MachineStage.READY:
            self._update_health()
            self._update_reasons()
        elif machine.stage is MachineStage.DRAINING and not self.may_have_pods:
            machine.drained = True

    def _note_version(self) -> None:
        inventory = self.draft.inventory
        inventory.newest_version = newest(inventory.newest_version, self.machine.kubernetes_version)

    def copy_address(self) -> None:
        """Keep the address while the interface is not seen, since etcd's member is matched by it.

        Once that member has gone too, the next machine may get the address, and must not be taken for this one.
        """
        machine, observed = self.machine, self.draft.snapshot.observed
        addresses = (observed[key].outputs.get("address") for key in machine.parts if self.draft.is_owned(key))
        if address := next(filter(None, addresses), None):
            machine.address = address
        elif self.control_plane and not self.live and not self.control_plane.still_needs(machine):
            machine.address = ""

    def _copy_outputs(self, live: Observed) -> None:
        machine, observed = self.machine, self.draft.snapshot.observed
        machine.resized |= bool(machine.size) and machine.size.lower() != live.outputs["size"].lower()
        machine.size, machine.zone = live.outputs["size"], live.outputs.get("zone", "")
        machine.id = self.draft.records[machine.key].id
        parts = [observed[key] for key in machine.parts if key in observed]
        if all(part.owner_tags.uid != machine.former_uid for part in [live, *parts]):
            machine.former_uid = None

    def _advance_creating(self) -> None:
        draft, machine = self.draft, self.machine
        is_created = self.live and self.live.health == "ready" and draft.records[machine.key].checkpoint is None
        name_is_taken = any(key in draft.snapshot.observed and not draft.is_owned(key) for key in machine.resource_keys)
        if is_created and self.is_owned and not machine.failure:
            draft.inventory.founded |= machine.first
            machine.disposable_disks = []  # It may write to them from now on, even if it is never seen to be ready.
            self._enter(MachineStage.STARTING)
            return
        if machine.failure:
            self._learn_from(machine.failure)
        # A control-plane machine that exists may be about to join etcd, and deleting it then could cost the quorum.
        is_unwanted = not self._is_as_wanted() and not (self.control_plane and self.is_owned)
        # State that is older than the cloud can still hold the founder of a cluster that has long been founded.
        would_found_again = self.control_plane and machine.first and draft.inventory.founded and not self.is_owned
        if machine.failure or name_is_taken or is_unwanted or would_found_again:
            self._enter(MachineStage.CLEANING)

    def _learn_from(self, failure: Condition) -> None:
        """Pass over the sizes and zones that would fail in the same way, or back off if no other would do better."""
        draft, machine, errors = self.draft, self.machine, self.draft.kinds.launch_errors
        inventory, until = draft.inventory, draft.now + _SHORTAGE_LASTS
        if sizes := errors.sizes_ruled_out(failure, machine.size, draft.spec.sizes):
            inventory.shortages |= {f"{size}/{EVERY_ZONE}": until for size in sizes}
            inventory.shortage_cause = failure
            draft.add_event("NoCapacity", machine, f"could not have the size {machine.size} ({failure.reason})")
        elif errors.is_shortage(failure):
            inventory.shortages[f"{machine.size}/{machine.zone}"] = until
            offer = f"{machine.size} in zone {machine.zone}" if machine.zone else machine.size
            draft.add_event("NoCapacity", machine, f"found no room for {offer} ({failure.reason})")
        else:
            draft.back_off(failure, is_replacement=bool(machine.replaces), is_transient=errors.is_transient(failure))

    def _advance_starting(self) -> None:
        draft, machine = self.draft, self.machine
        old = draft.inventory.machines.get(machine.replaces)
        is_replacement = old is not None or machine.moving_disks
        if not self.is_owned:
            self._back_off(draft.condition("Vanished", f"{machine.name} vanished as it started"))
            self._vanish()
        elif is_replacement and (draft.command.paused or draft.nodes_are_unknown):
            return
        elif old and self._cannot_replace(old):
            self._discard()
        elif draft.spec.kubernetes:
            self._advance_joining(old)
        # Only a replacement waits for its Node. A new cluster has no Ready Node until someone adds a network plugin.
        elif self.health.healthy and (self.node_is_ready or not is_replacement):
            self._become_ready(old)
        elif draft.has_passed(draft.spec.rules.ready_timeout, machine.since):
            what = "had no Ready Node" if self.health.healthy else "was not running and healthy"
            self._back_off(draft.condition("NotReady", f"{machine.name} {what} within readyTimeout. See its boot log"))
            self._discard()

    def _advance_joining(self, old: Machine | None) -> None:
        """Wait for the machine to join. The founder is never discarded, since no other machine could take its place."""
        draft, machine = self.draft, self.machine
        lack = joining.why_not_joined(draft, machine) if self.health.healthy else "it is not running and healthy"
        if lack is None:
            self._become_ready(old)
        elif draft.has_passed(draft.spec.rules.ready_timeout, machine.since) and (
            machine.first or not draft.nodes_are_unknown
        ):
            self._back_off(
                draft.condition(
                    "NotReady", f"{machine.name} did not join within readyTimeout: {lack}. See its boot log"
                )
            )
            if not machine.first:
                self._discard()

    def _is_as_wanted(self) -> bool:
        return self.draft.matches_spec(self.machine) and self.draft.has_current_version(self.machine)

    def _cannot_replace(self, old: Machine) -> bool:
        """Return whether the spec has changed since this replacement was launched, in a way that makes it useless.

        Either it no longer matches the spec, or it has empty disks and those of the old machine must now be kept. A
        control-plane machine stays in both cases, because it may already have joined etcd.
        """
        is_useless = not self._is_as_wanted() or data_disks.kept_disks(self.draft, old)
        return bool(is_useless) and not self.draft.spec.control_plane

    def _become_ready(self, old: Machine | None) -> None:
        draft, inventory = self.draft, self.draft.inventory
        self._enter(MachineStage.READY)
        self.machine.moving_disks = self.machine.may_join = False
        if not draft.is_waiting(inventory.launch_back_off):
            inventory.launch_back_off = None
        if old and old.stage is MachineStage.READY:
            old.is_extra = True
            old.enter(MachineStage.DRAINING, draft.now)
            if not draft.is_waiting(inventory.replacement_back_off):
                inventory.replacement_back_off = None

    def _check_existence(self) -> None:
        draft, machine = self.draft, self.machine
        if self.live and not self.is_owned:
            machine.stage = MachineStage.LOST
        elif self.live:
            if machine.stage in (MachineStage.LOST, MachineStage.MISSING):
                machine.stage = MachineStage.READY
        elif machine.stage is MachineStage.DELETING:
            self._enter(MachineStage.CLEANING)
        elif machine.stage is MachineStage.DRAINING:
            self._vanish()
        elif draft.spec.control_plane and not self._may_give_up():
            machine.stage = MachineStage.MISSING
        else:
            draft.add_event("Vanished", machine, "vanished")
            self._vanish()

    def _may_give_up(self) -> bool:
        """Return whether a control-plane machine that has vanished may be replaced. A user decides for their etcd."""
        if self.control_plane:
            return self.control_plane.may_give_up(self.machine)
        return self.machine.name in self.draft.command.machines_to_replace

    def _update_health(self) -> None:
        draft = self.draft
        serves = joining.why_not_serving(draft, self.machine) is None if draft.spec.kubernetes else self.node_is_ready
        if not self.health.healthy or not (serves or draft.nodes_are_unknown):
            self.machine.unhealthy_since = self.machine.unhealthy_since or self.draft.now
        elif not self.draft.nodes_are_unknown:
            self.machine.unhealthy_since = None

    def _update_reasons(self) -> None:
        """Work out the reasons to disrupt the machine. Each keeps the time at which it was first seen."""
        draft, machine, rules = self.draft, self.machine, self.draft.spec.rules
        has_old_hash = not template.is_current_version(machine.template) and DRIFTED not in machine.reasons
        if has_old_hash or data_disks.differs_only_in_disk_sizes(draft, machine):
            machine.template = draft.template_hash
        has_outage = any(reason.outage and reason.name in self.health.reasons for reason in draft.kinds.reasons)
        down_since = None if has_outage else machine.unhealthy_since
        applies = dict.fromkeys(self.health.reasons, True) | {
            REQUESTED: machine.name in draft.command.machines_to_replace,
            UNHEALTHY: down_since is not None and draft.has_passed(rules.unhealthy_after, down_since),
            KUBERNETES_OUTDATED: not draft.has_current_version(machine),
            CERTIFICATES_EXPIRING: draft.spec.runs_etcd and draft.now >= machine.created_at + _RENEW_CERTIFICATES_AFTER,
            DRIFTED: not draft.matches_spec(machine),
            EXPIRED: rules.expire_after is not None and draft.has_passed(rules.expire_after, machine.created_at),
        }
        # Expiry dates from the machine's own age, so that the oldest is replaced first.
        since = {EXPIRED: machine.created_at + timedelta(seconds=rules.expire_after or 0)} | machine.reasons
        machine.reasons = {reason: since.get(reason, draft.now) for reason, holds in applies.items() if holds}

    def _enter(self, stage: MachineStage) -> None:
        self.machine.enter(stage, self.draft.now)

    def _vanish(self) -> None:
        self.machine.vanished_from = self.machine.stage
        self._enter(MachineStage.CLEANING)

    def _discard(self) -> None:
        """Terminate a machine that never became ready. It is drained if its Node is Ready, as it may have pods."""
        self.machine.is_extra = True
        self._enter(MachineStage.DRAINING if self.may_have_pods and self.node_is_ready else MachineStage.CLEANING)

    def _back_off(self, cause: Condition) -> None:
        self.draft.back_off(cause, is_replacement=bool(self.machine.replaces))
