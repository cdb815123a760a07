"""Lists everything inside a resource group, a VNet or a DNS zone, which is what deleting it would delete.

It also finds which of those resources the cluster's Kubernetes cloud controller made, since they go with the cluster.
"""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import suppress

from trueup.clouds.azure.api.listing_check import LISTING_CHECK
from trueup.clouds.azure.api.observation import observation, owner_tags_of
from trueup.clouds.azure.api.reader import TOP_LEVEL_KINDS, VNET_CHILDREN, Reader
from trueup.clouds.azure.manifest.kinds import BY_TYPE, KINDS, key_of
from trueup.clouds.azure.resources import subnet_ownership
from trueup.clouds.azure.resources.ids import ArmId
from trueup.clouds.azure.resources.lenses import At
from trueup.clouds.azure.resources.load_balancer import LOAD_BALANCER
from trueup.clouds.azure.resources.peering import PEERING, REMOTE
from trueup.clouds.azure.resources.private_dns import DNS_ZONE
from trueup.clouds.azure.resources.public_ip import PUBLIC_IP
from trueup.clouds.azure.resources.resource_group import GROUP
from trueup.clouds.azure.resources.subnet import SUBNET
from trueup.clouds.azure.resources.vnet import VNET
from trueup.model.base import Json
from trueup.model.fields import leaves
from trueup.model.resource import ClusterIdentity, ContainedResource, Handle, Observed, OwnerTags
from trueup.plan.diff import mentions

_DNS_ZONE_COLLECTIONS = ("virtualNetworkLinks", "ALL")


async def list_contents(reader: Reader, container: Handle, ours: Mapping[str, Observed]) -> list[ContainedResource]:
    """Return the resources inside a container, except those that Azure makes and deletes as a part of another."""
    if container.kind == GROUP.name:
        parents = bodies = await _list_group(reader, container.id)
    else:
        bodies, parents = [], list(filter(None, [await reader.get(KINDS[container.kind], container.id)]))
    children = await asyncio.gather(*(_list_children(reader, parent) for parent in parents))
    contents = [_contained(reader.owner, body) for listed in (bodies, *children) for body in listed]
    parts = {part.lower() for resource in contents for part in resource.observed.parts}
    contents = [resource for resource in contents if resource.handle.id.lower() not in parts]
    _set_subnet_owners(contents)
    _flag_controller_resources(reader.owner, contents, ours)
    return contents


async def owner_by_id(reader: Reader, resource_id: str) -> OwnerTags:
    """Return the owner of any resource. That of a peering is the owner of the VNet at its other end."""
    kind = BY_TYPE.get(ArmId.parse(resource_id).type.lower())
    if kind is None or (body := await reader.get(kind, resource_id)) is None:
        return OwnerTags()
    if kind is SUBNET:
        return await reader.subnet_owner(_contained(reader.owner, body).handle, body)
    return owner_tags_of(await reader.get(VNET, REMOTE.get(body)) if kind is PEERING else body, kind.tags)


async def _list_children(reader: Reader, parent: Json) -> list[Json]:
    kind = BY_TYPE.get(ArmId.parse(parent["id"]).type.lower())
    if kind is VNET:
        return [child for children in VNET_CHILDREN for child in children.get(parent) or []]
    if kind is not DNS_ZONE:
        return []
    lists = await asyncio.gather(*(reader.list_all(f"{parent['id']}/{name}", kind) for name in _DNS_ZONE_COLLECTIONS))
    # Azure creates an SOA record with every zone, and nobody can delete it.
    return [body for bodies in lists for body in bodies if not body["id"].lower().endswith("/soa/@")]


async def _list_group(reader: Reader, group_id: str) -> list[Json]:
    """Return a group's top-level resources.

    The group's own listing can lag by many minutes, so the kinds that trueup knows are listed by their providers. A
    provider's list can lag too. What only the group's listing shows is read directly, because it may have gone since.
    """
    everything, known = await asyncio.gather(
        reader.list_all(f"{group_id}/resources", GROUP), reader.list_in_group(group_id, TOP_LEVEL_KINDS.values())
    )
    listed = {body["id"].lower(): body for _, body in known}
    unknown = [body for body in everything if ArmId.parse(body["id"]).top.type.lower() not in TOP_LEVEL_KINDS]
    unlisted = [ArmId.parse(body["id"]) for body in everything if body["id"].lower() not in listed]
    reads = (reader.get(kind, str(each)) for each in unlisted if (kind := TOP_LEVEL_KINDS.get(each.type.lower())))
    return [*unknown, *listed.values(), *filter(None, await asyncio.gather(*reads))]


def _contained(owner: ClusterIdentity, body: Json) -> ContainedResource:
    """Return a resource with its place in the graph, which says in what order it can be deleted."""
    subscription, parsed = owner.scope["subscriptionId"], ArmId.parse(body["id"])
    kind = BY_TYPE.get(parsed.type.lower())
    live = observation(kind, body) if kind else Observed(body["id"], {}, owner_tags_of(body), body=body)
    parent = key_of(parsed.parent or parsed, subscription)
    used = {key_of(other, subscription) for other in _ids_in(live.fields) if not mentions(str(other), live.id)}
    handle = Handle(
        key=key_of(parsed, subscription),
        kind=kind.name if kind else parsed.type,
        name=parsed.name,
        id=body["id"],
        parent=parent,
        needs=sorted({parent, *used}),
        lock=parent if len(parsed.names) > 1 else None,
    )
    return ContainedResource(handle, live, deletable=kind is not None, temporary=parsed.name == LISTING_CHECK)


def _ids_in(value: object) -> Iterator[ArmId]:
    for leaf in leaves(value):
        if isinstance(leaf, str) and leaf.lower().startswith("/subscriptions/"):
            with suppress(ValueError):  # A tag or a description may only look like an id.
                yield ArmId.parse(leaf)


def _set_subnet_owners(contents: list[ContainedResource]) -> None:
    """Give each subnet the owner of its security group, if that group's tags list the subnet."""
    for subnet in (resource for resource in contents if resource.handle.kind == SUBNET.name):
        for used in (resource.observed for resource in contents if resource.handle.key in subnet.handle.needs):
            if subnet_ownership.lists_subnet(used.body.get("tags") or {}, subnet.handle.id):
                subnet.observed.owner_tags = used.owner_tags


def _flag_controller_resources(
    owner: ClusterIdentity, contents: list[ContainedResource], ours: Mapping[str, Observed]
) -> None:
    """Set `controller` on the resources that this cluster's cloud controller made.

    Another cluster's controller uses the same names and tags, so those only make a resource a candidate. The proof is a
    reference to or from a resource that is already known to be ours.
    """
    candidates = [resource for resource in contents if _looks_controller_made(owner, resource)]
    proven = {key: live for key, live in ours.items() if not key.startswith(GROUP.name + "/")}
    subnet_users = [user for key, live in proven.items() if key.startswith(SUBNET.name + "/") for user in live.users]
    while linked := [c for c in candidates if not c.controller and _is_linked(c.observed, proven, subnet_users)]:
        for resource in linked:
            resource.controller = True
            resource.used_by = [key for key, live in ours.items() if mentions(live.fields, resource.observed.id)]
            proven[resource.handle.key] = resource.observed


def _looks_controller_made(owner: ClusterIdentity, resource: ContainedResource) -> bool:
    if resource.observed.owner_tags.uid:
        return False
    if resource.handle.kind == PUBLIC_IP.name:
        return "tags[k8s-azure-service]" in resource.observed.fields
    names = {f"{name}{suffix}" for name in (owner.name, "kubernetes") for suffix in ("", "-internal")}
    return resource.handle.kind == LOAD_BALANCER.name and resource.handle.name.lower() in names


def _is_linked(candidate: Observed, proven: Mapping[str, Observed], subnet_users: list[str]) -> bool:
    """Return whether a candidate and a resource of ours are linked by an id, a controller's rule or a backend NIC."""
    for live in proven.values():
        rule_destinations = [live.fields[path]["destinations"] for path in live.controller_entries]
        if candidate.outputs.get("address") in leaves(rule_destinations) or mentions(live.fields, candidate.id):
            return True
        if mentions(candidate.body.get("properties"), live.id):
            return True
    backends = At("properties.backendAddressPools").get(candidate.body)
    return any(mentions(backends, user) for user in subnet_users if "/networkinterfaces/" in user.lower())
