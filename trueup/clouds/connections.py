"""Finds the driver that performs a step, and holds a worker's open connections."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

from trueup.clouds.protocol import Cloud, Driver, HostingCloud, Settings, UsesHostingCloud
from trueup.clouds.registry import manifest_kind
from trueup.model.resource import ClusterIdentity, Handle, Observed

D = TypeVar("D", bound=Driver)


class Connections:
    """A worker's drivers. Each is opened once, at first use, so all clusters in a cloud share its rate limiter."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._open: dict[object, Any] = {}

    def open(self, connect: Callable[[Settings], D]) -> D:
        if connect not in self._open:
            self._open[connect] = opened = connect(self.settings)
            if isinstance(opened, UsesHostingCloud):
                opened.hosting_cloud = self.hosting_cloud
        driver: D = self._open[connect]
        return driver

    def cloud(self, owner: ClusterIdentity) -> Cloud:
        return self.open(manifest_kind(owner.kind).provider.connect)

    def hosting_cloud(self, owner: ClusterIdentity) -> HostingCloud:
        assert manifest_kind(owner.kind).is_hosted
        return cast(HostingCloud, self.cloud(owner))

    def driver(self, owner: ClusterIdentity, resource_kind: str) -> Driver:
        kind = manifest_kind(owner.kind)
        return self.open(kind.drivers.get(resource_kind, kind.provider.connect))

    def by_driver(self, owner: ClusterIdentity, handles: Iterable[Handle]) -> dict[Driver, list[Handle]]:
        groups: dict[Driver, list[Handle]] = {}
        for handle in handles:
            groups.setdefault(self.driver(owner, handle.kind), []).append(handle)
        return groups

    async def observe(self, owner: ClusterIdentity, handles: Iterable[Handle]) -> dict[str, Observed]:
        """Return the resources that exist, by key, each read by its own driver."""
        found: dict[str, Observed] = {}
        for driver, own in self.by_driver(owner, handles).items():
            found |= await driver.observe(owner, own)
        return found

    async def aclose(self) -> None:
        for driver in self._open.values():
            await driver.close()
