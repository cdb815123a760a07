"""A new kind of manifest can share a cloud, bring its own driver, and state its own order, with no new workflow.

`AddOnCluster` is an `AzureCluster` with one more resource: an add-on, which lives outside Azure, is written between
the control plane and the nodes, and has a version that only goes up.
"""

from contextlib import aclosing, nullcontext
from dataclasses import replace
from typing import Literal

import pytest

from tests.rig.pools import pool
from trueup.clouds import registry
from trueup.clouds.azure.provider import AZURE_CLUSTER
from trueup.clouds.connections import Connections
from trueup.clouds.protocol import WriteResult
from trueup.model.errors import CloudError, Severity
from trueup.model.resource import ClusterIdentity, Observed, OwnerTags, Resource, Traits
from trueup.starter import RequestFailed


class AddOns:
    """The driver of add-ons, and the system that holds them."""

    def __init__(self):
        self.installed = {}
        self.before_write = None

    async def observe(self, owner, handles):
        found = {handle.key: self.installed.get(handle.id) for handle in handles}
        return {key: live for key, live in found.items() if live}

    async def write(self, owner, record, live, fields, retry):
        if self.before_write:
            await self.before_write()
        fields = (live.fields if live else {}) | fields
        self.installed[record.id] = Observed(record.id, fields, OwnerTags(owner.name, owner.uid))
        return WriteResult(created=live is None)

    async def delete(self, owner, record, live):
        del self.installed[record.id]
        return WriteResult()

    async def missing_parents(self, owner, new):
        return {}

    def write_slot(self, owner, record, *, deleting, retry):
        return nullcontext()

    async def close(self):
        pass


class AddOnCluster(AZURE_CLUSTER.schema):
    kind: Literal["AddOnCluster"]


ADD_ONS = AddOns()


def _graph(manifest, external):
    graph, name, version = AZURE_CLUSTER.graph(manifest, external), manifest.metadata.name, manifest.spec.tags["addOn"]
    graph.resources.append(Resource(key="cni", kind="addOn", name="cni", id=name, fields={"version": version}, stage=1))
    return graph


def _pools(manifest, graph):
    version = {"irreversible": {"version": manifest.spec.tags["machines"]}}
    specs = AZURE_CLUSTER.machines.pools(manifest, graph)
    return [spec.model_copy(update={"stage": 0 if spec.control_plane else 1} | version) for spec in specs]


ADD_ON_CLUSTER = replace(
    AZURE_CLUSTER,
    schema=AddOnCluster,
    graph=_graph,
    kinds={**AZURE_CLUSTER.kinds, "addOn": Traits(irreversible=frozenset({"version"}))},
    drivers={"addOn": lambda settings: ADD_ONS},
    machines=replace(AZURE_CLUSTER.machines, pools=_pools),
)


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(registry.MANIFEST_KINDS, "AddOnCluster", f"{__name__}:ADD_ON_CLUSTER")
    monkeypatch.setattr(ADD_ONS, "before_write", None)


def manifest(pools, *specs, add_on="1", machines="1"):
    return pools.manifest(*specs, tags={"addOn": add_on, "machines": machines}) | {"kind": "AddOnCluster"}


async def test_two_kinds_of_one_cloud_share_its_connection_and_so_its_rate_limiter(stack):
    first, second = (ClusterIdentity(name="c", uid="u", kind=kind) for kind in ("AzureCluster", "AddOnCluster"))

    async with aclosing(Connections(stack.settings)) as connections:
        assert connections.driver(first, "vnet") is connections.driver(second, "vnet")
        assert connections.driver(second, "addOn") is ADD_ONS
    assert [provider.name for provider in registry.providers()] == ["azure", "outscale"]


async def test_a_resource_of_another_driver_is_created_between_the_pools_then_repaired_and_deleted(pools):
    machines_at_write = []

    async def note_machines():
        machines_at_write.append(list(await pools.vms()))

    ADD_ONS.before_write = note_machines
    await pools.client.apply(manifest(pools, pool(1), pool(1, "control", role="control-plane")))

    assert machines_at_write == [[pools.machine(1, "control")]]
    assert len(await pools.vms()) == 2
    assert (await pools.tenant.workflow.describe()).search_attributes["TrueupCloud"] == ["azure"]

    del ADD_ONS.installed[pools.name]
    await pools.reconcile()
    assert ADD_ONS.installed[pools.name].fields["version"] == "1"

    await pools.client.delete(pools.name)
    assert (pools.name in ADD_ONS.installed, await pools.tenant.cloud()) == (False, {})


async def test_a_failure_before_an_irreversible_step_is_rolled_back_and_that_step_never_starts(pools, tenant):
    await pools.client.apply(manifest(pools))
    await tenant.deny("/virtualNetworks/", "PUT|PATCH")

    with pytest.raises(RequestFailed, match="rolled back"):
        await pools.client.apply(manifest(pools, add_on="2"))

    assert ADD_ONS.installed[pools.name].fields["version"] == "1"


async def test_an_irreversible_step_is_in_the_plan_and_its_failure_is_retried_and_not_rolled_back(pools, tenant):
    async def refuse():
        raise CloudError(Severity.TERMINAL, "UpgradeFailed", "the upgrade failed")

    await pools.client.apply(manifest(pools))
    upgrade, ADD_ONS.before_write = manifest(pools, add_on="2"), refuse
    assert "version of addOn cni cannot be undone" in " ".join((await pools.client.plan(upgrade)).warnings)

    await pools.client.apply(upgrade, wait=False)
    await tenant.condition("UpgradeFailed")
    ADD_ONS.before_write = None

    status = await pools.wait_for_status(lambda status: status.phase == "Ready")
    assert (status.applied_generation, ADD_ONS.installed[pools.name].fields["version"]) == (2, "2")


async def test_a_pool_that_fails_an_irreversible_change_is_not_sent_its_old_spec(pools, tenant):
    await pools.client.apply(manifest(pools, pool(1)))
    upgrade = manifest(pools, pool(2), machines="2")
    assert "pool nodes cannot be undone" in " ".join((await pools.client.plan(upgrade)).warnings)
    await tenant.deny(f"/virtualMachines/{pools.name}-nodes-[2-9]")

    await pools.client.apply(upgrade, wait=False)
    await pools.wait_for_status(
        lambda status: any("RequestDisallowedByPolicy" in each.message for each in status.conditions)
    )
    status = await pools.reconcile()

    assert (status.phase, [each.replicas for each in status.pools]) == ("Updating", [2])
    assert "RollingBack" not in [event.reason for event in await pools.client.events(pools.name)]
