from trueup.clouds.azure.kind import Kind

PEERING = Kind(name="peering", type="Microsoft.Network/virtualNetworks/virtualNetworkPeerings")
