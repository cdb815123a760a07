"""A create in one subscription, while another on the same worker is asked at least ten times what it allows.

The other subscription has Azure's usual limits, and is asked for thousands of clusters, which is more than a worker has
activity slots. Their workflows are started at a steady rate, and the measured creates begin once the worker has taken
them in, since that much CPU is needed however fair the worker is. From then on the overloaded
subscription can cause no more useful work than its limits admit, so any further load is the worker's own doing.

The overload is the writes that those clusters need, over the writes that Azure's bucket allows from the first start to
the end of the last measured create.
"""

import asyncio
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from statistics import median

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

from benchmarks.floor import default_resources
from benchmarks.rows import Row
from benchmarks.stack import Stack, cpu_seconds, manifest, running_stack, writes_in
from trueup.sim.azure.rate_limits import ARM

_STARTS_A_SECOND = 60
_CREATES = 3
_PATIENCE = 30.0
"""The seconds after which a create counts as starved, and is no longer waited for."""


@dataclass
class _Figures:
    """What was measured of one worker."""

    alone: float
    beside: float
    overload: float
    failed: int
    details: dict[str, object]

    @property
    def ratio(self) -> float:
        return self.beside / self.alone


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


async def _overload(stack: Stack, subscription: str, clusters: int) -> None:
    """Start the creates, and give the worker time to take them in. One that is starved never catches up."""
    for first in range(0, clusters, _STARTS_A_SECOND):
        numbers = range(first, min(first + _STARTS_A_SECOND, clusters))
        await asyncio.gather(asyncio.sleep(1), *(stack.start(manifest(f"c{n}", subscription)) for n in numbers))
    request = DescribeTaskQueueRequest(
        namespace=stack.temporal.namespace,
        task_queue=TaskQueue(name="trueup"),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        report_stats=True,
    )
    with suppress(TimeoutError):
        async with asyncio.timeout(2 * _PATIENCE):
            while (await stack.temporal.workflow_service.describe_task_queue(request)).stats.approximate_backlog_count:
                await asyncio.sleep(1)
    await asyncio.sleep(5)  # The last of them have yet to ask for their plans.


async def _measure(clusters: int, *, released: bool) -> _Figures:
    async with running_stack(released=released) as stack:
        alone = await _median_create(stack, "alone")
        subscription, began = await stack.cloud.new_subscription(profile="uniform", rateLimits=True), time.time()
        await _overload(stack, subscription, clusters)

        await stack.cloud.take_requests(subscription)
        started, cpu = time.time(), cpu_seconds(stack.workers[0])
        beside = await _median_create(stack, "beside")
        ended, cpu = time.time(), cpu_seconds(stack.workers[0]) - cpu
        log = await stack.cloud.take_requests(subscription)
        failed = (await stack.temporal.count_workflows("ExecutionStatus = 'Failed'")).count

    capacity, refill = ARM["writes"]
    overload = clusters * len(default_resources()) / (capacity + refill * (ended - began))
    served, seconds = [call for call in log if call["status"] != 429], ended - started
    details: dict[str, object] = {
        "alone s": alone,
        "beside s": beside,
        "its reads/s": (len(served) - len(writes_in(served))) / seconds,
        "its writes/s": len(writes_in(served)) / seconds,
        "worker cores": cpu / seconds,
        "load average": os.getloadavg()[0],
    }
    return _Figures(alone, beside, overload, failed, details)


async def fairness(clusters: int = 2100) -> list[Row]:
    ours, released = await _measure(clusters, released=False), await _measure(clusters, released=True)
    name = "A create beside an overloaded subscription"
    details = ours.details | {f"last release's {key}": value for key, value in released.details.items()}
    if released.beside == _PATIENCE:
        details["last release's figure"] = "is a lower bound"
    return [
        Row(name, ours.ratio, "times its time alone", 1.2, details=details, released=released.ratio),
        Row(f"{name}: demand that Azure allows", 100 / ours.overload, "%", 10, released=100 / released.overload),
        Row(f"{name}: creates that failed", ours.failed, "", 0, released=released.failed),
    ]
