"""What an apply does to the cluster's pools, for its plan."""

from collections.abc import Mapping, Sequence

from trueup.model.plan import Action, Change, FieldChange
from trueup.model.pool import PoolSpec, ends_kubernetes
from trueup.plan.draft import Draft
from trueup.plan.pool.template import digest


def pool_id(name: str) -> str:
    return f"machinePool/{name}"


def plan_changes(
    draft: Draft,
    old: Sequence[PoolSpec],
    begun: Sequence[PoolSpec],
    new: Sequence[PoolSpec],
    inherited: Mapping[str, int],
) -> None:
    """`begun` are the pools of an apply that is overtaken. `inherited` counts the machines that each pool adopts."""
    before, after = {spec.name: spec for spec in old}, {spec.name: spec for spec in new}
    running = {spec.name: spec for spec in (*begun, *old)}
    additions, removals = [], []
    for name, spec in after.items():
        was = before.get(name)
        fields = _fields(was, spec)
        if (role := running.get(name, spec).role) != spec.role:
            draft.refusals.append(f"pool {name} is a {role} pool, and that cannot change. Give it another name")
        elif name in inherited:
            additions.append(_change("adopt", spec, fields, f"takes over {inherited[name]} machines as they are"))
        elif was is None:
            additions.append(_change("create", spec, fields, f"{spec.replicas} machines"))
        elif fields:
            additions.append(_change("update", spec, fields, _effect(was, spec)))
    last = ends_kubernetes(running.values(), new)
    note = (
        "deletes {} machines with no drain, as no control plane is left" if last else "drains and deletes {} machines"
    )
    for name, spec in running.items():
        if name not in after:
            removals.append(_change("delete", spec, [], note.format(spec.replicas)))
    first_removal = next((i for i, c in enumerate(draft.changes) if c.action == "delete"), len(draft.changes))
    draft.changes[first_removal:first_removal] = [*additions, *removals]
    _refuse_deadlock(draft, old)


def _change(action: str, spec: PoolSpec, fields: list[FieldChange], note: str) -> Change:
    known = {"action": action, "kind": "machinePool", "name": spec.name, "id": pool_id(spec.name)}
    return Change.model_validate(known | {"fields": fields, "note": note, "destructive": action == "delete"})


def _fields(was: PoolSpec | None, spec: PoolSpec) -> list[FieldChange]:
    before = was.stated if was else {}
    paths = [path for path in {**spec.stated, **before} if before.get(path) != spec.stated.get(path)]
    return [FieldChange(path=path, from_=before.get(path), to=spec.stated.get(path)) for path in paths]


def _effect(was: PoolSpec, spec: PoolSpec) -> str:
    narrowed = set(was.sizes) - set(spec.sizes) or (
        spec.zones and not (was.zones and set(was.zones) <= set(spec.zones))
    )
    effects = {
        "replaces every machine": digest(was) != digest(spec),
        "replaces the machines that no longer fit": digest(was) == digest(spec) and narrowed,
        f"removes {was.replicas - spec.replicas} machines": spec.replicas < was.replicas,
    }
    disruption = " and ".join(effect for effect, holds in effects.items() if holds)
    pace = "each only when you ask" if spec.control_plane else "within its budget"
    return disruption and f"{disruption}, {pace}"


def _refuse_deadlock(draft: Draft, running: Sequence[PoolSpec]) -> None:
    """Machines move once the network's additions are done, so no addition can wait for them to have moved."""
    deletes = {step.id: step.key for step in draft.steps if step.action is Action.DELETE}
    early = {deletes[other] for step in draft.steps if not step.is_removal for other in step.after if other in deletes}
    for spec in running:
        for key in sorted(early.intersection(spec.needs)):
            remedy = "Move the pool off it, or remove the pool, in an apply of its own"
            draft.refuse(draft.inventory[key], f"must be deleted first, and pool {spec.name} stands on it. {remedy}")
