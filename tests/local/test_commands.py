"""`trueup demo` and `trueup dev`, as processes."""

import os
import signal
import sys

import pytest
from dotenv import dotenv_values

from tests.rig.stack import ROOT, child, trueup, until
from trueup.local.temporal import is_serving
from trueup.starter import Client

EXTRA = {"name": "extra", "role": "node", "cidrs": ["10.5.0.0/24"], "natGateway": False}


@pytest.mark.long
async def test_the_demo_holds(stack):
    result = await trueup("demo", env=stack.environment())

    assert (result.code, result.err) == (0, "")
    for claim in ("rules[allow_ssh]", "compensation skipped their vnet", "only what was there before: lan, shared"):
        assert claim in result.out


@pytest.mark.long
async def test_the_demo_takes_a_users_own_manifest(stack):
    result = await trueup("demo", "-f", ROOT / "examples/production.yaml", env=stack.environment())

    assert (result.code, result.err) == (0, "")
    assert "and what the manifest keeps: prod, prod-egress" in result.out


@pytest.mark.long
async def test_dev_keeps_clusters_and_the_simulated_cloud_across_a_restart(stack, tmp_path):
    directory, environment = tmp_path / "my dev", stack.environment(TRUEUP_SEALING_KEYS_FILE=None)
    dev = (sys.executable, "-m", "trueup", "dev", "--simulate", "--dir", directory)
    manifest = {"apiVersion": "trueup/v1", "kind": "AzureCluster", "metadata": {"name": "kept"}}
    manifest["spec"] = {"location": "westeurope"}

    async def ready():
        return dotenv_values(directory / "env")

    keys = set()
    for stop in (signal.SIGTERM, signal.SIGINT):
        async with child(*dev, env=environment) as process:
            settings = await until(ready)
            client = await Client.connect(settings | {"TEMPORAL_CONFIG_FILE": os.devnull}, patience=60)
            plan = await client.plan(manifest)
            keys.add((key_file := directory / "sealing-keys").read_text().strip())
            assert (settings["TRUEUP_SEALING_KEYS_FILE"], key_file.stat().st_mode & 0o777) == (str(key_file), 0o600)
            assert len(keys) == 1
            assert not keys & set(settings.values())
            assert len(plan.changes) == (11 if stop is signal.SIGTERM else 0)
            assert (await client.apply(manifest)).generation == 1
            process.send_signal(stop)
            assert await process.wait() == 0
        assert not await is_serving(settings["TEMPORAL_ADDRESS"])

    real = await trueup("dev", "--no-worker", "--dir", directory, env=environment)
    assert (real.code, "belongs to `trueup dev --simulate`" in real.err) == (1, True)
