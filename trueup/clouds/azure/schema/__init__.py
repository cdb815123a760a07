"""`kind: AzureCluster`, as users write it. What they leave out is filled in by `defaults.py`."""

from trueup.clouds.azure.schema.addresses import NatGateway, PublicIP
from trueup.clouds.azure.schema.cluster import AzureCluster, AzureSpec
from trueup.clouds.azure.schema.network import RouteTable, Rule, SecurityGroup, Subnet
from trueup.clouds.azure.schema.resource import AzureResource

__all__ = [
    "AzureCluster",
    "AzureResource",
    "AzureSpec",
    "NatGateway",
    "PublicIP",
    "RouteTable",
    "Rule",
    "SecurityGroup",
    "Subnet",
]
