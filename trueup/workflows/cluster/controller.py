"""The controller of one cluster, which runs under the workflow ID `cluster/<name>`. That ID is the cluster's lock."""

import asyncio
from datetime import timedelta
from typing import Any, NoReturn

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from trueup.model import contracts
from trueup.model.base import Json
from trueup.model.errors import Refused
from trueup.model.request import Request, Verb
from trueup.model.resource import ClusterIdentity
from trueup.model.state import FORMAT, ClusterState, ManagedState
from trueup.model.status import Phase, Status
from trueup.workflows import activity_calls, patches, request_wording
from trueup.workflows.cluster import (
    compensation,
    create_saga,
    delete_saga,
    expiry,
    reconcile_loop,
    request_checks,
    status_view,
)
from trueup.workflows.cluster.context import ReconcileContext
from trueup.workflows.cluster.event_sender import EventSender
from trueup.workflows.limits import history_is_full


class ClusterController:
    """One run of a cluster's workflow, and the only one that writes to that cluster's resources.

    Update and signal handlers only queue a request. The controller takes one turn at a time, so two sagas never
    overlap, and it continues as new between turns.
    """

    def __init__(self, verb: Verb, value: Any) -> None:
        info = workflow.info()
        is_continued = info.continued_run_id and isinstance(value, dict) and "format" in value
        self.state = ClusterState.model_validate(value) if is_continued else _new_state()
        self.context = ReconcileContext(self.state)
        self.requests, self.transitions = self.context.requests, self.context.transitions
        self.requests.number_events()
        self.transitions.generations.begin_with_what_is_known()
        self._was_cancelled_to_pause = False
        self._validations_in_flight = 0
        if not is_continued:
            self._accept_start_input("delete" if verb == "delete" else "apply", value)

    async def run(self, cancelled: asyncio.Event) -> Json:
        state, publisher = self.state, self.context.publisher
        publisher.refresh_details()
        await publisher.find_search_attributes()
        sender = EventSender(self.context)
        sender.start()
        while not state.final_phase and not self._should_continue_as_new():
            self.requests.has_new_request, self.context.turn_began = False, workflow.now()
            sender.note_labels()
            await self._take_one_turn()
            self.transitions.fail_if_nothing_is_left()
            self.context.publish()
        if self._validations_in_flight:
            await workflow.wait_condition(lambda: not self._validations_in_flight)
        sender.stop()
        if not state.final_phase:
            self._continue_as_new()
        self.requests.end_all(self.requests.running(), "superseded", f"the cluster is {state.final_phase.lower()}")
        publisher.refresh_details()
        await sender.hand_over()
        if cancelled.is_set() and state.final_phase is not Phase.DELETED:
            raise asyncio.CancelledError
        if state.final_phase is Phase.FAILED:
            reason = (state.failure_reason or "Failed") if state.failure else "Cancelled"
            raise request_wording.failure(state.failure or "it was cancelled", "Failed", reason, self.status())
        return request_wording.to_json(self.status())

    async def _take_one_turn(self) -> None:
        """Do the most urgent thing that is due."""
        state, context = self.state, self.context
        pools_are_in_step = await context.pools.synchronise()
        saga = state.managed.saga
        is_rolling_back = saga is not None and saga.failure is not None
        if expiry.is_due(state) and not self.requests.pending("forget"):
            await expiry.expire(context)
        elif not pools_are_in_step:
            await context.wait_for_pools()
        elif self.requests.pending("forget"):
            self.transitions.forget()
        elif (state.pause or is_rolling_back) and (steps := context.suspended_steps()):
            await context.finish_steps(steps)
        elif state.pause:
            await reconcile_loop.stay_paused(context, state.pause)
        elif state.delete_requests:
            await delete_saga.delete(context)
        elif state.queued_apply:
            await create_saga.begin(context, state.queued_apply)
        elif saga and is_rolling_back:
            await compensation.roll_back(context, saga)
        elif saga:
            await create_saga.resume(context, saga)
        elif state.managed.desired:
            await reconcile_loop.reconcile(context)

    def _should_continue_as_new(self) -> bool:
        info, state, context = workflow.info(), self.state, self.context
        if self.requests.pending("forget"):
            return False
        # Each finished repair or change is a run of its own, which can be opened in Temporal's UI.
        has_finished = context.has_written and not (
            state.managed.saga or state.delete_requests or context.was_suspended
        )
        return (
            self._next_workflow_type() != info.workflow_type
            or has_finished
            or context.should_continue_as_new
            or context.checks.needs_new_run
            or self._was_cancelled_to_pause  # Temporal delivers only one cancellation to each run.
            or info.is_continue_as_new_suggested()
            or history_is_full(state.limits)
        )

    def _next_workflow_type(self) -> str:
        state = self.state
        if state.delete_requests:
            return contracts.DELETE_CLUSTER
        if state.managed.desired:
            return contracts.RECONCILE_CLUSTER
        return contracts.CREATE_CLUSTER if state.managed.saga or state.queued_apply else workflow.info().workflow_type

    def _continue_as_new(self) -> NoReturn:
        self.transitions.prepare_next_run()
        workflow.continue_as_new(
            self.state,
            workflow=self._next_workflow_type(),  # type: ignore[arg-type]
            memo=self.context.checks.memo_for_next_run(),
            search_attributes=self.context.publisher.hand_over_to_next_run(),
        )

    def _accept_start_input(self, verb: Verb, value: Any) -> None:
        request = Request()
        try:
            request = Request.read(value)
            request.request_id = request.request_id or workflow.info().first_execution_run_id
            self.requests.inherit_outcomes(request)
            request_checks.check(self.requests, verb, request)
            request_checks.refuse_unused_fields(verb, request)
            self.transitions.accept(verb, request)
        except Refused as error:
            self.transitions.reject(request, str(error), error.reason)

    def status(self) -> Status:
        return status_view.status(self.state)

    def cancel(self) -> None:
        """Roll a create back. Pause anything else, because the state must outlive a click in Temporal's UI."""
        state, saga, info = self.state, self.state.managed.saga, workflow.info()
        is_create_run = info.workflow_type == contracts.CREATE_CLUSTER
        is_creating = is_create_run and state.managed.desired is None
        can_roll_back = is_creating and not (saga and saga.forward_only)
        if not can_roll_back and workflow.patched(patches.CANCEL_PAUSES):
            # A delete that another workflow started is cancelled with its parent, and goes on as any delete does.
            if not (info.parent and state.delete_requests):
                pause = Request(request_id=f"{info.run_id}/cancel", reason="its workflow was cancelled")
                self.transitions.accept("pause", pause)
            self._was_cancelled_to_pause = True
        elif not is_create_run:  # This only replays release 0.1.0, in which a cancellation forgot the cluster.
            self.transitions.accept("forget", Request(request_id=info.run_id))
        elif is_creating:
            for request in filter(None, (state.queued_apply, saga.request if saga else None)):
                self.transitions.cancel_request(request.request_id)
            self.transitions.resume()

    async def validate_manifest(self, request: Request) -> None:
        """Raise `Refused` if the request's manifest is invalid. Any other failure is left to its plan.

        The run does not end while this is in flight, because the update would then never be answered.
        """
        self._validations_in_flight += 1
        try:
            await workflow.execute_local_activity(
                contracts.VALIDATE_MANIFEST,
                Request(
                    name=self.state.managed.owner.name, manifest=request.manifest, with_machines=request.with_machines
                ),
                summary="validate the manifest",
                start_to_close_timeout=timedelta(seconds=30),
                retry_policy=RetryPolicy(maximum_attempts=1),
            )
        except (ActivityError, ApplicationError) as error:
            cause = error.cause if isinstance(error, ActivityError) else error
            if isinstance(cause, ApplicationError) and cause.type == "Refused":
                raise Refused(cause.message, reason=activity_calls.reason_of(cause)) from None
        finally:
            self._validations_in_flight -= 1


def _new_state() -> ClusterState:
    info = workflow.info()
    # A run that is reset to its first task draws other random numbers, and would then not know its own resources.
    uid = info.first_execution_run_id if workflow.patched(patches.UID_SURVIVES_RESET) else str(workflow.uuid4())
    owner = ClusterIdentity(name=info.workflow_id.removeprefix(contracts.CLUSTER_PREFIX), uid=uid)
    return ClusterState(format=FORMAT, managed=ManagedState(owner=owner))
