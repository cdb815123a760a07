from dataclasses import dataclass

from trueup.clouds.azure import defaults
from trueup.clouds.azure.builder import Builder
from trueup.clouds.azure.ids import ArmId
from trueup.clouds.azure.parts.addresses import add_nat_gateway
from trueup.clouds.azure.schema import NatGateway, RouteTable, Rule, SecurityGroup, Subnet
from trueup.model.base import Json
from trueup.model.resource import Resource


@dataclass
class Placed:
    """A subnet in the graph."""

    role: str
    subnet: Resource
    external: bool
    security_group: Resource | None


def add_vnet(build: Builder) -> Resource:
    options, found = build.spec.vnet, defaults.vnet_id(build.cluster)
    elsewhere = build.key(found.parent or found) != build.key(build.cluster.group_id)
    implied = not options.name and any(subnet.resource_id for subnet in build.spec.subnets)
    theirs = build.is_external(options, found) or elsewhere or implied
    cidrs = options.cidrs or (None if theirs else [defaults.VNET_CIDR])
    # Azure takes one write at a time on a VNet, its subnets and its peerings.
    return build.add(options, found, {"cidrs": cidrs}, must_exist=elsewhere or implied, lock=build.key(found))


def add_subnet(build: Builder, vnet: Resource, options: Subnet) -> Placed:
    role = defaults.ROLES[options.role]
    found = build.locate(options, defaults.subnet_name(build.cluster, options), ArmId.parse(vnet.id))
    external = build.is_external(options, found)
    cidrs = options.cidrs or None
    if not cidrs and not external:
        if not (vnet.must_exist or build.is_theirs(vnet)):
            cidrs = [role.cidr]
        elif build.observed:
            remedy = "List it with cidrs, since the default range is only for a VNet that the cluster owns"
            build.refuse(f"subnet {found.name} would be created in someone else's VNet. {remedy}", "subnets")

    security = options.security_group or (None if external else SecurityGroup())
    routes = options.route_table or (None if external else RouteTable())
    nat = options.nat_gateway or (None if external or not role.nat_gateway else NatGateway())
    attached = {}
    if security and security.enabled:
        attached["securityGroup"] = _add_security_group(build, security, f"{build.name}-{role.security_group}")
    if routes and routes.enabled:
        attached["routeTable"] = _add_route_table(build, routes, f"{build.name}-{role.route_table}")
    if nat and nat.enabled:
        attached["natGateway"] = add_nat_gateway(build, nat, defaults.nat_gateway_name(build.cluster, options))

    fields = {"cidrs": cidrs, **{path: resource.ref() for path, resource in attached.items()}}
    subnet = build.add(options, found, fields, lock=vnet.key, claims=[f"{vnet.key}@{cidr}" for cidr in cidrs or []])
    return Placed(options.role, subnet, external, attached.get("securityGroup"))


def rule_entry(rule: Rule) -> Json:
    return rule.model_dump(exclude={"name"}) | {"sourceGroups": None, "destinationGroups": None}


def _add_security_group(build: Builder, options: SecurityGroup, default_name: str) -> Resource:
    rules = {f"rules[{rule.name}]": rule_entry(rule) for rule in options.rules}
    return build.add(options, build.locate(options, default_name), rules, authoritative=options.authoritative)


def _add_route_table(build: Builder, options: RouteTable, default_name: str) -> Resource:
    routes = {f"routes[{route.name}]": route.model_dump(exclude={"name"}) for route in options.routes}
    return build.add(options, build.locate(options, default_name), routes)
