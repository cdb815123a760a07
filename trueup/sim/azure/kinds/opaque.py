"""Kinds that are not modelled, such as a stranger's storage account or firewall."""

import re
from collections.abc import Iterator
from typing import Any

from trueup.sim.azure.kind import Unversioned, Write
from trueup.sim.azure.resource import Resource

_NETWORK = """
applicationGateways applicationSecurityGroups azureFirewalls ddosProtectionPlans dnsZones firewallPolicies
localNetworkGateways networkWatchers privateLinkServices publicIPPrefixes serviceEndpointPolicies virtualNetworkGateways
"""
_COMPUTE = "diskAccesses diskEncryptionSets galleries images proximityPlacementGroups snapshots virtualMachineScaleSets"
OPAQUE_TYPES = [
    *(f"Microsoft.Network/{collection}" for collection in _NETWORK.split()),
    *(f"Microsoft.Compute/{collection}" for collection in _COMPUTE.split()),
]


class Opaque(Unversioned):
    """Stored as sent, at once. It holds every resource that its body names by `id`."""

    names = re.compile(r"[^<>%&:\\?/]{1,260}")
    create = delete = None

    def __init__(self, type: str) -> None:
        self.type = type
        super().__init__()

    def prepare(self, write: Write, resource: Resource) -> None:
        named = (id.lower() for id in _ids(resource.properties))
        write.world.link(resource, [key for key in named if key in write.world.resources and key != resource.key])

    def holder_id(self, resource: Resource, used: Resource) -> str:
        for member, entries in resource.properties.items():
            for entry in entries if isinstance(entries, list) else []:
                if isinstance(entry, dict) and "name" in entry and used.key in map(str.lower, _ids(entry)):
                    return f"{resource.id}/{member}/{entry['name']}"
        return resource.id


def _ids(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(value.get("id"), str):
            yield value["id"]
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _ids(each)
