"""Compensation: rolls a failed create or change back, from the undo log that the saga wrote.

The machine pools go back first, because their machines stand on the network. Then `plan/compensation.py` plans the
steps: delete what the saga created, restore what it changed, and skip each unmanaged resource, such as a shared VNet.
A rollback that cannot finish stays open with its inventory, and tries again.
"""

from trueup.model.plan import Plan
from trueup.model.state import Saga
from trueup.workflows.activity_calls import waits_for_its_turn
from trueup.workflows.cluster import pool_rollout
from trueup.workflows.cluster.context import ReconcileContext

_ATTEMPTS_BEFORE_ANSWER = 4
"""The caller learns of the failure once the rollback is over, or once it has been blocked this many times."""


async def roll_back(context: ReconcileContext, saga: Saga) -> None:
    """Make one attempt at the rollback. The controller calls this again for as long as the saga exists."""
    reconcile_ids = context.requests.pending("reconcile")
    if not pool_rollout.roll_back(context, saga):
        is_blocked = pool_rollout.report_blockers(context)
        await (_back_off(context, saga, reconcile_ids) if is_blocked else context.wait_for_pools())
        return
    plan = await context.plan("rollback")
    if not isinstance(plan, Plan):
        context.transitions.set_conditions([plan.condition])
        await _back_off(context, saga, reconcile_ids)
        return
    context.transitions.show_saga_failure(saga)
    if (await context.execute(plan)).complete:
        context.transitions.finish_rollback(saga)
        context.requests.end_all(reconcile_ids, "succeeded")
    else:
        await _back_off(context, saga, reconcile_ids)


async def _back_off(context: ReconcileContext, saga: Saga, reconcile_ids: list[str]) -> None:
    state = context.state
    blockers = (each for each in state.conditions if not waits_for_its_turn(each))
    if state.blocked_attempts >= _ATTEMPTS_BEFORE_ANSWER and (blocker := next(blockers, None)):
        message = f"{saga.failure}\nThe rollback goes on, but is held up: {blocker.message}"
        context.requests.end(saga.request.request_id, "failed", message, saga.failure_reason)
    await context.back_off(reconcile_ids)
