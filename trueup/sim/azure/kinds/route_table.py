"""Route tables and their routes."""

from trueup.sim.azure.errors import invalid
from trueup.sim.azure.kind import Kind, Part, Timing, Versions, Write
from trueup.sim.azure.kinds.addresses import is_address, parse_range
from trueup.sim.azure.kinds.security_group import SERVICE_TAG
from trueup.sim.azure.resource import Resource


class Route(Part):
    type = "Microsoft.Network/routeTables/routes"
    model = "network.Route"
    limit, limit_code = 400, "RouteCountLimitReached"
    defaults = {"hasBgpOverride": False}
    required = ("addressPrefix", "nextHopType")
    create, delete = Timing(2, 2), Timing(3, 2)

    def prepare(self, write: Write, resource: Resource) -> None:
        properties = resource.properties
        if not SERVICE_TAG.fullmatch(properties["addressPrefix"]):
            parse_range(properties["addressPrefix"])
        hop = properties.get("nextHopIpAddress", "")
        if properties["nextHopType"] != "VirtualAppliance":
            if hop:
                raise invalid("NextHopIpAddressNotAllowed", f"{resource.id} may have one only for a VirtualAppliance.")
        elif not is_address(hop):
            raise invalid("InvalidNextHopIpAddress", f"{resource.id} needs a valid next hop address, not '{hop}'.")


class RouteTable(Kind):
    type = "Microsoft.Network/routeTables"
    model = "network.RouteTable"
    parts = (Route(),)
    limit, limit_code = 200, "RouteTableCountLimitReached"
    defaults = {"disableBgpRoutePropagation": False, "disablePeeringRoute": "None"}
    versions = {"disablePeeringRoute": Versions("2025-01-01")}
    back_references = {"subnets": "subnets"}
    in_use_code = "InUseRouteTableCannotBeDeleted"
    create, delete = Timing(3, 2), Timing(3, 2)

    def check(self, write: Write, head: Resource) -> None:
        prefixes: dict[str, Resource] = {}
        for route in write.world.children(head, "routes"):
            other = prefixes.setdefault(route.properties["addressPrefix"].lower(), route)
            if other is not route:
                message = f"Route {route.name} conflicts with route {other.name}."
                raise invalid("RouteConflict", f"{message} Two routes cannot have the same AddressPrefix.")
