"""A pool of 100 machines: created at Azure's recorded timings and rate limits, checked while idle, and rolled.

A smaller pool is rolled while one of its machines is slow. The last release does that and the create too.
"""

import asyncio
import json
import os
import sys
import time
from itertools import pairwise

from temporalio.client import Client as Temporal

from benchmarks.floor import Floor
from benchmarks.rows import Row
from benchmarks.stack import Stack, cpu_seconds, is_throttled, manifest, running_stack, timed, writes_in
from trueup.model.base import Json

SSH_KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGZvciB0ZXN0cyBvbmx5OiBubyBzZWNyZXQgaGFsZg=="
_HINT_EVENTS = 4096  # Temporal suggests continuing as new at this many events.
_SIZE, _NEW_SIZE = "Standard_D2s_v5", "Standard_D4s_v5"
_ROLLED, _BUDGET, _SLOW_SECONDS = 12, 3, 50
_APPLY = """
import asyncio, json, pathlib, sys, time
from trueup.starter import Client

async def apply(manifest_file, seconds_file):
    client, started = await Client.connect(patience=300), time.monotonic()
    await client.apply(json.loads(manifest_file.read_text()))
    seconds_file.write_text(str(time.monotonic() - started))

asyncio.run(apply(*map(pathlib.Path, sys.argv[1:])))
"""


def _with_pool(cluster: Json, replicas: int, size: str, **fields: object) -> Json:
    pool = {"name": "nodes", "role": "node", "replicas": replicas, "vmSize": size, "sshPublicKey": SSH_KEY} | fields
    return cluster | {"spec": cluster["spec"] | {"machinePools": [pool]}}


async def _runs(temporal: Temporal, workflow_id: str, since: float) -> list[tuple[int, int]]:
    """Return the (events, bytes) of a workflow's latest run, and of each earlier run that began after `since`."""
    found: list[tuple[int, int]] = []
    run_id = None
    while run_id != "":
        events = (await temporal.get_workflow_handle(workflow_id, run_id=run_id).fetch_history()).events
        if events[0].event_time.seconds < int(since) and found:
            break
        found.append((len(events), sum(event.ByteSize() for event in events)))
        run_id = events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return found


def _vm_calls(log: list[Json]) -> list[Json]:
    return [call for call in log if call["path"].split("/")[-2] == "virtualMachines" and call["status"] < 300]


def _times_of(log: list[Json], method: str) -> list[float]:
    """Return when Azure accepted each request of this method for a VM."""
    return [call["time"] for call in _vm_calls(log) if call["method"] == method]


def _most_at_once(log: list[Json], machines: int) -> int:
    """Return the most VMs that existed at once, given the request log and how many there were at its start."""
    most = present = machines
    for call in _vm_calls(log):
        present += {"PUT": 1, "DELETE": -1}.get(call["method"], 0)
        most = max(most, present)
    return most


async def _apply(stack: Stack, cluster: Json) -> float:
    """Apply with the client of the worker's own release, and return the seconds from the request to its outcome."""
    (manifest_file := stack.cloud.directory / "cluster.json").write_text(json.dumps(cluster))
    seconds_file = stack.cloud.directory / "seconds"
    await timed(sys.executable, "-c", _APPLY, manifest_file, seconds_file, env=stack.env, cwd=stack.source)
    return float(seconds_file.read_text())


async def _create(stack: Stack, cluster: Json, machines: int) -> Row:
    """Add the pool to a cluster whose network exists."""
    cloud, subscription = stack.cloud, cluster["spec"]["subscriptionId"]
    await cloud.configure(subscription, profile="recorded")
    await cloud.take_requests(subscription)
    floor, cpu = (await Floor.of(cloud, "recorded")).pool(machines), cpu_seconds(stack.workers[0])
    seconds = await _apply(stack, _with_pool(cluster, machines, _SIZE))
    log = await cloud.take_requests(subscription)
    launches = _times_of(log, "PUT")
    details: dict[str, object] = {
        "machines": len(launches),
        "first to last launch s": launches[-1] - launches[0],
        "writes": len(writes_in(log)),
        "reads": len(log) - len(writes_in(log)),
        "throttling 429s": sum(map(is_throttled, log)),
        "worker CPU s": cpu_seconds(stack.workers[0]) - cpu,
        "load average": os.getloadavg()[0],
    }
    return Row(f"Pool of {machines}: create", seconds, "s", 1.1 * floor, floor, details)


async def _slow_roll(stack: Stack) -> Row:
    """Replace every machine of a pool, where the first takes long to go. A simulated machine has no pods to drain."""
    cloud, budget = stack.cloud, {"budgets": [{"nodes": str(_BUDGET)}]}
    cluster = manifest("slow", subscription := await cloud.new_subscription())
    await stack.create(_with_pool(cluster, _ROLLED, _SIZE, disruption=budget))
    await cloud.configure(subscription, profile="uniform")
    path = f"{subscription}.*/virtualMachines/slow-nodes-1$"
    fault = {"method": "DELETE", "path": path, "when": "stall", "seconds": _SLOW_SECONDS, "times": 1}
    await cloud.call("POST", "/_sim/faults", fault)
    await cloud.take_requests(subscription)
    seconds = await _apply(stack, _with_pool(cluster, _ROLLED, _NEW_SIZE, disruption=budget))
    log = await cloud.take_requests(subscription)
    details: dict[str, object] = {
        "longest time without a launch s": max(later - earlier for earlier, later in pairwise(_times_of(log, "PUT"))),
        "replaced": len(_times_of(log, "DELETE")),
        "most machines at once": _most_at_once(log, _ROLLED),
    }
    floor = (await Floor.of(cloud, "uniform")).roll(_ROLLED, _BUDGET, _SLOW_SECONDS)
    measure = f"Pool of {_ROLLED}: roll {_BUDGET} at a time, where one machine takes {_SLOW_SECONDS} s to go"
    return Row(measure, seconds, "s", 1.2 * floor, floor, details)


async def pool(machines: int = 100) -> list[Row]:
    async with running_stack() as stack, running_stack(released=True) as release:
        cloud, client = stack.cloud, stack.client
        await release.create(cluster := manifest("big", await release.cloud.new_subscription()))
        released_create = await _create(release, cluster, machines)

        await client.apply(cluster := manifest("big", subscription := await cloud.new_subscription()))
        without_pool = await _requests_per_check(stack, subscription)
        create = await _create(stack, cluster, machines)
        # These two mostly wait, so they can run side by side.
        slow_roll, released_roll = await asyncio.gather(_slow_roll(stack), _slow_roll(release))
        create.released, slow_roll.released = released_create.value, released_roll.value
        name, rows = f"Pool of {machines}", [create, slow_roll]

        await cloud.configure(subscription, profile="instant")
        with_pool = await _requests_per_check(stack, subscription)
        rows.append(Row(f"{name}: an idle check", with_pool - without_pool, "reads"))

        started = time.time()
        status = await client.apply(_with_pool(cluster, machines, _NEW_SIZE))
        details = {
            "seconds": time.time() - started,
            "replaced": sum(machine.size == _NEW_SIZE for machine in status.machines),
            "most machines at once": _most_at_once(await cloud.take_requests(subscription), machines),
        }
        workflow_ids = ("cluster/big", "cluster/big/pool/nodes")
        runs = [run for each in workflow_ids for run in await _runs(stack.temporal, each, started)]
        details |= {"runs": len(runs), "largest MB": max(size for _, size in runs) / 1e6}
        longest = max(events for events, _ in runs)
        return [*rows, Row(f"{name}: longest history in a roll", longest, "events", _HINT_EVENTS, details=details)]


async def _requests_per_check(stack: Stack, subscription: str) -> int:
    """Return how many requests one `reconcile` makes."""
    await stack.cloud.take_requests(subscription)
    await stack.client.reconcile("big")
    return len(await stack.cloud.take_requests(subscription))
