"""Promise 7, with real workers: what a release left running goes on under today's worker, with no extra write."""

import asyncio
import os
import signal
import sys
from contextlib import AsyncExitStack
from dataclasses import replace

import pytest
from dotenv import dotenv_values
from temporalio.api.enums.v1 import WorkflowTaskFailedCause
from temporalio.service import RPCError, RPCStatusCode

from tests.promises import saved
from tests.promises.left_running import scenarios_for
from tests.rig import releases, sandbox
from tests.rig.stack import PATIENCE, ROOT, child, until, worker_process
from trueup.local.stack import simulator_session
from trueup.starter import Client

# Temporal fails a workflow task with this cause when a signal arrives just as the run ends, and then runs it again.
_HARMLESS = WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_UNHANDLED_COMMAND


async def histories_of(tenant):
    """Return the history of every run of the cluster and of its pool, including closed runs."""
    found = []
    for workflow_id in (f"cluster/{tenant.name}", f"cluster/{tenant.name}/pool/nodes"):
        run_id = None
        while run_id != "":
            try:
                history = await tenant.stack.temporal.get_workflow_handle(workflow_id, run_id=run_id).fetch_history()
            except RPCError as error:
                if error.status is RPCStatusCode.NOT_FOUND and "/pool/" in workflow_id and run_id is None:
                    break
                raise
            found.append(history)
            run_id = history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return found


def task_failures(histories):
    member = "workflow_task_failed_event_attributes"
    failures = [getattr(event, member) for each in histories for event in each.events if event.HasField(member)]
    return [f"{failure.cause}: {failure.failure.message}" for failure in failures if failure.cause != _HARMLESS]


@pytest.mark.parametrize("version", releases.RELEASED)
@pytest.mark.long
async def test_clusters_that_a_release_left_running_finish_on_todays_worker(stack, tmp_path, version):
    release = await releases.install(version, tmp_path)
    stack = replace(stack, settings=stack.settings | {"TRUEUP_TASK_QUEUE": f"upgrade-from-{version}"})
    todays_client = await Client.connect(stack.settings, patience=PATIENCE)
    scenarios = scenarios_for(version)
    # The scenarios and the test all meet here twice: when every cluster is in its state, and after the swap.
    barrier = asyncio.Barrier(len(scenarios) + 1)

    async def play(scenario, tenant):
        async def upgrade():
            await barrier.wait()
            await barrier.wait()

        try:
            await scenario(tenant, upgrade)
            assert task_failures(await histories_of(tenant)) == []
        except Exception as error:
            error.add_note(f"in the scenario {scenario.__name__}")
            raise

    async with AsyncExitStack() as exits:
        old_worker = await exits.enter_async_context(release.worker(stack.environment()))
        old_client = await exits.enter_async_context(release.client(stack.environment()))
        tenants = [await exits.enter_async_context(own(replace(stack, client=old_client))) for _, own in scenarios]
        async with asyncio.TaskGroup() as playing:
            for (scenario, _), tenant in zip(scenarios, tenants, strict=True):
                playing.create_task(play(scenario, tenant))
            await barrier.wait()
            # A kill leaves more to today's worker than a clean stop: the inputs and heartbeats of the steps in flight.
            old_worker.kill()
            await old_worker.wait()

            # Today's worker replays only the runs that are open. Those that have closed hold the limits that end a run.
            histories = [history for tenant in tenants for history in await histories_of(tenant)]
            await saved.replay(histories, sandbox.UNCHECKED)

            for tenant in tenants:
                tenant.client = todays_client
                await tenant.clear_log()
            await exits.enter_async_context(worker_process(stack.environment()))
            await barrier.wait()


@pytest.mark.parametrize("version", releases.RELEASED)
@pytest.mark.long
async def test_a_releases_dev_directory_opens_with_its_cluster_and_its_simulated_cloud(stack, tmp_path, version):
    release, directory = await releases.install(version, tmp_path), tmp_path / "dev"
    environment, arguments = stack.environment(TRUEUP_SEALING_KEYS_FILE=None), ("dev", "--simulate", "--dir", directory)
    manifest = {"apiVersion": "trueup/v1", "kind": "AzureCluster", "metadata": {"name": "kept"}}
    manifest["spec"] = {"location": "westeurope"}

    async def ready():
        return (written := dotenv_values(directory / "env")) and written | {"TEMPORAL_CONFIG_FILE": os.devnull}

    async def simulator_shows(settings, page):
        async with simulator_session(settings) as http, http.get(f"/_sim/{page}") as response:
            return await response.json()

    async with release.command(environment, *arguments) as old_dev:
        settings = await until(ready)
        async with release.client(environment | settings) as old_client:
            await old_client.apply(manifest)
        before = await simulator_shows(settings, "resources")
        old_dev.send_signal(signal.SIGTERM)
        assert await old_dev.wait() == 0

    async with child(sys.executable, "-m", "trueup", *arguments, env=environment, cwd=ROOT):
        settings = await until(ready)
        status = await (await Client.connect(settings, patience=PATIENCE)).reconcile("kept")

        assert (status.phase, status.generation) == ("Ready", 1)
        assert await simulator_shows(settings, "resources") == before != {}
