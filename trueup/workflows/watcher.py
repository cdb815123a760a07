"""The workflow `watcher/<task queue>`. Its ID is what makes one worker, and only one, watch for the whole queue."""

from datetime import timedelta
from typing import NoReturn

from temporalio import workflow

from trueup.model.watch import LONGEST_PACE, WATCH_CLOUDS, WATCH_FOR_DRIFT
from trueup.workflows import activity_calls

_SHORTEST_HEARTBEAT_TIMEOUT = 10.0


@workflow.defn(name=WATCH_FOR_DRIFT)
class WatchForDrift:
    """Runs the activity that watches the clouds, again and again. It can be terminated without harm."""

    @workflow.run
    async def run(self, pace: float = LONGEST_PACE) -> NoReturn:
        """`pace` is the shortest interval that is watched for. Another worker takes over within that time."""
        next_pace = await activity_calls.start(
            WATCH_CLOUDS,
            pace,
            float,
            "watch the clouds for drift",
            heartbeat_timeout=timedelta(seconds=max(0.8 * pace, _SHORTEST_HEARTBEAT_TIMEOUT)),
            retry_policy=activity_calls.UNTIL_ANSWERED,
            cancellation_type=workflow.ActivityCancellationType.TRY_CANCEL,
        )
        workflow.continue_as_new(next_pace)
