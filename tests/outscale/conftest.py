import pytest

from tests.rig.outscale import own_account


@pytest.fixture
async def account(stack):
    async with own_account(stack) as account:
        yield account
