import asyncio
import json
import socket
import sys
from types import SimpleNamespace

from tests.sim.azure import bodies
from tests.sim.azure.arm import Answer, session_for, signed_in
from tests.sim.azure.bodies import located, to
from trueup.sim.server import Simulator

SERVE = """
import asyncio, json, pathlib, sys
from trueup.sim.server import Simulator

async def main():
    async with Simulator(pathlib.Path(sys.argv[1]), persist=True) as simulator:
        print(json.dumps({"url": simulator.url, "env": simulator.env}), flush=True)
        await asyncio.Event().wait()

asyncio.run(main())
"""


async def test_state_tokens_and_operations_in_progress_survive_kill_9(tmp_path):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", SERVE, tmp_path, stdout=asyncio.subprocess.PIPE
    )
    try:
        first = SimpleNamespace(**json.loads(await process.stdout.readline()))
        async with session_for(first) as session:
            arm = await signed_in(first, session)
            await arm.configure(addTags={"cost": "42"})
            await arm.put(arm.group, located())
            table = await arm.put(arm.id("routeTables/t"), located())
            await arm.delete((await arm.put(arm.id("routeTables/gone"), located()))["id"])
            body = bodies.network(subnets=[bodies.subnet(routeTable=to(table))])
            accepted = await arm.stalled("PUT", arm.id("virtualNetworks/net"), body)
            table = await arm.get(table["id"])
            process.kill()
            await process.wait()

            async with Simulator(tmp_path, port=int(first.url.rpartition(":")[2]), persist=True) as second:
                arm.url = second.url
                poll = accepted.headers["Azure-AsyncOperation"].replace(first.url, second.url)
                assert (await arm.outcome(Answer(201, {"Azure-AsyncOperation": poll}, None))).body[
                    "status"
                ] == "Succeeded"
                assert await arm.get(table["id"]) == table
                assert await arm.names(f"{arm.group}/resources") == ["t", "net"]
                assert (await arm.call("DELETE", table["id"])).code == "InUseRouteTableCannotBeDeleted"
                assert (await arm.put(arm.id("routeTables/u"), located()))["tags"] == {"cost": "42"}
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


async def test_a_busy_port_gives_way_to_a_free_one(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        async with Simulator(tmp_path, port=port) as simulator, session_for(simulator) as session:
            assert not simulator.url.endswith(f":{port}")
            assert (await signed_in(simulator, session)).token
