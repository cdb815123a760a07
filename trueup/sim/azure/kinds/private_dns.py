"""Private DNS zones, their links to VNets, and their record sets. This provider has habits of its own."""

import base64
import re
from typing import ClassVar

from trueup.sim.azure.errors import ArmError, invalid
from trueup.sim.azure.kind import Kind, Timing, Versions, Write, etag_matches, guid_of
from trueup.sim.azure.kinds.addresses import is_address
from trueup.sim.azure.resource import Resource
from trueup.sim.azure.world import World
from trueup.sim.cloud import Json

ZONES = "Microsoft.Network/privateDnsZones"
RECORD_TYPES = {
    "A": "aRecords",
    "AAAA": "aaaaRecords",
    "CNAME": "cnameRecord",
    "MX": "mxRecords",
    "PTR": "ptrRecords",
    "SOA": "soaRecord",
    "SRV": "srvRecords",
    "TXT": "txtRecords",
}
_START_OF_AUTHORITY = {
    "email": "azureprivatedns-host.microsoft.com",
    "expireTime": 2419200,
    "host": "azureprivatedns.net",
    "minimumTtl": 10,
    "refreshTime": 3600,
    "retryTime": 300,
    "serialNumber": 1,
}


class DnsKind(Kind):
    is_global = True
    has_guid = False
    max_tags = 15
    patches_tags_only = False
    create: ClassVar[Timing | None] = Timing(35, 30)
    delete: ClassVar[Timing | None] = Timing(32, 30)
    created_status = updated_status = 202
    operations = ("privateDnsOperationStatuses", "privateDnsOperationResults")

    def id_for(self, parent_id: str, name: str) -> str:
        """It lower-cases the group's name and its own."""
        subscription, separator, rest = parent_id.partition("/resourceGroups/")
        group, slash, below = rest.partition("/")
        return super().id_for(f"{subscription}{separator}{group.lower()}{slash}{below}", name.lower())

    def etag(self, resource: Resource, revision: int) -> str | None:
        return guid_of(revision)

    def timing(self, write: Write, resource: Resource) -> Timing | None:
        return self.create

    def kept_tags(self, tags: dict[str, str]) -> dict[str, str]:
        """It reports success, and loses any key with a space, a colon or the like."""
        return {key: value for key, value in tags.items() if re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]*", key)}

    def accepted(self, body: Json) -> Json:
        return {} if self.create else body

    def busy(self, head: Resource) -> ArmError | None:
        return ArmError(409, "Conflict", f"Another operation is pending for requested object {head.id}.")

    def missing_parent(self, parent: Kind, id: str) -> ArmError:
        if parent.type != ZONES:
            return parent.missing(id)
        message = f"Can not perform requested operation on nested resource. Parent resource '{id}' not found."
        return ArmError(404, "ParentResourceNotFound", message)

    def precondition(self, write: Write, if_match: str | None, if_none_match: str | None, etag: str | None) -> None:
        """A zone or link accepts the request and fails its operation. A record set refuses at once."""
        if (if_match and not etag_matches(if_match, etag)) or (if_none_match == "*" and etag):
            write.failure = ArmError(412, "PreconditionFailed", "The resource exists already, or has another etag.")
            if self.create is None:
                raise write.failure


class Zone(DnsKind):
    type = ZONES
    model = "privatedns.PrivateZone"
    names = re.compile(r"(?=.{1,253}$)[A-Za-z0-9_-]{1,63}(\.[A-Za-z0-9_-]{1,63}){1,33}")
    limit = 1000
    defaults = {
        "maxNumberOfRecordSets": 25000,
        "maxNumberOfVirtualNetworkLinks": 1000,
        "maxNumberOfVirtualNetworkLinksWithRegistration": 100,
    }
    versions = {"internalId": Versions("2020-01-01")}

    def prepare(self, write: Write, resource: Resource) -> None:
        if resource.key not in write.before:
            kind = write.world.kind_named(f"{ZONES}/SOA")
            properties = {"fqdn": f"{resource.name}.", "ttl": 3600, "soaRecord": dict(_START_OF_AUTHORITY)}
            write.world.create(
                kind.id_for(resource.id, "@"), kind, resource.key, {"properties": kind.defaults | properties}
            )

    def check_delete(self, world: World, resource: Resource) -> None:
        for link in world.children(resource, "virtualNetworkLinks"):
            message = (
                f"Cannot delete resource while nested resources exist. Some nested resource IDs include: '{link.id}'."
            )
            raise ArmError(409, "CannotDeleteResource", message)

    def show(self, world: World, resource: Resource, body: Json, version: str) -> None:
        links = world.children(resource, "virtualNetworkLinks")
        body["properties"] |= {
            "internalId": base64.b64encode(f"ImmutableZoneIdentity;{guid_of(resource.serial)};0".encode()).decode(),
            "numberOfRecordSets": len(record_sets(world, resource)),
            "numberOfVirtualNetworkLinks": len(links),
            "numberOfVirtualNetworkLinksWithRegistration": sum(
                each.properties["registrationEnabled"] for each in links
            ),
        }


class Link(DnsKind):
    type = f"{ZONES}/virtualNetworkLinks"
    model = "privatedns.VirtualNetworkLink"
    limit = 1000
    required = ("virtualNetwork.id", "registrationEnabled")
    immutable = {"properties.virtualNetwork.id": "BadRequest"}
    versions = {"resolutionPolicy": Versions("2024-06-01")}
    holds_what_it_uses = False

    def etag(self, resource: Resource, revision: int) -> str | None:
        return f'"{guid_of(revision)}"'

    def missing(self, id: str) -> ArmError:
        return ArmError(404, "ResourceNotFound", f"The Resource '{id}' was not found.")

    def prepare(self, write: Write, resource: Resource) -> None:
        world, id = write.world, resource.properties["virtualNetwork"]["id"]
        network = world.get(id)
        if network is None or network.kind.collection != "virtualNetworks":
            raise invalid("BadRequest", f"Virtual network resource not found for '{id}'.")
        if world[resource.parent].name.startswith("privatelink."):
            resource.properties.setdefault("resolutionPolicy", "Default")
        for other in world.users(network, self.collection):
            both_register = other.properties["registrationEnabled"] and resource.properties["registrationEnabled"]
            if other is not resource and (other.parent == resource.parent or both_register):
                raise ArmError(409, "Conflict", f"Virtual network '{id}' is already linked by '{other.id}'.")
            if other is not resource and world[other.parent].name == world[resource.parent].name:
                raise invalid(
                    "BadRequest", "A virtual network cannot be linked to multiple zones with overlapping namespaces."
                )
        world.link(resource, [network.key])

    def show(self, world: World, resource: Resource, body: Json, version: str) -> None:
        body["properties"]["virtualNetworkLinkState"] = "Completed" if resource.state == "Succeeded" else "InProgress"


class RecordSet(DnsKind):
    model = "privatedns.RecordSet"
    names = re.compile(r"@|(\*|[A-Za-z0-9_-]{1,63})(\.[A-Za-z0-9_-]{1,63})*")
    tracked = has_state = False
    defaults = {"isAutoRegistered": False}
    required = ("ttl",)
    create = delete = None
    created_status, updated_status = 201, 200

    def __init__(self, record_type: str) -> None:
        self.type = f"{ZONES}/{record_type}"
        super().__init__()

    def prepare(self, write: Write, resource: Resource) -> None:
        properties, zone, own = resource.properties, write.world[resource.parent], RECORD_TYPES[self.collection]
        for member in RECORD_TYPES.values():
            if member != own and properties.pop(member, None):
                raise invalid("BadRequest", f"A record set of type {self.collection} cannot have {member}.")
        if own.endswith("s"):
            properties.setdefault(own, [])
        for member, address in (("aRecords", "ipv4Address"), ("aaaaRecords", "ipv6Address")):
            if not all(is_address(record.get(address, "")) for record in properties.get(member, [])):
                raise invalid("BadRequest", f"The {address} of a record in {resource.id} is invalid.")
        if "metadata" in properties:
            properties["metadata"] = self.kept_tags(properties["metadata"])
        types = {each.kind.collection for each in record_sets(write.world, zone) if each.name == resource.name}
        if "CNAME" in types and len(types) > 1:
            raise ArmError(409, "Conflict", f"A CNAME cannot share the name '{resource.name}' with another record set.")
        properties["fqdn"] = f"{zone.name}." if resource.name == "@" else f"{resource.name}.{zone.name}."

    def check_delete(self, world: World, resource: Resource) -> None:
        if self.collection == "SOA":
            raise invalid("BadRequest", "RecordSets of type 'SOA' with name '@' cannot be deleted.")


def record_sets(world: World, zone: Resource) -> list[Resource]:
    return [child for child in world.children(zone) if isinstance(child.kind, RecordSet)]
