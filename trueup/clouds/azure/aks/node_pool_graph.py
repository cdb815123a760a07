"""Turns a manifest's node pool into a resource of the cluster's graph."""

from collections.abc import Sequence

from trueup.clouds.azure.aks import overrides
from trueup.clouds.azure.aks.node_pool import DEFAULT_REPLICAS, NODE_POOL, SPOT_TAINT
from trueup.clouds.azure.aks.node_pool_schema import NodePool
from trueup.clouds.azure.resources.builder import Builder
from trueup.clouds.azure.resources.ids import ArmId
from trueup.clouds.azure.resources.section import AzureResource
from trueup.model.fields import Fields, tag
from trueup.model.pool import DisruptionRules
from trueup.model.resource import Resource


class _Options(AzureResource):
    """The options that a pool has as a resource."""

    KIND = NODE_POOL


def pool_fields(build: Builder, pool: NodePool, version: str | None, subnet: Resource | None) -> Fields:
    """Return the fields that the manifest sets. `subnet` is None in a VNet of AKS's own."""
    replicas = DEFAULT_REPLICAS if pool.replicas is None and not pool.autoscale else pool.replicas
    build.record_defaults(pool, replicas=replicas)
    fields = {
        "name": pool.name,
        "mode": pool.mode.capitalize(),
        "vmSize": pool.vm_size,
        "zones": sorted(set(pool.zones)) or None,
        "subnet": subnet and subnet.ref(),
        "replicas": replicas,
        "autoscale": pool.autoscale and pool.autoscale.model_dump(),
        "spot": {"maxPrice": pool.spot.max_price or -1} if pool.spot and pool.is_spot else None,
        "labels": [f"{key}={value}" for key, value in pool.labels.items()] or None,
        "taints": [text for text in pool.taint_texts if text != SPOT_TAINT] or None,
        "osDisk.sizeGB": pool.os_disk.size_gb,
        "osDisk.type": pool.os_disk.type,
        "osSku": pool.os_sku,
        "maxPods": pool.max_pods,
        "maxSurge": pool.disruption.max_surge,
        "drainTimeoutMinutes": pool.disruption.drain_timeout_minutes,
        "version": version,
    }
    tags = {tag(name): value for name, value in build.cluster.spec.tags.items()}
    return (
        {path: value for path, value in fields.items() if value is not None}
        | overrides.as_fields(pool.overrides)
        | tags
    )


def add_node_pool(
    build: Builder, cluster: Resource, pool: NodePool, fields: Fields, needs: Sequence[str], *, upgrades_image: bool
) -> Resource:
    options = _Options.model_construct(drift=pool.drift, adopt=pool.adopt or cluster.adopt)
    located = build.locate_at(options, ArmId.parse(cluster.id).child(NODE_POOL.type, pool.name_in_aks))
    rules = DisruptionRules(budgets=[], windows=[window.rule() for window in pool.disruption.windows])
    build.outputs.setdefault("nodePoolNames", {})[pool.name] = pool.name_in_aks
    details = {"name": pool.name, "lock": cluster.lock, "needs": needs, "disruption": rules if upgrades_image else None}
    return build.add(located, fields, **details)
