"""A fleet at rest on one worker, with Azure's rate limits on."""

import asyncio
import sys
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from math import inf

from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent

from benchmarks.actions import count_actions
from benchmarks.copies import copier
from benchmarks.repairs import repair_rows, time_repairs
from benchmarks.rows import Row
from benchmarks.stack import Stack, cpu_seconds, for_each, is_throttled, running_stack
from trueup.model.base import Json
from trueup.model.rounds import next_round_of_watcher
from trueup.model.watch import WAKE_SIGNAL, WATCH_MEMO, Watch, WatchStatus

PER_SUBSCRIPTION = 200
INTERVAL = 60
WINDOW = 10.5 * INTERVAL
"""How many seconds the fleet is measured for. Each cluster has one round in this time, so none is sampled by chance."""
LARGE_FLEET_WINDOW = 5 * INTERVAL
ON_TIME = INTERVAL / 10
"""A check is late if it finishes more than this many seconds after it was due."""
READS_ALLOWED = 25
"""The reads that Azure allows a subscription in a second."""


@dataclass
class _Rest:
    """What a fleet did and used during the window."""

    checks: int
    late: int
    slowest: float
    rounds: int
    """These are the rounds that the watcher took. The others are among the checks."""
    late_rounds: int
    slowest_round: float
    actions: Counter[str]
    actions_a_minute: float
    """This is for each cluster."""
    read_share: float
    longest_unlisted: float
    writes: int
    throttled: int
    cores: float
    server_cores: float
    megabytes: float


async def fleet(clusters: int = 1000) -> list[Row]:
    """Measure today's worker once every run has continued as new twice, and the last release's beside it.

    The release is measured young, which flatters its memory. Its runs would take 50 minutes to be renewed twice.
    """
    async with running_stack() as stack:
        placement = await _make_fleet(stack, clusters)
        await _wait_until_watched(stack, clusters)
        await for_each(placement, lambda name: _renew_again(stack, name), at_once=32)
        async with running_stack(released=True) as released:
            released_placement = await _make_fleet(released, clusters)
            await asyncio.sleep(INTERVAL)  # By then the newest cluster has had its first check too.
            both = ((stack, placement), (released, released_placement))
            now, then = await asyncio.gather(*(_measure_rest(*each, WINDOW) for each in both))
            _say(f"at rest: {now}, and the last release: {then}")
            released_repairs = await time_repairs(released, released_placement)
        # The release's stack takes about a core even at rest, and would slow these repairs down.
        repairs = await time_repairs(stack, placement)
    name = f"{clusters:,} clusters"
    return [*repair_rows(name, repairs, released_repairs), *_rows(name, now, then, cores=0.15, megabytes=400)]


async def large_fleet(clusters: int = 5000) -> list[Row]:
    """Measure today's worker alone. The last release would need four cores for this, with its Temporal server."""
    async with running_stack() as stack:
        placement = await _make_fleet(stack, clusters)
        await _wait_until_watched(stack, clusters)
        rest = await _measure_rest(stack, placement, LARGE_FLEET_WINDOW)
    return _rows(f"{clusters:,} clusters", rest, None, cores=0.6, megabytes=1200)


def _rows(name: str, now: _Rest, then: _Rest | None, *, cores: float, megabytes: float) -> list[Row]:
    def row(measure: str, member: str, unit: str, at_most: float | None, **details: object) -> Row:
        released = getattr(then, member) if then else None
        return Row(f"{name}: {measure}", getattr(now, member), unit, at_most, details=details, released=released)

    fifth = then.actions_a_minute / 5 if then else None
    return [
        row("actions a minute, each", "actions_a_minute", "", fifth, **now.actions),
        row("worker CPU", "cores", "cores", cores, **{"Temporal's cores": now.server_cores}),
        row("worker memory", "megabytes", "MB", megabytes),
        row("share of the read allowance", "read_share", "%", 17),
        row("late checks", "late", "", 0, checks=now.checks, **{"slowest s": now.slowest}),
        row("late rounds", "late_rounds", "", 0, rounds=now.rounds, **{"slowest s": now.slowest_round}),
        row("longest between listings", "longest_unlisted", "s", INTERVAL),
        row("throttling 429s", "throttled", "", 0),
        row("writes", "writes", "", 0),
    ]


def _say(what: str) -> None:
    print(f"{time.strftime('%X')} {what}", file=sys.stderr, flush=True)


async def _make_fleet(stack: Stack, clusters: int) -> dict[str, str]:
    """Make the clusters with the rate limits off, and return each one's subscription."""
    _say(f"making {clusters} clusters")
    subscriptions = [await stack.cloud.new_subscription() for _ in range(0, clusters, PER_SUBSCRIPTION)]
    placement = {f"c{number}": subscriptions[number // PER_SUBSCRIPTION] for number in range(clusters)}
    async with copier(stack, f"{INTERVAL}s") as copy:
        await for_each(placement, lambda name: copy(name, placement[name]), at_once=16)
        while (await stack.temporal.count_workflows("WorkflowType='CopyCluster' AND ExecutionStatus='Running'")).count:
            await asyncio.sleep(1)
    return placement


async def _wait_until_watched(stack: Stack, clusters: int) -> None:
    async with asyncio.timeout(20 * INTERVAL):
        while True:
            await asyncio.sleep(max(INTERVAL / 4, clusters / 100))  # Listing a large fleet slows Temporal down.
            watched = len(await _watches(stack))
            _say(f"{watched} are watched")
            if watched == clusters:
                return


async def _watches(stack: Stack) -> dict[str, Watch]:
    """Return the watches that the watcher has accepted, by workflow id."""
    runs = stack.temporal.list_workflows("WorkflowType='ReconcileCluster' AND ExecutionStatus='Running'")
    statuses = {run.id: await run.memo_value(WATCH_MEMO, None, type_hint=WatchStatus) async for run in runs}
    return {workflow_id: status.watch for workflow_id, status in statuses.items() if status and status.accepted}


async def _renew_again(stack: Stack, name: str) -> None:
    """Wake a cluster until its run ends, as it would within three hours. Its first run ended with its first watch."""
    handle, runs = stack.temporal.get_workflow_handle(f"cluster/{name}"), set()
    while len(runs := runs | {(await handle.describe()).run_id}) < 2:
        await handle.signal(WAKE_SIGNAL)
        await asyncio.sleep(1.5)
    for _ in range(int(name[1:]) % 3):  # In a real fleet the runs are of every age.
        await handle.signal(WAKE_SIGNAL)
        await asyncio.sleep(1.5)


async def _measure_rest(stack: Stack, placement: dict[str, str], window: float) -> _Rest:
    subscriptions = set(placement.values())
    for subscription in subscriptions:
        await stack.cloud.configure(subscription, profile="recorded")
    await asyncio.sleep(ON_TIME)
    _say("measuring")
    earlier_actions = await count_actions(stack)
    await stack.cloud.call("DELETE", "/_sim/requests")
    processes = (stack.workers[0], stack.server)
    start, before, megabytes = time.time(), list(map(cpu_seconds, processes)), 0.0
    while (end := time.time()) < start + window:
        await asyncio.sleep(1)
        megabytes = max(megabytes, stack.worker_bytes() / 1e6)
    cores, server = ((cpu_seconds(each) - was) / (end - start) for each, was in zip(processes, before, strict=True))
    actions = await count_actions(stack) - earlier_actions
    await asyncio.sleep(ON_TIME)
    whole_log = await stack.cloud.take_requests("/subscriptions/")
    log = [call for call in whole_log if start <= call["time"] < end]
    histories = await for_each(placement, lambda name: _events_since(stack, name, start - 11 * INTERVAL), at_once=4)
    delays = [delay for events in histories for due, delay in _check_delays(events) if start <= due < end]
    rounds = _round_delays(await _watches(stack), whole_log, start, end)
    reads = sum(call["method"] == "GET" for call in log)
    return _Rest(
        checks=len(delays),
        late=sum(delay > ON_TIME for delay in delays),
        slowest=max(delays, default=0),
        rounds=len(rounds),
        late_rounds=sum(delay > ON_TIME for delay in rounds),
        slowest_round=max(rounds, default=0),
        actions=actions,
        actions_a_minute=actions.total() / len(placement) / (end - start) * 60,
        read_share=100 * reads / (end - start) / len(subscriptions) / READS_ALLOWED,
        longest_unlisted=_longest_between_listings(log, start, end),
        writes=len(log) - reads,
        throttled=sum(map(is_throttled, log)),
        cores=cores,
        server_cores=server,
        megabytes=megabytes,
    )


def _round_delays(watches: dict[str, Watch], log: list[Json], start: float, end: float) -> list[float]:
    """Return for each of the watcher's rounds how long after it was due its last read arrived, if all of them did."""
    arrivals = defaultdict(list)
    for call in log:
        arrivals[call["path"].lower()].append(call["time"])
    delays = []
    for workflow_id, watch in watches.items():
        time_due = next_round_of_watcher(watch, workflow_id, datetime.fromtimestamp(start, UTC))
        if time_due and (due := time_due.timestamp()) < end:  # The window has no room for a second.
            paths = [address.partition(" ")[2].partition("?")[0].lower() for address in watch.fingerprints()]
            delays.append(max(min((at for at in arrivals[path] if at >= due), default=inf) for path in paths) - due)
    return delays


def _longest_between_listings(log: list[Json], start: float, end: float) -> float:
    times = defaultdict(list)
    for call in log:
        if "/resourcegroups/" not in call["path"].lower():
            times[call["path"]].append(call["time"])
    return max((b - a for each in times.values() for a, b in pairwise([start, *each, end])), default=end - start)


async def _events_since(stack: Stack, name: str, since: float) -> list[HistoryEvent]:
    """Return the events of a cluster's newest run, after those of the run before it if that ended `since` this time."""
    events = list((await stack.temporal.get_workflow_handle(f"cluster/{name}").fetch_history()).events)
    if events[0].event_time.seconds < since:
        return events
    run_id = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return [
        *(await stack.temporal.get_workflow_handle(f"cluster/{name}", run_id=run_id).fetch_history()).events,
        *events,
    ]


def _check_delays(events: list[HistoryEvent]) -> list[tuple[float, float]]:
    """Return when each timer was due, and how long after that the workflow slept again or has been busy so far."""
    checks, due, has_checked = [], None, False
    for event in events:
        at = event.event_time.ToNanoseconds() / 1e9
        if event.event_type == EventType.EVENT_TYPE_TIMER_STARTED:
            if due and has_checked:
                checks.append((due, at - due))
            seconds = event.timer_started_event_attributes.start_to_fire_timeout.ToNanoseconds() / 1e9
            due, has_checked = at + seconds, False
        elif event.event_type == EventType.EVENT_TYPE_TIMER_CANCELED:
            due = None
        has_checked |= event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED
    return [*checks, (due, time.time() - due)] if due else checks
