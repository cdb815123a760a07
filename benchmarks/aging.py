"""How a worker's memory grows with each idle check, until a run continues as new and gives it back."""

import asyncio
from statistics import linear_regression, mean

from benchmarks.rows import Row
from benchmarks.stack import for_each, manifest, running_stack

CLUSTERS = 150
_EVENTS_PER_CHECK = 11
_FIRST, _LAST = 9, 20  # the runs' mean age in checks, which nears 25. At first the worker's buffers are growing too


async def aging() -> list[Row]:
    async with running_stack() as stack:
        subscription, names = await stack.cloud.subscription(), [f"c{number}" for number in range(CLUSTERS)]

        async def create(name: str) -> None:
            await stack.start(manifest(name, subscription, "1h"))
            await stack.outcome(name)

        async def hurry(name: str) -> None:
            await stack.client.apply(manifest(name, subscription, "4s"))

        async def checks(name: str) -> float:
            run = await stack.temporal.get_workflow_handle(f"cluster/{name}").describe()
            return run.history_length / _EVENTS_PER_CHECK

        await for_each(names, create)
        await for_each(names, hurry)  # only now, so that all of the runs are young
        ages, kilobytes = [], []
        while (age := mean(await for_each(names, checks))) < _LAST:
            if age > _FIRST:
                ages.append(age)
                kilobytes.append(stack.workers[0].memory_info().rss / 1000 / CLUSTERS)
            await stack.cloud.call("DELETE", "/_sim/requests")
            await asyncio.sleep(5)
    return [Row("Memory that a cluster gains with each check", linear_regression(ages, kilobytes).slope, "KB")]
