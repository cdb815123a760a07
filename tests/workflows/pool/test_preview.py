"""The plan of an apply says what the apply will do to a pool's machines, also when the manifest has not changed."""

import pytest

from tests.rig.pools import OTHER_SIZE, SIZE, Pools, pool, states, undrained

pytestmark = pytest.mark.long

REPORT_ONLY = {"tags": {"team": "a"}, "reconcile": {"interval": "1h", "drift": "report"}}
FROZEN = {"budgets": [{"nodes": 0}]}


@pytest.fixture
def pools(tenant):
    return Pools(tenant)


def fields(change):
    return [(field.path, field.from_, field.to) for field in change.fields]


async def applied_as_planned(pools, manifest):
    """Returns the plan's changes. The simulator's log then holds only what the apply did."""
    preview = await pools.client.plan(manifest)
    await pools.tenant.clear_log()
    await pools.client.apply(manifest, plan=preview)
    return preview.changes


async def start_apply_that_a_quota_holds_at_three_machines(pools, *specs):
    await pools.tenant.configure(quotas={"cores": 6})
    await pools.client.apply(pools.manifest(*specs, onFailure="retry"), wait=False)
    await pools.wait_for_status(lambda status: sum(machine.state == "Ready" for machine in status.machines) == 3)


async def test_going_back_during_a_scale_up_shows_the_machines_that_are_removed(pools):
    await pools.apply(undrained(1), onFailure="retry")
    await start_apply_that_a_quota_holds_at_three_machines(pools, undrained(4))
    manifest = pools.manifest(undrained(1), onFailure="retry")

    (change,) = await applied_as_planned(pools, manifest)

    assert fields(change) == [("replicas", 4, 1)]
    assert change.note.startswith("removes 2 machines,")
    assert [method for method, _ in await pools.vm_writes()] == ["DELETE"] * 2
    assert not (await pools.client.plan(manifest)).changes


async def test_going_back_during_a_roll_shows_the_machine_that_is_replaced_again(tenant, pools):
    await pools.apply(undrained(2), onFailure="retry")
    await tenant.fault("PUT", "/virtualMachines/.*-nodes-4$", status=409, code="ScopeLocked")
    await tenant.client.apply(pools.manifest(undrained(2, vmSize=OTHER_SIZE), onFailure="retry"), wait=False)
    await tenant.condition("ScopeLocked")

    (change,) = await applied_as_planned(pools, pools.manifest(undrained(2), onFailure="retry"))
    await pools.wait_for_status(lambda status: [machine.size for machine in status.machines] == [SIZE] * 2)

    assert fields(change) == [("vmSize", [OTHER_SIZE], [SIZE])]
    assert change.note.startswith("replaces 1 machine,")
    assert await pools.vm_writes() == [("PUT", pools.machine(5)), ("DELETE", pools.machine(3))]


async def test_a_pool_that_only_an_unfinished_apply_added_is_planned_from_the_machines_that_it_has(pools):
    await pools.apply(undrained(1), onFailure="retry")
    await start_apply_that_a_quota_holds_at_three_machines(pools, undrained(1), undrained(4, "extra"))

    (removal,) = (await pools.client.plan(pools.manifest(undrained(1), onFailure="retry"))).changes
    (change,) = await applied_as_planned(pools, pools.manifest(undrained(1), undrained(1, "extra"), onFailure="retry"))

    assert removal.destructive
    assert removal.note.startswith("deletes 2 machines ")
    assert (change.action, fields(change)) == ("update", [("replicas", 4, 1)])
    assert change.note.startswith("removes 1 machine,")
    assert [method for method, _ in await pools.vm_writes()] == ["DELETE"]


async def test_the_plan_after_an_adoption_shows_that_the_adopted_machines_are_replaced(tenant, pools):
    await pools.apply(undrained(1))
    await tenant.client.forget(tenant.name)
    manifest = pools.manifest(undrained(1, vmSize=OTHER_SIZE))
    await tenant.client.apply(manifest, adopt=True)

    (change,) = await applied_as_planned(pools, manifest)

    assert change.note.startswith("replaces every machine,")
    assert await pools.vm_writes() == [("PUT", pools.machine(2)), ("DELETE", pools.machine(1))]
    assert not (await tenant.client.plan(manifest)).changes


async def test_the_plan_of_an_adoption_shows_the_machine_that_the_pool_lacks(tenant, pools):
    await pools.apply(undrained(1))
    await tenant.client.forget(tenant.name)

    changes = (await tenant.client.plan(pools.manifest(undrained(2)), adopt=True)).changes

    assert [(c.action, c.kind) for c in changes if "machine" in c.kind] == [
        ("adopt", "machinePool"),
        ("create", "machine"),
    ]


async def test_a_replacement_that_waits_is_shown_by_the_apply_that_allows_it_and_by_no_later_one(tenant, pools):
    await pools.apply(undrained(1))
    await tenant.client.forget(tenant.name)
    manifest = pools.manifest(undrained(1, vmSize=OTHER_SIZE, disruption=FROZEN))
    await tenant.client.apply(manifest, adopt=True)

    (change,) = await applied_as_planned(pools, manifest)

    assert change.note.startswith("replaces every machine, within its budget")
    assert await applied_as_planned(pools, manifest) == []
    assert not await tenant.writes()
    (change,) = await applied_as_planned(pools, pools.manifest(undrained(1, vmSize=OTHER_SIZE)))
    assert change.note.startswith("replaces every machine,")
    assert await pools.numbers() == [2]


async def test_the_plan_shows_the_repair_of_a_changed_tag_and_of_a_deleted_machine(tenant, pools):
    await pools.apply(pool(2), **REPORT_ONLY)
    await tenant.set_tags(pools.id(1), {"team": "b"})
    await tenant.remove(pools.id(2))
    manifest = pools.manifest(pool(2), **REPORT_ONLY)

    patch, create = await applied_as_planned(pools, manifest)

    assert (patch.action, patch.name, fields(patch)) == ("update", pools.machine(1), [("tags[team]", "b", "a")])
    assert (create.action, create.note) == ("create", "the pool has 1 of its 2 machines")
    assert any(method == "PATCH" and pools.machine(1) in path for method, path in await tenant.written())
    assert await pools.vm_writes() == [("PUT", pools.machine(3))]
    assert states(await tenant.status()) == {1: "Ready", 3: "Ready"}
    assert not (await tenant.client.plan(manifest)).changes


async def test_the_plan_shows_that_a_machine_is_put_back_behind_its_load_balancer(tenant, pools):
    manifest = pools.manifest(pool(1, "cp", role="control-plane"), **REPORT_ONLY)
    await tenant.client.apply(manifest)
    nic = tenant.id("networkInterfaces", f"{pools.machine(1, 'cp')}-nic")

    def configuration(body):
        return body["properties"]["ipConfigurations"][0]["properties"]

    before = configuration(await tenant.get(nic))["loadBalancerBackendAddressPools"]
    await tenant.edit(nic, lambda body: configuration(body).update(loadBalancerBackendAddressPools=[]))

    (change,) = await applied_as_planned(pools, manifest)

    assert (change.action, change.kind) == ("update", "networkInterface")
    assert [field.to for field in change.fields] == before
    assert await tenant.written() == [("PUT", nic)]


async def test_machines_that_a_listing_is_slow_to_show_or_to_drop_leave_the_plan_empty(tenant, pools):
    await tenant.configure(providerListingLag=600)
    for spec in (undrained(2), undrained(1, vmSize=OTHER_SIZE)):
        await pools.apply(spec)

        assert await applied_as_planned(pools, pools.manifest(spec)) == []
        assert not await tenant.writes()
