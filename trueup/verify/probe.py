"""Plain calls to Resource Manager, which go through the worker's client but not through the planner."""

import asyncio
from dataclasses import dataclass, replace
from typing import Self

from trueup.clouds.azure.api.arm import ArmClient, Response
from trueup.clouds.azure.api.errors import is_throttling
from trueup.clouds.azure.manifest.kinds import BY_TYPE
from trueup.clouds.azure.resources.ids import ArmId
from trueup.clouds.azure.resources.kind import NETWORK_API
from trueup.clouds.fair_share import Deferred
from trueup.model.base import Json
from trueup.model.errors import CloudError, Severity
from trueup.verify import bodies

TAGS = "/providers/Microsoft.Resources/tags/default"
_TAGS_API, _LOCATIONS_API = "2021-04-01", "2022-12-01"
_PAUSES = (0.2, 1, 2, 4, 8, 15, 30)
"""The seconds between the attempts of a call that fails for a reason that passes."""
_NOT_PERMITTED = {
    "AuthorizationFailed",
    "LinkedAuthorizationFailed",
    "MissingSubscriptionRegistration",
    "NoCredentials",
    "PublicIPCountLimitReached",
    "QuotaExceeded",
    "RequestDisallowedByAzure",
    "RequestDisallowedByPolicy",
    "ScopeLocked",
    "StaticPublicIPCountLimitReached",
}


def is_not_permitted(code: str) -> bool:
    """Return whether an error comes from this subscription's rights, policies or quotas, and not from Azure's rules."""
    return code.lower() in map(str.lower, _NOT_PERMITTED)


def refusal(response: Response) -> str:
    """Return a response's status, followed by its error code if it has one."""
    return f"{response.status} {response.error().code}" if response.status >= 400 else str(response.status)


@dataclass(frozen=True)
class Probe:
    """A client for the run's resource group. Checks share that group, so each has its own prefix for names."""

    arm: ArmClient
    group: ArmId
    location: str
    is_azure: bool = False
    """Whether the endpoint is one of Azure's own."""
    prefix: str = ""

    def named(self, prefix: object) -> Self:
        return replace(self, prefix=f"{prefix}-")

    def id(self, path: str) -> str:
        """Return the id for a path such as `routeTables/a`. Its name starts with the group's, to mark it as ours."""
        collection, _, rest = path.partition("/")
        return f"{self.group}/providers/Microsoft.Network/{collection}/{self.group.name}-{self.prefix}{rest}"

    def _url(self, resource_id: str, version: str | None = None) -> str:
        if resource_id.endswith(TAGS):
            return self.arm.url(resource_id, _TAGS_API)
        kind = BY_TYPE.get(ArmId.parse(resource_id).type.lower())
        return self.arm.url(resource_id, version or (kind.api_version if kind else NETWORK_API))

    async def send(
        self,
        method: str,
        resource_id: str,
        body: Json | None = None,
        *,
        headers: Json | None = None,
        version: str | None = None,
    ) -> Response:
        """Return Azure's answer to one request, even a refusal. Raise if the answer says nothing of Azure's rules."""
        if method == "PUT" and len(ArmId.parse(resource_id).names) == 1:
            body = {"location": self.location} | (body or {})
        return await self.send_to(method, self._url(resource_id, version), body, headers)

    async def send_to(self, method: str, url: str, body: Json | None = None, headers: Json | None = None) -> Response:
        """Send a request to a URL, and again while it is throttled or, if it is a read, while Azure fails."""
        for pause in _PAUSES:
            try:
                response = await self.arm.send(method, url, body, headers)
            except CloudError as unsent:
                if not isinstance(unsent, Deferred) and (method != "GET" or unsent.severity is not Severity.TRANSIENT):
                    raise
                error = unsent
            else:
                error = response.error()
                if is_not_permitted(error.code) or (response.status >= 500 and method != "GET"):
                    raise error
                if response.status < 500 and not is_throttling(response.status, response.body):
                    return response
            await asyncio.sleep(error.retry_after or pause)
        raise error

    async def wait(self, accepted: Response) -> None:
        """Wait for a write to end, and raise if it was refused or has failed."""
        if accepted.status >= 300:
            raise accepted.error()
        if accepted.operation:
            await self.arm.wait_for_operation(accepted.operation)

    async def write(self, method: str, resource_id: str, body: Json | None = None, version: str | None = None) -> None:
        """Make a write that must succeed, and wait for it. It is sent again after an error that passes."""
        for pause in _PAUSES:
            try:
                await self.wait(await self.send(method, resource_id, body, version=version))
                return
            except CloudError as error:
                if error.severity not in (Severity.TRANSIENT, Severity.RETRY_THEN_FAIL) or pause == _PAUSES[-1]:
                    raise
                await asyncio.sleep(error.retry_after or pause)

    async def find(self, resource_id: str) -> Json | None:
        return (await self.send("GET", resource_id)).body_if_found()

    async def get(self, resource_id: str) -> Json:
        """Read a resource that must exist. Azure can deny at first that something new does."""
        for pause in _PAUSES[:4]:
            response = await self.send("GET", resource_id)
            if body := response.body_if_found():
                return body
            await asyncio.sleep(pause)
        raise response.error()

    async def put(self, resource_id: str, body: Json, version: str | None = None) -> Json:
        """Write a resource, and return it as Azure has stored it."""
        await self.write("PUT", resource_id, body, version)
        return await self.get(resource_id)

    async def create(self, path: str, body: Json | None = None) -> Json:
        return await self.put(self.id(path), body or bodies.resource())

    async def create_subnet(self) -> str:
        """Create the VNet `net` with the one subnet `a`, and return the subnet's id."""
        await self.create("virtualNetworks/net", bodies.network(subnets=[bodies.subnet()]))
        return self.id("virtualNetworks/net/subnets/a")

    async def regions(self) -> dict[str, Json]:
        """Return the subscription's regions by name. Azure also lists geographies, which can hold no resource."""
        url = self.arm.url(f"/subscriptions/{self.group.subscription}/locations", _LOCATIONS_API)
        listed = await self.arm.list_all(url)
        return {each["name"]: each for each in listed if each.get("metadata", {}).get("regionType") != "Logical"}
