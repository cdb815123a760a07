"""Runs each feature's preflight checks, which find what would make Azure refuse a plan before its first write."""

from collections.abc import Iterator, Mapping, Sequence

from trueup.clouds.azure.manifest.kubernetes_checks import preflight_endpoint, preflight_ranges
from trueup.clouds.azure.manifest.schema import AzureCluster
from trueup.clouds.azure.resources.load_balancer import preflight_load_balancers
from trueup.clouds.azure.resources.network_preflight import preflight_network
from trueup.clouds.azure.resources.preflight import PreflightInput
from trueup.clouds.azure.resources.vnet import VNET, preflight_regions
from trueup.clouds.protocol import Proposal
from trueup.model.resource import ClusterIdentity, Observed, Record, Resource


def preflight(
    owner: ClusterIdentity,
    proposal: Proposal[AzureCluster],
    resources: Sequence[Resource],
    observed: Mapping[str, Observed],
    records: Mapping[str, Record],
) -> Iterator[str]:
    state = PreflightInput(resources, observed, records)
    vnet = state.of_kind(VNET)[0]  # The cluster's own VNet is added to the graph before any other.
    yield from preflight_regions(state, vnet, owner.scope["location"])
    yield from preflight_network(state, vnet)
    yield from preflight_load_balancers(state)
    if kubernetes := proposal.manifest.spec.kubernetes:
        yield from preflight_ranges(state, kubernetes)
    if owner.kubernetes and owner.kubernetes.endpoint:
        yield from preflight_endpoint(state, owner.kubernetes.endpoint, proposal.earlier_outputs, proposal.outputs)
