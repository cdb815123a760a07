"""Deletes a cluster whose `spec.expireAfter` has passed. `ClusterState.expires_at` says when that is."""

from datetime import timedelta

from temporalio import workflow

from trueup.model.errors import RATE_LIMIT
from trueup.model.plan import Plan
from trueup.model.state import ClusterState
from trueup.workflows.cluster import status_view
from trueup.workflows.cluster.context import ReconcileContext

_LONGEST_RETRY = 60
"""The most seconds until an expiry that was held up is tried again."""


def is_due(state: ClusterState) -> bool:
    """Return whether the cluster is to be deleted now.

    An apply that is making progress, or is only deferred, is left to finish, which restarts the time. One that is
    blocked is not waited for, or a preview that could never be built would stay for ever.
    """
    due_at = state.next_expiry_attempt
    if due_at is None or workflow.now() < due_at or state.queued_apply:
        return False
    if state.managed.saga is None:
        return True
    return any(each.degrades and each.reason != RATE_LIMIT for each in status_view.conditions(state))


async def expire(context: ReconcileContext) -> None:
    """Request the delete, once its plan has shown that the cloud knows of no later apply than this state does."""
    plan = await context.plan("delete")
    if not is_due(context.state) or context.requests.pending("forget"):
        return  # A request has come in the meantime.
    if isinstance(plan, Plan):
        context.transitions.expire()
    else:
        wait = timedelta(seconds=max(min(context.policy.interval, _LONGEST_RETRY), plan.retry_after))
        context.transitions.postpone_expiry(plan.condition, workflow.now() + wait)
