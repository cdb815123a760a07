"""The create saga, which also applies every later change: plan, run the steps, roll the pools, and plan again.

This module decides that a failure is to be rolled back, and `compensation.py` then does it. A cancellation starts a
rollback too, in `Transitions.cancel_request`.
"""

from trueup.model.errors import Severity
from trueup.model.plan import Plan, Step
from trueup.model.request import Request
from trueup.model.state import Saga
from trueup.workflows.cluster import pool_rollout
from trueup.workflows.cluster.context import ReconcileContext
from trueup.workflows.saga import undo_log
from trueup.workflows.saga.executor import PlanExecutor


async def begin(context: ReconcileContext, request: Request) -> None:
    """Plan a queued apply, and begin its saga. A refused manifest disturbs nothing, not even a saga under way."""
    state, reconcile_ids = context.state, context.requests.pending("reconcile")
    plan = await context.plan("apply", request)
    if state.queued_apply is not request or _is_preempted(context):
        return
    if isinstance(plan, Plan):
        await _run_forward(context, context.transitions.begin_saga(request, plan), plan, [])
    elif plan.severity is Severity.TRANSIENT:
        context.transitions.set_conditions([plan.condition])
        await context.back_off(reconcile_ids)
    else:
        context.requests.add_event(plan.condition.reason, plan.condition.message, by=request)
        context.transitions.reject(request, plan.condition.message, plan.reason)


async def resume(context: ReconcileContext, saga: Saga) -> None:
    """Plan again for a saga that has not finished. The plan covers every resource, so it repairs drift too."""
    reconcile_ids = context.requests.pending("reconcile")
    plan = await context.plan("apply")
    if isinstance(plan, Plan):
        await _run_forward(context, saga, plan, reconcile_ids)
        return
    context.transitions.set_conditions([plan.condition])
    if plan.severity is Severity.TERMINAL and _may_roll_back(saga):
        context.transitions.fail_saga(saga, plan.condition.message, plan.reason)
    else:
        await context.back_off(reconcile_ids)


async def _run_forward(context: ReconcileContext, saga: Saga, plan: Plan, reconcile_ids: list[str]) -> None:
    transitions = context.transitions
    transitions.take_saga_plan(saga, plan)
    has_pools_to_roll = pool_rollout.is_due(context.state, saga)

    def record_undo(step: Step) -> None:
        if not undo_log.record_step(saga.undo, step):
            transitions.forbid_rollback(saga)

    def has_failed(executor: PlanExecutor) -> bool:
        return saga.failure is not None or (executor.failure is not None and _may_roll_back(saga))

    due = pool_rollout.up_to_stage(plan, saga.stage) if has_pools_to_roll else plan
    if to_detach := pool_rollout.still_attached(context.state, plan):
        due = pool_rollout.before_detachment(due)
    # Only a plan finds out whether others have come to rely on a resource, so no removal goes on after a long wait.
    waits_for_turn = not any(step.is_removal for step in due.steps)
    executor = await context.execute(due, has_failed, record_undo, may_suspend=True, waits_for_turn=waits_for_turn)
    if executor.suspended:
        transitions.suspend_saga(saga)
    if (failure := executor.failure or pool_rollout.failure(context.state, saga)) and _may_roll_back(saga):
        transitions.fail_saga(saga, failure.message, failure.reason)

    if saga.failure:
        transitions.announce_rollback(saga.failure)
    elif executor.complete and to_detach:
        context.requests.end_all(reconcile_ids, "succeeded")
        if not _is_preempted(context) and not pool_rollout.detach(context, plan):
            await context.wait_for_pools()
    elif executor.complete and has_pools_to_roll:
        context.requests.end_all(reconcile_ids, "succeeded")
        if not (_is_preempted(context) or pool_rollout.roll_forward(context, saga, plan)):
            await context.wait_for_pools()
    elif executor.complete:
        transitions.finish_saga(saga, wrote=bool(executor.done))
        context.requests.end_all(reconcile_ids, "succeeded")
    elif executor.suspended and not executor.conditions:
        context.requests.end_all(reconcile_ids, "succeeded")
    else:
        await context.back_off(reconcile_ids)


def _may_roll_back(saga: Saga) -> bool:
    """Return whether a failure is rolled back. "Rollback" in docs/architecture.md lists what sets `forward_only`."""
    return saga.desired.policy.on_failure == "rollback" and not saga.forward_only


def _is_preempted(context: ReconcileContext) -> bool:
    return bool(context.state.delete_requests or context.state.pause or context.requests.pending("forget"))
