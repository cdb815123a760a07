"""A manifest with its default names and ranges stated. They are read off its graph, so the two cannot disagree."""

from collections.abc import Iterator
from typing import Any, TypeVar

from trueup.clouds.azure import defaults
from trueup.clouds.azure.graph import graph
from trueup.clouds.azure.schema import AzureCluster, AzureResource, NatGateway, PublicIP, RouteTable, SecurityGroup
from trueup.clouds.azure.schema.addresses import ApiLoadBalancer, LoadBalancer
from trueup.clouds.azure.schema.network import Subnet
from trueup.model.fields import split, target
from trueup.model.resource import Resource

R = TypeVar("R", bound=AzureResource)


def explicit(cluster: AzureCluster) -> AzureCluster:
    return _Writer(cluster).run()


def _named(options: R, resource: Resource) -> R:
    if not options.resource_id:
        options.name = options.name or resource.name
    return options


def _entries(resource: Resource, wanted: str) -> Iterator[tuple[str, Any]]:
    for path, entry in resource.fields.items():
        collection, name = split(path)
        if collection == wanted:
            yield name, entry


class _Writer:
    def __init__(self, cluster: AzureCluster) -> None:
        self._graph = graph(cluster, None)
        self._by_key = {resource.key: resource for resource in self._graph.resources}
        self._by_id = {resource.id.lower(): resource for resource in self._graph.resources}
        self._cluster = cluster.model_copy(deep=True)
        self._spec = self._cluster.spec

    def run(self) -> AzureCluster:
        spec, outputs = self._spec, self._graph.outputs
        vnet = self._by_id[outputs["vnetId"].lower()]
        _named(spec.resource_group, self._by_id[outputs["resourceGroupId"].lower()])
        if not vnet.must_exist:
            _named(spec.vnet, vnet).cidrs = vnet.fields.get("cidrs", [])
        spec.subnets = defaults.subnets(self._cluster)
        for subnet in spec.subnets:
            found = outputs["subnetIds"][defaults.subnet_name(self._cluster, subnet)]
            self._subnet(subnet, self._by_id[found.lower()])
        if spec.api_server.enabled:
            self._api_server()
        return self._cluster

    def _referred(self, value: Any) -> Resource | None:
        return self._by_key[found[0]] if (found := target(value)) else None

    def _subnet(self, subnet: Subnet, resource: Resource) -> None:
        _named(subnet, resource).cidrs = resource.fields.get("cidrs", [])
        if not subnet.cidrs:
            return  # it must exist already, and someone else's subnet gets no defaults
        if group := self._referred(resource.fields.get("securityGroup")):
            subnet.security_group = _named(subnet.security_group or SecurityGroup(), group)
        if table := self._referred(resource.fields.get("routeTable")):
            subnet.route_table = _named(subnet.route_table or RouteTable(), table)
        if gateway := self._referred(resource.fields.get("natGateway")):
            options = subnet.nat_gateway = _named(subnet.nat_gateway or NatGateway(), gateway)
            ips = [ip for ip in map(self._referred, gateway.fields.get("publicIPs", [])) if ip]
            if options.public_ips or (len(ips) == 1 and ips[0].name == f"pip-{gateway.name}"):
                listed = zip(options.public_ips or [PublicIP()], ips, strict=True)
                options.public_ips = [_named(stated, ip) for stated, ip in listed]

    def _balancer(self, options: LoadBalancer, resource: Resource) -> None:
        _named(options, resource).backend_pool_name = next(_entries(resource, "pools"))[0]

    def _api_server(self) -> None:
        api = self._spec.api_server
        self._api_balancer(api.load_balancer, self._by_id[self._graph.outputs["loadBalancerIds"]["apiServer"].lower()])

    def _api_balancer(self, options: ApiLoadBalancer, resource: Resource) -> None:
        api = self._spec.api_server
        self._balancer(options, resource)
        options.frontend_name, frontend = next(_entries(resource, "frontends"))
        if ip := self._referred(frontend.get("publicIP")):
            _named(api.public_ip, ip).dns_label = ip.fields.get("dnsLabel")
