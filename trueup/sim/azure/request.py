"""An authenticated call to Resource Manager."""

from dataclasses import dataclass

from trueup.sim.azure.errors import invalid
from trueup.sim.azure.members import MAX_DEPTH
from trueup.sim.azure.tenant import Role, Tenant
from trueup.sim.cloud import Call, Json


@dataclass(slots=True)
class Request:
    call: Call
    path: str
    """Without doubled or trailing slashes."""
    subscription: str
    version: str
    tenant: Tenant
    client: str
    restricted: bool
    """Whether the tenant's `access` binds this caller."""

    @property
    def method(self) -> str:
        return self.call.method

    def role(self, key: str) -> Role:
        return self.tenant.role(key) if self.restricted else "contributor"

    def json(self) -> Json:
        try:
            body = self.call.json()
        except ValueError as error:
            raise invalid("InvalidRequestContent", f"The request content could not be deserialized: {error}.") from None
        level: list[object] = [body]
        for _ in range(MAX_DEPTH):
            values = (
                each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)
            )
            level = [value for inner in values for value in inner]
        if level:
            raise invalid("InvalidRequestContent", f"The request content is nested deeper than {MAX_DEPTH} levels.")
        return body
