"""The working state of one pass, which every phase reads and adds to."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

from trueup.model.fields import tag
from trueup.model.machine import POOL_TAG, BackOff, Machine, MachineStage, PoolCommand, PoolInventory, pool_resource_id
from trueup.model.machine_snapshot import MachineKinds, MachineSnapshot, Node
from trueup.model.resource import Inventory, Observed, Resource
from trueup.model.status import Condition
from trueup.plan.diff import values_at
from trueup.plan.pool import template
from trueup.plan.pool.records import PoolRecords, is_owned_or_adopted

_LONGEST_BACK_OFF = 3600


def tag_value(live: Observed, name: str) -> str:
    """Return the value of a tag, which is empty if the resource does not have it."""
    return str(values_at([tag(name)], live.fields)[tag(name)] or "")


@dataclass
class PoolPlanDraft:
    """A pool's plan while it is being made: what is known, and what has been decided so far."""

    command: PoolCommand
    inventory: PoolInventory
    """The phases change this in place, and the plan returns it to the workflow."""
    stored_records: Inventory
    snapshot: MachineSnapshot
    kinds: MachineKinds
    now: datetime
    in_flight: dict[str, list[str]] = field(default_factory=dict)
    """The machines whose work from an earlier pass is still running, by name, each with the keys of its steps."""
    conditions: list[Condition] = field(default_factory=list)
    events: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    """The names of machines, by the reason and the words of what happened to them."""
    is_held_up: bool = False
    """Work is due that waits for Kubernetes or etcd, so the pool is not complete and looks again soon."""

    def __post_init__(self) -> None:
        self.spec, self.owner = self.command.spec, self.command.owner
        self.records = PoolRecords(self.owner, self.kinds, self.stored_records)
        self.template_hash, self.disk_sizes = template.digest(self.spec), self.kinds.disks.sizes(self.spec)
        self.persistent_disk_names = self.disk_sizes.keys() - set(self.spec.scratch_disks)

    @cached_property
    def shared_resources(self) -> list[Resource]:
        """The resources that all of the pool's machines should use, such as an availability set."""
        return self.kinds.shared(self.owner, self.spec, self.snapshot.zones) if self.command.goal == "run" else []

    @property
    def nodes_are_unknown(self) -> bool:
        """Whether Kubernetes should have listed its Nodes and has not, or a control plane's etcd its members."""
        is_etcd_unknown = self.spec.runs_etcd and self.snapshot.members is None
        return self.spec.reaches_kubernetes and (self.snapshot.nodes is None or is_etcd_unknown)

    @cached_property
    def keys_in_flight(self) -> set[str]:
        return {key for keys in self.in_flight.values() for key in keys}

    def at_rest(self, *stages: MachineStage) -> list[Machine]:
        """Return the machines in these stages that have no work in flight. Only those may advance or get more work."""
        return [machine for machine in self.inventory.in_stage(*stages) if machine.name not in self.in_flight]

    def node_of(self, machine: Machine) -> Node | None:
        return (self.snapshot.nodes or {}).get(machine.node_name)

    def is_own_name(self, name: str) -> bool:
        """Return whether a name is of the form that this pool gives its machines."""
        stem, _, number = name.rpartition("-")
        return stem == f"{self.owner.name}-{self.spec.name}" and number.isdecimal()

    def has_current_version(self, machine: Machine) -> bool:
        return self.spec.kubernetes is None or machine.kubernetes_version == self.spec.kubernetes.version

    def resources_of(self, machine: Machine) -> list[Resource]:
        """Return the resources that the machine should have, itself among them."""
        return self.kinds.parts(self.owner, self.spec, machine)

    def is_owned(self, key: str) -> bool:
        return key in self.records.owned

    def is_tagged_for_pool(self, live: Observed, *, may_adopt: bool = True) -> bool:
        """Return whether its tags make a resource this pool's, or make it one that the current apply adopts."""
        adopt = may_adopt and self.command.adopt and self.inventory.applying
        return tag_value(live, POOL_TAG) == self.spec.name and is_owned_or_adopted(self.owner, live, adopt=adopt)

    def matches_spec(self, machine: Machine) -> bool:
        """Return whether the machine has not drifted. Removing a size or a zone affects only those that have it."""
        has_allowed_size = machine.size.lower() in map(str.lower, self.spec.sizes)
        return machine.template == self.template_hash and has_allowed_size and self.spec.allows_zone(machine.zone)

    def has_passed(self, seconds: float, since: datetime) -> bool:
        return self.now >= since + timedelta(seconds=seconds)

    def is_waiting(self, back_off: BackOff | None) -> bool:
        return back_off is not None and self.now < back_off.until

    def back_off(self, cause: Condition, *, is_replacement: bool, is_transient: bool = False) -> None:
        """Delay the next launch or replacement. Launches that fail together count as one failure."""
        earlier = self.inventory.replacement_back_off if is_replacement else self.inventory.launch_back_off
        if self.is_waiting(earlier):
            return
        count, first = earlier.count + 1 if earlier else 1, self.spec.rules.back_off
        seconds = min(first * 2 ** min(count - 1, 20), max(first, _LONGEST_BACK_OFF))
        back_off = BackOff(
            count=count, until=self.now + timedelta(seconds=seconds), cause=cause, is_transient=is_transient
        )
        if is_replacement:
            self.inventory.replacement_back_off = back_off
        else:
            self.inventory.launch_back_off = back_off

    def condition(self, reason: str, message: str) -> Condition:
        name = self.spec.name
        return Condition(reason=reason, resource=pool_resource_id(name), message=f"pool {name}: {message}")

    def report(self, reason: str, message: str) -> None:
        self.conditions.append(self.condition(reason, message))

    def hold(self, reason: str, message: str) -> None:
        self.is_held_up = True
        self.report(reason, message)

    def add_event(self, reason: str, machine: Machine, what: str) -> None:
        self.events.setdefault((reason, what), []).append(machine.name)
