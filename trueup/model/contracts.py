"""The names and payloads by which clients, workflows and activities reach each other."""

from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import Field

from trueup.model.base import Json, Model
from trueup.model.errors import Refused
from trueup.model.fields import Fields
from trueup.model.plan import Action
from trueup.model.request import Outcome, Request, Verb
from trueup.model.resource import ClusterIdentity, Operation, Record, UnconfirmedCreate
from trueup.model.state import ManagedState
from trueup.model.status import Condition, Status

TASK_QUEUE = "trueup"
CLUSTER_PREFIX = "cluster/"
PLAN_PREFIX = "plan/"
"""The ID of a `PlanCluster` that trueup's own client started begins with this."""
VALIDATED_PREFIX = "validated/"
"""The id of an update from trueup's client or a forwarding run begins with this. Both have validated the manifest."""

CREATE_CLUSTER = "CreateCluster"
RECONCILE_CLUSTER = "ReconcileCluster"
DELETE_CLUSTER = "DeleteCluster"
PLAN_CLUSTER = "PlanCluster"
CHECK_WORKER = "CheckWorker"
DISCOVER_CLUSTERS = "DiscoverClusters"
ISSUE_KUBECONFIG = "IssueKubeconfig"
EXPORT_AUTHORITIES = "ExportAuthorities"
DELIVER_EVENTS = "DeliverEvents"

MAKE_PLAN = "MakePlan"
PREVIEW_PLAN = "PreviewPlan"
CREATE_RESOURCE = "CreateResource"
UPDATE_RESOURCE = "UpdateResource"
DELETE_RESOURCE = "DeleteResource"
SKIP_RESOURCE = "SkipResource"
VALIDATE_MANIFEST = "ValidateManifest"
HAS_SEARCH_ATTRIBUTES = "HasSearchAttributes"
PASS_REQUEST = "PassRequest"
FOLLOW_REQUEST = "FollowRequest"
EXAMINE_CLOUDS = "ExamineClouds"
FIND_UNMANAGED = "FindUnmanaged"
DELETE_SERVICES = "DeleteServices"
SEND_EVENT = "SendEvent"
SIGN_CERTIFICATE = "SignCertificate"
SEAL_AUTHORITIES = "SealAuthorities"

ACCESS_SIGNAL = "access_given"
UNANSWERED_SIGNAL = "write_unanswered"
REFUSED_SIGNAL = "signal_refused"
"""A pool that was sent a signal tells its cluster with this one, for the cluster's events."""
CLOSING = "Closing"
"""The type of the error with which a workflow that is about to end rejects an update."""
NO_WEBHOOK = "NoWebhook"
"""The type of the error with which a worker that has no webhook fails `SendEvent`."""

LONG_HEARTBEAT_TIMEOUT = timedelta(seconds=90)
"""The heartbeat time-out of an activity that goes on with a wait which has already been long."""
LONG_FOLLOW = timedelta(seconds=30)
"""After this long, following a request counts as such a wait."""

PAYLOAD_LIMIT = 1_700_000
"""Temporal refuses a payload of 2 MiB. The margin is for events, outcomes and conditions."""

UNDELIVERED_EVENTS_BYTES = 200_000
"""The history of generations leaves this much of that limit to the events that wait for the webhook."""

SHOWS_UP_WITHIN = timedelta(seconds=10)
"""For this long after a create whose outcome is unknown, a removal waits for the resource to show up."""


def cluster_workflow_id(name: str) -> str:
    return CLUSTER_PREFIX + name


def protected(name: str) -> Refused:
    """Return the error that refuses the delete of a protected cluster."""
    message = f"cluster {name} has deletionProtection. Apply a manifest without it first"
    return Refused(message, reason="DeletionProtected")


def none_selected(selector: str) -> str:
    return f"no cluster matches the selector {selector}. `trueup list` shows each cluster's labels"


def off_record(name: str) -> str:
    """Return the message for a request that ended so long ago that its outcome has been dropped."""
    return f"the outcome of this request is no longer on record. See `trueup status {name}`"


class PlanInput(Model):
    """The input of the `MakePlan` activity."""

    purpose: Literal["apply", "repair", "report", "rollback", "delete"]
    managed: ManagedState = Field(alias="ledger")
    request: Request | None = None
    """A new apply, or the delete. The plan of a delete has none if it is for a cluster that has expired."""
    idle: bool = False
    """Nobody is waiting for this plan. If it finds nothing to do, it comes with a watch."""


class StepInput(Model):
    """The input of a step's activity."""

    owner: ClusterIdentity
    action: Action
    record: Record
    fields: Fields = Field(default_factory=dict)
    covers: list[Record] = Field(default_factory=list)
    """The resources that are deleted with this container."""
    whole_group: bool = Field(False, alias="whole")
    may_suspend: bool = False
    """The workflow can check for drift while this step's operation runs, so the step hands it over sooner."""
    checkpoint_is_new: bool = Field(False, alias="fresh")
    """The previous call returned the record's checkpoint, so nothing has been sent under it yet."""


class StepResult(Model):
    """The result of a step's activity. Most fields are those of the `Record` that the workflow writes them to."""

    state: Literal["done", "unfinished", "blocked", "stale"]
    """After `unfinished` the workflow calls again. After `stale` the cloud is not as planned, so it plans again."""
    id: str = ""
    guid: str = ""
    confirmed: bool = False
    outputs: dict[str, str] = Field(default_factory=dict)
    checkpoint: Json | None = None
    unconfirmed_create: UnconfirmedCreate | None = Field(None, alias="doubt")
    operation: Operation | None = None
    unstored: list[str] = Field(default_factory=list)
    look_until: datetime | None = None
    listing_lags: bool = False
    was_deferred: bool = False
    """The step is blocked by a rate limit and has sent no write, so it can be called again just as it was planned."""
    condition: Condition | None = None


class ForwardRequestInput(Model):
    """The request that a forwarding run passes to the cluster's own workflow."""

    verb: Verb
    input: Any = None
    request_id: str


class Progress(Model):
    """A cluster's status, with the outcome so far of one request."""

    status: Status
    outcome: Outcome | None = None

    @property
    def ended(self) -> bool:
        return self.outcome is None or self.outcome.state != "running"


class WatchInput(Model):
    """The request whose progress a forwarding run follows."""

    name: str
    request_id: str
    seen: str = ""
    """A digest of the status that the run already shows."""


class WatchResult(Model):
    """New progress, and the input with which to go on following the request."""

    watch: WatchInput
    progress: Progress
