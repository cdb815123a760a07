"""Sends a request to a cluster's workflow and follows it to its outcome, for clients and for forwarding runs."""

import asyncio
import logging
import random
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from temporalio.api.common.v1 import Payloads, WorkflowExecution
from temporalio.api.enums.v1 import EventType, PendingWorkflowTaskState, QueryRejectCondition, TaskQueueType
from temporalio.api.query.v1 import WorkflowQuery
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import (
    DescribeTaskQueueRequest,
    GetWorkflowExecutionHistoryReverseRequest,
    QueryWorkflowRequest,
)
from temporalio.client import (
    Client,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowUpdateFailedError,
)
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from trueup.clouds.registry import manifest_kind
from trueup.model import contracts
from trueup.model.base import Json
from trueup.model.contracts import Progress, cluster_workflow_id
from trueup.model.errors import (
    NoWorker,
    Overloaded,
    Refused,
    Unanswered,
    UnknownCluster,
    UnreadableRun,
    WorkerOutdated,
    WorkflowStuck,
    refusal,
)
from trueup.model.failure import Failure
from trueup.model.listing import MEMO, Listing
from trueup.model.request import Outcome, Request, Verb
from trueup.model.state import ManagedState
from trueup.model.status import Condition, Phase, Status

_TIMED_OUT = (RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED)
_OUTAGE = (RPCStatusCode.UNAVAILABLE, RPCStatusCode.UNKNOWN, RPCStatusCode.INTERNAL, RPCStatusCode.ABORTED)
_TRANSIENT = (*_TIMED_OUT, *_OUTAGE, RPCStatusCode.RESOURCE_EXHAUSTED)
_QUERY_FAILED = (RPCStatusCode.INVALID_ARGUMENT, RPCStatusCode.FAILED_PRECONDITION)
"""The first means that a worker failed the query. The second means that the workflow's task is failing or never ran."""
_REPLAY_ATTEMPTS = 3
"""How often a closed run is queried before it counts as unreadable. A replay can fail because its worker was busy."""
_DIAGNOSIS_TIMEOUT = timedelta(seconds=5)
RESEND_TYPES = (contracts.CLOSING, "AcceptedUpdateCompletedWorkflow", "UnprocessedUpdate")
"""The failures of an update that mean its run was ending, so that it is sent again."""

log = logging.getLogger("trueup.client")


def is_transient(error: RPCError) -> bool:
    return error.status in _TRANSIENT


async def describe_workflow(temporal: Client, workflow_id: str) -> WorkflowExecutionDescription | None:
    """Return the newest run of a workflow ID, or None if Temporal has none."""
    try:
        return await temporal.get_workflow_handle(workflow_id).describe()
    except RPCError as error:
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise
        return None


@dataclass
class QueryResult:
    """The answer to a query of a cluster's workflow."""

    value: Any
    closed: WorkflowExecutionStatus | None
    """How the workflow ended, or None while it runs."""


@dataclass
class ClusterClient:
    """Starts, updates and queries clusters' workflows by name, and says why when one does not answer."""

    temporal: Client
    task_queue: str
    patience: float = 8
    """How many seconds to wait for a worker's answer."""

    async def workers(self) -> list[str]:
        """Return the identities that poll the task queue. Temporal lists a worker for minutes after it has died."""
        request = DescribeTaskQueueRequest(
            namespace=self.temporal.namespace,
            task_queue=TaskQueue(name=self.task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        # Temporal closes each connection after five minutes, which can cut a call off.
        described = await self.temporal.workflow_service.describe_task_queue(request, retry=True)
        return sorted({poller.identity for poller in described.pollers})

    async def require_worker(self) -> None:
        """Raise `NoWorker` unless a worker polls the task queue. It waits a little, in case one is just starting."""
        for _ in range(int(self.patience * 2) + 1):
            if await self.workers():
                return
            await asyncio.sleep(0.2)
        raise NoWorker(self.task_queue)

    async def run_read_only(self, workflow: str, id_prefix: str, argument: Any) -> Any:
        """Run a read-only workflow under a new ID, and return its result. It is terminated if no worker can run it."""
        await self.require_worker()
        handle = await self.temporal.start_workflow(
            workflow,
            argument,
            id=f"{id_prefix}/{uuid4()}",
            task_queue=self.task_queue,
            execution_timeout=timedelta(minutes=15),
        )
        result = asyncio.ensure_future(handle.result())
        try:
            while not (await asyncio.wait([result], timeout=self.patience))[0]:
                run = await handle.describe()
                # Temporal lists a dead worker for minutes. Two events mean that nobody has picked the workflow up.
                if problem := NoWorker(self.task_queue) if run.history_length <= 2 else await self._stuck_error(run):
                    await handle.terminate(reason=str(problem))
                    raise problem
            return await result
        except WorkflowFailureError as error:
            cause = error.cause
            raise _refusal(cause) if isinstance(cause, ApplicationError) else Refused(f"no answer: {cause}") from None
        finally:
            result.cancel()

    async def query(self, name: str, query: str, *args: Any) -> QueryResult | None:
        """Query a cluster's workflow, whether it is running or closed. Return None if Temporal has no such cluster."""
        while not (answer := await self._query(name, query, args)):
            if not (last := await describe_workflow(self.temporal, cluster_workflow_id(name))):
                return None
            # The query names this run, or a workflow that has started meanwhile would be taken for a closed one.
            if last.status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW):
                return await self._query(name, query, args, closed=last)
        return answer

    async def query_chain(self, name: str, run: WorkflowExecutionDescription, query: str) -> QueryResult | None:
        """Query this run or one that continues it. Return None if a later cluster of the name may have answered."""
        if run.status not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW):
            return await self._query(name, query, (), closed=run)
        answer, newest = await self._query(name, query, ()), await describe_workflow(self.temporal, run.id)
        return answer if newest and newest.raw_info.first_run_id == run.raw_info.first_run_id else None

    async def _query(
        self, name: str, query: str, args: tuple[Any, ...], closed: WorkflowExecutionDescription | None = None
    ) -> QueryResult | None:
        """Query the `closed` run, or else the running one, and retry for as long as `patience` allows.

        Return None if no run is open, or if the closed run ended before it had done anything. The call bypasses the
        SDK's own retries, which wait for seconds after each "query buffer is full" and overrun any timeout.
        """
        converter, loop, conditions = self.temporal.data_converter, asyncio.get_running_loop(), QueryRejectCondition
        request = QueryWorkflowRequest(
            namespace=self.temporal.namespace,
            execution=WorkflowExecution(workflow_id=cluster_workflow_id(name), run_id=closed.run_id if closed else ""),
            query=WorkflowQuery(query_type=query, query_args=Payloads(payloads=await converter.encode(args))),
            query_reject_condition=(
                conditions.QUERY_REJECT_CONDITION_NONE if closed else conditions.QUERY_REJECT_CONDITION_NOT_OPEN
            ),
        )
        deadline, delay = loop.time() + self.patience, 0.05
        errors: list[RPCError] = []
        while (remaining := deadline - loop.time()) > 0:
            try:
                response = await self.temporal.workflow_service.query_workflow(
                    request, timeout=timedelta(seconds=remaining)
                )
            except RPCError as error:
                if error.status is RPCStatusCode.NOT_FOUND:
                    return None
                if error.status not in (*_TRANSIENT, *_QUERY_FAILED):
                    raise
                if error.status not in _TIMED_OUT:
                    errors.append(error)
            else:
                if not response.HasField("query_rejected"):
                    [value] = await converter.decode(response.query_result.payloads)
                    return QueryResult(value, closed.status if closed else None)
                if WorkflowExecutionStatus(response.query_rejected.status) != WorkflowExecutionStatus.CONTINUED_AS_NEW:
                    return None  # Otherwise the run ended as the query came, and the next one can answer.
            if closed and sum(error.status in _QUERY_FAILED for error in errors) >= _REPLAY_ATTEMPTS:
                break
            await asyncio.sleep(delay * random.uniform(0.5, 1))  # Jitter keeps callers from colliding again.
            delay = min(delay * 1.5, 1.0)
        last_error = errors[-1] if errors else None
        if not (closed and last_error and last_error.status in _QUERY_FAILED):
            raise await self._why_unanswered(name, last_error)
        has_run, task_failure = await self._last_tasks(closed)
        if not has_run:
            return None
        status = closed.status.name.lower().replace("_", " ") if closed.status else "closed"
        raise UnreadableRun(name, status, task_failure or last_error.message)

    async def _why_unanswered(self, name: str, last_error: RPCError | None) -> Unanswered | RPCError:
        """Return the error that explains a query without an answer. `last_error` is its last that was no timeout."""
        handle = self.temporal.get_workflow_handle(cluster_workflow_id(name))
        run = await handle.describe(rpc_timeout=_DIAGNOSIS_TIMEOUT)
        if stuck := await self._stuck_error(run):
            return stuck
        task_state = run.raw_description.pending_workflow_task.state
        if last_error and task_state != PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_SCHEDULED:
            if last_error.status is RPCStatusCode.INVALID_ARGUMENT:
                return WorkflowStuck(run.id, last_error.message)  # It is idle, so only the query has had to replay it.
            if last_error.status is RPCStatusCode.RESOURCE_EXHAUSTED:
                return Overloaded(run.id)
            if last_error.status in _OUTAGE:
                return last_error
        return NoWorker(run.task_queue)  # The cluster's task queue may not be this client's.

    async def _stuck_error(self, run: WorkflowExecutionDescription) -> WorkflowStuck | None:
        """Return an error if the run's workflow task keeps failing.

        A task is also retried when its worker is lost, so only the history shows that it has failed.
        """
        if run.raw_description.pending_workflow_task.attempt > 1 and (failure := (await self._last_tasks(run))[1]):
            return WorkflowStuck(run.id, failure)
        return None

    async def _last_tasks(self, run: WorkflowExecutionDescription) -> tuple[bool, str]:
        """Return whether the run has ever completed a workflow task, and why a task has failed since, if one has."""
        request = GetWorkflowExecutionHistoryReverseRequest(
            namespace=self.temporal.namespace, execution=WorkflowExecution(workflow_id=run.id, run_id=run.run_id)
        )
        failure = ""
        while True:
            page = await self.temporal.workflow_service.get_workflow_execution_history_reverse(
                request, retry=True, timeout=_DIAGNOSIS_TIMEOUT
            )
            for event in page.history.events:
                if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                    return True, failure
                failure = failure or event.workflow_task_failed_event_attributes.failure.message
            if not page.next_page_token:
                return False, failure
            request.next_page_token = page.next_page_token

    async def managed(self, name: str) -> ManagedState | None:
        """Return the state that the cluster's running workflow carries, or None if no such workflow is running."""
        answer = await self._query(name, "ledger", ())
        return ManagedState.model_validate(answer.value) if answer else None

    async def deleted_at(self, name: str) -> datetime | None:
        """Return when a cluster's delete finished, for as long as Temporal retains that run and there is no newer."""
        run = await describe_workflow(self.temporal, cluster_workflow_id(name))
        if run is None or run.status is not WorkflowExecutionStatus.COMPLETED:
            return None
        listing = await run.memo_value(MEMO, None, type_hint=Listing)
        return run.close_time if listing and listing.phase is Phase.DELETED else None

    async def manifest(self, name: str, generation: int | None = None) -> Json:
        """Return the manifest that is in place, or that of a generation. It is refused if that is no longer kept."""
        answer = await self.query(name, "manifest", generation)
        if answer is None:
            raise UnknownCluster(name)
        if "refused" in answer.value:
            raise Refused(answer.value["refused"])
        stored = answer.value["manifest"]
        manifest: Json = manifest_kind(stored["kind"]).schema.ready_to_apply(stored)
        return manifest

    async def progress(self, name: str, request_id: str = "") -> Progress:
        """Return a cluster's status and a request's outcome. A workflow that was terminated shows as Forgotten."""
        answer = await self.query(name, "progress", request_id)
        if answer is None:
            raise UnknownCluster(name)
        progress = Progress.model_validate(answer.value)
        if answer.closed and not progress.status.phase.final:
            workflow_id = cluster_workflow_id(name)
            message = f"the workflow {workflow_id} was stopped from outside. To manage it again, apply with --adopt"
            progress.status.phase = Phase.FORGOTTEN
            progress.status.conditions.append(Condition(reason="Terminated", message=message))
            if progress.outcome and progress.outcome.state == "running":
                progress.outcome = Outcome(request_id=request_id, state="failed", message=message, reason="Terminated")
        return progress

    async def send(self, verb: Verb, name: str, request: Request) -> bool:
        """Send a request as an update, or as the start of a new workflow, and return once it is acknowledged.

        Return False if the cluster has ended and there is nothing left to do. A request id that the cluster already
        knows is not sent again. The apply of a manifest with `spec.deleted` is sent as a delete.
        """
        if is_declared := verb == "apply" and request.declares_deleted:
            verb, request = "delete", request.model_copy(update={"adopt": False})
        # A new workflow gets a new uid, so a request that names one never starts it.
        can_start = not request.uid and (verb == "apply" or (verb == "delete" and request.adopt and request.manifest))
        while True:
            try:
                answer = await self.query(name, "outcomes")
            except UnreadableRun:
                if not can_start:
                    raise
                log.warning(f"the earlier cluster named {name} cannot be replayed, so its request ids are forgotten")
                answer = None
            earlier = [Outcome.model_validate(outcome) for outcome in answer.value] if answer else []
            known = next((outcome for outcome in earlier if outcome.request_id == request.request_id), None)
            if known and verb != "cancel":
                known.require_same(verb, request)
                # An outcome from 0.1.0 has no verb. But if the cluster still runs, what succeeded was not a delete.
                if verb == "delete" and not known.verb and known.state == "succeeded" and answer and not answer.closed:
                    message = f"the request id {request.request_id} belongs to another request. Use a new id"
                    raise Refused(message, reason="RequestIdReused")
                return True
            if answer and answer.closed and request.uid:
                request.require_uid(name, (await self.progress(name)).status.uid)
            if answer and not answer.closed:
                if is_declared and not (request.allow_destroy or cluster_workflow_id(name) in request.consent):
                    raise Refused(
                        f"this apply would delete cluster {name}, since its manifest has spec.deleted, which nobody "
                        "has agreed to. To agree, apply with --allow-destroy",
                        reason="ConsentRequired",
                    )
                if await self._update(verb, name, request):
                    return True
            elif is_declared:
                return False
            elif can_start:
                if await self._start(verb, name, request, earlier):
                    return True
            elif answer and _is_already_done(verb, (await self.progress(name)).status):
                return False
            else:
                raise UnknownCluster(name)
            await asyncio.sleep(0.05)  # The workflow closed or started between the query and the send.

    async def _start(self, verb: Verb, name: str, request: Request, earlier: list[Outcome]) -> bool:
        """Start the cluster's workflow, with the outcomes of its predecessor. Return False if one is running."""
        ended = [outcome for outcome in earlier if outcome.state != "running"]
        with suppress(WorkflowAlreadyStartedError):
            await self.temporal.start_workflow(
                contracts.CREATE_CLUSTER if verb == "apply" else contracts.DELETE_CLUSTER,
                request.model_copy(update={"earlier": ended}),
                id=cluster_workflow_id(name),
                task_queue=self.task_queue,
            )
            return True
        return False

    async def _update(self, verb: Verb, name: str, request: Request) -> bool:
        """Send the request as an update. Return False if it was not accepted and should be sent again."""
        handle = self.temporal.get_workflow_handle(cluster_workflow_id(name))
        try:
            await handle.execute_update(verb, request, id=f"{contracts.VALIDATED_PREFIX}{uuid4()}")
        except WorkflowUpdateFailedError as error:
            if not isinstance(error.cause, ApplicationError) or error.cause.type in RESEND_TYPES:
                return False
            raise _refusal(error.cause) from None
        except RPCError as error:
            # FAILED_PRECONDITION means that the workflow task which carried it failed, as one can on a busy worker.
            resend = (RPCStatusCode.NOT_FOUND, RPCStatusCode.RESOURCE_EXHAUSTED, RPCStatusCode.FAILED_PRECONDITION)
            if error.status not in resend:
                raise
            return False
        return True


def _refusal(error: ApplicationError) -> Refused:
    details = Failure.of(error)  # A worker of release 0.1.0 sends none.
    return WorkerOutdated.behind(error.message) or refusal(error.message, details.reason if details else "Refused")


def _is_already_done(verb: Verb, status: Status) -> bool:
    """Return whether a cluster whose workflow has closed is already as the request would leave it.

    A create that was refused, at generation 0, has removed nothing. It may have been refused because an earlier
    cluster of this name left resources, so a delete must not report success.
    """
    gone = status.phase is Phase.DELETED or (status.phase is Phase.FAILED and status.generation > 0)
    return verb in ("forget", "cancel") or (verb == "delete" and gone)
