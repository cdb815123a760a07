"""How long one cluster takes to create and to delete, compared with the floor."""

import json
import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from statistics import mean, median

from benchmarks.floor import Floor, default_resources
from benchmarks.rows import Row
from benchmarks.stack import Stack, manifest, running_stack, timed, writes_in
from trueup.model.base import Json

REPEATS = 3
_START_UP = 2.5  # A command may take this many seconds more than the floor.
_CRITICAL_PATH = ("/resourceGroups/[^/]+$", "/publicIPAddresses/.*natgw$", "/natGateways/", "/subnets/.*node-subnet$")


async def uniform() -> list[Row]:
    """Time whole commands on the `uniform` profile, from the start of each process to its end."""
    async with running_stack(on_disk=True) as stack:
        floor, runs = await Floor.of(stack.cloud, "uniform"), defaultdict(list)
        for number in range(REPEATS):
            for name, value in (await _measure_commands(stack, floor, f"c{number}")).items():
                runs[name].append(value)

    def row(measure: str, name: str, unit: str, at_most: float | None, floor: float | None = None) -> Row:
        return Row(measure, median(runs[name]), unit, at_most, floor, {"worst": max(runs[name])})

    def command(measure: str, name: str, floor: float) -> Row:
        return row(f"uniform, trueup: {measure}", name, "s", floor + _START_UP, floor)

    return [
        command("create", "create", floor.create()),
        command("delete", "delete", floor.delete_group()),
        command("create in an existing group", "create inside", floor.create()),
        command("delete resource by resource", "delete each", floor.delete_each()),
        row("Writes to create the default cluster", "writes", "writes", len(default_resources())),
        row("Reads and polls to create it", "reads", "reads", None),
        row("Overhead per dependency level", "hop", "ms", 60),
        row("Over the floor from first write to last read, requests included", "overhead", "ms", None),
        row("History of a default create", "history", "KB", 150),
    ]


async def _measure_commands(stack: Stack, floor: Floor, name: str) -> dict[str, float]:
    cloud, found = stack.cloud, {}
    subscription, file = await cloud.new_subscription(profile="uniform"), cloud.directory / "cluster.json"
    file.write_text(json.dumps(manifest(name, subscription)))

    async def trueup(*arguments: object) -> float:
        return await timed(sys.executable, "-m", "trueup", *arguments, env=stack.env)

    found["create"] = await trueup("apply", "-f", file, "--yes")
    log = await cloud.take_requests(subscription)
    writes = writes_in(log)
    found["writes"], found["reads"] = len(writes), len(log) - len(writes)
    found["hop"] = mean(_hops(log[log.index(writes[0]) :])) * 1000
    found["overhead"] = (log[-1]["time"] - writes[0]["time"] - floor.create()) * 1000
    found["history"] = await _history_bytes(stack, name) / 1000
    found["delete"] = await trueup("delete", name, "--yes")
    await _require_left(stack, subscription, 0)

    await cloud.make_group(subscription, name)
    found["create inside"] = await trueup("apply", "-f", file, "--yes")
    found["delete each"] = await trueup("delete", name, "--yes")
    await _require_left(stack, subscription, 1)
    return found


def _hops(log: list[Json]) -> Iterator[float]:
    """Yield each gap on the critical path, from a step's last request to the first request of the next step."""
    for earlier, later in pairwise(_CRITICAL_PATH):
        begun = next(call["time"] for call in log if re.search(later, call["path"]))
        yield begun - max(call["time"] for call in log if call["time"] < begun and re.search(earlier, call["path"]))


async def _history_bytes(stack: Stack, name: str) -> int:
    latest = await stack.temporal.get_workflow_handle(f"cluster/{name}").describe()
    create = await stack.temporal.get_workflow_handle(latest.id, run_id=latest.raw_info.first_run_id).describe()
    return create.raw_info.history_size_bytes


async def _require_left(stack: Stack, subscription: str, count: int) -> None:
    if len(left := await stack.cloud.resources(subscription)) != count:
        raise RuntimeError(f"the delete left {list(left)}")


async def recorded() -> list[Row]:
    """Time a create and a delete on the `recorded` profile, from the client's request until it sees the result."""
    async with running_stack(on_disk=True) as stack:
        floor = await Floor.of(stack.cloud, "recorded")
        subscription = await stack.cloud.new_subscription(profile="recorded")
        started = time.monotonic()
        await stack.client.apply(manifest("prod", subscription))
        created = time.monotonic()
        await stack.client.delete("prod")
        deleted = time.monotonic()
        await _require_left(stack, subscription, 0)
    return [
        Row("recorded, trueup: create", created - started, "s", 1.1 * floor.create(), floor.create()),
        Row("recorded, trueup: delete", deleted - created, "s", 1.1 * floor.delete_group(), floor.delete_group()),
    ]
