"""One version upgrades the control plane and then each pool, and node images are upgraded within their windows."""

from datetime import UTC, datetime

import pytest

from tests.clouds.azure.aks.cases import SYSTEM, WORK, aks_writes, assert_quiet, changes, small
from tests.promises.test_kills import killable
from tests.rig.aks import Aks
from tests.rig.stack import until
from tests.rig.tenant import own_tenant
from tests.rig.watching import events_since, story, watched
from trueup.model.errors import Refused
from trueup.starter import RequestFailed


def at(tenant, version, *pools, **spec):
    return small(tenant, *(pools or (SYSTEM, WORK)), kubernetes={"version": version}, **spec)


async def versions(aks):
    pools = [pool["currentOrchestratorVersion"] for pool in (await aks.pools()).values()]
    return [(await aks.cluster())["properties"]["currentKubernetesVersion"], *pools]


async def test_the_control_plane_is_upgraded_before_each_pool_and_what_aks_has_passed_is_not_drift(tenant, aks):
    """terraform-azurerm-aks 465 reports a pool that was upgraded before its control plane."""
    await tenant.client.apply(at(tenant, "1.32", WORK, SYSTEM))
    await tenant.clear_log()
    for version, why in (("1.34", "cannot be skipped. Upgrade to 1.33 first"), ("1.33.99", "does not offer")):
        with pytest.raises(Refused, match=why):
            await tenant.client.plan(at(tenant, version))

    await tenant.client.apply(at(tenant, "1.33", WORK, SYSTEM))

    assert await aks_writes(tenant) == ["PUT cluster", "PUT system", "PUT work"]
    assert await versions(aks) == ["1.33.5"] * 3
    await aks.auto_upgrade("1.34")
    await assert_quiet(tenant, at(tenant, "1.33"))


@pytest.mark.long
async def test_no_write_after_an_automatic_upgrade_sends_an_older_version(tenant, aks):
    channel = {"upgrades": {"channel": "stable"}}
    await tenant.client.apply(at(tenant, "1.32.9", **channel))
    await aks.auto_upgrade("1.33")
    pools = [SYSTEM | {"labels": {"a": "b"}}, WORK | {"zones": ["1"]}]

    await tenant.client.apply(at(tenant, "1.32.9", *pools, tier="Standard", **channel))
    assert await versions(aks) == ["1.33.5"] * 3

    await aks.autoscale("work2", 3)
    await tenant.client.apply(at(tenant, "1.34", *pools, **channel))
    assert (await versions(aks), (await aks.pools())["work2"]["count"]) == (["1.34.3"] * 3, 3)


@pytest.mark.long
async def test_the_plan_says_that_an_upgrade_under_a_channel_may_reach_someone_elses_pool(tenant, aks):
    channel = {"upgrades": {"channel": "patch"}}
    await tenant.client.apply(at(tenant, "1.32", SYSTEM, **channel))
    await aks.their_pool("batch", vnetSubnetID=(await aks.pools())["system"]["vnetSubnetID"])

    plan = await tenant.client.plan(at(tenant, "1.33", SYSTEM, **channel))

    assert "batch, which trueup does not manage. The cloud may upgrade that with it" in " ".join(plan.warnings)


@pytest.mark.long
async def test_an_upgrade_comes_last_and_once_it_has_begun_a_failure_is_retried(tenant, aks):
    await tenant.client.apply(at(tenant, "1.32"))
    upgrade = at(tenant, "1.33", workloadIdentities=[{"name": "app", "serviceAccounts": ["shop/web"]}])
    assert "kubernetes.version of managedCluster" in " ".join((await tenant.client.plan(upgrade)).warnings)
    await tenant.deny("/userAssignedIdentities/app$")
    with pytest.raises(RequestFailed, match="rolled back"):
        await tenant.client.apply(upgrade)
    assert await versions(aks) == ["1.32.9"] * 3

    await tenant.clear_faults()
    await tenant.fault("PUT", "/agentPools/work", when="operation", code="UpgradeFailed", times=1)
    await tenant.client.apply(upgrade)

    assert await versions(aks) == ["1.33.5"] * 3
    await assert_quiet(tenant, upgrade)


@pytest.mark.long
async def test_a_worker_that_is_killed_in_an_upgrade_of_two_hours_goes_on_polling_and_sends_no_second_put(
    stack, tmp_path
):
    async with killable(stack, tmp_path / "temporal.db", ("worker",)) as (own, crash), own_tenant(own) as tenant:
        aks = Aks(tenant)

        async def polls():
            return [call["path"] for call in await tenant.requests() if "/operations/" in call["path"]]

        async def first_hour_passes():
            assert await aks.fast_forward(3600) == 1
            assert await aks_writes(tenant) == ["PUT cluster"]
            await tenant.clear_log()

        async def has_polled_for_long():
            return len(await polls()) > 9  # The pauses grow, so the operation has been in a heartbeat by then.

        await tenant.client.apply(at(tenant, "1.32"))
        await aks.make_slow(7200)
        await tenant.clear_log()
        await tenant.client.apply(at(tenant, "1.33"), wait=False)
        await until(has_polled_for_long)
        operation = (await polls())[-1]

        await crash(first_hour_passes)

        assert set(await until(polls)) == {operation}
        await aks.fast_forward(3600)
        await tenant.client.wait(tenant.name)
        assert await aks_writes(tenant) == ["PUT system", "PUT work"]
        assert await versions(aks) == ["1.33.5"] * 3


@pytest.mark.long
@pytest.mark.usefixtures("impatient")
async def test_plans_that_are_made_during_an_upgrade_wait_for_it_and_send_nothing_twice(tenant, aks):
    await tenant.client.apply(at(tenant, "1.32"))
    await aks.make_slow(1.5)
    await aks.make_slow(1.5, "work")
    await tenant.clear_log()

    await tenant.client.apply(at(tenant, "1.33"))

    assert await aks_writes(tenant) == ["PUT cluster", "PUT system", "PUT work"]
    assert [call for call in await tenant.writes() if call["status"] >= 300] == []


def closed_window():
    return {"schedule": f"0 {(datetime.now(UTC).hour + 12) % 24} * * *", "duration": "1h"}


async def test_an_outdated_image_is_upgraded_by_the_loop_and_only_in_its_pools_window(tenant, aks):
    waiting = small(tenant, SYSTEM, WORK | {"disruption": {"windows": [closed_window()]}})
    await tenant.client.apply(waiting)
    await aks.publish_node_image("202602.13.0")
    await tenant.clear_log()
    assert changes(await tenant.client.plan(waiting)) == []

    status = await tenant.client.reconcile(tenant.name)

    assert await aks_writes(tenant) == ["POST system"]
    assert (status.phase, [each.reason for each in status.conditions]) == ("Ready", ["DisruptionDeferred"])
    assert "nodePool work (ImageOutdated) must wait" in status.conditions[0].message
    [event] = [each for each in await tenant.client.events(tenant.name) if "nodePool system" in each.message[:16]]
    assert (event.reason, "restored" in event.message, "202602.13.0" in event.message) == ("Renewed", False, True)

    always = small(tenant, SYSTEM, WORK | {"disruption": {"windows": [{"schedule": "@daily", "duration": "24h"}]}})
    assert [field.path for field in (await tenant.client.plan(always)).changes[0].fields] == [
        "nodePool[work].disruption.windows"
    ]
    await tenant.client.apply(always)
    await tenant.client.reconcile(tenant.name)
    assert {pool["nodeImageVersion"][-11:] for pool in (await aks.pools()).values()} == {"202602.13.0"}
    await assert_quiet(tenant, always)


@pytest.mark.soak
async def test_images_are_left_to_aks_under_its_own_channel(tenant, aks):
    document = small(tenant, upgrades={"nodeOsChannel": "NodeImage", "nodeOsWindow": {"start": "03:00"}})
    await tenant.client.apply(document)
    await aks.publish_node_image()

    await assert_quiet(tenant, document)

    assert not [call for call in await tenant.requests() if "upgradeProfiles" in call["path"]]


@pytest.mark.soak
async def test_idle_checks_read_no_pool_and_seldom_an_upgrade_profile_but_find_a_new_image(tenant, aks):
    await tenant.client.apply(small(tenant, SYSTEM, WORK, reconcile={"interval": "300ms"}))
    await watched(tenant.workflow)
    since = datetime.now(UTC)
    await tenant.clear_log()

    async def many_reads():
        reads = [call["path"].partition("/managedClusters/")[2].split("/")[-1] for call in await tenant.requests()]
        return reads if reads.count(tenant.name) >= 20 else None

    reads = await until(many_reads)

    told = story(await events_since(tenant.stack.temporal, tenant.workflow.id, since))
    assert {"system", "work"}.isdisjoint(reads)
    assert "woken" not in told
    # Only the cluster's own checks read each pool's profile, and one of them may have begun earlier.
    assert reads.count("default") <= 2 * (told.count("MakePlan") + 1)
    await aks.publish_node_image()

    async def both_upgraded():
        return await aks_writes(tenant) == ["POST system", "POST work"]

    await until(both_upgraded)
