"""Real Terraform owns a hub network, and never notices that a cluster came and went in it."""

import shutil
from pathlib import Path

import pytest

from tests.rig.stack import ROOT, run

pytestmark = pytest.mark.conformance

TOOL = ROOT / ".tools" / "terraform"


@pytest.fixture
async def terraform(stack, tenant, tmp_path):
    assert (TOOL / "installed").exists(), "`make conformance` installs Terraform"
    shutil.copy(Path(__file__).with_name("hub.tf"), tmp_path)
    mirror = f'provider_installation {{\n  filesystem_mirror {{\n    path = "{TOOL / "plugins"}"\n  }}\n}}\n'
    (tmp_path / "terraformrc").write_text(mirror)
    settings = stack.settings
    env = {
        "HOME": str(tmp_path),
        "CHECKPOINT_DISABLE": "1",
        "TF_CLI_ARGS": "-no-color",
        "TF_CLI_CONFIG_FILE": str(tmp_path / "terraformrc"),
        "SSL_CERT_FILE": settings["SSL_CERT_FILE"],
        "ARM_METADATA_HOSTNAME": settings["TRUEUP_AZURE_ENDPOINT"].removeprefix("https://"),
        "ARM_SUBSCRIPTION_ID": tenant.subscription,
        "ARM_TENANT_ID": settings["AZURE_TENANT_ID"],
        "ARM_CLIENT_ID": "the-network-team",
        "ARM_CLIENT_SECRET": settings["AZURE_CLIENT_SECRET"],
    }

    async def terraform(command):
        finished = await run(TOOL / "bin" / "terraform", *command.split(), env=env, cwd=tmp_path)
        assert finished.code == 0, finished.out + finished.err
        return finished.out

    await terraform("init")
    return terraform


async def test_terraforms_plan_stays_empty_while_a_cluster_comes_and_goes_in_its_vnet(tenant, terraform):
    await terraform("apply -auto-approve")
    assert "No changes." in await terraform("plan -detailed-exitcode")
    hub, theirs = await terraform("output -raw vnet"), set(await tenant.cloud())

    subnets = [
        {"name": "control-plane", "role": "control-plane", "cidrs": ["10.9.1.0/24"]},
        {"name": "nodes", "role": "node", "cidrs": ["10.9.16.0/20"]},
    ]
    assert (await tenant.apply(vnet={"resourceId": hub}, subnets=subnets)).phase == "Ready"
    assert {f"{hub}/subnets/control-plane", f"{hub}/subnets/nodes"} <= set(await tenant.cloud())
    assert "No changes." in await terraform("plan -detailed-exitcode")

    assert (await tenant.client.delete(tenant.name)).phase == "Deleted"
    assert set(await tenant.cloud()) == theirs
    assert "No changes." in await terraform("plan -detailed-exitcode")
    assert not theirs & {id for _, id in await tenant.written()}
