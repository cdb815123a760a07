"""Runs each feature's checks that involve more than one field. None of them needs the cloud."""

from collections.abc import Iterator

from trueup.clouds.azure.aks import ranges
from trueup.clouds.azure.aks.kind import TAG_PREFIX
from trueup.clouds.azure.aks.managed_cluster import MANAGED_CLUSTER
from trueup.clouds.azure.aks.network import validate_way_out
from trueup.clouds.azure.aks.node_pool_schema import validate_node_pools
from trueup.clouds.azure.aks.overrides import validate_overrides
from trueup.clouds.azure.aks.schema import AksCluster, AksSpec
from trueup.clouds.azure.aks.upgrades import validate_upgrades
from trueup.clouds.azure.aks.workload_identity import validate_workload_identities
from trueup.clouds.azure.resources.lenses import At
from trueup.clouds.azure.resources.peering import validate_peerings
from trueup.clouds.azure.resources.private_endpoint import validate_private_endpoints
from trueup.clouds.azure.resources.section import with_paths
from trueup.clouds.azure.resources.subnet import validate_subnet
from trueup.clouds.azure.resources.vnet import NetworkSpec, VNet, validate_network
from trueup.kubernetes.addons import addon_problems
from trueup.manifest.annotations import IdAnnotations
from trueup.manifest.schema import duplicates
from trueup.model.errors import Problem


def validate_cluster(cluster: AksCluster) -> Iterator[Problem]:
    spec = cluster.spec
    yield from validate_features(cluster)
    yield from ranges.validate_ranges(spec.kubernetes, spec.network.plugin, ranges.taken_by(cluster.network()))


def validate_features(cluster: AksCluster) -> Iterator[Problem]:
    """Yield all problems but those of the ranges, in which a running cluster may have what a new one is refused."""
    spec, network = cluster.spec, cluster.network()
    yield from _validate_own_network(spec, network) if network else _validate_managed_vnet(spec)
    yield from validate_way_out(spec.outbound, network)
    subnet_names = [network.subnet_name(subnet) for subnet in network.serving("node")] if network else []
    yield from validate_node_pools(spec.node_pools, subnet_names)
    yield from validate_upgrades(spec.upgrades, spec.node_pools)
    yield from validate_workload_identities(spec.workload_identities)
    yield from validate_overrides(spec.overrides, MANAGED_CLUSTER.reserved, ("spec", "overrides"))
    yield from duplicates(with_paths(spec.registries, "spec", "registries"), "{} is listed twice")
    yield from addon_problems(spec.kubernetes, [])
    yield from _validate_combinations(spec)
    for name in spec.tags:
        if name.lower().startswith((f"{TAG_PREFIX}trueup-", "aks-managed-")):
            yield Problem(("spec", "tags", name), "is a name that trueup or AKS keeps for itself. Choose another")
    if IdAnnotations(cluster.metadata):
        yield Problem(("metadata", "annotations"), "cannot give resource ids in an AksCluster. Use `resourceId` fields")


def _validate_own_network(spec: AksSpec, network: NetworkSpec) -> Iterator[Problem]:
    yield from validate_network(network)
    for path, subnet in network.subnets_with_paths:
        yield from validate_subnet(subnet, path)
    yield from validate_peerings(spec.peerings, network)
    yield from validate_private_endpoints(spec.private_endpoints, network, None)


def _validate_managed_vnet(spec: AksSpec) -> Iterator[Problem]:
    stated = {
        "vnet": spec.vnet.model_dump() != VNet().model_dump(),
        "subnets": spec.subnets,
        "peerings": spec.peerings,
        "privateEndpoints": spec.private_endpoints,
    }
    why = "cannot be given while network.managedVnet is true, since trueup never writes to a VNet that AKS makes"
    return (Problem(("spec", name), why) for name, value in stated.items() if value)


def _validate_combinations(spec: AksSpec) -> Iterator[Problem]:
    if spec.edge_zone:
        yield Problem(("spec", "edgeZone"), "is not supported for AKS")
    if (spec.workload_identity or spec.workload_identities) and not spec.oidc_issuer:
        yield Problem(("spec", "oidcIssuer"), "must be on for workload identity")
    if spec.api_server.zone_id and spec.identity.system_assigned:
        yield Problem(("spec", "identity"), "must be user-assigned, to have a role on apiServer.privateDnsZone in time")
    if spec.kubernetes.addons and spec.entra and not spec.entra.local_accounts:
        remedy = "Set spec.entra.localAccounts to true, or install them another way"
        yield Problem(("spec", "kubernetes", "addons"), f"are applied with the cluster's local administrator. {remedy}")
    if spec.network.chosen_dataplane == "cilium" and At("networkProfile.networkPolicy").get(spec.overrides) not in (
        None,
        "cilium",
    ):
        path = ("spec", "overrides", "networkProfile", "networkPolicy")
        yield Problem(path, "contradicts the dataplane Cilium. Set spec.network.dataplane to azure")
