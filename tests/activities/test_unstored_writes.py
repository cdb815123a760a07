"""A write that succeeds and changes nothing is not repeated, names its field, and blocks nothing."""

from collections import Counter

import pytest

from tests.rig.pools import pool


@pytest.mark.long
async def test_a_tag_that_a_policy_rewrites_is_reported_and_the_cluster_and_its_machines_are_built(pools, tenant):
    await tenant.configure(addTags={"owner": "it"})
    manifest = pools.manifest(pool(1), tags={"owner": "platform", "team": "web"})

    await tenant.client.apply(manifest)

    assert len(await pools.vms()) == 1
    await pools.reconcile()
    assert max(Counter(resource_id for _, resource_id in await tenant.written()).values()) <= 3
    await tenant.clear_log()
    await pools.reconcile()
    status = await tenant.client.apply(manifest)
    assert (status.phase, await tenant.written()) == ("Degraded", [])
    assert {condition.reason for condition in status.conditions} == {"NotStored"}
    assert all('tags[owner] (cloud: "it", manifest: "platform")' in each.message for each in status.conditions)

    await tenant.set_tags(tenant.group, {"team": "someone else's"})
    await pools.reconcile()
    assert (await tenant.get(tenant.group))["tags"]["team"] == "web"

    await tenant.client.apply(pools.manifest(pool(1), tags={"owner": "it", "team": "web"}))
    status = await pools.reconcile()
    assert (status.phase, status.conditions) == ("Ready", [])

    # The pool has forgotten that difference, so it repairs the same one once the policy has gone.
    await tenant.configure(addTags={})
    await tenant.client.apply(manifest)
    assert {body["tags"]["owner"] for body in (await pools.vms()).values()} == {"platform"}


async def test_a_field_that_someone_changes_back_once_is_written_again(tenant):
    await tenant.apply(subnets=[{"name": "all", "role": "cluster", "natGateway": {"name": "nat"}}])
    gateway = tenant.id("natGateways", "nat")
    await tenant.fault("GET", "/natGateways/nat$", when="hold", skip=2, times=1)
    subnets = [{"name": "all", "role": "cluster", "natGateway": {"name": "nat", "idleTimeoutMinutes": 10}}]
    await tenant.client.apply(tenant.manifest(subnets=subnets), wait=False)
    await tenant.held()  # This is the read that follows the write.
    assert (await tenant.get(gateway))["properties"]["idleTimeoutInMinutes"] == 10

    await tenant.edit(gateway, lambda body: body["properties"].update(idleTimeoutInMinutes=4))
    await tenant.release()

    assert (await tenant.client.wait(tenant.name)).conditions == []
    assert (await tenant.get(gateway))["properties"]["idleTimeoutInMinutes"] == 10
