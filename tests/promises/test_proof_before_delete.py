"""Promise 1 at the last moment: a delete proves ownership again, just as a write does."""

import asyncio

import pytest

from tests.promises.stories.azure_core import subnet
from tests.rig.stack import until


async def test_what_changes_hands_between_the_plan_and_its_delete_is_left(tenant):
    vnet = await tenant.their_vnet()
    only = subnet("all", "cluster", "10.9.1.0/24", natGateway=False)
    await tenant.apply(vnet={"resourceId": vnet}, subnets=[only])
    await tenant.their_ip(group=tenant.name)  # Now the group cannot go in one call.
    table = tenant.id("routeTables", f"{tenant.name}-routetable")
    await tenant.fault("DELETE", "/subnets/all", when="hold", times=1)
    deleting = asyncio.create_task(tenant.client.delete(tenant.name))
    await tenant.held()

    await tenant.set_tags(table, {"trueup-cluster": "other", "trueup-uid": "another-uid"})
    await tenant.release()

    assert table in [leftover.id for leftover in (await deleting).leftovers]
    assert table in await tenant.cloud()


async def outlast_a_proof(tenant):
    async def a_read_is_held():
        return [call for call in await tenant.held() if call["method"] == "GET"]

    await until(a_read_is_held)
    await asyncio.sleep(9)  # A proof lasts for 8 s.
    await tenant.release()


@pytest.mark.long
async def test_a_read_that_took_too_long_is_made_again_before_anything_is_deleted_on_its_word(tenant):
    await tenant.put(tenant.group)
    await tenant.apply(subnets=[subnet("all", "cluster", "10.0.1.0/24", natGateway=False)])
    table = tenant.id("routeTables", f"{tenant.name}-routetable")
    await tenant.fault("DELETE", "/subnets/all", when="hold", times=1)
    deleting = asyncio.create_task(tenant.client.delete(tenant.name))
    await tenant.held()
    await tenant.fault("GET", "-routetable$", when="hold", times=1)
    await tenant.clear_log()
    await tenant.release()

    await outlast_a_proof(tenant)
    await deleting

    assert [call["method"] for call in await tenant.requests() if call["path"] == table] == ["GET", "GET", "DELETE"]


@pytest.mark.long
async def test_a_group_that_takes_longer_to_list_than_a_proof_lasts_is_still_deleted_at_the_first_try(tenant):
    await tenant.apply()
    await tenant.fault("PATCH", when="hold", times=1)
    deleting = asyncio.create_task(tenant.client.delete(tenant.name))
    await tenant.held()
    await tenant.fault("GET", "/bastionHosts$", when="hold", times=1)
    await tenant.clear_log()
    await tenant.release()

    await outlast_a_proof(tenant)

    await deleting
    assert await tenant.cloud() == {}
    assert sum(call["path"].endswith("/bastionHosts") for call in await tenant.requests()) == 1
