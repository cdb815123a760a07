"""The main job on Outscale: create, keep true, change, roll back, delete."""

import asyncio

import pytest

from tests.clouds.outscale.documents import NODES, PUBLIC
from tests.rig.outscale import BASTION, tags
from tests.rig.stack import until
from trueup.starter import RequestFailed

RESTRICTED = {"apiServer": {"allowedSources": ["203.0.113.0/24"]}}
# A public subnet with its NAT service, and one for all machines.


def admitted(group, port):
    return {cidr for rule in group["InboundRules"] if rule["FromPortRange"] == port for cidr in rule["IpRanges"]}


def way_out(table):
    [route] = [route for route in table["Routes"] if route["DestinationIpRange"] == "0.0.0.0/0"]
    return route.get("NatServiceId") or route["GatewayId"]


async def test_a_cluster_is_built_stays_quiet_and_deletes_to_nothing(account):
    await account.make_keypair()
    before = await account.cloud()
    spec = RESTRICTED | {"bastion": BASTION, "sshSources": ["198.51.100.7"], "tags": {"team": "platform"}}
    plan = await account.client.plan(account.manifest(**spec))
    assert await account.writes() == []

    status = await account.apply(**spec)

    cloud = await account.cloud()
    owned = [resource for resource in status.resources if resource.ownership == "owned"]
    assert (status.phase, status.conditions, status.leftovers) == ("Ready", [], [])
    assert len(owned) == len(plan.changes) == len(cloud) - 3 == 18  # the keypair, the main table, the default group
    assert all(tags(cloud[r.id]).items() >= {"trueup-cluster": account.name, "team": "platform"}.items() for r in owned)
    balancer, (nat_id, nat) = cloud[f"{account.name}-k8s"], await account.named("public-a-nat")
    assert status.outputs["apiEndpoint"] == f"https://{balancer['DnsName']}:6443"
    assert balancer["HealthCheck"]["HealthyThreshold"] == 3
    assert way_out((await account.named("worker-a-routes"))[1]) == nat_id
    [egress] = status.outputs["egressIPs"]
    assert egress == nat["PublicIps"][0]["PublicIp"]
    assert admitted((await account.named("lb"))[1], 6443) == {"203.0.113.0/24", "10.0.0.0/16", f"{egress}/32"}
    assert (await account.named("bastion-ip"))[1]["PublicIp"] == status.outputs["bastionAddress"]

    await account.clear_log()
    assert not any(resource.foreign for resource in (await account.client.reconcile(account.name)).resources)
    assert (await account.client.plan(account.manifest(**spec))).changes == []
    assert (await account.apply(**spec)).generation == 1
    assert await account.writes() == []

    status = await account.client.delete(account.name)
    assert (status.phase, status.leftovers, await account.cloud()) == ("Deleted", [], before)


async def test_drift_is_repaired_and_what_others_add_is_kept(account):
    await account.apply(subnets=[PUBLIC, NODES], **RESTRICTED)
    (group, _), (table, _), (nat, _) = [await account.named(n) for n in ("lb", "nodes-routes", "public-nat")]
    gateway, subnet = (await account.named("internet"))[0], (await account.named("nodes"))[0]
    rule = {
        "SecurityGroupId": group,
        "Flow": "Inbound",
        "IpProtocol": "tcp",
        "FromPortRange": 6443,
        "ToPortRange": 6443,
    }
    await account.call("DeleteSecurityGroupRule", IpRange="203.0.113.0/24", **rule)
    await account.call("CreateSecurityGroupRule", IpRange="192.0.2.0/24", **rule)
    await account.call("CreateRoute", RouteTableId=table, DestinationIpRange="192.0.2.0/24", GatewayId=gateway)
    await account.call("DeleteLoadBalancerListeners", LoadBalancerName=f"{account.name}-k8s", LoadBalancerPorts=[6443])
    await account.call("DeleteNatService", NatServiceId=nat)
    await account.untag(subnet, "trueup-uid")
    await account.at_rest()

    status = await account.client.reconcile(account.name)

    cloud, (new_nat, _) = await account.cloud(), await account.named("public-nat")
    assert [(each.reason, each.resource) for each in status.conditions] == [("Overridden", table)]
    assert way_out(cloud[table]) == new_nat != nat
    assert len(cloud[table]["Routes"]) == 3
    assert {"203.0.113.0/24", "192.0.2.0/24"} <= admitted(cloud[group], 6443)
    assert len(cloud[f"{account.name}-k8s"]["Listeners"]) == 1
    assert "trueup-uid" in tags(cloud[subnet])
    await account.clear_log()
    status = await account.client.reconcile(account.name)
    assert await account.writes() == []
    assert sorted(entry for resource in status.resources for entry in resource.foreign) == [
        "routes[192.0.2.0/24]",
        "rules[Inbound tcp 6443 192.0.2.0/24]",
    ]


async def test_a_new_address_replaces_the_nat_service_and_reaches_the_routes_and_the_allow_list(account):
    await account.apply(subnets=[PUBLIC, NODES], **RESTRICTED)
    (old_ip, _), (table, _) = await account.named("public-nat-ip"), await account.named("nodes-routes")
    subnets = [PUBLIC | {"natService": {"publicIP": {"name": "second"}}}, NODES]
    changed = account.manifest(subnets=subnets, apiServer=RESTRICTED["apiServer"] | {"port": 443})
    with pytest.raises(RequestFailed, match="replace natService public-nat"):
        await account.client.apply(changed)

    status = await account.client.apply(changed, allow_destroy=True)

    cloud, (_, group) = await account.cloud(), await account.named("lb")
    address = (await account.named("second"))[1]["PublicIp"]
    assert old_ip not in cloud
    assert status.outputs["egressIPs"] == [address]
    assert way_out(cloud[table]) == (await account.named("public-nat"))[0]
    assert (admitted(group, 443), admitted(group, 6443)) == ({"203.0.113.0/24", "10.0.0.0/16", f"{address}/32"}, set())
    assert [found["LoadBalancerPort"] for found in cloud[f"{account.name}-k8s"]["Listeners"]] == [443]
    assert (await account.client.plan(changed)).changes == []


@pytest.mark.soak
async def test_a_failed_change_is_undone_down_to_the_rule_for_its_new_address(account):
    await account.apply(subnets=[PUBLIC, NODES], **RESTRICTED)
    before = await account.cloud()
    second = {"roles": ["nat"], "cidr": "10.0.3.0/24", "subregion": f"{account.region}b"}
    await account.deny("UpdateLoadBalancer")  # which comes after its group has been changed
    api = RESTRICTED["apiServer"] | {"loadBalancer": {"healthCheck": {"intervalSeconds": 20}}}

    with pytest.raises(RequestFailed, match="10014"):
        await account.apply(subnets=[PUBLIC, NODES, second], apiServer=api)

    assert {"CreateSecurityGroupRule", "DeleteSecurityGroupRule"} <= set(await account.written())
    assert await account.cloud() == before


async def test_a_nat_service_that_never_comes_up_rolls_the_create_back(account):
    await account.fault("CreateNatService", when="operation")

    with pytest.raises(RequestFailed, match="then deleted it before it was ready") as failure:
        await account.apply(subnets=[PUBLIC, NODES])

    assert (failure.value.status.leftovers, await account.cloud()) == ([], {})


@pytest.mark.long
async def test_after_the_loss_of_temporal_adoption_finds_everything_and_writes_only_tags(account):
    first = await account.apply(subnets=[PUBLIC, NODES], **RESTRICTED)
    await account.lose_state()
    manifest = account.manifest(subnets=[PUBLIC, NODES], **RESTRICTED)
    with pytest.raises(RequestFailed, match="--adopt"):
        await account.client.apply(manifest)
    await account.clear_log()

    status = await account.client.apply(manifest, adopt=True)

    assert status.resources == first.resources
    assert set(await account.written()) == {"CreateTags", "CreateLoadBalancerTags"}
    await account.lose_state()
    await account.client.delete(manifest, adopt=True)
    assert await account.cloud() == {}


async def test_a_delete_names_the_machine_that_it_waits_for_and_leaves_a_foreign_group(account):
    status = await account.apply(subnets=[NODES | {"routeTable": False}], apiServer={"loadBalancer": False})
    net = status.outputs["netId"]
    vm = await account.make_vm(status.outputs["subnetIds"]["nodes"])
    group = await account.make("SecurityGroup", NetId=net, SecurityGroupName="theirs", Description="theirs")

    deleting = asyncio.create_task(account.client.delete(account.name))
    assert vm in (await account.condition("InUse")).message
    await account.call("DeleteVms", VmIds=[vm])
    status = await deleting

    assert {leftover.id for leftover in status.leftovers} == {net, group}
    assert len(await account.cloud()) == 4  # with the Net's main table and default group


async def test_a_read_that_fails_with_an_unknown_code_never_rolls_a_create_back(account):
    await account.fault("CreateSubnet", when="hold", times=1)
    await account.client.apply(account.manifest(), wait=False)
    await account.held()
    await account.fault("ReadSubnets", status=400, code="4999")
    await account.release()

    async def is_reported():
        return [each for each in (await account.status()).conditions if "4999" in f"{each.reason} {each.message}"]

    await until(is_reported)
    await account.clear_faults()

    await account.client.wait(account.name, "Ready")
    assert not {"DeleteNet", "DeleteSubnet"} & {call["path"].rpartition("/")[2] for call in await account.writes()}
