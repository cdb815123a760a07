"""How many reads a second the Azure simulator serves with 10,000 resources stored.

    python benchmarks/simulator_reads.py

The simulator runs in a process of its own. This one reads resources at random over 16 HTTPS connections.
"""

import asyncio
import multiprocessing
import random
import ssl
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import aiohttp

from trueup.sim.server import Simulator

SUBSCRIPTIONS, GROUPS_EACH, CONNECTIONS, READS = 10, 200, 16, 20_000
VERSION = {"api-version": "2025-03-01"}


def serve(directory: str, pipe: Connection) -> None:
    """Send the endpoint, then answer each message with the CPU time used so far."""

    async def run() -> None:
        async with Simulator(Path(directory)) as simulator:
            pipe.send((simulator.url, simulator.env["SSL_CERT_FILE"]))
            while await asyncio.to_thread(pipe.recv):
                pipe.send(time.process_time())

    asyncio.run(run())


def group_with_members(group: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Five resources, with bodies about the size of a cluster's."""
    anywhere = dict.fromkeys(("sourceAddressPrefix", "destinationAddressPrefix", "sourcePortRange"), "*")
    allow = anywhere | {"protocol": "Tcp", "access": "Allow", "direction": "Inbound", "destinationPortRange": "443"}
    rules = [{"name": f"rule-{n}", "properties": {**allow, "priority": 100 + n}} for n in range(2)]
    subnets = [{"name": f"subnet-{n}", "properties": {"addressPrefix": f"10.0.{n}.0/24"}} for n in range(2)]
    members: dict[str, dict[str, Any]] = {
        "virtualNetworks": {"addressSpace": {"addressPrefixes": ["10.0.0.0/16"]}, "subnets": subnets},
        "networkSecurityGroups": {"securityRules": rules},
        "routeTables": {},
        "publicIPAddresses": {"publicIPAllocationMethod": "Static"},
    }
    yield group, {"location": "westeurope"}
    for collection, properties in members.items():
        body = {"location": "westeurope", "properties": properties}
        yield f"{group}/providers/Microsoft.Network/{collection}/one", body


async def in_parallel(work: Callable[[str], Awaitable[None]], items: list[str]) -> None:
    queue = iter(items)

    async def drain() -> None:
        for item in queue:
            await work(item)

    await asyncio.gather(*(drain() for _ in range(CONNECTIONS)))


async def measure(pipe: Connection) -> None:
    url, authority = pipe.recv()
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=authority))
    async with aiohttp.ClientSession(url, connector=connector, raise_for_status=True) as session:
        async with session.post("/_sim/token") as response:
            session.headers["Authorization"] = f"Bearer {(await response.json())['accessToken']}"
        ids: list[str] = []

        async def fill(group: str) -> None:
            for id, body in group_with_members(group):
                async with session.put(id, params=VERSION, json=body) as response:
                    ids.append((await response.json())["id"])

        async def read(id: str) -> None:
            async with session.get(id, params=VERSION) as response:
                await response.read()

        def server_seconds() -> float:
            pipe.send(True)
            return float(pipe.recv())

        subscriptions = [uuid.uuid4() for _ in range(SUBSCRIPTIONS)]
        groups = [f"/subscriptions/{each}/resourceGroups/g{n}" for each in subscriptions for n in range(GROUPS_EACH)]
        await in_parallel(fill, groups)
        cpu, started = server_seconds(), time.perf_counter()
        await in_parallel(read, random.Random(0).choices(ids, k=READS))
        elapsed, cpu = time.perf_counter() - started, server_seconds() - cpu
    print(
        f"{len(ids):,} resources: {READS / elapsed:,.0f} reads a second, {cpu / READS * 1000:.2f} ms of server CPU each"
    )


def main() -> None:
    ours, theirs = multiprocessing.Pipe()
    with tempfile.TemporaryDirectory() as directory:
        server = multiprocessing.Process(target=serve, args=(directory, theirs), daemon=True)
        server.start()
        asyncio.run(measure(ours))
        ours.send(False)
        server.join()


if __name__ == "__main__":
    main()
