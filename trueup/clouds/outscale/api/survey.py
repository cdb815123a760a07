"""What stands in the way of a delete: the contents of a Net, and whatever uses a resource."""

from collections.abc import Mapping

from trueup.clouds.outscale.api.reading import Reading, observation
from trueup.clouds.outscale.kind import Kind, tags_of
from trueup.clouds.outscale.kinds import (
    INTERNET_SERVICE,
    LOAD_BALANCER,
    NAT_SERVICE,
    PUBLIC_IP,
    ROUTE_TABLE,
    SECURITY_GROUP,
    SUBNET,
    VM,
)
from trueup.model.base import Json
from trueup.model.resource import Handle, Observed, Occupant

_APPLIANCES = (NAT_SERVICE, LOAD_BALANCER, VM)
_USERS: dict[Kind, tuple[Kind, ...]] = {SUBNET: _APPLIANCES, SECURITY_GROUP: (LOAD_BALANCER, VM, SECURITY_GROUP)}


async def _in_net(reading: Reading, kind: Kind, net_id: str) -> list[Json]:
    filters = {} if kind is LOAD_BALANCER else {"NetIds": [net_id]}
    return [body for body in await reading.existing(kind, filters) if body.get("NetId") == net_id]


def comes_with_the_net(body: Json) -> bool:
    is_main = any(link.get("Main") for link in body.get("LinkRouteTables") or [])
    return is_main or body.get("SecurityGroupName") == "default"


async def occupants(reading: Reading, net: Handle, ours: Mapping[str, Observed]) -> list[Occupant]:
    """Someone else's subnet, table or group keeps the Net. Their machines are users, which a delete waits for."""
    found: list[tuple[Kind, Observed]] = []
    for kind in (SUBNET, ROUTE_TABLE, SECURITY_GROUP, *_APPLIANCES):
        bodies = [body for body in await _in_net(reading, kind, net.id) if not comes_with_the_net(body)]
        await reading.add_links(kind, bodies)
        seen = [observation(kind, body) for body in bodies]
        found += [(kind, live) for live in seen if kind not in _APPLIANCES or live.mark.cluster == reading.owner.name]
    keys = {live.id: f"{kind.name}/{live.id}" for kind, live in found} | {live.id: key for key, live in ours.items()}

    def handle(kind: Kind, live: Observed) -> Handle:
        name = tags_of(live.body).get("Name") or live.body.get("SecurityGroupName") or live.id
        needs = sorted({net.key, *(keys[held] for held in kind.holds(live.body) if held in keys)})
        return Handle(key=keys[live.id], kind=kind.name, name=name, id=live.id, parent=net.key, needs=needs)

    return [Occupant(handle(kind, live), live) for kind, live in found]


async def users(reading: Reading, kind: Kind, body: Json) -> list[str]:
    if kind is PUBLIC_IP:
        return list(filter(None, [PUBLIC_IP.holder(body)]))
    if kind is ROUTE_TABLE:
        return [link["SubnetId"] for link in body.get("LinkRouteTables") or [] if link.get("SubnetId")]
    if not body.get("NetId"):
        return []
    if kind is INTERNET_SERVICE:
        return [
            other.id_of(found)
            for other in _APPLIANCES
            for found in await _in_net(reading, other, body["NetId"])
            if other is NAT_SERVICE or found.get("PublicIp") or found.get("LoadBalancerType") == "internet-facing"
        ]
    return [
        other.id_of(found)
        for other in _USERS.get(kind, ())
        for found in await _in_net(reading, other, body["NetId"])
        if kind.id_of(body) in other.holds(found)
    ]
