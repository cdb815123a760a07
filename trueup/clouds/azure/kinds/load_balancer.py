from trueup.clouds.azure.kind import At, Entries, Kind, Link, Links
from trueup.model.resource import Traits

FRONTENDS = Entries(
    "properties.frontendIPConfigurations",
    {
        "publicIP": Link("properties.publicIPAddress"),
        "subnet": Link("properties.subnet"),
        "allocation": At("properties.privateIPAllocationMethod"),
        "privateIP": At("properties.privateIPAddress"),
    },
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

LOAD_BALANCER = Kind(
    name="loadBalancer",
    type="Microsoft.Network/loadBalancers",
    traits=Traits(immutable=frozenset({"sku"})),
    fields={"sku": At("sku.name")},
    entries={
        "frontends": FRONTENDS,
        "pools": Entries("properties.backendAddressPools", {}),
        "probes": PROBES,
        "rules": RULES,
        "outboundRules": OUTBOUND_RULES,
    },
)
