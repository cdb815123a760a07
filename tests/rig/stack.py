"""The real parts that tests run on: a Temporal server, the simulator and a worker."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from aiohttp import ClientSession

from tests.rig import sandbox
from trueup.local.stack import simulated, simulator_session
from trueup.local.temporal import find_cli
from trueup.starter import Client
from trueup.temporal.connection import connect

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
PATIENCE = 120  # Only a broken test waits this many seconds.


@dataclass
class Stack:
    """A test's connections to the running Temporal server, simulator and worker."""

    settings: dict
    """All that a client or a worker needs, and nothing of the developer's environment."""
    client: Client
    temporal: object
    """Temporal's own client."""
    http: ClientSession
    """A session whose base URL is the simulator's."""

    async def control(self, method, name, body=None, **query):
        async with self.http.request(method, f"/_sim/{name}", json=body, params=query) as response:
            assert response.status == 200, await response.text()
            return await response.json()

    def environment(self, **settings):
        """Return the environment for a child process. A setting that is None is left out."""
        kept = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
        kept["TRUEUP_TEMPORAL_CLI"] = find_cli()
        return {name: value for name, value in (kept | self.settings | settings).items() if value is not None}


@asynccontextmanager
async def running_stack(directory, runner=sandbox.FOR_WORKERS):
    async with simulated(directory, runner) as settings, simulator_session(settings) as http:
        yield Stack(settings, await Client.connect(settings, patience=PATIENCE), await connect(settings), http)


async def until(poll):
    """Await `poll()` again and again until it gives something true, and return that."""
    pause = 0.02
    async with asyncio.timeout(PATIENCE):
        while not (found := await poll()):
            await asyncio.sleep(pause)
            pause = min(pause * 1.3, 0.5)
    return found


@dataclass
class Finished:
    """The exit code and output of a process that has ended."""

    code: int
    out: str
    err: str


async def run(*command, env, stdin="", cwd=None):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(*map(str, command), env=env, cwd=cwd, **pipes)
    try:
        async with asyncio.timeout(PATIENCE):
            out, err = await process.communicate(stdin.encode())
    finally:
        if process.returncode is None:
            process.kill()
    return Finished(process.returncode, out.decode(), err.decode())


async def trueup(*arguments, env, stdin=""):
    return await run(sys.executable, "-m", "trueup", *arguments, env=env, stdin=stdin)


@asynccontextmanager
async def child(*command, env, **options):
    """Start a process that a test may kill, and that never outlives it."""
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.DEVNULL)
    process = await asyncio.create_subprocess_exec(*map(str, command), env=env, **quiet | options)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


def worker_process(env):
    return child(sys.executable, "-m", "trueup.worker", env=env, cwd=ROOT)
