"""The kinds of resource that the simulator knows."""

from collections.abc import Iterator

from trueup.sim.azure.errors import ArmError
from trueup.sim.azure.kind import Kind
from trueup.sim.azure.kinds.bastion import Bastion
from trueup.sim.azure.kinds.disk import Disk
from trueup.sim.azure.kinds.group import Group, Lock
from trueup.sim.azure.kinds.load_balancer import LoadBalancer
from trueup.sim.azure.kinds.network_interface import NetworkInterface
from trueup.sim.azure.kinds.opaque import OPAQUE_TYPES, Opaque
from trueup.sim.azure.kinds.private_dns import RECORD_TYPES, Link, RecordSet, Zone
from trueup.sim.azure.kinds.private_endpoint import PrivateEndpoint, ZoneGroup
from trueup.sim.azure.kinds.public_ip import NatGateway, PublicIp
from trueup.sim.azure.kinds.route_table import RouteTable
from trueup.sim.azure.kinds.security_group import SecurityGroup
from trueup.sim.azure.kinds.virtual_machine import AvailabilitySet, VirtualMachine
from trueup.sim.azure.kinds.virtual_network import VirtualNetwork


def _with_parts(*kinds: Kind) -> Iterator[Kind]:
    for kind in kinds:
        yield kind
        yield from _with_parts(*kind.parts)


GROUP = Group()
MODELLED = {
    kind.type.lower(): kind
    for kind in _with_parts(
        GROUP,
        Lock(),
        VirtualNetwork(),
        SecurityGroup(),
        RouteTable(),
        PublicIp(),
        NatGateway(),
        LoadBalancer(),
        NetworkInterface(),
        Bastion(),
        PrivateEndpoint(),
        ZoneGroup(),
        Zone(),
        Link(),
        *(RecordSet(type) for type in RECORD_TYPES),
        VirtualMachine(),
        AvailabilitySet(),
        Disk(),
    )
}
_KNOWN = MODELLED | {type.lower(): Opaque(type) for type in OPAQUE_TYPES}
_MODELLED_NAMESPACES = {kind.namespace.lower() for kind in MODELLED.values()}


def named(type: str) -> Kind:
    """Any top-level type of another provider is stored as it comes. In a modelled provider, a typo is a 404."""
    if kind := _KNOWN.get(type.lower()):
        return kind
    namespace, _, rest = type.partition("/")
    if namespace.lower() in _MODELLED_NAMESPACES or "/" in rest or "." not in namespace:
        raise ArmError(404, "InvalidResourceType", f"The resource type '{rest}' could not be found in '{namespace}'.")
    return Opaque(type)
