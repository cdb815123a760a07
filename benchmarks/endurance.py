"""One worker keeps a small fleet for an hour of faults, drift and changes, and its memory must stay flat."""

import asyncio
import json
import random
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from itertools import count
from statistics import median

from aiohttp import ClientError
from osc_sdk_python.authentication import Authentication
from osc_sdk_python.credentials import Profile

from benchmarks.pool import SSH_KEY
from benchmarks.rows import Row
from benchmarks.stack import Stack, cpu_seconds, for_each, manifest, running_stack
from trueup.model.base import Json
from trueup.model.contracts import TASK_QUEUE
from trueup.model.machine import MACHINE_POOL
from trueup.model.watch import WATCH_MEMO, WatchStatus, watcher_id

INTERVAL = 10
GROWTH_LIMIT = 5.0
"""In megabytes. In an hour's run, keeping a few hundred bytes for each request to the cloud would exceed this."""

_SUBSCRIPTIONS, _CLUSTERS_EACH, _POOLS = 2, 7, 3  # The watcher lists a kind of which a subscription has six.
_REGION = "endurance-1"
_TEAM = "platform"
_PATIENCE = 30 * INTERVAL
"""A repair or a request that takes longer than these seconds counts as failed."""
_LISTINGS = r"^/subscriptions/[^/]+/(providers/[^/]+/[^/]+|resourcegroups)$"
_ANY_CLOUD: dict[str, Json] = {
    "429s": {"status": 429, "retryAfter": 1, "times": 5},
    "500s": {"status": 500, "times": 5},
    "dropped replies": {"when": "drop", "times": 3},
}
_AZURE: dict[str, Json] = _ANY_CLOUD | {
    "dropped replies to writes": {"method": "PUT|PATCH|DELETE", "when": "drop", "times": 3},
    "refused listings": {"method": "GET", "path": _LISTINGS, "status": 403, "code": "AuthorizationFailed", "times": 2},
    "failed listings": {"method": "GET", "path": _LISTINGS, "status": 500, "times": 12},
}


async def endurance(minutes: int = 60) -> list[Row]:
    async with running_stack() as stack:
        fleet = _Fleet(stack, [await stack.cloud.new_subscription() for _ in range(_SUBSCRIPTIONS)])
        await for_each(fleet.manifests, fleet.apply, at_once=2)
        processes = (stack.workers[0], stack.server, stack.cloud.process)
        started, cpu = time.monotonic(), sum(map(cpu_seconds, processes))
        fleet.ends_at = started + 60 * minutes
        samples, *_ = await asyncio.gather(_sample_memory(fleet, minutes), *fleet.disturbances(60 * minutes))
        cores = (sum(map(cpu_seconds, processes)) - cpu) / (time.monotonic() - started)
        unsettled = await _unsettled_at_the_end(fleet)
    size = len(samples) // 4
    quarters = [median(samples[size * number : size * (number + 1)]) for number in range(4)]
    memory: dict[str, object] = {f"MB in quarter {number}": each for number, each in enumerate(quarters, 1)}
    memory |= {"most MB": max(samples), "requests to the cloud": fleet.requests, "cores in all": cores}
    repairs = {"repaired": len(fleet.repairs), "median s": median(fleet.repairs), "slowest s": max(fleet.repairs)}
    name, growth = f"{minutes} minutes of faults", quarters[3] - quarters[1]
    return [
        Row(f"{name}: worker's growth from the second quarter to the last", growth, "MB", GROWTH_LIMIT, None, memory),
        Row(f"{name}: faults", fleet.faults.total(), "", details=dict(fleet.faults)),
        Row(f"{name}: drift that was not repaired", fleet.failures["repair"], "", 0, details=dict(repairs)),
        Row(f"{name}: requests that failed", fleet.failures["request"], "", 0, details=dict(fleet.changes)),
        Row(f"{name}: not Ready, true and watched at the end", len(unsettled), "", 0, details=dict(unsettled)),
    ]


def _azure(name: str, subscription: str, machines: int = 0) -> Json:
    cluster = manifest(name, subscription, f"{INTERVAL}s")
    pool = {"name": "nodes", "role": "node", "replicas": machines, "vmSize": "Standard_D2s_v5", "sshPublicKey": SSH_KEY}
    cluster["spec"] |= {"tags": {"team": _TEAM}, "machinePools": [pool] if machines else []}
    return cluster


def _outscale(name: str) -> Json:
    spec = {"region": _REGION, "tags": {"team": _TEAM}, "reconcile": {"interval": f"{INTERVAL}s"}}
    return {"apiVersion": "trueup/v1", "kind": "OutscaleCluster", "metadata": {"name": name}, "spec": spec}


class _Fleet:
    """The clusters that last throughout, everything that is done to them, and the counts of what came of it."""

    def __init__(self, stack: Stack, subscriptions: list[str]) -> None:
        self.stack, self.subscriptions, self.ends_at = stack, subscriptions, 0.0
        self.manifests = {"outscale": _outscale("outscale")}
        for number in range(_SUBSCRIPTIONS * _CLUSTERS_EACH):
            name, subscription = f"c{number}", subscriptions[number // _CLUSTERS_EACH]
            self.manifests[name] = _azure(name, subscription, 2 if number < _POOLS else 0)
        self.faults: Counter[str] = Counter()
        self.changes: Counter[str] = Counter()
        self.failures: Counter[str] = Counter()
        self.repairs: list[float] = []
        self.requests = 0
        self._serial = count()

    async def apply(self, name: str) -> None:
        await self.stack.client.apply(self.manifests[name], allow_destroy=True)

    def disturbances(self, seconds: float) -> list[Awaitable[None]]:
        """Return the loops that disturb the fleet. Each has cleared its faults by the time that it ends."""
        return [
            *(self._repeat(f"faults {n}", 5, self._inject, each, _AZURE) for n, each in enumerate(self.subscriptions)),
            *(self._repeat(f"freeze {n}", 180, self._freeze, each) for n, each in enumerate(self.subscriptions)),
            self._repeat("Outscale's faults", 20, self._inject, _REGION, _ANY_CLOUD),
            *(self._repeat(f"drift {name}", 50, self._drift, name) for name in self.manifests),
            self._repeat("change", 25, self._change),
            self._repeat("create and delete", 20, self._create_and_delete),
            # Ending the watcher frees what it holds, which would hide a leak in it. So one lives for the last third.
            self._repeat("terminate", 90, self._terminate_watcher, until=self.ends_at - seconds / 3),
        ]

    async def _repeat(
        self, seed: str, pause: float, act: Callable[..., Awaitable[None]], *arguments: object, until: float = 0
    ) -> None:
        """Act again and again, `pause` seconds apart on average. With a seed each, loops do not alter each other."""
        chance = random.Random(seed)
        while time.monotonic() + (seconds := chance.uniform(0, 2 * pause)) < (until or self.ends_at):
            await asyncio.sleep(seconds)
            await act(chance, *arguments)

    async def _inject(self, chance: random.Random, account: str, faults: dict[str, Json]) -> None:
        kind = chance.choice(list(faults))
        await self.stack.cloud.call("POST", "/_sim/faults", faults[kind] | {"account": account})
        await asyncio.sleep(2 * INTERVAL)
        self.faults[kind] += sum(
            each["fired"] for each in await self.stack.cloud.call("GET", "/_sim/faults", scope=account)
        )
        await self.stack.cloud.call("DELETE", "/_sim/faults", scope=account)

    async def _freeze(self, chance: random.Random, subscription: str) -> None:
        await self.stack.cloud.configure(subscription, frozenListings=True)
        await asyncio.sleep(chance.uniform(1, 6) * INTERVAL)
        await self.stack.cloud.configure(subscription, frozenListings=False)
        self.faults["spells of frozen listings"] += 1

    async def _terminate_watcher(self, _: random.Random) -> None:
        watcher = self.stack.temporal.get_workflow_handle(watcher_id(TASK_QUEUE))
        if (await watcher.describe()).close_time is None:
            await watcher.terminate()
            self.faults["terminated watchers"] += 1

    async def _change(self, chance: random.Random) -> None:
        name = chance.choice(list(self.manifests))
        spec = self.manifests[name]["spec"]
        spec["tags"]["revision"] = str(next(self._serial))
        for pool in spec.get("machinePools", []):
            pool["replicas"] = chance.choice((2, 3))
        await self._request("changes", self.apply(name))

    async def _create_and_delete(self, chance: random.Random) -> None:
        """Each has a new name, so that anything which the worker keeps by name or by id adds up."""
        name = f"brief{next(self._serial)}"
        cluster = _azure(name, chance.choice(self.subscriptions), chance.choice((0, 0, 1)))
        await self._request("creates", self.stack.client.apply(cluster))
        await asyncio.sleep(3 * INTERVAL)  # By then it is watched.
        await self._request("deletes", self.stack.client.delete(name))

    async def _request(self, kind: str, request: Awaitable[object]) -> None:
        self.changes[kind] += 1
        try:
            await asyncio.wait_for(request, _PATIENCE)
        except Exception as error:  # The rest of the hour is still worth measuring.
            self.failures["request"] += 1
            print(f"endurance: one of the {kind} failed: {error!r}", file=sys.stderr)

    async def _drift(self, chance: random.Random, name: str) -> None:
        """Change a tag of one of the cluster's resources, and wait until it has been put back."""
        subscription = self.manifests[name]["spec"].get("subscriptionId")
        scope = f"/subscriptions/{subscription}/resourceGroups/{name}/" if subscription else _REGION
        resources = await self.stack.cloud.resources(scope)
        lasting = ("-nsg", "-vnet", "-routetable", "-natgw") if subscription else ()
        chosen = [each for each in resources if each.endswith(lasting) or each.startswith(("vpc-", "subnet-"))]
        resource, started = chance.choice(sorted(chosen)), time.monotonic()
        try:
            await (self._set_azure_tag(resource) if subscription else self._set_outscale_tag(resource))
        except ClientError:
            return  # The faults hit this request too. If it took effect nonetheless, the plans at the end cover it.
        while _team_of((await self.stack.cloud.resources(scope))[resource]) != _TEAM:
            if time.monotonic() - started > _PATIENCE:
                self.failures["repair"] += 1
                print(f"endurance: {resource} was not repaired", file=sys.stderr)
                return
            await asyncio.sleep(1)
        self.repairs.append(time.monotonic() - started)

    async def _set_azure_tag(self, resource: str) -> None:
        path = f"{resource}/providers/Microsoft.Resources/tags/default?api-version=2021-04-01"
        await self.stack.cloud.call("PATCH", path, {"operation": "Merge", "properties": {"tags": {"team": "other"}}})

    async def _set_outscale_tag(self, resource: str) -> None:
        settings, path = self.stack.cloud.settings, "/api/v1/CreateTags"
        keys = Profile(region=_REGION, access_key=settings["OSC_ACCESS_KEY"], secret_key=settings["OSC_SECRET_KEY"])
        body = json.dumps({"ResourceIds": [resource], "Tags": [{"Key": "team", "Value": "other"}]})
        headers = Authentication(keys, "127.0.0.1", user_agent="someone-else").forge_headers_signed(path, body)
        async with self.stack.cloud.http.post(path, data=body, headers=headers):
            pass


def _team_of(body: Json) -> str | None:
    tags: dict[str, str] = body.get("tags") or {tag["Key"]: tag["Value"] for tag in body.get("Tags", [])}
    return tags.get("team")


async def _sample_memory(fleet: _Fleet, minutes: int) -> list[float]:
    """Return the worker's megabytes at each second. Each minute, clear the simulator's log and print the progress."""
    samples = []
    for minute in range(1, minutes + 1):
        while time.monotonic() < fleet.ends_at - 60 * (minutes - minute):
            samples.append(fleet.stack.worker_bytes() / 1e6)
            await asyncio.sleep(1)
        for account in (*fleet.subscriptions, _REGION):
            fleet.requests += len(await fleet.stack.cloud.take_requests(account))
        counts = f"{fleet.requests} requests, {fleet.faults.total()} faults, {len(fleet.repairs)} repairs"
        print(f"endurance: minute {minute} of {minutes}: {samples[-1]:.1f} MB, {counts}", file=sys.stderr, flush=True)
    return samples


async def _unsettled_at_the_end(fleet: _Fleet) -> dict[str, str]:
    """Return what is wrong with each cluster or pool that does not come to rest, now that the faults have ended."""
    deadline = time.monotonic() + _PATIENCE
    while (unsettled := await _unsettled(fleet)) and time.monotonic() < deadline:
        await asyncio.sleep(INTERVAL)
    return unsettled


async def _unsettled(fleet: _Fleet) -> dict[str, str]:
    stack, found = fleet.stack, {}
    running = f"WorkflowType = '{MACHINE_POOL}' AND ExecutionStatus = 'Running'"
    pools = [run.id async for run in stack.temporal.list_workflows(running)]
    if len(pools) != _POOLS:
        found["pools"] = f"{len(pools)} are running"
    for workflow_id in [*pools, *(f"cluster/{name}" for name in fleet.manifests)]:
        run = await stack.temporal.get_workflow_handle(workflow_id).describe()
        status = await run.memo_value(WATCH_MEMO, None, type_hint=WatchStatus)
        if not (status and status.accepted and status.is_current):
            found[workflow_id] = "is not watched"
    for name, cluster in fleet.manifests.items():
        if (phase := (await stack.client.status(name)).phase) != "Ready":
            found[name] = f"is {phase}"
        elif (await stack.client.plan(cluster)).changes:
            found[name] = "has a plan that is not empty"
    return found
