"""Chooses the name that each pool has in AKS.

AKS cannot change a pool's size, zones or subnet, and cannot rename one. So a pool with such a change gets a new name,
which makes it a new resource. The planner sees that the two have one name in the manifest, and deletes the old one
only once the new one is ready. See `plan/successors.py`.
"""

from collections.abc import Collection, Mapping
from itertools import count

from trueup.clouds.azure.aks.graph import graph
from trueup.clouds.azure.aks.node_pool import MAX_NAME_LENGTH, NODE_POOL, pools_in
from trueup.clouds.azure.aks.node_pool_schema import NodePool
from trueup.clouds.azure.aks.schema import AksCluster
from trueup.clouds.azure.resources.lenses import At
from trueup.model.base import Json
from trueup.model.fields import Fields, is_among, resolve
from trueup.plan.diff import differing


def names_in_aks(cluster: AksCluster, running: AksCluster | None, live: Json | None) -> dict[str, str]:
    """Return each pool's name in AKS, by its name in the manifest. `live` is the managed cluster's body."""
    existing = {body["name"]: body for body in pools_in(live)} if live else {}
    recorded = {pool.name: pool.name_in_aks for pool in running.pools()} if running else {}
    manifest_names = _manifest_names(cluster, recorded, existing)
    wanted, before = _fixed_fields(cluster), _fixed_fields(running) if running else {}
    chosen: dict[str, str] = {}
    for pool in cluster.pools():
        own = [name for name in existing if manifest_names[name] == pool.name]
        usable = [name for name in own if At("properties.provisioningState").get(existing[name]) != "Deleting"]
        usable.sort(key=lambda name: name != recorded.get(pool.name))
        # A value that has left the manifest counts as a change, as it does in the planner.
        dropped = [path for path in before.get(pool.name, {}) if not is_among(path, NODE_POOL.traits.kept_when_omitted)]
        fields = dict.fromkeys(dropped) | wanted[pool.name]
        fitting = [
            name for name in usable if not differing(fields, NODE_POOL.fields_of(existing[name]), NODE_POOL.traits)
        ]
        # A pool that is being adopted stays as it is. The next apply replaces it, if it still differs.
        if fitting or (usable and pool.name not in recorded):
            chosen[pool.name] = [*fitting, *usable][0]
        elif not own and (name := recorded.get(pool.name, pool.name_in_aks)) not in {*existing, *chosen.values()}:
            chosen[pool.name] = name
        else:
            others = {name for each in cluster.pools() for name in (each.name, each.name_in_aks)}
            chosen[pool.name] = _free_name(pool, {*existing, *others, *recorded.values(), *chosen.values()})
    return chosen


def _manifest_names(cluster: AksCluster, recorded: Mapping[str, str], existing: Mapping[str, Json]) -> dict[str, str]:
    """Return the name in the manifest that each live pool stands for."""
    known = {pool.aks_name: pool.name for pool in cluster.pools()} | {aks: name for name, aks in recorded.items()}
    names = {aks: known.get(aks) or NODE_POOL.fields["name"].get(body) or aks for aks, body in existing.items()}
    # Each tool has its own name for the one system pool that a cluster begins with.
    stated = {pool.name for pool in cluster.pools()}
    missing = [pool.name for pool in cluster.pools() if pool.mode == "system" and pool.name not in names.values()]
    spare = [aks for aks, body in existing.items() if is_system_pool(body) and names[aks] not in stated]
    return names | ({spare[0]: missing[0]} if not recorded and len(missing) == len(spare) == 1 else {})


def is_system_pool(body: Json) -> bool:
    return str(NODE_POOL.fields["mode"].get(body)).lower() == "system"


def _fixed_fields(cluster: AksCluster) -> dict[str, Fields]:
    """Return, by pool, the fields that AKS cannot change."""
    resources = graph(cluster, None).resources
    ids = {resource.key: resource.id for resource in resources}
    return {
        pool.name: {
            path: resolve(value, lambda key, _: ids[key])
            for path, value in pool.fields.items()
            if is_among(path, NODE_POOL.traits.immutable)
        }
        for pool in resources
        if pool.kind == NODE_POOL.name
    }


def _free_name(pool: NodePool, taken: Collection[str]) -> str:
    names = (f"{pool.name[: MAX_NAME_LENGTH - len(str(number))]}{number}" for number in count(2))
    return next(name for name in names if name not in taken)
