"""An AKS cluster is created, left alone, repaired, changed and deleted by the same workflows as any other."""

import pytest

from tests.clouds.azure.aks.cases import SYSTEM, WORK, aks_writes, assert_quiet, changes, forcing, manifest, small
from tests.rig.stack import until
from tests.rig.watching import repaired_on_wake_up
from trueup.starter import RequestFailed


async def test_a_location_gives_a_network_and_a_cluster_which_stay_quiet_and_leave_nothing_behind(tenant, aks):
    document = manifest(tenant)

    status = await tenant.client.apply(document)

    cluster = (await aks.cluster())["properties"]
    subnet = status.outputs["subnetIds"][f"{tenant.name}-node-subnet"]
    assert await aks_writes(tenant) == ["PUT cluster"]
    assert [(name, pool["vnetSubnetID"]) for name, pool in (await aks.pools()).items()] == [("system", subnet)]
    assert cluster["networkProfile"]["outboundType"] == "userAssignedNATGateway"
    assert (subnet, "Network Contributor", status.outputs["identityPrincipalId"]) in await tenant.role_assignments()
    assert status.outputs["apiEndpoint"] == f"https://{cluster['fqdn']}:443"
    assert status.outputs["oidcIssuer"] == cluster["oidcIssuerProfile"]["issuerURL"]
    await assert_quiet(tenant, document)

    node_group = (await aks.node_group_id()).lower()
    preview = await tenant.client.plan(tenant.name, delete=True)
    status = await tenant.client.delete(tenant.name)

    assert (preview.warnings, preview.leftovers, status.leftovers) == ([], [], [])
    assert [each.kind for each in preview.changes if "persistent volume" in each.note] == ["managedCluster"]
    assert await aks_writes(tenant) == ["DELETE cluster"]
    assert not [path for _, path in await tenant.written() if path.lower().startswith(node_group)]
    assert await tenant.cloud() == {}


@pytest.mark.long
async def test_drift_is_repaired_but_a_cluster_that_has_vanished_is_not_made_again_unasked(tenant, aks):
    window = {"channel": "patch", "window": {"day": "Sunday", "start": "02:00"}}
    document = small(tenant, SYSTEM, WORK | {"labels": {"tier": "web"}}, tier="Standard", upgrades=window)
    await tenant.client.apply(document)
    await tenant.edit(aks.id, lambda body: body["sku"].update(tier="Free"))
    await tenant.edit(aks.pool_id("system"), lambda body: body["properties"].update(count=3))
    await tenant.remove(aks.pool_id("work"))
    await tenant.remove(f"{aks.id}/maintenanceConfigurations/aksManagedAutoUpgradeSchedule")

    await tenant.client.reconcile(tenant.name)

    pools = await aks.pools()
    assert (await aks.cluster())["sku"]["tier"] == "Standard"
    assert (pools["system"]["count"], pools["work"]["nodeLabels"]) == (1, {"tier": "web"})
    await assert_quiet(tenant, document)

    await aks.fail("work")
    await tenant.client.reconcile(tenant.name)
    assert (await aks.pools())["work"]["provisioningState"] == "Succeeded"

    await tenant.remove(aks.id)
    await tenant.clear_log()
    status = await tenant.client.reconcile(tenant.name)
    assert ([each.reason for each in status.conditions], await tenant.writes()) == (["Vanished"], [])
    with pytest.raises(RequestFailed, match="vanished; it is empty"):
        await tenant.client.apply(document)
    await tenant.client.apply(document, allow_destroy=True)
    await assert_quiet(tenant, document)


@pytest.mark.long
@pytest.mark.usefixtures("impatient")
async def test_a_change_that_replaces_the_cluster_names_its_field_and_needs_consent(tenant, aks):
    extras = {
        "registries": [await aks.their_registry()],
        "workloadIdentities": [{"name": "app", "serviceAccounts": ["shop/web"]}],
    }
    await tenant.client.apply(small(tenant, SYSTEM, WORK, **extras))
    before = (await aks.cluster())["properties"]["resourceUID"]
    document = small(tenant, SYSTEM, WORK, kubernetes={"podCidrs": ["100.64.0.0/16"]}, **extras)
    await tenant.clear_log()

    (replacement,) = [each for each in (await tenant.client.plan(document)).changes if each.kind == "managedCluster"]
    with pytest.raises(RequestFailed, match=r"replace managedCluster .*persistent volume"):
        await tenant.client.apply(document)

    assert (replacement.action, forcing(replacement)) == ("replace", ["kubernetes.podCidrs"])
    assert await tenant.writes() == []

    await aks.make_slow(1.5)
    status = await tenant.client.apply(document, allow_destroy=True)

    assert (await aks.cluster())["properties"]["resourceUID"] != before
    assert await aks_writes(tenant) == ["DELETE cluster", "PUT cluster", "PUT work"]
    assert (extras["registries"][0], "AcrPull", status.outputs["kubeletPrincipalId"]) in await tenant.role_assignments()
    await assert_quiet(tenant, document)


@pytest.mark.long
async def test_the_cluster_is_never_replaced_for_the_sake_of_something_that_it_uses(tenant):
    def with_ip(**ip):
        return small(tenant, outbound={"loadBalancer": {"publicIPs": [{"name": "egress", **ip}]}})

    await tenant.client.apply(with_ip())

    with pytest.raises(RequestFailed, match=r"managedCluster .* only because it uses something that is"):
        await tenant.client.apply(with_ip(zones=["1"]), allow_destroy=True)
    status = await tenant.client.apply(with_ip(name="other", zones=["1"]), allow_destroy=True)

    assert status.outputs["egressIPs"] == [
        (await tenant.get(tenant.id("publicIPAddresses", "other")))["properties"]["ipAddress"]
    ]


@pytest.mark.soak
async def test_a_create_that_fails_at_its_second_pool_is_rolled_back_whole(tenant):
    await tenant.deny("/agentPools/work")

    with pytest.raises(RequestFailed, match="rolled back"):
        await tenant.client.apply(small(tenant, SYSTEM, WORK))

    assert await tenant.cloud() == {}


@pytest.mark.long
async def test_a_stopped_cluster_is_a_condition_and_an_apply_waits_for_its_start(tenant, aks):
    await tenant.client.apply(small(tenant))
    await aks.stop()
    await tenant.clear_log()

    status = await tenant.client.reconcile(tenant.name)

    assert [each.reason for each in status.conditions] == ["Stopped"]
    assert (changes(await tenant.client.plan(small(tenant))), await tenant.writes()) == ([], [])

    bigger = small(tenant, SYSTEM | {"labels": {"a": "b"}}, WORK | {"mode": "system", "vmSize": "Standard_D4s_v5"})
    await tenant.client.apply(bigger, wait=False)
    await until(lambda: has_condition(tenant, "cannot update nodePool system: it is stopped"))
    await until(lambda: has_condition(tenant, "cannot create nodePool work"))
    await aks.start()
    await tenant.client.reconcile(tenant.name)
    await tenant.client.wait(tenant.name)
    await assert_quiet(tenant, bigger)


async def has_condition(tenant, words):
    return any(words in each.message for each in (await tenant.status()).conditions)


@pytest.mark.long
async def test_an_operation_of_someone_elses_is_waited_for_and_rolls_nothing_back(tenant, aks):
    await tenant.client.apply(small(tenant))
    await aks.auto_upgrade_node_image("system", seconds=3600)
    await tenant.clear_log()

    await tenant.client.apply(small(tenant, SYSTEM, WORK), wait=False)

    async def refusals():
        return {call["code"] for call in await tenant.writes()} >= {"OperationNotAllowed", "EtagMismatch"}

    await until(refusals)
    await aks.fast_forward(3600)
    status = await tenant.client.wait(tenant.name)
    assert (status.applied_generation, list(await aks.pools())) == (2, ["system", "work"])


@pytest.mark.long
async def test_an_override_is_compared_in_what_it_sets_and_rolled_back_like_any_field(tenant, aks):
    def overriding(expander, **more):
        pool = SYSTEM | {"overrides": {"scaleDownMode": "Deallocate"}}
        return small(
            tenant, pool, *more.pop("pools", ()), overrides={"autoScalerProfile": {"expander": expander}, **more}
        )

    await tenant.client.apply(overriding("least-waste"))
    await tenant.edit(aks.id, lambda body: body["properties"]["autoScalerProfile"].update({"scan-interval": "30s"}))
    await assert_quiet(tenant, overriding("least-waste"))

    await tenant.edit(aks.id, lambda body: body["properties"]["autoScalerProfile"].update(expander="random"))
    await tenant.client.reconcile(tenant.name)
    await tenant.deny("/agentPools/work")
    with pytest.raises(RequestFailed, match="rolled back"):
        await tenant.client.apply(
            overriding("priority", pools=[WORK], workloadAutoScalerProfile={"keda": {"enabled": True}})
        )

    found = (await aks.cluster())["properties"]
    assert (found["autoScalerProfile"]["expander"], found["autoScalerProfile"]["scan-interval"]) == (
        "least-waste",
        "30s",
    )
    assert found["workloadAutoScalerProfile"] == {"keda": {"enabled": False}}
    assert (await aks.pools())["system"]["scaleDownMode"] == "Deallocate"


@pytest.mark.long
async def test_a_cluster_at_rest_is_woken_by_drift_in_a_pool_that_the_watcher_does_not_read(tenant, aks):
    await tenant.client.apply(small(tenant, reconcile={"interval": "1s"}))

    async def is_repaired():
        return (await aks.pools())["system"]["count"] == 1

    async def scale_until_repaired():
        await tenant.edit(aks.pool_id("system"), lambda body: body["properties"].update(count=3))
        await until(is_repaired)

    assert await repaired_on_wake_up(tenant, tenant.workflow, scale_until_repaired)
