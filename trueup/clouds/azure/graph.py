"""An Azure cluster's resources. An edge is a reference from one resource's fields to another."""

from collections.abc import Set

from trueup.clouds.azure import defaults
from trueup.clouds.azure.builder import Builder
from trueup.clouds.azure.parts.api_server import add_api_server
from trueup.clouds.azure.parts.network import Placed, add_subnet, add_vnet
from trueup.clouds.azure.parts.security import add_cluster_rules, add_witnesses
from trueup.clouds.azure.schema import AzureCluster
from trueup.model.base import Json
from trueup.model.resource import Graph


def graph(cluster: AzureCluster, external: Set[str] | None) -> Graph:
    build = Builder(cluster, external)
    group = build.add(cluster.spec.resource_group, cluster.group_id, {})
    vnet = add_vnet(build)
    subnets = [add_subnet(build, vnet, subnet) for subnet in defaults.subnets(cluster)]
    api_server = add_api_server(build)
    warnings = add_cluster_rules(build, subnets)
    add_witnesses(subnets)
    outputs = {
        **api_server,
        **{name: value for name, value in cluster.scope().items() if name != "resourceGroup"},
        "resourceGroupId": group.id,
        "vnetId": vnet.id,
        "subnetIds": {placed.subnet.name: placed.subnet.id for placed in subnets},
        "roles": {role: _role(role, subnets) for role in ("control-plane", "node")},
        "egressIPs": [ip.ref("address") for ip in build.of_kind("publicIP")],
    }
    return Graph(build.ordered(), outputs, warnings)


def _role(role: str, subnets: list[Placed]) -> Json:
    """Where a role's machines go. The security group and route table are its first subnet's, as Azure has them."""
    own = [placed.subnet for placed in subnets if placed.role in (role, "cluster")]
    attached = {f"{path}Id": subnet.ref(path) for subnet in own[:1] for path in ("securityGroup", "routeTable")}
    return {"subnetIds": [subnet.id for subnet in own], **attached}
