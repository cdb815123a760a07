import pytest

from tests.rig.pools import Pools


@pytest.fixture
def pools(tenant):
    return Pools(tenant)


@pytest.fixture
def secrets_dir(stack, tmp_path, monkeypatch):
    """The worker's TRUEUP_SECRETS_DIR."""
    directory = tmp_path / "secrets"
    directory.mkdir()
    monkeypatch.setitem(stack.settings, "TRUEUP_SECRETS_DIR", str(directory))
    return directory
