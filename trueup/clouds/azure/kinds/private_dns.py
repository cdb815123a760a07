from trueup.clouds.azure.kind import Kind

DNS_ZONE = Kind(name="privateDnsZone", type="Microsoft.Network/privateDnsZones")
DNS_LINK = Kind(name="privateDnsLink", type="Microsoft.Network/privateDnsZones/virtualNetworkLinks")
