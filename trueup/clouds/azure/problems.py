"""What is wrong between a manifest's fields. None of it needs the cloud."""

from collections.abc import Iterator
from ipaddress import ip_network

from trueup.clouds.azure import defaults
from trueup.clouds.azure.ids import ArmId
from trueup.clouds.azure.schema import AzureCluster, Subnet
from trueup.manifest.ranges import inside, overlaps
from trueup.manifest.schema import repeats
from trueup.model.errors import FieldPath, Problem


def problems(cluster: AzureCluster) -> Iterator[Problem]:
    yield from _places(cluster)
    yield from _ranges(cluster)
    names = [
        (_at(cluster, i, "name"), defaults.subnet_name(cluster, s)) for i, s in enumerate(defaults.subnets(cluster))
    ]
    yield from repeats(names, "another subnet is named {} too. Give each its own name")
    for index, subnet in enumerate(cluster.spec.subnets):
        yield from _entries(cluster, subnet, ("spec", "subnets", index))
    allowed = cluster.spec.api_server.allowed_sources or []
    if any(source[0].isalpha() and ":" not in source for source in allowed):
        message = "takes addresses and ranges, since Azure cannot add the cluster's own to a service tag"
        yield Problem(("spec", "apiServer", "allowedSources"), message)


def _at(cluster: AzureCluster, index: int, *rest: str | int) -> FieldPath:
    """A subnet's place in the manifest. One that is only a default has none."""
    return ("spec", "subnets", index, *rest) if index < len(cluster.spec.subnets) else ("spec", "subnets")


def _places(cluster: AzureCluster) -> Iterator[Problem]:
    spec, vnet = cluster.spec, defaults.vnet_id(cluster)
    for field, found in (("resourceGroup", cluster.group_id), ("vnet", vnet)):
        if found.subscription.lower() != spec.subscription_id:
            message = f"is not in the cluster's subscription, {spec.subscription_id}. Azure needs it to be"
            yield Problem(("spec", field, "resourceId"), message)
    if spec.vnet.resource_id and (spec.vnet.resource_group or vnet.group).lower() != vnet.group.lower():
        yield Problem(("spec", "vnet", "resourceGroup"), "differs from the group in resourceId. Remove it")
    for index, subnet in enumerate(spec.subnets):
        if subnet.resource_id and str(ArmId.parse(subnet.resource_id).top).lower() != str(vnet).lower():
            yield Problem(_at(cluster, index, "resourceId"), f"is not in the cluster's VNet, {vnet}")


def _ranges(cluster: AzureCluster) -> Iterator[Problem]:
    vnet = cluster.spec.vnet
    elsewhere = defaults.vnet_id(cluster).group.lower() != cluster.group_id.group.lower()
    theirs = bool(vnet.resource_id) or elsewhere or any(subnet.resource_id for subnet in cluster.spec.subnets)
    space = vnet.cidrs or ([] if theirs else [defaults.VNET_CIDR])
    yield from overlaps([(("spec", "vnet", "cidrs", i), cidr, "the VNet") for i, cidr in enumerate(vnet.cidrs)])
    if theirs and not cluster.spec.subnets:
        yield Problem(("spec", "subnets"), "is required when the VNet is someone else's. List them with their cidrs")
    taken = []
    for index, subnet in enumerate(defaults.subnets(cluster)):
        name = f"subnet {defaults.subnet_name(cluster, subnet)}"
        stated = [(_at(cluster, index, "cidrs", i), cidr, name) for i, cidr in enumerate(subnet.cidrs)]
        default = [(_at(cluster, index), defaults.ROLES[subnet.role].cidr, f"{name} (its default)")]
        taken += stated or ([] if theirs else default)
    for path, cidr, whose in taken:
        network = ip_network(cidr)
        if space and not inside(cidr, space):
            remedy = "Choose a range inside it, or widen spec.vnet.cidrs"
            yield Problem(path, f"{cidr} of {whose} is outside the VNet's {', '.join(space)}. {remedy}")
        elif network.prefixlen > 29 if network.version == 4 else network.prefixlen != 64:
            yield Problem(path, f"Azure takes an IPv4 subnet of /29 or larger, and an IPv6 one of /64, not {cidr}")
    yield from overlaps(taken)


def _entries(cluster: AzureCluster, subnet: Subnet, path: FieldPath) -> Iterator[Problem]:
    if subnet.security_group:
        rules = [((*path, "securityGroup", "rules", i), rule) for i, rule in enumerate(subnet.security_group.rules)]
        yield from repeats((((*at, "name"), rule.name) for at, rule in rules), "another rule is named {} too")
        own = {defaults.API_RULE: defaults.API_PRIORITY} if subnet.role != "node" else {}
        own |= {defaults.SSH_RULE: defaults.SSH_PRIORITY} if own and cluster.spec.ssh_sources else {}
        stated = {rule.name.lower() for _, rule in rules}
        holders = {(priority, "Inbound"): name for name, priority in own.items() if name not in stated}
        for at, rule in rules:
            if (holder := holders.setdefault((rule.priority, rule.direction), rule.name)) != rule.name:
                message = f"{rule.direction} rule {holder} has priority {rule.priority} too. Choose another"
                yield Problem((*at, "priority"), message)
    if subnet.route_table:
        routes = [((*path, "routeTable", "routes", i), route) for i, route in enumerate(subnet.route_table.routes)]
        yield from repeats((((*at, "name"), route.name) for at, route in routes), "another route is named {} too")
        yield from repeats((((*at, "cidr"), route.cidr) for at, route in routes), "another route is for {} too")
    if subnet.nat_gateway:
        ips = enumerate(subnet.nat_gateway.public_ips)
        names = [((*path, "natGateway", "publicIPs", i), ip.resource_id or ip.name or "the default") for i, ip in ips]
        yield from repeats(names, "another IP here has {} as its name too. Give each its own")
