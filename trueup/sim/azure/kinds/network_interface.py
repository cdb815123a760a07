"""Network interfaces."""

import math
import time

from trueup.sim.azure.errors import invalid
from trueup.sim.azure.kind import Kind, Part, Timing, Versions, Write, reference
from trueup.sim.azure.kinds.addresses import take_private_address, take_public_address
from trueup.sim.azure.resource import Resource
from trueup.sim.azure.world import World
from trueup.sim.cloud import Json

RESERVED_SECONDS = 180
_MEMBERSHIPS = ("loadBalancerBackendAddressPools", "loadBalancerInboundNatRules")


class IpConfiguration(Part):
    type = "Microsoft.Network/networkInterfaces/ipConfigurations"
    addressable = False
    defaults = {"privateIPAllocationMethod": "Dynamic"}
    required = ("subnet",)
    references = {
        "subnet": "subnets",
        "publicIPAddress": "publicIPAddresses",
        "loadBalancerBackendAddressPools": "backendAddressPools",
        "loadBalancerInboundNatRules": "inboundNatRules",
        "applicationSecurityGroups": "applicationSecurityGroups",
    }

    def kept_when_omitted(self, write: Write) -> bool:
        return False

    def prepare(self, write: Write, resource: Resource) -> None:
        world, properties = write.world, resource.properties
        take_private_address(write, resource)
        if "publicIPAddress" in properties:
            take_public_address(write, resource, properties["publicIPAddress"]["id"])
        alone = len(world.children(world[resource.parent], self.collection)) == 1
        properties["primary"] = alone or properties.get("primary", False)
        balancers = {world[each["id"]].parent for member in _MEMBERSHIPS for each in properties.get(member, [])}
        internal = [
            any("subnet" in each.properties for each in world.children(world[key], "frontendIPConfigurations"))
            for key in balancers
        ]
        if len(set(internal)) < len(internal):
            message = f"{resource.id} can reference at most one public and one internal load balancer."
            raise invalid("NetworkInterfaceUsesMultipleLoadBalancersOfSameType", message)

    def show(self, world: World, resource: Resource, body: Json, version: str) -> None:
        for member in _MEMBERSHIPS:
            if present := [each for each in body["properties"].pop(member, []) if world.get(each["id"])]:
                body["properties"][member] = present


class NetworkInterface(Kind):
    type = "Microsoft.Network/networkInterfaces"
    model = "network.NetworkInterface"
    parts = (IpConfiguration(),)
    defaults = {
        "enableAcceleratedNetworking": False,
        "enableIPForwarding": False,
        "vnetEncryptionSupported": False,
        "disableTcpStateTracking": False,
        "hostedWorkloads": [],
        "tapConfigurations": [],
        "nicType": "Standard",
        "allowPort25Out": True,
        "defaultOutboundConnectivityEnabled": False,
        "auxiliaryMode": "None",
        "auxiliarySku": "None",
    }
    versions = {
        "hostedWorkloads": Versions("2018-08-01"),
        "tapConfigurations": Versions("2018-08-01"),
        "nicType": Versions("2020-04-01"),
        "vnetEncryptionSupported": Versions("2020-11-01"),
        "allowPort25Out": Versions("2021-08-01"),
        "disableTcpStateTracking": Versions("2022-05-01"),
        "auxiliaryMode": Versions("2021-08-01"),
        "auxiliarySku": Versions("2022-11-01"),
        "defaultOutboundConnectivityEnabled": Versions("2024-03-01"),
    }
    references = {"networkSecurityGroup": "networkSecurityGroups"}
    in_use_code = "NicInUse"
    create, delete = None, Timing(11, 10)
    sometimes_asynchronous = True

    def prepare(self, write: Write, resource: Resource) -> None:
        configurations = write.world.children(resource, "ipConfigurations")
        if not configurations:
            raise invalid(
                "NetworkInterfaceMustHaveAtLeastOneIpConfiguration", f"{resource.id} has no IP configuration."
            )
        resource.properties["dnsSettings"] = {
            "dnsServers": resource.at("properties.dnsSettings.dnsServers") or [],
            "appliedDnsServers": [],
            "internalDomainNameSuffix": "simulated.xx.internal.cloudapp.net",
        } | resource.properties.get("dnsSettings", {})

    def check(self, write: Write, head: Resource) -> None:
        if sum(each.properties["primary"] for each in write.world.children(head, "ipConfigurations")) != 1:
            raise invalid(
                "NicMustHaveOnePrimaryIpConfiguration", f"{head.id} needs exactly one primary IP configuration."
            )

    def check_delete(self, world: World, resource: Resource) -> None:
        for endpoint in world.users(resource, "privateEndpoints"):
            raise invalid("NicInUseWithPrivateEndpoint", f"{resource.id} is in use by private endpoint {endpoint.id}.")
        super().check_delete(world, resource)
        if (left := resource.hidden.get("reservedUntil", 0) - time.time()) > 0:
            message = f"Nic(s) in request is reserved for another Virtual Machine for {RESERVED_SECONDS} seconds."
            raise invalid("NicReservedForAnotherVm", f"{message} Please retry after {math.ceil(left)} seconds.")

    def show(self, world: World, resource: Resource, body: Json, version: str) -> None:
        properties = body["properties"]
        if version >= "2021-02-01":
            body["kind"] = "Regular"
        for endpoint in world.users(resource, "privateEndpoints"):
            properties |= {"privateEndpoint": reference(endpoint), "macAddress": ""}
        for machine in world.users(resource, "virtualMachines"):
            address = "-".join(f"{byte:02X}" for byte in (resource.serial % 2**24).to_bytes(3))
            properties |= {"virtualMachine": reference(machine), "primary": True, "macAddress": f"00-0D-3A-{address}"}


def reserve(world: World, interface: Resource, machine: Resource) -> None:
    """Hold a NIC for a VM that could not be created."""
    seconds = world.profile(interface.subscription).scaled(RESERVED_SECONDS)
    interface.hidden |= {"reservedUntil": time.time() + seconds, "reservedFor": machine.key}
    world.changed(interface)
