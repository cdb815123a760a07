"""Promise 1 at the last moment: a delete proves ownership again, just as a write does."""

import asyncio

from tests.promises.stories.azure_core import subnet


async def test_what_changes_hands_between_the_plan_and_its_delete_is_left(tenant):
    vnet = await tenant.their_vnet()
    only = subnet("all", "cluster", "10.9.1.0/24", natGateway=False)
    await tenant.apply(vnet={"resourceId": vnet}, subnets=[only])
    await tenant.their_ip(group=tenant.name)  # so that the group cannot go in one call
    table = tenant.id("routeTables", f"{tenant.name}-routetable")
    await tenant.fault("DELETE", "/subnets/all", when="hold", times=1)
    deleting = asyncio.create_task(tenant.client.delete(tenant.name))
    await tenant.held()

    await tenant.set_tags(table, {"trueup-cluster": "other", "trueup-uid": "another-uid"})
    await tenant.release()

    assert table in [leftover.id for leftover in (await deleting).leftovers]
    assert table in await tenant.cloud()
