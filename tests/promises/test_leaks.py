"""Promise 3 where it is hardest to keep: cancellations, creates with no answer, and half-finished removals."""

import pytest
from temporalio import workflow
from temporalio.client import WorkflowFailureError
from temporalio.worker import Worker

from tests.rig.pools import Pools, pool, states
from tests.rig.stack import until
from trueup.starter import RequestFailed
from trueup.temporal.connection import task_queue

pytestmark = pytest.mark.long

IP = "/publicIPAddresses/pip-[^/]*-apiserver$"
LAGGING = {"listingLag": 600, "providerListingLag": 600}


async def test_cancelling_the_loop_pauses_the_cluster_each_time_and_resume_goes_on(tenant):
    await tenant.apply(deletionProtection=True, tags={"team": "a"})
    for _ in range(2):
        await tenant.workflow.cancel()
        status = await tenant.client.wait(tenant.name, "Paused")
        assert [condition.message for condition in status.conditions] == ["paused: its workflow was cancelled"]
        assert tenant.name in [cluster.name for cluster in await tenant.client.list()]
        await tenant.set_tags(tenant.group, {"team": "b"})

        await tenant.client.resume(tenant.name)

        assert (await tenant.client.reconcile(tenant.name)).phase == "Ready"
        assert (await tenant.get(tenant.group))["tags"]["team"] == "a"


async def test_cancelling_a_clusters_own_delete_pauses_it_and_resume_finishes_it(tenant):
    await tenant.apply()
    lock = await tenant.lock(tenant.group)
    await tenant.client.delete(tenant.name, wait=False)
    await tenant.condition("ScopeLocked")

    await tenant.workflow.cancel()

    await tenant.client.wait(tenant.name, "Paused")
    await tenant.remove(lock)
    await tenant.client.resume(tenant.name)
    await tenant.client.wait(tenant.name, "Deleted")
    assert await tenant.cloud() == {}


async def test_cancelling_the_run_that_passed_a_delete_on_does_not_stop_the_delete(stack, tenant):
    await tenant.apply(reconcile={"interval": "1s"})
    lock = await tenant.lock(tenant.group)
    options = {"id": f"delete-{tenant.name}", "task_queue": task_queue(stack.settings)}
    run = await stack.temporal.start_workflow("DeleteCluster", {"name": tenant.name}, **options)
    await tenant.condition("ScopeLocked")

    await run.cancel()  # This is what a parent workflow's cancellation does to its child.

    with pytest.raises(WorkflowFailureError):
        await run.result()
    assert ((await run.describe()).status.name, (await tenant.status()).phase) == ("CANCELED", "Deleting")
    await tenant.remove(lock)
    await tenant.client.wait(tenant.name, "Deleted")
    assert await tenant.cloud() == {}


@workflow.defn(sandboxed=False)
class Parent:
    @workflow.run
    async def run(self, child_id, queue, request):
        await workflow.execute_child_workflow("DeleteCluster", request, id=child_id, task_queue=queue)


@pytest.mark.parametrize("child_is_the_clusters_own", [False, True])
async def test_cancelling_a_parent_workflow_does_not_stop_its_childs_delete(stack, tenant, child_is_the_clusters_own):
    manifest = tenant.manifest(reconcile={"interval": "1s"})
    await tenant.client.apply(manifest)
    lock = await tenant.lock(tenant.group)
    child_id, request = f"delete-{tenant.name}", {"name": tenant.name}
    if child_is_the_clusters_own:
        await tenant.client.forget(tenant.name)
        child_id, request = tenant.workflow.id, {"manifest": manifest, "adopt": True, "requestId": "mine"}

    async def child_was_cancelled():
        history = await stack.temporal.get_workflow_handle(child_id).fetch_history()
        return any(e.HasField("workflow_execution_cancel_requested_event_attributes") for e in history.events)

    async with Worker(stack.temporal, task_queue=tenant.name, workflows=[Parent]):
        arguments = [child_id, task_queue(stack.settings), request]
        parent = await stack.temporal.start_workflow(Parent.run, args=arguments, id=tenant.name, task_queue=tenant.name)
        await tenant.condition("ScopeLocked")
        await parent.cancel()
        await until(child_was_cancelled)
        await tenant.remove(lock)

        await tenant.client.wait(tenant.name, "Deleted")
    assert await tenant.cloud() == {}


async def test_cancelling_a_create_that_cannot_be_rolled_back_pauses_it(stack, tenant):
    manifest = Pools(tenant).manifest(pool(1))
    await tenant.client.apply(manifest)
    await tenant.client.forget(tenant.name)
    await tenant.fault("PATCH", "/virtualMachines/", status=409, code="ScopeLocked")
    options = {"id": tenant.workflow.id, "task_queue": task_queue(stack.settings)}
    await stack.temporal.start_workflow("CreateCluster", {"manifest": manifest, "adopt": True}, **options)
    await tenant.condition("ScopeLocked")

    await tenant.workflow.cancel()

    assert states(await tenant.client.wait(tenant.name, "Paused")) == {1: "Ready"}


async def lose_the_answer_and_deny_the_retry(tenant, path, misses):
    await tenant.configure(readMisses=misses, **LAGGING)
    await tenant.fault("PUT", path, when="after", status=504, code="GatewayTimeout", times=1)
    await tenant.deny(path)


async def test_a_rollback_finds_what_a_create_made_although_its_answer_was_lost_and_reads_deny_it(tenant):
    await tenant.put(tenant.group)
    await lose_the_answer_and_deny_the_retry(tenant, IP, misses=6)

    with pytest.raises(RequestFailed, match="rolled back") as failed:
        await tenant.apply()

    assert (list(await tenant.cloud()), failed.value.status.leftovers) == ([tenant.group], [])


async def test_a_create_that_stays_hidden_is_listed_and_looked_for_until_it_is_accounted_for(tenant):
    def subnets(gateway):
        return [{"name": "all", "role": "cluster", "natGateway": gateway}]

    await tenant.put(tenant.group)
    await tenant.apply(subnets=subnets(False))
    address = tenant.id("publicIPAddresses", "egress")
    await lose_the_answer_and_deny_the_retry(tenant, "/egress$", misses=40)

    with pytest.raises(RequestFailed, match="rolled back") as failed:
        await tenant.apply(subnets=subnets({"publicIPs": [{"name": "egress"}]}))

    (leftover,) = failed.value.status.leftovers
    assert (leftover.id, address in await tenant.cloud()) == (address, True)
    assert "may exist" in leftover.reason

    async def has_shown_up():
        return "showed up" in (await tenant.client.reconcile(tenant.name)).leftovers[0].reason

    await until(has_shown_up)
    await tenant.configure(listingLag=0, providerListingLag=0)
    status = await tenant.client.delete(tenant.name)
    assert (list(await tenant.cloud()), status.leftovers) == ([tenant.group], [])


async def test_a_machines_interface_whose_create_lost_its_answer_is_not_leaked(tenant):
    await tenant.put(tenant.group)
    await lose_the_answer_and_deny_the_retry(tenant, "-nic$", misses=6)

    with pytest.raises(RequestFailed, match="rolled back"):
        await Pools(tenant).apply(pool(1))

    assert list(await tenant.cloud()) == [tenant.group]


async def forget_while_removing_a_pool(tenant):
    pools = Pools(tenant)
    await pools.apply(pool(2, dataDisks=[{"name": "data", "sizeGB": 8}]))
    await tenant.fault("DELETE", f"/{pools.machine(1)}-nic$|/{pools.machine(2)}$", status=409, code="ScopeLocked")
    await tenant.client.apply(pools.manifest(), allow_destroy=True, wait=False)
    await pools.wait_for_status(lambda status: states(status) == {1: "CleaningUp", 2: "Deleting"})
    await tenant.client.forget(tenant.name)
    await tenant.clear_faults()
    await tenant.clear_log()
    return pools


@pytest.mark.parametrize("then", ["delete", "apply", "apply the pool again"])
async def test_adoption_finds_what_is_left_of_a_pool_that_was_being_removed(tenant, then):
    pools = await forget_while_removing_a_pool(tenant)

    status = await tenant.client.apply(pools.manifest(), adopt=True)

    owned = {resource.name for resource in status.resources if resource.ownership == "owned"}
    assert {pools.machine(1) + "-nic", pools.machine(2), pools.machine(2) + "_data"} <= owned
    assert {method for method, _ in await tenant.written()} == {"PATCH"}
    if then == "apply":
        with pytest.raises(RequestFailed, match=r"delete virtualMachine.*--allow-destroy"):
            await pools.apply()
        await tenant.client.apply(pools.manifest(), allow_destroy=True)
        assert await pools.has_exactly(0)
    elif then == "apply the pool again":
        assert states(await pools.apply(pool(1, dataDisks=[{"name": "data", "sizeGB": 8}]))) == {2: "Ready"}
    status = await tenant.client.delete(tenant.name)
    assert (await tenant.cloud(), status.leftovers) == ({}, [])
