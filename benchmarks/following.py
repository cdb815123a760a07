"""What Temporal Cloud would bill for a create of five minutes that `trueup apply` follows, beside the last release."""

import asyncio
import json
import sys
from collections import Counter
from dataclasses import dataclass

from benchmarks.actions import count_actions
from benchmarks.rows import Row
from benchmarks.stack import Stack, manifest, running_stack, timed

_OPERATION_SECONDS = 290
"""One operation lasts this long. With the steps before and after it, the create takes about five minutes."""


@dataclass
class _Measured:
    """The actions of one create."""

    seconds: float
    in_all: Counter[str]
    while_waiting: Counter[str]
    """Those from the start of the long operation to its end, when its step is the only one in flight."""


async def following() -> list[Row]:
    """Run the same create on both releases at once. Each has its own server, whose counters show only that create."""
    async with running_stack() as todays, running_stack(released=True) as releases:
        now, then = await asyncio.gather(_measure(todays), _measure(releases))

    def fifth(measure: str, unit: str, value: int, released: int) -> Row:
        return Row(measure, value, unit, at_most=released / 5, released=released)

    queries, heartbeats = (
        (now.in_all["queries"], then.in_all["queries"]),
        (now.while_waiting["heartbeats"], then.while_waiting["heartbeats"]),
    )
    details: dict[str, object] = {
        kind: f"{now.in_all[kind]} (was {then.in_all[kind]})" for kind in sorted(now.in_all | then.in_all)
    }
    return [
        fifth("Queries to follow a create of five minutes", "queries", *queries),
        fifth("Heartbeats while its longest step waits", "heartbeats", *heartbeats),
        Row("All actions of that create", now.in_all.total(), "actions", details=details, released=then.in_all.total()),
        Row("The whole command", now.seconds, "s", released=then.seconds),
    ]


async def _measure(stack: Stack) -> _Measured:
    subscription, file = await stack.cloud.new_subscription(profile="recorded"), stack.cloud.directory / "cluster.json"
    file.write_text(json.dumps(manifest("prod", subscription)))
    stall = {"method": "PUT", "path": f"{subscription}.*/natGateways/", "when": "stall", "times": 1}
    await stack.cloud.call("POST", "/_sim/faults", stall | {"seconds": _OPERATION_SECONDS})

    async def count_while_waiting() -> Counter[str]:
        while not await stack.cloud.call("GET", "/_sim/held", scope=subscription):
            await asyncio.sleep(0.1)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(asyncio.sleep(_OPERATION_SECONDS))
            at_start = await count_actions(stack)
        return await count_actions(stack) - at_start

    before = await count_actions(stack)
    async with asyncio.TaskGroup() as tasks:
        while_waiting = tasks.create_task(count_while_waiting())
        command = (sys.executable, "-m", "trueup", "apply", "-f", file, "--yes")
        seconds = await timed(*command, env=stack.env, cwd=stack.source)
    return _Measured(seconds, await count_actions(stack) - before, while_waiting.result())
