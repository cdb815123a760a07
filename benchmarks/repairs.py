"""Makes drift in a fleet, and times its repair."""

import asyncio
import random
import time
from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple

from benchmarks.rows import Row
from benchmarks.stack import Stack, writes_in
from trueup.model.base import Json

_CLUSTERS_PER_DRIFT = 160
_SECONDS_BETWEEN_DRIFTS = 1.5
_PATIENCE = 300.0
_SHORTEST_POLL = 0.25
_POLL_SHARE = 0.02
"""A poll waits this share of the time so far. Polling for many slow repairs would otherwise take a core."""


class _Drift(NamedTuple):
    """Someone empties one member of a resource, in one half of the fleet so that no other drift wakes the cluster."""

    resource: str
    member_of: Callable[[Json], Any]
    half: int


_DRIFTS = {
    "rules": _Drift("networkSecurityGroups/{}-controlplane-nsg", lambda nsg: nsg["properties"]["securityRules"], 0),
    # The watcher lists public IPs less often than security groups.
    "tags": _Drift("publicIPAddresses/pip-{}-apiserver", lambda ip: ip["tags"], 1),
}


class Repair(NamedTuple):
    """The seconds from a drift until each stage of its repair. A stage that was not reached counts as `_PATIENCE`."""

    checked: float
    """trueup first read the resource itself. That is nearly always its check, and now and then a round."""
    written: float
    ended: float
    """The resource was seen to be as it had been, with no operation running."""


async def time_repairs(stack: Stack, placement: dict[str, str]) -> dict[str, list[Repair]]:
    """Make every kind of drift at the same time, each in some clusters one by one, and return the repairs by kind."""

    async def one(drift: _Drift, name: str, delay: float) -> Repair:
        await asyncio.sleep(delay)
        provider = f"/subscriptions/{placement[name]}/resourceGroups/{name}/providers/Microsoft.Network"
        return await _time_repair(stack, f"{provider}/{drift.resource.format(name)}", drift)

    async def all_of(drift: _Drift) -> list[Repair]:
        names = sorted(placement)[drift.half :: 2]
        chosen = random.Random(0).sample(names, min(_CLUSTERS_PER_DRIFT, len(names)))
        return await asyncio.gather(*(one(drift, name, n * _SECONDS_BETWEEN_DRIFTS) for n, name in enumerate(chosen)))

    await stack.cloud.call("DELETE", "/_sim/requests")
    return dict(zip(_DRIFTS, await asyncio.gather(*map(all_of, _DRIFTS.values())), strict=True))


async def _time_repair(stack: Stack, resource_id: str, drift: _Drift) -> Repair:
    url = f"{resource_id}?api-version=2025-03-01"
    body = await stack.cloud.call("GET", url)
    drift.member_of(body).clear()
    await stack.cloud.call("PUT", url, body)
    broken = time.time()
    calls: list[Json] = []
    while (waited := time.time() - broken) < _PATIENCE:
        await asyncio.sleep(max(waited * _POLL_SHARE, _SHORTEST_POLL))
        # Reading the resource all the while would use up the subscription's allowance. The log is free.
        log = await stack.cloud.call("GET", "/_sim/requests", scope=resource_id.lower())
        calls = [call for call in log if call["userAgent"] != "someone-else" and call["time"] > broken]
        if writes_in(calls):
            found = await stack.cloud.call("GET", url)
            if drift.member_of({"tags": {}} | found) and found["properties"]["provisioningState"] == "Succeeded":
                break
    checked, written = (some[0]["time"] - broken if some else _PATIENCE for some in (calls, writes_in(calls)))
    return Repair(checked, written, time.time() - broken)


def repair_rows(name: str, now: dict[str, list[Repair]], then: dict[str, list[Repair]]) -> list[Row]:
    rows = []
    for kind, repairs in now.items():
        ours, released = ([repair.ended for repair in side] for side in (repairs, then[kind]))
        stages: dict[str, object] = {
            "until the check s": median(repair.checked for repair in repairs),
            "then until the write s": median(repair.written - repair.checked for repair in repairs),
            "then until its end s": median(repair.ended - repair.written for repair in repairs),
        }
        measure = f"repair of deleted {kind}"
        rows += [
            Row(f"{name}: median {measure}", median(ours), "s", 10, details=stages, released=median(released)),
            Row(f"{name}: slowest {measure}", max(ours), "s", 30, released=max(released)),
        ]
    return rows
