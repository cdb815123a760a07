"""Chooses the one request that brings a resource closer to its wanted fields, and builds that request's body."""

from trueup.clouds import readings
from trueup.clouds.azure.aks.kind import AksKind
from trueup.clouds.azure.api import aks
from trueup.clouds.azure.api.arm import ArmClient
from trueup.clouds.azure.api.observation import observation
from trueup.clouds.azure.machines.kinds import DISK, NETWORK_INTERFACE
from trueup.clouds.azure.resources.kind import TAGS, Kind
from trueup.clouds.azure.resources.lenses import At
from trueup.clouds.protocol import WriteResult
from trueup.manifest.validation import suggestion
from trueup.model.base import Json
from trueup.model.errors import CloudError, Severity
from trueup.model.fields import Fields, is_tag, split
from trueup.model.resource import ClusterIdentity, Observed

_TAGS_API, _LOCATIONS_API = "2021-04-01", "2022-12-01"
_SHOWN_BY_ANSWER = (NETWORK_INTERFACE, DISK)
"""The kinds that are not read again after a write that ends at once. A large pool would run out of reads."""


def _if_unchanged(live: Observed) -> Json:
    """Return the header that makes a request fail if the resource has changed since it was read."""
    return {"If-Match": etag} if (etag := live.body.get("etag")) else {}


class Writer:
    """Creates, updates and deletes resources."""

    def __init__(self, arm: ArmClient) -> None:
        self._arm = arm
        self._zones: dict[str, dict[str, list[str]]] = {}
        """The availability zones by subscription, and then by region."""

    async def write(
        self, owner: ClusterIdentity, kind: Kind, resource_id: str, live: Observed | None, fields: Fields
    ) -> WriteResult:
        """Create the resource if `live` is None, or else update it.

        A PUT is conditional, so that it overwrites nothing that has appeared or changed since the read. A resource
        whose provisioning failed always gets a PUT, because only that makes Azure provision it again.
        """
        url = self._arm.url(resource_id, kind.api_version)
        if live is None:
            has_location = kind.traits.taggable and (kind.tags is TAGS or isinstance(kind, AksKind))
            location = {"location": owner.scope["location"]} if has_location else {}
            body, condition = location | kind.initial, {"If-None-Match": "*"}
        elif isinstance(kind, AksKind):
            return await aks.update(self._arm, kind, resource_id, live, fields)
        elif fields and kind.tags is TAGS and live.health != "failed" and all(map(is_tag, fields)):
            return await self._write_tags(kind, resource_id, live, fields)
        elif kind is DISK and live.health != "failed":
            # A PUT would send back the performance tier and limits that Azure chose for the disk's old size.
            patch = kind.with_fields({"tags": live.body.get("tags") or {}}, fields)
            return WriteResult((await self._arm.call("PATCH", url, patch)).operation)
        else:
            body, condition = live.body, _if_unchanged(live)
            url += kind.update_query
        body = kind.with_fields(body, fields)
        await self._default_to_all_zones(owner, kind, body)
        response = await self._arm.call("PUT", url, body, condition)
        result = WriteResult(response.operation, created=live is None and response.status != 200)
        has_ended = not result.operation and At("properties.provisioningState").get(response.body or {}) == "Succeeded"
        if has_ended and kind in _SHOWN_BY_ANSWER:
            result.written = observation(kind, response.body)
        return result

    async def delete(self, kind: Kind, resource_id: str, live: Observed) -> WriteResult:
        """Delete the resource. Where Azure allows it, that is on condition that it is still as it was read."""
        condition = _if_unchanged(live) if kind.conditional_delete else {}
        response = await self._arm.send("DELETE", self._arm.url(resource_id, kind.api_version), headers=condition)
        if response.status >= 300 and response.status != 404:
            raise response.error()
        return WriteResult(response.operation)

    async def _write_tags(self, kind: Kind, resource_id: str, live: Observed, fields: Fields) -> WriteResult:
        """Set tags, or else remove them, through the Tags API. Unlike a PUT, that cannot disturb any other field."""
        operation, tags = "Merge", {path: value for path, value in fields.items() if value is not None}
        if not tags:
            unwanted = {path.lower() for path in fields}
            operation, tags = "Delete", {path: v for path, v in live.fields.items() if path.lower() in unwanted}
        url = self._arm.url(f"{resource_id}/providers/Microsoft.Resources/tags/default", _TAGS_API)
        body = {"operation": operation, "properties": {"tags": {split(path)[1]: v for path, v in tags.items()}}}
        response = await self._arm.call("PATCH", url, body)
        result, stored = WriteResult(response.operation), At("properties.tags").get(response.body or {})
        if stored is not None and not result.operation and kind in _SHOWN_BY_ANSWER:
            result.written = observation(kind, live.body | {"tags": stored})
        return result

    async def _default_to_all_zones(self, owner: ClusterIdentity, kind: Kind, body: Json) -> None:
        """Put each new zonal part that states no zones in all of the region's zones. An edge zone has none."""
        new_parts = [part for part in kind.zonal(body) if "id" not in part and "zones" not in part]
        if new_parts and "extendedLocation" not in body and (zones := await self.region_zones(owner)):
            for part in new_parts:
                part["zones"] = zones

    async def region_zones(self, owner: ClusterIdentity) -> list[str]:
        """Return the availability zones of the cluster's region. They are read once for each subscription."""
        subscription, location = owner.scope["subscriptionId"], owner.scope["location"]
        if location not in self._zones.get(subscription, {}):
            url = self._arm.url(f"/subscriptions/{subscription}/locations", _LOCATIONS_API)
            with readings.recording(enabled=False):  # A region's zones are not drift.
                regions = await self._arm.list_all(url)
            self._zones[subscription] = {
                region["name"]: sorted(zone["logicalZone"] for zone in region.get("availabilityZoneMappings") or [])
                for region in regions
            }
        if location not in self._zones[subscription]:
            hint = suggestion(location, sorted(self._zones[subscription]))
            message = f"the subscription has no region {location}. {hint}"
            raise CloudError(Severity.TERMINAL, "LocationNotAvailable", message)
        return self._zones[subscription][location]
