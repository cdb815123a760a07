"""What other people's subnets and machines depend on outlives a removal, and is not taken back while they use it."""

import pytest

from tests.clouds.azure.shapes import storage
from tests.rig.pools import Pools, pool
from tests.rig.stack import until
from tests.workflows.cluster.test_delete import left, node_subnet
from trueup.starter import RequestFailed

pytestmark = pytest.mark.long

BALANCED = {"outbound": {"type": "loadBalancer"}}
PEERED = {"vnet": {"cidrs": ["10.0.0.0/16"]}, "peerings": [{"vnet": {"name": "hub", "resourceGroup": "lan"}}]}
MAIN = {"name": "main", "role": "cluster", "cidrs": ["10.0.0.0/24"]}
EXTRA = {"name": "extra", "role": "node", "cidrs": ["10.0.1.0/24"]}


@pytest.fixture(autouse=True)
async def azure_does_not_protect_a_load_balancers_members(tenant):
    await tenant.configure(poolMembersBlockDelete=False)


def subnet_id(tenant, name):
    return tenant.id("virtualNetworks", f"{tenant.name}-vnet") + f"/subnets/{name}"


async def their_backend(tenant, subnet, balancer, group="lan"):
    """Someone's NIC in the first pool of a load balancer."""
    [first] = (await tenant.get(balancer))["properties"]["backendAddressPools"]
    properties = {"subnet": {"id": subnet}, "loadBalancerBackendAddressPools": [{"id": first["id"]}]}
    configurations = {"ipConfigurations": [{"name": "primary", "properties": properties}]}
    return await tenant.put(tenant.id("networkInterfaces", "their-nic", group), configurations)


async def their_subnet(tenant):
    return await tenant.their_vnet(machines="10.9.1.0/24") + "/subnets/machines"


@pytest.mark.parametrize("whole_group", [False, True])
async def test_nothing_that_a_strangers_nic_in_our_subnet_relies_on_goes_before_it(tenant, whole_group):
    await tenant.their_vnet()
    theirs = await tenant.cloud()
    endpoints = [{"target": storage(tenant), "groupIds": ["blob"]}]
    await tenant.apply(subnets=[MAIN], apiServer={"type": "private"}, privateEndpoints=endpoints, **PEERED)
    nic = await their_backend(
        tenant, subnet_id(tenant, "main"), tenant.id("loadBalancers", f"{tenant.name}-internal-lb")
    )
    before = await tenant.cloud()

    preview = await tenant.client.plan(tenant.name, delete=True, whole_group=whole_group)
    await tenant.client.delete(tenant.name, whole_group=whole_group, wait=False)

    await tenant.condition("InUseSubnetCannotBeDeleted")
    assert await tenant.cloud() == before
    assert "their-nic" in (await tenant.condition("InUse")).message.lower()
    explained = " ".join(warning for warning in preview.warnings if "their-nic" in warning.lower())
    assert all(kind in explained for kind in ("loadBalancer", "peering", "privateDnsRecord", "privateEndpoint"))
    await tenant.remove(nic)
    assert (await tenant.client.wait(tenant.name, "Deleted")).leftovers == []
    assert (await tenant.cloud()).keys() == theirs.keys()


async def test_a_strangers_nic_in_their_own_subnet_keeps_the_load_balancer_that_it_is_behind(tenant):
    subnet = await their_subnet(tenant)
    await tenant.apply(subnets=[{"role": "cluster", "resourceId": subnet}])
    balancer = tenant.id("loadBalancers", f"{tenant.name}-public-lb")
    await their_backend(tenant, subnet, balancer)

    preview = await tenant.client.plan(tenant.name, delete=True)
    status = await tenant.client.delete(tenant.name)

    address = tenant.id("publicIPAddresses", f"pip-{tenant.name}-apiserver")
    assert left(status) == {tenant.group, balancer, address} <= (await tenant.cloud()).keys()
    assert ["their-nic" in leftover.reason.lower() for leftover in preview.leftovers] == [True] * 3


async def test_a_strangers_nic_in_their_subnet_of_our_vnet_keeps_our_peerings(tenant):
    await tenant.their_vnet()
    await tenant.apply(subnets=[MAIN], **PEERED)
    await tenant.their_nic(await tenant.put(subnet_id(tenant, "theirs"), {"addressPrefix": "10.0.200.0/24"}))
    peerings = {found for found in await tenant.cloud() if "/virtualNetworkPeerings/" in found}

    status = await tenant.client.delete(tenant.name)

    assert len(peerings) == 2
    assert peerings <= left(status) & (await tenant.cloud()).keys()


async def test_a_nat_gateway_that_a_strangers_subnet_uses_stays_and_the_delete_finishes(tenant):
    await tenant.apply()
    [gateway] = [found for found in await tenant.cloud() if "/natGateways/" in found]
    [address] = (await tenant.get(gateway))["properties"]["publicIpAddresses"]
    await tenant.put(await their_subnet(tenant), {"addressPrefix": "10.9.1.0/24", "natGateway": {"id": gateway}})
    assert gateway in left(await tenant.client.plan(tenant.name, delete=True))

    status = await tenant.client.delete(tenant.name)

    assert left(status) == {tenant.group, gateway, address["id"]} <= (await tenant.cloud()).keys()


async def test_a_load_balancer_that_leaves_the_manifest_stays_for_a_strangers_nic(tenant):
    await tenant.apply(**BALANCED)
    balancer = tenant.id("loadBalancers", tenant.name)
    await their_backend(tenant, node_subnet(tenant), balancer)

    status = await tenant.client.apply(tenant.manifest(), allow_destroy=True)

    address = tenant.id("publicIPAddresses", f"pip-{tenant.name}-node-outbound")
    assert left(status) == {balancer, address} <= (await tenant.cloud()).keys()


async def test_a_load_balancer_that_leaves_the_manifest_does_not_stay_for_the_clusters_own_machines(tenant):
    pools = Pools(tenant)
    await pools.apply(pool(1), **BALANCED)
    balancer = tenant.id("loadBalancers", tenant.name)
    assert (await tenant.get(balancer))["properties"]["backendAddressPools"][0]["properties"]["backendIPConfigurations"]

    status = await tenant.client.apply(pools.manifest(pool(1)), allow_destroy=True)

    assert status.leftovers == []
    assert balancer not in await tenant.cloud()


async def test_consent_to_take_a_nat_gateway_from_a_subnet_names_the_strangers_in_it(tenant):
    await tenant.apply(subnets=[MAIN])
    await tenant.their_nic(subnet_id(tenant, "main"))

    with pytest.raises(RequestFailed, match=r"(?i)delete natGateway \S+ \(used until now by \S+their-nic\)"):
        await tenant.apply(subnets=[MAIN | {"natGateway": False}])


async def test_a_load_balancer_is_not_replaced_under_a_strangers_nic(tenant):
    def api(type):
        return tenant.manifest(apiServer={"type": type, "loadBalancer": {"name": "api"}}, subnets=[MAIN])

    await tenant.client.apply(api("public"))
    await their_backend(tenant, subnet_id(tenant, "main"), tenant.id("loadBalancers", "api"))
    await tenant.clear_log()

    with pytest.raises(RequestFailed, match=r"(?i)would have to be replaced, but is used by \S+their-nic"):
        await tenant.client.apply(api("private"), allow_destroy=True)

    assert await tenant.writes() == []


async def test_a_rollback_waits_for_a_strangers_nic_and_leaves_its_load_balancer_until_then(tenant):
    await tenant.fault("PUT", "/A/", when="hold", times=1)  # the DNS record, so that the create cannot finish
    vnet = await tenant.their_vnet()
    spec = {"vnet": {"resourceId": vnet}, "subnets": [MAIN | {"cidrs": ["10.9.2.0/24"]}]}
    theirs = await tenant.cloud()
    await tenant.client.apply(tenant.manifest(apiServer={"type": "private"}, **spec), wait=False)
    await tenant.held()
    balancer = tenant.id("loadBalancers", f"{tenant.name}-internal-lb")

    async def balancer_is_ready():
        return any(r.id == balancer and r.state == "Ready" for r in (await tenant.status()).resources)

    await until(balancer_is_ready)
    nic = await their_backend(tenant, f"{vnet}/subnets/main", balancer)

    await tenant.workflow.cancel()
    await tenant.release()

    await tenant.condition("InUseSubnetCannotBeDeleted")
    assert balancer in await tenant.cloud()
    await tenant.remove(nic)
    await tenant.client.wait(tenant.name, "Failed")
    assert (await tenant.cloud()).keys() == theirs.keys()


@pytest.mark.parametrize("attachments", [{}, {"role": "other"}], ids=["with a security group", "bare"])
async def test_the_next_cluster_of_the_name_leaves_a_handed_over_subnet_and_what_it_uses(tenant, attachments):
    vnet, extra = {"name": f"{tenant.name}-vnet"}, EXTRA | attachments
    main = MAIN | {"securityGroup": {"name": "main"}, "routeTable": {"name": "main"}, "natGateway": {"name": "main"}}
    await tenant.apply(vnet=vnet, subnets=[main, extra])
    await tenant.apply(vnet=vnet, subnets=[main, extra | {"resourceId": subnet_id(tenant, "extra")}])
    await tenant.client.delete(tenant.name)
    before = await tenant.cloud()
    await tenant.clear_log()

    await tenant.apply(vnet=vnet, subnets=[main, extra])
    await tenant.client.delete(tenant.name)

    shared = {tenant.group, tenant.id("virtualNetworks", f"{tenant.name}-vnet")}
    assert {found for _, found in await tenant.written()} & before.keys() == shared
    assert (await tenant.cloud()).keys() == before.keys()


async def test_the_next_cluster_does_not_rewrite_a_kept_route_table_that_a_strangers_subnet_uses(tenant):
    table = tenant.id("routeTables", "routes")
    await tenant.apply(subnets=[MAIN | {"routeTable": {"name": "routes", "onDelete": "keep"}}])
    await tenant.client.delete(tenant.name)
    await tenant.put(await their_subnet(tenant), {"addressPrefix": "10.9.1.0/24", "routeTable": {"id": table}})
    await tenant.clear_log()

    nowhere = {"name": "nowhere", "cidr": "192.0.2.0/24", "nextHopType": "None"}
    status = await tenant.apply(subnets=[MAIN | {"routeTable": {"name": "routes", "routes": [nowhere]}}])

    assert table not in {found for _, found in await tenant.written()}
    assert [(condition.reason, condition.resource) for condition in status.conditions] == [("ExternalDiffers", table)]
