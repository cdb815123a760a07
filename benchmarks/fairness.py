"""A create in one subscription, while another on the same worker is asked ten times what it allows.

The other subscription has Azure's usual limits. It is asked for 1,000 default clusters, which need 10,000 writes to
Microsoft.Network, and that allows 1,000 in five minutes. Each side of the benchmark ends within those five minutes.

One create is timed right behind those 1,000, while the worker is still starting their workflows. The others are timed
once it has, while ten more creates a second arrive for the subscription, which allows ten writes a second. The details
show that it was still being served meanwhile.
"""

import asyncio
import os
import time
from dataclasses import dataclass
from itertools import count
from statistics import median

from benchmarks.rows import Row
from benchmarks.stack import Stack, cpu_seconds, for_each, manifest, running_stack, writes_in
from trueup.temporal.watcher import backlog_age

_CLUSTERS = 1000
_ARRIVALS_A_SECOND = 10
_ASKED_FOR = 30.0
"""The seconds for which those have been arriving when the first create beside them starts."""
_LONGEST_INTAKE = 120.0
_CREATES = 3
_PATIENCE = 30.0
"""The seconds after which a create counts as starved, and is no longer waited for."""


@dataclass
class _Figures:
    """What was measured of one worker."""

    ratio: float
    ratio_behind_burst: float
    intake: float
    failed: int
    details: dict[str, object]


async def _time_create(stack: Stack, name: str) -> float:
    cluster = manifest(name, await stack.cloud.new_subscription(profile="uniform", rateLimits=True))
    started = time.time()
    try:
        async with asyncio.timeout(_PATIENCE):
            await stack.start(cluster)
            return await stack.wait_for_create(name) - started
    except TimeoutError:
        return _PATIENCE


async def _median_create(stack: Stack, prefix: str) -> float:
    """Time a few creates, each in its own subscription. They overlap, so that a starved worker is waited for once."""

    async def one(number: int) -> float:
        await asyncio.sleep(3 * number)
        return await _time_create(stack, f"{prefix}{number}")

    return median(await asyncio.gather(*map(one, range(_CREATES))))


async def _wait_for_intake(stack: Stack, began: float, patience: float) -> float:
    """Return the seconds from `began` until no task was waiting. A starved worker never gets there."""
    while time.monotonic() - began < patience:
        await asyncio.sleep(1)
        if not await backlog_age(stack.temporal, "trueup"):
            break
    return time.monotonic() - began


async def _keep_asking(stack: Stack, subscription: str) -> None:
    began = time.monotonic()
    for number in count():
        await asyncio.sleep(began + number / _ARRIVALS_A_SECOND - time.monotonic())
        await stack.start(manifest(f"later{number}", subscription))


async def _measure(patience: float, *, released: bool) -> _Figures:
    async with running_stack(released=released) as stack:
        alone = await _median_create(stack, "alone")
        subscription = await stack.cloud.new_subscription(profile="uniform", rateLimits=True)
        began, names = time.monotonic(), [f"c{number}" for number in range(_CLUSTERS)]
        await for_each(names, lambda name: stack.start(manifest(name, subscription)))
        behind, intake = await asyncio.gather(_time_create(stack, "behind"), _wait_for_intake(stack, began, patience))

        asking = asyncio.create_task(_keep_asking(stack, subscription))
        await asyncio.sleep(_ASKED_FOR)
        await stack.cloud.take_requests(subscription)
        started, cpu = time.monotonic(), cpu_seconds(stack.workers[0])
        beside = await _median_create(stack, "beside")
        seconds, cpu = time.monotonic() - started, cpu_seconds(stack.workers[0]) - cpu
        if not asking.cancel():
            asking.result()
        served = [call for call in await stack.cloud.take_requests(subscription) if call["status"] != 429]
        failed = (await stack.temporal.count_workflows("ExecutionStatus = 'Failed'")).count

    details: dict[str, object] = {
        "alone s": alone,
        "beside s": beside if beside < _PATIENCE else f"over {_PATIENCE:.0f}",
        "intake s": intake if intake < patience else f"over {patience:.0f}",
        "the other's reads/s": (len(served) - len(writes_in(served))) / seconds,
        "its writes/s": len(writes_in(served)) / seconds,
        "worker cores": cpu / seconds,
        "load average": os.getloadavg()[0],
    }
    return _Figures(beside / alone, behind / alone, intake, failed, details)


async def fairness() -> list[Row]:
    ours = await _measure(_LONGEST_INTAKE, released=False)
    released = await _measure(min(1.5 * ours.intake, _LONGEST_INTAKE), released=True)
    name = "A create beside an overloaded subscription"
    details = ours.details | {f"last release: {key}": value for key, value in released.details.items()}
    return [
        Row(name, ours.ratio, "times its time alone", 1.2, details=details, released=released.ratio),
        Row(
            f"A create right behind {_CLUSTERS:,} others",
            ours.ratio_behind_burst,
            "times its time alone",
            1.2,
            released=released.ratio_behind_burst,
        ),
        Row(f"{name}: creates that failed", ours.failed, "", 0, released=released.failed),
    ]
