"""What holds one cluster back, and when it counts as done."""

import pytest

from tests.rig.pools import OTHER_SIZE, Pools, undrained
from trueup.starter import Refused

FROZEN = {"budgets": [{"nodes": "0"}]}


@pytest.mark.long
async def test_a_wave_whose_machines_wait_on_a_budget_is_not_done(fleet):
    before = fleet.manifest("dev", machinePools=[undrained(1, disruption=FROZEN)])
    after = fleet.manifest("dev", machinePools=[undrained(1, vmSize=OTHER_SIZE, disruption=FROZEN)])
    await fleet.client.apply(before)

    await fleet.start([after, fleet.manifest("prod")], waves=["stage=dev"])
    status = await fleet.wait_for_states(dev="Rolling")
    assert "the budget allows 0" in fleet.rows(status)["dev"].message
    assert (await fleet.client.status(fleet.cluster("dev"))).applied_generation == 2
    status = await fleet.rollouts.abort(fleet.name)
    assert fleet.states(status) == {"dev": "Applied", "prod": "NotStarted"}

    # Running it again finds nothing to change in dev, and must not take that for done.
    await fleet.start([after, fleet.manifest("prod")], waves=["stage=dev"])
    assert "has not settled" in fleet.rows(await fleet.wait_for_gate("held-1"))["dev"].message
    assert "prod" not in await fleet.releases()
    await fleet.rollouts.abort(fleet.name)

    # The machine waits for the earlier change, which is no reason to hold up a change of tags.
    tagged = fleet.manifest("dev", "2", machinePools=after["spec"]["machinePools"])
    assert (await fleet.rollouts.start(fleet.name, [tagged])).phase == "Succeeded"


@pytest.mark.soak
async def test_a_wave_goes_on_once_its_deferred_machines_have_rolled(fleet):
    only_on_request = {"budgets": [{"nodes": "0", "reasons": ["Drifted"]}]}
    await fleet.client.apply(fleet.manifest("dev", machinePools=[undrained(1, disruption=only_on_request)]))
    after = fleet.manifest("dev", machinePools=[undrained(1, vmSize=OTHER_SIZE, disruption=only_on_request)])
    await fleet.start([after, fleet.manifest("prod")], waves=["stage=dev"])
    await fleet.wait_for_states(dev="Rolling", prod="Pending")

    await fleet.client.replace_machine(fleet.cluster("dev"), f"{fleet.cluster('dev')}-nodes-1")

    assert (await fleet.end()).phase == "Succeeded"
    written = await fleet.written()
    assert written == sorted(written)
    [machine] = (await Pools(fleet.tenant).vms()).values()
    assert machine["properties"]["hardwareProfile"]["vmSize"] == OTHER_SIZE


@pytest.mark.long
async def test_a_cluster_that_degrades_in_its_soak_fails_and_one_that_stays_healthy_passes(fleet):
    reporting = {"reconcile": {"interval": "1h", "drift": "report"}}
    await fleet.start(fleet.manifests(["dev", "prod"], **reporting), waves=["stage=dev"], soak="1h")
    await fleet.wait_for_states(dev="Soaking", prod="Pending")
    await fleet.tenant.set_tags(fleet.tenant.group_id(fleet.cluster("dev")), {"release": "portal"})
    await fleet.client.reconcile(fleet.cluster("dev"))

    status = await fleet.end()
    assert (status.phase, fleet.states(status)) == ("Failed", {"dev": "Failed", "prod": "NotStarted"})
    assert "did not stay healthy" in fleet.rows(status)["dev"].message

    status = await fleet.rollouts.start(fleet.name, [fleet.manifest("dev", "2")], soak="1s")
    outcomes = await fleet.temporal.get_workflow_handle(f"cluster/{fleet.cluster('dev')}").query("outcomes")
    assert (status.phase, [outcome["verb"] for outcome in outcomes[-2:]]) == ("Succeeded", ["apply", "reconcile"])


@pytest.mark.long
async def test_paused_changed_and_deleted_clusters_are_held_and_their_wave_needs_an_approval(fleet):
    shorts = ["dev1", "dev2", "dev3", "dev4", "dev5", "prod"]
    await fleet.create(shorts)
    await fleet.start(fleet.manifests(shorts, "2"), waves=["stage=dev"], approve_before=["stage=dev"])
    for short in ("dev1", "dev2"):
        await fleet.client.pause(fleet.cluster(short), reason="incident 7")
    await fleet.client.apply(fleet.manifest("dev3", "theirs"))
    await fleet.client.delete(fleet.cluster("dev4"))
    await fleet.tenant.set_tags(fleet.tenant.group_id(fleet.cluster("dev5")), {"release": "drift"})

    await fleet.rollouts.approve(fleet.name)
    status = await fleet.wait_for_gate("held-1")
    rows = fleet.rows(status)
    assert fleet.states(status) == dict.fromkeys(shorts[:4], "Held") | {"dev5": "Done", "prod": "Pending"}
    assert "incident 7" in rows["dev1"].message
    assert "changed since its plan was reviewed" in rows["dev3"].message
    assert all(rows[short].name in status.message for short in shorts[:4])

    await fleet.client.resume(fleet.cluster("dev1"))
    await fleet.wait_for_states(dev1="Done")
    await fleet.rollouts.approve(fleet.name, "held-1")
    status = await fleet.end()
    assert status.phase == "Succeeded"
    assert f"skipped: {fleet.cluster('dev2')}" in status.message
    assert await fleet.releases() == {"dev1": "2", "dev2": "1", "dev3": "theirs", "dev5": "2", "prod": "2"}


@pytest.mark.long
async def test_a_turn_whose_fresh_plan_would_destroy_more_than_the_reviewed_one_is_held(fleet):
    await fleet.create(["dev"])
    subnets = [{"name": "other", "role": "cluster", "securityGroup": False, "routeTable": False, "natGateway": False}]
    with pytest.raises(Refused, match=r"would delete subnet all.*--allow-destroy"):
        await fleet.start([fleet.manifest("dev", subnets=subnets)])

    await fleet.start([fleet.manifest("dev", "2")], approve_before=["stage"])
    # A public IP that has vanished comes back with another address, which needs consent.
    cloud = await fleet.tenant.cloud()
    for collection in ("loadBalancers", "publicIPAddresses"):
        await fleet.tenant.remove(next(path for path in cloud if path.split("/")[-2] == collection))
    await fleet.rollouts.approve(fleet.name)

    assert "nobody has agreed to" in fleet.rows(await fleet.wait_for_gate("held-1"))["dev"].message
    assert await fleet.written() == []


@pytest.mark.long
async def test_a_cluster_is_in_one_rollout_at_a_time_and_a_terminated_rollout_lets_go_of_it(fleet):
    first, other = fleet.manifests(["dev1", "dev2"]), f"{fleet.name}-other"
    started = await fleet.start(first, approve_before=["stage"])
    assert started.gate.name == "wave-1"
    assert (await fleet.start(first, approve_before=["stage"])).id == started.id
    with pytest.raises(Refused, match="is running, with other manifests"):
        await fleet.start(first[:1])
    with pytest.raises(Refused, match=f"cluster {fleet.cluster('dev2')} is in rollout {fleet.name},"):
        await fleet.rollouts.start(other, fleet.manifests(["dev2", "dev3"], "2"))
    assert await fleet.written() == []

    await fleet.workflow().terminate()
    assert (await fleet.rollouts.status(fleet.name)).phase == "Aborted"
    await fleet.rollouts.start(other, fleet.manifests(["dev2", "dev3"], "2"))
    assert await fleet.releases() == {"dev2": "2", "dev3": "2"}

    await fleet.start([fleet.manifest("dev1")], approve_before=["stage"])
    await fleet.wait_for_gate("wave-1")
    await fleet.turn("dev1").terminate()
    await fleet.rollouts.approve(fleet.name)
    assert "its turn was stopped" in fleet.rows(await fleet.end())["dev1"].message


@pytest.mark.long
async def test_a_new_spoke_is_planned_after_its_new_hub_and_is_put_back_before_it(fleet):
    def manifests(release):
        vnet = {"name": f"{fleet.cluster('hub')}-vnet", "resourceGroup": fleet.cluster("hub")}
        subnet = fleet.manifest("hub")["spec"]["subnets"][0] | {"cidrs": ["10.101.0.0/20"]}
        network = {"vnet": {"cidrs": ["10.101.0.0/16"]}, "subnets": [subnet], "peerings": [{"vnet": vnet}]}
        hub = {"vnet": {"cidrs": ["10.100.0.0/16"]}, "subnets": [subnet | {"cidrs": ["10.100.0.0/20"]}]}
        return [fleet.manifest("edge", release, **network), fleet.manifest("hub", release, **hub)]

    with pytest.raises(Refused, match=r"edge \(wave 1\) depends on .*hub \(wave 2\)"):
        await fleet.start(manifests("1"), waves=["stage=edge"])
    with pytest.raises(Refused, match=r"nothing was changed:\ncluster .*edge: "):
        await fleet.start(manifests("1")[:1])
    plan = await fleet.rollouts.plan(fleet.name, manifests("1"))
    assert [each.name for each in plan.unplanned] == [fleet.cluster("edge")]
    await fleet.rollouts.run(plan)
    assert await fleet.releases() == {"hub": "1", "edge": "1"}

    await fleet.rollouts.start(fleet.name, manifests("2"))
    await fleet.tenant.clear_log()
    await fleet.rollouts.revert(fleet.name)
    written = await fleet.written()
    assert (written == sorted(written), await fleet.releases()) == (True, {"hub": "1", "edge": "1"})


@pytest.mark.long
async def test_a_new_try_soaks_a_cluster_whose_soak_was_cut_short_before_the_next_wave(fleet):
    manifests = fleet.manifests(["dev", "prod"])
    for _ in range(2):
        await fleet.start(manifests, waves=["stage=dev"], soak="1h")
        await fleet.wait_for_states(dev="Soaking", prod="Pending")
        assert fleet.states(await fleet.rollouts.abort(fleet.name)) == {"dev": "Applied", "prod": "NotStarted"}

    status = await fleet.rollouts.start(fleet.name, manifests, waves=["stage=dev"], soak="10ms")
    assert fleet.states(status) == {"dev": "Done", "prod": "Done"}
    assert await fleet.applies(["dev"]) == {"dev": 1}


@pytest.mark.long
async def test_a_revert_covers_a_cluster_that_the_first_try_changed_and_the_second_only_repaired(fleet):
    rarely = {"reconcile": {"interval": "1h"}}
    await fleet.create(["dev"], **rarely)
    manifests = fleet.manifests(["dev"], "2", **rarely)
    await fleet.rollouts.start(fleet.name, manifests)
    await fleet.tenant.set_tags(fleet.tenant.group_id(fleet.cluster("dev")), {"release": "portal"})
    assert fleet.states(await fleet.rollouts.start(fleet.name, manifests)) == {"dev": "Done"}

    await fleet.rollouts.revert(fleet.name)

    assert await fleet.releases() == {"dev": "1"}


@pytest.mark.long
async def test_a_cluster_whose_workflow_is_stuck_is_held_with_the_cause_and_does_not_keep_an_abort_waiting(fleet):
    await fleet.start([fleet.manifest("dev")], approve_before=["stage"])
    stuck = await fleet.temporal.start_workflow("Unknown", id=f"cluster/{fleet.cluster('dev')}", task_queue="trueup")
    try:
        await fleet.rollouts.approve(fleet.name)
        assert "is stuck" in fleet.rows(await fleet.wait_for_gate("held-1"))["dev"].message
        assert (await fleet.rollouts.abort(fleet.name)).phase == "Aborted"
    finally:
        await stuck.terminate()
