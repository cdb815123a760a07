"""Runs the worker, the client or the command of the release that PYTHONPATH names. `releases.py` starts it.

Its first line of output is the folder from which it imported trueup. The client then takes one call on each line of
input, and answers each on a line of output. This file must use only what every release has.
"""

import asyncio
import json
import runpy
import sys

import trueup


async def serve_calls():
    from trueup.starter import Client

    client = await Client.connect(patience=120)

    async def answer(number, method, arguments, options):
        try:
            reply = {"status": (await getattr(client, method)(*arguments, **options)).to_json()}
        except Exception as error:
            reply = {"error": repr(error)}
        print(json.dumps([number, reply]), flush=True)

    async with asyncio.TaskGroup() as calls:
        while line := await asyncio.to_thread(sys.stdin.readline):
            calls.create_task(answer(*json.loads(line)))


if __name__ == "__main__":
    print(trueup.__path__[0], flush=True)
    if sys.argv[1] == "worker":
        runpy.run_module("trueup.worker", run_name="__main__")
    elif sys.argv[1] == "command":
        del sys.argv[1]
        runpy.run_module("trueup", run_name="__main__")
    else:
        asyncio.run(serve_calls())
