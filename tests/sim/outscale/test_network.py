"""Nets, subnets, gateways, routing and security groups."""

import pytest

SSH = {"IpProtocol": "tcp", "FromPortRange": 22, "ToPortRange": 22}


def test_a_whole_cluster_is_refused_out_of_order_and_deletes_to_nothing_in_order(osc):
    n = osc.public_network()
    nat_ip, bastion_ip, group = osc.public_ip(), osc.public_ip(), osc.group(n.net)
    nat = osc.nat(n.subnet, nat_ip)
    balancer = osc.balancer(n.subnet, SecurityGroups=[group])
    vm = osc.vm(n.subnet, SecurityGroupIds=[group])
    osc.LinkPublicIp(PublicIpId=bastion_ip, VmId=vm)
    link = {"InternetServiceId": n.service, "NetId": n.net}
    assert osc.resources()[n.subnet]["AvailableIpsCount"] == 248

    assert osc.refusal("DeletePublicIp", PublicIpId=nat_ip) == (409, 9031)
    assert osc.refusal("DeleteInternetService", InternetServiceId=n.service) == (409, 9029)
    assert osc.refusal("DeleteRouteTable", RouteTableId=n.table) == (409, 9029)
    assert osc.refusal("UnlinkInternetService", **link) == (409, 1018)
    osc.DeleteNatService(NatServiceId=nat)
    osc.wait()
    assert osc.refusal("UnlinkInternetService", **link) == (409, 1005)
    osc.DeleteLoadBalancer(LoadBalancerName=balancer)
    osc.wait()
    assert osc.refusal("UnlinkInternetService", **link) == (409, 1004)
    osc.DeleteVms(VmIds=[vm])
    osc.wait(2)
    osc.UnlinkInternetService(**link)
    assert osc.refusal("UnlinkInternetService", **link) == (424, 1007)

    assert osc.ReadVms()["Vms"][0]["State"] == "terminated"
    assert osc.refusal("DeleteSecurityGroup", SecurityGroupId=group) == (409, 9085)
    assert osc.refusal("DeleteSubnet", SubnetId=n.subnet) == (409, 9095)
    osc.wait()
    osc.UnlinkRouteTable(LinkRouteTableId=n.link)
    osc.DeleteRouteTable(RouteTableId=n.table)
    osc.DeleteSubnet(SubnetId=n.subnet)
    assert osc.refusal("DeleteNet", NetId=n.net) == (409, 9029)
    osc.DeleteSecurityGroup(SecurityGroupId=group)
    osc.DeleteNet(NetId=n.net)
    osc.DeleteInternetService(InternetServiceId=n.service)
    osc.DeletePublicIp(PublicIpId=nat_ip)
    osc.DeletePublicIp(PublicIpId=bastion_ip)

    assert osc.ReadNets()["Nets"][0]["State"] == "deleting"
    assert osc.refusal("DeleteNet", NetId=n.net) == (400, 5065)
    osc.wait()
    assert osc.resources() == {}


@pytest.mark.parametrize(
    ("action", "body", "code"),
    [
        ("DeleteNet", {"NetId": "vpc-00000000"}, 5065),
        ("DeleteSubnet", {"SubnetId": "subnet-00000000"}, 5057),
        ("DeleteInternetService", {"InternetServiceId": "igw-00000000"}, 5001),
        ("DeletePublicIp", {"PublicIpId": "eipalloc-00000000"}, 5080),
        ("UnlinkPublicIp", {"LinkPublicIpId": "eipassoc-00000000"}, 5026),
        ("DeleteNatService", {"NatServiceId": "nat-00000000"}, 5032),
        ("DeleteRouteTable", {"RouteTableId": "rtb-00000000"}, 5046),
        ("UnlinkRouteTable", {"LinkRouteTableId": "rtbassoc-00000000"}, 5047),
        ("DeleteSecurityGroup", {"SecurityGroupId": "sg-00000000"}, 5020),
        ("DeleteLoadBalancer", {"LoadBalancerName": "absent"}, 5030),
        ("DeleteVms", {"VmIds": ["i-00000000"]}, 5063),
        ("CreateVms", {"ImageId": "ami-00000000"}, 5023),
        ("DeleteKeypair", {"KeypairName": "absent"}, 5071),
    ],
)
def test_what_does_not_exist_is_a_400_with_the_code_of_its_kind(osc, action, body, code):
    assert osc.refusal(action, **body) == (400, code)


def test_a_net_is_pending_and_comes_with_a_main_table_and_a_default_group(osc):
    net = osc.CreateNet(IpRange="10.0.0.0/16")["Net"]["NetId"]
    osc.wait(1)
    assert osc.refusal("CreateSubnet", NetId=net, IpRange="10.0.0.0/24") == (409, 6003)
    osc.wait(1)
    assert osc.resources()[net]["State"] == "available"
    [table] = osc.ReadRouteTables(Filters={"NetIds": [net], "LinkRouteTableMain": True})["RouteTables"]
    [group] = osc.ReadSecurityGroups(Filters={"SecurityGroupNames": ["default"]})["SecurityGroups"]
    assert osc.refusal("DeleteRouteTable", RouteTableId=table["RouteTableId"]) == (409, 9029)
    main_link = table["LinkRouteTables"][0]["LinkRouteTableId"]
    assert osc.refusal("UnlinkRouteTable", LinkRouteTableId=main_link) == (400, 4047)
    assert osc.refusal("DeleteSecurityGroup", SecurityGroupId=group["SecurityGroupId"]) == (409, 9051)


def test_a_subnet_must_fit_its_net_and_its_region(osc):
    net = osc.net()
    osc.subnet(net, "10.0.1.0/24")
    codes = {"10.0.0.0/23": 9058, "10.1.0.0/24": 9044, "10.0.2.0/30": 4014, "10.0.2.1/24": 4047, "10.0.2.0": 4047}
    assert {text: osc.refusal("CreateSubnet", NetId=net, IpRange=text)[1] for text in codes} == codes
    assert osc.refusal("CreateSubnet", NetId=net, IpRange="10.0.2.0/24", SubregionName="eu-west-2a") == (400, 4081)


def test_a_net_and_an_internet_service_pair_one_to_one(osc):
    n = osc.public_network()
    second = osc.CreateInternetService()["InternetService"]["InternetServiceId"]
    assert osc.refusal("LinkInternetService", InternetServiceId=n.service, NetId=n.net) == (409, 9024)
    assert osc.refusal("LinkInternetService", InternetServiceId=second, NetId=n.net) == (409, 9065)
    route = {"RouteTableId": n.table, "DestinationIpRange": "192.0.2.0/24"}
    assert osc.refusal("CreateRoute", GatewayId=second, **route) == (400, 4086)


def test_a_nat_service_needs_a_public_subnet_and_a_free_address(osc):
    n, address = osc.public_network(), osc.public_ip()
    private = osc.subnet(n.net, "10.0.2.0/24")
    assert osc.refusal("CreateNatService", SubnetId=private, PublicIpId=address) == (409, 9045)
    osc.nat(n.subnet, address)
    assert osc.refusal("CreateNatService", SubnetId=n.subnet, PublicIpId=address) == (409, 9031)
    assert osc.refusal("CreateNatService", SubnetId=n.subnet, PublicIpId=osc.public_ip()) == (409, 9037)
    assert osc.refusal("UnlinkPublicIp", PublicIp=osc.resources()[address]["PublicIp"]) == (409, 9031)


def test_a_client_token_finds_its_nat_service_even_when_that_is_deleted(osc):
    n, address = osc.public_network(), osc.public_ip()
    nat = osc.nat(n.subnet, address, ClientToken="first")
    assert osc.nat(n.subnet, address, ClientToken="first") == nat
    other = {"SubnetId": n.subnet, "PublicIpId": osc.public_ip(), "ClientToken": "first"}
    assert osc.refusal("CreateNatService", **other) == (400, 4091)
    osc.DeleteNatService(NatServiceId=nat)
    osc.wait()
    assert osc.nat(n.subnet, address, ClientToken="first") == nat
    assert osc.ReadNatServices(Filters={"ClientTokens": ["first"]})["NatServices"][0]["State"] == "deleted"
    assert nat not in osc.resources()
    assert osc.nat(n.subnet, address, ClientToken="second") != nat


def test_a_route_is_unique_by_destination_and_outlives_its_target(osc):
    n = osc.public_network()
    nat = osc.nat(n.subnet, osc.public_ip())
    route = {"RouteTableId": n.table, "DestinationIpRange": "0.0.0.0/0"}
    assert osc.refusal("CreateRoute", NatServiceId=nat, **route) == (409, 9052)
    assert osc.refusal("UpdateRoute", NatServiceId=nat, GatewayId=n.service, **route) == (400, 4046)
    osc.UpdateRoute(NatServiceId=nat, **route)
    osc.DeleteNatService(NatServiceId=nat)
    osc.wait()
    dead = osc.resources()[n.table]["Routes"][1]
    assert (dead["NatServiceId"], dead["State"], dead.get("GatewayId")) == (nat, "active", None)
    osc.DeleteRoute(**route)
    assert osc.refusal("DeleteRoute", **route) == (400, 5045)
    assert osc.refusal("CreateRoute", NatServiceId=nat, **route) == (400, 5032)
    assert osc.refusal("DeleteRoute", RouteTableId=n.table, DestinationIpRange="10.0.0.0/16") == (400, 4047)


def test_a_subnet_has_one_table_and_its_link_goes_with_it(osc):
    n = osc.public_network()
    second = osc.CreateRouteTable(NetId=n.net)["RouteTable"]["RouteTableId"]
    assert osc.refusal("LinkRouteTable", RouteTableId=second, SubnetId=n.subnet) == (409, 9059)
    assert osc.UpdateRouteTableLink(RouteTableId=second, LinkRouteTableId=n.link)["LinkRouteTableId"] != n.link
    [linked] = osc.ReadRouteTables(Filters={"LinkSubnetIds": [n.subnet]})["RouteTables"]
    assert linked["RouteTableId"] == second
    osc.DeleteSubnet(SubnetId=n.subnet)
    assert osc.resources()[second]["LinkRouteTables"] == []


def test_a_group_name_is_unique_in_its_net_only(osc):
    net = osc.net()
    assert osc.group(net, "lb") != osc.group(osc.net(), "lb")
    assert osc.refusal("CreateSecurityGroup", NetId=net, SecurityGroupName="lb", Description="d") == (409, 9008)
    assert osc.refusal("CreateSecurityGroup", NetId=net, SecurityGroupName="sg-a", Description="d") == (400, 4043)
    assert osc.refusal("CreateSecurityGroup", NetId=net, SecurityGroupName="a", Description="it's") == (400, 4047)


def test_rules_merge_by_protocol_and_ports_and_are_removed_singly(osc):
    target = {"SecurityGroupId": osc.group(osc.net()), "Flow": "Inbound"}
    osc.CreateSecurityGroupRule(IpRange="192.0.2.0/24", **SSH, **target)
    group = osc.CreateSecurityGroupRule(Rules=[{**SSH, "IpProtocol": "6", "IpRanges": ["10.0.0.0/8"]}], **target)
    assert [rule["IpRanges"] for rule in group["SecurityGroup"]["InboundRules"]] == [["192.0.2.0/24", "10.0.0.0/8"]]
    partly_new = [{**SSH, "IpRanges": ["172.16.0.0/12", "10.0.0.0/8"]}]
    assert osc.refusal("CreateSecurityGroupRule", Rules=partly_new, **target) == (409, 9005)
    assert osc.refusal("DeleteSecurityGroupRule", Rules=partly_new, **target) == (400, 5008)
    assert osc.refusal("CreateSecurityGroupRule", IpProtocol="tcp", IpRange="10.0.0.0/8", **target) == (400, 4051)
    group = osc.DeleteSecurityGroupRule(IpRange="192.0.2.0/24", **SSH, **target)
    assert [rule["IpRanges"] for rule in group["SecurityGroup"]["InboundRules"]] == [["10.0.0.0/8"]]


def test_a_group_that_another_refers_to_cannot_be_deleted(osc):
    net = osc.net()
    nodes, bastion = osc.group(net, "nodes"), osc.group(net, "bastion")
    rule = {"SecurityGroupId": nodes, "Flow": "Inbound", **SSH}
    osc.CreateSecurityGroupRule(SecurityGroupNameToLink=bastion, **rule)
    osc.CreateSecurityGroupRule(SecurityGroupNameToLink=nodes, **rule)
    assert osc.refusal("DeleteSecurityGroup", SecurityGroupId=bastion) == (409, 9085)
    osc.DeleteSecurityGroupRule(SecurityGroupNameToUnlink=bastion, **rule)
    osc.DeleteSecurityGroup(SecurityGroupId=bastion)
    osc.DeleteSecurityGroup(SecurityGroupId=nodes)
    assert not {nodes, bastion} & osc.resources().keys()
