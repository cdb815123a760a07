"""Most of a command's time goes on imports, so these tests hold what each command may import."""

import json
import os
import re
import sys

import pytest

from tests.rig.stack import ROOT, run
from trueup.__main__ import COMMANDS

CLOUD_SDKS = ("azure", "osc_sdk_python", "aiohttp", "lightkube", "httpx", "wasmtime", "cryptography")
ENGINE = ("trueup.workflows", "trueup.activities", "trueup.sim", "trueup.local", "trueup.verify", "temporalio.worker")
PLANNER = ("trueup.plan.draft", "trueup.plan.pool.changes")
LIST_MODULES_AT_EXIT = """
import atexit, json, sys
atexit.register(lambda: print(json.dumps(list(sys.modules))))
from trueup.__main__ import main
main()
"""


async def imported_by(*arguments, env=None):
    """Run a command, which must succeed, and return the names of the modules that it imported."""
    environment = env or {"PATH": os.environ["PATH"]}
    done = await run(sys.executable, "-c", LIST_MODULES_AT_EXIT, *arguments, env=environment, cwd=ROOT)
    assert done.code == 0, done.err
    return set(json.loads(done.out.splitlines()[-1]))


@pytest.mark.parametrize("arguments", [["--help"], ["validate", "-f", "examples/minimal.yaml"], ["schema"]], ids=str)
async def test_an_offline_command_imports_no_sdk(arguments):
    imported = await imported_by(*arguments)

    assert "cyclopts" in imported
    assert not imported & {"temporalio", *CLOUD_SDKS}


async def test_status_and_plan_import_neither_the_engine_nor_other_commands_nor_another_cloud(stack, tenant, tmp_path):
    (file := tmp_path / "cluster.json").write_text(json.dumps(tenant.manifest()))
    await tenant.client.apply(tenant.manifest())

    status = await imported_by("status", tenant.name, env=stack.environment())
    plan = await imported_by("plan", "-f", str(file), env=stack.environment())

    assert not (status | plan) & {*CLOUD_SDKS, *ENGINE, *PLANNER, "trueup.cli.rollout", "trueup.clouds.outscale"}
    assert "trueup.cli.status" in status - plan
    assert {"trueup.cli.plan", "trueup.clouds.azure", "trueup.kubernetes"} <= plan - status


@pytest.mark.parametrize("arguments", [[], ["-h"]], ids=str)
async def test_the_first_page_of_help_describes_every_command(arguments):
    done = await run(sys.executable, "-m", "trueup", *arguments, env={"PATH": os.environ["PATH"]}, cwd=ROOT)

    described = re.findall(r"^\W (\w+) +[A-Z]", done.out, re.MULTILINE)
    assert described == [name for commands in COMMANDS.values() for name in commands]
