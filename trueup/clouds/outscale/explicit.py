"""A manifest with its default names and ranges stated, and what `trueup init` prints."""

from typing import TypeVar

from trueup.clouds.outscale import defaults
from trueup.clouds.outscale.graph import graph
from trueup.clouds.outscale.schema import NatService, OutscaleCluster, OutscaleResource, PublicIP, RouteTable
from trueup.model.fields import target
from trueup.model.resource import Resource

R = TypeVar("R", bound=OutscaleResource)

STARTER = """\
spec:
  region: eu-west-2
  subregions: [eu-west-2a]  # each gets a public subnet, one for workers and one for the control plane
  # tags: {team: platform}
  # deletionProtection: true
  net:
    cidr: 10.0.0.0/16
  apiServer:
    type: public  # or private
    # allowedSources: [198.51.100.0/24]  # default: anywhere
"""


def _named(options: R, resource: Resource) -> R:
    if not resource.must_exist:
        options.name = resource.name
    return options


def explicit(cluster: OutscaleCluster) -> OutscaleCluster:
    """Read off the graph, so that the two cannot disagree."""
    built, cluster = graph(cluster, None), cluster.model_copy(deep=True)
    by_key, spec = {resource.key: resource for resource in built.resources}, cluster.spec

    def referred(value: object) -> Resource | None:
        return by_key[found[0]] if (found := target(value)) else None

    spec.subregions, spec.subnets = defaults.subregions(cluster), defaults.subnets(cluster)
    if (net := referred(built.outputs["netId"])) and not net.must_exist:
        spec.net = _named(spec.net, net)
        spec.net.cidr = net.fields["cidr"]
    for subnet in spec.subnets:
        placed = referred(built.outputs["subnetIds"][defaults.subnet_name(cluster, subnet)])
        assert placed
        subnet.name, subnet.cidr = placed.name, placed.fields.get("cidr")
        subnet.subregion = placed.fields.get("subregion")
        if table := referred(placed.fields.get("routeTable")):
            subnet.route_table = _named(subnet.route_table or RouteTable(), table)
        for nat in (r for r in built.resources if r.kind == NatService.KIND.name and r.parent == placed.key):
            subnet.nat_service = options = _named(subnet.nat_service or NatService(), nat)
            if address := referred(nat.fields.get("publicIP")):
                options.public_ip = _named(options.public_ip or PublicIP(), address)
    return cluster
