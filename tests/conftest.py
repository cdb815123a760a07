import pytest

from tests.rig.stack import running_stack
from tests.rig.tenant import own_tenant


@pytest.fixture(scope="session")
async def stack(tmp_path_factory):
    """One Temporal server, simulator and worker for each test process."""
    async with running_stack(tmp_path_factory.mktemp("stack")) as stack:
        yield stack


@pytest.fixture
async def tenant(stack):
    async with own_tenant(stack) as tenant:
        yield tenant
