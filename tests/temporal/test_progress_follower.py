"""Following a request costs a query, which Temporal Cloud bills, only when the workflow has moved on."""

from contextlib import aclosing

from temporalio.client import Client
from temporalio.runtime import MetricBuffer, Runtime, TelemetryConfig

from tests.rig.stack import PATIENCE, until
from trueup.temporal import progress_follower
from trueup.temporal.cluster_client import ClusterClient
from trueup.temporal.connection import task_queue
from trueup.temporal.progress_follower import follow_progress


async def counting_client(stack):
    """Return a client, and a function that gives the queries which the SDK has sent for it since the last call."""
    metrics = MetricBuffer(10_000)
    temporal = await Client.connect(
        stack.temporal.service_client.config.target_host,
        data_converter=stack.temporal.data_converter,
        runtime=Runtime(telemetry=TelemetryConfig(metrics=metrics), worker_heartbeat_interval=None),
    )

    def queries():
        requests = [each for each in metrics.retrieve_updates() if each.metric.name == "temporal_request"]
        return sum(each.value for each in requests if each.attributes["operation"] == "QueryWorkflow")

    return ClusterClient(temporal, task_queue(stack.settings), PATIENCE), queries


async def test_a_workflow_is_queried_when_it_has_changed_or_has_long_been_silent(tenant, monkeypatch):
    async def is_asleep():
        run = await tenant.workflow.describe()
        return run.workflow_type == "ReconcileCluster" and any(
            event.HasField("timer_started_event_attributes") for event in (await tenant.workflow.fetch_history()).events
        )

    await tenant.apply(subnets=[{"name": "all", "role": "cluster", "routeTable": False, "natGateway": False}])
    await until(is_asleep)
    clusters, queries = await counting_client(tenant.stack)

    async with aclosing(follow_progress(clusters, tenant.name)) as polls:
        assert [(await anext(polls)).status.phase for _ in range(5)] == ["Ready"] * 5
        assert queries() == 1

        await tenant.client.pause(tenant.name)
        assert (await anext(polls)).status.phase == "Paused"
        assert queries() == 1

    monkeypatch.setattr(progress_follower, "_LONGEST_SILENCE", 0)
    async with aclosing(follow_progress(clusters, tenant.name)) as polls:
        for _ in range(3):
            await anext(polls)
    assert queries() == 3
