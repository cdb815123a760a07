"""The activities that perform a step, and how a cloud's error becomes the step's outcome."""

import asyncio
from dataclasses import dataclass

from temporalio import activity

from trueup.activities.failures import application_error, explain
from trueup.activities.heartbeat import heartbeating
from trueup.activities.step_attempt import StepAttempt
from trueup.clouds.connections import Connections
from trueup.clouds.fair_share import Deferred
from trueup.model import contracts
from trueup.model.contracts import StepInput, StepResult
from trueup.model.errors import CloudError, Severity
from trueup.model.status import Condition
from trueup.plan.messages import listed

_RETRY_THEN_FAIL_ATTEMPTS = 4
_RETRY_THEN_FAIL_WAIT = 3.0


@dataclass
class ResourceActivities:
    """One activity for each step on one resource. The types differ only so that a history is easy to read."""

    connections: Connections

    @activity.defn(name=contracts.CREATE_RESOURCE)
    async def create(self, step: StepInput) -> StepResult:
        return await self._run(step)

    @activity.defn(name=contracts.UPDATE_RESOURCE)
    async def update(self, step: StepInput) -> StepResult:
        return await self._run(step)

    @activity.defn(name=contracts.DELETE_RESOURCE)
    async def delete(self, step: StepInput) -> StepResult:
        return await self._run(step)

    @activity.defn(name=contracts.SKIP_RESOURCE)
    async def skip(self, step: StepInput) -> StepResult:
        """Touch nothing. This runs so that the history shows that an unmanaged resource was left alone."""
        return StepResult(state="done")

    async def _run(self, step: StepInput) -> StepResult:
        async with heartbeating() as heartbeat:
            attempt = StepAttempt(self.connections, step, heartbeat)
            try:
                return await attempt.run()
            except (asyncio.CancelledError, TimeoutError):
                # The operation is a long one, the workflow has interrupted the step, or the worker is stopping.
                # The cloud goes on in each case, so the workflow must record how far the step has come.
                return attempt.result("unfinished", operation=attempt.running_operation())
            except CloudError as error:
                return _blocked_or_raise(attempt, error)


def _blocked_or_raise(attempt: StepAttempt, error: CloudError) -> StepResult:
    """Return the result of a step that has to wait, or raise the error that makes Temporal retry or fail it."""
    record, heartbeat = attempt.record, attempt.heartbeat
    message = f"cannot {attempt.action} {record.label}: {attempt.fields.redact(explain(error))}"
    if attempt.blocking_users and error.severity is Severity.BLOCKED:
        message = f"{message.rstrip('.')}. It is used by {listed(attempt.blocking_users)}"
    if error.had_no_effect:
        attempt.withdraw_checkpoint()
    result = attempt.result("blocked", condition=Condition(reason=error.code, resource=record.id, message=message))
    result.was_deferred = isinstance(error, Deferred) and not (
        heartbeat.details.writes or result.look_until or result.checkpoint
    )
    if error.severity in (Severity.BLOCKED, Severity.STALE):
        return result
    if is_counted := error.severity is Severity.RETRY_THEN_FAIL:
        # These have their own count, so that attempts which ended in other errors cannot make one terminal.
        heartbeat.details.retry_then_fail_errors += 1
        heartbeat.send()
        has_lasted = heartbeat.details.retry_then_fail_errors >= _RETRY_THEN_FAIL_ATTEMPTS
        error.severity = Severity.TERMINAL if has_lasted else Severity.TRANSIENT
        error.retry_after = min(error.retry_after or _RETRY_THEN_FAIL_WAIT, _RETRY_THEN_FAIL_WAIT)
    raise application_error(error, message, result, caller_limits_retries=is_counted) from None
