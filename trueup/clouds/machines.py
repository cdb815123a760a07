"""The reads that machine pools need besides `protocol.Cloud`. Only a cloud that has pools provides them."""

from collections.abc import Mapping
from typing import Protocol

from trueup.model.machine_snapshot import MachineHealth
from trueup.model.pool import PoolSpec
from trueup.model.resource import ClusterIdentity, Observed


class Machines(Protocol):
    """Reads a cloud's machines in bulk, at a request for each page and not one for each machine."""

    async def zones(self, owner: ClusterIdentity, spec: PoolSpec) -> list[str]:
        """Return the zones in which this pool can have a machine."""

    async def listing(self, owner: ClusterIdentity) -> dict[str, Observed]:
        """Return every machine and part in the place where this cluster's would be, by key. The listing may lag."""

    async def health(
        self, owner: ClusterIdentity, spec: PoolSpec, machines: Mapping[str, Observed], *, one_by_one: bool
    ) -> dict[str, MachineHealth]:
        """Return each machine's health by key. A pool at rest asks `one_by_one`.

        It checks rarely, and if each did so from a listing of the whole account, every worker would fetch that.
        """


class MachineCloud(Protocol):
    """A connection to a cloud that has machine pools."""

    @property
    def machines(self) -> Machines: ...
