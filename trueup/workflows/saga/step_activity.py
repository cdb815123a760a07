"""Runs one step as one activity on one resource."""

import asyncio

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError

from trueup.model import contracts
from trueup.model.contracts import StepInput, StepResult
from trueup.model.plan import Action, Step
from trueup.model.resource import ClusterIdentity, Inventory, Record
from trueup.workflows import activity_calls
from trueup.workflows.activity_calls import ActivityFailure

_ACTIVITY_TYPES = {
    Action.CREATE: contracts.CREATE_RESOURCE,
    Action.DELETE: contracts.DELETE_RESOURCE,
    Action.SKIP: contracts.SKIP_RESOURCE,
}
_PROOF_FIELDS = {"key", "kind", "name", "confirmed", "guid", "former_uid"}


def start(
    owner: ClusterIdentity, inventory: Inventory, step: Step, *, checkpoint_is_new: bool, may_suspend: bool
) -> workflow.ActivityHandle[StepResult]:
    """Start the step's activity with only the parts of the inventory that it reads, to keep the history small."""
    record = inventory[step.key]
    step_input = StepInput(
        owner=owner,
        action=step.action,
        record=record.model_copy(update={"written": [], "foreign": [], "claims": [], "outputs": {}}),
        fields=step.fields,
        checkpoint_is_new=checkpoint_is_new,
        covers=[Record(**inventory[key].model_dump(include=_PROOF_FIELDS)) for key in step.covers],
        whole_group=step.whole_group,
        may_suspend=may_suspend,
    )
    activity_type = _ACTIVITY_TYPES.get(step.action, contracts.UPDATE_RESOURCE)
    operation = record.operation
    is_long_wait = bool(operation and operation.is_long and operation.is_continued_by(step.action, owner.revision))
    return activity_calls.start(
        activity_type,
        step_input,
        StepResult,
        _summary(step, record),
        activity_id=step.id,
        heartbeat_timeout=activity_calls.heartbeat_timeout(is_long_wait=is_long_wait),
    )


async def outcome(
    call: workflow.ActivityHandle[StepResult], step: Step, record: Record
) -> tuple[StepResult, ActivityFailure | None]:
    """Wait for the activity. One that was cancelled or lost keeps the checkpoint and operation that were on record."""
    try:
        return await call, None
    except (ActivityError, asyncio.CancelledError) as error:
        result = StepResult(state="unfinished", checkpoint=record.checkpoint, operation=record.operation)
        if not isinstance(error, ActivityError) or isinstance(error.cause, CancelledError):
            return result, None
        failure = activity_calls.failure_of(error)
        if isinstance(error.cause, ApplicationError) and len(error.cause.details) > 1:
            return StepResult.model_validate(error.cause.details[1]), failure
    condition = result.condition = failure.condition
    condition.resource, condition.message = record.id, f"cannot {_summary(step, record)}: {condition.message}"
    result.state = "blocked"
    if step.action is Action.CREATE and condition.reason == "WorkerLost" and record.id:
        # The lost worker may have sent the create, and a rollback that believed "not found" would leak the resource.
        result.look_until = workflow.now() + contracts.SHOWS_UP_WITHIN
    return result, failure


def _summary(step: Step, record: Record) -> str:
    notes = [step.note, f"with the {len(step.covers)} resources in it" if step.covers else ""]
    return f"{step.action} {record.label}" + "".join(f" ({note})" for note in notes if note)
