"""A program's own workflow calls trueup as a child, under Temporal's default sandbox and converter."""

import importlib
import inspect

import pytest
from temporalio.client import Client
from temporalio.worker import Worker

from tests.rig.stack import ROOT, until
from trueup import starter
from trueup.model import errors


def test_the_package_exports_every_error_that_a_client_raises():
    raised = {name for name, each in inspect.getmembers(errors, inspect.isclass) if issubclass(each, Exception)}

    assert raised - set(starter.__all__) == {"CloudError"}


@pytest.mark.long
async def test_the_example_makes_a_cluster_for_a_pull_request_and_reads_a_failures_reason(tenant, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/previews")
    service = importlib.import_module("service")
    temporal = await Client.connect(tenant.stack.settings["TEMPORAL_ADDRESS"])
    number, manifest = int(tenant.name[1:], 16), tenant.manifest(expireAfter="3d")
    pull_request = temporal.get_workflow_handle(f"pull-request/{number}")

    async def shown(field):
        return (await pull_request.query("preview"))[field]

    async with Worker(temporal, task_queue=service.TASK_QUEUE, workflows=[service.PullRequest]):
        await tenant.deny("/virtualNetworks/[^/]+$")
        await service.notify(temporal, number, manifest)
        assert await until(lambda: shown("problem")) == "RequestDisallowedByPolicy"

        await tenant.clear_faults()
        await service.notify(temporal, number, manifest)
        assert await until(lambda: shown("endpoint")) == (await tenant.status()).outputs["apiEndpoint"]

        await service.notify(temporal, number, None)
        await pull_request.result()
    assert await tenant.cloud() == {}
