"""Counts what Temporal Cloud bills, from the `action` counter that the Temporal server keeps for that purpose."""

import asyncio
import re
from collections import Counter

from aiohttp import ClientSession

from benchmarks.stack import Stack

_KINDS = {
    "Heartbeat": "heartbeats",
    "Query": "queries",
    "retry": "activity retries",
    "ScheduleActivity": "activities",
    "Timer": "timers",
    "Signal": "signals",
    "UpdateWorkflow": "updates",
    "SearchAttributes": "search attribute upserts",
    "ModifyWorkflowProperties": "memo upserts",
    "BatchMarkers": "markers",
    "ContinueAsNew": "continue-as-new",
    "Start": "workflow starts",
    "MultiOperation": "workflow starts",
}
"""The name of each kind, by a part of the server's name for it. The first match counts."""
_SAMPLE = re.compile(r'^action(?:_total)?\{(?=.*namespace="default").*action_type="([^"]+)".*\} (\S+)$', re.MULTILINE)
_REPORTING_SECONDS = 1.1
"""The server publishes its counters once a second."""


async def count_actions(stack: Stack) -> Counter[str]:
    """Return the actions since the server started, by kind. Subtract an earlier result to count a stretch of time.

    The call takes a second, so that the result includes everything that happened before it.
    """
    await asyncio.sleep(_REPORTING_SECONDS)
    async with ClientSession(raise_for_status=True) as http, http.get(stack.metrics_url) as response:
        metrics = await response.text()
    actions: Counter[str] = Counter()
    for action_type, count in _SAMPLE.findall(metrics):
        kind = next((kind for part, kind in _KINDS.items() if part in action_type), action_type)
        actions[kind] += int(float(count))
    return actions
