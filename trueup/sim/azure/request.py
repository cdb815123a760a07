"""An authenticated call to Resource Manager."""

from dataclasses import dataclass

from trueup.sim.azure.errors import invalid
from trueup.sim.azure.identity import CLIENT_ID
from trueup.sim.azure.resource import subscription_of
from trueup.sim.azure.tenant import Role, Tenant
from trueup.sim.azure.world import World
from trueup.sim.cloud import Call, Json

MAX_DEPTH = 40


@dataclass(slots=True)
class Request:
    call: Call
    path: str
    """Without doubled or trailing slashes."""
    subscription: str
    version: str
    client: str
    world: World

    @property
    def tenant(self) -> Tenant:
        return self.world.tenant(self.subscription)

    @property
    def method(self) -> str:
        return self.call.method

    def role(self, key: str) -> Role:
        """A tenant's `access` binds only the client that the simulator hands out, so any other is another team."""
        return self.world.tenant(subscription_of(key)).role(key) if self.client == CLIENT_ID else "contributor"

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
