"""A client validates a manifest once, however many requests it sends with it."""

import json
import pstats
import sys

import pytest

from tests.rig.stack import ROOT, run
from trueup.clouds.registry import manifest_kind
from trueup.manifest.validation import validate
from trueup.starter import InvalidManifest, load

PROGRAM = """
import asyncio, json, sys
from trueup.starter import Client, load

async def main():
    await (await Client.connect()).apply({manifest})

asyncio.run(main())
"""


def calls(profile, function):
    code = function.__code__
    return pstats.Stats(str(profile)).stats[code.co_filename, code.co_firstlineno, code.co_name][1]


@pytest.fixture
def file(tenant, tmp_path):
    (tmp_path / "prod.json").write_text(json.dumps(tenant.manifest()))
    return tmp_path / "prod.json"


@pytest.mark.parametrize("manifest", [None, "load(sys.argv[1])", "json.load(open(sys.argv[1]))"])
@pytest.mark.long
async def test_an_apply_validates_once_and_builds_one_graph_on_the_client(tenant, file, tmp_path, manifest):
    (tmp_path / "program.py").write_text(PROGRAM.format(manifest=manifest))
    command = [tmp_path / "program.py"] if manifest else ["-m", "trueup", "apply", "--yes", "-f"]
    profile, env = tmp_path / "profile", tenant.stack.environment(PYTHONPATH=str(ROOT))

    await run(sys.executable, "-m", "cProfile", "-o", profile, *command, file, env=env)

    assert (await tenant.status()).phase == "Ready"
    assert (calls(profile, validate), calls(profile, manifest_kind("AzureCluster").graph)) == (1, 1)


async def test_a_loaded_manifest_that_was_changed_is_validated_again(tenant, file):
    manifest = load(file, {})
    manifest["spec"]["reconcile"]["interval"] = "often"

    with pytest.raises(InvalidManifest, match="not a duration"):
        await tenant.client.apply(manifest)
