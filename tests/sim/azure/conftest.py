import pytest

from tests.sim.azure import bodies
from tests.sim.azure.arm import LOCATION, session_for, signed_in
from trueup.sim.server import Simulator


@pytest.fixture(scope="session")
async def server(tmp_path_factory):
    async with Simulator(tmp_path_factory.mktemp("simulator")) as simulator:
        yield simulator


@pytest.fixture(scope="session")
async def http(server):
    async with session_for(server) as session:
        yield session


@pytest.fixture
async def arm(server, http):
    """A caller with a subscription to itself, and an empty group in it."""
    arm = await signed_in(server, http)
    await arm.put(arm.group, {"location": LOCATION})
    return arm


@pytest.fixture
async def subnet(arm):
    """The id of the one subnet of a new VNet."""
    network = await arm.put(arm.id("virtualNetworks/net"), bodies.network(subnets=[bodies.subnet()]))
    return network["properties"]["subnets"][0]["id"]
