"""The pools' part in the plan of an apply. All that can be refused is refused here, before any write."""

from collections import Counter

from trueup.activities import secrets
from trueup.activities.pool.activities import kubernetes, machines_of
from trueup.activities.secrets import UnusableSecret
from trueup.clouds.registry import Connections, provider
from trueup.model.machine import POOL_TAG
from trueup.model.plan import Desired
from trueup.model.resource import RELEASED
from trueup.model.state import Ledger
from trueup.plan.diff import listed
from trueup.plan.draft import Draft
from trueup.plan.pool.changes import plan_changes
from trueup.plan.pool.sheet import tagged


async def admit_pools(clouds: Connections, draft: Draft, ledger: Ledger, desired: Desired, *, adopt: bool) -> None:
    owner, applied, saga = draft.owner, ledger.desired.pools if ledger.desired else [], ledger.saga
    begun = saga.desired.pools if saga and not saga.failure else []  # a rollback removes its own
    if desired.pools:
        zones = await machines_of(clouds, owner.kind).zones(owner)
        for spec in desired.pools:
            if unknown := [zone for zone in spec.zones if zone not in zones]:
                has = f"has only {listed(zones)}" if zones else "has none. Leave `zones` out"
                draft.refusals.append(f"pool {spec.name} names zone {listed(unknown)}, and the region {has}")
        await _try_secrets(clouds, draft, desired)
    inherited = await _inherited(clouds, draft) if adopt and desired.pools else Counter[str]()
    plan_changes(draft, applied, begun, desired.pools, inherited)


async def _try_secrets(clouds: Connections, draft: Draft, desired: Desired) -> None:
    # Long enough to stand for whatever the real values turn out to be.
    outputs = dict.fromkeys(desired.outputs, "x" * 100)
    for spec in desired.pools:
        try:
            if cloud_init := spec.in_cluster(draft.owner.name, outputs).cloud_init_of("x" * 63, first=False):
                secrets.read(clouds.settings, cloud_init)
        except UnusableSecret as error:
            draft.refusals.append(f"cloudInit of pool {spec.name}: {error}")
    try:
        if kubeconfig := desired.pools[0].kubeconfig:
            async with kubernetes(clouds.settings, kubeconfig):
                pass
    except UnusableSecret as error:
        draft.refusals.append(f"spec.kubeconfig: {error}")


async def _inherited(clouds: Connections, draft: Draft) -> Counter[str]:
    owner, kinds = draft.owner, provider(draft.owner.kind).machines
    assert kinds
    return Counter(
        tagged(live, POOL_TAG)
        for key, live in (await machines_of(clouds, owner.kind).listing(owner)).items()
        if kinds.locate(owner, key).kind == kinds.kind
        and live.mark.cluster == owner.name
        and live.mark.uid not in (owner.uid, RELEASED)
    )
