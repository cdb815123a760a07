"""The workflow `turn/<cluster>`, which takes one cluster through a rollout: check, apply, roll and soak.

It holds the cluster's manifest and reviewed plan, so that no payload or history has to hold those of a whole fleet.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import ValidationError
from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, FailureError

from trueup.model import contracts
from trueup.model import turn as names
from trueup.model.contracts import ForwardRequestInput, WatchInput, cluster_workflow_id
from trueup.model.request import Request, Verb
from trueup.model.rollout import Applied, TurnState, brief, rollout_workflow_id
from trueup.model.turn import (
    CheckInput,
    ClusterVersion,
    Finding,
    FollowInput,
    ObserveInput,
    Turn,
    TurnCommand,
    TurnReport,
)
from trueup.workflows import activity_calls, signals, ui_details
from trueup.workflows.activity_calls import UNTIL_ANSWERED, ActivityFailure
from trueup.workflows.limits import ROLLOUT_LIMITS, history_is_full

_SHORTEST_POLL, _LONGEST_POLL = 0.5, 60.0
_ROLLOUT_CHECK_INTERVAL = timedelta(hours=1)
_TIME_TO_BECOME_HEALTHY = timedelta(minutes=15)


@workflow.defn(name=names.ROLLOUT_TURN)
class RolloutTurn:
    """One cluster's turn. Each stage is a method, which does one piece of work and is called until the stage ends."""

    @workflow.init
    def __init__(self, value: Any = None) -> None:
        self._is_over = False
        self._input: Turn | None = None
        self._following_since: dict[str, datetime] = {}
        try:
            self._input = Turn.model_validate(value)
        except ValidationError:
            if workflow.info().continued_run_id:
                raise  # A newer release wrote this state. The task fails, and waits for a worker of that release.

    @property
    def _turn(self) -> Turn:
        if self._input is None or names.turn_workflow_id(self._input.cluster) != workflow.info().workflow_id:
            raise ApplicationError("only a rollout starts a turn. Start RolloutClusters")
        return self._input

    @workflow.run
    async def run(self, value: Any = None) -> None:
        turn = self._turn
        rollout = ui_details.link(turn.rollout.name, rollout_workflow_id(turn.rollout.name))
        cluster = ui_details.link(turn.cluster, cluster_workflow_id(turn.cluster))
        workflow.set_current_details(
            f"This is the turn of cluster {cluster} in rollout {rollout}. Approve or abort there."
        )
        watchdog = asyncio.create_task(self._stop_without_rollout())
        stages = {
            "waiting": self._wait,
            "checking": self._check if turn.expected else self._observe_only,
            "applying": self._follow_apply,
            "rolling": self._await_roll,
            "soaking": self._soak,
        }
        while not self._is_over:
            if history_is_full(turn.limits):
                turn.limits = ROLLOUT_LIMITS
                workflow.continue_as_new(turn, memo=workflow.memo())
            await stages[turn.stage]()
        watchdog.cancel()

    @workflow.signal(dynamic=True)
    def on_signal(self, name: str, values: Sequence[RawValue]) -> None:
        command = signals.decoded(values, TurnCommand) if name == names.TURN_COMMAND_SIGNAL else None
        if command and command.rollout_id == self._turn.rollout.id:
            self._turn.must_stop |= command.verb == "stop"
            if command.verb == "start" and self._turn.stage == "waiting":
                self._enter("checking")

    async def _stop_without_rollout(self) -> None:
        """A rollout that was terminated, or that its client never started, tells its turns nothing."""
        turn = self._turn
        while not turn.must_stop:
            await workflow.sleep(_ROLLOUT_CHECK_INTERVAL, summary="until the next check of the rollout")
            is_running = await activity_calls.start(
                names.IS_ROLLOUT_RUNNING,
                turn.rollout,
                bool,
                "check that the rollout is running",
                retry_policy=UNTIL_ANSWERED,
            )
            turn.must_stop |= not is_running

    async def _wait(self) -> None:
        turn = self._turn
        await workflow.wait_condition(lambda: turn.stage != "waiting" or turn.must_stop or history_is_full(turn.limits))
        if turn.must_stop and turn.stage == "waiting":
            self._is_over = True
            if turn.since:  # It has been started before, so the rollout may take it to be in flight.
                await self._report(TurnState.NOT_STARTED)

    async def _check(self) -> None:
        """Send the apply, unless the cluster is paused or has been changed since the review."""
        turn = self._turn
        assert turn.expected
        unplanned = None if turn.request.reviewed else turn.request
        check = CheckInput(cluster=turn.cluster, expected=turn.expected, unplanned=unplanned)
        finding = await self._find(names.CHECK_TURN, check, "check that the cluster is as it was reviewed")
        if turn.must_stop:
            await self._end(TurnState.NOT_STARTED)
        elif finding.baseline is None:
            await self._hold_or_end(finding)
        elif turn.reported[0] is TurnState.HELD:
            self._enter("waiting")  # It gave up its place while it was held, and has to be started again.
            await self._report(TurnState.PENDING)
        else:
            before = turn.baseline = finding.baseline
            turn.applied = Applied(
                generation=before.generation + 1, previous_generation=before.applied_generation, uid=before.uid
            )
            request = turn.request.model_copy(update={"reviewed": turn.request.reviewed or finding.reviewed})
            await self._send_apply(request, turn.expected)

    async def _send_apply(self, request: Request, expected: ClusterVersion) -> None:
        turn = self._turn
        await self._report(TurnState.APPLYING)  # A revert must know of this apply even if the rollout is terminated.
        if turn.must_stop:
            turn.applied = None
            await self._end(TurnState.NOT_STARTED)
        elif refusal := await self._send("apply", request, self._request_id()):
            turn.applied = None
            # It may have been paused or deleted since the check, and is then held and has not failed.
            check = CheckInput(cluster=turn.cluster, expected=expected)
            finding = await self._find(names.CHECK_TURN, check, "find out why the apply was refused")
            await self._hold_or_end(Finding(state=TurnState.FAILED, message=refusal) if finding.baseline else finding)
        else:
            turn.request.manifest = None
            self._enter("applying")

    async def _follow_apply(self) -> None:
        """Follow the apply to its end. It is in flight, so this goes on after the rollout has stopped."""
        turn = self._turn
        follow = FollowInput(cluster=turn.cluster, request_id=self._request_id(), reported=turn.reported)
        finding = await self._follow(follow, f"follow {cluster_workflow_id(turn.cluster)}")
        if finding.state in (TurnState.APPLYING, TurnState.ROLLING_BACK):
            await self._report(finding.state, finding.message)
            return
        if not finding.is_temporary and finding.generation <= turn.baseline.generation:
            turn.applied = None  # It was refused or rolled back, or it only repaired drift.
        if finding.state is TurnState.DONE:
            self._enter("rolling")
        else:
            await self._hold_or_end(finding)

    async def _await_roll(self) -> None:
        """Wait until the machines have rolled and the cluster is healthy."""
        turn, finding = self._turn, await self._observe()
        turn.unhealthy_since = (turn.unhealthy_since or workflow.now()) if finding.unhealthy else None
        if finding.state in (TurnState.HELD, TurnState.FAILED):
            await self._hold_or_end(finding)
        elif turn.unhealthy_since and workflow.now() - turn.unhealthy_since > _TIME_TO_BECOME_HEALTHY:
            await self._end(TurnState.FAILED, f"it did not become healthy: {finding.unhealthy}")
        elif finding.state is TurnState.ROLLING or finding.unhealthy:
            await self._go_on_waiting(TurnState.ROLLING, finding.message or f"it is not healthy: {finding.unhealthy}")
        elif turn.soak_seconds:
            self._enter("soaking")
        else:
            await self._end(TurnState.DONE)

    async def _soak(self) -> None:
        """Watch the cluster until its soak is over. It then reconciles, since its last look at the cloud may be old."""
        turn = self._turn
        assert turn.since
        until = turn.since + timedelta(seconds=turn.soak_seconds)
        if (left := (until - workflow.now()).total_seconds()) > 0:
            await self._go_on_waiting(TurnState.SOAKING, longest=left)
        if self._is_over:
            return
        if is_due := workflow.now() >= until:
            await self._reconcile(f"{self._request_id()}/soak/{turn.since.timestamp():.0f}")
        finding = await self._observe()
        if finding.is_temporary:
            self._enter("rolling")  # A paused cluster repairs nothing, so its soak begins again afterwards.
        elif finding.state is TurnState.HELD:
            await self._hold_or_end(finding)
        elif finding.unhealthy:
            await self._end(TurnState.FAILED, f"it did not stay healthy for the soak: {finding.unhealthy}")
        elif is_due:
            await self._end(TurnState.DONE)

    async def _observe_only(self) -> None:
        """Hold a cluster that has its manifest already for as long as it has not rolled or is not healthy."""
        finding = await self._observe()
        has_settled = finding.state is TurnState.DONE and not finding.unhealthy
        if has_settled and self._turn.soak_seconds:
            self._enter("soaking")
        elif has_settled:
            await self._end(TurnState.UNCHANGED)
        elif finding.state is TurnState.HELD:
            await self._hold_or_end(finding)
        else:
            why = finding.unhealthy or finding.message
            await self._go_on_waiting(TurnState.HELD, f"it has this manifest already, but has not settled: {why}")

    async def _reconcile(self, request_id: str) -> None:
        turn = self._turn
        request = Request(name=turn.cluster, actor=turn.request.actor, message=f"soak of rollout {turn.rollout.name}")
        if await self._send("reconcile", request, request_id) is None:
            follow = FollowInput(cluster=turn.cluster, request_id=request_id, reported=(TurnState.APPLYING, ""))
            while follow.reported[0] is TurnState.APPLYING:
                finding = await self._follow(follow, "follow the reconcile")
                follow.reported = finding.state, brief(finding.message)
                if finding.state is TurnState.APPLYING:
                    await self._report(TurnState.SOAKING, finding.message)

    async def _observe(self) -> Finding:
        turn = self._turn
        generation = turn.applied.generation if turn.applied else turn.baseline.generation
        observe = ObserveInput(cluster=turn.cluster, baseline=turn.baseline, generation=generation)
        return await self._find(names.OBSERVE_TURN, observe, "read the cluster's status")

    async def _follow(self, follow: FollowInput, summary: str) -> Finding:
        since = self._following_since.setdefault(follow.request_id, workflow.now())
        timeout = activity_calls.heartbeat_timeout_to_follow(since)
        return await self._find(names.FOLLOW_TURN, follow, summary, heartbeat_timeout=timeout)

    async def _find(self, name: str, argument: Any, summary: str, **options: Any) -> Finding:
        """Run an activity. It fails only if the cluster's workflow is gone, which needs a person."""
        call = activity_calls.start(name, argument, Finding, summary, retry_policy=UNTIL_ANSWERED, **options)
        finding = await activity_calls.result_or_failure(call)
        if isinstance(finding, ActivityFailure):
            generation = self._turn.applied.generation if self._turn.applied else 0
            return Finding(state=TurnState.HELD, message=finding.condition.message, generation=generation)
        return finding

    async def _send(self, verb: Verb, request: Request, request_id: str) -> str | None:
        """Pass a request to the cluster's workflow, and return why it was refused, if it was."""
        value = request.model_dump(mode="json", exclude_defaults=True)
        forwarded = ForwardRequestInput(verb=verb, input=value, request_id=request_id)
        summary = f"pass {verb} to the cluster's own workflow"
        call = activity_calls.start(contracts.PASS_REQUEST, forwarded, WatchInput, summary, retry_policy=UNTIL_ANSWERED)
        result = await activity_calls.result_or_failure(call)
        return result.condition.message if isinstance(result, ActivityFailure) else None

    def _request_id(self) -> str:
        """Return the id of the apply. It is the same after any crash, so the cluster takes the apply only once."""
        return f"{rollout_workflow_id(self._turn.rollout.name)}/{workflow.info().first_execution_run_id}"

    def _enter(self, stage: Literal["waiting", "checking", "applying", "rolling", "soaking"]) -> None:
        self._turn.stage, self._turn.since = stage, workflow.now()

    async def _hold_or_end(self, finding: Finding) -> None:
        if finding.is_temporary:
            await self._go_on_waiting(TurnState.HELD, finding.message)
        else:
            await self._end(finding.state, finding.message)

    async def _go_on_waiting(self, state: TurnState, message: str = "", longest: float = _LONGEST_POLL) -> None:
        """Report a wait, and sleep for a tenth of the time waited so far. A rollout that has stopped does not wait."""
        turn = self._turn
        await self._report(state, message)
        waited = (workflow.now() - (turn.since or workflow.now())).total_seconds()
        seconds = min(max(waited / 10, _SHORTEST_POLL), _LONGEST_POLL, max(longest, 0.01))
        with suppress(asyncio.TimeoutError):
            await workflow.wait_condition(
                lambda: turn.must_stop, timeout=seconds, timeout_summary="until the next check"
            )
        if turn.must_stop:
            await self._end(
                state if state is TurnState.HELD else TurnState.APPLIED, message or "its soak was cut short"
            )

    async def _end(self, state: TurnState, message: str = "") -> None:
        self._is_over = True
        await self._report(state, message)

    async def _report(self, state: TurnState, message: str = "") -> None:
        turn, reported = self._turn, (state, brief(message))
        if reported == turn.reported and not self._is_over:
            return
        turn.reported = reported
        report = TurnReport(
            rollout_id=turn.rollout.id,
            cluster=turn.cluster,
            state=state,
            message=reported[1],
            applied=turn.applied_in_all(),
            is_over=self._is_over,
        )
        try:
            rollout = workflow.get_external_workflow_handle(rollout_workflow_id(turn.rollout.name))
            await rollout.signal(names.TURN_REPORT_SIGNAL, report)
        except FailureError:
            turn.must_stop = True
