"""Promise 9: whatever an apply would change is in its plan, and an apply that is given a plan does no more."""

import json

import pytest

from tests.rig.outscale import own_account
from tests.rig.pools import BARE, Pools, pool, reasons
from tests.rig.stack import trueup
from trueup.starter import Refused, RequestFailed


def guarded(port="443", sources=("10.0.0.0/8",), **options):
    rule = {"name": "https", "priority": 300, "sources": list(sources), "destinationPorts": [port]}
    group = {"name": "nsg", "rules": [rule]} | options
    return {"subnets": [BARE["subnets"][0] | {"securityGroup": group}]}


def shown(preview):
    return [(c.action, c.kind, f.path, f.from_, f.to) for c in preview.changes for f in c.fields]


async def test_a_change_to_how_trueup_will_act_is_in_the_plan_and_in_the_events(tenant):
    await tenant.apply(**guarded(onDelete="keep"), deletionProtection=True)
    protected = {"deletionProtection": True}
    changes = [
        (guarded(onDelete="keep"), ("deletionProtection", True, False)),
        (guarded(onDelete="keep") | protected | {"onFailure": "retry"}, ("onFailure", "rollback", "retry")),
        (guarded() | protected, ("securityGroup[nsg].onDelete", "keep", "delete")),
        (guarded(onDelete="keep", adopt=True) | protected, ("securityGroup[nsg].adopt", False, True)),
        (guarded(onDelete="keep", drift="report") | protected, ("securityGroup[nsg].drift", "repair", "report")),
        (guarded(onDelete="keep", authoritative=True) | protected, ("securityGroup[nsg].authoritative", False, True)),
        (
            guarded(onDelete="keep") | protected | {"reconcile": {"interval": "60m", "drift": "report"}},
            ("reconcile.drift", "repair", "report"),
        ),
    ]
    for spec, field in changes:
        assert shown(await tenant.client.plan(tenant.manifest(**spec))) == [("update", "cluster", *field)]

    await tenant.apply(**guarded(onDelete="keep"))

    applying = [event.message for event in await tenant.client.events(tenant.name) if event.reason == "Applying"]
    assert applying[-1].startswith(f"generation 2: update cluster {tenant.name} (deletionProtection) (by ")


async def test_a_value_that_the_cloud_already_has_is_shown_when_the_manifest_begins_to_enforce_it(tenant):
    await tenant.apply(**guarded())
    rule = tenant.id("networkSecurityGroups", "nsg/securityRules/https")
    await tenant.edit(rule, lambda body: body["properties"].update(destinationPortRange="22"))

    preview = await tenant.client.plan(tenant.manifest(**guarded("22")))

    assert shown(preview) == [
        ("update", "cluster", "securityGroup[nsg].rules[https].destinationPorts", ["443"], ["22"])
    ]


async def test_new_tags_are_shown_for_a_pools_machines_too(tenant):
    pools = Pools(tenant)
    await pools.apply(pool(1))

    preview = await tenant.client.plan(pools.manifest(pool(1), tags={"team": "a"}))

    assert ("update", "machinePool", "tags[team]", None, "a") in shown(preview)


@pytest.mark.long
async def test_a_saved_plan_that_is_stale_is_refused(stack, tenant, tmp_path):
    async def apply(manifest, plan, *flags):
        (tmp_path / "plan.json").write_text(json.dumps(plan))
        arguments = ("-f", "-", "--yes", "--no-wait", "--plan", tmp_path / "plan.json", *flags)
        return await trueup("apply", *arguments, env=stack.environment(), stdin=json.dumps(manifest))

    wanted = tenant.manifest(**guarded("8443"))
    before_creation = (await tenant.client.plan(wanted)).to_json()
    await tenant.apply(**guarded())
    before_an_apply = (await tenant.client.plan(wanted)).to_json()
    await tenant.apply(**guarded("80"))
    current = (await tenant.client.plan(wanted)).to_json()
    await tenant.clear_log()

    for manifest, plan, flags, why in [
        (tenant.manifest(**guarded("22", ["*"])), current, [], "the manifest has changed"),
        (wanted, before_an_apply, [], "another apply has come"),
        (wanted, before_creation, [], "the cluster has been created"),
        (wanted, current, ["--adopt"], "made without adoption"),
        (wanted, (await tenant.client.plan(tenant.name, delete=True)).to_json(), [], "the plan of a delete"),
        (wanted, {name: value for name, value in current.items() if name != "basis"}, [], "cannot be checked"),
    ]:
        done = await apply(manifest, plan, *flags)
        assert (done.code, why in done.err) == (1, True), done.err
    assert not await tenant.writes()

    await tenant.set_tags(tenant.group, {"trueup-cluster": "drift"})  # Repairing drift is no more than the plan.
    assert (await apply(wanted, current)).code == 0
    assert not (await tenant.client.plan((await tenant.client.reconcile(tenant.name)).name)).changes
    assert not (await tenant.client.plan(wanted)).changes


async def test_the_plan_of_an_earlier_cluster_of_the_same_name_is_refused(tenant):
    wanted = tenant.manifest(**guarded("8443"))
    await tenant.apply(**guarded())
    plan = await tenant.client.plan(wanted)
    await tenant.client.delete(tenant.name)
    await tenant.apply(**guarded())

    with pytest.raises(RequestFailed, match="stale: it was made for another cluster of this name"):
        await tenant.client.apply(wanted, plan=plan)


async def test_a_plan_that_was_made_before_a_rollback_is_refused(tenant):
    await tenant.apply(**guarded())
    wanted = tenant.manifest(
        subnets=[*guarded()["subnets"], {"name": "more", "role": "node", "cidrs": ["10.7.0.0/24"]}]
    )
    await tenant.fault("PUT", "/natGateways/", status=409, code="ScopeLocked")
    await tenant.client.apply(wanted, wait=False, request_id="held-up")
    await tenant.condition("ScopeLocked")
    plan = await tenant.client.plan(wanted)
    await tenant.workflow.execute_update("cancel", {"requestId": "held-up"})
    await tenant.clear_faults()
    await tenant.client.wait(tenant.name, "Ready")
    await tenant.clear_log()

    with pytest.raises(RequestFailed, match="stale: the apply that was under way has ended"):
        await tenant.client.apply(wanted, plan=plan)

    assert await tenant.written() == []


async def test_the_events_say_what_an_apply_of_the_same_manifest_put_right(tenant):
    spec = guarded() | {"reconcile": {"drift": "report"}}
    await tenant.apply(**spec)
    await tenant.set_tags(tenant.id("networkSecurityGroups", "nsg"), {"trueup-cluster": "edited"})

    await tenant.apply(**spec)

    applying = [event.message for event in await tenant.client.events(tenant.name) if event.reason == "Applying"]
    assert applying[-1].startswith("generation 1 again: update securityGroup nsg")


async def test_a_plan_to_adopt_gives_both_values_of_what_differs(tenant):
    await tenant.apply(**guarded())
    await tenant.client.forget(tenant.name)

    (warning,) = (await tenant.client.plan(tenant.manifest(**guarded("8443")), adopt=True)).warnings

    assert 'differs in rules[https].destinationPorts (cloud: ["443"], manifest: ["8443"])' in warning


async def test_a_plan_says_that_its_cluster_is_paused(tenant):
    await tenant.apply(**BARE)
    await tenant.client.pause(tenant.name, reason="audit")

    for preview in (await tenant.client.plan(tenant.name), await tenant.client.plan(tenant.name, delete=True)):
        assert f"cluster {tenant.name} is paused: audit. It refuses" in preview.warnings[0]


async def test_two_clusters_that_share_a_subnet_are_each_named_in_the_others_plan(tenant):
    guest = f"{tenant.name}-guest"
    await tenant.apply()
    subnet = {"name": f"{tenant.name}-node-subnet", "role": "cluster"}
    vnet = {"name": f"{tenant.name}-vnet", "resourceGroup": tenant.name}
    manifest = tenant.manifest(guest, vnet=vnet, subnets=[subnet], machinePools=[pool(1)])

    external = (await tenant.client.plan(manifest)).external
    printed = await trueup("plan", "-f", "-", env=tenant.stack.environment(), stdin=json.dumps(manifest))
    await tenant.client.apply(manifest)
    deleting = await tenant.client.plan(tenant.name, delete=True)

    assert {(each.kind, each.cluster) for each in external} == {("vnet", tenant.name), ("subnet", tenant.name)}
    assert f"use subnet {subnet['name']}  (belongs to cluster {tenant.name}: never written)" in printed.out
    assert any(f"cluster {guest} uses subnet {subnet['name']}" in warning for warning in deleting.warnings)


async def test_an_outscale_cluster_in_anothers_net_is_named_in_the_plan_of_that_ones_delete(stack):
    async with own_account(stack) as account:
        net = (await account.apply()).outputs["netId"]
        guest = f"{account.name}-guest"
        subnets = [{"name": "guests", "cidr": "10.0.9.0/24", "roles": ["control-plane", "worker", "load-balancer"]}]
        manifest = account.manifest(guest, net={"resourceId": net, "cidr": "10.0.0.0/16"}, subnets=subnets)
        assert account.name in {each.cluster for each in (await account.client.plan(manifest)).external}
        await account.client.apply(manifest)

        deleting = await account.client.plan(account.name, delete=True)

        assert any(warning.startswith(f"cluster {guest} ") for warning in deleting.warnings)


async def test_a_machine_that_a_quota_keeps_from_coming_back_is_counted_and_is_in_the_plan(tenant):
    pools = Pools(tenant)
    await pools.apply(pool(3))
    await tenant.configure(quotas={"cores": 4})
    await tenant.remove(pools.id(3))
    with pytest.raises(RequestFailed, match="quota") as failed:
        await pools.reconcile()

    preview = await tenant.client.plan(pools.manifest(pool(3)))

    assert failed.value.status.to_json()["pools"] == [{"name": "nodes", "replicas": 3, "ready": 2}]
    assert (preview.tally(), preview.changes[0].note) == ("1 to create", "the pool has 2 of its 3 machines")


async def test_a_cluster_with_a_stopped_machine_is_not_ready(tenant):
    pools = Pools(tenant)
    await pools.apply(pool(1))
    await pools.inject_event(1, "stop")

    status = await pools.reconcile()

    assert (status.phase, reasons(status)) == ("Degraded", ["MachineDown"])
    await pools.inject_event(1, "recover")
    assert (await pools.reconcile()).phase == "Ready"


async def test_a_rollback_does_not_call_deleted_what_never_existed(tenant):
    await tenant.deny("/subnets/.*-node-subnet$")

    with pytest.raises(RequestFailed) as failed:
        await tenant.apply()

    states = {resource.name: resource.state for resource in failed.value.status.resources}
    assert (states[f"{tenant.name}-node-subnet"], states[f"{tenant.name}-vnet"]) == ("NotCreated", "Deleted")


def annotated(tenant, kilobytes, letter="a"):
    manifest = tenant.manifest(**BARE, tags={"letter": letter})
    manifest["metadata"]["annotations"] = {f"note-{number}": letter * 1000 for number in range(kilobytes)}
    return manifest


async def test_a_manifest_too_large_to_be_changed_later_is_refused_at_the_start_with_the_limit(tenant):
    with pytest.raises(Refused, match=r"could not be changed later with more than 8[12]\d,\d\d\d"):
        await tenant.client.plan(annotated(tenant, 860))
    with pytest.raises(RequestFailed, match="could not be changed later"):
        await tenant.client.apply(annotated(tenant, 860))
    assert not await tenant.writes()


async def test_the_largest_manifest_that_can_be_created_can_be_changed(tenant):
    await tenant.client.apply(annotated(tenant, 808))
    with pytest.raises(Refused, match="could not be changed later"):
        await tenant.client.plan(annotated(tenant, 812))

    await tenant.client.apply(annotated(tenant, 808, "b"))

    assert (await tenant.get(tenant.group))["tags"]["letter"] == "b"
