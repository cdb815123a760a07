"""The last phase of a pass: lists the steps that give each machine the resources that its stage calls for."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from trueup.model.fields import Fields, tag
from trueup.model.machine import KUBERNETES_TAG, MACHINE_TAG, POOL_TAG, SIZE_TAG, TEMPLATE_TAG, Machine, MachineStage
from trueup.model.plan import Action, Step
from trueup.model.resource import Resource, ResourceState
from trueup.model.revision import revision_tag
from trueup.plan import events
from trueup.plan.diff import differing, excluding
from trueup.plan.messages import field_changes, listed
from trueup.plan.pool.data_disks import kept_disks, scratch_tag
from trueup.plan.pool.detachment import memberships
from trueup.plan.pool.draft import PoolPlanDraft, tag_value
from trueup.plan.pool.kubernetes_steps import KubernetesSteps
from trueup.plan.pool.termination import is_needed_by_etcd, was_taken_over
from trueup.plan.unstored import NOT_STORED, explain_unstored, unstored

_MOST_STEPS, _MOST_BYTES = 500, 600_000
"""The limits that keep a plan within a payload, and bound the steps in flight. Other machines wait their turn."""
_MOST_UNSTORED = 200


@dataclass
class StepPlanner:
    """Plans the creates, updates and deletes of one pass."""

    draft: PoolPlanDraft
    observe_only: bool = False
    _steps: list[Step] = field(default_factory=list)
    _bytes: int = 0
    _wanted_paths: dict[str, None] = field(default_factory=dict)
    """The tags and entries that the spec asks for, as an ordered set."""
    _unrepaired: list[str] = field(default_factory=list)
    """The labels of the resources that differ from the spec and are left so."""
    _unstored: dict[str, str] = field(default_factory=dict)
    """By fingerprint, a message about each difference that writing does not remove."""

    def run(self) -> list[Step]:
        inventory = self.draft.inventory
        for key in (key for key, record in self.draft.records.stored.items() if record.unstored):
            record = self.draft.records[key]
            inventory.unstored, record.unstored = [*dict.fromkeys([*inventory.unstored, *record.unstored])], []
        shared_creates, in_kubernetes = self._plan_shared_resources(), KubernetesSteps(self.draft)
        token_deletes = in_kubernetes.tidy_tokens()
        in_kubernetes.change_members()
        machines = self.draft.at_rest(*MachineStage)
        for machine in sorted(machines, key=lambda each: each.stage is not MachineStage.CREATING):
            if len(self._steps) + len(self.draft.keys_in_flight) >= _MOST_STEPS or self._bytes >= _MOST_BYTES:
                break
            if machine.stage is MachineStage.CREATING:
                self._create(machine, [*shared_creates, *in_kubernetes.before_create(machine)])
            elif machine.stage in (MachineStage.DELETING, MachineStage.CLEANING):
                # Without its token, a machine that is still booting cannot join while it is being deleted.
                self._delete(machine, [token_deletes[machine.name]] if machine.name in token_deletes else [])
            elif machine.stage in (MachineStage.STARTING, MachineStage.READY):
                self._maintain(machine)
        has_work = self._steps or self.draft.in_flight
        # A path that has left the spec is remembered until no resource has it any more.
        earlier = inventory.written if has_work or self._unrepaired else []
        inventory.written = list(dict.fromkeys([*earlier, *self._wanted_paths]))
        if self._unrepaired:
            what = "tags, disk sizes or load balancer pools differ, and are left so"
            reason = "AdoptedDiffers" if self._may_repair else "Drifted"
            self.draft.report(reason, f"{what}, on {listed(self._unrepaired)}")
        # A difference that no resource shows any more is forgotten, so that real drift of that kind is repaired.
        inventory.unstored = inventory.unstored[-_MOST_UNSTORED:] if has_work else list(self._unstored)
        for message in dict.fromkeys(self._unstored.values()):
            self.draft.report(NOT_STORED, message)
        return [*in_kubernetes.steps, *self._steps]

    @property
    def _may_repair(self) -> bool:
        return not self.observe_only and (self.draft.spec.drift == "repair" or self.draft.inventory.applying)

    def _plan_shared_resources(self) -> list[str]:
        """Return the ids of the steps that the create of a machine must wait for."""
        draft, creates = self.draft, []
        found = {
            key: live
            for key, live in draft.snapshot.observed.items()
            if not tag_value(live, MACHINE_TAG) and draft.is_tagged_for_pool(live)
        }
        for key, live in found.items():
            draft.records.take(key, live)
        is_held = any(map(draft.records.is_held, draft.inventory.machines.values()))
        for resource in draft.shared_resources:
            tags, mutable = self._owner_tags(None, resource.key), self._mutable_fields(resource)
            if resource.key in found:
                self._repair(resource.key, tags, mutable, is_held=is_held)
            elif draft.at_rest(MachineStage.CREATING):
                # If someone else has a resource of this name, the step finds that out and reports it.
                creates.append(self._add_create(resource, resource.fields | mutable | tags))
        for key in excluding(found, (resource.key for resource in draft.shared_resources)):
            if not found[key].users:
                self._add(Action.DELETE, key, {})
        return creates

    def _create(self, machine: Machine, prerequisites: list[str]) -> None:
        draft, step_ids = self.draft, dict[str, str]()
        for part in draft.resources_of(machine):
            live, tags = draft.snapshot.observed.get(part.key), self._owner_tags(machine, part.key)
            is_created = live and live.health == "ready" and draft.records[part.key].checkpoint is None
            if is_created and not part.must_exist:
                # An inherited disk is tagged before it is attached, so that its tags always lead to its machine.
                if fields := self._differing(part.key, tags) | self._disk_changes(part):
                    step_ids[part.key] = self._add(Action.UPDATE, part.key, fields)
                continue
            fields = part.fields | self._mutable_fields(part) | tags
            after = [step_ids[key] for key in part.needs if key in step_ids]
            if part.key == machine.key:
                fields |= revision_tag(draft.owner) | {tag(SIZE_TAG): machine.size}
                after += prerequisites
            step_ids[part.key] = self._add_create(part, fields, after)

    def _delete(self, machine: Machine, prerequisites: list[str]) -> None:
        draft = self.draft
        if was_taken_over(draft, machine) or is_needed_by_etcd(draft, machine):
            return
        after = [self._add(Action.DELETE, machine.key, {}, prerequisites)] if draft.is_owned(machine.key) else []
        for key in excluding(filter(draft.is_owned, machine.parts), kept_disks(draft, machine)):
            self._add(Action.DELETE, key, {}, after)

    def _maintain(self, machine: Machine) -> None:
        draft = self.draft
        parts = {part.key: part for part in draft.resources_of(machine)}
        for key in filter(draft.is_owned, machine.resource_keys):
            if key not in parts and key in draft.command.disks_to_delete and not draft.snapshot.observed[key].users:
                self._add(Action.DELETE, key, {})
            else:
                wanted = self._mutable_fields(parts.get(key)) | self._disk_changes(parts.get(key))
                self._repair(key, self._owner_tags(machine, key), wanted, is_held=draft.records.is_held(machine))

    def _repair(self, key: str, owner_tags: Fields, wanted: Fields, *, is_held: bool) -> None:
        """Write what differs. As in the network, an adoption writes only the owner tags until the next apply."""
        live, record = self.draft.snapshot.observed[key], self.draft.records[key]
        if live.health != "ready":
            return
        owner_tags = self._differing(key, owner_tags | dict.fromkeys(live.former_tags if record.former_uid else ()))
        # After the apply, the cloud controller may make a load balancer of its own under the same id.
        leaving = memberships(live, self.draft.command.leaving_balancers) if self.draft.inventory.applying else []
        unwanted = [*excluding(self.draft.inventory.written, [*wanted, *leaving]), *leaving]
        rest = self._differing(key, dict.fromkeys(unwanted) | wanted)
        allowed = {} if not self._may_repair else owner_tags if is_held else owner_tags | rest
        if len(allowed) < len(owner_tags | rest):
            self._unrepaired.append(record.label)
        if allowed:
            self._add(Action.ADOPT if record.former_uid else Action.UPDATE, key, allowed)
            if not (self.draft.inventory.applying or record.former_uid):
                changes = field_changes(allowed, live.fields, self.draft.kinds.traits[record.kind])
                self._steps[-1].event = events.repaired(record, changes, len(self._steps))

    def _add_create(self, resource: Resource, fields: Fields, after: Sequence[str] = ()) -> str:
        record = self.draft.records[resource.key]
        record.parent, record.lock = resource.parent, resource.lock
        if resource.must_exist and record.former_uid is None:
            # No cloud creates a machine over a disk of the same name, so a disk that is there afterwards is its own.
            record.former_uid = ""
        return self._add(Action.ADOPT if resource.must_exist else Action.CREATE, resource.key, fields, after)

    def _add(self, action: Action, key: str, fields: Fields, after: Sequence[str] = ()) -> str:
        """Add a step, and return its id."""
        step = Step(action=action, key=key, fields=fields, after=list(after))
        self.draft.records[key].state = ResourceState.PENDING
        self._steps.append(step)
        self._bytes += len(step.model_dump_json(include={"fields"}).encode())
        return step.id

    def _differing(self, key: str, wanted: Fields) -> Fields:
        """Return the differences that are worth a write."""
        if not wanted:
            return {}
        record, live = self.draft.records[key], self.draft.snapshot.observed[key].fields
        traits = self.draft.kinds.traits[record.kind]
        fields = differing(wanted, live, traits)
        for path, fingerprint in unstored(fields, live, traits, self.draft.inventory.unstored).items():
            message = f"{record.label} {explain_unstored({path: fields.pop(path)}, live, traits)}"
            self._unstored.setdefault(fingerprint, message)
        return fields

    def _owner_tags(self, machine: Machine | None, key: str) -> Fields:
        """Return the tags from which the inventory could be rebuilt."""
        tags = self.draft.owner.tags() | {tag(POOL_TAG): self.draft.spec.name}
        if machine:
            tags |= scratch_tag(self.draft, key) | {tag(MACHINE_TAG): machine.name}
        if machine and key == machine.key:
            tags[tag(TEMPLATE_TAG)] = machine.template
            tags |= {tag(KUBERNETES_TAG): machine.kubernetes_version} if machine.kubernetes_version else {}
        return tags

    def _mutable_fields(self, part: Resource | None) -> Fields:
        """Return the user's tags and the part's entries, which can both be set on a running machine."""
        fields = self.draft.kinds.mutable_entries(part) if part else {}
        fields |= {tag(name): value for name, value in self.draft.spec.tags.items()}
        self._wanted_paths |= dict.fromkeys(fields)
        return fields

    def _disk_changes(self, part: Resource | None) -> Fields:
        disks = self.draft.kinds.disks
        return disks.changes(part, self.draft.snapshot.observed[part.key]) if part and disks.name_of(part.key) else {}
