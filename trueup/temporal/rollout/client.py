"""Plans, starts, follows and steers rollouts by name."""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass
from uuid import uuid4

from temporalio.client import (
    WorkflowExecution,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowUpdateFailedError,
)
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from trueup.model.base import Model, digest_of
from trueup.model.errors import NoWorker, Overloaded, Refused, WorkflowStuck
from trueup.model.rollout import (
    ROLLOUT_CLUSTERS,
    ROLLOUT_MEMO,
    ROLLOUT_PREFIX,
    RolloutListing,
    RolloutOptions,
    RolloutPhase,
    RolloutState,
    RolloutStatus,
    rollout_workflow_id,
)
from trueup.temporal.cluster_client import ClusterClient, describe_workflow
from trueup.temporal.diagnosis import is_transient
from trueup.temporal.fan_out import for_each
from trueup.temporal.queries import ClosedRunQueryFailed, QueryResult, is_closed, query_workflow
from trueup.temporal.request_sender import RESEND_TYPES
from trueup.temporal.rollout.revert import RevertReview
from trueup.temporal.rollout.review import Candidate, Review, RolloutPlan, basis_digest, request_digest
from trueup.temporal.rollout.turns import Turns

LONGEST_NAME = 100
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_TERMINATED = "its workflow was stopped from outside. The applies that it had sent go on, and it starts no more"
_UPDATE_MISSED_ITS_RUN = (RPCStatusCode.NOT_FOUND, RPCStatusCode.FAILED_PRECONDITION)
_SECONDS_BETWEEN_QUERIES = 1.0

log = logging.getLogger("trueup.client")


def require_name(name: str) -> None:
    if len(name) > LONGEST_NAME or not _NAME.fullmatch(name):
        rule = (
            f"Use up to {LONGEST_NAME} letters, digits, dots, dashes and underscores, beginning with a letter or digit"
        )
        raise Refused(f"{name[:120]!r} cannot be the name of a rollout. {rule}")


@dataclass
class RolloutClient:
    """The rollouts of one task queue."""

    cluster_client: ClusterClient

    async def plan(self, name: str, candidates: Sequence[Candidate], options: RolloutOptions) -> RolloutPlan:
        digest = request_digest({each.name: each.request.digest("apply") for each in candidates}, options)
        state, earlier = await self._new_state(name, digest, options)
        if earlier and not earlier.phase.final:
            return RolloutPlan(state, has_started=True)
        clusters = (await self.status(name)).clusters if earlier else []
        plan = await Review(self.cluster_client, state).of_manifests(candidates, clusters)
        has_nothing_to_do = all(row.is_over for row in state.rows)
        plan.has_started = bool(earlier and earlier.phase is RolloutPhase.SUCCEEDED and has_nothing_to_do)
        return plan

    async def plan_revert(self, name: str, original_name: str, options: RolloutOptions) -> RolloutPlan:
        original = await self.status(original_name)
        state, earlier = await self._new_state(name, request_digest({"revertOf": original.id}, options), options)
        if earlier and not earlier.phase.final:
            return RolloutPlan(state, has_started=True)
        return await RevertReview(Review(self.cluster_client, state), original).plan()

    async def _new_state(
        self, name: str, digest: str, options: RolloutOptions
    ) -> tuple[RolloutState, RolloutListing | None]:
        """Return the state of a new rollout, and the last rollout of this name if that had the same manifests."""
        require_name(name)
        run = await describe_workflow(self.cluster_client.temporal, rollout_workflow_id(name))
        last = await _listing(run) if run else None
        if last and last.digest != digest and not last.phase.final:
            raise _name_is_taken(name)
        # `start` makes the id from this. It names the last rollout, so that the turns of that one are not taken over.
        state = RolloutState(format=1, name=name, id=last.id if last else "", digest=digest, options=options)
        return state, last if last and last.digest.partition("-")[0] == digest.partition("-")[0] else None

    async def start(self, plan: RolloutPlan) -> None:
        """Hand each manifest to its turn, and only then start the rollout, so that a lost client has begun nothing."""
        if plan.has_started:
            return
        parts = [plan.state.name, plan.state.id, plan.state.digest, plan.state.options.to_json()]
        own_id = digest_of({"rollout": parts, "plans": basis_digest(plan.candidates.values())})
        state, temporal = plan.state.model_copy(update={"id": own_id}), self.cluster_client.temporal
        await self.cluster_client.require_worker()
        await Turns(self.cluster_client).start(RolloutPlan(state, plan.candidates).turns())
        listing = RolloutListing(name=state.name, id=state.id, digest=state.digest, actor=state.options.actor)
        try:
            await temporal.start_workflow(
                ROLLOUT_CLUSTERS,
                state,
                id=rollout_workflow_id(state.name),
                task_queue=self.cluster_client.task_queue,
                memo={ROLLOUT_MEMO: listing},
            )
        except WorkflowAlreadyStartedError:
            if (await _listing(await self._describe(state.name))).digest != state.digest:
                raise _name_is_taken(state.name) from None

    async def status(self, name: str) -> RolloutStatus:
        answer = None
        while answer is None:  # There is no answer if the rollout ends between its description and the query.
            answer = await self._query_status(await self._describe(name))
        status = RolloutStatus.model_validate(answer.value)
        if answer.closed and not status.phase.final:
            status.phase, status.message, status.gate = RolloutPhase.ABORTED, _TERMINATED, None
        return status

    async def _query_status(self, run: WorkflowExecutionDescription) -> QueryResult | None:
        client, closed = self.cluster_client, run if is_closed(run) else None
        try:
            return await query_workflow(client.temporal, run.id, "status", patience=client.patience, closed=closed)
        except ClosedRunQueryFailed as failed:
            if failed.error.status is not RPCStatusCode.FAILED_PRECONDITION:
                raise WorkflowStuck(run.id, failed.error.message) from None
            # It ended before its first task.
            return QueryResult((await _listing(run)).to_json() | {"message": _TERMINATED}, run.status)

    async def follow(self, name: str) -> AsyncGenerator[RolloutStatus, None]:
        """Yield the status whenever the rollout's history has grown, until it ends. This outlasts any outage.

        Temporal bills a query, and does not bill the description that shows whether one is needed.
        """
        loop, seen, logged, due, delay = asyncio.get_running_loop(), ("", 0), "", 0.0, 0.05
        while True:
            try:
                run = await self._describe(name)
                has_ended = run.status is not WorkflowExecutionStatus.RUNNING
                if (run.run_id, run.history_length) != seen and (has_ended or loop.time() >= due):
                    status = await self.status(name)
                    seen, logged, due = (run.run_id, run.history_length), "", loop.time() + _SECONDS_BETWEEN_QUERIES
                    yield status
                    if status.phase.final:
                        return
            except (NoWorker, Overloaded, WorkflowStuck, RPCError) as error:
                if isinstance(error, RPCError) and not is_transient(error):
                    raise
                if (cause := "Temporal does not answer" if isinstance(error, RPCError) else str(error)) != logged:
                    log.warning(f"still waiting for rollout {name}: {cause}")
                logged = cause
            await asyncio.sleep(delay)
            delay = min(delay * 1.05, 1.0)

    async def update(self, name: str, verb: str, value: Model) -> bool:
        """Send an update that is safe to send twice. Return False if the rollout has ended."""
        handle = self.cluster_client.temporal.get_workflow_handle(rollout_workflow_id(name))
        while not (await self.status(name)).phase.final:
            try:
                await handle.execute_update(verb, value, id=str(uuid4()))
            except WorkflowUpdateFailedError as error:
                if isinstance(error.cause, ApplicationError) and error.cause.type not in RESEND_TYPES:
                    raise Refused(error.cause.message) from None
            except RPCError as error:
                if not (is_transient(error) or error.status in _UPDATE_MISSED_ITS_RUN):
                    raise
            else:
                return True
            await asyncio.sleep(0.05)
        return False

    async def list(self) -> list[RolloutListing]:
        """Return the newest rollout of each name that Temporal still has, oldest first. It needs no worker."""
        query = f"WorkflowType = '{ROLLOUT_CLUSTERS}' AND WorkflowId STARTS_WITH '{ROLLOUT_PREFIX}'"
        runs = self.cluster_client.temporal.list_workflows(query)
        ids = {run.id async for run in runs if run.task_queue == self.cluster_client.task_queue}
        # The listing lags, so each rollout is read directly.
        newest = await for_each(sorted(ids), lambda each: describe_workflow(self.cluster_client.temporal, each))
        listings = [await _listing(run) for run in newest if run]
        return sorted(listings, key=lambda listing: str(listing.started))

    async def _describe(self, name: str) -> WorkflowExecutionDescription:
        require_name(name)
        if run := await describe_workflow(self.cluster_client.temporal, rollout_workflow_id(name)):
            return run
        raise Refused(f"there is no rollout named {name}. `trueup rollout list` shows those that Temporal still has")


async def _listing(run: WorkflowExecution) -> RolloutListing:
    unpublished = RolloutListing(name=run.id.removeprefix(ROLLOUT_PREFIX))
    listing: RolloutListing = await run.memo_value(ROLLOUT_MEMO, unpublished, type_hint=RolloutListing)
    listing.started = listing.started or run.start_time
    if is_closed(run) and not listing.phase.final:
        listing.phase = RolloutPhase.ABORTED
    return listing


def _name_is_taken(name: str) -> Refused:
    return Refused(
        f"rollout {name} is running, with other manifests or options. Give this one another name, or run "
        f"`trueup rollout abort {name}` first"
    )
