"""The updates, signals and queries that the three workflow types of a cluster share."""

import asyncio
from collections.abc import Sequence
from typing import Any, ClassVar, get_args

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from trueup.model import contracts
from trueup.model.access import AccessEvent
from trueup.model.base import Json
from trueup.model.contracts import Progress
from trueup.model.errors import Refused
from trueup.model.failure import Failure
from trueup.model.machine import REPORT_SIGNAL, PoolReport
from trueup.model.request import Request, Verb
from trueup.model.state import ManagedState, UnansweredWrite
from trueup.model.watch import WATCHER_SIGNALS
from trueup.workflows import patches, request_wording, signals
from trueup.workflows.cluster import request_checks
from trueup.workflows.cluster.controller import ClusterController
from trueup.workflows.cluster.forwarding import ForwardingRun

_SIGNALS = ("reconcile", "pause", "resume")


def single_input(values: tuple[Any, ...]) -> Any:
    """Return the one input. Several become a list, which is refused like any other input that is not a request.

    Workflows and handlers take any inputs, because Temporal would retry for ever a task that fits no signature.
    """
    return list(values) if len(values) > 1 else next(iter(values), None)


class ClusterWorkflow:
    """A run of any of the three types: a controller under the cluster's own ID, and a forwarding run under another."""

    VERB: ClassVar[Verb]

    @workflow.init
    def __init__(self, *values: Any) -> None:
        has_cluster_id = workflow.info().workflow_id.startswith(contracts.CLUSTER_PREFIX)
        value = single_input(values)
        self._run = ClusterController(self.VERB, value) if has_cluster_id else ForwardingRun(self.VERB, value)
        for verb in get_args(Verb):
            self._add_handlers(verb)
        workflow.set_dynamic_signal_handler(self._on_other_signal)

    async def serve(self) -> Json:
        """Run to the end. A cancellation is passed on as a request, so that it never abandons a step in flight."""
        cancelled = asyncio.Event()
        task = asyncio.create_task(self._run.run(cancelled))
        while not task.done():
            try:
                await workflow.wait_condition(task.done)
            except asyncio.CancelledError:
                cancelled.set()
                self._run.cancel()
        return task.result()

    @workflow.query
    def status(self) -> Json:
        return request_wording.to_json(self._run.status())

    @workflow.query
    def progress(self, request_id: str = "") -> Progress:
        return Progress(status=self._controller.status(), outcome=self._controller.requests.outcome(request_id))

    @workflow.query
    def outcomes(self) -> list[Json]:
        return [request_wording.to_json(outcome) for outcome in self._controller.state.outcomes]

    @workflow.query
    def events(self) -> list[Json]:
        return [event.to_json() for event in self._controller.state.events]

    @workflow.query
    def history(self) -> list[Json]:
        return [generation.to_json() for generation in self._controller.transitions.generations.listed()]

    @workflow.query
    def manifest(self, generation: int | None = None) -> Json:
        """Answer with `manifest`, or with `refused` and the reason. A query that fails looks like a stuck workflow."""
        try:
            return {"manifest": self._controller.transitions.generations.manifest(generation)}
        except Refused as error:
            return {"refused": str(error)}

    @workflow.query(name="ledger")
    def managed_state(self) -> ManagedState:
        return self._controller.state.managed

    @property
    def _controller(self) -> ClusterController:
        if not isinstance(self._run, ClusterController):
            workflow_id = contracts.cluster_workflow_id(self._run.status().name or "<name>")
            raise ApplicationError(f"this run only passes a request on. Address the workflow {workflow_id}")
        return self._run

    def _add_handlers(self, verb: Verb) -> None:
        def validate(*values: Any) -> None:
            try:
                request = self._checked(verb, single_input(values))
                request_checks.check_in_validator(self._controller.requests, verb, request)
            except Refused as error:
                raise _rejection(str(error), error.reason) from None

        async def update(*values: Any) -> Json:
            try:
                return await self._on_update(verb, single_input(values))
            except Refused as error:
                self._record_refusal("Refused", f"{verb}: {error}")
                # Temporal repeats this answer for the same update ID, and the UI's form keeps the ID after a failure.
                remedy = "" if _is_from_trueup() else "\n(To send it again, use a new update ID.)"
                raise _rejection(f"{error}{remedy}", error.reason) from None

        workflow.set_update_handler(verb, update, validator=validate)
        if verb in _SIGNALS:
            workflow.set_signal_handler(verb, lambda *values: self._on_signal(verb, values))

    async def _on_update(self, verb: Verb, value: Any) -> Json:
        """Accept an update. Its manifest is validated here, because a validator cannot run an activity."""
        request = self._checked(verb, value)
        is_unvalidated = request.manifest is not None and not _is_from_trueup()
        if is_unvalidated and workflow.patched(patches.UPDATES_ARE_VALIDATED):
            await self._controller.validate_manifest(request)
            request = self._checked(verb, value)  # Other requests may have been accepted in the meantime.
            request_checks.require_own_id(self._controller.requests, verb, request)
        return self._accept(verb, request)

    def _on_signal(self, verb: Verb, values: tuple[Any, ...]) -> None:
        if isinstance(self._run, ForwardingRun):
            self._run.forward_signal(verb, values)
            return
        try:
            request = self._checked(verb, single_input(values))
            request_checks.require_own_id(self._run.requests, verb, request)
            request_checks.refuse_unused_fields(verb, request)
        except (Refused, ApplicationError) as error:
            self._record_refusal("SignalRefused", f"{verb}: {getattr(error, 'message', error)}")
        else:
            self._accept(verb, request)

    def _on_other_signal(self, name: str, values: Sequence[RawValue]) -> None:
        """Take trueup's internal signals too, so that the UI's form offers only those that are meant for people."""
        if isinstance(self._run, ForwardingRun):
            self._run.forward_signal(name, values)
        elif name in WATCHER_SIGNALS:
            self._run.context.checks.take_signal(name, values)
        elif name == REPORT_SIGNAL and (report := signals.decoded(values, PoolReport)):
            self._run.context.pools.receive_report(report)
            self._run.context.publish()
        elif name == contracts.UNANSWERED_SIGNAL and (write := signals.decoded(values, UnansweredWrite)):
            self._run.transitions.set_unanswered_write(write)
            self._run.context.publish()
        elif name == contracts.ACCESS_SIGNAL and (event := signals.decoded(values, AccessEvent)):
            self._run.requests.add_event(event.reason, event.message, by=event.by)
            self._run.context.publisher.refresh_details()
        elif name == contracts.REFUSED_SIGNAL and (message := signals.decoded(values, str)):
            self._record_refusal("SignalRefused", message)
        elif name in get_args(Verb):
            self._record_refusal("SignalRefused", f"{name}: this is not a signal. Send it as an update")
        else:
            self._record_refusal("SignalRefused", f"{name[:100]}: no such signal. Use one of: {', '.join(_SIGNALS)}")

    def _checked(self, verb: Verb, value: Any) -> Request:
        if self._controller.state.final_phase:
            raise ApplicationError("this workflow is ending", type=contracts.CLOSING)
        request = Request.read(value)
        request_checks.check(self._controller.requests, verb, request)
        return request

    def _accept(self, verb: Verb, request: Request) -> Json:
        update = workflow.current_update_info()
        request.request_id = request.request_id or (update.id if update else str(workflow.uuid4()))
        outcome = self._controller.transitions.accept(verb, request)
        self._controller.context.publisher.refresh_details()
        return request_wording.to_json(outcome)

    def _record_refusal(self, reason: str, message: str) -> None:
        """A signal has no reply, so its sender can learn of a refusal only from the events and from Temporal's UI."""
        self._controller.requests.record_refusal(reason, message)
        self._controller.context.publisher.refresh_details()


def _is_from_trueup() -> bool:
    """Return whether the current update came from trueup's own client or from a forwarding run."""
    update = workflow.current_update_info()
    return update is not None and update.id.startswith(contracts.VALIDATED_PREFIX)


def _rejection(message: str, reason: str) -> ApplicationError:
    message = message if _is_from_trueup() else request_wording.with_fields(message)
    return ApplicationError(message, Failure(reason=reason).to_json(), type="Refused", non_retryable=True)
