"""Subnets, and the NAT services and route tables that CAPOSC lists beside them."""

from ipaddress import IPv4Network
from itertools import islice, product

from trueup.clouds.outscale import defaults
from trueup.clouds.outscale.caposc.api import NatService, Role, RouteTable, Subnet
from trueup.clouds.outscale.caposc.draft import Draft, identity, stated
from trueup.model.base import Json
from trueup.model.errors import FieldPath

_PUBLIC: list[Role] = ["loadbalancer", "bastion", "nat"]
_TIERS: list[list[Role]] = [_PUBLIC, ["worker"], ["controlplane"]]
_BY_NAME: dict[str, list[Role]] = {"kcp": ["controlplane"], "kw": ["worker"], "public": _PUBLIC}
_ROLES = {theirs: ours for ours, theirs in defaults.ROLE_SPELLINGS.items()}


def add_subnets(draft: Draft, subregions: list[str]) -> None:
    network, converted = draft.network, []
    subnets = network.subnets or _defaults(draft, subregions)
    for index, subnet in enumerate(subnets):
        subnet.roles = _roles(draft, subnet)
        if network.use_existing.net and not subnet.resource_id:
            draft.refuse(("subnets", index, "resourceId"), "is required, since useExisting.net is set")
        roles = [_ROLES.get(role, role) for role in subnet.roles]
        subregion = subnet.subregion_name or ("" if subnet.resource_id else subregions[0])
        converted.append(identity(subnet) | stated(roles=roles, cidr=subnet.ip_subnet_range, subregion=subregion))
        subnet.subregion_name = subnet.subregion_name or subregions[0]
        draft.came_from(("subnets", index), ("subnets", index), cidr="ipSubnetRange", subregion="subregionName")
    _name_twins(subnets, converted)
    draft.spec["subnets"] = converted
    draft.came_from(("subnets",), ("subnets",))
    pairs = list(zip(subnets, converted, strict=True))
    for path, nat in network.nats:
        if nat.resource_id or not network.use_existing.net:
            _add_nat(draft, pairs, path, nat)
    _add_tables(draft, pairs)


def _defaults(draft: Draft, subregions: list[str]) -> list[Subnet]:
    """Three /24s for each subregion, in the order of the list."""
    if draft.network.use_existing.net:
        draft.refuse(("subnets",), "is required, since useExisting.net is set")
        return []
    try:
        blocks = islice(IPv4Network(draft.network.net.ip_range or defaults.NET_CIDR).subnets(new_prefix=24), 2, None)
    except ValueError:
        return []  # the manifest's own checks say what is wrong with the range
    return [
        Subnet.model_validate({"roles": roles, "subregionName": subregion, "ipSubnetRange": str(block)})
        for (subregion, roles), block in zip(product(subregions, _TIERS), blocks, strict=False)
    ]


def _roles(draft: Draft, subnet: Subnet) -> list[Role]:
    """Older manifests have no roles: they refer to a subnet by its name, or the name says it."""
    network, name = draft.network, subnet.name
    by_name = next((roles for word, roles in _BY_NAME.items() if word in name), [])
    referring: dict[Role, list[str]] = {
        "controlplane": network.control_plane_subnets,
        "loadbalancer": [network.load_balancer.subnetname],
        "bastion": [network.bastion.subnet_name],
        "nat": [nat.subnetname for nat in [network.nat_service, *network.nat_services]],
    }
    roles = [*(subnet.roles or by_name), *(role for role, names in referring.items() if name and name in names)]
    if "internet" in network.disable:
        roles = [role for role in roles if role != "nat"]
    return list(dict.fromkeys(roles))


def _name_twins(subnets: list[Subnet], converted: list[Json]) -> None:
    """Unnamed subnets that would get one default name are told apart by their range or id."""

    def tier(subnet: Subnet) -> tuple[str, str]:
        public = any(role in (*_PUBLIC, "service") for role in subnet.roles)
        return "public" if public else min(subnet.roles, default="private"), subnet.subregion_name

    tiers = [tier(subnet) for subnet in subnets if not subnet.name]
    for subnet, entry in zip(subnets, converted, strict=True):
        if not subnet.name and tiers.count(tier(subnet)) > 1:
            entry["name"] = f"{tier(subnet)[0]}-{subnet.ip_subnet_range.replace('/', '-') or subnet.resource_id}"


def _add_nat(draft: Draft, pairs: list[tuple[Subnet, Json]], path: FieldPath, nat: NatService) -> None:
    for index, (subnet, entry) in enumerate(pairs):
        placed = subnet.name == nat.subnetname if nat.subnetname else nat.subregion_name in ("", subnet.subregion_name)
        if placed and "nat" in subnet.roles and "natService" not in entry:
            entry["natService"] = identity(nat) | stated(publicIP=draft.public_ip(nat.publicipname))
            draft.came_from(("subnets", index, "natService"), path)
            return
    draft.refuse(path, "has no subnet of its own with the role nat")


def _add_tables(draft: Draft, pairs: list[tuple[Subnet, Json]]) -> None:
    network = draft.network
    unused = set(range(len(network.route_tables)))
    for index, (subnet, entry) in enumerate(pairs):
        found = [(number, table) for number, table in enumerate(network.route_tables) if _serves(table, subnet)]
        if found:
            number, table = found[0]
            # trueup gives each subnet its own table, so one that several share becomes several.
            entry["routeTable"] = _table(table, named=number in unused or bool(table.resource_id))
            unused.discard(number)
            _check_targets(draft, pairs, subnet, number)
            draft.came_from(("subnets", index, "routeTable"), ("routeTables", number))
        elif network.route_tables:
            entry["routeTable"] = False
        elif "internet" in network.disable and not subnet.resource_id:
            entry["routeTable"] = {"defaultRoute": False}
    for number in sorted(unused):
        draft.refuse(("routeTables", number), "serves no subnet. Give it subnets, or a role")


def _check_targets(draft: Draft, pairs: list[tuple[Subnet, Json]], subnet: Subnet, table: int) -> None:
    """A route goes to the NAT service of its subnet's subregion, whichever one it names."""
    hosts = [(host.subregion_name, entry.get("natService", {})) for host, entry in pairs if "nat" in host.roles]
    if len(hosts) < 2:
        return
    _, nearest = min(hosts, key=lambda host: (host[0] != subnet.subregion_name, host[0]))
    for index, route in enumerate(draft.network.route_tables[table].routes):
        if route.target_type != "gateway" and route.target_name not in ("", nearest.get("name")):
            why = f"a subnet in {subnet.subregion_name} uses the nearest NAT service, which is another. Remove it"
            draft.refuse(("routeTables", table, "routes", index, "targetName"), f"cannot be honoured: {why}")


def _serves(table: RouteTable, subnet: Subnet) -> bool:
    if table.subnets:
        return subnet.name in table.subnets
    return table.role in subnet.roles and table.subregion_name in ("", subnet.subregion_name)


def _table(table: RouteTable, named: bool) -> Json:
    if table.resource_id:
        return identity(table)
    routes = [
        {"cidr": route.destination, "target": "internetService" if route.target_type == "gateway" else "natService"}
        for route in table.routes
    ]
    return (identity(table) if named else {}) | {"defaultRoute": False, "routes": routes}
