"""Default names, ranges and rules: Cluster API Provider Azure's, except that SSH is closed.

Users' clusters depend on every value here, so none may change within `trueup/v1`.
"""

from dataclasses import dataclass

from trueup.clouds.azure.ids import ArmId
from trueup.clouds.azure.schema import AzureCluster, Subnet

VNET_CIDR = "10.0.0.0/8"
SSH_RULE, SSH_PRIORITY = "allow_ssh", 2200
API_RULE, API_PRIORITY = "allow_apiserver", 2201
RULE_DESCRIPTIONS = {SSH_RULE: "Allow SSH", API_RULE: "Allow K8s API Server"}
API_BACKEND_PORT = 6443
API_LB_RULE, API_PROBE, OUTBOUND_RULE = "LBRuleHTTPS", "HTTPSProbe", "OutboundNATAllProtocols"


@dataclass(frozen=True)
class Role:
    """What follows the cluster's name in each default name."""

    subnet: str
    cidr: str
    security_group: str
    route_table: str
    nat_gateway: str | None


ROLES = {
    "control-plane": Role("controlplane-subnet", "10.0.0.0/16", "controlplane-nsg", "node-routetable", None),
    "node": Role("node-subnet", "10.1.0.0/16", "node-nsg", "node-routetable", "node-natgw"),
    "cluster": Role("subnet", "10.0.0.0/16", "nsg", "routetable", "natgw"),
}


def subnets(cluster: AzureCluster) -> list[Subnet]:
    """Those listed, then one for each role that none of them fills."""
    listed = cluster.spec.subnets
    filled = {subnet.role for subnet in listed}
    missing = [] if "cluster" in filled else [role for role in ("control-plane", "node") if role not in filled]
    return [*listed, *(Subnet.model_validate({"role": role}) for role in missing)]


def subnet_name(cluster: AzureCluster, subnet: Subnet) -> str:
    if subnet.resource_id:
        return ArmId.parse(subnet.resource_id).name
    return subnet.name or f"{cluster.metadata.name}-{ROLES[subnet.role].subnet}"


def nat_gateway_name(cluster: AzureCluster, subnet: Subnet) -> str:
    return f"{cluster.metadata.name}-{ROLES[subnet.role].nat_gateway or 'controlplane-natgw'}"


def vnet_id(cluster: AzureCluster) -> ArmId:
    """As stated; else the VNet of a subnet that is given by id; else our own."""
    vnet, group = cluster.spec.vnet, cluster.group_id
    if vnet.resource_id:
        return ArmId.parse(vnet.resource_id)
    given = [ArmId.parse(subnet.resource_id).top for subnet in cluster.spec.subnets if subnet.resource_id]
    if given and not vnet.name:
        return given[0]
    name = vnet.name or f"{cluster.metadata.name}-vnet"
    return ArmId(group.subscription, vnet.resource_group or group.group, vnet.KIND.type, (name,))


def api_dns_label(cluster: AzureCluster, ip_name: str) -> str:
    return dns_label(cluster.metadata.name, cluster.spec.subscription_id, cluster.group_id.group, ip_name)


def dns_label(name: str, subscription: str, group: str, ip_name: str) -> str:
    """Unique to the subscription and group, since a label must be unique in its region."""
    digest = 0x811C9DC5  # FNV-1a, 32 bits
    for byte in f"{subscription}/{group}/{ip_name}".encode():
        digest = ((digest ^ byte) * 0x01000193) & 0xFFFFFFFF
    return f"{name if name[0].isalpha() else 'k' + name}-{digest:x}"
