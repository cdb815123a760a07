"""How long `trueup status` and `trueup plan` take, from the start of the process to its end."""

import compileall
import json
import os
import sys
from statistics import median

from benchmarks.release import ROOT
from benchmarks.rows import Row
from benchmarks.stack import Stack, manifest, running_stack, timed

REPEATS = 9
_IMPORT_ONLY = "import gc; gc.disable(); import {}; gc.freeze()"
_SDK = "temporalio.client"
_LIBRARIES = f"{_SDK}, temporalio.contrib.pydantic, pydantic.fields, pydantic.main, cyclopts, rich.console, dotenv"


async def commands() -> list[Row]:
    """Time both commands on the default cluster. Today's and the last release's each run against their own worker."""
    compileall.compile_dir(ROOT / "trueup", quiet=1)  # The release is compiled, as an installed package is.
    async with running_stack(on_disk=True) as today, running_stack(on_disk=True, released=True) as release:
        for stack in (today, release):
            cluster = manifest("prod", await stack.cloud.new_subscription())
            (stack.cloud.directory / "cluster.json").write_text(json.dumps(cluster))
            await stack.create(cluster)
        # The runs alternate, so that a change in the machine's load affects every figure alike.
        rounds = [
            {
                "status": await _status(today),
                "released status": await _status(release),
                "plan": await _plan(today),
                "released plan": await _plan(release),
                "SDK": await _python(today, "-c", _IMPORT_ONLY.format(_SDK)),
                "libraries": await _python(today, "-c", _IMPORT_ONLY.format(_LIBRARIES)),
            }
            for _ in range(REPEATS)
        ]
    seconds = {name: median(each[name] for each in rounds) for name in rounds[0]}

    def row(measure: str, name: str) -> Row:
        released = seconds[f"released {name}"]
        details = {"importing Temporal's SDK alone s": seconds["SDK"], "load average": os.getloadavg()[0]}
        return Row(measure, seconds[name], "s", released / 2, seconds["libraries"], details, released)

    return [row("The whole `status` command", "status"), row("The whole `plan` command, with no changes", "plan")]


async def _python(stack: Stack, *arguments: object) -> float:
    return await timed(sys.executable, *arguments, env=stack.env, cwd=stack.source)


async def _status(stack: Stack) -> float:
    return await _python(stack, "-m", "trueup", "status", "prod")


async def _plan(stack: Stack) -> float:
    file = stack.cloud.directory / "cluster.json"
    return await _python(stack, "-m", "trueup", "plan", "-f", file, "--detailed-exitcode")
