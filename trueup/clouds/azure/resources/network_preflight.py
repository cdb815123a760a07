"""Runs the preflight checks of the network features that every kind of Azure cluster has."""

from collections.abc import Iterator

from trueup.clouds.azure.resources.nat_gateway import preflight_nat_gateways
from trueup.clouds.azure.resources.peering import preflight_peerings
from trueup.clouds.azure.resources.preflight import PreflightInput
from trueup.clouds.azure.resources.security_group import preflight_security_groups
from trueup.clouds.azure.resources.subnet import preflight_subnets
from trueup.clouds.azure.resources.vnet import preflight_vnet
from trueup.model.resource import Resource


def preflight_network(state: PreflightInput, vnet: Resource) -> Iterator[str]:
    yield from preflight_security_groups(state)
    yield from preflight_nat_gateways(state)
    yield from preflight_subnets(state)
    yield from preflight_peerings(state, vnet)
    yield from preflight_vnet(state, vnet)
