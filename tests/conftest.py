import gc
import inspect
import os
from collections import Counter

import pytest

from tests.rig.aks import Aks
from tests.rig.boot import running_boot_stack
from tests.rig.cloud_provider import network_only  # noqa: F401
from tests.rig.outscale import own_account
from tests.rig.pools import Pools
from tests.rig.stack import running_stack
from tests.rig.tenant import own_tenant

pytest.register_assert_rewrite("tests.promises.left_running")  # so that its failures show the values
os.environ.setdefault("GOGC", "400")  # Temporal's server then takes an eighth less CPU, for more memory
NOT_QUICK = ("slow", "long", "kubernetes", "soak", "conformance")


@pytest.fixture(scope="session")
async def stack(tmp_path_factory):
    """One Temporal server, simulator and worker for each test process."""
    async with running_stack(tmp_path_factory.mktemp("stack")) as stack:
        yield stack


@pytest.fixture
async def boot_stack(tmp_path):
    """A stack whose machines boot, for one test with the mark `kubernetes`."""
    async with running_boot_stack(tmp_path / "stack") as stack:
        yield stack


@pytest.fixture
async def tenant(stack):
    async with own_tenant(stack) as tenant:
        yield tenant


@pytest.fixture
async def account(stack):
    async with own_account(stack) as account:
        yield account


@pytest.fixture
def aks(tenant):
    return Aks(tenant)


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


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks as quick each test that can start no server, which is one that is not async, unless it is marked slow."""
    for item in items:
        needs_server = inspect.iscoroutinefunction(item.function) or "stack" in item.fixturenames
        if not needs_server and not any(map(item.get_closest_marker, NOT_QUICK)):
            item.add_marker("quick")


def pytest_collection_finish():
    # A full garbage collection stops the tests' workers too, and Temporal fails a workflow task that takes over 2 s.
    # What has been imported and collected stays to the end, so no collection needs to visit it.
    gc.freeze()


def pytest_terminal_summary(terminalreporter):
    """The counts that tests record, such as the crash matrix's cases, added up by test."""
    counts = Counter()
    for report in terminalreporter.stats.get("passed", []):
        for name, value in report.user_properties:
            if isinstance(value, int):
                counts[report.nodeid.partition("[")[0], name] += value
    for (test, name), count in sorted(counts.items()):
        terminalreporter.write_line(f"{count:6} {name}: {test}")
