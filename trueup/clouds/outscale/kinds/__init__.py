"""One module per kind of resource."""

from trueup.clouds.outscale.kind import Kind
from trueup.clouds.outscale.kinds.internet_service import INTERNET_SERVICE
from trueup.clouds.outscale.kinds.keypair import KEYPAIR
from trueup.clouds.outscale.kinds.load_balancer import LOAD_BALANCER
from trueup.clouds.outscale.kinds.nat_service import NAT_SERVICE
from trueup.clouds.outscale.kinds.net import NET
from trueup.clouds.outscale.kinds.public_ip import PUBLIC_IP
from trueup.clouds.outscale.kinds.route_table import ROUTE_TABLE
from trueup.clouds.outscale.kinds.security_group import SECURITY_GROUP
from trueup.clouds.outscale.kinds.subnet import SUBNET
from trueup.clouds.outscale.kinds.vm import VM

__all__ = [
    "INTERNET_SERVICE",
    "KEYPAIR",
    "KINDS",
    "LOAD_BALANCER",
    "NAT_SERVICE",
    "NET",
    "PUBLIC_IP",
    "ROUTE_TABLE",
    "SECURITY_GROUP",
    "SUBNET",
    "VM",
]

KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (
        NET,
        INTERNET_SERVICE,
        ROUTE_TABLE,
        SUBNET,
        PUBLIC_IP,
        NAT_SERVICE,
        SECURITY_GROUP,
        LOAD_BALANCER,
        KEYPAIR,
        VM,
    )
}
