from trueup.clouds.azure.kind import FirstOf, Kind, Link, Links, OneOrMany
from trueup.model.resource import Traits

CIDRS = OneOrMany("properties.addressPrefix", "properties.addressPrefixes")

SUBNET = Kind(
    name="subnet",
    type="Microsoft.Network/virtualNetworks/subnets",
    traits=Traits(taggable=False, detachable=frozenset({"securityGroup", "routeTable", "natGateway"})),
    fields={
        "cidrs": CIDRS,
        "securityGroup": Link("properties.networkSecurityGroup"),
        "routeTable": Link("properties.routeTable"),
        "natGateway": Link("properties.natGateway"),
    },
    outputs={
        "cidr": FirstOf((CIDRS,)),
        "securityGroup": Link("properties.networkSecurityGroup"),
        "routeTable": Link("properties.routeTable"),
    },
    users=(Links("properties.ipConfigurations"), Links("properties.privateEndpoints")),
)
