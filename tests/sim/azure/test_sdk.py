"""The official SDKs, with their own pollers and pagers, run against the simulator unchanged."""

import json
import uuid

import pytest
from azure.core.exceptions import HttpResponseError
from azure.core.pipeline.transport import AioHttpTransport
from azure.identity.aio import ClientSecretCredential
from azure.mgmt.resource.resources.aio import ResourceManagementClient

from tests.sim.azure import bodies, sdk_models
from trueup.sim.azure.members import TABLE


async def result(begun):
    return await (await begun).result()


async def test_the_sdks_create_list_and_delete(server, http, arm):
    # These take seconds to import, which every test process would spend on collecting this file.
    from azure.mgmt.compute.aio import ComputeManagementClient
    from azure.mgmt.network.aio import NetworkManagementClient
    from azure.mgmt.privatedns.aio import PrivateDnsManagementClient

    transport, subscription = AioHttpTransport(session=http, session_owner=False), str(uuid.uuid4())
    identity = (server.env[f"AZURE_{name}"] for name in ("TENANT_ID", "CLIENT_ID", "CLIENT_SECRET"))
    credential = ClientSecretCredential(*identity, authority=server.url, transport=transport)
    resources, network, dns, compute = (
        client(credential, subscription, base_url=server.url, transport=transport, polling_interval=0)
        for client in (
            ResourceManagementClient,
            NetworkManagementClient,
            PrivateDnsManagementClient,
            ComputeManagementClient,
        )
    )
    await resources.resource_groups.create_or_update("g", bodies.located())
    net = await result(
        network.virtual_networks.begin_create_or_update("g", "net", bodies.network(subnets=[bodies.subnet()]))
    )
    nic = await result(
        network.network_interfaces.begin_create_or_update("g", "nic", bodies.interface(net.subnets[0].id))
    )
    vm = await result(
        compute.virtual_machines.begin_create_or_update("g", "vm", bodies.machine(nic.id, disk={"name": "os"}))
    )
    zone = await result(dns.private_zones.begin_create_or_update("g", "cluster.internal", {"location": "global"}))
    disk = await result(compute.disks.begin_update("g", "os", {"tags": {"a": "1"}}))
    assert (vm.provisioning_state, zone.number_of_record_sets, disk.managed_by) == ("Succeeded", 1, vm.id)
    assert [each.name async for each in resources.resources.list()] == ["net", "nic", "vm", "os", "cluster.internal"]

    await arm.control("POST", "faults", {"path": subscription, "when": "operation", "code": "Broken", "times": 1})
    with pytest.raises(HttpResponseError) as failure:
        await result(dns.private_zones.begin_delete("g", "cluster.internal"))
    assert (failure.value.status_code, failure.value.error.code) == (200, "Broken")

    await result(compute.virtual_machines.begin_delete("g", "vm"))
    await result(resources.resource_groups.begin_delete("g"))
    assert not await resources.resource_groups.check_existence("g")


def test_the_table_of_members_is_that_of_the_installed_sdks():
    assert json.loads(TABLE.read_text()) == sdk_models.read(), "run: python -m tests.sim.azure.sdk_models"
