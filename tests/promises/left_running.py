"""The states in which the upgrade test leaves clusters on a release, and how each must end on today's worker.

Each scenario is a function of a tenant and of `upgrade`. Until `await upgrade()`, the worker and `tenant.client` are
the release's. Afterwards they are today's, and the simulator's log holds only what today's worker has sent.
"""

from collections import Counter

import pytest
from packaging.version import Version

from tests.clouds.azure.aks.cases import aks_writes, small
from tests.promises.azure import TAGS_API, tidy
from tests.rig.aks import Aks
from tests.rig.fleet import own_fleet
from tests.rig.founding import founding_manifest
from tests.rig.outscale import own_account
from tests.rig.pools import BARE, OTHER_SIZE, Pools, pool
from tests.rig.stack import PATIENCE, until
from tests.rig.tenant import own_tenant
from tests.rig.watching import watch_status, watched
from trueup.model.watch import WAKE_SIGNAL
from trueup.starter import Client, Refused, RequestFailed

_SCENARIOS = []
DATA_DISKS = [{"name": "data", "sizeGB": 8}]
_GUARDED = {"name": "all", "role": "cluster", "securityGroup": {"name": "nsg"}, "routeTable": False}
SMALL = {"subnets": [_GUARDED | {"natGateway": False}]}
WITH_GATEWAY = {"subnets": [_GUARDED | {"natGateway": {"name": "nat", "publicIPs": [{"name": "nat-ip"}]}}]}


def scenario(own=own_tenant, since="0.1.0", only=None):
    """Register a scenario for every release from `since` on, or for `only` one whose own behaviour it is about."""

    def register(function):
        _SCENARIOS.append((function, own, since, only))
        return function

    return register


def scenarios_for(version):
    """Return each scenario that this release can play, with the function that gives its tenant."""
    return [
        (function, own)
        for function, own, since, only in _SCENARIOS
        if Version(since) <= Version(version) and only in (None, version)
    ]


async def current_run(workflow):
    return (await workflow.describe()).run_id


async def checks_in_run(workflow):
    """Return the id of the current run, and how many drift checks it has started."""
    history = await workflow.fetch_history()
    names = Counter(event.activity_task_scheduled_event_attributes.activity_type.name for event in history.events)
    return history.run_id, names["MakePlan"] + names["PlanPool"]


async def next_run(workflow):
    """Wait for the current run to continue as new."""
    async for _ in workflow.fetch_history_events(wait_new_event=True):
        pass


async def await_checks(workflow, count):
    """Wait until the workflow has started this many more checks, in whichever runs. A watched one is woken for them."""
    run_id, before = await checks_in_run(workflow)
    made = {run_id: 0}

    async def poll():
        if (status := await watch_status(workflow)) and status.accepted:
            await workflow.signal(WAKE_SIGNAL)
        current, checks = await checks_in_run(workflow)
        made[current] = checks - (before if current == run_id else 0)
        return sum(made.values()) >= count

    await until(poll)


async def assert_quiet(tenant):
    """The cluster is healthy, and a pass that reads every resource writes nothing."""
    status = await tenant.client.reconcile(tenant.name)
    assert (status.phase, [c for c in status.conditions if c.degrades]) == ("Ready", [])
    assert await tenant.writes() == []


async def assert_wrote_at_most(tenant, *allowed):
    """Each of `allowed` permits one write. It is a method and a resource's name, with `*` for the cluster's name."""
    accepted = [call for call in await tenant.writes() if call["status"] < 400]
    paths = [(call["method"], call["path"].removesuffix(TAGS_API)) for call in accepted]
    written = Counter(f"{method} {path.rpartition('/')[2].replace(tenant.name, '*')}" for method, path in paths)
    assert not written - Counter(allowed), f"extra writes: {written - Counter(allowed)}"
    await tenant.clear_log()


def _launch(number):
    return [f"PUT *-nodes-{number}-nic", f"PUT *-nodes-{number}", f"PATCH *-nodes-{number}-osdisk"]


def _termination(number):
    return [f"DELETE *-nodes-{number}", f"DELETE *-nodes-{number}-nic"]


async def await_worker(tenant):
    """Wait for today's worker to start. A call that only reads gives up sooner than that takes on a busy machine."""
    options = {"id": f"check/{tenant.name}", "task_queue": tenant.stack.settings["TRUEUP_TASK_QUEUE"]}
    await tenant.stack.temporal.execute_workflow("CheckWorker", {}, **options)


async def stall(tenant, method, path):
    await tenant.fault(method, path, when="stall", times=1)


# Clusters at rest


@scenario(only="0.1.0")
async def idle_past_continue_as_new(tenant, upgrade):
    """Two runs of the cluster end by their count of checks, and a run of its pool ends by its count of events.

    It takes two runs, because continuing as new at every 50th check would agree with every second 25th. Later
    releases state these limits in each run's input.
    """
    pools = Pools(tenant)
    await pools.apply(pool(1), reconcile={"interval": "100ms"})
    first_pool_run = await current_run(pools.workflow())
    await tenant.client.reconcile(tenant.name)  # The create's own run is over once this is answered.
    for _ in range(2):
        await next_run(tenant.workflow)
    if await current_run(pools.workflow()) == first_pool_run:
        await next_run(pools.workflow())
    await _hold_late_in_a_run(tenant)
    before = await tenant.cloud()

    await upgrade()

    await tenant.clear_faults()
    await tenant.release()
    await next_run(tenant.workflow)
    await await_checks(tenant.workflow, 3)
    await await_checks(pools.workflow(), 3)
    await watched(tenant.workflow)
    await watched(pools.workflow())
    await assert_quiet(tenant)
    assert await tenant.cloud() == before


async def _hold_late_in_a_run(tenant):
    """Hold the cluster's reads, so that the run which today's worker inherits has a long history of idle checks."""

    async def is_late():
        return (await checks_in_run(tenant.workflow))[1] >= 12

    while True:
        await until(is_late)
        await tenant.fault("GET", "/loadBalancers", when="hold")
        await tenant.held()
        if await is_late():
            return
        await tenant.clear_faults()
        await tenant.release()


@scenario()
async def past_the_limit_on_events(tenant, upgrade):
    """Checks that were asked for do not count towards continue-as-new, so only its length ends this run."""
    await tenant.apply(**BARE)
    await tenant.client.reconcile(tenant.name)
    first = await current_run(tenant.workflow)
    while await current_run(tenant.workflow) == first:
        await tenant.client.reconcile(tenant.name)

    await upgrade()

    await assert_quiet(tenant)


@scenario()
async def past_the_limits_on_bytes(tenant, upgrade):
    """Signals that nothing handles make the histories of a cluster and its pool large while they are still short."""
    pools = Pools(tenant)
    await pools.apply(pool(1))
    await pools.reconcile()
    for workflow in (tenant.workflow, pools.workflow()):
        first = await current_run(workflow)
        while await current_run(workflow) == first:
            await workflow.signal("padding", "x" * 250_000)
            await pools.reconcile()

    await upgrade()

    await assert_quiet(tenant)


@scenario()
async def pool_with_data_disks(tenant, upgrade):
    pools = Pools(tenant)
    await pools.apply(pool(2, dataDisks=DATA_DISKS), reconcile={"interval": "2s"})
    before = await tenant.cloud()

    await upgrade()

    await await_checks(pools.workflow(), 3)
    await assert_quiet(tenant)
    assert await tenant.cloud() == before


@scenario(since="0.2.0")
async def watched_for_drift(tenant, upgrade):
    """Today's worker takes over the release's watcher, and the watches in the memos."""
    pools = Pools(tenant)
    await pools.apply(pool(1), tags={"team": "platform"}, reconcile={"interval": "2s"})
    await watched(tenant.workflow)
    await watched(pools.workflow())

    await upgrade()

    async def is_repaired():
        return (await tenant.get(tenant.group))["tags"]["team"] == "platform"

    await tenant.set_tags(tenant.group, {"team": "someone else"})
    await until(is_repaired)
    await watched(tenant.workflow)
    await assert_wrote_at_most(tenant, "PATCH *")
    await assert_quiet(tenant)


@scenario(own_account)
async def on_outscale(account, upgrade):
    await account.apply(reconcile={"interval": "2s"})
    before = await account.cloud()

    await upgrade()

    await await_checks(account.workflow, 3)
    await assert_quiet(account)
    await account.apply(reconcile={"interval": "2s"})  # The same manifest adds none of a new cluster's tags.
    assert await account.cloud() == before
    status = await account.client.delete(account.name)
    assert (status.leftovers, await account.cloud()) == ([], {})


@scenario(only="0.1.0")
async def with_a_manifest_that_is_now_refused(tenant, upgrade):
    """The release took a restriction that another rule of the same name overrode."""
    rule = {"name": "allow_apiserver", "priority": 300, "sources": ["10.0.0.0/8"], "destinationPorts": ["6443"]}
    subnet = SMALL["subnets"][0] | {"securityGroup": {"name": "nsg", "rules": [rule]}}
    manifest = tenant.manifest(subnets=[subnet], apiServer={"allowedSources": ["198.51.100.0/24"]})
    rule_id = f"{tenant.id('networkSecurityGroups', 'nsg')}/securityRules/allow_apiserver"
    await tenant.client.apply(manifest)

    await upgrade()

    with pytest.raises((Refused, RequestFailed), match="allowedSources"):
        await tenant.client.apply(manifest)
    await assert_quiet(tenant)
    await tenant.remove(rule_id)
    await tenant.client.reconcile(tenant.name)
    await tenant.get(rule_id)
    assert ((await tenant.client.delete(tenant.name)).leftovers, await tenant.cloud()) == ([], {})


@scenario()
async def paused_with_drift(tenant, upgrade):
    rule = f"{tenant.id('networkSecurityGroups', 'nsg')}/securityRules/allow_apiserver"
    await Pools(tenant).apply(pool(1), **SMALL)
    await tenant.client.pause(tenant.name, reason="maintenance")
    await tenant.remove(rule)

    await upgrade()

    assert (await tenant.client.reconcile(tenant.name)).phase == "Paused"
    assert await tenant.writes() == []
    await tenant.client.resume(tenant.name)
    await tenant.client.reconcile(tenant.name)
    await tenant.get(rule)
    await assert_wrote_at_most(tenant, "PUT nsg")
    await assert_quiet(tenant)


# Clusters in the middle of a request


@scenario()
async def blocked_by_a_lock(tenant, upgrade):
    await tenant.apply(**SMALL)
    lock = await tenant.lock(tenant.id("networkSecurityGroups", "nsg"), "ReadOnly")
    await tenant.client.apply(tenant.manifest(**SMALL, sshSources=["198.51.100.7/32"]), wait=False)
    await tenant.condition("ScopeLocked")

    await upgrade()

    await tenant.condition("ScopeLocked")
    await tenant.remove(lock)
    await tenant.workflow.signal("reconcile")  # This cuts the back-off short.
    await tenant.client.wait(tenant.name, "Ready")
    await tenant.get(f"{tenant.id('networkSecurityGroups', 'nsg')}/securityRules/allow_ssh")
    await assert_wrote_at_most(tenant, "PUT nsg")
    await assert_quiet(tenant)


@scenario()
async def mid_create(tenant, upgrade):
    await stall(tenant, "PUT", "/natGateways/")
    await tenant.client.apply(Pools(tenant).manifest(pool(1), **WITH_GATEWAY), wait=False)
    await tenant.held()
    await until(lambda: _has_only_unfinished(tenant, "nat", "all"))

    await upgrade()

    await tenant.release()
    await tenant.client.wait(tenant.name, "Ready")
    assert await Pools(tenant).has_exactly(1)
    await assert_wrote_at_most(tenant, "PUT all", *_launch(1))
    await assert_quiet(tenant)


async def _has_only_unfinished(tenant, *names):
    return {each.name for each in (await tenant.status()).resources if each.state != "Ready"} <= set(names)


@scenario()
async def mid_rollback(tenant, upgrade):
    await tenant.apply(**SMALL)
    before = await tenant.cloud()
    await tenant.deny("/subnets/all$")
    await stall(tenant, "DELETE", "/natGateways/")
    await tenant.client.apply(tenant.manifest(**WITH_GATEWAY), wait=False)
    await tenant.held()

    await upgrade()

    await tenant.release()
    await until(lambda: _has_left(tenant, "RollingBack"))
    assert "ChangeFailed" in [condition.reason for condition in (await tenant.client.reconcile(tenant.name)).conditions]
    assert tidy(await tenant.cloud()) == tidy(before)
    # After 0.1.0, this change also tags the group, and its rollback takes that back.
    await assert_wrote_at_most(tenant, "DELETE nat-ip", "PATCH *")


async def _has_left(tenant, phase):
    return (await tenant.status()).phase != phase


async def _roll_across_the_upgrade(tenant, upgrade, method, **fields):
    """Change the size of two machines. The upgrade comes while the first such call on a VM is in progress."""
    pools = Pools(tenant)
    fields |= {"zones": [1], "disruption": {"budgets": [{"nodes": 1}]}}
    await pools.apply(pool(2, **fields))
    await stall(tenant, method, "/virtualMachines/")
    await tenant.client.apply(pools.manifest(pool(2, vmSize=OTHER_SIZE, **fields)), allow_destroy=True, wait=False)
    await tenant.held()

    await upgrade()

    await tenant.release()
    await tenant.client.wait(tenant.name, "Ready")
    sizes = [vm["properties"]["hardwareProfile"]["vmSize"] for vm in (await pools.vms()).values()]
    assert sizes == [OTHER_SIZE] * 2
    return pools


@scenario()
async def mid_roll(tenant, upgrade):
    pools = await _roll_across_the_upgrade(tenant, upgrade, "PUT")

    assert await pools.has_exactly(2)
    await assert_wrote_at_most(tenant, "PATCH *-nodes-3-osdisk", *_termination(1), *_launch(4), *_termination(2))
    await assert_quiet(tenant)


@scenario(only="0.1.0")
async def mid_roll_that_loses_a_data_disk(tenant, upgrade):
    pools = await _roll_across_the_upgrade(tenant, upgrade, "DELETE", dataDisks=DATA_DISKS)

    assert await pools.counts() == {"virtualMachines": 2, "networkInterfaces": 2, "disks": 4}
    assert (await pools.resources("disks"))[pools.machine(2) + "_data"]["managedBy"] == pools.id(4)
    # The release had already replaced the first machine with an empty disk, and planned to delete the old one.
    disks = ["DELETE *-nodes-1_data", "PATCH *-nodes-2_data"]
    await assert_wrote_at_most(tenant, "DELETE *-nodes-1-nic", *_launch(4), *_termination(2), *disks)
    await assert_quiet(tenant)


@scenario(since="0.2.0")
async def mid_roll_with_data_disks(tenant, upgrade):
    pools = await _roll_across_the_upgrade(tenant, upgrade, "DELETE", dataDisks=DATA_DISKS)

    disks = await pools.resources("disks")
    assert {disks[pools.machine(number) + "_data"]["managedBy"] for number in (1, 2)} == {pools.id(3), pools.id(4)}
    assert await pools.counts() == {"virtualMachines": 2, "networkInterfaces": 2, "disks": 4}
    await tenant.clear_log()
    await assert_quiet(tenant)


@scenario(since="0.2.0")
async def mid_aks_upgrade(tenant, upgrade):
    await tenant.client.apply(small(tenant, kubernetes={"version": "1.32"}))
    await Aks(tenant).make_slow(3600)
    await tenant.client.apply(small(tenant, kubernetes={"version": "1.33"}), wait=False)
    await tenant.held()

    await upgrade()

    await Aks(tenant).fast_forward(3600)
    await tenant.client.wait(tenant.name, "Ready")
    assert await aks_writes(tenant) == ["PUT system"]
    await tenant.clear_log()
    await assert_quiet(tenant)
    assert ((await tenant.client.delete(tenant.name)).leftovers, await tenant.cloud()) == ([], {})


@scenario(since="0.2.0")
async def mid_founding(tenant, upgrade):
    """No machine boots here. The authorities that the release has sealed must open."""
    await tenant.client.apply(founding_manifest(tenant), wait=False)
    await until(Pools(tenant).vms)

    await upgrade()

    await await_worker(tenant)
    assert "PRIVATE KEY" in await tenant.client.authorities(tenant.name)
    assert ((await tenant.client.delete(tenant.name)).leftovers, await tenant.cloud()) == ([], {})


@scenario(since="0.2.0")
async def rollout_at_a_gate(tenant, upgrade):
    await tenant.apply(**BARE)
    async with own_fleet(tenant) as fleet:
        # The proxy for the release's client has no rollouts. So this one is started as from Temporal's own tools.
        fleet.rollouts = (await Client.connect(tenant.stack.settings, patience=PATIENCE)).rollouts
        value = {"manifests": fleet.manifests(["dev", "prod"]), "waves": ["stage=dev"], "approveBefore": ["stage=prod"]}
        queue = tenant.stack.settings["TRUEUP_TASK_QUEUE"]
        await fleet.temporal.start_workflow("RolloutClusters", value, id=fleet.workflow().id, task_queue=queue)
        await fleet.wait_for_gate("wave-2")

        await upgrade()

        await await_worker(tenant)
        await fleet.rollouts.approve(fleet.name)
        assert fleet.states(await fleet.end()) == {"dev": "Done", "prod": "Done"}
        assert set(await fleet.written()) == {"prod"}


@scenario()
async def mid_delete(tenant, upgrade):
    await Pools(tenant).apply(pool(1))
    await stall(tenant, "DELETE", "/virtualMachines/")
    await tenant.client.delete(tenant.name, wait=False)
    await tenant.held()

    await upgrade()

    await tenant.release()
    status = await tenant.client.wait(tenant.name, "Deleted")
    assert (status.leftovers, await tenant.cloud()) == ([], {})
    await assert_wrote_at_most(tenant, "DELETE *-nodes-1-nic", "PATCH pip-*-apiserver", "DELETE *")
