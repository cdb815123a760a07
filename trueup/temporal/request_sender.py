"""Sends a request to a cluster's workflow exactly once, for clients and for forwarding runs."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4

from temporalio.client import WorkflowUpdateFailedError
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from trueup.model import contracts
from trueup.model.contracts import cluster_workflow_id
from trueup.model.errors import Refused, UnknownCluster, UnreadableRun
from trueup.model.request import Outcome, Request, Verb
from trueup.model.status import Phase, Status
from trueup.temporal.cluster_client import ClusterClient
from trueup.temporal.diagnosis import refusal_of

RESEND_TYPES = (contracts.CLOSING, "AcceptedUpdateCompletedWorkflow", "UnprocessedUpdate")
"""The failures of an update that mean its run was ending, so that it is sent again."""

log = logging.getLogger("trueup.client")


@dataclass
class RequestSender:
    """Updates a cluster's workflow, or starts it if none is running."""

    clusters: ClusterClient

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
                answer = await self.clusters.query(name, "outcomes")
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
                request.require_uid(name, (await self.clusters.progress(name)).status.uid)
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
            elif answer and _is_already_done(verb, (await self.clusters.progress(name)).status):
                return False
            else:
                raise UnknownCluster(name)
            await asyncio.sleep(0.05)  # The workflow closed or started between the query and the send.

    async def _start(self, verb: Verb, name: str, request: Request, earlier: list[Outcome]) -> bool:
        """Start the cluster's workflow, with the outcomes of its predecessor. Return False if one is running."""
        ended = [outcome for outcome in earlier if outcome.state != "running"]
        with suppress(WorkflowAlreadyStartedError):
            await self.clusters.temporal.start_workflow(
                contracts.CREATE_CLUSTER if verb == "apply" else contracts.DELETE_CLUSTER,
                request.model_copy(update={"earlier": ended}),
                id=cluster_workflow_id(name),
                task_queue=self.clusters.task_queue,
            )
            return True
        return False

    async def _update(self, verb: Verb, name: str, request: Request) -> bool:
        """Send the request as an update. Return False if it was not accepted and should be sent again."""
        handle = self.clusters.temporal.get_workflow_handle(cluster_workflow_id(name))
        try:
            await handle.execute_update(verb, request, id=f"{contracts.VALIDATED_PREFIX}{uuid4()}")
        except WorkflowUpdateFailedError as error:
            if not isinstance(error.cause, ApplicationError) or error.cause.type in RESEND_TYPES:
                return False
            raise refusal_of(error.cause) from None
        except RPCError as error:
            # FAILED_PRECONDITION means that the workflow task which carried it failed, as one can on a busy worker.
            resend = (RPCStatusCode.NOT_FOUND, RPCStatusCode.RESOURCE_EXHAUSTED, RPCStatusCode.FAILED_PRECONDITION)
            if error.status not in resend:
                raise
            return False
        return True


def _is_already_done(verb: Verb, status: Status) -> bool:
    """Return whether a cluster whose workflow has closed is already as the request would leave it.

    A create that was refused, at generation 0, has removed nothing. It may have been refused because an earlier
    cluster of this name left resources, so a delete must not report success.
    """
    gone = status.phase is Phase.DELETED or (status.phase is Phase.FAILED and status.generation > 0)
    return verb in ("forget", "cancel") or (verb == "delete" and gone)
