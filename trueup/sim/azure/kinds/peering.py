"""Peerings. Each half is a part of its own VNet, and takes its state from the other half."""

import uuid

from trueup.sim.azure.errors import invalid
from trueup.sim.azure.kind import Part, Timing, Versions, Write, reference
from trueup.sim.azure.kinds.addresses import first_overlap, network_ranges
from trueup.sim.azure.resource import Resource
from trueup.sim.azure.world import World
from trueup.sim.cloud import Json

# Only these api-versions were recorded with an empty list of IPAM allocations.
IPAM_VERSIONS = Versions("2023-11-01", "2024-03-01")
_REMOTE = "properties.remoteVirtualNetwork.id"


class Peering(Part):
    type = "Microsoft.Network/virtualNetworks/virtualNetworkPeerings"
    model = "network.VirtualNetworkPeering"
    listed = True
    limit, limit_code = 500, "VnetPeeringCountLimitReached"
    defaults = {
        "allowVirtualNetworkAccess": True,
        "allowForwardedTraffic": False,
        "allowGatewayTransit": False,
        "useRemoteGateways": False,
        "doNotVerifyRemoteGateways": False,
        "peerCompleteVnets": True,
    }
    versions = {
        "peeringSyncLevel": Versions("2021-02-01"),
        "remoteVirtualNetworkAddressSpace": Versions("2021-02-01"),
        "peerCompleteVnets": Versions("2023-06-01"),
    }
    required = ("remoteVirtualNetwork.id",)
    holds_what_it_uses = False
    create, delete = Timing(7, 10), Timing(11, 10)

    def kept_when_omitted(self, write: Write) -> bool:
        return True

    def prepare(self, write: Write, resource: Resource) -> None:
        world, properties = write.world, resource.properties
        local, remote_id = world[resource.parent], resource.at(_REMOTE)
        before = write.before.get(resource.key)
        if before and before.at(_REMOTE).lower() != remote_id.lower():
            raise invalid(
                "ChangingRemoteVirtualNetworkNotAllowed", f"The remote network of {resource.id} cannot change."
            )
        if before and before.properties["peeringState"] == "Disconnected":
            if write.staged[0] is resource:
                raise invalid("PeeringIsDisconnected", f"{resource.id} is Disconnected. Delete it and create it again.")
            resource.body = before.body
            return
        remote = world.get(remote_id)
        if remote is None or remote.kind is not local.kind:
            raise invalid(
                "InvalidResourceReference", f"Resource {remote_id} referenced by {resource.id} was not found."
            )
        if remote is local:
            raise invalid("VnetCannotBePeeredWithItself", f"{resource.id} refers to its own virtual network.")
        if (state := world.state(remote)) != "Succeeded":
            message = f"Cannot proceed with operation because resource {remote.id} used by resource {resource.id}"
            raise invalid("ReferencedResourceNotProvisioned", f"{message} is not in Succeeded state. It is {state}.")
        other = _other_half(world, resource)
        if other and other.properties["peeringState"] == "Disconnected":
            message = f"Peering {resource.id} cannot be created or updated because remote peering {other.id}"
            raise invalid("RemotePeeringIsDisconnected", f"{message} is Disconnected. Delete that one first.")
        if (
            properties["useRemoteGateways"]
            and not properties["doNotVerifyRemoteGateways"]
            and not _gateways(world, remote)
        ):
            raise invalid(
                "RemoteVnetHasNoGateways", f"{resource.id} cannot use the gateways of {remote.id}: it has none."
            )
        guids = (uuid.UUID(network.properties["resourceGuid"]).int for network in (local, remote))
        properties |= {
            "remoteVirtualNetwork": reference(remote),
            "resourceGuid": str(uuid.UUID(int=next(guids) ^ next(guids))),
            "peeringState": "Connected" if other else "Initiated",
            "remoteAddressSpace": {"addressPrefixes": remote.at("properties.addressSpace.addressPrefixes")},
            "routeServiceVips": {},
        }
        world.link(resource, [remote.key])

    def settle(self, world: World, resource: Resource) -> None:
        other = _other_half(world, resource)
        if other and other.properties["peeringState"] == "Initiated":
            other.properties["peeringState"] = "Connected"
            world.touch(other)

    def removed(self, world: World, resource: Resource) -> None:
        if other := _other_half(world, resource):
            other.properties["peeringState"] = "Disconnected"
            world.touch(other)

    def show(self, world: World, resource: Resource, body: Json, version: str) -> None:
        properties, remote = body["properties"], world.get(resource.at(_REMOTE))
        known = properties["remoteAddressSpace"]["addressPrefixes"]
        actual = remote.at("properties.addressSpace.addressPrefixes") if remote else known
        in_sync = "FullyInSync" if known == actual else "LocalNotInSync"
        properties["peeringSyncLevel"] = in_sync if properties["peeringState"] == "Connected" else "RemoteNotInSync"
        ipam: Json = {"ipamPoolPrefixAllocations": []} if IPAM_VERSIONS.first <= version < IPAM_VERSIONS.end else {}
        properties["remoteAddressSpace"] = {"addressPrefixes": known} | ipam
        properties["remoteVirtualNetworkAddressSpace"] = {"addressPrefixes": actual} | ipam
        if remote and properties["useRemoteGateways"]:
            properties["remoteGateways"] = [reference(gateway) for gateway in _gateways(world, remote)]


def check_peers(world: World, network: Resource) -> None:
    """A VNet and all that it is peered with must have distinct ranges."""
    peerings = world.children(network, "virtualNetworkPeerings")
    remotes = [world.get(each.at(_REMOTE)) for each in peerings if each.properties["peeringState"] != "Disconnected"]
    peers = [remote for remote in remotes if remote]
    if len(set(peers)) < len(peers):
        message = f"{network.id} has two peerings that reference the same remote virtual network."
        raise invalid("AnotherPeeringAlreadyReferencesRemoteVnet", message)
    for peer in peers:
        if first_overlap([*network_ranges(network), *network_ranges(peer)]):
            raise invalid("VnetAddressSpacesOverlap", f"The address spaces of {network.id} and {peer.id} overlap.")
    if overlap := first_overlap(each for peer in peers for each in network_ranges(peer)):
        message = f"{overlap[1]} overlaps with {overlap[0]} of a virtual network already peered with {network.id}."
        raise invalid("VnetAddressSpaceOverlapsWithAlreadyPeeredVnet", message)


def _other_half(world: World, peering: Resource) -> Resource | None:
    remote = world.get(peering.at(_REMOTE))
    halves = world.children(remote, "virtualNetworkPeerings") if remote else []
    return next((half for half in halves if half.at(_REMOTE).lower() == peering.parent), None)


def _gateways(world: World, network: Resource) -> list[Resource]:
    subnet = world.get(f"{network.id}/subnets/GatewaySubnet")
    return world.users(subnet, "virtualNetworkGateways") if subnet else []
