from trueup.clouds.azure.kind import Kind

PRIVATE_ENDPOINT = Kind(name="privateEndpoint", type="Microsoft.Network/privateEndpoints")
