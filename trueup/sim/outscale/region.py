"""One region's resources, and the passing of time over them. Regions share nothing."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from trueup.sim.cloud import Json
from trueup.sim.outscale.errors import Code, Refusal
from trueup.sim.outscale.timing import TOMBSTONE, Timing

ACCOUNT_ID = "123456789012"

# Two steps of a lifecycle that are not states a client can read.
RELEASED = "(released)"
UNLISTED = "(unlisted)"


class Kind(StrEnum):
    """The value is the name that the API uses, as in `NetId`, `ReadNets` and `Nets`."""

    NET = "Net"
    SUBNET = "Subnet"
    INTERNET_SERVICE = "InternetService"
    PUBLIC_IP = "PublicIp"
    NAT_SERVICE = "NatService"
    ROUTE_TABLE = "RouteTable"
    SECURITY_GROUP = "SecurityGroup"
    LOAD_BALANCER = "LoadBalancer"
    VM = "Vm"
    KEYPAIR = "Keypair"


PREFIXES = {
    Kind.NET: "vpc",
    Kind.SUBNET: "subnet",
    Kind.INTERNET_SERVICE: "igw",
    Kind.PUBLIC_IP: "eipalloc",
    Kind.NAT_SERVICE: "nat",
    Kind.ROUTE_TABLE: "rtb",
    Kind.SECURITY_GROUP: "sg",
    Kind.VM: "i",
    Kind.KEYPAIR: "key",
}
_NOT_FOUND = {
    Kind.NET: Code.NO_SUCH_VPC,
    Kind.SUBNET: Code.NO_SUCH_SUBNET,
    Kind.INTERNET_SERVICE: Code.GATEWAY_DOES_NOT_EXIST,
    Kind.PUBLIC_IP: Code.NO_SUCH_PUBLIC_IP,
    Kind.NAT_SERVICE: Code.NO_SUCH_NAT_GATEWAY,
    Kind.ROUTE_TABLE: Code.NO_SUCH_ROUTE_TABLE,
    Kind.SECURITY_GROUP: Code.NO_SUCH_GROUP,
    Kind.LOAD_BALANCER: Code.NO_SUCH_LOAD_BALANCER,
    Kind.VM: Code.NO_SUCH_VM,
    Kind.KEYPAIR: Code.NO_SUCH_KEYPAIR,
}
_LINK_FIELDS = ("LinkPublicIpId", "NatServiceId", "VmId", "NicId", "NicAccountId", "PrivateIp")


def new_id(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(16 if prefix == 'key' else 4)}"


def not_found(kind: Kind, name: str) -> Refusal:
    return Refusal(_NOT_FOUND[kind], f"The {kind} '{name}' doesn't exist.")


@dataclass
class Resource:
    kind: Kind
    id: str  # A load balancer's is its name.
    body: Json  # What a read returns.
    upcoming: list[tuple[float, str]] = field(default_factory=list)  # (when, state), soonest first.
    holds: list[str] = field(default_factory=list)  # The subnet and security groups that it keeps from deletion.
    private_ip: str | None = None
    holder: str | None = None  # Of a public IP: the key of what it is linked to.
    request: Json | None = None  # What created it, kept only if that had a client token.

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.id}"

    @property
    def state(self) -> str | None:
        return self.body.get("State")

    @property
    def net_id(self) -> str | None:
        return self.body.get("NetId")

    @property
    def is_tombstone(self) -> bool:
        return self.state in ("deleted", "terminated")

    @property
    def is_leaving(self) -> bool:
        return self.is_tombstone or self.state in ("deleting", "shutting-down")

    def remember_token(self, request: Json) -> None:
        if request.get("ClientToken"):
            self.body["ClientToken"] = request["ClientToken"]
            self.request = request

    def check_in_net(self, net_id: str | None) -> None:
        if self.net_id != net_id:
            raise Refusal(Code.NETWORK_MISMATCH, f"{self.id} is not in {net_id}.")


@dataclass
class Region:
    name: str
    timing: Timing
    resources: dict[str, Resource] = field(default_factory=dict)
    now: float = 0.0
    just_started: list[Resource] = field(default_factory=list)  # Those that the current call set in motion.
    _stalled: set[str] = field(default_factory=set)

    @property
    def subregions(self) -> list[str]:
        return [self.name + letter for letter in "abc"]

    def add(self, kind: Kind, body: Json, name: str | None = None) -> Resource:
        resource = Resource(kind, name or new_id(PREFIXES[kind]), {"Tags": [], **body})
        resource.body[f"{kind}Name" if name else f"{kind}Id"] = resource.id
        self.resources[resource.key] = resource
        return resource

    def remove(self, resource: Resource) -> None:
        del self.resources[resource.key]

    def listed(self, kind: Kind) -> list[Resource]:
        return [resource for resource in self.resources.values() if resource.kind == kind]

    def live(self, kind: Kind, **fields: object) -> list[Resource]:
        """Those that are not tombstones and whose body has the given fields."""
        return [r for r in self.listed(kind) if not r.is_tombstone and fields.items() <= r.body.items()]

    def get_listed(self, kind: Kind, resource_id: str) -> Resource:
        if resource := self.resources.get(f"{kind}/{resource_id}"):
            return resource
        if kind in PREFIXES and not resource_id.startswith(f"{PREFIXES[kind]}-"):
            raise Refusal(Code.INVALID_ID_PREFIX, f"'{resource_id}' does not start with '{PREFIXES[kind]}-'.")
        raise not_found(kind, resource_id)

    def get(self, kind: Kind, resource_id: str) -> Resource:
        """For a write, what is being deleted is already gone, though reads still list it."""
        resource = self.get_listed(kind, resource_id)
        if resource.is_leaving:
            raise not_found(kind, resource_id)
        return resource

    def get_ready(self, kind: Kind, resource_id: str) -> Resource:
        resource = self.get(kind, resource_id)
        if resource.state == "pending":
            raise Refusal(Code.INVALID_STATE)
        return resource

    def is_held(self, resource: Resource) -> bool:
        return any(resource.id in other.holds for other in self.resources.values())

    def made_by_token(self, kind: Kind, request: Json) -> list[Resource]:
        """What an earlier request with this client token made, even if that has been deleted since."""
        token = request.get("ClientToken")
        earlier = [r for r in self.listed(kind) if r.request and r.request["ClientToken"] == token]
        if earlier and earlier[0].request != request:
            raise Refusal(Code.TOKEN_MISMATCH, "The client token was used with other parameters.")
        return earlier

    def transition(self, resource: Resource, state: str, *steps: tuple[float, str]) -> None:
        """Enter `state` now, then each (delay, state) in turn."""
        resource.body["State"] = state
        resource.upcoming = []
        self.just_started.append(resource)
        self._stalled.discard(resource.key)
        due = self.now
        for delay, later_state in steps:
            due += delay
            resource.upcoming.append((due, later_state))

    def retire(self, resource: Resource, state: str) -> None:
        """Take down a NAT service, load balancer or VM, which shows `state` until it is a tombstone."""
        self.transition(
            resource,
            state,
            (self.timing.appliance, "terminated" if resource.kind == Kind.VM else "deleted"),
            (self.timing.release, RELEASED),
            (0 if resource.kind == Kind.LOAD_BALANCER else TOMBSTONE, UNLISTED),
        )

    def stall(self, resource: Resource) -> Callable[[], None]:
        """Keep it in its present state until the result is called."""
        self._stalled.add(resource.key)
        return lambda: self._stalled.discard(resource.key)

    def advance(self, now: float) -> None:
        self.now = now
        for resource in [r for r in self.resources.values() if r.upcoming and r.key not in self._stalled]:
            while resource.upcoming and resource.upcoming[0][0] <= now:
                self._take_step(resource, resource.upcoming.pop(0)[1])

    def _take_step(self, resource: Resource, step: str) -> None:
        if step == UNLISTED:
            self.remove(resource)
        elif step == RELEASED:
            resource.holds = []
        else:
            resource.body["State"] = step
            if resource.is_tombstone or step == "stopped":
                self.unlink_public_ip(resource)

    def unlink_public_ip(self, holder: Resource) -> None:
        holder.body.pop("PublicIp", None)
        for address in self.listed(Kind.PUBLIC_IP):
            if address.holder == holder.key:
                address.holder = None
                address.body = {name: value for name, value in address.body.items() if name not in _LINK_FIELDS}
