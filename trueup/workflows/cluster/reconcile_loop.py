"""The reconcile loop: sleep, check for drift, and repair it. A paused cluster only reports its drift."""

from typing import Any, TypeVar
from zlib import crc32

from temporalio import workflow

from trueup.model import contracts
from trueup.model.contracts import PlanInput
from trueup.model.plan import Action, Plan
from trueup.model.state import Pause
from trueup.model.watch import READ_KUBERNETES, KubernetesCheck, Watch
from trueup.workflows import activity_calls
from trueup.workflows.activity_calls import ActivityFailure
from trueup.workflows.check_schedule import IDLE_PRIORITY
from trueup.workflows.cluster import expiry
from trueup.workflows.cluster.context import DRIFT_CHECK_SUMMARY, ReconcileContext

T = TypeVar("T")


async def reconcile(context: ReconcileContext) -> None:
    """Run one turn of the loop."""
    if not context.requests.pending("reconcile") and (context.retry_after or not context.was_suspended):
        await _sleep(context, _seconds_to_sleep(context), "until the next check")
        # A postponed expiry is tried again and again, and must not keep the checks from running.
        if context.requests.has_new_request or (expiry.is_due(context.state) and not context.state.postponed_expiry):
            return
        if not await _is_check_due(context):
            return
    await _check_for_drift(context, "repair")


async def stay_paused(context: ReconcileContext, pause: Pause) -> None:
    """Run one turn of the loop for a paused cluster, or resume it if its time is up."""
    requests, managed = context.requests, context.state.managed
    context.transitions.finish_pause(pause)
    seconds_left = (pause.until - workflow.now()).total_seconds() if pause.until else float("inf")
    if seconds_left <= 0:
        context.transitions.resume()
        return
    if not requests.pending("reconcile"):
        seconds = _seconds_to_sleep(context)
        await _sleep(context, min(seconds_left, seconds), "paused")
        has_run_out = seconds_left <= seconds and not context.checks.is_woken
        if requests.has_new_request or has_run_out or not await _is_check_due(context):
            return
    if managed.desired and not managed.saga and not context.state.delete_started:
        await _check_for_drift(context, "report")
    else:
        context.checks.begin_plan()  # This drops a wake-up, which would otherwise end every sleep at once.
        requests.end_all(
            requests.pending("reconcile"), "failed", "the cluster is paused in the middle of a saga", "Paused"
        )


async def _check_for_drift(context: ReconcileContext, purpose: str) -> None:
    """Plan, and run the repairs. A repair that fails is never rolled back, since the next check tries again."""
    requests, reconcile_ids = context.requests, context.requests.pending("reconcile")
    plan = await (context.plan(purpose) if reconcile_ids else _plan_idle_check(context, purpose))
    if plan is None:
        return
    if not isinstance(plan, Plan):
        context.transitions.set_conditions([plan.condition])
        if reconcile_ids and activity_calls.waits_for_its_turn(plan.condition):
            await context.back_off(reconcile_ids)
        else:
            requests.end_all(reconcile_ids, "failed", plan.condition.message, plan.reason)
        return
    inventory, resumed = context.state.managed.inventory, {step.key for step in context.suspended_steps()}
    executor = await context.execute(plan, may_suspend=True)
    # A suspended repair gets its event now, because its operation may end before the next plan has a step for it.
    suspended = [step for step in plan.steps if step.is_write and executor.suspended and inventory[step.key].operation]
    for step in (step for step in [*executor.done, *suspended] if step.key not in resumed):
        if step.event:
            requests.add_event(step.event.reason, step.event.message, step.event.details)
        elif not any(other.event for other in plan.steps):  # Release 0.1.0 recorded this plan, without the events.
            what = "created again" if step.action is Action.CREATE else ", ".join(step.fields) or "written again"
            requests.add_event("Repaired", f"{inventory[step.key].label}: {what}")
    if executor.complete:
        context.pools.reconcile(reconcile_ids)
    elif reconcile_ids and activity_calls.waits_for_its_turn(next(iter(executor.conditions), None)):
        await context.back_off(reconcile_ids)
    elif executor.conditions or not executor.suspended:
        context.fail_reconciles(reconcile_ids, next(iter(executor.conditions), None))


async def _plan_idle_check(context: ReconcileContext, purpose: Any) -> Plan | ActivityFailure | None:
    """Plan a check that nobody asked for. It gives way to other work, and returns None if a request comes."""
    state, managed = context.state, context.state.managed
    context.transitions.count_idle_check()
    # Each cluster starts at its own point in this cycle, so that a fleet's memory stays even.
    count = state.idle_checks + crc32(managed.owner.uid.encode())
    context.should_continue_as_new = count % state.limits.idle_checks == 0
    context.checks.begin_plan()
    plan_input = PlanInput(purpose=purpose, managed=managed, idle=True)
    plan = await _unless_requested(context, contracts.MAKE_PLAN, plan_input, Plan, DRIFT_CHECK_SUMMARY)
    if plan is None:
        context.checks.abandon_plan()
    return None if plan is None else context.note_plan(plan)


def _seconds_to_sleep(context: ReconcileContext) -> float:
    return max(context.checks.seconds_to_sleep(context.policy.interval), context.retry_after)


async def _sleep(context: ReconcileContext, seconds: float, summary: str) -> None:
    """Sleep until the watcher wakes the cluster too, unless the cloud has asked for this wait."""
    await context.sleep(seconds, summary, until=lambda: context.checks.is_woken and not context.retry_after)


async def _is_check_due(context: ReconcileContext) -> bool:
    async def read_kubernetes(watch: Watch) -> object:
        managed = context.state.managed
        check = KubernetesCheck(owner=managed.owner, records=[managed.inventory[key] for key in watch.kubernetes_keys])
        return await _unless_requested(context, READ_KUBERNETES, check, str, "check Kubernetes for drift")

    return await context.checks.is_check_due(read_kubernetes) and not context.requests.has_new_request


async def _unless_requested(
    context: ReconcileContext, name: str, argument: object, result_type: type[T], summary: str
) -> T | ActivityFailure | None:
    """Run an activity that nobody is waiting for, or return None as soon as a request comes."""
    return await activity_calls.plan_unless(
        name, argument, result_type, summary, lambda: context.requests.has_new_request, priority=IDLE_PRIORITY
    )
