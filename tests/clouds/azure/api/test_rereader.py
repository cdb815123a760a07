"""A listing gives the fingerprints that direct reads give, so the watcher wakes nobody without a change."""

import pytest

from tests.rig.pools import pool
from trueup.clouds import readings
from trueup.clouds.azure.api.cloud import Azure
from trueup.clouds.azure.api.rereader import AzureRereader
from trueup.clouds.azure.machines.kinds import COMPUTE_API

NETWORK = "?api-version=2025-03-01"


@pytest.fixture
async def rereader(connect):
    return connect(Azure).rereader


async def security_groups(tenant, count):
    return [f"GET {await tenant.put(tenant.id('networkSecurityGroups', f'nsg{n}'))}{NETWORK}" for n in range(count)]


async def test_a_listing_agrees_with_direct_reads_of_groups_networks_machines_and_their_health(rereader, tenant, pools):
    await pools.apply(pool(1))
    compute = f"{tenant.group}/providers/Microsoft.Compute"
    addresses = [
        f"GET {tenant.group}?api-version=2025-04-01",
        f"GET {tenant.id('virtualNetworks', f'{tenant.name}-vnet')}{NETWORK}",
        f"GET {pools.id(1)}/instanceView?api-version={COMPUTE_API}",
        f"LIST {compute}/virtualMachines?api-version={COMPUTE_API}",
        f"LIST {compute}/availabilitySets?api-version={COMPUTE_API}",
        f"LIST {compute}/disks?api-version=2024-03-02",
    ]

    for address in addresses:
        assert await rereader.list(rereader.listing_of(address), [address], 1) == {
            address: await rereader.read(address)
        }


async def test_a_change_of_tags_that_leaves_the_etag_alone_changes_the_fingerprint(rereader, tenant):
    await tenant.configure(tagsApiContends=False)
    [address] = await security_groups(tenant, 1)
    before = await rereader.read(address)

    await tenant.set_tags(tenant.id("networkSecurityGroups", "nsg0"), {"team": "someone else"})

    assert await rereader.read(address) != before


async def test_a_listing_is_followed_through_empty_pages_and_given_up_if_it_is_too_long(rereader, tenant):
    addresses = await security_groups(tenant, 3)
    await tenant.configure(pageSize=1, emptyPages=1)
    listing = rereader.listing_of(addresses[0])

    assert list(await rereader.list(listing, addresses, 3)) == addresses
    assert await rereader.list(listing, addresses, 2) is None


async def test_a_listing_does_not_answer_for_a_resource_that_it_lacks(rereader, tenant):
    [address] = await security_groups(tenant, 1)
    await tenant.configure(providerListingLag=3600)

    assert await rereader.list(rereader.listing_of(address), [address], 1) == {}
    assert await rereader.read(address.replace("nsg0", "nsg9")) == readings.ABSENT


@pytest.mark.parametrize(
    "address",
    [
        "GET /subscriptions/ours/../theirs/resourceGroups/g?api-version=1",
        "GET /subscriptions/ours/%2E%2E/theirs/resourceGroups/g?api-version=1",
        "GET .example.com/subscriptions/ours/resourceGroups/g?api-version=1",
        "DELETE /subscriptions/ours/resourceGroups/g?api-version=1",
    ],
)
def test_an_address_that_is_no_read_in_one_subscription_is_refused(address):
    with pytest.raises(ValueError, match="is not a read in a subscription"):
        AzureRereader(None).account_of(address)


async def test_a_page_is_parsed_again_only_when_it_has_changed(rereader, tenant):
    addresses = await security_groups(tenant, 2)
    await tenant.configure(pageSize=1)
    listing = rereader.listing_of(addresses[0])
    before = await rereader.list(listing, addresses, 2)
    earlier_pages = list(listing.last_pages.values())

    await tenant.set_tags(tenant.id("networkSecurityGroups", "nsg0"), {"team": "someone else"})
    after = await rereader.list(listing, addresses, 2)

    assert [after[address] == before[address] for address in addresses] == [False, True]
    assert [now is then for now, then in zip(listing.last_pages.values(), earlier_pages, strict=True)] == [False, True]
