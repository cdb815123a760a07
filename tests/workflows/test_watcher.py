"""The watcher finds drift for clusters and pools at rest, and losing it costs only time."""

import asyncio
import os
import signal
import sqlite3
from collections import Counter
from contextlib import AsyncExitStack, closing, contextmanager
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError

from tests.rig.operations import with_own_queue
from tests.rig.pools import BARE, Pools, undrained
from tests.rig.resets import reset_point
from tests.rig.stack import PATIENCE, until, worker_process
from tests.rig.tenant import own_tenant
from tests.rig.watching import events_since, repaired_on_wake_up, story, watch_status, watched
from trueup import worker
from trueup.activities.watcher.checkpoint import Checkpoint
from trueup.local.temporal import embedded
from trueup.model.contracts import DELETE_CLUSTER, PLAN_CLUSTER, RECONCILE_CLUSTER, TASK_QUEUE
from trueup.model.rounds import next_check, next_round_of_watcher
from trueup.model.watch import WAKE_SIGNAL, WATCH_MEMO, WatchStatus, watcher_id
from trueup.temporal.watcher import backlog_age, newest_runs, watchable_runs

INTERVAL = {"interval": "1s"}
DEFAULT_PRIORITY = 3  # This is Temporal's. A higher number waits longer.
# A listing of these security groups takes fewer requests than reading each once in an interval.
MANY_SUBNETS = [{"name": "control-plane", "role": "control-plane", "cidrs": ["10.0.0.0/24"]}] + [
    {"name": f"s{n}", "role": "node", "cidrs": [f"10.0.{n}.0/24"], "securityGroup": {"name": f"nsg{n}"}}
    for n in range(1, 7)
]
LISTING = "/providers/Microsoft.Network/networkSecurityGroups$"


class Cluster:
    """A watched cluster whose security groups are listed, and whose other resources are read one by one."""

    def __init__(self, tenant):
        self.tenant, self.nsg = tenant, tenant.id("networkSecurityGroups", "nsg6")

    async def create(self, subnets=MANY_SUBNETS, interval="1s"):
        await self.tenant.apply(subnets=subnets, reconcile={"interval": interval}, tags={"team": "platform"})
        await watched(self.tenant.workflow)
        return self

    async def reads(self):
        """Count trueup's reads by the last part of their path, which for a listing is the collection."""
        return Counter(call["path"].rpartition("/")[2] for call in await self.tenant.requests())

    async def is_read(self, name, times):
        async def enough():
            return (await self.reads())[name] >= times

        await self.tenant.clear_log()
        await until(enough)

    async def intervals_before_a_round(self):
        """Count the reads of the VNet, one in each interval, before a listed resource is first read directly."""
        names = [call["path"].rpartition("/")[2] for call in await self.tenant.requests()]
        return names[: names.index("nsg6")].count(f"{self.tenant.name}-vnet")

    async def is_repaired(self, resource_id=None):
        return (await self.tenant.get(resource_id or self.nsg))["tags"]["team"] == "platform"

    async def drift_until_repaired(self, resource_id=None):
        await self.tenant.set_tags(resource_id or self.nsg, {"team": "someone else"})
        await until(lambda: self.is_repaired(resource_id))

    async def is_repaired_on_wake_up(self, resource_id=None):
        return await repaired_on_wake_up(
            self.tenant, self.tenant.workflow, lambda: self.drift_until_repaired(resource_id)
        )

    async def story_since(self, since):
        return story(await events_since(self.tenant.stack.temporal, self.tenant.workflow.id, since))


@pytest.fixture
async def cluster(tenant):
    return await Cluster(tenant).create()


async def test_a_cluster_at_rest_sleeps_until_a_listed_or_a_directly_read_resource_changes(cluster, tenant):
    await cluster.is_read("networkSecurityGroups", 2)
    since = datetime.now(UTC)
    await cluster.is_read(f"{tenant.name}-vnet", 3)

    told, reads = await cluster.story_since(since), await cluster.reads()
    assert "woken" not in told
    assert reads["nsg6"] <= 2 < reads["networkSecurityGroups"]  # Only a round reads it directly.
    assert await cluster.is_repaired_on_wake_up(cluster.nsg)
    assert await cluster.is_repaired_on_wake_up(tenant.group)  # A group has no etag.


@pytest.mark.long
async def test_with_a_backlog_the_watcher_lists_less_often_but_still_in_every_interval(tenant, monkeypatch):
    monkeypatch.setattr("trueup.activities.watcher.backlog._LONG_WAIT", timedelta.min)
    cluster = await Cluster(tenant).create()
    await cluster.is_read(f"{tenant.name}-vnet", 7)  # By then the watcher has measured the backlog again.
    await cluster.is_read("networkSecurityGroups", 2)
    await cluster.is_read(f"{tenant.name}-vnet", 8)

    reads = await cluster.reads()
    assert reads["nsg6"] < reads["networkSecurityGroups"] <= 2 * reads[f"{tenant.name}-vnet"]
    assert await cluster.is_repaired_on_wake_up()


@pytest.mark.long
async def test_a_change_to_a_subnet_shows_in_its_vnet_and_wakes_its_cluster(cluster, tenant):
    subnet = tenant.id("virtualNetworks", f"{tenant.name}-vnet/subnets/s6")

    async def detach_until_repaired():
        await tenant.edit(subnet, lambda body: body["properties"].pop("networkSecurityGroup"))
        await until(has_group_again)

    async def has_group_again():
        return "networkSecurityGroup" in (await tenant.get(subnet))["properties"]

    assert await repaired_on_wake_up(tenant, tenant.workflow, detach_until_repaired)


@pytest.mark.long
async def test_a_terminated_or_cancelled_watcher_is_started_again_and_repairs_go_on(stack, cluster):
    watcher = stack.temporal.get_workflow_handle(watcher_id(TASK_QUEUE))
    for end in (watcher.terminate, watcher.cancel):
        first = (await watcher.describe()).raw_info.first_run_id
        await end()

        async def is_another(first=first):
            run = await watcher.describe()
            return run.raw_info.first_run_id != first and run.raw_description.pending_activities

        await until(is_another)
        assert await cluster.is_repaired_on_wake_up()


@pytest.mark.long
async def test_another_worker_takes_over_within_an_interval_when_the_watchers_worker_is_killed(stack):
    own = await with_own_queue(stack)
    watcher = stack.temporal.get_workflow_handle(watcher_id(own.settings["TRUEUP_TASK_QUEUE"]))

    async def running_activity():
        pending = (await watcher.describe()).raw_description.pending_activities
        return pending[0] if pending and pending[0].last_worker_identity else None

    async def heartbeat_timeout():
        events = (await watcher.fetch_history()).events
        return max(each.activity_task_scheduled_event_attributes.heartbeat_timeout.seconds for each in events)

    environment = own.environment()
    async with worker_process(environment) as one, worker_process(environment) as other, own_tenant(own) as tenant:
        cluster = await Cluster(tenant).create()
        pid = int((await until(running_activity)).last_worker_identity.partition("@")[0])
        assert pid in (one.pid, other.pid)
        assert await heartbeat_timeout() == 10  # This is every activity's, so a lost worker costs a check as much.
        os.kill(pid, signal.SIGKILL)

        async def has_moved():
            activity = await running_activity()
            return activity and not activity.last_worker_identity.startswith(f"{pid}@")

        await until(has_moved)
        assert await cluster.is_repaired_on_wake_up()


@contextmanager
def listing_is_down(database):
    """Take away the table from which Temporal lists workflows. All of its other calls go on working."""
    with closing(sqlite3.connect(database, timeout=PATIENCE)) as connection:
        connection.execute("ALTER TABLE executions_visibility RENAME TO unreachable")
        yield
        connection.execute("ALTER TABLE unreachable RENAME TO executions_visibility")


@pytest.mark.long
async def test_workers_that_take_over_while_temporal_cannot_list_go_on_watching(stack, tmp_path):
    async with embedded(tmp_path / "temporal.db") as temporal:
        own = await with_own_queue(stack, TEMPORAL_ADDRESS=temporal.address)
        watcher = own.temporal.get_workflow_handle(watcher_id(own.settings["TRUEUP_TASK_QUEUE"]))

        async def has_left_a_checkpoint():
            pending = (await watcher.describe()).raw_description.pending_activities
            details = pending and await own.temporal.data_converter.decode(pending[0].heartbeat_details.payloads)
            return details and Checkpoint(*details).workflow_ids()

        async with own_tenant(own) as tenant:
            async with worker_process(own.environment()):
                cluster = await Cluster(tenant).create()
                await until(has_left_a_checkpoint)
            with listing_is_down(tmp_path / "temporal.db"):
                with pytest.raises(RPCError):
                    await own.temporal.count_workflows(rpc_timeout=timedelta(seconds=1))
                for _ in range(2):  # The second has only what the first has passed on.
                    async with worker.running(own.settings):
                        await cluster.is_read("networkSecurityGroups", 2)  # Only the watcher lists them.
                        assert await cluster.is_repaired_on_wake_up()


@pytest.mark.long
async def test_the_watcher_starts_again_when_its_time_is_up_but_not_while_temporal_cannot_list(
    stack, tmp_path, monkeypatch, caplog
):
    async with embedded(tmp_path / "temporal.db") as temporal:
        own = await with_own_queue(stack, TEMPORAL_ADDRESS=temporal.address)
        watcher = own.temporal.get_workflow_handle(watcher_id(own.settings["TRUEUP_TASK_QUEUE"]))

        async def run_id():
            return (await watcher.describe()).run_id

        async def fails_to_list():
            async def has_logged_it():
                return "cannot list the workflows" in caplog.text

            caplog.clear()
            await until(has_logged_it)

        async with own_tenant(own) as tenant, worker.running(own.settings):
            await Cluster(tenant).create()
            with listing_is_down(tmp_path / "temporal.db"):
                await fails_to_list()
                first = await run_id()
                monkeypatch.setattr("trueup.activities.watcher.activity._LIFETIME", 5)
                await fails_to_list()
                await Cluster(tenant).is_read(f"{tenant.name}-vnet", 2)
                assert await run_id() == first

            async def has_started_again():
                return await run_id() != first

            await until(has_started_again)


@pytest.mark.long
@pytest.mark.parametrize(
    "fault",
    [{"status": 403, "code": "AuthorizationFailed"}, {"status": 500, "code": "InternalServerError"}, {"when": "hold"}],
    ids=["refused", "failing", "unanswered"],
)
async def test_without_its_listing_the_watcher_reads_each_resource_as_often_as_the_others(cluster, tenant, fault):
    await tenant.fault("GET", LISTING, **fault)
    await cluster.is_read("nsg6", 2)
    await cluster.is_read(f"{tenant.name}-vnet", 4)

    reads = await cluster.reads()
    assert reads["nsg6"] >= reads[f"{tenant.name}-vnet"] - 2
    assert reads["networkSecurityGroups"] <= 1 or "status" not in fault or fault["status"] == 500
    assert await cluster.is_repaired_on_wake_up()


@pytest.mark.long
async def test_a_listing_that_was_too_long_is_used_as_soon_as_enough_of_it_is_watched(tenant):
    cluster = Cluster(tenant)
    await tenant.configure(pageSize=10)
    for number in range(5):
        await tenant.put(tenant.id("networkSecurityGroups", f"theirs{number}", "lan"))
    await cluster.create(interval="3s")
    await cluster.is_read("nsg6", 2)
    assert (await cluster.reads())["networkSecurityGroups"] <= 1

    name = f"{tenant.name}-2"
    await tenant.client.apply(tenant.manifest(name, subnets=MANY_SUBNETS, reconcile={"interval": "3s"}))
    await watched(tenant.stack.temporal.get_workflow_handle(f"cluster/{name}"))
    await cluster.is_read(f"{tenant.name}-vnet", 2)

    assert (await cluster.reads())["networkSecurityGroups"] >= 2


@pytest.mark.long
@pytest.mark.parametrize("is_restarted", [False, True], ids=["one worker", "restarted half-way"])
async def test_a_stale_listing_hides_drift_only_until_the_next_round(stack, is_restarted):
    own = await with_own_queue(stack)
    async with own_tenant(own) as tenant, AsyncExitStack() as running:
        await running.enter_async_context(worker.running(own.settings))
        cluster = await Cluster(tenant).create()
        await tenant.configure(frozenListings=True)
        watch = (await watch_status(tenant.workflow)).watch

        async def has_had_a_round_and_the_watcher_takes_the_next():
            await cluster.is_read("nsg6", 1)
            arguments = (watch, tenant.workflow.id, datetime.now(UTC))
            return next_round_of_watcher(*arguments) < next_check(*arguments)

        await until(has_had_a_round_and_the_watcher_takes_the_next)
        await tenant.set_tags(cluster.nsg, {"team": "someone else"})
        await tenant.clear_log()

        async def is_half_way():
            return (await cluster.reads())[f"{tenant.name}-vnet"] >= 6

        if is_restarted:
            await until(is_half_way)
            await running.aclose()
            await running.enter_async_context(worker.running(own.settings))
        await until(cluster.is_repaired)

        # The rounds at both ends read the VNet too, and so does a watcher that starts.
        assert await cluster.intervals_before_a_round() <= 11 + 3


@pytest.mark.long
async def test_a_round_that_was_due_while_no_worker_ran_is_taken_when_one_returns(stack):
    own = await with_own_queue(stack)
    async with own_tenant(own) as tenant:
        async with worker.running(own.settings):
            cluster = await Cluster(tenant).create()
            await tenant.configure(frozenListings=True)
            await cluster.is_read("networkSecurityGroups", 2)
        await tenant.set_tags(cluster.nsg, {"team": "someone else"})
        watch = (await watch_status(tenant.workflow)).watch
        missed = next_round_of_watcher(watch, tenant.workflow.id, datetime.now(UTC))
        await asyncio.sleep((missed - datetime.now(UTC)).total_seconds() + 2 * watch.interval)
        await tenant.clear_log()

        async with worker.running(own.settings):
            await until(cluster.is_repaired)

        assert await cluster.intervals_before_a_round() <= 3  # The next round is eight intervals away.


@pytest.mark.long
async def test_the_watcher_takes_rounds_without_waking_a_cluster_that_has_not_changed(cluster):
    await cluster.is_read("networkSecurityGroups", 2)
    since = datetime.now(UTC)

    await cluster.is_read("nsg6", 3)

    told = await cluster.story_since(since)
    assert "woken" not in told
    assert told.count("MakePlan") <= 1


@pytest.mark.long
async def test_a_round_finds_drift_that_the_stale_listing_has_shown_before(tenant):
    """A group has no etag, so this drift gives the very answer for which the cluster has been woken once already."""
    cluster = Cluster(tenant)
    for number in range(3):  # With these, the groups are worth listing.
        await tenant.client.apply(tenant.manifest(f"{tenant.name}-{number}", reconcile=INTERVAL, **BARE))
    await tenant.apply(subnets=MANY_SUBNETS, tags={"team": "platform"})
    await tenant.set_tags(tenant.group, {"team": "someone else"})
    await tenant.configure(frozenListings=True)
    await tenant.get(f"/subscriptions/{tenant.subscription}/resourcegroups")
    await cluster.create()
    await cluster.is_read("resourcegroups", 5)

    assert await cluster.is_repaired_on_wake_up(tenant.group)


@pytest.mark.long
async def test_a_cluster_continues_as_new_to_give_the_watcher_answers_that_have_changed(cluster, tenant):
    before = await watched(tenant.workflow)
    since = datetime.now(UTC)

    await tenant.set_tags(cluster.nsg, {"team": "platform", "theirs": "no drift"})

    async def has_new_answers():
        return (await watch_status(tenant.workflow)).watch.reads != before.watch.reads

    await until(has_new_answers)
    started = (await tenant.workflow.fetch_history()).events[0].workflow_execution_started_event_attributes
    [handed_over] = await tenant.stack.temporal.data_converter.decode([started.memo.fields[WATCH_MEMO]], [WatchStatus])
    assert handed_over.watch.reads != before.watch.reads
    assert "UpdateResource" not in await cluster.story_since(since)


@pytest.mark.long
async def test_a_stale_listing_that_shows_drift_causes_a_check_and_no_write(tenant):
    cluster = Cluster(tenant)
    await tenant.apply(subnets=MANY_SUBNETS, tags={"team": "platform"})
    await tenant.set_tags(cluster.nsg, {"team": "wrong for a moment"})
    await tenant.configure(frozenListings=True)
    await tenant.get(f"/subscriptions/{tenant.subscription}/providers/Microsoft.Network/networkSecurityGroups")
    await tenant.set_tags(cluster.nsg, {"team": "platform"})
    await tenant.apply(subnets=MANY_SUBNETS, tags={"team": "platform"}, reconcile=INTERVAL)
    await tenant.clear_log()
    since = datetime.now(UTC)

    async def has_checked_on_wake_up():
        told = await cluster.story_since(since)
        return "woken" in told and "MakePlan" in told[told.index("woken") :]

    await until(has_checked_on_wake_up)
    await watched(tenant.workflow)
    assert (await tenant.writes(), (await tenant.status()).conditions) == ([], [])


@pytest.mark.long
async def test_a_read_that_fails_has_the_cluster_check_for_itself_and_say_why(cluster, tenant):
    await tenant.fault("GET", "/natGateways/", status=403, code="AuthorizationFailed")
    await tenant.condition("AuthorizationFailed")
    assert not (await watch_status(tenant.workflow)).is_current

    await tenant.clear_faults()
    await watched(tenant.workflow)
    assert (await tenant.status()).conditions == []


@pytest.mark.long
async def test_three_workers_on_one_queue_list_a_subscription_once(stack):
    own = await with_own_queue(stack)
    async with AsyncExitStack() as exits:
        for _ in range(3):
            await exits.enter_async_context(worker_process(own.environment()))
        tenant = await exits.enter_async_context(own_tenant(own))
        cluster = await Cluster(tenant).create()

        await tenant.fault("GET", LISTING, when="hold")
        await tenant.held()
        await cluster.is_read("nsg6", 4)  # In this time, any other lister would have sent its request too.

        assert len(await tenant.held()) == 1


@pytest.mark.long
async def test_a_resource_that_never_rests_costs_a_few_wake_ups_and_then_one_in_each_interval(tenant):
    cluster = await Cluster(tenant).create(interval="2s")
    since = datetime.now(UTC)
    for number in range(20):
        await tenant.set_tags(cluster.nsg, {"theirs": str(number)})
        await cluster.is_read("networkSecurityGroups", 1)

    wake_ups = (await cluster.story_since(since)).count("woken")
    assert 1 <= wake_ups <= 5 + (datetime.now(UTC) - since).total_seconds() / 2


@pytest.mark.long
async def test_a_paused_cluster_is_woken_to_report_drift_and_writes_nothing(cluster, tenant):
    await tenant.client.pause(tenant.name)
    await watched(tenant.workflow)
    await tenant.clear_log()

    await tenant.set_tags(cluster.nsg, {"team": "someone else"})

    await tenant.condition("Drifted")
    await watched(tenant.workflow)
    assert await tenant.writes() == []


@pytest.mark.long
async def test_a_resource_that_an_apply_adds_is_watched_and_a_forgotten_cluster_is_not(stack, tenant):
    await Cluster(tenant).create(MANY_SUBNETS[:-1])
    cluster = await Cluster(tenant).create()
    assert await cluster.is_repaired_on_wake_up()

    await tenant.client.forget(tenant.name)

    async with own_tenant(stack) as other:
        clock = await Cluster(other).create()  # The watcher has now seen later runs, and counts intervals for us.
        await clock.is_read(f"{other.name}-vnet", 1)
        await tenant.clear_log()
        await clock.is_read(f"{other.name}-vnet", 3)
    assert await tenant.requests() == []


@pytest.mark.long
async def test_a_worker_that_may_no_longer_act_in_a_subscription_does_not_watch_it(stack):
    own = await with_own_queue(stack)
    async with own_tenant(own) as tenant:
        async with worker.running(own.settings):
            await Cluster(tenant).create()
        await tenant.clear_log()
        async with worker.running(own.settings | {"TRUEUP_AZURE_SUBSCRIPTIONS": ""}):
            await tenant.condition("AccountNotAllowed")
        assert await tenant.requests() == []


@pytest.mark.long
async def test_a_pool_at_rest_sleeps_until_one_of_its_machines_stops(tenant):
    pools = Pools(tenant)
    await pools.apply(undrained(6), reconcile=INTERVAL)
    await watched(pools.workflow())
    clock = Cluster(tenant)
    await clock.is_read(f"{tenant.name}-vnet", 2)
    since = datetime.now(UTC)
    await clock.is_read(f"{tenant.name}-vnet", 3)
    assert "woken" not in story(await events_since(tenant.stack.temporal, pools.workflow().id, since))
    assert any(
        call["path"].endswith(f"{tenant.subscription}/providers/Microsoft.Compute/virtualMachines")
        for call in await tenant.requests()
    )

    async def stop_and_start():
        await pools.inject_event(1, "stop")
        await tenant.condition("MachineDown")
        await pools.inject_event(1, "recover")

    assert await repaired_on_wake_up(tenant, pools.workflow(), stop_and_start)


@pytest.mark.long
async def test_a_pool_checks_on_every_wake_up_even_if_it_first_continues_as_new(tenant):
    pools = Pools(tenant)
    await pools.apply(undrained(1), reconcile={"interval": "1h"})

    async def wake_until_checked():
        since = datetime.now(UTC)

        async def has_checked():
            return "PlanPool" in story(await events_since(tenant.stack.temporal, pools.workflow().id, since))

        await pools.workflow().signal(WAKE_SIGNAL)
        await until(has_checked)

    while not await watch_status(pools.workflow()):
        await wake_until_checked()
    await wake_until_checked()  # This begins the run in which the watcher finds the watch.
    await watched(pools.workflow())
    first_run = (await pools.workflow().describe()).run_id

    while (await pools.workflow().describe()).run_id == first_run:
        await wake_until_checked()


@pytest.mark.long
async def test_a_cluster_that_is_reset_is_watched_again(cluster, tenant):
    await (await reset_point(tenant.stack.temporal, tenant.workflow.id)).go_back()
    async with own_tenant(tenant.stack) as other:
        await Cluster(other).create()  # The watcher has now seen a later run than the one that the reset ended.

        assert await cluster.is_repaired_on_wake_up()


@pytest.mark.long
async def test_a_cluster_that_is_paused_before_its_delete_began_checks_at_its_own_interval(cluster, tenant):
    """The watcher does not watch for a run of `DeleteCluster`."""
    await tenant.fault("GET", "/natGateways/", status=403, code="AuthorizationFailed")
    await tenant.client.delete(tenant.name, wait=False)

    async def is_deleting():
        return (await tenant.workflow.describe()).workflow_type == DELETE_CLUSTER

    await until(is_deleting)
    await tenant.client.pause(tenant.name)
    await tenant.clear_faults()
    since = datetime.now(UTC)

    async def has_checked_four_times():
        return (await cluster.story_since(since)).count("MakePlan") >= 4

    await until(has_checked_four_times)
    events = await events_since(tenant.stack.temporal, tenant.workflow.id, since)
    assert max(each.timer_started_event_attributes.start_to_fire_timeout.seconds for each in events) <= 1
    await tenant.client.resume(tenant.name)


@pytest.mark.long
async def test_a_cluster_at_rest_is_woken_to_start_a_pool_that_was_terminated(tenant):
    pools = Pools(tenant)
    await pools.apply(undrained(1), reconcile=INTERVAL)

    async def is_running():
        return (await pools.workflow().describe()).status is WorkflowExecutionStatus.RUNNING

    async def terminate_until_started_again():
        await pools.workflow().terminate()
        await until(is_running)

    assert await repaired_on_wake_up(tenant, tenant.workflow, terminate_until_started_again)


@pytest.mark.long
async def test_a_cluster_is_woken_to_start_a_pool_that_was_terminated_while_no_worker_ran(stack, monkeypatch):
    monkeypatch.setattr("trueup.activities.watcher.activity._LISTING_LAG", timedelta(0))
    own = await with_own_queue(stack)
    async with own_tenant(own) as tenant:
        pools = Pools(tenant)
        async with worker.running(own.settings):
            await pools.apply(undrained(1), reconcile=INTERVAL)
            await watched(tenant.workflow)
        since = datetime.now(UTC)
        await pools.workflow().terminate()

        async def was_woken_and_has_started_it():
            is_running = (await pools.workflow().describe()).status is WorkflowExecutionStatus.RUNNING
            return is_running and "woken" in await Cluster(tenant).story_since(since)

        async with worker.running(own.settings):
            assert await until(was_woken_and_has_started_it)


@pytest.mark.long
async def test_the_backlog_is_as_old_as_the_task_that_no_worker_has_taken(stack):
    own = await with_own_queue(stack)
    queue = own.settings["TRUEUP_TASK_QUEUE"]
    assert await backlog_age(stack.temporal, queue) == timedelta()

    async def has_waited_a_second():
        return await backlog_age(stack.temporal, queue) >= timedelta(seconds=1)

    async def has_gone():
        return await backlog_age(stack.temporal, queue) == timedelta()

    await stack.temporal.start_workflow(PLAN_CLUSTER, {}, id=queue, task_queue=queue)
    await until(has_waited_a_second)
    async with worker.running(own.settings):
        await until(has_gone)


async def test_only_a_cluster_of_the_watchers_own_queue_is_described_as_one_to_watch_for(stack):
    queue = str(uuid4())
    started = {
        "own": (RECONCILE_CLUSTER, queue),
        "moved": (RECONCILE_CLUSTER, f"{queue}-other"),
        "reused": (PLAN_CLUSTER, queue),
    }
    async with AsyncExitStack() as exits:
        for name, (workflow_type, its_queue) in started.items():
            handle = await stack.temporal.start_workflow(workflow_type, id=f"{queue}/{name}", task_queue=its_queue)
            exits.push_async_callback(handle.terminate)

        runs = await newest_runs(stack.temporal, queue, ["", *(f"{queue}/{name}" for name in (*started, "gone"))])

    found = {workflow_id.removeprefix(f"{queue}/"): run is not None for workflow_id, run in runs.items()}
    # Temporal refuses the empty id. That one is left to be asked for again, and the others are not lost.
    assert found == {"own": True, "moved": False, "reused": False, "gone": False}


async def test_temporal_is_asked_only_for_the_runs_that_have_begun_or_ended_since(stack):
    queue = str(uuid4())

    async def start(name):
        return await stack.temporal.start_workflow(RECONCILE_CLUSTER, id=f"{queue}/{name}", task_queue=queue)

    at_rest, ended = await start("at-rest"), await start("ended")
    since = datetime.now(UTC)
    begun = await start("begun")
    await ended.terminate()

    async def listed():
        runs = await watchable_runs(stack.temporal, queue, started_after=since, ended_after=since)
        found = {run.id: run.status.name for run in runs}
        return found if begun.id in found and found.get(ended.id) == "TERMINATED" else None

    try:
        assert (await until(listed)).keys() == {ended.id, begun.id}
    finally:
        await at_rest.terminate()
        await begun.terminate()


@pytest.mark.long
async def test_an_outscale_cluster_at_rest_is_woken_by_a_change(account):
    await account.apply(reconcile=INTERVAL, tags={"team": "platform"})
    net_id, _ = await account.named("net")

    async def drift_until_repaired():
        await account.clear_log()
        await account.call("CreateTags", ResourceIds=[net_id], Tags=[{"Key": "team", "Value": "someone else"}])
        await until(account.writes)

    assert await repaired_on_wake_up(account, account.workflow, drift_until_repaired)


async def test_a_wake_up_is_no_request_and_leaves_no_event(tenant):
    await tenant.apply(tags={"team": "platform"})
    before = await tenant.workflow.query("events")
    await tenant.set_tags(tenant.group, {"team": "someone else"})
    await tenant.clear_log()

    await tenant.workflow.signal(WAKE_SIGNAL)

    assert await until(tenant.written) == [("PATCH", tenant.group)]

    async def new_events():
        return [event["reason"] for event in (await tenant.workflow.query("events"))[len(before) :]]

    assert await until(new_events) == ["Repaired"]
    assert len(await tenant.workflow.query("outcomes")) == 1


async def test_idle_checks_hold_a_cluster_to_its_newest_manifest(tenant):
    nsg = tenant.id("networkSecurityGroups", f"{tenant.name}-controlplane-nsg")
    for source in ("198.51.100.1/32", "198.51.100.2/32"):
        await tenant.apply(reconcile={"interval": "100ms"}, sshSources=[source])
        await tenant.remove(f"{nsg}/securityRules/allow_ssh")

        async def rules():
            found = (await tenant.get(nsg))["properties"]["securityRules"]
            return [rule["properties"]["sourceAddressPrefix"] for rule in found if rule["name"] == "allow_ssh"]

        assert await until(rules) == [source]


async def test_a_request_does_not_wait_for_an_idle_check(tenant):
    await tenant.apply()
    await tenant.fault("GET", "/natGateways", when="hold")
    await tenant.workflow.signal(WAKE_SIGNAL)
    await tenant.held()
    events = (await tenant.workflow.fetch_history()).events

    assert (await tenant.client.pause(tenant.name)).phase == "Paused"
    checks = [event.activity_task_scheduled_event_attributes for event in events]
    assert [check.priority.priority_key > DEFAULT_PRIORITY for check in checks if check.activity_id] == [True]
