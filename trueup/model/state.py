"""What a cluster's workflow carries across continue-as-new. There is no other database."""

from datetime import datetime, timedelta
from typing import Literal

from pydantic import Field

from trueup.model.attribution import Attribution
from trueup.model.base import Model
from trueup.model.errors import Refused
from trueup.model.fields import Fields
from trueup.model.history import StoredGeneration
from trueup.model.limits import RunLimits
from trueup.model.machine import PoolLink
from trueup.model.plan import DesiredState
from trueup.model.request import Outcome, Request
from trueup.model.resource import ClusterIdentity, Inventory, Record, UnconfirmedCreate
from trueup.model.services import ServiceRemoval
from trueup.model.status import Condition, Event, Leftover, Phase
from trueup.model.webhook import DeliveryState

Format = Literal[1, 2]
"""A worker does not take up state in a format that is newer than its own. The task waits for a worker that can."""
FORMAT: Format = 2


class UndoLog(Model):
    """Everything that a saga may have done, each written down before it is done. Compensation is planned from it."""

    created: list[str] = Field(default_factory=list)
    """The keys of the resources that the saga set out to create."""
    changed: dict[str, Fields] = Field(default_factory=dict)
    """By key, the earlier values of the fields that it set out to change."""
    records: dict[str, Record | None] = Field(default_factory=dict)
    """By key, the earlier record of each resource whose record it changed, or None if there was none."""


class Saga(Model):
    """A create or a change that has begun and has not ended."""

    request: Request
    """The apply that began it, without its manifest, which is in `desired`."""
    desired: DesiredState
    undo: UndoLog = Field(default_factory=UndoLog)
    forward_only: bool = False
    """It has done something that cannot be undone, so a failure is retried and is not rolled back."""
    was_suspended: bool = False
    """It has planned again while it waited for an operation, and may have repaired drift in that plan."""
    stage: int = 0
    """The stage of the plan that it has reached."""
    pools_done: bool = False
    """The pools of every stage are in place, so the remaining steps may run."""
    failure: str | None = None
    """Once this is set, the saga is rolling back."""
    failure_reason: str = ""


class Pause(Model):
    """Why a cluster is paused, and until when."""

    until: datetime | None = None
    reason: str = ""
    by: Attribution | None = None


class PostponedExpiry(Model):
    """Why a cluster that has expired is not being deleted, and when that is tried again."""

    condition: Condition
    until: datetime


class ManagedState(Model):
    """What trueup manages for a cluster. It is the part of the state that planning reads."""

    owner: ClusterIdentity
    desired: DesiredState | None = None
    """The last manifest that was applied in full."""
    inventory: Inventory = Field(default_factory=dict)
    saga: Saga | None = None
    unconfirmed_creates: list[UnconfirmedCreate] = Field(default_factory=list, alias="doubts")

    @property
    def stored(self) -> DesiredState | None:
        """The manifest that governs a delete: the applied one, or that of a create under way."""
        return self.desired or (self.saga.desired if self.saga else None)

    @property
    def newest(self) -> DesiredState | None:
        """The manifest of the saga under way, or else the applied one."""
        return self.saga.desired if self.saga else self.desired

    @property
    def pool_names(self) -> set[str]:
        """The pools of the applied manifest, and of the one that is being applied."""
        manifests = [self.desired, self.saga.desired if self.saga else None]
        return {spec.name for desired in manifests if desired for spec in desired.pools}


class QueuedRequest(Model):
    """A request that has been acknowledged, and that the controller has not yet finished with."""

    verb: Literal["reconcile", "pause", "forget", "replace"]
    request_id: str
    machine: str = ""
    by: Attribution | None = None
    """It is kept only for a forget, whose event comes later."""


class UnansweredWrite(Model):
    """A step's report that the cloud has not answered its write. Status would otherwise show no reason for the wait."""

    condition: Condition
    workflow_id: str
    """The workflow, of the cluster or of a pool, that runs the step."""
    is_over: bool = False
    reported_at: datetime | None = Field(None, alias="heard")


class ClusterState(Model):
    """All of a cluster's state. `workflows/cluster/transitions.py` has the ways in which it changes."""

    format: Format
    managed: ManagedState = Field(alias="ledger")
    generation: int = 0
    applied_generation: int = 0
    generations: list[StoredGeneration] = Field(default_factory=list)
    source: str = ""
    """The file of the last apply that came from one, also if that apply changed nothing."""
    queued_apply: Request | None = Field(None, alias="waiting")
    """The newest apply that has not yet begun."""
    delete_requests: list[Request] = Field(default_factory=list, alias="deletions")
    delete_started: bool = Field(False, alias="deleting")
    """One of the delete requests has passed its checks, so there is no way back."""
    service_removal: ServiceRemoval | None = None
    """Set from the start of a delete until the Services have gone or been given up on. Then the pools go."""
    queued_requests: list[QueuedRequest] = Field(default_factory=list, alias="accepted")
    pause: Pause | None = None
    expiry_from: datetime | None = None
    """When an apply last began or ended, or a pause ended. `expireAfter` counts from here."""
    postponed_expiry: PostponedExpiry | None = None
    final_phase: Phase | None = Field(None, alias="ending")
    """Once this is set, the workflow ends."""
    blocked_attempts: int = Field(0, alias="setbacks")
    """How many passes in a row could not finish. The back-off grows with it."""
    idle_checks: int = 0
    conditions: list[Condition] = Field(default_factory=list)
    unanswered_writes: list[UnansweredWrite] = Field(default_factory=list, alias="unanswered")
    failure: str | None = None
    """Why the last create or change failed."""
    failure_reason: str = ""
    refusal: str = ""
    """Why the latest signal or update was refused, until another one is accepted."""
    leftovers: list[Leftover] = Field(default_factory=list)
    outcomes: list[Outcome] = Field(default_factory=list)
    events: list[Event] = Field(default_factory=list)
    delivery: DeliveryState | None = None
    pools: dict[str, PoolLink] = Field(default_factory=dict)
    pool_command_serial: int = Field(0, alias="orders")
    """The serial number of the last command that any pool was given."""
    limits: RunLimits = Field(default_factory=RunLimits)

    @property
    def expires_at(self) -> datetime | None:
        """When the cluster is to be deleted. During a change, the later of the two manifests' times holds."""
        spans = [desired.policy.expire_after for desired in (self.managed.stored, self.managed.newest) if desired]
        is_suspended = self.pause or self.delete_requests or self.final_phase
        if is_suspended or self.expiry_from is None or not spans or None in spans:
            return None
        return self.expiry_from + timedelta(seconds=max(filter(None, spans)))

    @property
    def next_expiry_attempt(self) -> datetime | None:
        return self.postponed_expiry.until if self.postponed_expiry and self.expires_at else self.expires_at

    def pool_of(self, machine: str) -> PoolLink:
        for link in self.pools.values():
            if link.report and any(each.name == machine for each in link.report.machines):
                return link
        name = self.managed.owner.name
        raise Refused(f"cluster {name} has no machine named {machine!r}. `trueup machines list {name}` shows them")
