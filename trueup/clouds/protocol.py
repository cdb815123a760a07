"""Everything that the engine asks of a cloud's package.

Three things are kept apart. A `ManifestKind` turns a manifest into resources. Its `Provider` is the cloud that they
live in, which several kinds of manifest can share. A `Driver` reads and writes them: the provider's `Cloud`
connection by default, or another one for a resource that is not the cloud's, such as an object in Kubernetes.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence, Set
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, runtime_checkable

if TYPE_CHECKING:
    # Every command imports this module, and one that reads no manifest must not wait for the schemas and the planner.
    from trueup.clouds.accounts import Accounts
    from trueup.clouds.readings import Rereader
    from trueup.kubernetes.schema import Kubernetes
    from trueup.manifest.cluster_api import Importer
    from trueup.manifest.schema import Manifest
    from trueup.model.base import Json
    from trueup.model.doctor import Finding
    from trueup.model.errors import Problem
    from trueup.model.fields import Fields
    from trueup.model.machine_snapshot import MachineKinds
    from trueup.model.resource import (
        ClusterIdentity,
        ContainedResource,
        Graph,
        Handle,
        Observed,
        OwnerTags,
        Record,
        Resource,
        Traits,
        UnconfirmedCreate,
    )
    from trueup.plan.demand import Demand, Shortfalls

M = TypeVar("M", bound="Manifest")
Settings = Mapping[str, str]
"""Environment variables."""
Confirm = Callable[[], Awaitable[None]]
"""Raises if the activity's attempt may no longer write."""

IDLE: ContextVar[bool] = ContextVar("idle", default=False)
"""True during a drift check that nobody is waiting for. A rate limiter lets every other call go first."""


@dataclass
class WriteResult:
    """What a cloud answered to a write."""

    operation: Json | None = None
    """The long-running operation to hand to `wait_for_operation`. It is stored, so it must hold no secret."""
    created: bool = False
    """True if this very call made the resource."""
    id: str = ""
    checkpoint: Json | None = None
    """How far a create has come. The workflow records this and the id before `write` is called again."""
    unconfirmed_create: UnconfirmedCreate | None = None
    """What the create under the previous checkpoint may have made, if its outcome was never learnt."""
    written: Observed | None = None
    """The resource as the answer shows it, if the write has ended and a read could tell no more."""


class Driver(Protocol):
    """Reads and writes resources, for all of a worker's clusters. Every failure is a classified `CloudError`."""

    async def observe(self, owner: ClusterIdentity, handles: Sequence[Handle]) -> dict[str, Observed]:
        """Return the resources that exist, by key."""

    async def contents(
        self, owner: ClusterIdentity, container: Handle, ours: Mapping[str, Observed]
    ) -> list[ContainedResource]:
        """Return everything that deleting a container would delete.

        `ours` holds the cluster's own resources, whose references prove what its cloud controller made.
        """

    async def has_current_listing(self, owner: ClusterIdentity, container: Record, confirm: Confirm) -> bool:
        """Return whether `contents` misses nothing in the container. It may write, each time after `confirm`."""

    async def missing_parents(self, owner: ClusterIdentity, new: Sequence[Handle]) -> dict[str, str]:
        """Return the new resources whose parent is missing and will not be created, as `{key: parent name}`."""

    async def recheck(self, owner: ClusterIdentity, create: UnconfirmedCreate) -> UnconfirmedCreate | None:
        """Return the create with the resources that it may have made by now, or None once none can be its work."""

    def write_slot(
        self, owner: ClusterIdentity, record: Record, *, deleting: bool, retry: bool
    ) -> AbstractAsyncContextManager[None]:
        """Wait for the rate limiter before a step's read, so that its proof of ownership is fresh at its write."""

    async def write(
        self, owner: ClusterIdentity, record: Record, live: Observed | None, fields: Fields, retry: bool
    ) -> WriteResult:
        """Make one call towards `fields`, and keep all else that `live` holds.

        `retry` is true if an earlier call for the same step may have taken effect.
        """

    async def delete(self, owner: ClusterIdentity, record: Record, live: Observed) -> WriteResult: ...

    async def wait_for_operation(self, owner: ClusterIdentity, operation: Json) -> bool:
        """Return True once the operation has succeeded, or False if its outcome can no longer be learnt."""

    async def close(self) -> None: ...


class Cloud(Driver, Protocol):
    """A worker's connection to a cloud: the driver of that cloud's resources, with its credentials and rate limiter."""

    @property
    def rereader(self) -> Rereader:
        """What the watcher repeats a drift check's reads with."""

    def target(self, owner: ClusterIdentity) -> str:
        """Return the endpoint and the account, as a plan shows them."""

    async def owner_tags_of(self, owner: ClusterIdentity, resource_id: str) -> OwnerTags:
        """Return the owner of any resource, for a message. It is empty if the resource has none or does not exist."""

    async def shortfalls(self, owner: ClusterIdentity, demand: Demand) -> Shortfalls:
        """Return why an apply is sure to fail, such as a quota. It only reads, and a read that fails is no reason."""

    async def accounts(self) -> list[str]:
        """Return the accounts that the worker's credentials reach: Azure's subscriptions, or Outscale's region."""

    async def tagged_resources(self, account: str) -> dict[str, OwnerTags]:
        """Return the owner of every resource in an account that has trueup's owner tags, by id. It only reads."""

    async def diagnose(self, accounts: Sequence[str]) -> list[Finding]:
        """Check access for `trueup doctor`. It never writes, and makes no call if the worker is for another cloud."""


class HostingCloud(Cloud, Protocol):
    """A connection to a cloud that runs a cluster's Kubernetes itself, and so holds its credentials."""

    async def kubeconfig(self, owner: ClusterIdentity, *, as_administrator: bool) -> str:
        """Return the kubeconfig for a user, or the one that needs no sign-in. It is a secret, and is never stored."""


@runtime_checkable
class UsesHostingCloud(Protocol):
    """A driver that may need a cluster's credentials from its cloud. `Connections` gives it the way to that cloud."""

    hosting_cloud: Callable[[ClusterIdentity], HostingCloud]


@dataclass(frozen=True, eq=False)
class Provider:
    """A cloud. A worker opens one connection to it, however many kinds of manifest use it."""

    name: str
    connect: Callable[[Settings], Cloud]
    accounts: Accounts | None = None
    """How the worker's allow-list finds accounts. It is None where credentials reach only one account."""
    setting_prefixes: tuple[str, ...] = ()
    """A worker that has a setting which begins with one of these is meant to work in this cloud."""


@dataclass(frozen=True)
class Deployed(Generic[M]):
    """A running cluster, from which another tool's configuration is written."""

    manifest: M
    resources: list[Resource]
    records: Mapping[str, Record]
    outputs: Json


@dataclass(frozen=True)
class Proposal(Generic[M]):
    """A manifest that is being applied. Its outputs, and those of the one before it, may hold references."""

    manifest: M
    outputs: Json
    earlier_outputs: Json
    """These are empty for a new cluster."""


@dataclass(frozen=True)
class ManifestKind(Generic[M]):
    """One `kind` of manifest: its schema, its checks and its graph of resources. Importing one imports no SDK."""

    provider: Provider
    schema: type[M]
    kinds: Mapping[str, Traits]
    """The traits of each kind of resource in its graph."""
    validate: Callable[[M], Iterable[Problem]]
    """Returns the problems that involve more than one field."""
    graph: Callable[[M, Set[str] | None], Graph]
    """Returns the resources, given the keys of those that are external, or None before anything has been observed."""
    preflight: Callable[
        [ClusterIdentity, Proposal[M], Sequence[Resource], Mapping[str, Observed], Mapping[str, Record]], Iterable[str]
    ]
    """Returns the reasons why the cloud, as observed, cannot take these resources."""
    drivers: Mapping[str, Callable[[Settings], Driver]] = field(default_factory=dict)
    """Opens the driver of each kind of resource that the provider's connection does not serve."""
    importer: Importer | None = None
    """Converts the Cluster API kind that the registry maps to this one."""
    filled_from_settings: Mapping[str, str] = field(default_factory=dict)
    """The fields of `spec` that a client fills in, each with the setting that it takes the value from."""
    init_template: str = ""
    """The `spec:` of the manifest that `trueup init` prints."""
    init_location: str = ""
    """The location or region in that template, which `--location` replaces wherever it appears."""
    location_type: Any = str
    """The schema's type for a location."""
    with_defaults: Callable[[M], M] = lambda manifest: manifest
    """Returns the same cluster, with the default names and ranges that its graph would use stated."""
    with_kept_defaults: Callable[[M, M | None, Mapping[str, Observed]], M] = lambda manifest, running, found: manifest
    """Returns the manifest to store, which keeps the defaults that the running cluster's manifest or the cloud has."""
    with_annotated_ids: Callable[[M], M] = lambda manifest: manifest
    """Writes the `trueup/resource-id` annotations out as fields, unless `graph` reads them itself."""
    exports: Mapping[str, Callable[[Deployed[M]], str]] = field(default_factory=dict)
    """The formats of `trueup outputs --format` that only this kind has."""
    kubeadm: Callable[[M], Kubernetes | None] = lambda manifest: None
    """Returns the manifest's `spec.kubernetes`, if that has trueup run Kubernetes on the machine pools."""
    is_hosted: bool = False
    """Whether the cloud runs Kubernetes. The provider's connection is then a `HostingCloud` too."""
    machines: MachineKinds | None = None
    """Set if the kind has machine pools. The provider's connection is then a `machines.MachineCloud` too."""
