"""A pool within its cluster's life: create, change, pause, forget, adopt and delete."""

import asyncio

import pytest
from temporalio.client import WorkflowExecutionStatus

from tests.rig.pools import BARE, OTHER_SIZE, SIZE, pool, reasons, states
from tests.rig.stack import until
from trueup.starter import Refused, RequestFailed

ALL_AT_ONCE = {"budgets": [{"nodes": "100%"}]}


def backend_pools(nic):
    found = nic["properties"]["ipConfigurations"][0]["properties"].get("loadBalancerBackendAddressPools", [])
    return [each["id"].rpartition("/")[2] for each in found]


async def has_ended(workflow):
    return (await workflow.describe()).status == WorkflowExecutionStatus.COMPLETED


async def test_pools_are_created_spread_and_tagged_then_stay_quiet_and_go_first_at_delete(tenant, pools):
    identity = await tenant.their_identity("kubelet")
    control = pool(1, "cp", role="control-plane", dataDisks=[{"name": "etcd", "sizeGB": 64}], identity=identity)
    manifest = tenant.manifest(machinePools=[control, pool(3, osDisk={"sizeGB": 80})], tags={"team": "platform"})
    preview = await tenant.client.plan(manifest)
    assert [(c.action, c.name) for c in preview.changes if c.kind == "machinePool"] == [
        ("create", "cp"),
        ("create", "nodes"),
    ]

    status = await tenant.client.apply(manifest)

    assert status.phase == "Ready"
    assert [(m.pool, m.zone, m.state, m.reasons) for m in status.machines] == [
        (name, zone, "Ready", []) for name, zone in (("cp", "1"), ("nodes", "1"), ("nodes", "2"), ("nodes", "3"))
    ]
    assert await pools.counts() == {"virtualMachines": 4, "networkInterfaces": 4, "disks": 5}
    vms, nics, disks = [await pools.resources(kind) for kind in ("virtualMachines", "networkInterfaces", "disks")]
    for body in [*vms.values(), *nics.values(), *disks.values()]:
        assert body["tags"].items() >= {"team": "platform", "trueup-cluster": tenant.name}.items()
    assert backend_pools(nics[pools.machine(1, "cp") + "-nic"]) == [f"{tenant.name}-public-lb-backendPool"]
    assert backend_pools(nics[pools.machine(1) + "-nic"]) == []
    assert [m.address.startswith("10.0." if m.pool == "cp" else "10.1.") for m in status.machines] == [True] * 4
    assert disks[pools.machine(1) + "-osdisk"]["properties"]["diskSizeGB"] == 80
    assert disks[pools.machine(1, "cp") + "_etcd"]["managedBy"] == pools.id(1, "cp")
    assert list(map(str.lower, vms[pools.machine(1, "cp")]["identity"]["userAssignedIdentities"])) == [identity.lower()]
    assert [cluster.name for cluster in await tenant.client.list() if tenant.name in cluster.name] == [tenant.name]
    for part in ("-nic", "-osdisk"):  # The answer to its write shows each of these, so only the proof reads it.
        calls = [call["method"] for call in await tenant.requests() if pools.machine(1) + part in call["path"]]
        assert calls == ["GET", "PUT" if part == "-nic" else "PATCH"]

    await tenant.clear_log()
    await pools.reconcile()
    assert not (await tenant.client.plan(manifest)).changes
    assert not await tenant.writes()
    assert not [call for call in await tenant.requests() if f"{tenant.name}-nodes-" in call["path"]]

    doomed = (await tenant.client.plan(tenant.name, delete=True)).changes
    assert sum(change.kind == "virtualMachine" for change in doomed) == 4
    status = await tenant.client.delete(tenant.name)
    assert (status.machines, status.leftovers, set(await tenant.cloud())) == (
        [],
        [],
        {tenant.group_id("ids"), identity},
    )
    assert (await tenant.written())[-1] == ("DELETE", tenant.group)
    await until(lambda: has_ended(pools.workflow()))


async def test_a_region_without_zones_gets_an_availability_set_that_goes_with_its_pool(tenant, pools):
    with pytest.raises(RequestFailed, match="names zone 1, and the region has none"):
        await pools.apply(pool(zones=[1]), location="westus")
    assert not await tenant.writes()

    await pools.apply(pool(2), location="westus")
    (shared,) = (await pools.resources("availabilitySets")).values()
    assert len(shared["properties"]["virtualMachines"]) == 2

    with pytest.raises(RequestFailed, match=r"delete machinePool nodes.*--allow-destroy"):
        await pools.apply(location="westus")
    assert await pools.numbers() == [1, 2]
    status = await tenant.client.apply(pools.manifest(location="westus"), allow_destroy=True)
    assert status.machines == []
    assert await pools.has_exactly(0)


async def test_a_change_goes_network_additions_then_pools_then_network_removals(tenant, pools):
    def subnets(name, octet):
        return [*BARE["subnets"], BARE["subnets"][0] | {"name": name, "role": "node", "cidrs": [f"10.{octet}.0.0/24"]}]

    await pools.apply(pool(1, subnet="old"), subnets=subnets("old", 1))
    with pytest.raises(RequestFailed, match="subnet old must be deleted first, and pool nodes stands on it"):
        await tenant.client.apply(pools.manifest(pool(1, subnet="new"), subnets=subnets("new", 1)), allow_destroy=True)
    await tenant.clear_log()

    await tenant.client.apply(pools.manifest(pool(1, subnet="new"), subnets=subnets("new", 2)), allow_destroy=True)

    order = [(method, path.rpartition("/")[2].removeprefix(tenant.name)) for method, path in await tenant.written()]
    assert sorted(order[:2]) == [("PATCH", ""), ("PUT", "new")]  # The group's tag records the revision.
    assert order[2:] == [
        ("PUT", "-nodes-2-nic"),
        ("PUT", "-nodes-2"),
        ("PATCH", "-nodes-2-osdisk"),
        ("DELETE", "-nodes-1"),
        ("DELETE", "-nodes-1-nic"),
        ("DELETE", "old"),
    ]


async def test_tags_and_load_balancer_pools_are_kept_true_in_place_and_others_stay(tenant, pools):
    control = pool(1, role="control-plane")
    await pools.apply(control, tags={"old": "1"})
    nic = tenant.id("networkInterfaces", pools.machine(1) + "-nic")
    balancer = tenant.id("loadBalancers", f"{tenant.name}-public-lb")
    await tenant.edit(balancer, lambda body: body["properties"]["backendAddressPools"].append({"name": "theirs"}))
    theirs = {"loadBalancerBackendAddressPools": [{"id": f"{balancer}/backendAddressPools/theirs"}]}
    await tenant.edit(nic, lambda body: body["properties"]["ipConfigurations"][0]["properties"].update(theirs))
    await tenant.set_tags(pools.id(1), {"theirs": "x"}, "Replace")

    await pools.apply(control, tags={"new": "2"})

    assert sorted(backend_pools(await tenant.get(nic))) == [f"{tenant.name}-public-lb-backendPool", "theirs"]
    tags = {name: value for name, value in (await tenant.get(pools.id(1)))["tags"].items() if "trueup" not in name}
    assert tags == {"theirs": "x", "new": "2"}
    assert (await tenant.get(nic))["tags"].keys() & {"old", "new"} == {"new"}
    assert await pools.numbers() == [1]


async def test_a_machine_that_fails_on_quota_rolls_the_create_back_and_leaves_no_interface_or_disk(tenant, pools):
    await tenant.put(tenant.group)  # not ours, so nothing can go with it unnoticed
    await tenant.configure(quotas={"cores": 2})
    await tenant.hide_quotas()

    with pytest.raises(RequestFailed, match=r"rolled back.*quota"):
        await pools.apply(pool(2, dataDisks=[{"name": "data", "sizeGB": 8}]))

    assert "NicReservedForAnotherVm" in [call["code"] for call in await tenant.writes()]
    assert list(await tenant.cloud()) == [tenant.group]


async def test_no_capacity_tries_the_next_size_and_then_the_next_zone(tenant, pools):
    await tenant.configure(noCapacity=[{"zone": "1"}, {"size": SIZE, "zone": "2", "when": "request"}])

    status = await pools.apply(pool(2, vmSize=[SIZE, OTHER_SIZE]))

    assert sorted((m.zone, m.size) for m in status.machines) == [("2", OTHER_SIZE), ("3", SIZE)]
    assert await pools.has_exactly(2)


async def test_a_change_whose_replacement_fails_is_rolled_back_and_the_old_machine_stays(tenant, pools):
    await pools.apply(pool(1, zones=[1]))
    await tenant.configure(noCapacity=[{"size": OTHER_SIZE}])

    with pytest.raises(RequestFailed, match=f"rolled back.*no zone has room for {OTHER_SIZE}") as failed:
        await pools.apply(pool(1, zones=[1], vmSize=OTHER_SIZE), pool(1, "more"))

    assert (failed.value.status.phase, reasons(failed.value.status)) == ("Ready", ["ChangeFailed"])
    assert list(await pools.vms()) == [pools.machine(1)]
    assert await pools.has_exactly(1)


async def test_work_that_succeeds_at_its_second_try_is_not_reported_as_left_undone(tenant, pools):
    await pools.apply(pool(1), tags={"team": "a"})
    await tenant.set_tags(pools.id(1), {"team": "b"})
    await tenant.fault("PATCH", "/virtualMachines/", status=409, code="ScopeLocked")
    with pytest.raises(RequestFailed, match="ScopeLocked"):
        await pools.reconcile()
    await tenant.clear_faults()

    assert (await pools.reconcile()).conditions == []

    assert (await tenant.get(pools.id(1)))["tags"]["team"] == "a"


async def test_a_pool_that_an_overtaken_apply_added_keeps_its_inventory_until_it_is_removed(tenant, pools):
    await pools.apply(pool(1))
    await tenant.fault("PUT", "/virtualMachines/.*-more-", status=409, code="ScopeLocked")
    await tenant.client.apply(pools.manifest(pool(1), pool(1, "more")), wait=False)
    await tenant.condition("ScopeLocked")
    more = pools.workflow("more")
    await tenant.fault("PATCH", "", when="hold", times=1)
    overtaking = asyncio.create_task(tenant.client.apply(pools.manifest(pool(1), tags={"a": "b"}), allow_destroy=True))
    await tenant.held()

    async def has_stopped_launching():
        return await has_ended(more) or not (await more.query("status")).get("conditions")

    await until(has_stopped_launching)

    assert not await has_ended(more)
    await tenant.release()
    await overtaking
    assert await pools.has_exactly(1)


async def test_a_pause_waits_for_the_pool_whose_slow_work_delays_no_repair(tenant, pools):
    await pools.apply(pool(1), tags={"team": "a"})
    await tenant.fault("PUT", "/virtualMachines/", when="stall", times=1)
    await tenant.client.replace_machine(tenant.name, pools.machine(1), wait=False)
    await tenant.held()
    vnet = tenant.id("virtualNetworks", f"{tenant.name}-vnet")
    await tenant.set_tags(vnet, {"team": "b"})
    await pools.reconcile()
    assert (await tenant.get(vnet))["tags"]["team"] == "a"

    pausing = asyncio.create_task(tenant.client.pause(tenant.name))
    await tenant.condition("Paused")
    assert (await tenant.status()).phase != "Paused"
    await tenant.release()
    assert (await pausing).phase == "Paused"

    await tenant.clear_log()
    assert states(await pools.reconcile()) == {1: "Ready", 2: "Starting"}
    with pytest.raises(Refused, match="paused"):
        await tenant.client.replace_machine(tenant.name, pools.machine(1))
    assert not await tenant.writes()
    await tenant.client.resume(tenant.name)
    await pools.wait_for_status(lambda status: states(status) == {2: "Ready"})


async def test_reconcile_waits_for_a_repair_that_the_pool_has_already_begun(tenant, pools):
    await pools.apply(pool(1))
    await tenant.remove(pools.id(1))
    await tenant.fault("PUT", "/virtualMachines/", when="stall", times=1)
    first = asyncio.create_task(pools.reconcile())
    await tenant.held()
    await tenant.set_tags(vnet := tenant.id("virtualNetworks", f"{tenant.name}-vnet"), {"trueup-cluster": "other"})
    second = asyncio.create_task(pools.reconcile())

    async def network_repaired():
        return any(event.reason == "Repaired" for event in await tenant.client.events(tenant.name))

    await until(network_repaired)
    assert (await tenant.get(vnet))["tags"]["trueup-cluster"] == tenant.name
    await tenant.release()
    assert states(await first) == states(await second) == {2: "Ready"}


async def test_a_delete_interrupts_a_launch(tenant, pools):
    await tenant.fault("PUT", "/virtualMachines/", when="stall", times=1)
    await tenant.client.apply(pools.manifest(pool(1)), wait=False)
    await tenant.held()

    await tenant.client.delete(tenant.name, wait=False)
    await pools.wait_for_status(lambda status: states(status) == {1: "CleaningUp"})
    await tenant.release()

    await tenant.client.wait(tenant.name, "Deleted")
    assert await tenant.cloud() == {}


async def test_forgotten_machines_are_adopted_as_they_are_and_rolled_only_by_the_next_apply(tenant, pools):
    await pools.apply(pool(2))
    await tenant.clear_log()
    await tenant.client.forget(tenant.name)
    await until(lambda: has_ended(pools.workflow()))
    assert not await tenant.writes()
    manifest = pools.manifest(pool(2, vmSize=OTHER_SIZE, disruption=ALL_AT_ONCE))
    (change,) = [c for c in (await tenant.client.plan(manifest, adopt=True)).changes if c.kind == "machinePool"]
    assert (change.action, change.note) == ("adopt", "takes over 2 machines as they are")

    status = await tenant.client.apply(manifest, adopt=True)

    assert [machine.reasons for machine in status.machines] == [["Drifted"]] * 2
    assert {method for method, _ in await tenant.written()} == {"PATCH"}
    assert len({body["tags"]["trueup-uid"] for body in (await tenant.cloud()).values() if "tags" in body}) == 1
    await tenant.client.apply(manifest)
    assert await pools.numbers() == [3, 4]
    assert await pools.has_exactly(2)


async def test_a_pool_whose_workflow_is_lost_finds_its_machines_and_one_whose_cluster_is_lost_stops(tenant, pools):
    await tenant.put(tenant.group)
    manifest = pools.manifest(pool(2, dataDisks=[{"name": "data", "sizeGB": 8}]), reconcile={"interval": "500ms"})
    await tenant.client.apply(manifest)
    await tenant.clear_log()

    await pools.workflow().terminate()
    assert states(await pools.reconcile()) == {1: "Ready", 2: "Ready"}
    assert not await tenant.writes()

    await tenant.lose_state()
    await until(lambda: has_ended(pools.workflow()))
    await tenant.client.delete(manifest, adopt=True)
    assert list(await tenant.cloud()) == [tenant.group]


async def test_machines_that_are_not_ours_are_never_written(tenant, pools):
    await pools.apply(pool(1))
    subnet = tenant.id("virtualNetworks", f"{tenant.name}-vnet/subnets/all")
    namesake = await tenant.their_nic(subnet, pools.machine(2) + "-nic", tenant.name)
    await tenant.set_tags(pools.id(1), {"trueup-uid": "another"})
    await tenant.clear_log()

    status = await pools.apply(pool(2))
    assert (states(status), reasons(status)) == ({1: "Lost", 3: "Ready"}, ["OwnershipLost"])
    await tenant.client.apply(pools.manifest(), allow_destroy=True)

    assert [path for _, path in await tenant.written() if pools.machine(3) not in path] == [tenant.group]
    assert await pools.numbers() == [1]
    assert namesake in await tenant.cloud()


async def test_a_listing_that_lags_makes_no_machine_twice(tenant, pools):
    await tenant.configure(providerListingLag=60, readMisses=1, pageSize=2)

    await pools.apply(pool(2))
    status = await pools.reconcile()

    assert states(status) == {1: "Ready", 2: "Ready"}
    assert sorted(await pools.vm_writes()) == [("PUT", pools.machine(1)), ("PUT", pools.machine(2))]


async def test_one_wrong_not_found_replaces_no_machine(tenant, pools):
    await tenant.configure(providerListingLag=60)
    await pools.apply(pool(1))
    await tenant.clear_log()
    await tenant.fault("GET", f"/{pools.machine(1)}$", status=404, code="ResourceNotFound", times=1)

    assert states(await pools.reconcile()) == {1: "Ready"}

    assert [call["path"] for call in await tenant.requests() if call["status"] == 404] == [pools.id(1)]
    assert not await tenant.writes()


async def test_a_pool_of_an_unfinished_apply_is_not_removed_without_consent(tenant, pools):
    await tenant.configure(quotas={"cores": 2})
    await tenant.client.apply(pools.manifest(pool(2), onFailure="retry"), wait=False)
    await pools.wait_for_status(lambda status: "Ready" in states(status).values())

    with pytest.raises(RequestFailed, match=r"delete machinePool nodes.*--allow-destroy"):
        await pools.apply()

    assert len(await pools.vms()) == 1
    await tenant.client.apply(pools.manifest(), allow_destroy=True)
    assert await pools.has_exactly(0)
