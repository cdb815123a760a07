"""Earlier releases of trueup, taken from git's history and run with this interpreter and its dependencies."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import pytest

from tests.rig.stack import PATIENCE, ROOT, child, run
from trueup.model.status import Status

# The commit of each release, by version. The upgrade test runs once for each line.
RELEASED = {
    "0.1.0": "0efb96ec0e7e22c251b8732d5104bff1080cc3e2",
    "0.2.0": "a484768ae8ce6d5e452d17df3c8cd1bb3b75a837",
}
_PROGRAM = Path(__file__).with_name("release_program.py")


async def install(version, directory):
    """Unpack a release's package into an empty directory."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout, whose history holds the released commits")
    archive, commit = directory / "release.tar", RELEASED[version]
    done = await run("git", "archive", "--output", archive, commit, "trueup", env=None, cwd=ROOT)
    if done.code:
        remedy = f"Fetch it with `git fetch --unshallow`, or with `git fetch origin {commit}`"
        pytest.fail(f"cannot read release {version} from this checkout ({done.err.strip()}). {remedy}")
    done = await run("tar", "-xf", archive, env=None, cwd=directory)
    assert done.code == 0, done.err
    return Release(directory)


@dataclass
class Release:
    """An unpacked release, whose worker, client and command each run in a process of their own."""

    directory: Path

    @asynccontextmanager
    async def _running(self, role, env, *arguments):
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE, "limit": 2**24}
        env = env | {"PYTHONPATH": str(self.directory)}
        async with child(sys.executable, "-P", _PROGRAM, role, *arguments, env=env, **pipes) as process:
            # This checkout is installed too. A process that imported it would test an upgrade from today to today.
            imported = (await process.stdout.readline()).decode().strip()
            assert imported == str(self.directory / "trueup"), f"the release's {role} imported {imported or 'nothing'}"
            yield process

    def worker(self, env):
        return self._running("worker", env)

    def command(self, env, *arguments):
        return self._running("command", env, *arguments)

    @asynccontextmanager
    async def client(self, env):
        async with self._running("client", env) as process:
            client = ReleasedClient(process)
            reading = asyncio.create_task(client.read_replies())
            try:
                yield client
            finally:
                reading.cancel()


class ReleasedClient:
    """A proxy for a release's own `Client`. It has those of its methods that return a status."""

    def __init__(self, process):
        self._process, self._numbers, self._replies = process, count(), {}

    def __getattr__(self, method):
        return partial(self._call, method)

    async def _call(self, method, *arguments, **options):
        number = next(self._numbers)
        self._replies[number] = asyncio.get_running_loop().create_future()
        self._process.stdin.write(json.dumps([number, method, arguments, options]).encode() + b"\n")
        async with asyncio.timeout(PATIENCE):
            reply = await asyncio.shield(self._replies[number])
        assert "error" not in reply, f"the release's {method} failed: {reply['error']}"
        return Status.model_validate(reply["status"])

    async def read_replies(self):
        async for line in self._process.stdout:
            number, reply = json.loads(line)
            self._replies.pop(number).set_result(reply)
