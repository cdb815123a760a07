"""A node pool as a manifest states it, and the checks that involve several of its fields or several pools."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from trueup.clouds.azure.aks import overrides
from trueup.clouds.azure.aks.node_pool import AKS_DOMAIN, IMAGE_OUTDATED, NODE_POOL, SPOT_TAINT
from trueup.clouds.azure.aks.overrides import Overrides
from trueup.clouds.azure.machines.schema import Size
from trueup.clouds.azure.resources import names
from trueup.clouds.azure.resources.section import with_paths
from trueup.kubernetes.kubeadm_schema import Key, TaintOrText, Value
from trueup.manifest.blanks import NOT_BLANK
from trueup.manifest.pools import Window
from trueup.manifest.schema import ANY_CASE, OR_FALSE, Drift, Number, Section, Text, duplicates, matching
from trueup.manifest.validation import suggestion
from trueup.model.errors import FieldPath, Problem

PoolName = Annotated[
    Text,
    matching(r"[a-z][a-z0-9]{0,11}", "AKS takes 1 to 12 lower-case letters and digits here, starting with a letter"),
]
NodeCount = Annotated[Number, Field(ge=0, le=1000)]


class Autoscale(Section):
    """The range within which AKS's autoscaler chooses the number of nodes. Its choice is never drift."""

    min: NodeCount
    """The fewest nodes."""
    max: Annotated[Number, Field(ge=1, le=1000)]
    """The most nodes. If the pool has more, the autoscaler removes them."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min > self.max:
            raise ValueError("min must not be more than max")
        return self


class SpotNodes(Section):
    """Spot nodes, which Azure may evict at any time. AKS taints them."""

    enabled: bool = True
    """`false` in place of the whole object is short for `enabled: false`."""
    max_price: Annotated[float, Field(gt=0, le=1000, allow_inf_nan=False)] | None = None
    """The most to pay for a node, in US dollars an hour. Default: the size's usual price."""


class NodeDisk(Section):
    """The disk that holds a node's operating system."""

    size_gb: Annotated[Number, Field(ge=30, le=2048)] | None = Field(None, alias="sizeGB")
    """Its size. Default: AKS's choice for the VM size."""
    type: Annotated[Literal["Managed", "Ephemeral"], ANY_CASE] | None = None
    """Default: `Ephemeral` if the VM size has room for it."""


class NodeDisruption(Section):
    """When, and how fast, a pool's nodes are replaced."""

    windows: Annotated[list[Window], NOT_BLANK] = Field(default_factory=list, max_length=50)
    """An upgrade of the node image, whose reason is `ImageOutdated`, begins only in one of these. Default: any time."""
    max_surge: (
        Annotated[Text, matching(r"[1-9][0-9]{0,2}|(100|[1-9][0-9]?)%", "Write a number of nodes, or a percentage")]
        | None
    ) = None
    """How many nodes AKS adds at once during an upgrade. AKS's default is 10%."""
    drain_timeout_minutes: Annotated[Number, Field(ge=1, le=1440)] | None = None
    """How long AKS waits for a node's pods to leave before it fails the upgrade. AKS's default is 30."""


class NodePool(Section):
    """A pool of Linux nodes. A change that AKS cannot make in place makes a new pool, and then deletes the old one."""

    name: PoolName
    """The pool's name."""
    aks_name: PoolName | None = None
    """Its name in AKS, which each replacement changes. trueup records it, so state it only to adopt such a pool."""
    mode: Annotated[Literal["system", "user"], ANY_CASE] = "user"
    """A system pool runs Kubernetes' own pods. A cluster needs one."""
    vm_size: Size
    """The size of its nodes. Changing it replaces the pool."""
    replicas: NodeCount | None = None
    """The number of nodes. Default: 2, unless there is `autoscale`."""
    autoscale: Annotated[Autoscale | None, NOT_BLANK] = None
    """Lets AKS choose the number of nodes."""
    zones: list[names.Zone] = Field(default_factory=list)
    """The availability zones to spread its nodes over. Changing them replaces the pool."""
    subnet: names.Name | None = None
    """The name of its subnet. Changing it replaces the pool. Default: the first for nodes."""
    spot: Annotated[SpotNodes, OR_FALSE] | None = None
    """Makes its nodes spot VMs. `true` turns it on. Changing it replaces the pool."""
    labels: dict[Key, Value] = Field(default_factory=dict, max_length=100)
    """Its nodes' labels."""
    taints: list[TaintOrText] = Field(default_factory=list, max_length=50)
    """Its nodes' taints."""
    os_disk: NodeDisk = Field(default_factory=NodeDisk)
    """Its nodes' disk. Changing it replaces the pool."""
    os_sku: Annotated[Text, matching(r"(?i:Ubuntu|AzureLinux)[0-9]{0,4}", "Name Ubuntu or AzureLinux")] | None = None
    """`Ubuntu` or `AzureLinux`, with a release if you wish. Changing it replaces the pool. AKS's default is Ubuntu."""
    max_pods: Annotated[Number, Field(ge=10, le=250)] | None = None
    """The most pods on a node. Changing it replaces the pool. Default: AKS's choice for the network plugin."""
    disruption: Annotated[NodeDisruption, NOT_BLANK] = Field(default_factory=NodeDisruption)
    """When, and how fast, its nodes are replaced."""
    overrides: Overrides = Field(default_factory=dict)
    """Any other `properties` of the agent pool, as AKS's API spells them."""
    drift: Annotated[Drift | None, NOT_BLANK] = None
    """Whether a difference from the manifest is repaired or only reported. Default: `spec.reconcile.drift`."""
    adopt: bool = False
    """Take this pool over if someone else has added it to the cluster."""

    @model_validator(mode="after")
    def _check_count_and_spot(self) -> Self:
        if self.autoscale and self.replicas is not None:
            raise ValueError("give either replicas or autoscale. With autoscale, the number of nodes is AKS's")
        if self.mode == "system" and (self.autoscale.min if self.autoscale else self.replicas) == 0:
            raise ValueError("a system pool needs at least one node")
        if self.is_spot and self.mode == "system":
            raise ValueError("a system pool cannot have spot nodes")
        if self.is_spot and self.disruption.max_surge:
            raise ValueError("AKS takes no disruption.maxSurge for spot nodes")
        return self

    @property
    def is_spot(self) -> bool:
        return bool(self.spot and self.spot.enabled)

    @property
    def name_in_aks(self) -> str:
        return self.aks_name or self.name

    @property
    def taint_texts(self) -> list[str]:
        """Its taints as AKS spells them."""
        return [f"{taint.key}={taint.value}:{taint.effect}".replace("=:", ":") for taint in self.taints]


def default_pool() -> NodePool:
    return NodePool.model_validate({"name": "system", "mode": "system", "vmSize": "Standard_D4s_v5"})


def validate_node_pools(pools: list[NodePool], subnet_names: Sequence[str]) -> Iterator[Problem]:
    """`subnet_names` are those of the subnets that nodes may be in."""
    listed = with_paths(pools, "spec", "nodePools")
    if pools and all(pool.mode != "system" for pool in pools):
        yield Problem(("spec", "nodePools"), "needs a pool with `mode: system`, for Kubernetes' own pods")
    yield from duplicates((((*at, "name"), pool.name) for at, pool in listed), "another pool is named {} too")
    aks_names = [((*at, "aksName"), pool.aks_name) for at, pool in listed if pool.aks_name]
    yield from duplicates(aks_names, "another pool is named {} in AKS too")
    for at, pool in listed:
        if pool.subnet and pool.subnet.lower() not in map(str.lower, subnet_names):
            hint = suggestion(pool.subnet, list(subnet_names)) if subnet_names else ""
            yield Problem((*at, "subnet"), f"is not one of the cluster's subnets for nodes. {hint}".strip())
        yield from _validate_labels_and_taints(pool, at)
        yield from overrides.validate_overrides(pool.overrides, NODE_POOL.reserved, (*at, "overrides"))
        for path, window in with_paths(pool.disruption.windows, *at, "disruption", "windows"):
            if set(window.reasons) - {IMAGE_OUTDATED}:
                yield Problem((*path, "reasons"), f"can only be {IMAGE_OUTDATED}, since an apply waits for no window")


def _validate_labels_and_taints(pool: NodePool, at: FieldPath) -> Iterator[Problem]:
    reserved = f"is under {AKS_DOMAIN}, which AKS keeps for itself"
    yield from (Problem((*at, "labels", key), reserved) for key in pool.labels if key.startswith(AKS_DOMAIN))
    for path, text in with_paths(pool.taint_texts, *at, "taints"):
        if text.startswith(AKS_DOMAIN) and not (pool.is_spot and text == SPOT_TAINT):
            yield Problem(path, reserved)
        elif pool.mode == "system" and not (text.startswith("CriticalAddonsOnly") or text.endswith("PreferNoSchedule")):
            yield Problem(
                path, "would keep Kubernetes' own pods off a system pool. Use CriticalAddonsOnly=true:NoSchedule"
            )
    taints = [(path, f"{taint.key}:{taint.effect}") for path, taint in with_paths(pool.taints, *at, "taints")]
    yield from duplicates(taints, "{} is given twice")
