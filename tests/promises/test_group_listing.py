"""A group is deleted with all that it holds, so only on the word of a listing that has been shown to be current."""

import asyncio

import pytest

from trueup.starter import RequestFailed

pytestmark = pytest.mark.long


async def their_storage_account(tenant):
    account = f"{tenant.group}/providers/Microsoft.Storage/storageAccounts/theirs"
    return await tenant.put(account, sku={"name": "Standard_LRS"}, kind="StorageV2")


async def assert_spared(tenant, account, status):
    assert sorted(await tenant.cloud()) == [tenant.group, account]
    (leftover,) = status.leftovers
    assert leftover.id == tenant.group
    assert "list of what it holds is out of date" in leftover.reason


async def test_a_foreign_resource_that_the_listing_does_not_show_yet_survives_a_delete(tenant):
    await tenant.configure(listingLag=600)
    await tenant.apply()
    account = await their_storage_account(tenant)

    await assert_spared(tenant, account, await tenant.client.delete(tenant.name))


@pytest.mark.parametrize("held", ["/natGateways/", "resourceGroups/[^/]*$"], ids=["among-ours", "in-an-empty-group"])
async def test_a_foreign_resource_that_the_listing_does_not_show_yet_survives_a_rollback(tenant, held):
    await tenant.configure(listingLag=600)
    await tenant.fault("PUT", held, when="hold", times=1)
    applying = asyncio.create_task(tenant.apply())
    await tenant.held()
    account = await their_storage_account(tenant)
    await tenant.workflow.cancel()
    await tenant.client.wait(tenant.name, "RollingBack")
    await tenant.release()

    with pytest.raises(RequestFailed) as failed:
        await applying

    await assert_spared(tenant, account, failed.value.status)


async def test_a_foreign_resource_that_only_its_providers_list_lacks_survives(tenant):
    await tenant.configure(providerListingLag=600)
    await tenant.apply()
    address = await tenant.their_ip(group=tenant.name)

    status = await tenant.client.delete(tenant.name)

    assert sorted(await tenant.cloud()) == [tenant.group, address]
    assert {leftover.id for leftover in status.leftovers} == {tenant.group, address}


@pytest.mark.parametrize("lag", [0, 1])
async def test_with_a_current_listing_a_delete_is_one_tag_and_one_call_on_the_group(tenant, lag):
    await tenant.configure(listingLag=lag)
    await tenant.apply()
    await tenant.clear_log()

    await tenant.client.delete(tenant.name)

    (tagging, _), deleting = await tenant.written()
    assert (tagging, deleting, await tenant.cloud()) == ("PATCH", ("DELETE", tenant.group), {})


@pytest.mark.parametrize("trouble", ["reads deny it", "its delete is refused once"])
async def test_the_placeholder_that_tests_an_empty_groups_listing_is_never_left_behind(tenant, trouble):
    await tenant.fault("PUT", "resourceGroups/[^/]*$", when="hold", times=1)
    await tenant.client.apply(tenant.manifest(), wait=False)
    await tenant.held()
    await tenant.workflow.cancel()
    await tenant.client.wait(tenant.name, "RollingBack")
    if trouble == "reads deny it":
        await tenant.configure(readMisses=6)
    else:
        await tenant.fault("DELETE", "listing-check", status=409, code="ScopeLocked", times=1)

    await tenant.release()

    assert ((await tenant.client.wait(tenant.name, "Failed")).leftovers, await tenant.cloud()) == ([], {})
