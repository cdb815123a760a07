"""Reads a pool's machines and their health. A pool that has work reads listings, whatever its size."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from trueup.clouds.azure.api.arm import ArmClient
from trueup.clouds.azure.api.observation import observation
from trueup.clouds.azure.api.reader import Reader
from trueup.clouds.azure.machines.health import MachineStatus, health_of, version_sort_key
from trueup.clouds.azure.machines.kinds import COMPUTE_API, MACHINE_KINDS, VIRTUAL_MACHINE
from trueup.clouds.azure.machines.parts import client_id_of, group_of
from trueup.clouds.azure.resources.ids import ArmId
from trueup.clouds.azure.resources.lenses import At
from trueup.model.base import Json
from trueup.model.errors import CloudError, Severity
from trueup.model.machine_snapshot import MachineHealth
from trueup.model.pool import PoolSpec
from trueup.model.resource import ClusterIdentity, Observed

T = TypeVar("T")


@dataclass
class AzureMachines:
    """Azure's implementation of `clouds.machines.Machines`."""

    arm: ArmClient
    region_zones: Callable[[ClusterIdentity], Awaitable[list[str]]]

    async def zones(self, owner: ClusterIdentity, spec: PoolSpec) -> list[str]:
        return [] if "edgeZone" in spec.settings else await self.region_zones(owner)

    async def listing(self, owner: ClusterIdentity) -> dict[str, Observed]:
        group = group_of(owner)
        members = await Reader(self.arm, owner).list_in_group(str(group), MACHINE_KINDS.values())
        return {ArmId.parse(b["id"]).key(kind.name, group.subscription): observation(kind, b) for kind, b in members}

    async def health(
        self, owner: ClusterIdentity, spec: PoolSpec, machines: Mapping[str, Observed], *, one_by_one: bool
    ) -> dict[str, MachineHealth]:
        if not machines:
            return {}
        views, newest_image = await asyncio.gather(
            self._instance_views(owner, machines.values(), one_by_one),
            self._newest_image(owner, spec.template["image"]),
        )
        client_id = client_id_of(spec)
        return {
            key: health_of(MachineStatus(live.body, view, newest_image, client_id))
            for (key, live), view in zip(machines.items(), views, strict=True)
        }

    async def _instance_views(
        self, owner: ClusterIdentity, machines: Iterable[Observed], one_by_one: bool
    ) -> list[Json]:
        """Return each machine's instance view.

        Only the subscription's listing can include them. A group's listing takes `$expand` for scale sets alone.
        """
        path = f"/subscriptions/{owner.scope['subscriptionId']}/providers/{VIRTUAL_MACHINE.type}"
        url = self.arm.url(path, COMPUTE_API) + "&statusOnly=true"
        listed = [] if one_by_one else await _unless_refused(self.arm.list_all(url))
        views = {body["id"].lower(): At("properties.instanceView").get(body) for body in listed or []}
        return [
            views.get(live.id.lower()) or await self.arm.get(self.arm.url(f"{live.id}/instanceView", COMPUTE_API)) or {}
            for live in machines
        ]

    async def _newest_image(self, owner: ClusterIdentity, image: Json) -> Json | None:
        """Return the image that the version `latest` stands for now, or None if the pool names a fixed version."""
        if image.get("version") != "latest":
            return None
        path = (
            f"/subscriptions/{owner.scope['subscriptionId']}/providers/Microsoft.Compute/locations/"
            f"{owner.scope['location']}/publishers/{image['publisher']}/artifacttypes/vmimage/"
            f"offers/{image['offer']}/skus/{image['sku']}/versions"
        )
        response = await _unless_refused(self.arm.call("GET", self.arm.url(path, COMPUTE_API)))
        versions = [version["name"] for version in response.body or []] if response else []
        return image | {"version": max(versions, key=version_sort_key)} if versions else None


async def _unless_refused(read: Awaitable[T]) -> T | None:
    """Return None if Azure refuses the read. A group-scoped identity or a withdrawn image must not stop the pool."""
    try:
        return await read
    except CloudError as error:
        if error.severity is Severity.TRANSIENT:
            raise
        return None
