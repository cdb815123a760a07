"""Runs Temporal's development server as a child process, and installs it if need be."""

import asyncio
import os
import shutil
import socket
import subprocess
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import psutil
from platformdirs import user_cache_path
from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.testing import WorkflowEnvironment

from trueup.local.conda import install_once
from trueup.model.errors import Refused, TrueupError
from trueup.model.listing import ATTRIBUTES

_TUNING = {
    "frontend.enableServerVersionCheck": "false",
    # By default each step waits some 100 ms for the task queues to be polled.
    "history.transferProcessorMaxPollRPS": "1000",
    "history.timerProcessorMaxPollRPS": "1000",
    "history.timerProcessorMaxTimeShift": '"100ms"',  # By default no timer is shorter than a second.
    "history.workflowIdReuseMinimalInterval": '"0s"',
    "system.enableActivityEagerExecution": "true",
    "matching.numTaskqueueReadPartitions": "1",
    "matching.numTaskqueueWritePartitions": "1",
}
_START_SECONDS = 60
_ATTEMPTS = 3
_SUPERVISOR = 'exec 3<&0; "$@" & server=$!; (read _ <&3; kill -9 $server) & wait $server'
"""A shell script that kills the server when our end of its pipe closes, so that not even kill -9 leaves it running.

Killing the server loses nothing, because its database has a write-ahead log.
"""


@dataclass(frozen=True)
class Temporal:
    """A running development server."""

    address: str
    ui: str | None
    cli: str
    process: asyncio.subprocess.Process
    """The supervising shell, which ends when the server does."""
    log: IO[bytes]

    def last_output(self) -> str:
        self.log.seek(0)
        return self.log.read()[-600:].decode(errors="replace").strip() or "it printed nothing"

    async def serve_until(self, stop: asyncio.Event) -> None:
        """Wait for `stop`, and fail if the server exits first: our worker would join the next server on its port."""
        while not stop.is_set():
            # `process.wait()` would also wait for the pipe, which stays open.
            if self.process.returncode is not None:
                raise TrueupError(f"Temporal ({self.cli}) has exited: {self.last_output()}")
            await asyncio.sleep(0.1)


class _ExitedAtStart(TrueupError):
    """The server exited before it was ready."""


def find_cli() -> str | None:
    """Return the path of the Temporal CLI, installing it from conda-forge if need be, or None if there is no conda."""
    if named := os.environ.get("TRUEUP_TEMPORAL_CLI"):
        if found := shutil.which(named):
            return found
        raise TrueupError(f"TRUEUP_TEMPORAL_CLI is {named}, which is not a program that can be run")
    if found := shutil.which("temporal"):
        return found
    prefix, remedy = user_cache_path("trueup") / "temporal-cli", "Set TRUEUP_TEMPORAL_CLI to one"
    installed = install_once("the Temporal CLI", ["temporalio-cli"], prefix, "temporal", remedy)
    return str(prefix / "bin/temporal") if installed else None


def free_port(preferred: int = 0) -> int:
    """Return the preferred port if it is free, and otherwise any free one."""
    try:
        probe = socket.create_server(("127.0.0.1", preferred))
    except OSError:
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        # A connection that has just closed keeps the port from being given out again, as it could be to one of
        # Temporal's inner services. A server that asks for it by number still gets it.
        with socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
        return int(probe.getsockname()[1])


def server_command(cli: str, database: Path | None, port: int, ui_port: int | None) -> list[str]:
    """Return the command that runs the server. Without a `database`, it keeps everything in memory.

    It listens only on loopback, because it has no authentication.
    """
    command = [cli, "server", "start-dev", "--ip", "127.0.0.1", "--port", str(port), "--log-level", "error"]
    command += ["--ui-port", str(ui_port)] if ui_port else ["--headless"]
    command += [part for name, value in _TUNING.items() for part in ("--dynamic-config-value", f"{name}={value}")]
    command += [part for name in ATTRIBUTES for part in ("--search-attribute", f"{name}=Keyword")]
    if database:
        # The write-ahead log is faster, and with FULL it still loses no commit at a power cut.
        command += ["--db-filename", str(database)]
        command += ["--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"]
    return command


async def _download() -> str:
    """Download the Temporal CLI with the SDK, which does that only as a part of starting a server."""
    folder = user_cache_path("trueup") / "temporal-download"
    folder.mkdir(parents=True, exist_ok=True)
    if not any(os.access(path, os.X_OK) for path in folder.iterdir()):
        try:
            quiet = ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
            server = await WorkflowEnvironment.start_local(download_dest_dir=str(folder), dev_server_extra_args=quiet)
        except RuntimeError as error:
            message = f"could not download the Temporal CLI ({error}). Set TRUEUP_TEMPORAL_CLI to one"
            raise TrueupError(message) from None
        await server.shutdown()
    return str(next(path for path in folder.iterdir() if os.access(path, os.X_OK)))


async def is_serving(address: str) -> bool:
    try:
        client = await Client.connect(address)
        await client.count_workflows(rpc_timeout=timedelta(seconds=2))  # This fails until the namespace exists too.
    except (RuntimeError, RPCError):
        return False
    return True


@asynccontextmanager
async def embedded(
    database: Path | None = None,
    port: int = 0,
    ui_port: int | None = None,
    usual_ports: tuple[int, int] = (0, 0),
    flags: Sequence[str] = (),
) -> AsyncIterator[Temporal]:
    """Run a server that is proved to be ours. It has no UI if `ui_port` is None.

    A port that is stated is used or refused. For a port of 0 the server takes its usual one, or else any free one.
    `flags` are further arguments of `temporal server start-dev`.
    """
    cli = await asyncio.to_thread(find_cli) or await _download()
    async with AsyncExitStack() as stack:
        for attempt in range(1, _ATTEMPTS + 1):
            usual, usual_ui = (each if attempt == 1 and each not in (port, ui_port) else 0 for each in usual_ports)
            chosen = _choose_port(port, usual, "Temporal")
            chosen_ui = None if ui_port is None else _choose_port(ui_port, usual_ui, "Temporal's UI")
            try:
                temporal = await stack.enter_async_context(_server(cli, database, chosen, chosen_ui, flags))
                break
            except _ExitedAtStart:
                # A port can be taken between our choice and the server's start, as by a second `trueup dev`.
                if attempt == _ATTEMPTS:
                    raise
        yield temporal


def _choose_port(stated: int, usual: int, service: str) -> int:
    port = free_port(stated or usual)
    if stated and port != stated:
        raise Refused(f"{service} cannot listen on port {stated}, which is in use or not allowed. Choose another")
    return port


@asynccontextmanager
async def _server(
    cli: str, database: Path | None, port: int, ui_port: int | None, flags: Sequence[str]
) -> AsyncIterator[Temporal]:
    """Start the server on exactly these ports, and yield it once it answers."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
    with TemporaryFile() as log:
        supervisor = await asyncio.create_subprocess_exec(
            *("sh", "-c", _SUPERVISOR, "sh", *server_command(cli, database, port, ui_port), *flags),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=environment | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"},
            start_new_session=True,  # Ctrl-C must not reach the server, which the worker needs in order to stop.
        )
        assert supervisor.stdin
        temporal = Temporal(
            f"127.0.0.1:{port}", f"http://127.0.0.1:{ui_port}" if ui_port else None, cli, supervisor, log
        )
        try:
            deadline = time.monotonic() + _START_SECONDS
            # An answer alone proves nothing, since it may come from another server that took the port first.
            ports = {port, ui_port or port}
            while not (ports <= _listening_ports(supervisor.pid) and await is_serving(temporal.address)):
                if supervisor.returncode is not None or time.monotonic() > deadline:
                    error = TrueupError if supervisor.returncode is None else _ExitedAtStart
                    raise error(f"Temporal ({cli}) did not start: {temporal.last_output()}")
                await asyncio.sleep(0.05)
            yield temporal
        finally:
            supervisor.stdin.close()
            await supervisor.wait()


def _listening_ports(pid: int) -> set[int]:
    """Return the ports on which the descendants of a process listen, according to the operating system."""
    try:
        children = psutil.Process(pid).children(recursive=True)
        sockets = [each for child in children for each in child.net_connections("tcp")]
    except psutil.Error:  # One of the processes has just exited.
        return set()
    return {each.laddr.port for each in sockets if each.status == psutil.CONN_LISTEN}
