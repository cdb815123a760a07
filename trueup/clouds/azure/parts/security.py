from collections import defaultdict
from typing import Any

from trueup.clouds.azure import defaults, witness
from trueup.clouds.azure.builder import Builder
from trueup.clouds.azure.parts.network import Placed, rule_entry
from trueup.clouds.azure.schema import Rule
from trueup.model.fields import Fields, is_entry


def add_cluster_rules(build: Builder, subnets: list[Placed]) -> list[str]:
    """Opens the API, and SSH if asked, on the control plane. Returns warnings."""
    rules = _rule(defaults.API_RULE, defaults.API_PRIORITY, defaults.API_BACKEND_PORT, _api_sources(build, subnets))
    if not build.spec.api_server.security_rule:
        rules = {}
    if build.spec.ssh_sources:
        rules |= _rule(defaults.SSH_RULE, defaults.SSH_PRIORITY, 22, build.spec.ssh_sources)
    warnings = []
    for placed in subnets:
        if placed.role == "node":
            continue
        group = placed.security_group
        if group and not build.is_theirs(group):
            stated = {path.lower() for path in group.fields}
            # A rule of the same name in the manifest takes the default's place.
            group.fields |= {path: rule for path, rule in rules.items() if path.lower() not in stated}
        elif build.spec.ssh_sources or build.spec.api_server.allowed_sources:
            warnings.append(
                f"{placed.subnet.label} has no security group of ours, so allowedSources and sshSources miss it"
            )
    for group in build.of_kind("securityGroup"):
        _refuse_clashes(build, group.name, group.fields)
    return warnings


def _rule(name: str, priority: int, port: int, sources: list[Any]) -> Fields:
    rule = Rule.model_validate({"name": name, "priority": priority, "destinationPorts": [port]})
    return {f"rules[{name}]": rule_entry(rule) | {"sources": sources, "description": defaults.RULE_DESCRIPTIONS[name]}}


def _api_sources(build: Builder, subnets: list[Placed]) -> list[Any]:
    allowed = build.spec.api_server.allowed_sources
    if not allowed or allowed in (["*"], ["0.0.0.0/0"]):
        return allowed or ["*"]
    # Nodes reach a public API from outside, by their egress addresses.
    ranges = [cidr for placed in subnets for cidr in placed.subnet.fields.get("cidrs", [])]
    ranges += [placed.subnet.ref("cidr") for placed in subnets if placed.external and not placed.subnet.fields]
    return [*allowed, *ranges, *(ip.ref("address") for ip in build.of_kind("publicIP"))]


def _refuse_clashes(build: Builder, group: str, fields: Fields) -> None:
    holders: dict[tuple[int, str], str] = {}
    for path, rule in fields.items():
        if is_entry(path) and (holder := holders.setdefault((rule["priority"], rule["direction"]), path)) != path:
            clash = f"{holder} and {path} of security group {group} both have priority {rule['priority']}"
            build.refuse(f"{clash}. Give one of them another", "subnets")


def add_witnesses(subnets: list[Placed]) -> None:
    vouched = defaultdict(list)
    groups = {placed.security_group.key: placed.security_group for placed in subnets if placed.security_group}
    for placed in subnets:
        if placed.security_group and not placed.external:
            vouched[placed.security_group.key].append(placed.subnet.id)
    for key, subnet_ids in vouched.items():
        groups[key].fields |= witness.tags_for(subnet_ids)
