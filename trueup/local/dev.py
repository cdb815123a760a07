"""Runs `trueup dev` and `trueup sim`."""

import asyncio
import logging
import os
import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from shlex import quote

from trueup import worker as workers
from trueup.clouds.kubernetes.sealing_keys import FILE_SETTING
from trueup.local import kubernetes_tools
from trueup.local.directory import lock_directory, own_sealing_key, write_env
from trueup.local.temporal import Temporal, embedded
from trueup.model.errors import Refused, TrueupError
from trueup.service.endpoint import serving
from trueup.service.logs import start_logging
from trueup.service.memory import freeing_memory
from trueup.service.stopping import begin_stopping, stop_signal
from trueup.sim.boot.namespaces import why_unavailable
from trueup.sim.server import PortUnavailable, Simulator

_REAL_PORTS, _SIMULATED_PORTS = (7233, 8233), (7243, 8243)
"""The default ports of Temporal and its UI. They differ, so that a real worker never joins a simulated `dev`."""
_SIMULATOR_PORT = 8443

log = logging.getLogger("trueup.dev")


def temporal_settings(temporal: Temporal) -> dict[str, str]:
    return {"TEMPORAL_ADDRESS": temporal.address, "TEMPORAL_NAMESPACE": "default"}


def local_settings(settings: Mapping[str, str]) -> dict[str, str]:
    """Return the environment with `settings` on top, and without any setting that was meant for another Temporal."""
    ambient = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
    return {**ambient, "TEMPORAL_CONFIG_FILE": os.devnull, **settings}


def announce(env: Path, cloud: str, temporal: Temporal | None = None, *, boot: bool = False) -> None:
    """Print where everything is running, and how to reach it from another terminal."""
    places = {"Cloud": cloud}
    if temporal:
        places = {"Temporal": temporal.address, "Temporal UI": temporal.ui or "", "Temporal CLI": temporal.cli} | places
    if boot and (kubectl := shutil.which("kubectl", path=kubernetes_tools.search_path())):
        places["kubectl"] = kubectl
    lines = [f"  {name:<13} {place}" for name, place in places.items()]
    hint = f"In another terminal, add --env-file {quote(str(env))} to any trueup command."
    print("Ready.", *lines, hint, sep="\n", flush=True)


async def prepare_to_boot() -> Path:
    """Refuse a host that cannot run machines, install Kubernetes' programs if need be, and return their directory."""
    if reason := why_unavailable():
        raise Refused(f"simulated machines cannot boot here: {reason}")
    return await asyncio.to_thread(kubernetes_tools.install)


@asynccontextmanager
async def _simulator(directory: Path, profile: str, port: int, tools: Path | None) -> AsyncIterator[Simulator]:
    simulator = Simulator(directory, profile, port or _SIMULATOR_PORT, persist=True, exact_port=bool(port), boot=tools)
    try:
        async with simulator:
            yield simulator
    except PortUnavailable as error:
        raise Refused(f"the simulator cannot listen on port {port}: {error}. Choose another") from None


async def run_dev(
    directory: Path | None,
    *,
    simulate: bool,
    boot: bool,
    worker: bool,
    profile: str,
    port: int,
    ui_port: int,
    sim_port: int,
) -> None:
    """Run `trueup dev`. A port of 0 means the usual one, or a free one if that is busy."""
    start_logging(os.environ)
    tools = await prepare_to_boot() if boot else None
    stop = stop_signal()
    async with AsyncExitStack() as stack:
        directory = stack.enter_context(lock_directory(directory, "dev --simulate" if simulate else "dev"))
        usual = _SIMULATED_PORTS if simulate else _REAL_PORTS
        temporal = await stack.enter_async_context(embedded(directory / "temporal.db", port, ui_port, usual))
        settings, cloud = temporal_settings(temporal), "the real one, with this environment's credentials"
        if queue := os.environ.get("TRUEUP_TASK_QUEUE"):
            settings["TRUEUP_TASK_QUEUE"] = queue
        keys_file = os.environ.get(FILE_SETTING)
        settings |= {FILE_SETTING: str(Path.cwd() / keys_file)} if keys_file else own_sealing_key(directory)
        if simulate:
            simulator = await stack.enter_async_context(_simulator(directory, profile, sim_port, tools))
            settings, cloud = settings | simulator.env, f"simulated at {simulator.url}"
        if worker:
            with_helm = {"PATH": kubernetes_tools.search_path()} if boot else {}
            running = await stack.enter_async_context(workers.running(local_settings(settings | with_helm)))
            await stack.enter_async_context(freeing_memory())
            await stack.enter_async_context(serving(running, os.environ))
        announce(write_env(directory, settings), cloud, temporal, boot=boot)
        try:
            await temporal.serve_until(stop)
        except TrueupError as error:
            log.error("%s", error)  # It is logged now, since a worker without a server may never finish stopping.
            raise TrueupError("stopped, because Temporal has exited") from None
        finally:
            if worker:
                begin_stopping()


async def run_sim(directory: Path | None, profile: str, port: int, *, boot: bool) -> None:
    tools = await prepare_to_boot() if boot else None
    stop = stop_signal()
    with lock_directory(directory, "sim") as directory:
        async with _simulator(directory, profile, port, tools) as simulator:
            announce(
                write_env(directory, simulator.env | own_sealing_key(directory)),
                f"simulated at {simulator.url}",
                boot=boot,
            )
            await stop.wait()
