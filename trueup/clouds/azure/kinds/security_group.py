from trueup.clouds.azure.kind import At, Entries, Kind, Links, OneOrMany

RULES = Entries(
    "properties.securityRules",
    {
        "priority": At("properties.priority"),
        "direction": At("properties.direction"),
        "action": At("properties.access"),
        "protocol": At("properties.protocol"),
        "sources": OneOrMany("properties.sourceAddressPrefix", "properties.sourceAddressPrefixes"),
        "sourcePorts": OneOrMany("properties.sourcePortRange", "properties.sourcePortRanges"),
        "destinations": OneOrMany("properties.destinationAddressPrefix", "properties.destinationAddressPrefixes"),
        "destinationPorts": OneOrMany("properties.destinationPortRange", "properties.destinationPortRanges"),
        # Never in a manifest. Azure refuses them beside an address, so a repair has to clear them.
        "sourceGroups": At("properties.sourceApplicationSecurityGroups"),
        "destinationGroups": At("properties.destinationApplicationSecurityGroups"),
        "description": At("properties.description"),
    },
    controller=lambda name: name.lower().startswith("k8s-azure-lb"),
)

SECURITY_GROUP = Kind(
    name="securityGroup",
    type="Microsoft.Network/networkSecurityGroups",
    entries={"rules": RULES},
    users=(Links("properties.subnets"), Links("properties.networkInterfaces")),
)
