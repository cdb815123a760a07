"""Commands that run servers. Each imports them only when called, so that the other commands start fast."""

import os
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from trueup.model.errors import Refused
from trueup.starter.options import Environment, File

Profile = Annotated[
    Literal["instant", "uniform", "recorded"],
    Parameter(help="How long simulated operations take: milliseconds, 2 s each, or as long as real ones."),
]
Directory = Annotated[
    Path | None, Parameter(help="Where state and the `env` file are kept. Default: your data directory.")
]


async def demo(*, file: File | None = None, keep: bool = False, options: Environment = Environment()) -> None:
    """Plan, create, break, heal, roll back and delete, on embedded Temporal and the simulator.

    Parameters
    ----------
    keep
        Leave everything running afterwards, with Temporal's UI.
    """
    from trueup.local.demo import run_demo

    options.enter()
    await run_demo(file, keep)


async def dev(
    *,
    simulate: bool = False,
    dir: Directory = None,
    no_worker: bool = False,
    profile: Profile = "instant",
    options: Environment = Environment(),
) -> None:
    """Run embedded Temporal, its UI and a worker, until interrupted.

    Parameters
    ----------
    simulate
        Use the simulator. Without this, the worker uses the real cloud.
    no_worker
        Leave the worker to you.
    """
    if profile != "instant" and not simulate:
        raise Refused("--profile is the simulator's, and without --simulate the cloud is the real one. Add --simulate")
    from trueup.local.dev import run_dev

    options.enter()
    await run_dev(dir, simulate=simulate, worker=not no_worker, profile=profile)


async def sim(*, dir: Directory = None, profile: Profile = "instant", options: Environment = Environment()) -> None:
    """Run the cloud simulators alone, until interrupted."""
    from trueup.local.dev import run_sim

    options.enter()
    await run_sim(dir, profile)


async def worker(*, options: Environment = Environment()) -> None:
    """Run a worker for any Temporal, until interrupted."""
    from trueup.worker import serve

    options.enter()
    await serve(os.environ)
