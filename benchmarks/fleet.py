"""A fleet at rest on one worker, with Azure's rate limits on."""

import asyncio
import random
import time
from dataclasses import dataclass
from statistics import median

from temporalio.api.enums.v1 import EventType

from benchmarks.rows import Row
from benchmarks.stack import Stack, cpu_seconds, for_each, is_throttled, manifest, running_stack

SUBSCRIPTIONS = 5
INTERVAL = 60
WATCHED = 2 * INTERVAL
ON_TIME = INTERVAL / 10  # seconds from when a check is due until it has finished
DRIFTS = 25


@dataclass
class _Rest:
    clusters: int
    checks: int
    late: int
    slowest: float
    reads: int
    writes: int
    throttled: int
    cores: float
    server_cores: float
    megabytes: float
    empty_megabytes: float

    @property
    def cpu_per_check(self) -> float:
        return self.cores * WATCHED / self.checks * 1000

    @property
    def memory_per_cluster(self) -> float:
        return (self.megabytes - self.empty_megabytes) / self.clusters * 1000


async def fleet(clusters: int = 1000) -> list[Row]:
    """Beside it, on a stack of its own, runs a fleet of a tenth the size."""
    async with running_stack() as stack, running_stack() as other:
        sizes = ((stack, clusters), (other, clusters // 10))
        empty = [_megabytes(each) for each, _ in sizes]
        homes = await asyncio.gather(*(_build(each, size) for each, size in sizes))
        await asyncio.sleep(INTERVAL)  # until the newest cluster has had its first check too
        large, small = await asyncio.gather(*map(_watch, (stack, other), homes, empty))
        repairs = await _drift(stack, homes[0])
    name, tenth = f"{clusters:,} clusters", f"at {small.clusters} clusters"
    return [
        Row(f"{name}: late checks", large.late, "", 0, details={"checks": large.checks, "slowest s": large.slowest}),
        Row(f"{name}: throttling 429s", large.throttled, "", 0),
        Row(f"{name}: writes", large.writes, "", 0),
        Row(f"{name}: worker CPU", large.cores, "cores", 0.5, details={"Temporal's cores": large.server_cores}),
        Row(f"{name}: worker memory", large.megabytes, "MB", 600, details={"empty MB": large.empty_megabytes}),
        Row(
            f"{name}: reads per check",
            large.reads / large.checks,
            "reads",
            2,
            None,
            {tenth: small.reads / small.checks},
        ),
        Row(f"{name}: CPU per check, against {tenth[3:]}", large.cpu_per_check, "ms", small.cpu_per_check),
        Row(f"{name}: memory each, against {tenth[3:]}", large.memory_per_cluster, "KB", small.memory_per_cluster),
        Row(f"{name}: slowest repair of drift", max(repairs), "s", 2 * INTERVAL, None, {"median": median(repairs)}),
    ]


def _megabytes(stack: Stack) -> float:
    return float(stack.workers[0].memory_info().rss) / 1e6


async def _build(stack: Stack, clusters: int) -> dict[str, str]:
    """Each cluster's subscription. trueup creates them all, with the limits off until it has."""
    subscriptions = [await stack.cloud.subscription() for _ in range(SUBSCRIPTIONS)]
    homes = {f"c{number}": subscriptions[number % SUBSCRIPTIONS] for number in range(clusters)}

    async def create(name: str) -> None:
        await stack.start(manifest(name, homes[name], f"{INTERVAL}s"))
        await stack.outcome(name)

    await for_each(homes, create)
    for subscription in subscriptions:
        await stack.cloud.configure(subscription, profile="recorded")
    return homes


async def _watch(stack: Stack, homes: dict[str, str], empty_megabytes: float) -> _Rest:
    await stack.cloud.call("DELETE", "/_sim/requests")
    processes = (stack.workers[0], stack.server)
    start, before, megabytes = time.time(), list(map(cpu_seconds, processes)), 0.0
    while (end := time.time()) < start + WATCHED:
        await asyncio.sleep(1)
        megabytes = max(megabytes, _megabytes(stack))
    cores, server = ((cpu_seconds(each) - was) / (end - start) for each, was in zip(processes, before, strict=True))
    log = await stack.cloud.requests("/subscriptions/")
    await asyncio.sleep(ON_TIME)
    histories = await for_each(homes, lambda name: _checks(stack, name))
    delays = [delay for checks in histories for due, delay in checks if start <= due < end]
    reads = sum(call["method"] == "GET" for call in log)
    return _Rest(
        clusters=len(homes),
        checks=len(delays),
        late=sum(delay > ON_TIME for delay in delays),
        slowest=max(delays),
        reads=reads,
        writes=len(log) - reads,
        throttled=sum(map(is_throttled, log)),
        cores=cores,
        server_cores=server,
        megabytes=megabytes,
        empty_megabytes=empty_megabytes,
    )


async def _checks(stack: Stack, name: str) -> list[tuple[float, float]]:
    """From history: when each check was due, and how long after that it had succeeded, or has not yet."""
    checks, due = [], None
    async for event in stack.temporal.get_workflow_handle(f"cluster/{name}").fetch_history_events():
        at = event.event_time.ToNanoseconds() / 1e9
        if event.event_type == EventType.EVENT_TYPE_TIMER_STARTED and due is None:
            due = at + event.timer_started_event_attributes.start_to_fire_timeout.ToNanoseconds() / 1e9
        elif event.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED and due:
            checks.append((due, at - due))
            due = None
    return [*checks, (due, time.time() - due)] if due else checks


async def _drift(stack: Stack, homes: dict[str, str]) -> list[float]:
    """Someone closes the API server's port in some clusters. Seconds until each is open again."""

    async def repaired_after(name: str, delay: float) -> float:
        await asyncio.sleep(delay)
        group = f"/subscriptions/{homes[name]}/resourceGroups/{name}"
        nsg = (
            f"{group}/providers/Microsoft.Network/networkSecurityGroups/{name}-controlplane-nsg?api-version=2025-03-01"
        )
        body = await stack.cloud.call("GET", nsg)
        body["properties"]["securityRules"] = []
        await stack.cloud.call("PUT", nsg, body)
        broken = time.monotonic()
        while time.monotonic() - broken < 5 * INTERVAL:
            await asyncio.sleep(2)
            found = (await stack.cloud.call("GET", nsg))["properties"]
            if found["securityRules"] and found["provisioningState"] == "Succeeded":
                break
        return time.monotonic() - broken

    chosen = random.Random(0).sample(sorted(homes), min(DRIFTS, len(homes)))
    return await asyncio.gather(*(repaired_after(name, number) for number, name in enumerate(chosen)))
