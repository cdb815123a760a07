"""Requests go through the official SDKs' clients, with trueup's policies in place of the SDKs' own."""

import asyncio
import ssl
import time
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import psutil
import pytest
from aiohttp import ClientSession, TCPConnector

from tests.rig.stack import until
from trueup.clouds.azure.api.arm import ArmClient
from trueup.clouds.write_deadline import PROOF_LIFETIME, write_deadline
from trueup.model.errors import CloudError
from trueup.sim.server import Simulator

NETWORK_API, GROUP_API = "2025-03-01", "2025-04-01"
HERE = {"location": "westeurope"}


@pytest.fixture
async def arm(connect):
    return connect(ArmClient)


@pytest.fixture
async def simulator(tmp_path):
    """A simulator that no other client uses, so that every connection and token request is the test's."""
    async with Simulator(tmp_path) as simulator:
        yield simulator


def route_table_url(arm, tenant):
    return arm.url(tenant.id("routeTables", "table"), NETWORK_API)


async def test_a_cluster_calls_microsoft_network_through_the_network_sdk(tenant):
    await tenant.apply(tags={"team": "platform"})
    await tenant.apply(tags={"team": "network"})

    used = set()
    for call in await tenant.requests():
        # Resource Manager itself answers for a provider's registration, whose path ends at the namespace.
        provider, slash, _ = call["path"].rpartition("/providers/")[2].partition("/")
        provider = provider if slash else ""
        sdk = call["userAgent"].partition("azsdk-python-")[2].partition("/")[0]
        used.add((provider or "a group or subscription", call["method"], sdk))
    assert {sdk for provider, _, sdk in used if provider == "Microsoft.Network"} == {"mgmt-network"}
    assert {sdk for provider, _, sdk in used if provider != "Microsoft.Network"} == {"mgmt-resource"}
    assert used >= {("Microsoft.Network", "PUT", "mgmt-network"), ("Microsoft.Resources", "PATCH", "mgmt-resource")}


@pytest.mark.parametrize(
    ("status", "code"), [(503, "ServiceUnavailable"), (409, "MissingSubscriptionRegistration"), (429, "RetryableError")]
)
async def test_the_sdk_neither_retries_nor_registers_a_provider(arm, tenant, status, code):
    await tenant.put(tenant.group)
    await tenant.fault("PUT", status=status, code=code, retryAfter=1, times=1)

    assert (await arm.send("PUT", route_table_url(arm, tenant), HERE)).status == status
    assert [(call["method"], call["code"]) for call in await tenant.requests()] == [("PUT", code)]


async def test_the_sdk_keeps_the_api_version_that_it_is_given(arm, tenant):
    response = await arm.send("GET", arm.url(tenant.id("routeTables", "table"), "no-such-version"))

    assert response.error().code == "InvalidApiVersionParameter"


async def test_a_member_that_the_sdk_does_not_know_reaches_azure(arm, tenant):
    await tenant.put(tenant.group)

    response = await arm.send("PUT", route_table_url(arm, tenant), HERE | {"properties": {"fromTheFuture": True}})

    assert "Could not find member 'fromTheFuture'" in str(response.error())


async def test_a_write_to_the_network_after_its_deadline_is_not_sent(arm, tenant):
    with write_deadline(time.time() - PROOF_LIFETIME - 1), pytest.raises(CloudError) as raised:
        await arm.send("PUT", route_table_url(arm, tenant), HERE)

    assert raised.value.code == "ProofExpired"
    assert await tenant.requests() == []


def reads_through_both_clients(arm, simulator):
    group = f"/subscriptions/{simulator.env['AZURE_SUBSCRIPTION_ID']}/resourceGroups/absent"
    table = f"{group}/providers/Microsoft.Network/routeTables/table"
    return arm.get(arm.url(group, GROUP_API)), arm.get(arm.url(table, NETWORK_API))


async def test_both_clients_share_one_token(simulator):
    trust = ssl.create_default_context(cafile=simulator.env["SSL_CERT_FILE"])
    async with AsyncExitStack() as exits:
        exits.push_async_callback((arm := ArmClient(simulator.env)).close)
        http = await exits.enter_async_context(ClientSession(simulator.url, connector=TCPConnector(ssl=trust)))

        await asyncio.gather(*reads_through_both_clients(arm, simulator))

        log = await (await http.get("/_sim/requests")).json()
    assert [call["method"] for call in log] == ["POST", "GET", "GET"]


async def test_both_clients_and_the_credential_share_one_connection(simulator):
    async with AsyncExitStack() as exits:
        exits.push_async_callback((arm := ArmClient(simulator.env)).close)

        for read in reads_through_both_clients(arm, simulator):
            await read

        peers = [connection.raddr.port for connection in psutil.Process().net_connections() if connection.raddr]
    assert peers.count(urlsplit(simulator.url).port) == 1


async def test_a_wait_that_is_taken_over_keeps_to_the_schedule_of_the_polls(arm, tenant):
    await arm.call("PUT", arm.url(tenant.group, GROUP_API), HERE)
    await tenant.fault("PUT", "/routeTables/", when="stall", times=1)
    operation = (await arm.call("PUT", route_table_url(arm, tenant), HERE)).operation

    async def has_slowed_down():
        return operation.get("interval", 0) > 0.05

    waiting = asyncio.create_task(arm.wait_for_operation(operation))
    await until(has_slowed_down)
    waiting.cancel()
    handed_over = dict(operation)
    await tenant.release()

    assert await arm.wait_for_operation(handed_over)
    assert handed_over["interval"] >= operation["interval"]
    assert operation.keys() >= {"interval", "pollAt"}
