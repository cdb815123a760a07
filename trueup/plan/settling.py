"""Judges whether a cluster has settled after a change: whether its machines have rolled, and whether it is healthy."""

from collections.abc import Sequence

from trueup.model.base import digest_of
from trueup.model.errors import RATE_LIMIT
from trueup.model.machine import LAUNCHING, TERMINATING, MachineStage, pool_resource_id
from trueup.model.pool import DRIFTED, KUBERNETES_OUTDATED, PoolSpec
from trueup.model.state import ManagedState
from trueup.model.status import Condition, MachineStatus, Status
from trueup.model.turn import Baseline, ClusterVersion
from trueup.plan.messages import listed
from trueup.plan.pool import template

_WAITS = ("DisruptionDeferred", "DrainBlocked", "VolumesAttached")


def version_of(managed: ManagedState | None) -> ClusterVersion:
    """Return the parts of a plan's basis that change when anyone applies to the cluster or deletes it."""
    if managed is None or managed.stored is None:
        return ClusterVersion()
    saga = "" if managed.saga is None else "backward" if managed.saga.failure else "forward"
    return ClusterVersion(uid=managed.owner.uid, revision=managed.owner.revision, saga=saga)


def baseline_of(status: Status, managed: ManagedState) -> Baseline:
    pools = managed.desired.pools if managed.desired else []
    return Baseline(
        generation=status.generation,
        applied_generation=status.applied_generation,
        uid=managed.owner.uid,
        conditions=[(condition.reason, condition.resource) for condition in status.conditions if condition.degrades],
        templates={spec.name: _template_digest(spec) for spec in pools},
        replicas={spec.name: spec.replicas for spec in pools},
        outdated_machines=[machine.name for machine in status.machines if _is_outdated(machine)],
    )


def new_problems(baseline: Baseline, status: Status) -> list[Condition]:
    """Return the conditions that degrade the cluster, apart from those that it had before the change.

    A check that waits for its turn says nothing about the change.
    """
    known, problems = set(baseline.conditions), (each for each in status.conditions if each.reason != RATE_LIMIT)
    return [each for each in problems if each.degrades and (each.reason, each.resource) not in known]


def waits_of(status: Status) -> list[Condition]:
    """Return the conditions that can explain why an apply has not ended."""
    return [condition for condition in status.conditions if condition.degrades or condition.reason in _WAITS]


def unfinished_roll(baseline: Baseline, status: Status, pools: Sequence[PoolSpec]) -> str:
    """Return what the machines have yet to do because of the change and what they wait for, or nothing if all is done.

    A machine that waits for another reason, such as its age, does not count. Nor does one that was outdated before,
    unless the change has given its pool a new template.
    """
    work, waits = [], []
    for spec in pools:
        machines = [each for each in status.machines if each.pool == spec.name and each.state != MachineStage.DETACHED]
        if left := _left_to_do(baseline, spec, machines):
            work.append(f"pool {spec.name} {left}")
            resource = pool_resource_id(spec.name)
            waits += [each.message for each in status.conditions if each.resource == resource and each.reason in _WAITS]
    return ". ".join([*work, *waits])


def _left_to_do(baseline: Baseline, spec: PoolSpec, machines: list[MachineStatus]) -> str:
    has_new_template = baseline.templates.get(spec.name) != _template_digest(spec)
    excused = set() if has_new_template else set(baseline.outdated_machines)
    if due := [each.name for each in machines if _is_outdated(each) and each.name not in excused]:
        return f"has yet to replace {listed(due, 2)}"
    if not has_new_template and baseline.replicas.get(spec.name) == spec.replicas:
        return ""
    if moving := [each for each in machines if each.state in (*LAUNCHING, *TERMINATING)]:
        return f"waits for {listed((f'{each.name} ({each.state})' for each in moving), 2)}"
    return f"has {len(machines)} machines, and is to have {spec.replicas}" if len(machines) > spec.replicas else ""


def _is_outdated(machine: MachineStatus) -> bool:
    return DRIFTED in machine.reasons or KUBERNETES_OUTDATED in machine.reasons


def _template_digest(spec: PoolSpec) -> str:
    version = spec.kubernetes.version if spec.kubernetes else ""
    return digest_of({"template": template.digest(spec), "sizes": spec.sizes, "zones": spec.zones, "version": version})
