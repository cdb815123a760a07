"""Gives each activity its place in the worker's `FairShare`, and says which activities may be deferred."""

from typing import Any

from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from trueup.activities.heartbeat import Heartbeat
from trueup.clouds.fair_share import FairShare
from trueup.model import contracts, machine, watch
from trueup.model.contracts import StepInput

_DEFERRABLE = (
    contracts.MAKE_PLAN,
    contracts.PREVIEW_PLAN,
    machine.PLAN_POOL,
    machine.DRAIN_NODE,
    machine.DELETE_NODE,
    watch.READ_KUBERNETES,
    watch.READ_NODES,
)
"""Like the steps, these come in any number, and their workflows show the reason and try again."""


class Admission(Interceptor):
    """The interceptor that shares the worker's activity slots between accounts."""

    def __init__(self, slots: int) -> None:
        self._share = FairShare(slots)

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _AdmittedActivity(next, self._share)


class _AdmittedActivity(ActivityInboundInterceptor):
    """The counting of one attempt."""

    def __init__(self, next: ActivityInboundInterceptor, share: FairShare) -> None:
        super().__init__(next)
        self._share = share

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        info, may_defer = activity.info(), _may_defer(input.args[0] if input.args else None)
        is_preview = info.activity_type == contracts.PREVIEW_PLAN
        with self._share.slot(info.workflow_id or "", may_defer=may_defer, is_preview=is_preview):
            return await super().execute_activity(input)


def _may_defer(argument: object) -> bool:
    """A step that may have written goes on, or it could lose its operation or leave a new resource unrecorded."""
    if isinstance(argument, StepInput):
        record, details = argument.record, Heartbeat().details
        return not (record.operation or record.checkpoint or details.writes or details.create_sent_at)
    return activity.info().activity_type in _DEFERRABLE
