"""A data disk outlives its machine, and is deleted only with consent."""

from contextlib import suppress

import pytest

from tests.rig.pools import OTHER_SIZE, SIZE, pool, reasons, states, undrained
from trueup.starter import Refused, RequestFailed

pytestmark = pytest.mark.long

DATA = [{"name": "data", "sizeGB": 128}]
AT_ONCE = {"unhealthyAfter": "1ms"}


async def disk_deletes(tenant):
    return [path for method, path in await tenant.written() if method == "DELETE" and "_" in path.rpartition("/")[2]]


def lost_disks(preview):
    return [(change.name, change.destructive) for change in preview.changes if change.kind == "disk"]


@pytest.mark.parametrize("event", ["image", "maintenance", "evict", "stop", "deleted", "requested"])
async def test_a_data_disk_moves_to_the_replacement_however_its_machine_was_lost(tenant, pools, event):
    await pools.apply(undrained(1, dataDisks=DATA, zones=[2, 3], spot=event == "evict", disruption=AT_ONCE))
    (disk,) = await pools.data_disks()

    if event == "image":
        await pools.publish_image("99.0.0")
    elif event == "deleted":
        await tenant.remove(pools.id(1))
    elif event == "requested":
        await tenant.client.replace_machine(tenant.name, pools.machine(1))
    else:
        await pools.inject_event(1, event)
    await pools.reconcile()
    status = await pools.reconcile()

    assert (status.phase, [(m.name, m.zone) for m in status.machines]) == ("Ready", [(pools.machine(2), "2")])
    assert await pools.data_disks() == {disk: 2}
    assert await pools.counts() == {"virtualMachines": 1, "networkInterfaces": 1, "disks": 2}
    assert not await disk_deletes(tenant)


async def test_a_roll_moves_one_disk_at_a_time_and_the_plan_says_that_machines_go_first(tenant, pools):
    await pools.apply(pool(3, dataDisks=DATA))
    disks, before = await pools.data_disks(), await pools.vms()
    manifest = pools.manifest(pool(3, dataDisks=[DATA[0] | {"type": "Premium_LRS"}], vmSize=OTHER_SIZE))
    (change,) = (await tenant.client.plan(manifest)).changes
    await tenant.clear_log()

    await tenant.client.apply(manifest)

    assert await pools.data_disks() == {disk: number + 3 for disk, number in disks.items()}
    assert await pools.fewest_and_most(before) == (2, 3)
    assert "each goes before its replacement, which takes its data disks" in change.note
    assert {body["sku"]["name"] for name, body in (await pools.resources("disks")).items() if "_" in name} == {
        "Premium_LRS"
    }


async def test_a_replacement_that_finds_no_room_is_rolled_back_onto_the_same_disk(tenant, pools):
    await pools.apply(pool(2, dataDisks=DATA))
    disks = await pools.data_disks()
    await tenant.configure(noCapacity=[{"size": OTHER_SIZE}])

    with pytest.raises(RequestFailed, match=r"rolled back.*zone 1, which holds the data disks of") as failed:
        await pools.apply(pool(2, dataDisks=DATA, vmSize=OTHER_SIZE))

    assert [(m.size, m.state) for m in failed.value.status.machines] == [(SIZE, "Ready")] * 2
    now = await pools.data_disks()
    assert now.keys() == disks.keys()
    assert 2 in now.values()  # The second machine was never touched.
    assert None not in now.values()


async def test_a_disk_grows_in_place_and_never_shrinks(tenant, pools):
    await pools.apply(pool(2, dataDisks=DATA), deletionProtection=True)
    disks = await pools.data_disks()
    larger = pools.manifest(pool(2, dataDisks=[DATA[0] | {"sizeGB": 256}]), deletionProtection=True)
    (change,) = (await tenant.client.plan(larger)).changes
    await tenant.clear_log()

    await tenant.client.apply(larger)

    assert (await pools.data_disks(), await pools.vm_writes()) == (disks, [])
    assert (change.note, change.destructive) == ("grows data in place", False)
    sizes = [body["properties"]["diskSizeGB"] for name, body in (await pools.resources("disks")).items() if "_" in name]
    assert sizes == [256, 256]

    await pools.workflow().terminate()  # The machines' tags alone must show that they are up to date.
    await tenant.clear_log()
    assert [machine.reasons for machine in (await pools.reconcile()).machines] == [[], []]
    with pytest.raises(Refused, match="data disk data of pool nodes cannot shrink"):
        await tenant.client.plan(pools.manifest(pool(2, dataDisks=DATA), deletionProtection=True))
    assert not await tenant.writes()


async def test_a_disk_grows_past_4_tib_between_two_machines_since_azure_cannot_do_that_while_attached(pools):
    await pools.apply(pool(1, dataDisks=DATA))
    (disk,) = await pools.data_disks()

    await pools.apply(pool(1, dataDisks=[DATA[0] | {"sizeGB": 8192}]))

    assert await pools.data_disks() == {disk: 2}
    assert (await pools.resources("disks"))[pools.machine(1) + "_data"]["properties"]["diskSizeGB"] == 8192


@pytest.mark.parametrize(
    ("change", "lost"),
    [
        ({"replicas": 0}, [1, 2]),
        ({"replicas": 1}, [2]),
        ({"dataDisks": []}, [1, 2]),
        ({"zones": [2, 3]}, [1]),
        (None, [1, 2]),
    ],
    ids=["to-zero", "scaled-down", "disk-removed", "zone-left", "pool-removed"],
)
async def test_whatever_would_delete_a_data_disk_is_named_in_the_plan_and_needs_consent(tenant, pools, change, lost):
    await pools.apply(pool(2, dataDisks=DATA))
    disks = await pools.data_disks()
    manifest = pools.manifest(*([] if change is None else [pool(2, dataDisks=DATA) | change]))
    await tenant.clear_log()

    preview = await tenant.client.plan(manifest)
    assert lost_disks(preview) == [(pools.machine(number) + "_data", True) for number in lost]
    with pytest.raises(RequestFailed, match=f"delete disk {pools.machine(lost[0])}_data .*--allow-destroy"):
        await tenant.client.apply(manifest)
    assert not await tenant.writes()

    status = await tenant.client.apply(manifest, plan=preview)

    assert (status.phase, status.conditions) == ("Ready", [])
    assert [disks[disk] for disk in disks.keys() - await pools.data_disks() if disks[disk] not in lost] == []
    assert len(await disk_deletes(tenant)) == len(lost)
    assert not (await tenant.client.plan(manifest)).changes


async def test_consent_that_a_budget_defers_is_not_asked_for_again_and_ends_when_the_pool_grows_back(tenant, pools):
    frozen = {"budgets": [{"nodes": 0}]}
    await pools.apply(pool(2, dataDisks=DATA))
    disks = await pools.data_disks()
    smaller = pools.manifest(pool(1, dataDisks=DATA, disruption=frozen))
    await tenant.client.apply(smaller, allow_destroy=True)
    await tenant.client.apply(smaller)

    await pools.apply(pool(2, dataDisks=DATA, vmSize=OTHER_SIZE))

    assert (await pools.data_disks()).keys() == disks.keys()


async def test_a_scratch_disk_goes_with_its_machine_which_is_replaced_before_it_is_deleted(tenant, pools):
    scratch = [DATA[0] | {"scratch": True}]
    await pools.apply(pool(1, dataDisks=DATA))
    (disk,) = await pools.data_disks()
    with pytest.raises(RequestFailed, match="it becomes scratch"):
        await pools.apply(pool(1, dataDisks=scratch))
    await tenant.client.apply(pools.manifest(pool(1, dataDisks=scratch)), allow_destroy=True)
    assert await pools.data_disks() == {disk: 1}
    await tenant.clear_log()

    await pools.apply(pool(1, dataDisks=scratch, vmSize=OTHER_SIZE))

    assert await pools.vm_writes() == [("PUT", pools.machine(2)), ("DELETE", pools.machine(1))]
    assert disk not in await pools.data_disks()
    await pools.apply(pool(0, dataDisks=scratch, vmSize=OTHER_SIZE))
    assert await pools.has_exactly(0)


async def test_a_scale_up_that_is_rolled_back_takes_only_the_disks_that_it_made(tenant, pools):
    await pools.apply(pool(1, dataDisks=DATA))
    disks = await pools.data_disks()
    await tenant.configure(quotas={"cores": 4})
    await tenant.hide_quotas()

    with pytest.raises(RequestFailed, match="rolled back"):
        await pools.apply(pool(3, dataDisks=DATA))

    assert (await pools.data_disks(), await pools.numbers()) == (disks, [1])


async def test_a_disk_whose_machine_and_state_are_both_lost_is_found_by_its_tags_and_used_again(tenant, pools):
    manifest = pools.manifest(pool(1, dataDisks=DATA, zones=[3]))
    await tenant.client.apply(manifest)
    (disk,) = await pools.data_disks()
    await tenant.client.forget(tenant.name)
    await tenant.remove(pools.id(1))

    status = await tenant.client.apply(manifest, adopt=True)

    assert (states(status), reasons(status), await pools.data_disks()) == ({2: "Ready"}, [], {disk: 2})
    await tenant.client.delete(tenant.name)
    assert await tenant.cloud() == {}


@pytest.mark.parametrize("how", ["a lagging listing", "adoption", "an unfinished apply"])
async def test_a_manifest_alone_never_makes_a_disk_scratch(tenant, pools, how):
    scratch = [DATA[0] | {"scratch": True}]
    if how == "an unfinished apply":
        await pools.apply(pool(1, dataDisks=scratch))
        await tenant.configure(quotas={"cores": 2})
        await tenant.client.apply(pools.manifest(pool(2, dataDisks=DATA), onFailure="retry"), wait=False)
        await tenant.condition("LaunchFailed")
        await tenant.configure(quotas={})
    else:
        await tenant.configure(providerListingLag=600 if how == "a lagging listing" else 0)
        await pools.apply(pool(1, dataDisks=DATA))
    if how == "adoption":
        await tenant.client.forget(tenant.name)
    (disk,) = [disk for disk, number in (await pools.data_disks()).items() if number == 1]

    for _ in range(2):  # An adopted machine is replaced only by the second apply.
        with suppress(RequestFailed):
            await tenant.client.apply(pools.manifest(pool(1, dataDisks=scratch, vmSize=OTHER_SIZE)), adopt=True)

    assert disk in await pools.data_disks()


async def test_a_disk_that_a_rollback_leaves_in_service_is_kept_like_any_other(tenant, pools):
    fields = {"dataDisks": DATA, "disruption": AT_ONCE}
    await pools.apply(pool(1, **fields))
    await tenant.remove(pools.id(1))
    await tenant.remove(pools.id(1).replace("virtualMachines", "disks") + "_data")
    await tenant.configure(quotas={"cores": 0})
    with pytest.raises(RequestFailed, match="quota"):
        await pools.reconcile()
    await tenant.configure(quotas={"cores": 2})
    with pytest.raises(RequestFailed, match="rolled back"):
        await pools.apply(pool(2, **fields))
    ((disk, number),) = (await pools.data_disks()).items()

    await pools.inject_event(number, "stop")
    await pools.reconcile()
    await pools.reconcile()

    assert await pools.data_disks() == {disk: (await pools.numbers())[0]}
    assert await pools.numbers() != [number]
