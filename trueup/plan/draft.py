from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from trueup.model.plan import Change, External, Plan, Preview, Step
from trueup.model.resource import Handle, Inventory, Observed, Owner, Record, Traits
from trueup.model.status import Condition, Leftover
from trueup.plan.order import longest_chain_first
from trueup.plan.ownership import proven


@dataclass
class Draft:
    """A plan being written: what is known, and what has been decided so far."""

    owner: Owner
    kinds: Mapping[str, Traits]
    inventory: Inventory  # as the workflow holds it
    observed: dict[str, Observed]  # absent resources have no entry
    records: Inventory = field(init=False)  # as it will be when the steps begin
    steps: list[Step] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)
    leftovers: list[Leftover] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.records = {key: record.model_copy() for key, record in self.inventory.items()}

    def traits(self, handle: Handle) -> Traits:
        return self.kinds.get(handle.kind, Traits())

    def recorded(self, key: str) -> Record | None:
        record = self.inventory.get(key)
        return None if record is None or record.retired else record

    def is_ours(self, record: Record) -> bool:
        live = self.observed.get(record.key)
        return live is not None and record.owned and proven(self.owner, record, live, self.traits(record))

    def show(self, action: Any, handle: Handle, **details: Any) -> None:
        self.changes.append(Change(action=action, kind=handle.kind, name=handle.name, id=handle.id, **details))

    def report(self, reason: str, handle: Handle, message: str) -> None:
        self.conditions.append(Condition(reason=reason, resource=handle.id, message=f"{handle.label} {message}"))

    def refuse(self, handle: Handle, message: str) -> None:
        self.refusals.append(f"{handle.label} {message}" + (f" ({handle.id})" if handle.id else ""))

    def plan(self) -> Plan:
        return Plan(
            steps=longest_chain_first(self.steps),
            records=[record for key, record in self.records.items() if record != self.inventory.get(key)],
            dropped=[key for key in self.inventory if key not in self.records],
            conditions=self.conditions,
            leftovers=self.leftovers,
        )

    def preview(self, target: str) -> Preview:
        return Preview(
            name=self.owner.name,
            target=target,
            changes=self.changes,
            external=[External(kind=r.kind, name=r.name, id=r.id) for r in self.records.values() if not r.owned],
            leftovers=self.leftovers,
            warnings=[*self.warnings, *(condition.message for condition in self.conditions)],
        )


def record_of(handle: Handle, live: Observed | None = None, **details: Any) -> Record:
    known = {name: getattr(handle, name) for name in Handle.model_fields}
    if live is not None:
        known |= {"id": live.id_for(handle), "guid": live.guid, "outputs": live.outputs, "confirmed": True}
        known["checkpoint"] = None
    return Record(**known | details)
