"""Runs Temporal, the simulator and workers, each in its own process so that its CPU and memory can be measured."""

import asyncio
import json
import os
import ssl
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, TypeVar
from uuid import uuid4

import psutil
from aiohttp import ClientSession, TCPConnector
from temporalio.client import Client as Temporal
from temporalio.client import WorkflowHistoryEventFilterType

from benchmarks.release import ROOT, released_source
from trueup.local import kubernetes_tools
from trueup.local.dev import prepare_to_boot, temporal_settings
from trueup.local.directory import own_sealing_key
from trueup.local.temporal import embedded, free_port
from trueup.model.base import Json
from trueup.sim.server import Simulator
from trueup.starter import Client
from trueup.temporal.connection import connect

_CLOSE_EVENT = WorkflowHistoryEventFilterType.CLOSE_EVENT
T = TypeVar("T")


def manifest(name: str, subscription: str, interval: str = "1h", kind: str = "AzureCluster") -> Json:
    """Return the manifest of the default cluster. An `AzureCluster` has 11 resources."""
    spec = {"subscriptionId": subscription, "location": "westeurope", "reconcile": {"interval": interval}}
    return {"apiVersion": "trueup/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def cpu_seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:2]))


def writes_in(log: list[Json]) -> list[Json]:
    return [call for call in log if call["method"] in ("PUT", "PATCH", "DELETE")]


def is_throttled(call: Json) -> bool:
    return call["code"] in ("SubscriptionRequestsThrottled", "TooManyRequests")


async def for_each(names: Iterable[str], work: Callable[[str], Awaitable[T]], at_once: int = 8) -> list[T]:
    """Run `work` on every name, a few at once, and return the results in order."""
    slots = asyncio.Semaphore(at_once)

    async def one(name: str) -> T:
        async with slots:
            return await work(name)

    return await asyncio.gather(*map(one, names))


async def timed(*command: object, env: dict[str, str], cwd: Path = ROOT) -> float:
    """Run a command, which must succeed, and return the seconds from the start of its process to its end."""
    started = time.monotonic()
    process = await asyncio.create_subprocess_exec(
        *map(str, command), env=env, cwd=cwd, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
    )
    try:
        output, _ = await process.communicate()
    finally:
        if process.returncode is None:
            process.kill()
    if process.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{output.decode()[-3000:]}")
    return time.monotonic() - started


@asynccontextmanager
async def _run_module(
    *arguments: str, env: dict[str, str] | None = None, cwd: Path = ROOT
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run a Python module for the length of the block. Then print the first lines that it logged above INFO."""
    with TemporaryFile("w+") as log:
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", *arguments, env=env, cwd=cwd, stdout=asyncio.subprocess.PIPE, stderr=log
        )
        try:
            yield process
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()
            log.seek(0)
            sys.stderr.writelines(islice((f"{line[:200].rstrip()}\n" for line in log if " INFO " not in line), 5))


@dataclass
class CloudClient:
    """Calls the simulator's controls, and calls Resource Manager as someone other than trueup."""

    settings: dict[str, str]
    http: ClientSession
    directory: Path
    process: psutil.Process

    async def call(self, method: str, path: str, body: Json | None = None, **query: str) -> Any:
        async with self.http.request(method, path, json=body, params=query) as response:
            return await response.json(content_type=None)

    async def new_subscription(self, **settings: object) -> str:
        """Return a new subscription with these tenant settings. It shares no limit with the others."""
        await self.configure(subscription := str(uuid4()), **settings)
        return subscription

    async def configure(self, subscription: str, **settings: object) -> None:
        await self.call("PATCH", f"/_sim/subscriptions/{subscription}", settings)

    async def make_group(self, subscription: str, name: str) -> None:
        path = f"/subscriptions/{subscription}/resourceGroups/{name}?api-version=2025-04-01"
        await self.call("PUT", path, {"location": "westeurope"})

    async def resources(self, scope: str) -> dict[str, Json]:
        found: dict[str, Json] = await self.call("GET", "/_sim/resources", scope=scope)
        return found

    async def take_requests(self, scope: str) -> list[Json]:
        """Return the requests that the measured tool has made since the last call, and clear the log."""
        log = await self.call("GET", "/_sim/requests", scope=scope)
        await self.call("DELETE", "/_sim/requests", scope=scope)
        return [call for call in log if call["userAgent"] != "someone-else"]


@asynccontextmanager
async def simulated_cloud(profile: str = "instant", *, boot: bool = False) -> AsyncIterator[CloudClient]:
    async with AsyncExitStack() as exits:
        directory = Path(exits.enter_context(TemporaryDirectory()))
        tools = [str(await prepare_to_boot())] if boot else []
        process = await exits.enter_async_context(_run_module(__name__, str(directory), profile, *tools))
        assert process.stdout
        settings = json.loads(await process.stdout.readline())
        trust = TCPConnector(ssl=ssl.create_default_context(cafile=settings["SSL_CERT_FILE"]))
        session = ClientSession(settings["TRUEUP_AZURE_ENDPOINT"], connector=trust, raise_for_status=True)
        cloud = CloudClient(settings, await exits.enter_async_context(session), directory, psutil.Process(process.pid))
        token = (await cloud.call("POST", "/_sim/token", {}))["accessToken"]
        session.headers.update({"Authorization": f"Bearer {token}", "User-Agent": "someone-else"})
        yield cloud


@dataclass
class Stack:
    """A running simulator, Temporal server and workers, with clients for them."""

    cloud: CloudClient
    env: dict[str, str]
    client: Client
    temporal: Temporal
    server: psutil.Process
    workers: list[psutil.Process]
    source: Path
    """The directory from which the workers imported trueup. `python -m trueup` there is the matching command."""
    metrics_url: str
    """Where the Temporal server publishes its metrics."""

    async def wait_for_create(self, name: str) -> float:
        """Wait for a create to end, and return the time at which it did. Polling would add load to what is measured."""
        handle = self.temporal.get_workflow_handle(f"cluster/{name}")
        run = await handle.describe()
        while run.workflow_type == "CreateCluster":
            this_run = self.temporal.get_workflow_handle(handle.id, run_id=run.run_id)
            closing = this_run.fetch_history_events(wait_new_event=True, event_filter_type=_CLOSE_EVENT)
            [event] = [event async for event in closing]
            if not event.HasField("workflow_execution_continued_as_new_event_attributes"):
                raise RuntimeError(f"the create of {name} failed: {event}")
            run = await handle.describe()
        return run.start_time.timestamp()

    def worker_bytes(self) -> float:
        """Return the first worker's resident memory."""
        return float(self.workers[0].memory_info().rss)

    async def create(self, cluster: Json) -> None:
        await self.start(cluster)
        await self.wait_for_create(cluster["metadata"]["name"])

    async def start(self, cluster: Json) -> None:
        """Start a create, as `temporal workflow start` would."""
        workflow_id = f"cluster/{cluster['metadata']['name']}"
        await self.temporal.start_workflow("CreateCluster", cluster, id=workflow_id, task_queue="trueup")


@asynccontextmanager
async def running_stack(
    *, workers: int = 1, on_disk: bool = False, profile: str = "instant", boot: bool = False, released: bool = False
) -> AsyncIterator[Stack]:
    """Start a stack. With `on_disk`, Temporal keeps its database in a file, as in `trueup dev`, and not in memory.

    With `released`, the workers are those of the last release. The simulator and `Stack.client` are always today's.
    """
    async with AsyncExitStack() as exits:
        source = exits.enter_context(released_source()) if released else ROOT
        cloud = await exits.enter_async_context(simulated_cloud(profile, boot=boot))
        database, metrics_port = cloud.directory / "temporal.db" if on_disk else None, free_port()
        temporal = await exits.enter_async_context(embedded(database, flags=["--metrics-port", str(metrics_port)]))
        env = cloud.settings | temporal_settings(temporal) | {"TEMPORAL_CONFIG_FILE": os.devnull}
        env |= own_sealing_key(cloud.directory) | {"PATH": kubernetes_tools.search_path()}
        port = temporal.address.rpartition(":")[2]
        [*_, server] = [child for child in psutil.Process().children(recursive=True) if _serves(child, port)]
        started = [
            await exits.enter_async_context(_run_module("trueup.worker", env=env, cwd=source)) for _ in range(workers)
        ]
        client = await Client.connect(env, patience=300)
        processes = [psutil.Process(each.pid) for each in started]
        metrics_url = f"http://127.0.0.1:{metrics_port}/metrics"
        stack = Stack(cloud, env, client, await connect(env), server, processes, source, metrics_url)
        # A worker imports a cloud's SDK and gets its token at first use. These plans keep that out of the figures.
        await asyncio.gather(*(client.plan(manifest("warm-up", str(uuid4()))) for _ in range(4 * workers)))
        yield stack


def _serves(process: psutil.Process, port: str) -> bool:
    with suppress(psutil.Error):
        return process.name() != "sh" and port in process.cmdline()
    return False


async def _simulate(directory: Path, profile: str, tools: Path | None = None) -> None:
    async with Simulator(directory, profile, boot=tools) as simulator:
        print(json.dumps(simulator.env), flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(_simulate(Path(sys.argv[1]), sys.argv[2], *map(Path, sys.argv[3:])))
