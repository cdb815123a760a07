from trueup.clouds.azure.kind import At, Kind
from trueup.model.resource import Traits

VNET = Kind(
    name="vnet",
    type="Microsoft.Network/virtualNetworks",
    traits=Traits(container=True, ranges=frozenset({"cidrs"})),
    fields={"cidrs": At("properties.addressSpace.addressPrefixes")},
)
