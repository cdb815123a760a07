"""One module per kind of resource."""

from trueup.clouds.azure.kinds.bastion import BASTION
from trueup.clouds.azure.kinds.group import GROUP
from trueup.clouds.azure.kinds.load_balancer import LOAD_BALANCER
from trueup.clouds.azure.kinds.nat_gateway import NAT_GATEWAY
from trueup.clouds.azure.kinds.peering import PEERING
from trueup.clouds.azure.kinds.private_dns import DNS_LINK, DNS_RECORD, DNS_ZONE
from trueup.clouds.azure.kinds.private_endpoint import PRIVATE_ENDPOINT
from trueup.clouds.azure.kinds.public_ip import PUBLIC_IP
from trueup.clouds.azure.kinds.route_table import ROUTE_TABLE
from trueup.clouds.azure.kinds.security_group import SECURITY_GROUP
from trueup.clouds.azure.kinds.subnet import SUBNET
from trueup.clouds.azure.kinds.vnet import VNET
from trueup.clouds.azure.machines.kinds import MACHINE_KINDS

KINDS = {
    kind.name: kind
    for kind in (
        GROUP,
        VNET,
        SUBNET,
        SECURITY_GROUP,
        ROUTE_TABLE,
        PUBLIC_IP,
        NAT_GATEWAY,
        LOAD_BALANCER,
        PEERING,
        DNS_ZONE,
        DNS_LINK,
        DNS_RECORD,
        PRIVATE_ENDPOINT,
        BASTION,
        *MACHINE_KINDS.values(),
    )
}
BY_TYPE = {kind.type.lower(): kind for kind in KINDS.values()}
