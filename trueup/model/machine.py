"""The state of a machine pool's workflow, and the messages that it exchanges with its cluster and its activities."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from pydantic import Field

from trueup.model.base import Model, digest_of
from trueup.model.kubernetes import KubernetesAccess
from trueup.model.limits import PoolRunLimits
from trueup.model.plan import Step
from trueup.model.pool import PoolSpec
from trueup.model.resource import ClusterIdentity, Inventory, Record
from trueup.model.secret import Secret
from trueup.model.status import Condition, MachineStatus, Notice
from trueup.model.watch import Watch

MACHINE_POOL = "MachinePool"
PLAN_POOL, DRAIN_NODE, DELETE_NODE = "PlanPool", "DrainNode", "DeleteNode"
COMMAND_SIGNAL, REPORT_SIGNAL = "order", "pool_report"

POOL_TAG, MACHINE_TAG, TEMPLATE_TAG = "trueup-pool", "trueup-machine", "trueup-template"
SIZE_TAG = "trueup-size"
"""The size that a machine was launched with."""
KUBERNETES_TAG = "trueup-kubernetes"
"""The version of Kubernetes that a machine was launched for, if trueup runs Kubernetes on it."""
SCRATCH_TAG = "trueup-scratch"
"""Marks a disk that was created as scratch, or that a user has agreed may become scratch."""
EVERY_ZONE = "*"


class MachineStage(StrEnum):
    """Where a machine is in its life. The first six follow each other in this order."""

    CREATING = "Creating"
    STARTING = "Starting"
    """It exists, and has not yet been healthy."""
    READY = "Ready"
    DRAINING = "Draining"
    DELETING = "Deleting"
    CLEANING = "CleaningUp"
    """It is gone or has never served, and whatever is left of it is being deleted."""
    DETACHED = "Detached"
    """Only its data disks are left, and they wait for its replacement."""
    MISSING = "Missing"
    """It is a control-plane machine that has vanished. It is replaced once etcd agrees, or else a user asks."""
    LOST = "Lost"
    """It exists, but the pool can no longer prove that it owns it."""


LAUNCHING = (MachineStage.CREATING, MachineStage.STARTING)
TERMINATING = (MachineStage.DRAINING, MachineStage.DELETING, MachineStage.CLEANING)


class Machine(Model):
    """One machine of a pool. What identifies each of its cloud resources is in that resource's `Record`."""

    name: str
    stage: MachineStage
    since: datetime
    """When it entered this stage."""
    created_at: datetime = Field(alias="born")
    key: str = ""
    """The key of the machine's own resource. It is empty if only its parts are left."""
    parts: list[str] = Field(default_factory=list)
    """The keys of its network interface and its disks."""
    id: str = ""
    """The id that status shows. It is copied from the record."""
    address: str = ""
    size: str = ""
    zone: str = ""
    template: str = ""
    """The hash of the template that it was made from."""
    kubernetes_version: str = ""
    node: str = ""
    """The name of its Node, if that differs from its own."""
    first: bool = False
    """It founds the Kubernetes cluster, which the other machines join."""
    reasons: dict[str, datetime] = Field(default_factory=dict)
    """The reasons to disrupt it, each with the time at which it was first seen."""
    unhealthy_since: datetime | None = Field(None, alias="ailingSince")
    replaces: str = ""
    """The name of the machine that is terminated once this one is ready."""
    is_extra: bool = Field(False, alias="relieved")
    """It is being terminated while another machine serves in its place, so a budget's total leaves it out."""
    drained: bool = False
    may_join: bool = False
    """It is a control-plane machine that has never been ready, so its kubeadm may yet add it to etcd."""
    abandoned: bool = False
    """It goes with its whole control plane, so nothing waits for it to leave etcd."""
    vanished_from: MachineStage | None = None
    """The stage to which it returns if the cloud was wrong to deny that it exists."""
    failure: Condition | None = None
    """The terminal error that ended its launch."""
    former_uid: str | None = None
    """The uid on those of its resources that an adoption has yet to retag. It stands in for a record of each."""
    disposable_disks: list[str] = Field(default_factory=list)
    """The keys of persistent disks that go with it: those made for it until it starts, and those of a rollback."""
    moving_disks: bool = False
    """It is giving up its data disks, or taking them over, in a replacement that the pool began."""
    resized: bool = False
    """Someone changed its size after it was launched."""
    guid: str = ""
    adopted_by: str = Field("", alias="heldBy")
    """Only state from release 0.1.0 has this apply id and the guid. The next pass moves both into the record."""

    @property
    def resource_keys(self) -> list[str]:
        return [self.key, *self.parts] if self.key else self.parts

    @property
    def node_name(self) -> str:
        return self.node or self.name

    @property
    def token_nonce(self) -> str:
        return self.created_at.isoformat()

    def enter(self, stage: MachineStage, now: datetime) -> None:
        self.stage, self.since = stage, now

    def status(self, pool: str, records: Inventory) -> MachineStatus:
        state = "NotReady" if self.stage is MachineStage.READY and self.unhealthy_since else self.stage.value
        shown = self.model_dump(include={"name", "zone", "size", "address", "id"})
        is_held = self.key in records and records[self.key].held_since_adoption
        return MachineStatus(pool=pool, state=state, reasons=list(self.reasons), held_since_adoption=is_held, **shown)


class BackOff(Model):
    """The wait after a failed launch, which doubles with each failure in a row."""

    count: int
    until: datetime
    cause: Condition
    is_transient: bool = False
    """The cause is a passing fault of the cloud, for which an apply is not rolled back."""


class PoolInventory(Model):
    """A pool's machines, and what it remembers between passes. The machines can be found again from their tags."""

    machines: dict[str, Machine] = Field(default_factory=dict)
    last_number: int = 0
    """The number at the end of the newest machine's name."""
    founded: bool = False
    """The founding machine has started, or the pool had machines before it had this inventory."""
    newest_version: str = ""
    """The newest version of Kubernetes with which a control-plane machine has started."""
    shortages: dict[str, datetime] = Field(default_factory=dict)
    """Until when each `size/zone` that had no capacity is passed over. A quota's have `EVERY_ZONE` as their zone."""
    shortage_cause: Condition | None = None
    """The last error that ruled a size out in every zone."""
    launch_back_off: BackOff | None = Field(None, alias="launching")
    replacement_back_off: BackOff | None = Field(None, alias="replacing")
    written: list[str] = Field(default_factory=list)
    """The tags and entries that the pool has written, and so may remove."""
    unstored: list[str] = Field(default_factory=list)
    """The fingerprints of the differences that writing does not remove. What one machine shows holds for them all."""
    apply_id: str = ""
    replace_request_id: str = Field("", alias="asked")
    reconcile_request_id: str = Field("", alias="checked")
    """These three ids are those of the last command that was planned. A command with another holds a new request."""
    applying: bool = False
    """The pool has not been complete since that apply."""
    new_disks: list[str] = Field(default_factory=list)
    """The keys of the data disks that the apply made, which its rollback may delete."""
    detached_parts: list[str] = Field(default_factory=list)
    """The keys of the parts that were taken out of a load balancer. A listing that lags may still show them in it."""
    disk_sizes: dict[str, int] = Field(default_factory=dict)
    """The sizes that the spec gave the data disks at the last pass."""
    revision: str = ""
    """The newest revision that any command has had."""
    outdated_by: str | None = None
    """The state is older than the cloud, and the pool does nothing until a command has a later revision than this."""

    def in_stage(self, *stages: MachineStage) -> list[Machine]:
        return [machine for machine in self.machines.values() if machine.stage in stages]


class PoolCommand(Model):
    """The signal by which a cluster tells a pool all that it wants of it. Each command replaces the one before."""

    serial: int
    owner: ClusterIdentity
    cluster_first_run_id: str = Field(alias="chain")
    """Identifies the chain of runs of the cluster's workflow. The pool stops once that chain has ended."""
    spec: PoolSpec
    goal: Literal["run", "remove", "delete", "forget"] = "run"
    """`remove` drains and deletes the machines, `delete` skips the drain, and `forget` leaves them as they are."""
    paused: bool = False
    apply_id: str = ""
    adopt: bool = False
    is_rollback: bool = Field(False, alias="undoing")
    may_found: bool = Field(False, alias="founder")
    """No other pool has had control-plane machines, so one of this pool's may found the Kubernetes cluster."""
    machines_to_replace: list[str] = Field(default_factory=list, alias="requested")
    replace_request_id: str = Field("", alias="asked")
    """The id of the last request to replace a machine."""
    reconcile_request_id: str = Field("", alias="checked")
    disks_to_delete: list[str] = Field(default_factory=list)
    """The keys of the data disks that the user has agreed to lose."""
    detach_from: list[str] = Field(default_factory=list)
    """The ids of the load balancers that the machines must stay out of, while the cluster deletes them."""
    leaving_balancers: list[str] = Field(default_factory=list)
    """The ids of those that it deletes after this roll. Machines leave all their pools, the cloud controller's too."""
    issued_at: datetime | None = Field(None, alias="issued")
    last_report_digest: str | None = Field(None, alias="heard")
    """The digest of the last report that the cluster holds. It is empty if the cluster holds none."""

    def is_newer_than(self, other: "PoolCommand") -> bool:
        """Compare by time as well, because a cluster whose workflow was reset counts again from an earlier serial."""
        issued_later = self.issued_at is not None and (other.issued_at is None or self.issued_at > other.issued_at)
        return self.serial > other.serial or issued_later or self.owner.uid != other.owner.uid

    def has_same_intent(self, other: "PoolCommand") -> bool:
        """Return whether the two differ at most in a request to check the pool or to replace a machine."""
        requests = ("machines_to_replace", "replace_request_id", "reconcile_request_id")
        ignored = {name: getattr(other, name) for name in (*requests, "serial", "issued_at", "last_report_digest")}
        return self is other or dict(self) | ignored == dict(other)

    @property
    def api_access(self) -> Secret | KubernetesAccess | None:
        """How the pool reaches Kubernetes: by trueup's own access, by the user's kubeconfig, or not at all."""
        return self.owner.kubernetes if self.spec.kubernetes else self.spec.kubeconfig


def undo_id(apply_id: str) -> str:
    """Return the `apply_id` of the command that rolls this apply back."""
    return f"{apply_id}/undo"


def pool_id(cluster: str, pool: str) -> str:
    """Return the id of a pool's workflow."""
    return f"cluster/{cluster}/pool/{pool}"


def pool_workflow_id(command: PoolCommand) -> str:
    return pool_id(command.owner.name, command.spec.name)


def pool_resource_id(pool: str) -> str:
    """Return the id by which plans and conditions refer to a pool."""
    return f"machinePool/{pool}"


class PoolReport(Model):
    """The signal by which a pool tells its cluster how it is doing."""

    pool: str
    uid: str
    serial: int
    """The serial of the command that this report answers."""
    machines: list[MachineStatus] = Field(default_factory=list)
    conditions: list[Condition] = Field(default_factory=list)
    events: list[Notice] = Field(default_factory=list)
    """What has happened since the last report."""
    busy: bool = False
    """Work is under way that needs nobody's help."""
    complete: bool = False
    """The pool has the machines that it should have, and nothing else."""
    failure: Condition | None = None
    newest_version: str = Field("", exclude_if=lambda version: not version)
    has_steps_in_flight: bool = Field(False, exclude_if=lambda has_steps: not has_steps)

    def digest(self) -> str:
        return digest_of(self.model_dump(mode="json", exclude={"events"}))

    @property
    def is_rolling(self) -> bool:
        return self.busy and any(each.reasons or each.state == MachineStage.DRAINING for each in self.machines)

    @property
    def blocker(self) -> Condition:
        """The condition that best explains why a pool which is not busy is not complete either."""
        unknown = Condition(reason="PoolIncomplete", message=f"pool {self.pool} has work left, and tries again")
        return self.failure or min(self.conditions, key=lambda condition: not condition.degrades, default=unknown)


class PoolLink(Model):
    """What a cluster's workflow knows of one of its pools."""

    command: PoolCommand = Field(alias="order")
    sent_serial: int = Field(0, alias="sent")
    report: PoolReport | None = None
    saga_waits_for: Literal["rest", "success"] | None = Field(None, alias="awaited")
    """With `rest` the saga waits until the pool is idle, and with `success` until it is complete as well."""
    request_ids: list[str] = Field(default_factory=list, alias="requests")
    """The requests that end when the pool is idle."""

    @property
    def current_report(self) -> PoolReport | None:
        """The report, if it answers the latest command."""
        return self.report if self.report and self.report.serial == self.command.serial else None

    @property
    def has_just_founded(self) -> bool:
        """Whether the control plane that this saga creates has a machine that serves, although it may still grow."""
        machines = self.current_report.machines if self.current_report else []
        is_new = self.command.spec.runs_etcd and self.command.may_found
        return is_new and any(each.state == MachineStage.READY for each in machines)

    @property
    def is_idle(self) -> bool:
        return self.current_report is not None and not self.current_report.busy


class PoolState(Model):
    """The input of a pool's workflow, which carries it across continue-as-new."""

    format: Literal[1, 2]
    uid: str
    """The uid of the cluster that the inventory belongs to."""
    command: PoolCommand = Field(alias="order")
    inventory: PoolInventory = Field(default_factory=PoolInventory, alias="roster")
    records: Inventory = Field(default_factory=dict)
    """The records of the machines' resources. `plan/pool/records.py` explains which of them are held."""
    report: PoolReport | None = None
    """The last report that was sent."""
    events: list[Notice] = Field(default_factory=list)
    """The events that have not been sent yet."""
    polls: int = Field(0, alias="waits")
    """How many passes in a row have waited for work that made no progress."""
    limits: PoolRunLimits = Field(default_factory=PoolRunLimits)


class PlanPoolInput(Model):
    """The input of the activity that plans one pass."""

    command: PoolCommand = Field(alias="order")
    inventory: PoolInventory = Field(alias="roster")
    records: Inventory = Field(default_factory=dict)
    idle: bool = False
    """Nobody is waiting for the plan, so its reads give way to others."""
    in_flight: dict[str, list[str]] = Field(default_factory=dict)
    """The machines whose work from an earlier pass is still running, by name, each with the keys of its steps."""


class NodeInput(Model):
    """The input of the activities that drain and delete a Node."""

    name: str
    """The name of the machine."""
    node: str = ""
    """The name of its Node, if that differs."""
    access: Secret | KubernetesAccess = Field(alias="kubeconfig", union_mode="smart")
    since: datetime
    """When the drain began."""
    deadline: datetime | None = None
    """When every pod must be gone."""

    @property
    def node_name(self) -> str:
        return self.node or self.name


class DrainResult(Model):
    """How far a drain has come. It is `blocked` when every pod that could go has gone, and the rest are protected."""

    state: Literal["done", "waiting", "blocked"]
    message: str = ""
    """What blocks it, or the volumes that it is waiting for."""


class PoolPlan(Model):
    """The work of one pass. The workflow runs it as recorded, so a better planner never breaks replay."""

    inventory: PoolInventory = Field(alias="roster")
    steps: list[Step] = Field(default_factory=list)
    records: list[Record] = Field(default_factory=list)
    """The records that are new or have changed."""
    dropped: list[str] = Field(default_factory=list)
    """The keys of the records that are no longer needed."""
    drains: list[NodeInput] = Field(default_factory=list)
    dead_nodes: list[NodeInput] = Field(default_factory=list)
    """The Nodes to delete, because their machines are gone."""
    background: dict[str, list[str]] = Field(default_factory=dict)
    """The machines whose work the next pass does not wait for, by name, each with the keys of its steps."""
    conditions: list[Condition] = Field(default_factory=list)
    events: list[Notice] = Field(default_factory=list)
    starting: bool = False
    """A machine is booting, or a resource whose create got no answer may yet appear."""
    awaits_kubernetes: bool = False
    """A replacement cannot be judged until Kubernetes answers again."""
    longest_poll: float | None = None
    """The most seconds until the next pass, while other machines queue behind one that is joining."""
    complete: bool = False
    orphaned: bool = False
    """The cluster's workflow has ended, or no longer knows of this pool, so the pool's workflow must end too."""
    watch: Watch | None = None
    """Set by an idle pass that finds the pool at rest."""

    def applied_to(self, records: Inventory) -> Inventory:
        """Return the records as they are when this plan's steps begin."""
        dropped = set(self.dropped)
        return {record.key: record for record in (*records.values(), *self.records) if record.key not in dropped}
