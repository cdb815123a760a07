"""The ports of `dev` and `sim`, and the proof that the servers on them are their own."""

import asyncio
import socket
import sys
from contextlib import AsyncExitStack

import psutil
import pytest
from dotenv import dotenv_values
from temporalio.client import Client

from tests.rig.stack import child, trueup, until
from trueup.local.temporal import embedded, find_cli, free_port


def test_a_chosen_port_is_given_to_nobody_else_and_can_still_be_listened_on():
    chosen = {free_port() for _ in range(20)}

    for _ in range(5000):
        with socket.socket() as other:
            other.bind(("127.0.0.1", 0))
            assert other.getsockname()[1] not in chosen
    for port in chosen:
        socket.create_server(("127.0.0.1", port)).close()


async def test_a_server_whose_port_is_taken_while_it_starts_moves_to_another(tmp_path, monkeypatch):
    port, waiting, go = free_port(), tmp_path / "waiting", tmp_path / "go"
    slow = tmp_path / "temporal"
    slow.write_text(f'#!/bin/sh\ntouch {waiting}\nuntil [ -e {go} ]; do sleep 0.05; done\nexec {find_cli()} "$@"\n')
    slow.chmod(0o755)

    async def has_chosen_its_port():
        return waiting.exists()

    async with AsyncExitStack() as exits:
        with monkeypatch.context() as patch:
            patch.setenv("TRUEUP_TEMPORAL_CLI", str(slow))
            starting = asyncio.create_task(exits.enter_async_context(embedded(usual_ports=(port, 0))))
            await until(has_chosen_its_port)
        first = await exits.enter_async_context(embedded(port=port))
        await (await Client.connect(first.address)).start_workflow("Any", id="on-the-first", task_queue="nobody")
        go.touch()
        second = await starting

        assert second.address != first.address == f"127.0.0.1:{port}"
        assert [run async for run in (await Client.connect(second.address)).list_workflows()] == []


@pytest.mark.long
async def test_dev_uses_the_stated_ports_and_stops_when_its_temporal_exits(stack, tmp_path):
    port, ui_port, sim_port = (free_port() for _ in range(3))
    flags = ("--port", port, "--ui-port", ui_port, "--sim-port", sim_port)
    command = (sys.executable, "-m", "trueup", "dev", "--simulate", "--dir", tmp_path, *flags)
    pipes = dict.fromkeys(("stdout", "stderr"), asyncio.subprocess.PIPE)

    async def ready():
        return dotenv_values(tmp_path / "env")

    async with child(*command, env=stack.environment(TRUEUP_HTTP_ADDRESS="off"), **pipes) as process:
        settings = await until(ready)
        [server] = [each for each in psutil.Process(process.pid).children(recursive=True) if each.name() != "sh"]
        server.kill()
        out, err = (stream.decode() for stream in await process.communicate())

    assert settings["TEMPORAL_ADDRESS"] == f"127.0.0.1:{port}"
    assert settings["TRUEUP_AZURE_ENDPOINT"] == f"https://127.0.0.1:{sim_port}"
    assert f"http://127.0.0.1:{ui_port}" in out
    assert (process.returncode, "has exited" in err, "Traceback" in err) == (1, True, False), err
    assert not (tmp_path / "env").exists()


@pytest.mark.parametrize("arguments", [("dev", "--port"), ("dev", "--ui-port"), ("sim", "--port")], ids=" ".join)
async def test_a_stated_port_that_is_busy_is_refused(stack, tmp_path, arguments):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        result = await trueup(*arguments, port, "--dir", tmp_path, env=stack.environment())

    assert (result.code, result.out) == (1, "")
    assert f"cannot listen on port {port}" in result.err
