"""Each request has an id and an outcome of its own, however requests meet."""

import asyncio

import pytest

from tests.rig.stack import until
from trueup.starter import Refused, RequestFailed


async def test_of_applies_that_wait_only_the_newest_runs_and_each_is_told_its_own_outcome(tenant):
    await tenant.fault("PUT", "/natGateways/", when="hold", times=1)
    manifests = {turn: tenant.manifest(tags={"turn": turn}) for turn in ("first", "second", "third")}
    for turn, manifest in manifests.items():
        await tenant.client.apply(manifest, wait=False, request_id=turn)
        await tenant.held()
    await tenant.release()

    waits = [tenant.client.apply(manifest, request_id=turn) for turn, manifest in manifests.items()]
    first, second, third = await asyncio.gather(*waits, return_exceptions=True)

    assert first.applied_generation >= 1
    assert second.outcome.state == "superseded"
    assert (third.phase, third.applied_generation) == ("Ready", 2)
    assert (await tenant.get(tenant.group))["tags"]["turn"] == "third"


async def test_two_first_applies_at_once_make_one_cluster(tenant):
    results = await asyncio.gather(tenant.apply(), tenant.apply(), return_exceptions=True)

    await tenant.client.wait(tenant.name, "Ready")
    assert all(not isinstance(result, Exception) or result.outcome.state == "superseded" for result in results)
    assert len(await tenant.writes()) == 11


async def test_once_a_delete_is_accepted_an_apply_is_refused_and_creates_nothing(tenant):
    await tenant.apply()
    await tenant.fault("DELETE", when="hold", times=1)
    await tenant.client.delete(tenant.name, wait=False)
    await tenant.clear_log()

    with pytest.raises(Refused, match="being deleted"):
        await tenant.apply(tags={"too": "late"})

    await tenant.held()
    await tenant.release()
    await tenant.client.wait(tenant.name, "Deleted")
    assert await tenant.written_by_delete() == [("DELETE", tenant.group)]


async def test_a_delete_that_comes_before_the_first_plan_leaves_the_cloud_untouched(tenant):
    await tenant.fault("GET", when="hold")
    applying = asyncio.create_task(tenant.apply())
    await tenant.held()

    await tenant.client.delete(tenant.name, wait=False)
    await tenant.clear_faults()
    await tenant.release()

    with pytest.raises(RequestFailed, match="superseded"):
        await applying
    assert ((await tenant.status()).phase, await tenant.writes()) == ("Deleted", [])


async def test_a_corrected_manifest_overtakes_a_blocked_saga_and_a_wrong_one_does_not(tenant):
    await tenant.fault("PUT", "/natGateways/", status=403, code="AuthorizationFailed")
    blocked = asyncio.create_task(tenant.apply())
    await tenant.condition("AuthorizationFailed")

    async def has_made_what_is_not_blocked():
        return tenant.id("loadBalancers", f"{tenant.name}-public-lb") in await tenant.cloud()

    await until(has_made_what_is_not_blocked)
    with pytest.raises(RequestFailed, match="does not exist"):
        await tenant.apply(apiServer={"publicIP": {"resourceId": tenant.id("publicIPAddresses", "typo")}})
    assert not blocked.done()
    status = await tenant.apply(subnets=[{"role": "node", "natGateway": False}])

    with pytest.raises(RequestFailed, match="superseded"):
        await blocked
    assert (status.phase, status.conditions) == ("Ready", [])
    assert {resource.id for resource in status.resources} == set(await tenant.cloud())
    assert len(status.resources) == 9


async def test_a_rollback_that_cannot_finish_stays_open_and_a_new_apply_takes_over_its_inventory(tenant):
    await tenant.deny("/subnets/.*node")
    await tenant.fault("DELETE", "/publicIPAddresses/", status=409, code="ScopeLocked")
    with pytest.raises(RequestFailed, match="held up") as failure:
        await tenant.apply(reconcile={"interval": "200ms"})
    assert failure.value.status.phase == "RollingBack"
    await tenant.client.pause(tenant.name)
    await tenant.clear_faults()
    await tenant.fault("DELETE", status=409, code="ScopeLocked")
    await tenant.client.resume(tenant.name)
    survivors = await tenant.cloud()

    status = await tenant.apply()

    assert (status.phase, {resource.ownership for resource in status.resources}) == ("Ready", {"owned"})
    assert len(await tenant.cloud()) == 11 > len(survivors) > 0


async def test_a_resent_request_is_not_applied_twice_even_after_its_workflow_has_closed(tenant):
    await tenant.client.apply(tenant.manifest(), request_id="create")
    await tenant.client.delete(tenant.name, request_id="delete")
    assert (await tenant.client.apply(tenant.manifest(), request_id="create")).phase == "Deleted"
    assert await tenant.cloud() == {}

    await tenant.apply()

    assert (await tenant.client.delete(tenant.name, request_id="delete")).phase == "Ready"
    assert len(await tenant.cloud()) == 11


@pytest.mark.long
async def test_forty_quiet_passes_keep_every_history_short_and_write_nothing(tenant):
    status = await tenant.apply(reconcile={"interval": "100ms"})
    await tenant.clear_log()

    runs = await tenant.idle_runs(passes=40)

    assert max(run.events for run in runs) < 1500
    assert max(run.bytes for run in runs) < 400_000  # Each check carries the state, of about 10 KB.
    assert max(run.passes for run in runs) <= 25
    assert runs[-1].passes <= 4  # By now the cluster is watched, and each check stands for ten intervals.
    assert (await tenant.status(), await tenant.writes()) == (status, [])
