"""Security rules, and the two that CAPZ adds for the control plane."""

from trueup.clouds.azure import defaults
from trueup.clouds.azure.capz import api
from trueup.clouds.azure.capz.draft import Draft
from trueup.manifest.cluster_api import stated
from trueup.model.base import Json
from trueup.model.errors import FieldPath

_ANYWHERE = {"*", "internet", "0.0.0.0/0", "::/0"}


def convert_rules(draft: Draft, rules: list[api.SecurityRule], ours: FieldPath, theirs: FieldPath) -> list[Json]:
    converted = []
    for index, rule in enumerate(rules):
        if rule.source and rule.sources:
            draft.refuse((*theirs, index, "sources"), "cannot stand beside source. Use one of the two")
        sources = "sources" if rule.sources else "source"
        draft.trace((*ours, index), (*theirs, index), sources=sources, destinations="destination")
        converted.append(_converted(rule))
    return converted


def _converted(rule: api.SecurityRule) -> Json:
    return stated(
        name=rule.name,
        priority=rule.priority,
        direction=rule.direction,
        action=rule.action,
        protocol=rule.protocol,
        sources=rule.sources or [rule.source or "*"],
        sourcePorts=[rule.source_ports],
        destinations=[rule.destination],
        destinationPorts=[rule.destination_ports],
        description=rule.description,
    )


def _default(name: str, priority: int, port: int) -> Json:
    rule = {"name": name, "priority": priority, "protocol": "Tcp", "destinationPorts": port}
    return _converted(api.SecurityRule.model_validate(rule | {"description": defaults.RULE_DESCRIPTIONS[name]}))


def add_control_plane_rules(draft: Draft, subnet: api.Subnet, rules: list[Json], *, alone: bool) -> Json:
    """Changes the control plane's rules in place, and gives the part of the spec that says the rest.

    CAPZ adds each of its two unless a rule is for exactly that port. Where trueup's own settings give the same rule
    they stand for it, so that it is not written to a subnet that turns out to be someone else's.
    """
    ssh = _default(defaults.SSH_RULE, defaults.SSH_PRIORITY, 22)
    api_rule = _default(defaults.API_RULE, defaults.API_PRIORITY, draft.backend_port)
    # A running cluster's list is complete. Older releases added neither rule beside the user's own.
    complete = draft.source.exported and bool(rules) and bool(subnet.id)
    for rule in () if complete else (ssh, api_rule):
        if all(other["destinationPorts"] != rule["destinationPorts"] for other in rules):
            rules.append(rule)
    if exposed := next((rule["name"] for rule in rules if _opens_ssh(rule)), None):
        draft.warnings.append(
            f"CAPZ opens SSH to the Internet, and so does this manifest: rule {exposed} admits anyone to port 22 of "
            "the control plane. Give that rule a narrower source, or run `trueup convert` and edit sshSources"
        )
    # Only from the end, so that the user's own rules keep their places in messages.
    settings: Json = {"apiRule": False}
    if alone and not draft.network.extra_ports and rules[-1] == api_rule:
        rules.pop()
        settings["apiRule"] = None
    if alone and rules and rules[-1] == ssh:
        rules.pop()
        settings["sshSources"] = ["*"]
    return settings


def _opens_ssh(rule: Json) -> bool:
    low, _, high = rule["destinationPorts"][0].partition("-")
    ssh = low == "*" or ((low + high).isdecimal() and len(low + high) <= 10 and int(low or 0) <= 22 <= int(high or low))
    admits = (rule["direction"].lower(), rule["action"].lower()) == ("inbound", "allow")
    anyone = not _ANYWHERE.isdisjoint(map(str.lower, rule["sources"]))
    return ssh and admits and anyone and rule["protocol"].lower() in ("tcp", "*")
