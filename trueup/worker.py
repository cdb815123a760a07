"""The worker: `trueup worker`, or `python -m trueup.worker`."""

import asyncio
import logging
import os
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from datetime import timedelta
from importlib.metadata import version

from temporalio.client import Client
from temporalio.worker import Worker, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from trueup.activities.access import AccessActivities
from trueup.activities.admission import Admission
from trueup.activities.allow_list import AllowList
from trueup.activities.discovery import DiscoveryActivities
from trueup.activities.doctor import DoctorActivities
from trueup.activities.forwarding import ForwardingActivities
from trueup.activities.instrumentation import Instrumentation
from trueup.activities.planning import PlanningActivities
from trueup.activities.pool.activities import PoolActivities
from trueup.activities.resource import ResourceActivities
from trueup.activities.rollout import RolloutActivities
from trueup.activities.search_attributes import SearchAttributeActivities
from trueup.activities.services import ServiceActivities
from trueup.activities.validation import validate_manifest
from trueup.activities.watcher.activity import WatcherActivities
from trueup.activities.webhook import WebhookActivities
from trueup.clouds.connections import Connections
from trueup.clouds.kubernetes.sealing_keys import sealing_keys
from trueup.clouds.protocol import Settings
from trueup.clouds.worker_identity import WORKER_IDENTITY
from trueup.model.doctor import own_task_queue
from trueup.model.errors import TrueupError
from trueup.service.endpoint import serving
from trueup.service.logs import start_logging
from trueup.service.memory import cached_workflows, freeing_memory
from trueup.service.stopping import begin_stopping, stop_signal
from trueup.temporal.cluster_client import ClusterClient
from trueup.temporal.connection import connect, task_queue
from trueup.temporal.fleet import Fleet
from trueup.temporal.watcher import watcher_kept_running
from trueup.workflows import patches
from trueup.workflows.cluster.workflow_types import WORKFLOWS
from trueup.workflows.doctor import CheckWorker

_ACTIVITY_SLOTS = 2000
"""How many activities a worker runs at once. Nearly all of them are only waiting for the cloud."""

log = logging.getLogger("trueup.worker")


def sandbox() -> SandboxedWorkflowRunner:
    """Return a sandbox that passes trueup's modules through. They hold no state, so a run needs no copy of its own.

    The sandbox does not check a module that it passes through, so the tests run the workflows in a stricter one.
    """
    restrictions = SandboxRestrictions.default.with_passthrough_modules("trueup", "pydantic")
    return SandboxedWorkflowRunner(restrictions=restrictions)


def _doctor_worker(temporal: Client, queue: str, doctor: DoctorActivities) -> Worker:
    """Return a worker on a task queue of this process's own, so that `trueup doctor` can check each process by name."""
    return Worker(
        temporal,
        task_queue=own_task_queue(queue, WORKER_IDENTITY),
        identity=WORKER_IDENTITY,
        build_id=version("trueup"),
        workflows=[CheckWorker],
        activities=[doctor.examine_clouds],
        interceptors=[Instrumentation()],
        workflow_runner=sandbox(),
        max_cached_workflows=0,
        max_concurrent_workflow_task_polls=1,
        max_concurrent_activity_task_polls=1,
    )


@asynccontextmanager
async def running(settings: Settings, runner: WorkflowRunner | None = None) -> AsyncIterator[Worker]:
    """Run a worker with all of trueup's workflows and activities for the length of the block."""
    sealing_keys(settings)  # A malformed key stops the worker now, and not at the first cluster that needs it.
    webhook = WebhookActivities(settings)
    temporal, queue = await connect(settings), task_queue(settings)
    attributes = SearchAttributeActivities(Fleet(temporal, queue))
    await attributes.are_registered()  # The first runs would otherwise have to do without the answer.
    async with aclosing(Connections(settings)) as clouds, aclosing(webhook):
        cluster_client = ClusterClient(temporal, queue)
        planning = PlanningActivities(clouds, cluster_client)
        resources = ResourceActivities(clouds)
        forwarding = ForwardingActivities(cluster_client)
        rollouts = RolloutActivities(cluster_client)
        pools = PoolActivities(clouds)
        access = AccessActivities(clouds, cluster_client)
        doctor = DoctorActivities(clouds, settings)
        worker = Worker(
            temporal,
            task_queue=queue,
            identity=WORKER_IDENTITY,
            build_id=version("trueup"),  # By default the SDK hashes every module, which can take seconds.
            workflows=WORKFLOWS,
            activities=[
                planning.make_plan,
                planning.preview_plan,
                planning.read_kubernetes,
                WatcherActivities(clouds).watch,
                resources.create,
                resources.update,
                resources.delete,
                resources.skip,
                pools.plan,
                pools.read_nodes,
                pools.drain_node,
                pools.delete_node,
                ServiceActivities(settings).delete_services,
                access.sign_certificate,
                access.seal_authorities,
                webhook.send_event,
                validate_manifest,
                attributes.are_registered,
                forwarding.pass_request,
                forwarding.follow_request,
                rollouts.prepare,
                rollouts.find_lost_turns,
                rollouts.is_rollout_running,
                rollouts.check,
                rollouts.follow,
                rollouts.observe,
                doctor.examine_clouds,
                DiscoveryActivities(clouds, cluster_client).find_unmanaged,
            ],
            interceptors=[
                Instrumentation(),
                AllowList(settings),
                Admission(_ACTIVITY_SLOTS),
            ],
            workflow_runner=runner or sandbox(),
            patch_activation_callback=lambda new: webhook.is_set or not new.patch_id.startswith(patches.WEBHOOK_FROM),
            max_cached_workflows=cached_workflows(settings),
            max_concurrent_workflow_tasks=32,  # They share the GIL, and one that waits 2 s for it counts as deadlocked.
            max_concurrent_activities=_ACTIVITY_SLOTS,
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            max_heartbeat_throttle_interval=timedelta(seconds=1),  # A cancellation arrives in a heartbeat's answer.
        )
        async with _doctor_worker(temporal, queue, doctor), worker, watcher_kept_running(temporal, queue):
            host = temporal.service_client.config.target_host
            log.info("polling the task queue %s at %s as worker %s", queue, host, WORKER_IDENTITY)
            yield worker


async def serve(settings: Settings) -> None:
    """Run a worker and its HTTP endpoint until SIGINT or SIGTERM."""
    start_logging(settings)
    stop = stop_signal()
    async with freeing_memory(), running(settings) as worker, serving(worker, settings):
        await stop.wait()
        begin_stopping()
    log.info("stopped")


if __name__ == "__main__":
    try:
        asyncio.run(serve(os.environ))
    except TrueupError as error:
        sys.exit(f"error: {error}")
