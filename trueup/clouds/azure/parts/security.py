from collections import defaultdict
from typing import Any

from trueup.clouds.azure import defaults, witness
from trueup.clouds.azure.builder import Builder
from trueup.clouds.azure.parts.network import Placed, rule_entry
from trueup.clouds.azure.schema import Rule
from trueup.model.fields import Fields, is_entry, reference


def add_cluster_rules(build: Builder, subnets: list[Placed]) -> None:
    """Opens the API, and SSH if asked, on the control plane."""
    api, rules = build.spec.api_server, {}
    if api.enabled and api.security_rule:
        ports = [api.backend_port, *(extra.port for extra in api.extra_ports)]
        rules[defaults.API_RULE] = _rules(defaults.API_RULE, defaults.API_PRIORITY, ports, _api_sources(build, subnets))
    if build.spec.ssh_sources:
        sources = _by_family(build.spec.ssh_sources)
        rules[defaults.SSH_RULE] = _rules(defaults.SSH_RULE, defaults.SSH_PRIORITY, [22], sources)
    for placed in subnets:
        if not placed.serves("control-plane"):
            continue
        group = placed.security_group
        if group and not build.is_theirs(group):
            stated = {path.lower() for path in group.fields}
            for name, entries in rules.items():
                # A rule of the same name in the manifest takes the default's place.
                if f"rules[{name}]" not in stated:
                    group.fields |= {path: rule for path, rule in entries.items() if path not in stated}
        elif build.spec.ssh_sources or api.allowed_sources:
            build.warn(f"{placed.subnet.label} has no security group of ours, so allowedSources and sshSources miss it")
    for group in build.of_kind("securityGroup"):
        _refuse_clashes(build, group.name, group.fields)


def _rules(name: str, priority: int, ports: list[int], sources: dict[str, list[Any]]) -> Fields:
    """One for each family of addresses, since Azure refuses a mix."""
    stated = {"name": name, "priority": priority, "destinationPorts": ports}
    entry = rule_entry(Rule.model_validate(stated)) | {"description": defaults.RULE_DESCRIPTIONS[name]}
    ipv6 = {"priority": priority + defaults.IPV6_PRIORITY_STEP, "sources": sources["IPv6"]}
    rules = {
        f"rules[{name}]": entry | {"sources": sources["IPv4"]},
        f"rules[{name}{defaults.IPV6_RULE_SUFFIX}]": entry | ipv6,
    }
    return {path: rule for path, rule in rules.items() if rule["sources"]}


def _by_family(sources: list[str]) -> dict[str, list[Any]]:
    return {"IPv4": [each for each in sources if ":" not in each], "IPv6": [each for each in sources if ":" in each]}


def _api_sources(build: Builder, subnets: list[Placed]) -> dict[str, list[Any]]:
    allowed = build.spec.api_server.allowed_sources
    if not allowed or allowed in (["*"], ["0.0.0.0/0"]):
        return _by_family(allowed or ["*"])
    machines = [placed.subnet for placed in subnets if placed.role != "other"]
    sources = _by_family([*allowed, *(cidr for subnet in machines for cidr in subnet.fields.get("cidrs", []))])
    sources["IPv4"] += [subnet.ref("cidr") for subnet in machines if "cidrs" not in subnet.fields]
    # Nodes reach a public API from outside, by their egress addresses.
    for key, version in build.egress.items():
        sources[version].append(reference(key, "address"))
    return sources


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
