"""Reads what one pass of a pool must know from the cloud and from Kubernetes."""

from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, cast

from pydantic_core import to_jsonable_python

from trueup.activities.eventual_consistency import look_again
from trueup.clouds.connections import Connections
from trueup.clouds.machines import MachineCloud, Machines
from trueup.clouds.protocol import Settings
from trueup.model.base import digest_of
from trueup.model.errors import CloudError
from trueup.model.kubernetes import KubernetesAccess
from trueup.model.machine import MachineStage, PoolCommand
from trueup.model.machine_snapshot import MachineSnapshot
from trueup.model.resource import ClusterIdentity
from trueup.model.secret import Secret
from trueup.plan.diff import excluding
from trueup.plan.draft import record_of
from trueup.plan.pool.data_disks import disks_of
from trueup.plan.pool.draft import PoolPlanDraft

if TYPE_CHECKING:
    from trueup.clouds.kubernetes.nodes import Nodes


def machines_of(clouds: Connections, owner: ClusterIdentity) -> Machines:
    return cast(MachineCloud, clouds.cloud(owner)).machines


def kubernetes(settings: Settings, source: Secret | KubernetesAccess) -> AbstractAsyncContextManager["Nodes"]:
    """Connect to Kubernetes. Its client is imported only now, because that is slow and many workers never need it."""
    from trueup.clouds.kubernetes.nodes import nodes_of

    return nodes_of(settings, source)


async def take_snapshot(clouds: Connections, draft: PoolPlanDraft, *, idle: bool) -> None:
    """Fill in the draft's snapshot. A pool that is being deleted needs to know only which resources exist."""
    owner, snapshot, machines = draft.owner, draft.snapshot, machines_of(clouds, draft.owner)
    snapshot.zones, snapshot.observed = await machines.zones(owner, draft.spec), await machines.listing(owner)
    reread = await _correct_listing(clouds, draft)
    if draft.command.goal == "delete":
        return
    keys = {*reread, *(each.key for each in draft.inventory.machines.values())} & snapshot.observed.keys()
    found = {key: snapshot.observed[key] for key in keys if draft.records.is_machine(key)}
    snapshot.health = await machines.health(owner, draft.spec, found, one_by_one=idle and is_steady(draft))
    # Until a control plane has a machine, a call could only wait for its time-out.
    if draft.spec.reaches_kubernetes and (found or not draft.spec.runs_etcd):
        await _read_kubernetes(clouds.settings, draft)


async def _read_kubernetes(settings: Settings, draft: PoolPlanDraft) -> None:
    from trueup.clouds.kubernetes.observation import observe_kubernetes  # It is slow to import, as explained above.

    health, machines = draft.snapshot.health, draft.inventory.machines.values()
    down = [each.node_name for each in machines if each.key in health and health[each.key].off]
    try:
        await observe_kubernetes(settings, draft.command, draft.snapshot, down)
    except CloudError as error:
        draft.snapshot.kubernetes_error = error


async def _correct_listing(clouds: Connections, draft: PoolPlanDraft) -> list[str]:
    """Read directly whatever the listing, which can lag, shows differently from the inventory. Return those keys."""
    cloud, observed = clouds.cloud(draft.owner), draft.snapshot.observed
    stages = {key: each.stage for each in draft.inventory.machines.values() for key in each.resource_keys}
    deleting = (MachineStage.DELETING, MachineStage.CLEANING)
    detached = set(draft.inventory.detached_parts)
    keys = [key for key, stage in stages.items() if key not in observed or stage in deleting or key in detached]
    keys = excluding(keys, _keys_that_decide_nothing(draft))
    keys += [key for key, live in observed.items() if key not in stages and draft.is_tagged_for_pool(live)]
    handles = {key: record_of(draft.records[key], confirmed=True) for key in keys}
    for key in keys:
        if live := observed.pop(key, None):
            handles[key].id = live.id_for(handles[key])
    observed |= await cloud.observe(draft.owner, list(handles.values()))
    absent = [handles[key] for key in _keys_that_should_exist(draft) if key not in observed]
    observed |= await look_again(clouds, draft.owner, absent, handles)
    return keys


def _keys_that_decide_nothing(draft: PoolPlanDraft) -> set[str]:
    """Return what earlier passes are still creating or deleting, except data disks, which other launches depend on."""
    changing = draft.inventory.in_stage(MachineStage.CREATING, MachineStage.DELETING, MachineStage.CLEANING)
    keys = (key for machine in changing for key in draft.in_flight.get(machine.name, ()))
    return {key for key in keys if not draft.kinds.disks.name_of(key)}


def _keys_that_should_exist(draft: PoolPlanDraft) -> list[str]:
    """Return the machines and the kept disks, for which one wrong "not found" would cause a needless replacement."""
    running = draft.inventory.in_stage(MachineStage.STARTING, MachineStage.READY, MachineStage.DRAINING)
    holders = draft.inventory.in_stage(MachineStage.DELETING, MachineStage.CLEANING, MachineStage.DETACHED)
    disks = [key for each in holders for key in disks_of(draft, each) if key not in each.disposable_disks]
    return [*(machine.key for machine in running), *disks]


def is_steady(draft: PoolPlanDraft) -> bool:
    """Return whether nothing is under way or due."""
    fine = [m for m in draft.inventory.in_stage(MachineStage.READY) if not (m.unhealthy_since or m.reasons)]
    return draft.command.goal == "run" and len(fine) == len(draft.inventory.machines) == draft.spec.replicas


async def read_nodes(settings: Settings, command: PoolCommand) -> MachineSnapshot:
    """Return a snapshot of Kubernetes alone, for a pool whose machines were all up when it last read the cloud."""
    from trueup.clouds.kubernetes.observation import observe_kubernetes  # It is slow to import, as explained above.

    await observe_kubernetes(settings, command, snapshot := MachineSnapshot({}), ())
    return snapshot


def kubernetes_fingerprint(snapshot: MachineSnapshot) -> str:
    """Return a fingerprint of what the snapshot holds from Kubernetes, which is empty if it holds nothing."""
    if snapshot.nodes is None:
        return ""
    members = sorted(snapshot.members or [], key=lambda member: member.id)
    return digest_of(
        to_jsonable_python({"nodes": snapshot.nodes, "tokens": sorted(snapshot.tokens or []), "etcd": members})
    )
