"""The calls in which AKS differs from other Azure services, and what its resources show only together."""

import asyncio
from base64 import b64decode
from collections.abc import Sequence
from dataclasses import replace

from trueup.clouds import readings
from trueup.clouds.azure.aks.identity import REGISTRY_TYPE
from trueup.clouds.azure.aks.kind import AKS_API
from trueup.clouds.azure.aks.managed_cluster import MANAGED_CLUSTER
from trueup.clouds.azure.aks.node_pool import IMAGE_OUTDATED, NODE_POOL, pools_in
from trueup.clouds.azure.aks.upgrades import MAINTENANCE_WINDOW
from trueup.clouds.azure.aks.versions import CLUSTER_VERSION, is_alias_of
from trueup.clouds.azure.aks.workload_identity import FEDERATED_CREDENTIAL
from trueup.clouds.azure.api.arm import ArmClient
from trueup.clouds.azure.api.observation import owner_tags_of
from trueup.clouds.azure.resources.ids import ArmId
from trueup.clouds.azure.resources.kind import Kind
from trueup.clouds.azure.resources.lenses import At
from trueup.clouds.azure.resources.role_assignment import scope_of
from trueup.clouds.protocol import WriteResult
from trueup.model.base import Json
from trueup.model.errors import CloudError, Severity
from trueup.model.fields import Fields, is_tag
from trueup.model.resource import ClusterIdentity, Handle, Observed, Resource
from trueup.model.version import numbers_of
from trueup.plan.messages import listed

CLUSTER_PARTS = (NODE_POOL.name, MAINTENANCE_WINDOW.name, FEDERATED_CREDENTIAL.name)
"""The kinds that have no owner tags, and so are owned by whoever owns the managed cluster."""
_REGISTRY_API = "2023-07-01"
_POWER_STATE = At("properties.powerState.code")


def managed_cluster_id(owner: ClusterIdentity) -> str | None:
    """Return the id of the owner's managed cluster, if it is an AKS cluster."""
    scope = owner.scope
    name = scope.get("managedCluster")
    return name and str(ArmId(scope["subscriptionId"], scope["resourceGroup"], MANAGED_CLUSTER.type, (name,)))


def add_what_cluster_shows(cluster: Json, found: Sequence[tuple[Handle, Observed]]) -> None:
    """Complete the observations of a cluster's resources from the body of its managed cluster."""
    owner_tags = owner_tags_of(cluster, MANAGED_CLUSTER.tags)
    node_group = str(MANAGED_CLUSTER.outputs["nodeResourceGroup"].get(cluster)).lower()

    def as_cluster(ids: list[str]) -> list[str]:
        """What is in the node group is the cluster's, and goes with it."""
        in_group = (each.startswith("/") and ArmId.parse(each).group.lower() == node_group for each in ids)
        return list(
            dict.fromkeys(cluster["id"] if inside else each for each, inside in zip(ids, in_group, strict=True))
        )

    for handle, live in found:
        live.users, live.dependents, live.workloads = map(as_cluster, (live.users, live.dependents, live.workloads))
        if handle.kind in CLUSTER_PARTS and owner_tags.uid:
            live.owner_tags = replace(owner_tags, inherited=True)
        if handle.kind == MANAGED_CLUSTER.name:
            live.children = [str(ArmId.parse(pool["id"])) for pool in pools_in(cluster)]
        if handle.kind in (MANAGED_CLUSTER.name, NODE_POOL.name, MAINTENANCE_WINDOW.name):
            if _POWER_STATE.get(cluster) == "Stopped":
                live.stopped = "Start the cluster with `az aks start`"
            elif _POWER_STATE.get(live.body) == "Stopped":
                live.stopped = "Start it with `az aks nodepool start`"
            live.unknown = {"replicas"} if live.stopped else set()  # A stopped pool shows no nodes.


async def mark_outdated_images(arm: ArmClient, handles: Sequence[Handle], found: dict[str, Observed]) -> None:
    """Set `outdated` on the pools whose images trueup upgrades, if AKS has a newer one."""
    is_at_rest = all(
        live.health == "ready" and not live.stopped
        for handle in handles
        if handle.kind == MANAGED_CLUSTER.name and (live := found.get(handle.key))
    )
    keys = [each.key for each in handles if isinstance(each, Resource) and each.disruption and each.key in found]
    pools = [found[key] for key in keys if is_at_rest and found[key].health == "ready" and not found[key].stopped]
    with readings.recording(enabled=False):  # A new image is not drift, and can wait for the cluster's own check.
        await asyncio.gather(*(_mark_outdated_image(arm, pool) for pool in pools))


async def _mark_outdated_image(arm: ArmClient, pool: Observed) -> None:
    profile = await arm.get(arm.url(f"{pool.id}/upgradeProfiles/default", AKS_API))
    newest = At("properties.latestNodeImageVersion").get(profile or {}) or ""
    if _release_of(newest) > _release_of(pool.fields["nodeImage"] or ""):
        pool.outdated[IMAGE_OUTDATED] = {"nodeImage": newest}


def _release_of(image: str) -> tuple[int, ...]:
    """Return the date and number with which the name of an image ends, as in `AKSUbuntu-2204gen2-202601.07.0`."""
    return numbers_of(image.rpartition("-")[2])


async def update(arm: ArmClient, kind: Kind, resource_id: str, live: Observed, fields: Fields) -> WriteResult:
    """Send the one request that brings an existing managed cluster or pool closer to these fields."""
    url = arm.url(resource_id, kind.api_version)
    etag = live.body.get("eTag") or At("properties.eTag").get(live.body)
    condition = {"If-Match": etag} if etag else {}
    if kind is MANAGED_CLUSTER and fields and live.health != "failed" and all(map(is_tag, fields)):
        tags = kind.with_fields(live.body, fields)["tags"]
        return WriteResult((await arm.call("PATCH", url, {"tags": tags}, condition)).operation)
    if live.stopped:
        raise CloudError(Severity.BLOCKED, "Stopped", f"it is stopped. {live.stopped}", had_no_effect=True)
    if "nodeImage" in fields:
        upgrade = arm.url(f"{resource_id}/upgradeNodeImageVersion", kind.api_version)
        return WriteResult((await arm.call("POST", upgrade)).operation)
    if kind is NODE_POOL and (version := fields.get("version")):
        # A minor version means its newest patch, which may be newer than the control plane has.
        cluster = await arm.get(arm.url(str(ArmId.parse(resource_id).top), kind.api_version))
        if (running := CLUSTER_VERSION.get(cluster or {})) and is_alias_of(version, running):
            fields = fields | {"version": running}
    return WriteResult((await arm.call("PUT", url, kind.with_fields(live.body, fields), condition)).operation)


async def unavailable_versions(arm: ArmClient, owner: ClusterIdentity, resources: Sequence[Resource]) -> list[str]:
    """Return why AKS is sure to refuse the version of a managed cluster among these. A read that fails is no reason."""
    wanted = [r.fields.get("kubernetes.version") for r in resources if r.kind == MANAGED_CLUSTER.name]
    if not any(wanted):
        return []
    subscription, location = owner.scope["subscriptionId"], owner.scope["location"]
    path = f"/subscriptions/{subscription}/providers/Microsoft.ContainerService/locations/{location}/kubernetesVersions"
    try:
        minors = (await arm.get(arm.url(path, AKS_API)) or {}).get("values") or []
    except CloudError:
        return []
    patches = [sorted(minor.get("patchVersions") or [], key=numbers_of) for minor in minors]
    newest = sorted((each[-1] for each in patches if each), key=numbers_of)
    return [
        f"spec.kubernetes.version is {version}, which AKS does not offer in {location}. Its newest are {listed(newest)}"
        for version in filter(None, wanted)
        if newest and not any(is_alias_of(version, patch) for each in patches for patch in each)
    ]


async def kubeconfig(arm: ArmClient, owner: ClusterIdentity, *, as_administrator: bool) -> str:
    """Return one of the kubeconfigs that AKS holds, provided that the managed cluster is the owner's."""
    cluster_id = managed_cluster_id(owner) or ""
    cluster = await arm.get(arm.url(cluster_id, AKS_API))
    if owner_tags_of(cluster, MANAGED_CLUSTER.tags).uid != owner.uid:
        why = "does not have this cluster's owner tags" if cluster else "does not exist"
        raise CloudError(Severity.BLOCKED, "KubernetesUnreachable", f"the managed cluster {why} ({cluster_id})")
    action = "listClusterAdminCredential" if as_administrator else "listClusterUserCredential"
    response = await arm.send("POST", arm.url(f"{cluster_id}/{action}", AKS_API))
    if response.status != 200:
        raise response.error().of_a_read()
    return b64decode(response.body["kubeconfigs"][0]["value"]).decode()


async def lacks_registry(arm: ArmClient, assignment_id: str) -> bool:
    """Return whether a role assignment is on a container registry, and that does not exist."""
    scope = scope_of(assignment_id)
    is_registry = ArmId.parse(scope).type.lower() == REGISTRY_TYPE.lower()
    return is_registry and await arm.get(arm.url(scope, _REGISTRY_API)) is None
