"""The sizes that the limits promise, on Temporal and the simulator."""

import pytest

from tests.rig import large
from trueup.manifest.schema import MAX_RESOURCES

pytestmark = [pytest.mark.soak, pytest.mark.timeout(3600)]


async def test_two_hundred_subnets_and_a_thousand_rules_apply_stay_quiet_and_go(tenant):
    spec = large.wide(200, 1000)

    status = await tenant.apply(**spec)

    cloud = await tenant.cloud()
    assert (status.phase, status.conditions) == ("Ready", [])
    assert sum("/subnets/" in resource_id for resource_id in cloud) == 200
    nsg = cloud[tenant.id("networkSecurityGroups", f"{tenant.name}-node-nsg")]
    assert len(nsg["properties"]["securityRules"]) == 1000
    assert (await tenant.client.plan(tenant.manifest(**spec))).changes == []
    await tenant.client.delete(tenant.name)
    assert await tenant.cloud() == {}


async def test_the_largest_cluster_idles_for_two_hundred_passes_with_bounded_history(tenant):
    await tenant.apply(**large.largest())
    assert len(await tenant.cloud()) == MAX_RESOURCES
    await tenant.apply(**large.largest(), reconcile={"interval": "100ms"})
    await tenant.clear_log()

    runs = await tenant.idle_runs(passes=200)

    assert max(run.events for run in runs) < 1500
    assert max(run.bytes for run in runs) < 10_000_000  # where Temporal starts to warn
    assert await tenant.writes() == []
    await tenant.client.delete(tenant.name)
    assert await tenant.cloud() == {}
