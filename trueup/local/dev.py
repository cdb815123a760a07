import os
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from shlex import quote

from trueup import worker as workers
from trueup.local.directory import claimed, write_env
from trueup.local.temporal import Temporal, embedded
from trueup.service.endpoint import serving
from trueup.service.logs import start_logging
from trueup.service.stopping import begin_stopping, stop_signal
from trueup.sim.server import Simulator

# A simulated `dev` has ports of its own, so that a real worker never finds it by default.
_PORTS = {False: (7233, 8233), True: (7243, 8243)}
_SIMULATOR_PORT = 8443


def temporal_settings(temporal: Temporal) -> dict[str, str]:
    return {"TEMPORAL_ADDRESS": temporal.address, "TEMPORAL_NAMESPACE": "default"}


def own_settings(settings: Mapping[str, str]) -> dict[str, str]:
    """The environment, less whatever was meant for another Temporal."""
    ambient = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
    return {**ambient, "TEMPORAL_CONFIG_FILE": os.devnull, **settings}


def announce(env: Path, cloud: str, temporal: Temporal | None = None) -> None:
    places = {"Cloud": cloud}
    if temporal:
        places = {"Temporal": temporal.address, "Temporal UI": temporal.ui or "", "Temporal CLI": temporal.cli} | places
    lines = [f"  {name:<13} {place}" for name, place in places.items()]
    hint = f"In another terminal, add --env-file {quote(str(env))} to any trueup command."
    print("Ready.", *lines, hint, sep="\n", flush=True)


async def run_dev(directory: Path | None, *, simulate: bool, worker: bool, profile: str) -> None:
    start_logging(os.environ)
    stop = stop_signal()
    async with AsyncExitStack() as stack:
        directory = stack.enter_context(claimed(directory, "dev --simulate" if simulate else "dev"))
        temporal = await stack.enter_async_context(embedded(directory / "temporal.db", *_PORTS[simulate]))
        settings, cloud = temporal_settings(temporal), "the real one, with this environment's credentials"
        if queue := os.environ.get("TRUEUP_TASK_QUEUE"):
            settings["TRUEUP_TASK_QUEUE"] = queue
        if simulate:
            simulator = await stack.enter_async_context(Simulator(directory, profile, _SIMULATOR_PORT, persist=True))
            settings, cloud = settings | simulator.env, f"simulated at {simulator.url}"
        if worker:
            running = await stack.enter_async_context(workers.running(own_settings(settings)))
            await stack.enter_async_context(serving(running, os.environ))
        announce(write_env(directory, settings), cloud, temporal)
        await stop.wait()
        if worker:
            begin_stopping()


async def run_sim(directory: Path | None, profile: str) -> None:
    stop = stop_signal()
    with claimed(directory, "sim") as directory:
        async with Simulator(directory, profile, _SIMULATOR_PORT, persist=True) as simulator:
            announce(write_env(directory, simulator.env), f"simulated at {simulator.url}")
            await stop.wait()
