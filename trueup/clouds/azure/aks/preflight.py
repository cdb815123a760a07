"""Finds what would make Azure refuse the plan of an AKS cluster, before its first write."""

from collections.abc import Iterator, Mapping, Sequence

from trueup.clouds.azure.aks import ranges
from trueup.clouds.azure.aks.identity import SYSTEM_ASSIGNED
from trueup.clouds.azure.aks.managed_cluster import MANAGED_CLUSTER
from trueup.clouds.azure.aks.network import preflight_way_out
from trueup.clouds.azure.aks.node_pool import NODE_POOL, pools_in
from trueup.clouds.azure.aks.schema import AksCluster
from trueup.clouds.azure.aks.versions import CLUSTER_VERSION, POOL_VERSION, skew_refusals
from trueup.clouds.azure.resources.network_preflight import preflight_network
from trueup.clouds.azure.resources.preflight import PreflightInput
from trueup.clouds.azure.resources.subnet import SUBNET
from trueup.clouds.azure.resources.vnet import VNET, preflight_regions
from trueup.clouds.protocol import Proposal
from trueup.model.resource import ClusterIdentity, Observed, Record, Resource


def preflight(
    owner: ClusterIdentity,
    proposal: Proposal[AksCluster],
    resources: Sequence[Resource],
    observed: Mapping[str, Observed],
    records: Mapping[str, Record],
) -> Iterator[str]:
    state = PreflightInput(resources, observed, records)
    (cluster,), vnets = state.of_kind(MANAGED_CLUSTER), state.of_kind(VNET)
    live = observed.get(cluster.key)
    yield from preflight_regions(state, vnets[0] if vnets else None, owner.scope["location"])
    if live and (version := cluster.fields.get("kubernetes.version")):
        pools = {pool["name"]: POOL_VERSION.get(pool) for pool in pools_in(live.body)}
        yield from skew_refusals(version, CLUSTER_VERSION.get(live.body), pools)
    if not vnets:
        return
    yield from preflight_network(state, vnets[0])
    used = {key for pool in state.of_kind(NODE_POOL) for key in pool.needs}
    subnets = [subnet for subnet in state.of_kind(SUBNET) if subnet.key in used]
    yield from preflight_way_out(state, cluster, subnets)
    # AKS itself refuses only an overlap with a subnet, so a running cluster may have one with the rest of a VNet.
    holders = state.of_kind(SUBNET) if live else [*vnets, *state.of_kind(SUBNET)]
    taken = [(cidr, each.label) for each in holders for cidr in _ranges_of(state, each)]
    yield from map(str, ranges.overlap_problems(cluster.fields, taken))
    if not live and cluster.fields["identity"] == SYSTEM_ASSIGNED:
        for subnet in (subnet for subnet in subnets if not state.owns(subnet.id)):
            remedy = "Leave spec.identity out, or give one that has its roles by its resourceId"
            yield f"{subnet.label} is not ours, and a system-assigned identity would get no role on it. {remedy}"


def _ranges_of(state: PreflightInput, resource: Resource) -> list[str]:
    planned = resource.fields.get("cidrs") if state.owns(resource.id) else None
    return list(planned or (resource.key in state.observed and state.observed[resource.key].fields["cidrs"]) or [])
