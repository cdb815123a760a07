from trueup.clouds.azure.kind import At, EdgeZone, Kind
from trueup.model.resource import Traits

VNET = Kind(
    name="vnet",
    type="Microsoft.Network/virtualNetworks",
    traits=Traits(container=True, immutable=frozenset({"edgeZone"}), ranges=frozenset({"cidrs"})),
    fields={"cidrs": At("properties.addressSpace.addressPrefixes"), "edgeZone": EdgeZone()},
)
