"""The smallest bodies that Azure accepts."""

from tests.sim.azure.arm import LOCATION

SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"
UBUNTU = {"publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server"}


def located(**properties):
    return {"location": LOCATION, "properties": properties}


def part(name, **properties):
    return {"name": name, "properties": properties}


def to(resource):
    return {"id": resource if isinstance(resource, str) else resource["id"]}


def network(cidr="10.0.0.0/16", **properties):
    return located(addressSpace={"addressPrefixes": [cidr]}, **properties)


def subnet(name="a", cidr="10.0.0.0/24", **properties):
    return part(name, addressPrefix=cidr, **properties)


def peering(remote, **properties):
    return {"properties": {"remoteVirtualNetwork": to(remote), **properties}}


def rule(name="ssh", priority=100, **properties):
    usual = {
        "protocol": "Tcp",
        "access": "Allow",
        "direction": "Inbound",
        "sourceAddressPrefix": "198.51.100.0/24",
        "sourcePortRange": "*",
        "destinationAddressPrefix": "*",
        "destinationPortRange": "22",
    }
    return part(name, priority=priority, **usual | properties)


def route(name="out", cidr="0.0.0.0/0"):
    return part(name, addressPrefix=cidr, nextHopType="Internet")


def standard(**properties):
    return located(**properties) | {"sku": {"name": "Standard"}}


def public_ip(**properties):
    return standard(publicIPAllocationMethod="Static", **properties)


def balancer(id, address, **properties):
    frontend, pool = to(f"{id}/frontendIPConfigurations/front"), to(f"{id}/backendAddressPools/pool")
    inbound = {"protocol": "Tcp", "frontendPort": 443, "backendPort": 443, "disableOutboundSnat": True}
    inbound |= {"frontendIPConfiguration": frontend, "backendAddressPool": pool, "probe": to(f"{id}/probes/alive")}
    usual = {
        "frontendIPConfigurations": [part("front", publicIPAddress=to(address))],
        "backendAddressPools": [part("pool")],
        "probes": [part("alive", protocol="Tcp", port=443)],
        "loadBalancingRules": [part("https", **inbound)],
        "outboundRules": [part("out", protocol="All", frontendIPConfigurations=[frontend], backendAddressPool=pool)],
    }
    return standard(**usual | properties)


def interface(subnet, **configuration):
    return located(ipConfigurations=[part("main", subnet=to(subnet), **configuration)])


def machine(interface, size="Standard_D2s_v5", disk=None, **properties):
    keys = [{"path": "/home/core/.ssh/authorized_keys", "keyData": SSH_KEY}]
    return located(
        hardwareProfile={"vmSize": size},
        networkProfile={"networkInterfaces": [to(interface)]},
        storageProfile={
            "imageReference": UBUNTU | {"version": "latest"},
            "osDisk": {"createOption": "FromImage"} | (disk or {}),
        },
        osProfile={
            "adminUsername": "core",
            "computerName": "node",
            "linuxConfiguration": {"ssh": {"publicKeys": keys}},
        },
        **properties,
    )


def bastion(subnet, address):
    return located(ipConfigurations=[part("main", subnet=to(subnet), publicIPAddress=to(address))])


def endpoint(subnet, group):
    account = f"{group}/providers/Microsoft.Storage/storageAccounts/data"
    connection = part("blob", privateLinkServiceId=account, groupIds=["blob"])
    return located(subnet=to(subnet), privateLinkServiceConnections=[connection])


def link(network):
    return {"location": "global", "properties": {"virtualNetwork": to(network), "registrationEnabled": False}}


def record(address="10.0.0.4"):
    return {"properties": {"ttl": 300, "aRecords": [{"ipv4Address": address}]}}


def lock(level="CanNotDelete"):
    return {"properties": {"level": level}}
