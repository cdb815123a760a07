"""An exported `OscCluster` is adopted by the ids in its status."""

import pytest

from tests.clouds.outscale.documents import osc, resources
from tests.clouds.outscale.manifest.test_restrictions import OSC_BASTION
from tests.manifest.files import refusal
from trueup.manifest.writer import to_yaml
from trueup.starter import RequestFailed

UID = "0d5c6f1e-7a52-4c0b-9d34-5b1e2f6a8c90"


async def built_by_caposc(account):
    """Build the provider's default network request by request, and return the `OscCluster` that `kubectl` shows."""
    name, subregion = account.name, f"{account.region}a"
    await account.make_keypair()
    net = {"NetId": await account.make("Net", IpRange="10.0.0.0/16")}
    gateway = await account.make("InternetService")
    await account.call("LinkInternetService", InternetServiceId=gateway, **net)
    ranges = [f"10.0.{number}.0/24" for number in (2, 3, 4)]
    subnets = {cidr: await account.make("Subnet", IpRange=cidr, SubregionName=subregion, **net) for cidr in ranges}
    public, *private = subnets.values()

    async def route(subnet, **target):
        table = await account.make("RouteTable", **net)
        await account.call("CreateRoute", RouteTableId=table, DestinationIpRange="0.0.0.0/0", **target)
        await account.call("LinkRouteTable", RouteTableId=table, SubnetId=subnet)

    await route(public, GatewayId=gateway)
    ips = {key: await account.make("PublicIp") for key in (f"{subregion}-{UID}", "bastion")}
    nat = await account.make("NatService", SubnetId=public, PublicIpId=ips[f"{subregion}-{UID}"])
    for subnet in private:
        await route(subnet, NatServiceId=nat)
    names = [f"{name}-{suffix}-{UID}" for suffix in ("lb", "bastion", "controlplane", "worker", "node")]
    groups = {key: await account.make("SecurityGroup", SecurityGroupName=key, Description="d", **net) for key in names}
    ssh = {"IpProtocol": "tcp", "FromPortRange": 22, "ToPortRange": 22, "IpRanges": ["0.0.0.0/0"]}
    await account.call("CreateSecurityGroupRule", SecurityGroupId=groups[names[1]], Flow="Inbound", Rules=[ssh])
    listener = {"LoadBalancerPort": 6443, "LoadBalancerProtocol": "TCP", "BackendPort": 6443, "BackendProtocol": "TCP"}
    place = {"Subnets": [public], "SecurityGroups": [groups[names[0]]]}
    await account.make("LoadBalancer", LoadBalancerName=f"{name}-k8s", Listeners=[listener], **place)
    vm = await account.make_vm(public, SecurityGroupIds=[groups[names[1]]], KeypairName="team", VmType="tinav6.c1r1p2")
    await account.call("LinkPublicIp", PublicIpId=ips["bastion"], VmId=vm)
    ids = {
        "net": {"default": net["NetId"]},
        "internetService": {"default": gateway},
        "subnet": subnets,
        "natService": {f"{subregion}-{UID}": nat},
        "publicIps": ips,
        "securityGroup": groups,
        "bastion": {"default": vm},
    }
    metadata = {"name": name, "uid": "1", "annotations": {"cluster.x-k8s.io/paused": ""}}
    document = osc(subregionName=subregion, bastion=OSC_BASTION)
    return document | {"metadata": metadata, "status": {"ready": True, "resources": ids}}


def owned(status):
    return {resource.id for resource in status.resources if resource.ownership == "owned"}


def routing(cloud):
    return {key: (body["Routes"], body["LinkRouteTables"]) for key, body in cloud.items() if key.startswith("rtb-")}


def link_of(cloud, subnet):
    [link] = [link for _, links in routing(cloud).values() for link in links if link.get("SubnetId") == subnet]
    return link


def table_of(cloud, subnet):
    return link_of(cloud, subnet)["RouteTableId"]


async def unlink(account, subnet):
    """Delete the subnet's table, so that it uses the Net's main table."""
    link = link_of(await account.cloud(), subnet)
    await account.call("UnlinkRouteTable", LinkRouteTableId=link["LinkRouteTableId"])
    await account.call("DeleteRouteTable", RouteTableId=link["RouteTableId"])


@pytest.mark.long
async def test_adopting_an_export_takes_over_what_its_status_names_and_builds_nothing(account):
    document = await built_by_caposc(account)
    ids = document["status"]["resources"]
    before = await account.cloud()
    with pytest.raises(RequestFailed, match="--adopt"):
        await account.client.apply(document)
    assert await account.writes() == []

    status = await account.client.apply(document, adopt=True)

    assert set(await account.written()) == {"CreateTags", "CreateLoadBalancerTags"}
    named = {resource_id for by_key in ids.values() for resource_id in by_key.values()}
    tables = {table_of(before, subnet) for subnet in ids["subnet"].values()}
    assert owned(status) == named | tables | {f"{account.name}-k8s"}

    await account.client.apply(document)

    after = await account.cloud()
    assert after.keys() == before.keys()
    assert routing(after) == routing(before)
    bastion_group = ids["securityGroup"][f"{account.name}-bastion-{UID}"]
    assert after[bastion_group]["InboundRules"] == before[bastion_group]["InboundRules"]
    assert (await account.client.plan(document)).changes == []

    deleted = await account.client.delete(account.name)

    assert deleted.leftovers == []
    assert (named | tables).isdisjoint(await account.cloud())


@pytest.mark.parametrize("doubt", ["a stranger's subnet", "another cluster's mark", "the main table", "two subnets"])
async def test_a_table_that_may_be_someone_elses_is_not_adopted_and_its_subnet_keeps_it(account, doubt):
    document = await built_by_caposc(account)
    ids = document["status"]["resources"]
    public, workers, control = ids["subnet"].values()
    cloud = await account.cloud()
    table, proven = table_of(cloud, workers), {table_of(cloud, public), table_of(cloud, control)}
    if doubt == "a stranger's subnet":
        theirs = await account.make("Subnet", IpRange="10.0.200.0/24", NetId=ids["net"]["default"])
        await account.call("LinkRouteTable", RouteTableId=table, SubnetId=theirs)
    elif doubt == "another cluster's mark":
        await account.tag(table, **{"trueup-cluster": "other", "trueup-uid": "released"})
    elif doubt == "the main table":
        await unlink(account, workers)
    else:
        await unlink(account, control)
        await account.call("LinkRouteTable", RouteTableId=table, SubnetId=control)
        proven = {table_of(cloud, public)}
    before = await account.cloud()

    assert any(
        "keeps its route table" in warning for warning in (await account.client.plan(document, adopt=True)).warnings
    )
    await account.client.apply(document, adopt=True)
    await account.client.apply(document)
    status = await account.client.reconcile(account.name)

    after = await account.cloud()
    assert owned(status) & routing(after).keys() == proven
    assert routing(after) == routing(before)
    assert all(after[key] == before[key] for key in routing(before).keys() - proven)

    await account.client.delete(account.name)

    remaining = await account.cloud()
    assert (table in remaining) == (ids["net"]["default"] in remaining) == (doubt != "the main table")


async def test_a_table_that_the_spec_gives_to_two_subnets_is_adopted_once_and_deleted(account):
    document = await built_by_caposc(account)
    ids = document["status"]["resources"]
    _, workers, control = ids["subnet"].values()
    table = table_of(await account.cloud(), workers)
    await unlink(account, control)
    await account.call("LinkRouteTable", RouteTableId=table, SubnetId=control)
    roles = {"out": ["loadbalancer", "bastion", "nat"], "w": ["worker"], "cp": ["controlplane"]}
    anywhere = {"destination": "0.0.0.0/0"}
    document["spec"]["network"] |= {
        "subnets": [
            {"name": n, "roles": roles[n], "ipSubnetRange": c} for n, c in zip(roles, ids["subnet"], strict=True)
        ],
        "routeTables": [
            {"name": "public", "subnets": ["out"], "routes": [anywhere | {"targetType": "gateway"}]},
            {"name": "private", "subnets": ["w", "cp"], "routes": [anywhere | {"targetType": "nat"}]},
        ],
    }
    before = await account.cloud()

    await account.client.apply(document, adopt=True)

    assert table in owned(await account.client.apply(document))
    assert routing(await account.cloud()) == routing(before)
    assert (await account.client.delete(account.name)).leftovers == []
    assert ids["net"]["default"] not in await account.cloud()


def adopted(document):
    return {resource.name: resource.id for resource in resources(document).values() if resource.adopt}


def test_the_status_of_a_release_before_1_0_is_read_by_name():
    route = {"destination": "0.0.0.0/0", "targetType": "gateway"}
    document = osc(
        net={"name": "lan"},
        subnets=[{"name": "public", "ipSubnetRange": "10.0.2.0/24", "roles": ["loadbalancer"]}],
        routeTables=[{"name": "out", "subnets": ["public"], "routes": [route]}],
        securityGroups=[{"name": "lb", "roles": ["loadbalancer"]}, {"name": "lb-node"}],
    )
    ids = {
        "netref": {"lan": "vpc-00000001"},
        "subnetref": {"public": "subnet-00000001"},
        "routetableref": {"out": "rtb-00000001"},
        "securitygroupref": {"lb-node": "sg-00000002", "lb": "sg-00000001"},
    }
    maps = {kind: {"resourceMap": {f"{name}-{UID}": id for name, id in found.items()}} for kind, found in ids.items()}

    expected = {name: id for found in ids.values() for name, id in found.items()}
    assert adopted(document | {"status": {"network": maps}}) == expected | {"prod-k8s": "prod-k8s"}


@pytest.mark.parametrize(
    "document", [osc(net={"resourceId": "vpc-00000001"}), osc({"trueup/resource-id.net.prod-net": "vpc-00000001"})]
)
def test_what_an_export_gives_by_id_stays_brought(document):
    found = resources(document | {"status": {"resources": {"net": {"default": "vpc-00000001"}}}})

    assert found["net prod-net"].given_by_id


def test_an_export_whose_status_names_no_net_is_refused():
    assert "would build a second network" in refusal(to_yaml(osc() | {"status": {"ready": True}}))
