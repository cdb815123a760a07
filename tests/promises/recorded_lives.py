"""The lives of the clusters whose histories a release records. Each takes a stack, and returns its tenant's name."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial
from unittest.mock import patch

from temporalio.client import WorkflowFailureError

from tests.clouds.azure.aks.cases import small
from tests.promises.stories import STORIES
from tests.rig.aks import Aks
from tests.rig.fleet import own_fleet
from tests.rig.founding import begin_founding
from tests.rig.outscale import own_account
from tests.rig.pools import BARE, OTHER_SIZE, Pools, pool, undrained
from tests.rig.receiver import receiving
from tests.rig.restarts import OwnWorker
from tests.rig.stack import until
from tests.rig.tenant import own_tenant
from tests.rig.watching import repaired_on_wake_up, watched
from trueup.activities import step_attempt
from trueup.model.limits import RunLimits
from trueup.starter import RequestFailed
from trueup.temporal.connection import task_queue


async def _run_story(story, stack):
    async with story.adapter.tenant(stack) as tenant:
        if story.set_up:
            await story.set_up(tenant)
        for stage in story.stages:
            if stage.before:
                await stage.before(tenant)
            with suppress(RequestFailed):
                await stage.request(tenant)
            await tenant.clear_faults()
    return tenant.name


async def _handle_every_request(stack):
    """Do what no story does: forward a request, plan, wait, pause, interrupt, cancel and forget."""
    async with own_tenant(stack) as tenant:
        name, client, manifest = tenant.name, tenant.client, tenant.manifest(reconcile={"interval": "1s"})

        async def start(kind, value):
            options = {"id": f"{kind}-{name}", "task_queue": task_queue(stack.settings)}
            with suppress(WorkflowFailureError):
                await stack.temporal.execute_workflow(kind, value, **options)

        await start("CheckWorker", {})
        await client.plan(manifest)
        await tenant.fault("PUT", "/natGateways/", when="hold", times=1)
        await client.apply(manifest, wait=False)
        await tenant.held()
        await tenant.workflow.cancel()
        await client.wait(name, "RollingBack")
        await tenant.release()
        await client.wait(name, "Failed")

        await start("CreateCluster", manifest)
        await asyncio.sleep(2.5)  # This allows a few quiet passes.
        await client.pause(name, duration="1h")
        await client.reconcile(name)
        await tenant.workflow.signal("resume")
        await start("ReconcileCluster", {"name": name})
        await client.forget(name)

        await client.apply(manifest, adopt=True)
        await tenant.fault("PATCH|PUT", status=409, code="ScopeLocked")
        await client.apply(tenant.manifest(tags={"a": "b"}), wait=False)
        await tenant.condition("ScopeLocked")
        await tenant.clear_faults()
        await tenant.fault("PUT", "/natGateways/", when="stall", times=1)
        gateway = {"role": "node", "natGateway": {"idleTimeoutMinutes": 10}}
        await client.apply(tenant.manifest(subnets=[gateway]), wait=False)
        await tenant.held()
        await client.delete(name, wait=False)
        await tenant.release()
        await start("DeleteCluster", {"name": name})
    return name


async def _run_a_pool(stack):
    async with own_tenant(stack) as tenant:
        pools = Pools(tenant)
        await pools.apply(pool(2))
        await tenant.remove(pools.id(1))
        await pools.reconcile()
        await tenant.client.apply(pools.manifest(pool(1, vmSize=OTHER_SIZE)), allow_destroy=True)
        await tenant.client.delete(tenant.name)
    return tenant.name


async def _run_on_outscale(stack):
    """Cover what assigned ids bring: checkpoints, steps of several activities, links and an unconfirmed create."""
    groups = dict.fromkeys(("worker", "controlPlane", "node"), False)
    async with own_account(stack) as account:
        await account.deny("CreateTags")
        with suppress(RequestFailed):
            await account.apply(securityGroups=groups)
        await account.clear_faults()
        await account.fault("CreatePublicIp", when="drop", times=1)
        await account.apply(securityGroups=groups)
        await account.call("DeleteNatService", NatServiceId=(await account.named("public-a-nat"))[0])
        await account.at_rest()
        await account.client.reconcile(account.name)
        await account.client.delete(account.name)
    return account.name


async def _be_watched_and_woken(stack):
    """The watcher wakes a cluster and its pool. The pool then continues as new, and so carries its watch."""
    async with own_tenant(stack) as tenant:
        pools = Pools(tenant)

        async def is_tagged():
            return (await tenant.get(tenant.group))["tags"]["team"] == "platform"

        async def edit_a_tag():
            await tenant.set_tags(tenant.group, {"team": "someone else"})
            await until(is_tagged)

        async def remove_the_machine():
            [number] = await pools.numbers()
            await tenant.remove(pools.id(number))
            await until(lambda: pools.has_exactly(1))

        await pools.apply(undrained(1), tags={"team": "platform"}, reconcile={"interval": "1s"})
        assert await repaired_on_wake_up(tenant, tenant.workflow, edit_a_tag)
        assert await repaired_on_wake_up(tenant, pools.workflow(), remove_the_machine)
        await watched(pools.workflow())
        first = (await pools.workflow().describe()).run_id
        while (await pools.workflow().describe()).run_id == first:
            await pools.workflow().signal("padding", "x" * 250_000)
            await pools.reconcile()
        await tenant.client.delete(tenant.name)
    return tenant.name


async def _expire_with_a_webhook(stack):
    """The receiver falls silent before the cluster expires, so the last events are left to `DeliverEvents`."""
    async with (
        receiving() as receiver,
        OwnWorker(stack, "with-a-webhook", receiver.settings) as worker,
        own_tenant(replace(stack, client=worker.client)) as tenant,
    ):
        await tenant.apply(**BARE)
        await receiver.is_asked(2)
        receiver.is_awake.clear()
        uid = (await tenant.client.apply(tenant.manifest(**BARE, expireAfter="2s"), allow_destroy=True)).uid
        await tenant.workflow.result()
        receiver.is_awake.set()
        await stack.temporal.get_workflow_handle(f"events/{tenant.name}/{uid}").result()
    return tenant.name


async def _upgrade_aks(stack):
    """The upgrade outlasts its activity, which hands the operation to the workflow."""
    async with own_tenant(stack) as tenant:
        await tenant.client.apply(small(tenant, kubernetes={"version": "1.32"}))
        await tenant.client.kubeconfig(tenant.name)
        await Aks(tenant).make_slow(3)
        with patch.dict(step_attempt.HAND_OVER_AFTER, {True: 1.0}):
            await tenant.client.apply(small(tenant, kubernetes={"version": "1.33"}))
        await tenant.client.delete(tenant.name)
    return tenant.name


async def _begin_kubernetes(stack):
    """No machine boots, so the cluster is deleted while it waits for its first one. It has its authorities by then."""
    async with own_tenant(stack) as tenant:
        await begin_founding(tenant)
        await tenant.client.kubeconfig(tenant.name)
        await tenant.client.authorities(tenant.name)
        await tenant.client.delete(tenant.name)
    return tenant.name


async def _be_discovered(stack):
    async with own_tenant(stack) as tenant:
        await tenant.apply(**BARE)
        await tenant.lose_state()
        await tenant.client.discover(cloud="azure", accounts=[tenant.subscription])
    return tenant.name


async def _roll_out(stack):
    """The first wave is approved, and the rollout is aborted at the second. A low limit makes it continue as new."""
    async with own_tenant(stack) as tenant, own_fleet(tenant) as fleet:
        gates = {"waves": ["stage=dev"], "approve_before": ["stage=dev", "stage=prod"]}
        plan = await fleet.rollouts.plan(fleet.name, fleet.manifests(["dev", "prod"]), **gates)
        plan.state.limits = RunLimits(history_events=10)
        await fleet.rollouts.run(plan, wait=False)
        await fleet.wait_for_gate("wave-1")
        await fleet.rollouts.approve(fleet.name)
        await fleet.wait_for_gate("wave-2")
        await fleet.rollouts.abort(fleet.name)
    return tenant.name


LIVES = {story.name: partial(_run_story, story) for story in STORIES if story.saved} | {
    "requests": _handle_every_request,
    "pool": _run_a_pool,
    "outscale": _run_on_outscale,
    "watched": _be_watched_and_woken,
    "webhook": _expire_with_a_webhook,
    "aks": _upgrade_aks,
    "kubernetes": _begin_kubernetes,
    "discovered": _be_discovered,
    "rollout": _roll_out,
}
"""Each life, by the name that its files get."""
