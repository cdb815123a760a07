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
    run_id, passes, runs = (await tenant.workflow.describe()).run_id, 0, []

    while passes < 200:
        run = tenant.stack.temporal.get_workflow_handle(f"cluster/{tenant.name}", run_id=run_id)
        async for event in run.fetch_history_events(wait_new_event=True):
            passes += event.activity_task_scheduled_event_attributes.activity_type.name == "MakePlan"
            run_id = event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id
        assert run_id, "the run ended without a successor"
        info = (await run.describe()).raw_info
        runs.append((info.history_length, info.history_size_bytes))

    print(f"{passes} passes; events and bytes of each run: {runs}")
    assert max(events for events, _ in runs) < 1500
    assert max(size for _, size in runs) < 10_000_000  # where Temporal starts to warn
    assert await tenant.writes() == []
    await tenant.client.delete(tenant.name)
    assert await tenant.cloud() == {}
