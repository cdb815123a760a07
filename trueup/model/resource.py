"""A resource in its three forms: as the manifest wants it, as the inventory records it, and as the cloud shows it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import Flag, StrEnum, auto
from typing import Any, Literal

from pydantic import Field

from trueup.model.base import Json, Model
from trueup.model.fields import Fields, reference, references, tag
from trueup.model.kubernetes import KubernetesAccess
from trueup.model.pool import DisruptionRules

CLUSTER_TAG = "trueup-cluster"
UID_TAG = "trueup-uid"
NOT_ORPHAN_TAG = "trueup-not-orphan"
"""A user sets this on a possible orphan to say that it is theirs, and trueup then stops reporting it."""
RETAINED_UID = "released"
"""The uid on a resource that outlives its cluster on purpose."""


def is_ownership_tag(path: str) -> bool:
    return path.lower().startswith("tags[trueup-")


class ClusterIdentity(Model):
    """A cluster's name and uid, and where it lives. The owner tags of its resources are made from this."""

    name: str
    uid: str
    kind: str = ""
    """The `kind` of its manifest."""
    scope: dict[str, str] = Field(default_factory=dict)
    """The settings that are fixed at creation, such as the subscription and the location."""
    cloud: str = ""
    """The name of the kind's provider. It is empty in state that release 0.1.0 wrote, until the next apply."""
    revision: str = ""
    """When the newest change was accepted. `revision.py` explains why that is recorded."""
    kubernetes: KubernetesAccess | None = None
    """Set if the manifest has `spec.kubernetes`. It is here because every step and every pool is given the owner."""

    def tags(self) -> Fields:
        return {tag(CLUSTER_TAG): self.name, tag(UID_TAG): self.uid}


class Handle(Model):
    """What identifies a resource: enough to find it in the cloud and to place it in the graph."""

    key: str
    """A stable, logical name. References use it, because an id may be known only after creation."""
    kind: str
    name: str
    id: str = ""
    parent: str | None = None
    """The key of its container."""
    needs: list[str] = Field(default_factory=list)
    """The keys of the resources that it cannot exist without."""
    lock: str | None = None
    """Steps on resources with the same lock run one at a time."""
    claims: list[str] = Field(default_factory=list)
    """What only one resource can hold at a time. Each is a token, or an address range written as `scope@cidr`."""
    on_delete: Literal["delete", "keep"] = "delete"
    checkpoint: Json | None = None
    """How far an unfinished create has come, in the driver's own terms."""

    @property
    def label(self) -> str:
        return f"{self.kind} {self.name}"

    def ref(self, output: str = "id") -> Any:
        """Return a reference to this resource's id or other output, for use in another resource's fields."""
        return reference(self.key, output)


class NetworkUse(Model):
    """The traffic that machines rely on a route table or a security group to let through, with no entry saying so."""

    own_ranges: list[str]
    """The ranges of the subnets that it is attached to. Each list here is empty if only the cloud knows them."""
    machine_ranges: list[str]
    """The ranges of all the subnets that the cluster has machines in."""
    network_ranges: list[str]
    reaches_internet: bool
    """The manifest chose a way out that depends on the cloud's own route to the Internet."""


class Resource(Handle):
    """A resource as the manifest asks for it."""

    fields: Fields = Field(default_factory=dict)
    given_by_id: bool = Field(False, alias="given")
    """The manifest gives its `resourceId`, so it is external: used, but never written or deleted."""
    must_exist: bool = False
    essential: bool = False
    """The cluster cannot work without writing to it, so an external one that differs is refused."""
    authoritative: bool = False
    """Entries that the manifest does not name are removed, where they would otherwise be kept."""
    adopt: bool = False
    drift: Literal["repair", "report"] = "repair"
    stage: int = 0
    """An apply writes it only after the machine pools of all earlier stages are in place."""
    disruption: DisruptionRules | None = None
    """If this is set, drift repair renews it within these windows whenever the cloud shows it to be `outdated`."""
    network_use: NetworkUse | None = Field(None, exclude=True)

    def model_post_init(self, context: Any) -> None:
        # A reference to an address only orders the writes, but a reference to an id also ties the two lifetimes.
        used = {key for key, output in references(self.fields) if output == "id"}
        self.needs = sorted({*self.needs, *used, *filter(None, [self.parent])})


class ResourceState(StrEnum):
    """The state of one resource, as status shows it."""

    PENDING = "Pending"
    CREATING = "Creating"
    UPDATING = "Updating"
    DELETING = "Deleting"
    READY = "Ready"
    BLOCKED = "Blocked"
    FAILED = "Failed"
    DRIFTED = "Drifted"
    MISSING = "Missing"
    LOST = "Lost"
    SKIPPED = "Skipped"
    KEPT = "Kept"
    DELETED = "Deleted"


class Operation(Model):
    """A long-running operation that the cloud has accepted, and that has not been seen to end."""

    progress: Json
    """What the step needs in order to go on: the URL to poll, and how often it has written and failed."""
    action: str
    revision: str
    """The action and the revision of the step that began it. No other step may take the outcome for its own."""
    is_long: bool = Field(False, exclude_if=lambda is_long: not is_long)
    """It has outlasted a whole call of the step's activity, so the next call needs few heartbeats."""

    def is_continued_by(self, action: str, revision: str) -> bool:
        """A create that is planned again while its operation runs becomes an update, and is still the same work."""
        return self.revision == revision and {self.action, action} in ({action}, {"create", "update"})


class Record(Handle):
    """A resource as the inventory records it."""

    ownership: Literal["owned", "external"] = "owned"
    state: ResourceState = ResourceState.READY
    confirmed: bool = False
    """False while trueup has only set out to create it, which is no proof that what exists is its own."""
    guid: str = ""
    """The cloud's unique id, which tells this object from a later one of the same name."""
    former_uid: str | None = None
    """During an adoption, the uid in its owner tags, which is empty if it has none."""
    held_since_adoption: bool = Field(False, alias="held")
    """It has just been adopted, so its differences are only reported until the next apply."""
    written: list[str] = Field(default_factory=list)
    """The paths that trueup has written, and so may remove."""
    pinned: list[str] = Field(default_factory=list)
    """The members of entries that the manifest set and the cloud would otherwise choose, such as a private address."""
    dropped: list[str] = Field(default_factory=list)
    """The values that have left the manifest, until an update or a replacement has cleared them."""
    unstored: list[str] = Field(default_factory=list)
    """The fingerprints of the differences that writing does not remove. See `plan/unstored.py`."""
    foreign: list[str] = Field(default_factory=list)
    """The entries that someone else wrote."""
    outputs: dict[str, str] = Field(default_factory=dict)
    look_until: datetime | None = None
    """Set while a create may have succeeded and the resource has not been seen. A removal looks for it until then."""
    operation: Operation | None = None
    """Set while a step waits for the cloud, so that a later call or a later pass can go on waiting."""
    listing_lags: bool = False
    """The cloud's list of what this container holds was found to be out of date."""
    never_created: bool = False
    """It counts as deleted, but its create was never sent or was rejected."""

    @property
    def owned(self) -> bool:
        return self.ownership == "owned"

    @property
    def retired(self) -> bool:
        """Whether it is no longer managed, and is listed only so that status can say what became of it."""
        return self.state in (ResourceState.DELETED, ResourceState.KEPT)

    @property
    def shown_state(self) -> str:
        return "NotCreated" if self.never_created and self.state is ResourceState.DELETED else self.state

    def output(self, name: str) -> str | None:
        return self.id if name == "id" else self.outputs.get(name)


Inventory = dict[str, Record]


def output_lookup(inventory: Inventory) -> Callable[[str, str], str | None]:
    """Return the function with which `fields.resolve` finds a resource's id or address in the inventory."""
    return lambda key, output: inventory[key].output(output) if key in inventory else None


class UnconfirmedCreate(Model):
    """A create whose outcome was never learnt. What it may have made is reported, and never deleted on a guess."""

    label: str
    """The label of the resource that it was for."""
    kind: str
    checkpoint: Json
    id: str = ""
    """A later entry with the same id takes this one's place."""
    suspects: list[str] = Field(default_factory=list)
    """The ids of the resources that it may have made."""
    since: float = 0
    """When it was sent, in seconds since the epoch."""
    settled: bool = False
    """The call can no longer take effect."""
    handle: Handle | None = None
    """Where the resource would be, if its id was known beforehand."""


@dataclass(frozen=True)
class OwnerTags:
    """The cluster that a resource's tags name as its owner. Both fields are empty if they name none."""

    cluster: str = ""
    uid: str = ""
    inherited: bool = field(default=False, compare=False)
    """The tags are its container's. That is weaker proof, because anyone could have put it there."""


@dataclass
class Observed:
    """A resource as the cloud shows it. It never leaves the activity that read it."""

    id: str
    fields: Fields
    owner_tags: OwnerTags = OwnerTags()
    guid: str = ""
    health: Literal["ready", "busy", "failed"] = "ready"
    failure: str = ""
    """What is wrong with it, if it has failed in some other way than by its provisioning state."""
    outputs: dict[str, str] = field(default_factory=dict)
    holds_ours: bool = False
    """For a container with no guid, whether something inside it is tagged with the cluster's uid."""
    former_tags: list[str] = field(default_factory=list)
    """Another tool's owner tags, which adoption removes."""
    controller_entries: set[str] = field(default_factory=set)
    """The entries that Kubernetes' cloud controller wrote."""
    users: list[str] = field(default_factory=list)
    """The ids of the resources because of which the cloud would refuse to delete it."""
    dependents: list[str] = field(default_factory=list)
    """The ids of the subnets, route tables and groups that its deletion would harm, even if the cloud allowed it."""
    workloads: list[str] = field(default_factory=list)
    """The ids of the machines and appliances in it or behind it, which its deletion would harm too."""
    left_because: str = ""
    """Why a new cluster must not take back this retained resource, such as that someone else now uses it."""
    parts: list[str] = field(default_factory=list)
    """The ids of what the cloud makes and deletes together with it."""
    children: list[str] = field(default_factory=list)
    """The ids of the resources that are `deleted_with_parent`, whoever made them."""
    outdated: dict[str, Fields] = field(default_factory=dict)
    """By disruption reason, the fields that would renew it. No manifest sets them, so they are not drift."""
    stopped: str = ""
    """If it has been stopped and so takes no write, how to start it."""
    unknown: set[str] = field(default_factory=set)
    """The paths whose real values the cloud does not show for now."""
    body: Json = field(default_factory=dict)
    """The cloud's own document."""

    @property
    def relied_on_by(self) -> list[str]:
        return list(dict.fromkeys([*self.users, *self.dependents, *self.workloads]))

    def id_for(self, handle: Handle) -> str:
        """Return its id, in the handle's spelling if the two differ only in case."""
        return handle.id if handle.id.lower() == self.id.lower() else self.id


@dataclass
class ContainedResource:
    """A resource that was found inside a container, such as a resource group or a network."""

    handle: Handle
    observed: Observed
    deletable: bool = True
    """It is of a kind that trueup can delete by itself."""
    controller: bool = False
    """A reference proves that this cluster's cloud controller made it."""
    temporary: bool = False
    """trueup made it for a moment, and was interrupted before it had removed it."""
    used_by: list[str] = field(default_factory=list)
    """The keys of the cluster's resources that must be deleted before it."""


class Comparison(Flag):
    """What a cloud disregards in a field's value, so that a difference in that respect is not drift."""

    EXACT = 0
    IGNORE_CASE = auto()
    ANY_ALIAS = auto()
    """The cloud may show a list of several ids for one thing, and the manifest can give any of them."""
    IGNORE_ORDER = auto()
    """The list is a set."""
    ADDRESS_RANGES = auto()
    """The list is a set of addresses and ranges, in which one that lies inside another adds nothing."""
    IGNORE_VALUE = auto()
    """The cloud takes the value, and then stores one of its own choice."""
    AT_LEAST = auto()
    """The value is a version, which the cloud may have raised by itself."""
    FALSE_IF_MISSING = auto()
    """The cloud may leave out a switch that is off."""


@dataclass(frozen=True)
class Traits:
    """What the planner must know about a kind of resource. Sets hold paths, or a `collection.member`."""

    taggable: bool = True
    cloud_assigns_id: bool = False
    """The cloud chooses its id, and chooses another each time."""
    immutable: frozenset[str] = frozenset()
    """Changing one of these replaces the resource."""
    irreversible: frozenset[str] = frozenset()
    """A change to one of these paths cannot be undone, as an upgrade cannot. It comes last, and is never rolled back.
    """
    defaulted: frozenset[str] = frozenset()
    """The cloud fills these in when they are omitted."""
    kept_when_omitted: frozenset[str] = frozenset()
    """These keep their value when they leave the manifest, and are only no longer compared."""
    increase_only: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """These can be raised but not lowered. Each path has its values in rising order."""
    fixed_while_in_use: frozenset[str] = frozenset()
    """These lists cannot lose an item while anything uses the resource."""
    copies_ranges: frozenset[str] = frozenset()
    """These are written again once the address ranges of a resource that it needs have changed."""
    paired: bool = False
    """Deleting one breaks any other with the same claims, which then has to be replaced."""
    detachable: frozenset[str] = frozenset()
    """These references can be cleared while their target is replaced."""
    backend_pools: str = ""
    """The collection of entries that machines join, and can leave while they run."""
    workload_entries: frozenset[str] = frozenset()
    """Someone else's entry in one of these collections serves a workload of theirs, so it forbids a replacement."""
    ranges: frozenset[str] = frozenset()
    """These address ranges grow before, and shrink after, the resources that live in them."""
    container: bool = False
    """Deleting it deletes what is inside."""
    deletes_in_bulk: bool = False
    """Deleting the container is also the quickest way to delete what is inside."""
    deleted_with_parent: bool = False
    """Deleting its parent deletes it, and it may be impossible to delete before that."""
    create_before_destroy: bool = False
    """It is replaced by a resource of the same name with another id. See `plan/successors.py`."""
    carried_over: frozenset[str] = frozenset()
    """Such a successor is created with the values that its predecessor has in these."""
    never_external: bool = False
    """The cluster must own it. One that exists without an owner is refused, unless the apply adopts it."""
    serves_network: bool = False
    """Any machine in the network may rely on it, although nothing refers to it."""
    follows_holder: bool = False
    """It stays in the cluster while a resource that was given no other holds it, and is deleted after its holder."""
    location_fields: frozenset[str] = frozenset()
    """If the cloud assigns ids, these say where the resource is, when no second one can be in the same place."""
    proof_tag_prefix: str = ""
    """Its tags with this prefix prove that the cluster owns the untaggable resources that use it."""
    loss_on_delete: str = ""
    """What the cloud deletes with it that no plan can list. The change that deletes or replaces it says so."""
    loss_on_recreate: str = ""
    """What is lost if it is created again. If this is set, that needs consent."""
    recreated_by_repair: bool = True
    """Whether drift repair creates it again when it has vanished."""
    in_kubernetes: bool = False
    """It can be read only while the cluster's API answers, and it goes with the machines."""
    documents: frozenset[str] = frozenset()
    """These hold a JSON document as text. It is compared as a whole, and a plan shows the members that change."""
    is_controllers: Callable[[Resource, str, Observed], bool] = lambda resource, path, live: False
    """Recognises an entry of the cloud controller's that is not among `Observed.controller_entries`."""
    overrides: Callable[[Resource, Fields, Fields], Iterable[tuple[str, str]]] = lambda resource, ours, others: ()
    """Given our entries and other people's, yields the path of each of theirs that defeats the manifest, and how."""
    comparisons: Mapping[str, Comparison] = field(default_factory=dict)
    """How each path or `collection.member` is compared. One that is not listed is compared exactly."""


@dataclass
class Graph:
    """The resources that a manifest asks for."""

    resources: list[Resource]
    """Each comes after everything that it refers to."""
    outputs: Json = field(default_factory=dict)
    """The cluster's outputs, which may hold references."""
    warnings: list[str] = field(default_factory=list)
