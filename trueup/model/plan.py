"""A plan in its two forms: the steps that a workflow runs, and the preview that a person reads."""

from collections import Counter
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from trueup.model.base import Json, Model
from trueup.model.errors import Refused
from trueup.model.fields import Fields
from trueup.model.kubernetes import StoredAuthorities
from trueup.model.plan_basis import PlanBasis
from trueup.model.pool import PoolSpec
from trueup.model.resource import ClusterIdentity, Record, UnconfirmedCreate
from trueup.model.services import ServiceRemoval
from trueup.model.status import Condition, Leftover, Notice
from trueup.model.watch import Watch


class Action(StrEnum):
    """What a step does to its resource."""

    CREATE = "create"
    UPDATE = "update"
    ADOPT = "adopt"
    RELEASE = "release"
    """Take the owner tags off a resource that the manifest now gives by id."""
    DETACH = "detach"
    """Clear the references to a resource that is about to be replaced."""
    TRIM = "trim"
    """Give up the address ranges or backend pools that nothing uses any more, or have a peering take up new ranges."""
    RESTORE = "restore"
    """Write back the values that a saga changed."""
    KEEP = "keep"
    """Retain a resource with `onDelete: keep`: give it the uid `released`, and stop managing it."""
    CHECK_LISTING = "check"
    """Make sure that the cloud's list of what a container holds is current."""
    DELETE = "delete"
    SKIP = "skip"
    """Do nothing, so that the history shows that an unmanaged resource was left alone."""


class Step(Model):
    """One activity on one resource."""

    action: Action
    key: str
    fields: Fields = Field(default_factory=dict)
    before: Fields = Field(default_factory=dict)
    """What those fields held, for the undo log."""
    after: list[str] = Field(default_factory=list)
    """The ids of the steps that it waits for."""
    late: bool = False
    """It also waits for every step that is not late. Listing those in `after` would make a plan quadratic in size."""
    needs: list[str] | None = None
    """The record's `needs` once the step is done, if they change."""
    claims: list[str] | None = None
    """The record's `claims` once the step is done, if they change."""
    written: list[str] | None = None
    pinned: list[str] | None = None
    """The record's `written` and `pinned` once the create of a replacement starts. Until then, the old ones hold."""
    covers: list[str] = Field(default_factory=list)
    """The keys of the resources that are deleted with this container."""
    whole_group: bool = Field(False, alias="whole")
    """Other people's resources may be deleted with the container too."""
    note: str = ""
    stage: int = 0
    """It starts only after the machine pools of all earlier stages are in place."""
    irreversible: bool = False
    """It cannot be undone, although it removes nothing. Once it has started, the saga only goes forward."""
    event: Notice | None = None
    """For a repair, the event to add once the step is done."""

    @property
    def id(self) -> str:
        return f"{self.action} {self.key}"

    @property
    def is_write(self) -> bool:
        """Whether the step writes the manifest's values."""
        return self.action in (Action.CREATE, Action.UPDATE)

    @property
    def is_removal(self) -> bool:
        """Whether the step takes something away. Once such a step has started, the saga only goes forward."""
        return self.action in (Action.DETACH, Action.TRIM, Action.KEEP, Action.DELETE)


class Policy(Model):
    """The parts of a manifest that steer the workflow itself."""

    interval: float = 60
    on_failure: Literal["rollback", "retry"] = "rollback"
    deletion_protection: bool = False
    expire_after: float | None = Field(None, exclude_if=lambda seconds: seconds is None)
    """The seconds from the last apply to the cluster's deletion."""


class DesiredState(Model):
    """A manifest that has passed validation, with the parts of it that the workflow reads."""

    manifest: Json
    policy: Policy = Policy()
    outputs: Json = Field(default_factory=dict)
    pools: list[PoolSpec] = Field(default_factory=list)
    disks_to_delete: dict[str, list[str]] = Field(default_factory=dict)
    """By pool, the keys of the data disks whose deletion was agreed to when this manifest was applied."""

    @property
    def labels(self) -> dict[str, str]:
        return dict(self.manifest.get("metadata", {}).get("labels") or {})

    @property
    def has_kubernetes(self) -> bool:
        return any(spec.kubernetes for spec in self.pools)


class Detachment(Model):
    """The point in an apply at which the pools take their machines out of load balancers that are to be deleted."""

    ids: list[str]
    """The ids of those load balancers."""
    steps: list[str]
    """The ids of the steps that come afterwards. All others come before, so that the outage is short."""


class Plan(Model):
    """What a planning activity returns. The workflow runs it as recorded, so a better planner never breaks replay."""

    steps: list[Step] = Field(default_factory=list)
    records: list[Record] = Field(default_factory=list)
    """The records that differ from the inventory's."""
    dropped: list[str] = Field(default_factory=list)
    """The keys that leave the inventory."""
    conditions: list[Condition] = Field(default_factory=list)
    events: list[Notice] = Field(default_factory=list)
    """What the plan found that is news. Each is added as the plan's records take effect."""
    leftovers: list[Leftover] = Field(default_factory=list)
    unconfirmed_creates: list[UnconfirmedCreate] | None = Field(None, alias="doubts")
    """All that remain, if they differ from those in the state."""
    owner: ClusterIdentity | None = None
    """Set only in the first plan of a request."""
    desired: DesiredState | None = None
    service_removal: ServiceRemoval | None = None
    """Set in a delete's plan if Services of type LoadBalancer are to be removed before the pools."""
    resealed: StoredAuthorities | None = None
    """The cluster's certificate authorities under the worker's newest key, if an older one had sealed them."""
    staged: bool = False
    """Whether each step's `stage` is set. It is not in the plans that release 0.1.0 recorded."""
    detachment: Detachment | None = None
    leaving_balancers: list[str] = Field(default_factory=list)
    """The ids of the load balancers that are deleted once the pools have rolled."""
    irreversible_pools: list[str] = Field(default_factory=list)
    """The pools that cannot go back to their old spec. Once one has begun to roll, the saga only goes forward."""
    indexed: bool = False
    """Release 0.1.0 recorded here that the namespace has the search attributes, and its histories replay by it."""
    summary: str = ""
    """An apply's changes in one line, for its event."""
    forward_only: bool = False
    """A rollback would destroy something that this apply did not make."""
    watch: Watch | None = None
    """Set by an idle check after which only a change to what it read can make work."""


class FieldChange(Model):
    """One field's old and new value, in a preview."""

    path: str
    from_: Any = Field(alias="from")
    to: Any
    forces_replacement: bool = False


class Change(Model):
    """What a plan does to one resource, in a preview."""

    action: Literal["create", "update", "replace", "adopt", "release", "delete"]
    kind: str
    name: str
    id: str
    fields: list[FieldChange] = Field(default_factory=list)
    destructive: bool = False
    """The change needs consent."""
    note: str = ""


class External(Model):
    """A resource that the cluster uses and does not own, in a preview."""

    kind: str
    name: str
    id: str
    cluster: str = ""
    """The cluster that owns it, where the cloud shows that."""


class Preview(Model):
    """A plan as people read it."""

    name: str = ""
    target: str = ""
    """The cloud's endpoint and account."""
    changes: list[Change] = Field(default_factory=list)
    external: list[External] = Field(default_factory=list)
    leftovers: list[Leftover] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    basis: PlanBasis | None = None
    """A plan that release 0.1.0 saved has none."""

    @property
    def removals(self) -> list[str]:
        """The ids whose deletion or replacement needs consent."""
        return [change.id for change in self.changes if change.destructive]

    @property
    def consent(self) -> list[str]:
        """The ids that an apply which is given this plan may delete, replace or adopt."""
        return [change.id for change in self.changes if change.destructive or change.action == "adopt"]

    def without_removals(self) -> "Preview":
        """Return the plan to hold an apply to, if nobody has agreed to its deletions and replacements."""
        return self.model_copy(update={"changes": [change for change in self.changes if not change.destructive]})

    def require_basis(self) -> PlanBasis:
        if self.basis is None:
            raise Refused(
                "the plan does not say what it was made from, so it cannot be checked. A worker of release 0.1.0 made "
                "it. Upgrade any worker that still runs that release, and make a new plan"
            )
        return self.basis

    def tally(self) -> str:
        counts = Counter(change.action for change in self.changes)
        return ", ".join(f"{count} to {action}" for action, count in counts.items()) or "no changes"
