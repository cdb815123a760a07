"""The activities of a rollout and of its turns. None writes to a cloud: that is left to each cluster's workflow."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import wraps
from typing import ParamSpec

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus

from trueup.activities.failures import as_application_errors
from trueup.activities.heartbeat import heartbeating, seconds_to_follow
from trueup.clouds.loader import load_data
from trueup.model import rollout, turn
from trueup.model.contracts import Progress, cluster_workflow_id, off_record
from trueup.model.errors import Refused, UnknownCluster, UnreadableRun, WorkflowStuck
from trueup.model.listing import MEMO, Listing
from trueup.model.request import Request
from trueup.model.rollout import PrepareInput, RolloutOptions, RolloutRequest, RolloutState, TurnState, brief
from trueup.model.status import Phase, Status
from trueup.model.turn import (
    Baseline,
    CheckInput,
    ClusterVersion,
    Finding,
    FollowInput,
    LostTurnsInput,
    ObserveInput,
    RolloutRef,
)
from trueup.plan import settling
from trueup.temporal.cluster_client import ClusterClient, describe_workflow
from trueup.temporal.fan_out import for_each
from trueup.temporal.rollout.client import RolloutClient, require_name
from trueup.temporal.rollout.revert import RevertReview
from trueup.temporal.rollout.review import (
    Candidate,
    Review,
    destruction_in,
    preview_of,
    request_digest,
    require_count,
)
from trueup.temporal.rollout.turns import Turns

_CHANGED = "it has been changed since its plan was reviewed"
_SECONDS_BETWEEN_QUERIES = 10
"""While a cluster is busy and its memo shows nothing new, it is queried no more often than this."""

P = ParamSpec("P")


def _holds_if_stuck(look: Callable[P, Awaitable[Finding]]) -> Callable[P, Awaitable[Finding]]:
    """Hold a cluster whose workflow cannot answer. Retries would show no reason, and would keep an abort waiting."""

    @wraps(look)
    async def guarded(*arguments: P.args, **keywords: P.kwargs) -> Finding:
        try:
            return await look(*arguments, **keywords)
        except (WorkflowStuck, UnreadableRun) as error:
            return Finding(state=TurnState.HELD, message=str(error), is_temporary=True)

    return guarded


@dataclass
class RolloutActivities:
    """Plans a rollout that was started with its manifests, and reads clusters on behalf of the turns."""

    cluster_client: ClusterClient

    @activity.defn(name=rollout.PREPARE_ROLLOUT)
    async def prepare(self, prepare: PrepareInput) -> RolloutState:
        """Do what trueup's client does before it starts a rollout: plan each cluster, and start its turn."""
        async with heartbeating():
            with as_application_errors():
                require_name(prepare.name)
                request = prepare.request
                options = RolloutOptions.model_validate(request.model_dump(exclude={"manifests", "revert_of"}))
                review = Review(
                    self.cluster_client, RolloutState(format=1, name=prepare.name, id=prepare.id, options=options)
                )
                if request.revert_of:
                    original = await RolloutClient(self.cluster_client).status(request.revert_of)
                    plan = await RevertReview(review, original).plan()
                else:
                    candidates = await asyncio.to_thread(_candidates, request)
                    digests = {each.name: each.request.digest("apply") for each in candidates}
                    review.state.digest = request_digest(digests, options)
                    plan = await review.of_manifests(candidates, [])
                await Turns(self.cluster_client).start(plan.turns())
                return plan.state

    @activity.defn(name=rollout.FIND_LOST_TURNS)
    async def find_lost_turns(self, expected: LostTurnsInput) -> list[str]:
        """Return the clusters whose turn is not running, or belongs to another rollout."""
        async with heartbeating():
            holders = await for_each(expected.clusters, Turns(self.cluster_client).holder)
        pairs = zip(expected.clusters, holders, strict=True)
        return [cluster for cluster, found in pairs if found is None or found[0].id != expected.rollout_id]

    @activity.defn(name=turn.IS_ROLLOUT_RUNNING)
    async def is_rollout_running(self, reference: RolloutRef) -> bool:
        async with heartbeating():
            return await Turns(self.cluster_client).is_running(reference)

    @activity.defn(name=turn.CHECK_TURN)
    @_holds_if_stuck
    async def check(self, check: CheckInput) -> Finding:
        """Decide whether the apply may be sent, and take the baseline.

        The cluster's own first plan is what holds the apply to the reviewed one. This comes before it, because even
        an apply that is then refused would take the place of someone else's that is queued.
        """
        async with heartbeating():
            name, managed = check.cluster, await self.cluster_client.managed(check.cluster)
            if settling.version_of(managed) != check.expected:
                return _changed(name)
            finding = Finding(state=TurnState.DONE, baseline=Baseline())
            if managed:
                status = (await self.cluster_client.progress(name)).status
                if obstacle := _obstacle(status) or await self._queued_apply(status, check):
                    return obstacle
                finding.baseline = settling.baseline_of(status, managed)
            if check.unplanned is None:
                return finding
            try:
                preview = await preview_of(self.cluster_client, check.unplanned)
            except Refused as error:
                return Finding(state=TurnState.FAILED, message=str(error))
            if what := destruction_in(preview):
                message = f"it could not be planned at the start, and would now {what}, which nobody has agreed to"
                return Finding(state=TurnState.HELD, message=message)
            finding.reviewed = preview.require_basis()
            return finding if ClusterVersion.of(finding.reviewed) == check.expected else _changed(name)

    async def _queued_apply(self, status: Status, check: CheckInput) -> Finding | None:
        if status.phase is Phase.READY:
            return None
        answer = await self.cluster_client.query(status.name, "outcomes")
        applies = [o for o in (answer.value if answer else []) if (o["verb"], o["state"]) == ("apply", "running")]
        return _changed(status.name) if len(applies) > bool(check.expected.saga) else None

    @activity.defn(name=turn.FOLLOW_TURN)
    @_holds_if_stuck
    async def follow(self, follow: FollowInput) -> Finding:
        """Return when the request has ended, or when there is something new to report.

        Temporal bills queries and not descriptions, so the cluster is queried only when its description has changed
        in a way that can mean news.
        """
        loop, workflow_id = asyncio.get_running_loop(), cluster_workflow_id(follow.cluster)
        started, queried_at, position, listing = loop.time(), 0.0, ("", 0), None
        finding = Finding(state=follow.reported[0], message=follow.reported[1])
        async with heartbeating():
            while (waited := loop.time() - started) < seconds_to_follow():
                if (run := await describe_workflow(self.cluster_client.temporal, workflow_id)) is None:
                    return _changed(follow.cluster)
                shown = await run.memo_value(MEMO, None, type_hint=Listing)
                raw, is_closed = run.raw_description, run.status is not WorkflowExecutionStatus.RUNNING
                is_busy = raw.pending_activities or raw.HasField("pending_workflow_task")
                is_due = shown != listing or not is_busy or loop.time() - queried_at > _SECONDS_BETWEEN_QUERIES
                if is_closed or ((run.run_id, run.history_length) != position and is_due):
                    queried_at, position, listing = loop.time(), (run.run_id, run.history_length), shown
                    with as_application_errors():
                        finding = _of_request(await self.cluster_client.progress(follow.cluster, follow.request_id))
                    if finding.is_temporary or (finding.state, brief(finding.message)) != follow.reported:
                        break
                await asyncio.sleep(min(max(waited / 40, 0.1), 2))
        return finding

    @activity.defn(name=turn.OBSERVE_TURN)
    @_holds_if_stuck
    async def observe(self, observe: ObserveInput) -> Finding:
        """Compare a cluster whose apply has ended with its baseline."""
        async with heartbeating():
            try:
                status = (await self.cluster_client.progress(observe.cluster)).status
            except UnknownCluster as error:
                return Finding(state=TurnState.HELD, message=str(error))
            if status.generation != observe.generation:
                message = f"someone has applied another manifest since. See `trueup history {status.name}`"
                return Finding(state=TurnState.HELD, message=message)
            if obstacle := _obstacle(status):
                return obstacle
            managed = await self.cluster_client.managed(status.name) if status.pools else None
        pools = managed.desired.pools if managed and managed.desired else []
        problems = settling.new_problems(observe.baseline, status)
        unhealthy = "; ".join(f"{each.reason}: {each.message}" for each in problems[:3])
        if roll := settling.unfinished_roll(observe.baseline, status, pools):
            is_broken = any(each.reason == "ReplacementFailed" for each in problems)
            state, message = (TurnState.FAILED, unhealthy) if is_broken else (TurnState.ROLLING, roll)
            return Finding(state=state, message=message, unhealthy=unhealthy)
        return Finding(state=TurnState.DONE, unhealthy=unhealthy)


def _candidates(request: RolloutRequest) -> list[Candidate]:
    require_count(len(request.manifests))
    candidates = []
    for position, manifest in enumerate(request.manifests):
        try:
            loaded = load_data(manifest)
        except Refused as error:
            raise Refused(f"manifests[{position}]: {error}") from None
        apply = Request(name=loaded.manifest.metadata.name, manifest=manifest, **request.attribution().to_json())
        candidates.append(Candidate(loaded, apply))
    return candidates


def _changed(name: str) -> Finding:
    return Finding(state=TurnState.HELD, message=f"{_CHANGED}. See `trueup history {name}`")


def _obstacle(status: Status) -> Finding | None:
    """Return why a cluster is held, if it is paused or is no longer to be managed."""
    if status.phase.final or status.phase is Phase.DELETING:
        return Finding(state=TurnState.HELD, message=f"it is {status.phase}")
    if pause := next((condition for condition in status.conditions if condition.reason == "Paused"), None):
        message = f"it is {pause.message}. It goes on after `trueup resume {status.name}`"
        return Finding(state=TurnState.HELD, message=message, is_temporary=True)
    return None


def _of_request(progress: Progress) -> Finding:
    """Return what a request's progress means for its turn."""
    status, outcome = progress.status, progress.outcome
    if outcome is None:
        return Finding(state=TurnState.HELD, message=off_record(status.name), generation=status.generation)
    if outcome.state == "succeeded":
        return Finding(state=TurnState.DONE, generation=status.generation)
    if outcome.state == "superseded":
        message = f"its apply was superseded: {outcome.message}"
        # The newest generation is that of the apply which took its place.
        return Finding(state=TurnState.HELD, message=message, generation=status.generation - 1)
    if outcome.state == "failed":
        goes_beyond_review = outcome.reason in ("StalePlan", "ConsentRequired")
        return Finding(state=TurnState.HELD if goes_beyond_review else TurnState.FAILED, message=outcome.message)
    if (obstacle := _obstacle(status)) and obstacle.is_temporary:
        return obstacle
    if status.phase is Phase.ROLLING_BACK:
        failures = [each.message for each in status.conditions if each.reason in ("ChangeFailed", "CreateFailed")]
        return Finding(state=TurnState.ROLLING_BACK, message=next(iter(failures), ""))
    waits = settling.waits_of(status)
    return Finding(state=TurnState.APPLYING, message=f"{waits[0].reason}: {waits[0].message}" if waits else "")
