"""State that is older than the cloud, after a reset or a restored backup, holds until the next apply."""

import shutil
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from tests.rig.outscale import own_account
from tests.rig.pools import OTHER_SIZE, Pools, pool, reasons, states
from tests.rig.resets import reset_point
from tests.rig.stack import PATIENCE, child, until
from tests.rig.tenant import own_tenant
from trueup import worker
from trueup.local.temporal import find_cli, free_port, is_serving, server_command
from trueup.starter import Client, RequestFailed
from trueup.temporal.connection import connect

pytestmark = pytest.mark.long

OFTEN = {"interval": "500ms"}
DATA = [{"name": "data", "sizeGB": 8}]


@pytest.fixture
def pools(tenant):
    return Pools(tenant)


def reset_point_of(tenant, suffix="", **where):
    return reset_point(tenant.stack.temporal, f"cluster/{tenant.name}{suffix}", **where)


async def assert_holds(tenant):
    async def holds():
        assert not await tenant.writes()
        return "StateOutdated" in reasons(await tenant.status())

    await until(holds)
    with pytest.raises(RequestFailed, match="Nothing is written until you apply"):
        await tenant.client.reconcile(tenant.name)
    assert not await tenant.writes()


@pytest.mark.parametrize("first", [False, True], ids=["to-its-last-task", "to-its-first-task"])
async def test_a_pool_that_is_reset_to_before_a_scale_up_deletes_nothing_and_holds_until_an_apply(tenant, pools, first):
    await pools.apply(pool(2), reconcile=OFTEN)
    earlier = await reset_point_of(tenant, "/pool/nodes", first=first)
    await pools.apply(pool(5))
    await tenant.clear_log()

    await earlier.go_back()

    await assert_holds(tenant)
    status = await pools.apply(pool(5))
    assert (status.phase, len(status.machines), await pools.vm_writes()) == ("Ready", 5, [])


@pytest.mark.parametrize("first", [False, True], ids=["to-its-last-task", "to-its-first-task"])
async def test_a_pool_that_is_reset_to_before_a_scale_down_launches_nothing(tenant, pools, first):
    await pools.apply(pool(3), reconcile=OFTEN)
    earlier = await reset_point_of(tenant, "/pool/nodes", first=first)
    await pools.apply(pool(1))
    await tenant.clear_log()

    await earlier.go_back()

    await assert_holds(tenant)
    assert len((await pools.apply(pool(1))).machines) == 1
    assert not await tenant.writes()


@pytest.mark.parametrize("change", ["a port closed", "a subnet changed", "a resource removed"])
async def test_a_cluster_that_is_reset_does_not_undo_a_later_change(tenant, change):
    subnets = [{"role": "control-plane"}, {"name": "nodes", "role": "node"}]
    before = {"sshSources": ["*"], "subnets": subnets}
    node = {"serviceEndpoints": [{"service": "Microsoft.Storage"}]} if "subnet" in change else {"routeTable": False}
    after = before | (
        {"sshSources": ["10.1.0.0/16"]} if "port" in change else {"subnets": [subnets[0], subnets[1] | node]}
    )
    await tenant.apply(**before, reconcile=OFTEN)
    earlier = await reset_point_of(tenant)
    await tenant.client.apply(tenant.manifest(**after), allow_destroy=True)
    await tenant.clear_log()

    await earlier.go_back()

    await assert_holds(tenant)
    assert (await tenant.apply(**after)).conditions == []
    assert not (await tenant.client.plan(tenant.manifest(**after))).changes


async def test_an_outscale_cluster_that_is_reset_does_not_undo_a_later_change(stack):
    async with own_account(stack) as account:
        await account.apply(tags={"team": "old"}, reconcile=OFTEN)
        earlier = await reset_point(stack.temporal, f"cluster/{account.name}")
        await account.apply(tags={"team": "new"})
        await account.clear_log()

        await earlier.go_back()

        with pytest.raises(RequestFailed, match="Nothing is written until you apply"):
            await account.client.reconcile(account.name)
        assert not await account.writes()


async def test_a_change_that_is_replayed_by_a_reset_does_not_overwrite_a_later_one(tenant):
    await tenant.apply()
    await tenant.fault("PUT", "/networkSecurityGroups/", when="stall", times=1)
    await tenant.client.apply(tenant.manifest(sshSources=["*"]), wait=False)
    await tenant.held()
    earlier = await reset_point_of(tenant)
    await tenant.release()
    await tenant.apply(sshSources=["10.1.0.0/16"])
    await tenant.clear_log()

    await earlier.go_back()

    await tenant.condition("StateOutdated")
    assert not await tenant.writes()


async def test_a_cluster_that_is_reset_can_be_deleted(tenant, pools):
    await tenant.put(tenant.group)
    await pools.apply(pool(1))
    earlier = await reset_point_of(tenant)
    for replicas in (2, 3):
        await pools.apply(pool(replicas), pool(1, "later"))
        await pools.reconcile()

    await earlier.go_back()

    status = await tenant.client.delete(tenant.name)
    assert (status.phase, list(await tenant.cloud())) == ("Deleted", [tenant.group])


async def test_the_apply_that_ends_a_hold_is_never_rolled_back_to_the_outdated_manifest(tenant, pools):
    await pools.apply(pool(1))
    earlier = await reset_point_of(tenant)
    await pools.apply(pool(3))
    await earlier.go_back()
    await tenant.configure(noCapacity=[{"size": OTHER_SIZE}])
    manifest = pools.manifest(pool(3, vmSize=OTHER_SIZE))
    (change,) = (await tenant.client.plan(manifest)).changes
    assert "has 3 machines" in change.note

    await tenant.client.apply(manifest, wait=False)

    await tenant.condition("ReplacementFailed")
    assert states(await pools.apply(pool(3))) == {1: "Ready", 2: "Ready", 3: "Ready"}


async def test_a_removed_pool_that_is_reset_builds_nothing_and_ends(tenant, pools):
    await pools.apply(pool(2))
    earlier = await reset_point_of(tenant, "/pool/nodes", first=True)
    await tenant.client.apply(pools.manifest(), allow_destroy=True)
    await tenant.clear_log()

    await earlier.go_back()

    await pools.workflow().result()
    assert not await tenant.writes()


async def test_a_cluster_that_is_reset_to_before_a_scale_up_learns_that_from_its_pool(tenant, pools):
    await pools.apply(pool(2), reconcile=OFTEN)
    earlier = await reset_point_of(tenant)
    await pools.apply(pool(5))
    await tenant.clear_log()

    await earlier.go_back()

    await assert_holds(tenant)


async def held_in_a_launch(tenant, manifest, **where):
    """Return the point at which a workflow stood while this manifest's machine was being created."""
    await tenant.fault("PUT", "/virtualMachines/", when="hold", times=1)
    await tenant.client.apply(manifest, wait=False)
    await tenant.held()
    point = await reset_point_of(tenant, **where)
    await tenant.release()
    await tenant.client.wait(tenant.name, "Ready")
    return point


@pytest.mark.parametrize("first", [False, True], ids=["while-it-waits-for-its-pool", "to-its-first-task"])
async def test_a_create_that_is_reset_finishes_again_with_no_write(tenant, pools, first):
    earlier = await held_in_a_launch(tenant, pools.manifest(pool(1), reconcile=OFTEN), first=first)
    await tenant.clear_log()

    await earlier.go_back()

    assert states(await tenant.client.wait(tenant.name, "Ready")) == {1: "Ready"}
    assert not await tenant.writes()


async def test_a_pool_that_is_reset_to_a_launch_keeps_the_disk_that_has_served_since(tenant, pools):
    manifest = pools.manifest(pool(1, dataDisks=DATA, disruption={"readyTimeout": "3s", "backOff": "1ms"}))
    earlier = await held_in_a_launch(tenant, manifest, suffix="/pool/nodes")
    (disk,) = await pools.data_disks()
    await pools.inject_event(1, "stop")

    await earlier.go_back()

    await pools.wait_for_status(lambda status: states(status) == {2: "Ready"})
    assert await pools.data_disks() == {disk: 2}


async def test_an_apply_that_begins_while_a_pool_checks_its_order_causes_no_hold(tenant, pools):
    await pools.apply(pool(1))
    await tenant.fault("GET", "resourceGroups/[^/]*$", when="hold", times=1)
    await tenant.client.replace_machine(tenant.name, pools.machine(1), wait=False)
    await tenant.held()
    await tenant.fault("PATCH", "/loadBalancers/", status=409, code="ScopeLocked")
    await tenant.client.apply(pools.manifest(pool(1), tags={"a": "b"}), wait=False)
    await tenant.condition("ScopeLocked")

    await tenant.release()

    await pools.wait_for_status(lambda status: states(status) == {2: "Ready"})
    await tenant.clear_faults()
    assert (await tenant.client.wait(tenant.name, "Ready")).conditions == []


@asynccontextmanager
async def temporal_on(stack, directory):
    """Give a stack with a worker, and a Temporal server whose database is in this directory."""
    if not (cli := find_cli()):
        pytest.skip("needs the Temporal CLI as a program: set TRUEUP_TEMPORAL_CLI")
    directory.mkdir(exist_ok=True)
    port = free_port()
    settings = stack.settings | {"TEMPORAL_ADDRESS": f"127.0.0.1:{port}"}
    env = stack.environment(TEMPORAL_VERSION_CHECK_DISABLED="1", TEMPORAL_ADDRESS=None)
    async with child(*server_command(cli, directory / "temporal.db", port, None), env=env):
        await until(lambda: is_serving(settings["TEMPORAL_ADDRESS"]))
        async with worker.running(settings):
            client = await Client.connect(settings, patience=PATIENCE)
            yield replace(stack, settings=settings, client=client, temporal=await connect(settings))


async def test_a_restored_backup_undoes_neither_a_scale_up_nor_a_delete(stack, tmp_path):
    async with own_tenant(stack) as scaled, own_tenant(stack) as deleted:

        def use(own):
            scaled.client = deleted.client = own.client
            return Pools(scaled)

        await deleted.put(deleted.group)
        async with temporal_on(stack, tmp_path / "live") as own:
            await use(own).apply(pool(2, dataDisks=DATA), reconcile=OFTEN)
            await deleted.apply(reconcile=OFTEN)
        shutil.copytree(tmp_path / "live", tmp_path / "backup")
        async with temporal_on(stack, tmp_path / "live") as own:
            await use(own).apply(pool(5, dataDisks=DATA))
            await own.client.delete(deleted.name)
        await scaled.clear_log()
        await deleted.clear_log()

        async with temporal_on(stack, tmp_path / "backup") as own:
            pools = use(own)
            await assert_holds(scaled)
            await assert_holds(deleted)

            status = await pools.apply(pool(5, dataDisks=DATA))
            assert (len(status.machines), reasons(status), await pools.vm_writes()) == (5, [], [])
