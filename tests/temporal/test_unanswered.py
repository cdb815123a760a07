"""When a cluster's workflow gives no answer, the client names the real cause or tries again."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from temporalio import workflow
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from tests.rig.operations import with_own_queue
from tests.rig.stack import until
from tests.rig.tenant import own_tenant
from trueup import worker
from trueup.model.errors import NoWorker, TrueupError, UnknownCluster
from trueup.starter import Client
from trueup.temporal.cluster_client import ClusterClient
from trueup.temporal.connection import task_queue
from trueup.temporal.progress_follower import follow_progress


@workflow.defn(name="ReconcileCluster")
class OfAnotherRelease:
    """Leaves a history that today's worker cannot replay."""

    @workflow.run
    async def run(self) -> None:
        await workflow.sleep(3600)

    @workflow.query
    def started(self) -> bool:
        return True


@asynccontextmanager
async def unreplayable_cluster(stack):
    own = await with_own_queue(stack)
    options = {"task_queue": task_queue(own.settings), "build_id": "other", "max_cached_workflows": 0}
    async with own_tenant(own) as tenant:
        async with Worker(
            own.temporal, workflows=[OfAnotherRelease], workflow_runner=UnsandboxedWorkflowRunner(), **options
        ):
            await own.temporal.start_workflow(
                "ReconcileCluster", id=tenant.workflow.id, task_queue=options["task_queue"]
            )
            await tenant.workflow.query("started")
        async with worker.running(own.settings):
            yield tenant


async def fail_its_task(tenant):
    async def has_failed():
        return (await tenant.workflow.describe()).raw_description.pending_workflow_task.attempt > 1

    await tenant.workflow.signal("reconcile")
    await until(has_failed)


@pytest.mark.long
async def test_a_stuck_workflow_is_reported_with_the_failure_of_its_task(stack):
    async with unreplayable_cluster(stack) as tenant:
        client = await Client.connect(tenant.stack.settings, patience=3)
        stuck = f"cluster/{tenant.name} is stuck.*Nondeterminism"
        with pytest.raises(TrueupError, match=stuck):
            await client.status(tenant.name)  # It has no task yet, so only the query fails.

        await fail_its_task(tenant)

        calls = client.status(tenant.name), client.pause(tenant.name), tenant.client.plan(tenant.manifest())
        for error in await asyncio.gather(*calls, return_exceptions=True):
            with pytest.raises(TrueupError, match=stuck):
                raise error


async def test_whoever_follows_a_request_is_shown_that_the_workflow_is_stuck(stack):
    async with unreplayable_cluster(stack) as tenant:
        await fail_its_task(tenant)
        cluster_client = ClusterClient(tenant.stack.temporal, task_queue(tenant.stack.settings), patience=1)

        progress = await until(lambda: anext(follow_progress(cluster_client, tenant.name, "a-request")))

        [condition] = progress.status.conditions
        assert (condition.reason, progress.ended) == ("WorkflowStuck", False)
        assert "Nondeterminism" in condition.message


@pytest.mark.parametrize("was_stuck", [False, True])
async def test_a_closed_run_that_cannot_be_replayed_says_so_and_does_not_keep_its_name(stack, was_stuck):
    async with unreplayable_cluster(stack) as tenant:
        if was_stuck:
            await fail_its_task(tenant)
        await tenant.workflow.terminate()

        for call in (tenant.client.status, tenant.client.events, tenant.client.delete):
            with pytest.raises(TrueupError, match=r"is terminated.*Nondeterminism"):
                await call(tenant.name)
        assert len((await tenant.client.plan(tenant.manifest())).changes) >= 11
        assert (await tenant.apply()).phase == "Ready"


async def test_a_workflow_that_was_terminated_before_it_ran_is_no_cluster(tenant):
    await tenant.stack.temporal.start_workflow("CreateCluster", id=tenant.workflow.id, task_queue="nobody")
    await tenant.workflow.terminate()

    with pytest.raises(UnknownCluster):
        await tenant.status()


async def test_many_requests_at_once_get_the_real_cause_or_their_answer(stack):
    """While a workflow has a task pending, Temporal holds one query for it and refuses the others."""
    own = await with_own_queue(stack)
    async with own_tenant(own) as tenant:
        async with worker.running(own.settings):
            await tenant.apply()
        await tenant.workflow.signal("reconcile")
        patient = asyncio.gather(*(tenant.status() for _ in range(12)))
        hasty = await Client.connect(own.settings, patience=1)

        errors = await asyncio.gather(*(hasty.status(tenant.name) for _ in range(6)), return_exceptions=True)

        assert [type(error) for error in errors] == [NoWorker] * 6
        async with worker.running(own.settings):
            assert [status.phase for status in await patient] == ["Ready"] * 12


async def test_whoever_follows_a_request_is_told_that_the_worker_has_gone(stack, caplog):
    own = await with_own_queue(stack)
    async with own_tenant(own) as tenant:
        queue = task_queue(own.settings)
        await own.temporal.start_workflow("CreateCluster", tenant.manifest(), id=tenant.workflow.id, task_queue=queue)
        hasty = ClusterClient(own.temporal, queue, patience=0.5)
        following = asyncio.ensure_future(anext(follow_progress(hasty, tenant.name)))

        async def logged():
            return f"still waiting for cluster {tenant.name}: no worker is answering" in caplog.text

        await until(logged)
        async with worker.running(own.settings):
            assert (await following).status.name == tenant.name


@workflow.defn(name="RolloutClusters")
class FailsItsFirstQuery:
    """Answers as a rollout does whose worker has stalled once."""

    def __init__(self) -> None:
        self.queries = 0

    @workflow.run
    async def run(self) -> None:
        await workflow.sleep(3600)

    @workflow.query
    def status(self) -> dict:
        self.queries += 1
        if self.queries == 1:
            raise RuntimeError("Potential deadlock detected")
        return {"name": "slow", "phase": "Running", "started": workflow.now().isoformat()}


async def test_a_rollout_whose_query_fails_once_is_not_called_stuck(stack):
    own = await with_own_queue(stack)
    queue = task_queue(own.settings)
    options = {"task_queue": queue, "build_id": "other", "workflow_runner": UnsandboxedWorkflowRunner()}
    async with Worker(own.temporal, workflows=[FailsItsFirstQuery], **options):
        handle = await own.temporal.start_workflow("RolloutClusters", id=f"rollout/r{queue[:8]}", task_queue=queue)
        try:
            assert (await own.client.rollouts.status(f"r{queue[:8]}")).phase == "Running"
        finally:
            await handle.terminate()
