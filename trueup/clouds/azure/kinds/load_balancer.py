from trueup.clouds.azure.kind import At, Derived, EdgeZone, Entries, Kind, Link, Links
from trueup.model.base import Json
from trueup.model.resource import Traits

_SUBNET = Link("properties.subnet")
FRONTENDS = Entries(
    "properties.frontendIPConfigurations",
    {
        "publicIP": Link("properties.publicIPAddress"),
        "subnet": _SUBNET,
        "private": Derived(lambda frontend: bool(_SUBNET.get(frontend))),
        "zones": At("zones"),
        "allocation": At("properties.privateIPAllocationMethod"),
        "privateIP": At("properties.privateIPAddress"),
    },
    output="privateIP",
)
PROBES = Entries(
    "properties.probes",
    {
        "protocol": At("properties.protocol"),
        "port": At("properties.port"),
        "path": At("properties.requestPath"),
        "intervalSeconds": At("properties.intervalInSeconds"),
        "threshold": At("properties.probeThreshold"),
    },
)
RULES = Entries(
    "properties.loadBalancingRules",
    {
        "protocol": At("properties.protocol"),
        "frontend": Link("properties.frontendIPConfiguration"),
        "frontendPort": At("properties.frontendPort"),
        "pool": Link("properties.backendAddressPool"),
        "backendPort": At("properties.backendPort"),
        "probe": Link("properties.probe"),
        "idleTimeoutMinutes": At("properties.idleTimeoutInMinutes"),
        "floatingIP": At("properties.enableFloatingIP"),
        "disableOutboundSnat": At("properties.disableOutboundSnat"),
    },
)
OUTBOUND_RULES = Entries(
    "properties.outboundRules",
    {
        "protocol": At("properties.protocol"),
        "frontends": Links("properties.frontendIPConfigurations"),
        "pool": Link("properties.backendAddressPool"),
        "idleTimeoutMinutes": At("properties.idleTimeoutInMinutes"),
    },
)


def _private_frontends(body: Json) -> list[Json]:
    return [frontend for frontend in At(FRONTENDS.path).get(body) or [] if _SUBNET.get(frontend)]


LOAD_BALANCER = Kind(
    name="loadBalancer",
    type="Microsoft.Network/loadBalancers",
    traits=Traits(
        immutable=frozenset({"sku", "edgeZone", "frontends.private", "frontends.zones"}),
        defaulted=frozenset({"frontends.zones"}),
    ),
    fields={"sku": At("sku.name"), "edgeZone": EdgeZone()},
    zonal=_private_frontends,
    entries={
        "frontends": FRONTENDS,
        "pools": Entries("properties.backendAddressPools", {}),
        "probes": PROBES,
        "rules": RULES,
        "outboundRules": OUTBOUND_RULES,
    },
)
