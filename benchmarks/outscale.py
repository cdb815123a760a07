"""How close an Outscale create comes to its critical path, on the `uniform` profile.

    python -m benchmarks.outscale

Each figure runs from the client's request until it knows that the cluster is ready.
"""

import asyncio
import os
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from dotenv import dotenv_values

from trueup.model.base import Json
from trueup.sim.outscale.timing import Timing
from trueup.sim.profiles import PROFILES
from trueup.starter import Client

RUNS = 5
LIMIT = 1.25
CLUSTERS = {"one subregion": "a", "three subregions": "abc"}


def critical_path() -> float:
    """The Net, a subnet, the load balancer, then its health check, which only an update can set."""
    timing = Timing.of(PROFILES["uniform"])
    return 2 * timing.network + timing.appliance + timing.change


def _manifest(name: str, letters: str) -> Json:
    region = f"{name}-1"  # its own, so that no run reads another's resources
    spec = {"region": region, "subregions": [region + letter for letter in letters], "reconcile": {"interval": "1h"}}
    return {"apiVersion": "trueup/v1", "kind": "OutscaleCluster", "metadata": {"name": name}, "spec": spec}


async def _measure(client: Client) -> None:
    await client.plan(_manifest("warm-up", "a"))  # a worker imports a cloud's SDK at first use
    floor = critical_path()
    print(f"Outscale create, uniform profile. The critical path is {floor:g} s; median of {RUNS} runs (least to most)")
    for title, letters in CLUSTERS.items():
        seconds = []
        for run in range(RUNS):
            started = time.monotonic()
            status = await client.apply(_manifest(f"{letters}{run}", letters))
            seconds.append(time.monotonic() - started)
        ratio = statistics.median(seconds) / floor
        print(
            f"{title}, {len(status.resources)} resources: {ratio * floor:.2f} s ({min(seconds):.2f} to "
            f"{max(seconds):.2f}), {ratio:.2f} times that. At most {LIMIT}: {'met' if ratio <= LIMIT else 'NOT met'}"
        )


async def main() -> None:
    with TemporaryDirectory() as directory:
        command = ("-m", "trueup", "dev", "--simulate", "--profile", "uniform", "--dir", directory)
        quiet = asyncio.subprocess.DEVNULL
        dev = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=quiet, stderr=quiet)
        try:
            while not (env := Path(directory, "env")).exists():
                if dev.returncode is not None:
                    sys.exit("error: `trueup dev --simulate` did not start")
                await asyncio.sleep(0.1)
            settings = {name: value or "" for name, value in dotenv_values(env).items()}
            await _measure(await Client.connect(settings | {"TEMPORAL_CONFIG_FILE": os.devnull}, patience=60))
        finally:
            if dev.returncode is None:
                dev.terminate()
            await dev.wait()


if __name__ == "__main__":
    asyncio.run(main())
