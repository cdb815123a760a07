from trueup.clouds.azure.kind import Kind

BASTION = Kind(name="bastion", type="Microsoft.Network/bastionHosts")
