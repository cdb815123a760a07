"""Lets anyone start a cluster's workflow types under any ID, from Temporal's CLI or UI, without racing the cluster."""

import asyncio
from collections.abc import Sequence
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError, FailureError

from trueup.model import contracts
from trueup.model.base import Json
from trueup.model.contracts import ForwardRequestInput, Progress, WatchInput, WatchResult
from trueup.model.request import Verb
from trueup.model.status import Phase, Status
from trueup.workflows import activity_calls, patches, request_wording, ui_details
from trueup.workflows.activity_calls import UNTIL_ANSWERED


class ForwardingRun:
    """A run under any ID but `cluster/<name>`. It forwards its request to that workflow, and ends with the outcome."""

    def __init__(self, verb: Verb, value: Any) -> None:
        self._verb, self._value = verb, value
        self._progress: Progress | None = None
        self._queued_signals: list[tuple[str, Sequence[Any]]] = []
        self._undelivered_signal = ""
        self._watch_call: workflow.ActivityHandle[WatchResult] | None = None

    def status(self) -> Status:
        if self._progress:
            return self._progress.status
        return Status(name="", phase=Phase.DELETING if self._verb == "delete" else Phase.CREATING)

    def forward_signal(self, name: str, values: Sequence[Any]) -> None:
        """Queue a signal for the cluster's workflow, which acts on it or records why it does not."""
        if workflow.patched(patches.SIGNALS_ARE_PASSED_ON):
            self._queued_signals.append((name, values))

    def cancel(self) -> None:
        if self._watch_call:
            self._watch_call.cancel()

    async def run(self, cancelled: asyncio.Event) -> Json:
        info = workflow.info()
        # A cron schedule and a retry continue a run too, but they do so with its first input.
        if info.continued_run_id and isinstance(self._value, dict) and "seen" in self._value:
            watch = WatchInput.model_validate(self._value)
        else:
            watch = await _forward(self._verb, self._value, info.run_id)
        sender = asyncio.create_task(self._send_signals(watch.name))
        watch, progress = await self._await_outcome(watch, cancelled)
        if self._queued_signals:
            await workflow.wait_condition(lambda: not self._queued_signals)
        sender.cancel()
        if progress is None:
            raise asyncio.CancelledError
        if not progress.ended:
            workflow.continue_as_new(watch)
        if not watch.request_id or (progress.outcome and progress.outcome.state == "succeeded"):
            return request_wording.to_json(progress.status)
        if cancelled.is_set():
            raise asyncio.CancelledError
        if progress.outcome is None:
            raise request_wording.failure(contracts.off_record(watch.name), "Failed", "OutcomeUnknown", progress.status)
        outcome = progress.outcome
        raise request_wording.failure(outcome.message, outcome.state.title(), outcome.failure_reason, progress.status)

    async def _await_outcome(self, watch: WatchInput, cancelled: asyncio.Event) -> tuple[WatchInput, Progress | None]:
        """Return when the request has ended or this run's history is full. A cancelled delete has no progress."""
        has_sent_cancel = False
        while True:
            if cancelled.is_set() and not has_sent_cancel and watch.request_id:
                await _forward("cancel", {"name": watch.name, "requestId": watch.request_id}, watch.request_id)
                has_sent_cancel = True
                if self._verb == "delete" and workflow.patched(patches.DELETE_OUTLIVES_CANCEL):
                    return watch, None  # The delete goes on, and whoever cancelled need not wait for it.
            if (result := await self._watch(watch)) is None:
                continue
            watch, self._progress = result.watch, result.progress
            self._write_details()
            if self._progress.ended or (workflow.info().is_continue_as_new_suggested() and not cancelled.is_set()):
                return watch, self._progress

    async def _send_signals(self, cluster: str) -> None:
        """Send one signal at a time, so that a pause and a resume arrive in their order."""
        handle = workflow.get_external_workflow_handle(contracts.cluster_workflow_id(cluster))
        while True:
            await workflow.wait_condition(lambda: bool(self._queued_signals))
            name, values = self._queued_signals[0]
            try:
                await handle.signal(name, args=values)
            except FailureError:
                self._undelivered_signal = name
                self._write_details()
            del self._queued_signals[0]

    async def _watch(self, watch: WatchInput) -> WatchResult | None:
        """Wait for new progress. Return None if this run is cancelled meanwhile."""
        self._watch_call = activity_calls.start(
            contracts.FOLLOW_REQUEST,
            watch,
            WatchResult,
            f"follow {contracts.cluster_workflow_id(watch.name)}",
            retry_policy=UNTIL_ANSWERED,
            heartbeat_timeout=activity_calls.heartbeat_timeout_to_follow(workflow.info().workflow_start_time),
            cancellation_type=workflow.ActivityCancellationType.TRY_CANCEL,
        )
        try:
            return await activity_calls.result_or_fail_workflow(self._watch_call)
        except (ActivityError, asyncio.CancelledError):
            return None

    def _write_details(self) -> None:
        if self._progress is None:
            return
        status, outcome = self._progress.status, self._progress.outcome
        workflow_id = contracts.cluster_workflow_id(status.name)
        link = ui_details.link(workflow_id, workflow_id)
        notes = [f"The work is done by {link}. Signals sent to this run are passed on to it."]
        if outcome and self._progress.ended:
            notes = [f"That was when this request ended. For the cluster as it is now, open {link}."]
            notes.append(ui_details.outcome_line("This request", outcome))
            if outcome.run_id:
                steps = "Its steps are" if outcome.state == "succeeded" else "Its steps, and any rollback, are"
                notes.append(f"{steps} in {ui_details.link('the run that handled it', workflow_id, outcome.run_id)}.")
        if name := ui_details.text(self._undelivered_signal[:100]):
            notes.append(f"The signal {name} came after the cluster's workflow had ended.")
        workflow.set_current_details(ui_details.of_cluster(status, notes))


async def _forward(verb: Verb, value: Any, request_id: str) -> WatchInput:
    request = ForwardRequestInput(verb=verb, input=value, request_id=request_id)
    summary = f"pass {verb} to the cluster's own workflow"
    call = activity_calls.start(contracts.PASS_REQUEST, request, WatchInput, summary, retry_policy=UNTIL_ANSWERED)
    return await activity_calls.result_or_fail_workflow(call)
