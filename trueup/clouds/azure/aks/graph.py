"""Turns an `AksCluster` into its graph of resources."""

from collections.abc import Set

from trueup.clouds.azure.aks import overrides, ranges
from trueup.clouds.azure.aks.api_server import api_server_fields
from trueup.clouds.azure.aks.entra import entra_fields
from trueup.clouds.azure.aks.identity import SYSTEM_ASSIGNED, add_network_roles, attach_registries
from trueup.clouds.azure.aks.managed_cluster import MANAGED_CLUSTER, MANAGED_VNET, add_managed_cluster
from trueup.clouds.azure.aks.network import add_way_out, admit_services
from trueup.clouds.azure.aks.node_pool import NODE_POOL
from trueup.clouds.azure.aks.node_pool_graph import add_node_pool, pool_fields
from trueup.clouds.azure.aks.node_pool_schema import NodePool
from trueup.clouds.azure.aks.schema import AksCluster, AksSpec
from trueup.clouds.azure.aks.upgrades import add_maintenance_windows
from trueup.clouds.azure.aks.workload_identity import add_workload_identity
from trueup.clouds.azure.resources.builder import Builder
from trueup.clouds.azure.resources.identity import add_identity
from trueup.clouds.azure.resources.peering import PEERING, add_peerings
from trueup.clouds.azure.resources.private_endpoint import add_private_endpoint
from trueup.clouds.azure.resources.role_assignment import PRIVATE_DNS_ZONE_CONTRIBUTOR, add_role_assignment
from trueup.clouds.azure.resources.subnet import GraphSubnet, Network, add_ownership_proofs
from trueup.clouds.azure.resources.vnet import NetworkSpec, add_network
from trueup.kubernetes.addons import resources_of
from trueup.manifest.cluster_api import non_empty
from trueup.model.fields import Fields, reference
from trueup.model.resource import Graph, Resource


def graph(cluster: AksCluster, external: Set[str] | None) -> Graph:
    """Return the cluster's resources, given the keys of those that are external, or None if that is not known yet."""
    build = _add_features(cluster, external)
    resources, kubernetes = build.in_dependency_order(), cluster.spec.kubernetes
    addons = resources_of(kubernetes, kubernetes.version or "", [], cluster.spec.reconcile.drift)
    (managed,) = build.of_kind(MANAGED_CLUSTER)
    for addon in addons:
        addon.parent, addon.needs = managed.key, [managed.key, *(pool.key for pool in build.of_kind(NODE_POOL))]
    return Graph([*resources, *addons], build.outputs, build.warnings)


def with_defaults(cluster: AksCluster) -> AksCluster:
    """Return a copy that states its default names and ranges. They are taken from its graph, so the two agree."""
    explicit = cluster.model_copy(deep=True)
    for section, values in _add_features(explicit, None).defaults:
        for name, value in values.items():
            setattr(section, name, value)
    return explicit


def _add_features(cluster: AksCluster, external: Set[str] | None) -> Builder:
    spec, build, network_spec = cluster.spec, Builder(cluster, external), cluster.network()
    group = build.add(build.locate(spec.resource_group, build.name), {})
    place = {"location": spec.location, "environment": spec.environment}
    build.outputs |= non_empty(subscriptionId=spec.subscription_id, **place, resourceGroupId=group.id)

    outbound_type = spec.outbound.chosen_type(network_spec)
    network = _add_network(build, spec, network_spec, outbound_type) if network_spec else None
    way_out, ips = add_way_out(build, spec.outbound, outbound_type, network)
    build.outputs["egressIPs"] = [reference(key, "address") for key in build.egress_ips]

    # System pools come first, so that one is there before another pool stops being one, and is upgraded first.
    pools = sorted(cluster.pools(), key=lambda pool: pool.mode != "system")
    build.record_defaults(spec, node_pools=spec.node_pools or pools)
    subnets = {pool.name: _subnet_of(pool, network) for pool in pools} if network else {}
    version = spec.kubernetes.version
    fields_by_pool = {
        pool.name: pool_fields(build, pool, version, subnets[pool.name].resource if network else None) for pool in pools
    }
    # Every subnet for nodes gets its role, so that moving a pool among them takes no role away and needs no consent.
    for_nodes = network.serving("node") if network else []
    used = [*ips, *(each for subnet in for_nodes for each in (subnet.resource, subnet.route_table) if each)]
    # AKS links a private API's DNS zone to the VNet.
    used += [network.vnet] if network and spec.api_server.type == "private" else []

    identity = None if spec.identity.system_assigned else add_identity(build, spec.identity)
    roles = _add_roles(build, spec, identity, used) if identity and not build.is_external(identity) else []
    fields = _cluster_fields(build, spec, network_spec) | way_out
    fields |= api_server_fields(build, spec.api_server, outbound_type, network)
    fields |= {
        "identity": identity.ref() if identity else SYSTEM_ASSIGNED,
        "vnet": network.vnet.ref() if network else MANAGED_VNET,
        "firstPool": {"aksName": pools[0].name_in_aks, **fields_by_pool[pools[0].name]},
    }
    # Nodes cannot start without a way out, which may lead through a peering to a firewall.
    needs = [*roles, *(each.key for each in [*used, *build.of_kind(PEERING)])]
    managed = add_managed_cluster(build, spec.managed_cluster, fields, needs)
    if identity is None:
        roles = add_network_roles(build, managed, (each for each in used if not build.is_external(each)))

    system_keys: list[str] = []
    upgrades_image = not spec.upgrades.leaves_images_to_aks
    for pool in pools:
        needs = roles if pool.mode == "system" else [*roles, *system_keys]
        added = add_node_pool(build, managed, pool, fields_by_pool[pool.name], needs, upgrades_image=upgrades_image)
        system_keys += [added.key] if pool.mode == "system" else []
    add_maintenance_windows(build, managed, spec.upgrades)
    attach_registries(build, managed, spec.registries)
    for options in spec.workload_identities:
        add_workload_identity(build, managed, options)
    return build


def _add_network(build: Builder, spec: AksSpec, network_spec: NetworkSpec, outbound_type: str) -> Network:
    network = add_network(build, network_spec, {"node", "cluster"} if outbound_type == "natGateway" else set())
    admit_services(build, network_spec, network, outbound_type)
    add_peerings(build, spec.peerings, network)
    for endpoint in spec.private_endpoints:
        add_private_endpoint(build, endpoint, network)
    add_ownership_proofs(build, network)
    build.outputs["subnetIds"] = {subnet.resource.name: subnet.resource.id for subnet in network.subnets}
    return network


def _subnet_of(pool: NodePool, network: Network) -> GraphSubnet:
    subnets = network.serving("node")
    return next((each for each in subnets if each.resource.name.lower() == (pool.subnet or "").lower()), subnets[0])


def _add_roles(build: Builder, spec: AksSpec, identity: Resource, used: list[Resource]) -> list[str]:
    keys = add_network_roles(build, identity, used)
    if zone_id := spec.api_server.zone_id:
        keys.append(add_role_assignment(build, identity, PRIVATE_DNS_ZONE_CONTRIBUTOR, zone_id).key)
    return keys


def _cluster_fields(build: Builder, spec: AksSpec, network_spec: NetworkSpec | None) -> Fields:
    """Return the fields of the managed cluster that refer to no other resource."""
    addresses = ranges.chosen_ranges(spec.kubernetes, spec.network.plugin, ranges.taken_by(network_spec))
    pods, services, dns = addresses.values()
    has_webhook = spec.oidc_issuer if spec.workload_identity is None else spec.workload_identity
    build.record_defaults(spec.kubernetes, pod_cidrs=pods or [], service_cidrs=services, dns_service_ip=dns)
    build.record_defaults(spec.network, dataplane=spec.network.chosen_dataplane)
    build.record_defaults(spec, workload_identity=has_webhook)
    return {
        "kubernetes.version": spec.kubernetes.version,
        "tier": spec.tier,
        "network.plugin": spec.network.plugin,
        "network.dataplane": spec.network.chosen_dataplane,
        **addresses,
        **entra_fields(spec.entra),
        "oidcIssuer": "on" if spec.oidc_issuer else "off",
        "workloadIdentity": has_webhook,
        "upgrades.channel": spec.upgrades.channel,
        "upgrades.nodeOsChannel": spec.upgrades.node_os_channel,
        **overrides.as_fields(spec.overrides),
    }
