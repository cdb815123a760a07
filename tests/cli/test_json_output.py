"""With `-o json`, standard output holds one JSON document, whatever Temporal's SDK logs."""

import json
import sys
from contextlib import AsyncExitStack

import pytest

from tests.rig.operations import with_own_queue
from tests.rig.stack import child, run, trueup, until
from tests.rig.tenant import own_tenant
from trueup import worker
from trueup.local.temporal import embedded, free_port

PROGRAM = """
import asyncio, json, sys
from trueup.starter import Client

async def main():
    print(len((await (await Client.connect()).plan(json.load(sys.stdin))).changes))

asyncio.run(main())
"""


def over_the_sdks_warning_size(tenant):
    manifest = tenant.manifest()
    manifest["metadata"]["annotations"] = {"note": "x" * 600_000}
    return json.dumps(manifest)


async def test_a_large_manifest_leaves_only_json_on_standard_output(tenant):
    manifest = over_the_sdks_warning_size(tenant)

    result = await trueup("apply", "--yes", "-o", "json", "-f", "-", env=tenant.stack.environment(), stdin=manifest)

    assert json.loads(result.out)["phase"] == "Ready"


async def test_the_python_client_prints_nothing_of_its_own(tenant):
    manifest = over_the_sdks_warning_size(tenant)

    result = await run(sys.executable, "-c", PROGRAM, env=tenant.stack.environment(), stdin=manifest)

    assert result.out == "11\n"


@pytest.mark.long
async def test_a_restart_of_temporal_leaves_only_json_on_standard_output(stack, tmp_path):
    database, port = tmp_path / "temporal.db", free_port()
    manifest, out, err = (tmp_path / name for name in ("manifest.json", "out", "err"))

    async def has_logged_the_outage():
        return out.read_text() or "WARN" in err.read_text()

    async with AsyncExitStack() as server, AsyncExitStack() as exits:
        temporal = await server.enter_async_context(embedded(database, port))
        own = await with_own_queue(stack, TEMPORAL_ADDRESS=temporal.address)
        await exits.enter_async_context(worker.running(own.settings))
        tenant = await exits.enter_async_context(own_tenant(own))
        await tenant.fault("PUT", "/natGateways/", when="stall", times=1)
        manifest.write_text(json.dumps(tenant.manifest()))
        command = (sys.executable, "-m", "trueup", "apply", "--yes", "-o", "json", "-f", manifest)
        files = {"stdout": exits.enter_context(out.open("w")), "stderr": exits.enter_context(err.open("w"))}
        process = await exits.enter_async_context(child(*command, env=own.environment(), **files))
        await tenant.held()

        await server.aclose()
        await until(has_logged_the_outage)
        await server.enter_async_context(embedded(database, port))
        await tenant.release()

        assert await process.wait() == 0, err.read_text()
    assert json.loads(out.read_text())["phase"] == "Ready"
