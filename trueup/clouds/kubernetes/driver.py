"""What the drivers of resources inside Kubernetes share."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext

from lightkube import AsyncClient

from trueup.clouds.kubernetes.connection import connected
from trueup.clouds.kubernetes.hosted import HostedConnections
from trueup.clouds.protocol import Confirm, HostingCloud, Settings, WriteResult
from trueup.model.base import Json
from trueup.model.fields import Fields
from trueup.model.resource import ClusterIdentity, ContainedResource, Handle, Observed, Record, UnconfirmedCreate

SYSTEM_NAMESPACE = "kube-system"


class KubernetesDriver:
    """A `Driver` whose resources contain no others, have known names, and are written with no long operation.

    A subclass implements `observe`, and those of `write` and `delete` that its kind has steps for.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.hosting_cloud: Callable[[ClusterIdentity], HostingCloud] | None = None
        self._hosted = HostedConnections(settings)

    def connect(self, owner: ClusterIdentity) -> AbstractAsyncContextManager[AsyncClient]:
        if owner.kubernetes:
            return connected(self.settings, owner.kubernetes)
        assert self.hosting_cloud
        return self._hosted.connected(self.hosting_cloud(owner), owner)

    async def observe(self, owner: ClusterIdentity, handles: Sequence[Handle]) -> dict[str, Observed]:
        raise NotImplementedError

    async def write(
        self, owner: ClusterIdentity, record: Record, live: Observed | None, fields: Fields, retry: bool
    ) -> WriteResult:
        raise NotImplementedError

    async def delete(self, owner: ClusterIdentity, record: Record, live: Observed) -> WriteResult:
        raise NotImplementedError

    async def contents(
        self, owner: ClusterIdentity, container: Handle, ours: Mapping[str, Observed]
    ) -> list[ContainedResource]:
        return []

    async def has_current_listing(self, owner: ClusterIdentity, container: Record, confirm: Confirm) -> bool:
        return True

    async def missing_parents(self, owner: ClusterIdentity, new: Sequence[Handle]) -> dict[str, str]:
        return {}

    async def recheck(self, owner: ClusterIdentity, create: UnconfirmedCreate) -> UnconfirmedCreate | None:
        return None

    def write_slot(
        self, owner: ClusterIdentity, record: Record, *, deleting: bool, retry: bool
    ) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def wait_for_operation(self, owner: ClusterIdentity, operation: Json) -> bool:
        return True

    async def close(self) -> None:
        """Do nothing, since each call has a connection of its own."""
