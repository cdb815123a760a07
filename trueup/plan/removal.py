"""What goes and what stays, for a delete, a rollback, or resources that have left the manifest."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from trueup.model.fields import tag
from trueup.model.plan import Action, Step
from trueup.model.resource import RELEASED, UID_TAG, Occupant, Record, State
from trueup.model.status import Leftover
from trueup.plan.diff import current, describe, listed
from trueup.plan.draft import Draft, record_of
from trueup.plan.order import needs_of, reach, reverse, wait_for
from trueup.plan.ownership import holder


@dataclass
class Removal:
    draft: Draft
    occupants: Mapping[str, list[Occupant]]  # by the key of the container that was searched
    teardown: bool = False  # the whole cluster goes, and its controller's leftovers with it
    sweep: bool = False  # a group may go in one call
    whole_group: bool = False
    adopt: bool = False
    released: Collection[str] = ()  # keys that stay as external, and still need what they needed
    _doomed: dict[str, Record] = field(default_factory=dict)
    _stays: dict[str, str] = field(default_factory=dict)  # key: why
    _notes: dict[str, str] = field(default_factory=dict)
    _strangers: dict[str, Occupant] = field(default_factory=dict)
    _swept: set[str] = field(default_factory=set)  # ids of strangers that go with the group

    def run(self, keys: Iterable[str]) -> list[Step]:
        for key in keys:
            self._sort(self.draft.records[key])
        for key, found in self.occupants.items():
            for occupant in found:
                self._meet(key, occupant)
        self._spare()
        going = {key: record for key, record in self._doomed.items() if key not in self._stays}
        self._warn_of_users(going)
        steps = [*self._deletes(going), *(self._keep(self._doomed[key]) for key in self._doomed if key in self._stays)]
        wait_for(steps, steps, reverse(needs_of(self.draft.records.values())))
        self.draft.steps += steps
        return steps

    def _sort(self, record: Record) -> None:
        draft, live = self.draft, self.draft.observed.get(record.key)
        if record.retired or not record.owned:
            return
        if live is None:
            record.state = State.DELETED
        elif draft.is_ours(record):
            record.id, record.guid, record.confirmed = live.id_for(record), live.guid, True
            self._doomed[record.key] = record
        else:
            record.ownership, record.state = "external", State.SKIPPED
            self._leave(live.id, f"{record.label} {holder(live)}, so it is left alone")

    def _meet(self, container: str, occupant: Occupant) -> None:
        key, mark, owner = occupant.handle.key, occupant.observed.mark, self.draft.owner
        if key in self._doomed:
            return
        known = self.draft.records.get(key)
        marked = mark.uid == owner.uid or (self.adopt and mark.cluster == owner.name and mark.uid != RELEASED)
        unrecorded = known is None or known.state is State.DELETED
        if self.teardown and unrecorded and occupant.deletable and (marked or occupant.controller):
            record = record_of(occupant.handle, occupant.observed, former_uid=mark.uid)
            self.draft.records[key] = self._doomed[key] = record
            self.draft.observed[key] = occupant.observed
            self._notes[key] = "marked as this cluster's" if marked else "made by this cluster's cloud controller"
            for user in occupant.used_by:
                self.draft.records[user].needs = [*self.draft.records[user].needs, key]
        elif container in self._doomed:
            self._strangers[key] = occupant

    def _spare(self) -> None:
        """Finds what must stay: whatever is kept or someone else's, and all that it needs."""
        records = self.draft.records
        roots = {key: f"{r.label} has onDelete: keep" for key, r in self._doomed.items() if r.on_delete == "keep"}
        roots |= {key: f"{records[key].label} is released" for key in self.released}
        staying = {r.id.lower(): r for r in records.values() if not r.owned or r.state is State.KEPT}
        for key in self._doomed:
            for user in self.draft.observed[key].users:
                if user.lower() in staying:
                    roots.setdefault(key, f"{staying[user.lower()].label} uses it")
        needs = needs_of(records.values())
        overridden: dict[str, str] = {}
        for key, occupant in self._strangers.items():
            handle = occupant.handle
            parent = records.get(handle.parent or "")
            loose = parent is not None and self.draft.traits(parent).sweeps
            # A neighbour in the group holds only the group. If it uses our subnet too, that delete waits for it.
            needs[key] = [handle.parent or ""] if loose else handle.needs
            protected = key in records or occupant.observed.mark.uid == RELEASED
            nested_in_ours = not loose and handle.parent in self._doomed
            (roots if protected or nested_in_ours or not self.whole_group else overridden)[key] = (
                f"{handle.label} is not this cluster's to delete"
            )
        for root, why in roots.items():
            for key in reach([root], needs):
                self._stays.setdefault(key, why)
        for key, occupant in self._strangers.items():
            if key in overridden and self._stays.keys().isdisjoint(self._sweepers(reach([key], needs))):
                self.draft.show("delete", occupant.handle, destructive=True, note="not ours: goes by --whole-group")
                self._swept.add(occupant.observed.id.lower())
            else:
                self._leave(occupant.observed.id, f"{occupant.handle.label} {holder(occupant.observed)}")

    def _sweepers(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if key in self._doomed and self.draft.traits(self._doomed[key]).sweeps]

    def _users(self, going: Mapping[str, Record]) -> dict[str, list[str]]:
        """For each resource that goes, whatever uses it and is no concern of this plan."""
        ours = {record.id.lower() for record in self.draft.records.values()} | self._swept
        ours |= {part.lower() for key in going for part in self.draft.observed[key].parts}
        users = {key: [user for user in self.draft.observed[key].users if user.lower() not in ours] for key in going}
        return {key: found for key, found in users.items() if found}

    def _warn_of_users(self, going: Mapping[str, Record]) -> None:
        for key, users in self._users(going).items():
            self.draft.warnings.append(f"deleting {going[key].label} will wait while it is used by {listed(users)}")

    def _deletes(self, going: Mapping[str, Record]) -> list[Step]:
        inside = reverse({key: [record.parent] for key, record in going.items() if record.parent})
        needs = needs_of(going.values())
        steps = {key: Step(action=Action.DELETE, key=key, note=self._notes.get(key, "")) for key in going}
        in_use = self._users(going)
        for key in self._sweepers(going):
            contents = reach(inside.get(key, ()), inside)
            steps[key].whole = self.whole_group
            if self.sweep and (self.whole_group or contents.isdisjoint(in_use)):
                # What uses something of ours outside the group must go before that, so by itself.
                outside = going.keys() - contents - {key}
                steps[key].covers = sorted(contents - reach(outside, reverse(needs)))
        for key, record in going.items():
            record.state = State.PENDING
            self.draft.show("delete", record, destructive=True, note=steps[key].note)
        covered = {key for step in steps.values() for key in step.covers}
        return [step for key, step in steps.items() if key not in covered]

    def _keep(self, record: Record) -> Step:
        fields = {tag(UID_TAG): RELEASED} if self.draft.traits(record).taggable else {}
        why = self._stays[record.key]
        self._leave(record.id, why if record.on_delete == "keep" else f"{record.label} stays because {why}")
        before = current(fields, self.draft.observed[record.key].fields)
        self.draft.show("release", record, fields=describe(fields, before), note=f"stays: {why}")
        record.state = State.PENDING
        return Step(action=Action.KEEP, key=record.key, fields=fields)

    def _leave(self, resource_id: str, reason: str) -> None:
        self.draft.leftovers.append(Leftover(id=resource_id, reason=reason))
