"""Queries a cluster's workflow, and runs the workflows that only read, for clients and for activities."""

import asyncio
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionDescription, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from trueup.clouds.registry import manifest_kind
from trueup.model.base import Json
from trueup.model.contracts import Progress, cluster_workflow_id
from trueup.model.errors import NoWorker, Refused, UnknownCluster, UnreadableRun
from trueup.model.listing import MEMO, Listing
from trueup.model.request import Outcome
from trueup.model.state import ManagedState
from trueup.model.status import Condition, Phase
from trueup.temporal.diagnosis import last_tasks, refusal_of, stuck_error
from trueup.temporal.queries import ClosedRunQueryFailed, QueryResult, is_closed, query_workflow


async def describe_workflow(temporal: Client, workflow_id: str) -> WorkflowExecutionDescription | None:
    """Return the newest run of a workflow ID, or None if Temporal has none."""
    try:
        return await temporal.get_workflow_handle(workflow_id).describe()
    except RPCError as error:
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise
        return None


@dataclass
class ClusterClient:
    """Queries clusters' workflows by name, and says why when one does not answer."""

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
                if (
                    problem := NoWorker(self.task_queue)
                    if run.history_length <= 2
                    else await stuck_error(self.temporal, run)
                ):
                    await handle.terminate(reason=str(problem))
                    raise problem
            return await result
        except WorkflowFailureError as error:
            cause = error.cause
            raise refusal_of(cause) if isinstance(cause, ApplicationError) else Refused(f"no answer: {cause}") from None
        finally:
            result.cancel()

    async def query(self, name: str, query: str, *args: Any) -> QueryResult | None:
        """Query a cluster's workflow, whether it is running or closed. Return None if Temporal has no such cluster."""
        while not (answer := await self._query(name, query, args)):
            if not (last := await describe_workflow(self.temporal, cluster_workflow_id(name))):
                return None
            # The query names this run, or a workflow that has started meanwhile would be taken for a closed one.
            if is_closed(last):
                return await self._query(name, query, args, closed=last)
        return answer

    async def query_chain(self, name: str, run: WorkflowExecutionDescription, query: str) -> QueryResult | None:
        """Query this run or one that continues it. Return None if a later cluster of the name may have answered."""
        if is_closed(run):
            return await self._query(name, query, (), closed=run)
        answer, newest = await self._query(name, query, ()), await describe_workflow(self.temporal, run.id)
        return answer if newest and newest.raw_info.first_run_id == run.raw_info.first_run_id else None

    async def _query(
        self, name: str, query: str, args: tuple[Any, ...], closed: WorkflowExecutionDescription | None = None
    ) -> QueryResult | None:
        """Query the `closed` run, or else the running one.

        Return None if no run is open, or if the closed run ended before it had done anything.
        """
        workflow_id = cluster_workflow_id(name)
        try:
            return await query_workflow(self.temporal, workflow_id, query, args, patience=self.patience, closed=closed)
        except ClosedRunQueryFailed as failed:
            has_run, task_failure = await last_tasks(self.temporal, failed.run)
            if not has_run:
                return None
            status = failed.run.status.name.lower().replace("_", " ") if failed.run.status else "closed"
            raise UnreadableRun(name, status, task_failure or failed.error.message) from None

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
