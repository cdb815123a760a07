"""`trueup doctor` finds the broken link between a client and the cloud."""

import json
import os
import socket
from uuid import uuid4

import pytest
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

from tests.rig import releases
from tests.rig.operations import service, with_own_queue
from tests.rig.outscale import own_account
from tests.rig.stack import PATIENCE, trueup, until
from tests.rig.tenant import own_tenant
from trueup import worker
from trueup.cli.doctor_checks import run_checks
from trueup.clouds import registry
from trueup.local.temporal import free_port


async def findings(settings, manifest=None, patience=PATIENCE):
    return {finding.check: finding async for finding in run_checks(settings, manifest, patience)}


def failed(found):
    [finding] = [finding for finding in found.values() if finding.state == "failed"]
    return finding


@pytest.mark.long
async def test_a_client_with_no_credentials_learns_that_the_workers_are_good(tenant):
    bare = dict.fromkeys(("AZURE_CLIENT_SECRET", "AZURE_CLIENT_ID", "AZURE_TENANT_ID"))
    done = await trueup(
        "doctor", "-o", "json", env=tenant.stack.environment(**bare, AZURE_SUBSCRIPTION_ID=tenant.subscription)
    )

    states = {finding["check"]: finding["state"] for finding in json.loads(done.out)}
    assert done.code == 0
    assert states.pop("Allow-list") == "warning"
    assert states.pop("Unmanaged clusters") != "failed"  # Other tests have left some.
    assert set(states.values()) == {"ok"}
    assert {"Temporal", "Search attributes", "Worker", "Azure credentials", "Provider Microsoft.Network"} <= set(states)
    assert await tenant.writes() == []


async def test_an_unregistered_provider_comes_with_the_command_that_registers_it(tenant):
    await tenant.configure(unregistered=["Microsoft.Network", "Microsoft.Compute"])

    found = await findings(tenant.stack.settings, tenant.manifest())

    command = f"az provider register --namespace Microsoft.Network --subscription {tenant.subscription}"
    assert failed(found).remedy == command
    assert found["Provider Microsoft.Compute"].state == "warning"


async def test_a_missing_helm_is_a_failure_only_for_a_manifest_with_charts(tenant, monkeypatch):
    monkeypatch.setitem(registry.MANIFEST_KINDS, "AddonCluster", "tests.rig.addons:ADDON_CLUSTER")
    monkeypatch.setitem(tenant.stack.settings, "TRUEUP_HELM", "no-such-helm")

    async def helm(cni):
        manifest = tenant.manifest(kubernetes={"version": "1.34.3", "cni": cni}) | {"kind": "AddonCluster"}
        return (await findings(tenant.stack.settings, manifest))["Helm"].state

    assert (await helm("none"), await helm("calico")) == ("ok", "failed")


async def test_no_temporal_is_a_failure(stack):
    done = await trueup("doctor", env=stack.environment(TEMPORAL_ADDRESS=f"127.0.0.1:{free_port()}"))

    assert (done.code, done.err) == (1, "")
    assert "connection refused" in done.out
    assert "trueup dev" in done.out


async def test_a_missing_namespace_and_a_missing_worker_are_told_apart(stack):
    nowhere = failed(await findings(stack.settings | {"TEMPORAL_NAMESPACE": "nowhere"}))
    nobody = failed(await findings(stack.settings | {"TRUEUP_TASK_QUEUE": str(uuid4())}, patience=0.1))

    assert "namespace create --namespace nowhere" in nowhere.remedy
    assert (nobody.check, "trueup worker" in nobody.remedy) == ("Worker", True)


async def test_a_wrong_secret_is_found_and_not_shown_and_so_is_a_subscription_outside_the_list(tenant):
    own = await with_own_queue(
        tenant.stack, AZURE_CLIENT_SECRET="not-the-secret", TRUEUP_AZURE_SUBSCRIPTIONS=tenant.subscription
    )
    async with worker.running(own.settings):
        refused = failed(await findings(own.settings, tenant.manifest()))
        outside = failed(await findings(own.settings, tenant.manifest(subscriptionId=str(uuid4()))))

    assert refused.check == "Azure credentials"
    assert "not-the-secret" not in refused.message
    assert "TRUEUP_AZURE_SUBSCRIPTIONS" in outside.remedy


@pytest.mark.long
async def test_doctor_names_the_one_worker_with_a_wrong_secret_and_does_not_fail_on_a_dead_one(tenant, tmp_path):
    own = await with_own_queue(tenant.stack, AZURE_SUBSCRIPTION_ID=tenant.subscription)
    async with service(own, tmp_path) as good, service(own, tmp_path, AZURE_CLIENT_SECRET="not-the-secret") as bad:
        good_name, bad_name = (f"{each.process.pid}@{socket.gethostname()}" for each in (good, bad))

        async def both_poll():
            queue = TaskQueue(name=own.settings["TRUEUP_TASK_QUEUE"])
            request = DescribeTaskQueueRequest(namespace=own.temporal.namespace, task_queue=queue)
            return len((await own.temporal.workflow_service.describe_task_queue(request)).pollers) == 2

        await until(both_poll)
        for _ in range(3):
            [refused] = [each async for each in run_checks(own.settings, None, PATIENCE) if each.state == "failed"]
            assert (refused.check, bad_name in refused.message) == ("Azure credentials", True)
            assert [name.partition("#")[0] for name in refused.workers] == [bad_name]

        bad.process.kill()
        done = await trueup("doctor", env=own.environment())

    assert done.code == 0, done.out
    assert f"On {good_name}" in done.out
    assert f"could not be examined by name\n        On {bad_name}" in done.out


@pytest.mark.parametrize(("customer", "secret"), [(own_tenant, "AZURE_CLIENT_SECRET"), (own_account, "OSC_SECRET_KEY")])
async def test_the_condition_names_the_worker_whose_secret_is_refused(stack, customer, secret):
    own = await with_own_queue(stack)
    async with customer(own) as tenant:
        async with worker.running(own.settings):
            await tenant.apply()
        async with worker.running(own.settings | {secret: "not-the-secret"}):
            await tenant.workflow.signal("reconcile")

            assert f"worker {os.getpid()}@{socket.gethostname()}" in (await tenant.condition("NoCredentials")).message


async def test_a_worker_of_0_1_0_is_still_examined_although_not_by_name(tenant, tmp_path):
    release = await releases.install("0.1.0", tmp_path)
    own = await with_own_queue(tenant.stack, AZURE_CLIENT_SECRET="not-the-secret")
    async with release.worker(own.environment()):
        found = await findings(own.settings, tenant.manifest())

    assert (failed(found).check, found["Listed worker"].state) == ("Azure credentials", "warning")
