"""The kind of a node pool, which AKS calls an agent pool. `pool_names.py` explains how one is replaced."""

from dataclasses import dataclass
from typing import Any

from trueup.clouds.azure.aks import overrides
from trueup.clouds.azure.aks.kind import AKS_API, MANAGED_CLUSTER_TYPE, TAG_PREFIX, AksKind
from trueup.clouds.azure.aks.overrides import OVERRIDES
from trueup.clouds.azure.aks.versions import POOL_VERSION
from trueup.clouds.azure.resources.lenses import UNORDERED, At, Lens
from trueup.model.base import Json
from trueup.model.fields import Fields
from trueup.model.resource import Comparison, Traits

IMAGE_OUTDATED = "ImageOutdated"
MAX_NAME_LENGTH = 12
NAME_TAG = f"{TAG_PREFIX}trueup-pool"
"""The tag that holds a pool's name in the manifest, by which it is found again after a loss of state."""
DEFAULT_REPLICAS = 2
AKS_DOMAIN = "kubernetes.azure.com/"
"""Labels and taints under this prefix are AKS's own, such as those that it gives a spot pool."""
SPOT_TAINT = f"{AKS_DOMAIN}scalesetpriority=spot:NoSchedule"
_COUNT, _AUTOSCALING = At("properties.count"), At("properties.enableAutoScaling")
_MIN, _MAX = At("properties.minCount"), At("properties.maxCount")


class _Autoscale(Lens):
    """The autoscaler's range, while it is on."""

    def get(self, body: Json) -> Any:
        return {"min": _MIN.get(body) or 0, "max": _MAX.get(body)} if _AUTOSCALING.get(body) else None

    def put(self, body: Json, value: Any) -> None:
        _AUTOSCALING.put(body, bool(value))
        _MIN.put(body, value and value["min"])
        _MAX.put(body, value and value["max"])


class _Replicas(Lens):
    """The number of nodes, unless it is the autoscaler's to choose."""

    def get(self, body: Json) -> Any:
        return None if _AUTOSCALING.get(body) else _COUNT.get(body)

    def put(self, body: Json, value: Any) -> None:
        if value is not None:
            _Autoscale().put(body, None)
            _COUNT.put(body, value)


class _Labels(Lens):
    """The labels that are not AKS's own, as a set of `key=value`, so that one too many is a difference."""

    comparison = Comparison.IGNORE_ORDER
    _at = At("properties.nodeLabels")

    def get(self, body: Json) -> Any:
        return [f"{key}={text}" for key, text in (self._at.get(body) or {}).items() if not key.startswith(AKS_DOMAIN)]

    def put(self, body: Json, value: Any) -> None:
        kept = {key: text for key, text in (self._at.get(body) or {}).items() if key.startswith(AKS_DOMAIN)}
        self._at.put(body, kept | dict(label.split("=", 1) for label in value or []))


class _Taints(Lens):
    """The taints that are not AKS's own."""

    comparison = Comparison.IGNORE_ORDER
    _at = At("properties.nodeTaints")

    def get(self, body: Json) -> Any:
        return [taint for taint in self._at.get(body) or [] if not taint.startswith(AKS_DOMAIN)]

    def put(self, body: Json, value: Any) -> None:
        kept = [taint for taint in self._at.get(body) or [] if taint.startswith(AKS_DOMAIN)]
        self._at.put(body, [*kept, *(value or [])])


class _Spot(Lens):
    """The highest price of a spot pool, in which -1 stands for the usual price of its size."""

    def get(self, body: Json) -> Any:
        is_spot = str(At("properties.scaleSetPriority").get(body)).lower() == "spot"
        return {"maxPrice": At("properties.spotMaxPrice").get(body) or -1} if is_spot else None

    def put(self, body: Json, value: Any) -> None:
        if value:
            At("properties.scaleSetPriority").put(body, "Spot")
            At("properties.spotMaxPrice").put(body, value["maxPrice"])


@dataclass(frozen=True)
class _PoolKind(AksKind):
    """The kind of a pool, whose count and version depend on whether it exists yet."""

    def with_fields(self, body: Json, fields: Fields) -> Json:
        if "id" in body:
            return super().with_fields(body, {"version": None} | fields)
        # With no version stated, a new pool gets the control plane's, which AKS may have raised above the manifest's.
        initial = {"properties": {"type": "VirtualMachineScaleSets", "osType": "Linux"}}
        body = super().with_fields(initial, {path: value for path, value in fields.items() if path != "version"})
        if limits := fields.get("autoscale"):
            _COUNT.put(body, min(max(fields.get("count") or 0, limits["min"]), limits["max"]))
        else:
            _COUNT.put(body, fields["replicas"])
        return body


_FIXED_OVERRIDES = (
    "capacityReservationGroupID creationData enableEncryptionAtHost enableNodePublicIP enableUltraSSD "
    "gpuInstanceProfile gpuProfile hostGroupID kubeletConfig linuxOSConfig messageOfTheDay nodePublicIPPrefixID "
    "podIPAllocationMode podSubnetID proximityPlacementGroupID scaleSetEvictionPolicy workloadRuntime"
)
"""The properties that AKS takes only when it creates a pool."""
_SIZED_BY_AKS = ("osDisk.sizeGB", "osDisk.type", "osSku", "maxPods")

NODE_POOL = _PoolKind(
    name="nodePool",
    type=f"{MANAGED_CLUSTER_TYPE}/agentPools",
    api_version=AKS_API,
    traits=Traits(
        taggable=False,
        never_external=True,
        deleted_with_parent=True,
        create_before_destroy=True,
        carried_over=frozenset({"count"}),
        immutable=frozenset(
            {"vmSize", "zones", "subnet", "spot", *_SIZED_BY_AKS}
            | {f"{OVERRIDES}/{name}" for name in _FIXED_OVERRIDES.split()}
        ),
        irreversible=frozenset({"version"}),
        kept_when_omitted=frozenset(
            {"version", "nodeImage", "maxSurge", "drainTimeoutMinutes", OVERRIDES, *_SIZED_BY_AKS}
        ),
        comparisons=overrides.COMPARISON,
    ),
    fields={
        "mode": At("properties.mode"),
        "vmSize": At("properties.vmSize"),
        "zones": At("properties.availabilityZones", UNORDERED),
        "subnet": At("properties.vnetSubnetID"),
        "replicas": _Replicas(),
        "autoscale": _Autoscale(),
        "count": At("properties.count", Comparison.IGNORE_VALUE),
        "spot": _Spot(),
        "labels": _Labels(),
        "taints": _Taints(),
        "osDisk.sizeGB": At("properties.osDiskSizeGB"),
        "osDisk.type": At("properties.osDiskType"),
        "osSku": At("properties.osSKU"),
        "maxPods": At("properties.maxPods"),
        "maxSurge": At("properties.upgradeSettings.maxSurge"),
        "drainTimeoutMinutes": At("properties.upgradeSettings.drainTimeoutInMinutes"),
        "version": POOL_VERSION,
        "nodeImage": At("properties.nodeImageVersion"),
        "name": At(f"properties.tags.{NAME_TAG}", Comparison.IGNORE_VALUE),
    },
    tags=At("properties.tags"),
    reserved={
        **dict.fromkeys(("name", "type", "osType", "provisioningState", "powerState", "eTag", "status"), ""),
        **dict.fromkeys(("orchestratorVersion", "currentOrchestratorVersion"), "spec.kubernetes.version"),
        **dict.fromkeys(("enableAutoScaling", "minCount", "maxCount"), "autoscale"),
        **dict.fromkeys(("scaleSetPriority", "spotMaxPrice"), "spot"),
        **dict.fromkeys(("osDiskSizeGB", "osDiskType"), "osDisk"),
        "nodeImageVersion": "",
        "mode": "mode",
        "vmSize": "vmSize",
        "availabilityZones": "zones",
        "vnetSubnetID": "subnet",
        "count": "replicas",
        "nodeLabels": "labels",
        "nodeTaints": "taints",
        "osSKU": "osSku",
        "maxPods": "maxPods",
        "upgradeSettings/maxSurge": "disruption.maxSurge",
        "upgradeSettings/drainTimeoutInMinutes": "disruption.drainTimeoutMinutes",
        "tags": "spec.tags",
    },
)


def as_pool_body(cluster_id: str, profile: Json) -> Json:
    """Return what a read of a pool would give, from that pool's profile in its cluster's body."""
    properties = {name: value for name, value in profile.items() if name != "name"}
    return {"id": f"{cluster_id}/agentPools/{profile['name']}", "name": profile["name"], "properties": properties}


def pools_in(cluster: Json) -> list[Json]:
    """Return the bodies of all of a live cluster's pools."""
    return [as_pool_body(cluster["id"], each) for each in At("properties.agentPoolProfiles").get(cluster) or []]
