"""Fields that a valid `OscCluster` may hold, and that change nothing in what trueup builds. Each gets a warning."""

from collections.abc import Iterator

from trueup.clouds.outscale.caposc.api import Network, Role, Rule
from trueup.model.errors import FieldPath, Problem

_Unused = Iterator[tuple[FieldPath, str]]
_BROUGHT = "what has a resourceId is never written"


def unused_fields(network: Network, subregions: list[str]) -> list[str]:
    """The subnets have their roles and subregions filled in by now."""
    found = [*_of_groups(network), *_of_routing(network), *_of_names(network, subregions)]
    return [str(Problem(("spec", "network", *path), f"is not used: {why}")) for path, why in found]


def _of_groups(network: Network) -> _Unused:
    for index, group in enumerate(network.security_groups):
        path = ("securityGroups", index)
        if group.resource_id and group.security_group_rules:
            yield (*path, "securityGroupRules"), f"{_BROUGHT}, so see that the group has these rules"
        elif not group.resource_id:
            if group.description:
                yield (*path, "description"), "a group's description holds the token that finds it after a lost reply"
            yield from _of_rules(group.security_group_rules, (*path, "securityGroupRules"))
    for index, more in enumerate(network.additional_security_rules):
        yield from _of_rules(more.rules, ("additionalSecurityRules", index, "rules"))


def _of_rules(rules: list[Rule], path: FieldPath) -> _Unused:
    for index, rule in enumerate(rules):
        if rule.ip_range and rule.ip_ranges and rule.ip_range not in rule.ip_ranges:
            yield (*path, index, "ipRange"), "ipRanges stands in its place"
        if rule.ip_protocol.lower() in ("icmp", "1") and rule.to_port_range not in (-1, rule.from_port_range):
            yield (*path, index, "toPortRange"), "the rule admits every ICMP code of its type"


def _of_routing(network: Network) -> _Unused:
    if network.use_existing.net:
        why = "with useExisting.net, no gateway or route table is made or linked"
        if network.route_tables:
            yield ("routeTables",), why
        if network.internet_service.name and not network.internet_service.resource_id:
            yield ("internetService",), why
        for index, nat in enumerate(network.nat_services):
            if not nat.resource_id:
                yield ("natServices", index), why
        if network.nat_service.model_fields_set and not network.nat_service.resource_id:
            yield ("natService",), why
    else:
        for index, table in enumerate(network.route_tables):
            if table.resource_id and table.routes:
                yield ("routeTables", index, "routes"), f"{_BROUGHT}, so see that the table has these routes"
    if network.nat_services and network.nat_service.resource_id:
        yield ("natService", "resourceId"), "natServices stands in its place"


def _of_names(network: Network, subregions: list[str]) -> _Unused:
    named: list[tuple[FieldPath, str, Role]] = [
        (("loadBalancer", "subnetname"), network.load_balancer.subnetname, "loadbalancer"),
        (("bastion", "subnetName"), network.bastion.subnet_name if network.bastion.enable else "", "bastion"),
    ]
    for path, name, role in named:
        fit = [subnet for subnet in network.subnets if role in subnet.roles]
        first = min(fit, key=lambda subnet: subnet.subregion_name not in subregions[:1], default=None)
        if name and (first is None or first.name != name):
            yield path, f"it goes in the first subnet with the role {role}, by preference in the first subregion"
