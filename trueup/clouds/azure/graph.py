"""An Azure cluster's resources. An edge is a reference from one resource's fields to another."""

from collections.abc import Set

from trueup.clouds.azure import defaults
from trueup.clouds.azure.builder import Builder
from trueup.clouds.azure.parts.api_server import add_api_server
from trueup.clouds.azure.parts.network import add_subnet, add_vnet
from trueup.clouds.azure.parts.security import add_cluster_rules, add_witnesses
from trueup.clouds.azure.schema import AzureCluster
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
        "resourceGroupId": group.id,
        "vnetId": vnet.id,
        "subnetIds": {placed.subnet.name: placed.subnet.id for placed in subnets},
        "egressIPs": [ip.ref("address") for ip in build.of_kind("publicIP")],
    }
    return Graph(build.ordered(), outputs, warnings)
