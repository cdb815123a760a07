"""A stored resource as Azure returns it."""

from trueup.sim.azure.kind import NEWEST, reference
from trueup.sim.azure.resource import Resource
from trueup.sim.azure.world import World
from trueup.sim.cloud import Json


def etag(world: World, resource: Resource) -> str | None:
    head = world.head(resource)
    return head.kind.etag(head, head.revision if head is resource else head.parts_revision)


def view(world: World, resource: Resource, version: str = NEWEST) -> Json:
    return _view(world, resource, version, etag(world, resource))


def _view(world: World, resource: Resource, version: str, tag: str | None) -> Json:
    kind = resource.kind
    properties = dict(resource.properties)
    body = {"name": resource.name, "id": resource.id, "type": kind.type, **resource.body, "properties": properties}
    if tag:
        body["etag"] = tag
    if kind.has_state:
        properties["provisioningState"] = world.state(resource)
    for part in kind.parts:
        properties[part.member] = [
            _view(world, child, version, tag) for child in world.children(resource, part.collection)
        ]
    if kind.back_references:
        for user in world.users(resource):
            if member := kind.back_references.get(user.kind.collection):
                properties.setdefault(member, []).append(reference(user))
    kind.show(world, resource, body, version)
    for member, versions in kind.versions.items():
        if not versions.first <= version < versions.end:
            properties.pop(member, None)
    return body


def summary(resource: Resource, expand: str) -> Json:
    """A resource in Resource Manager's own listing, which knows nothing of its properties."""
    members = ("location", "tags", "sku", "zones", "kind", "managedBy", "identity", "extendedLocation")
    body: Json = {"id": resource.id, "name": "/".join(resource.id.split("/")[8::2]), "type": resource.kind.type}
    body |= {member: resource.body[member] for member in members if member in resource.body}
    if resource.kind.namespace == "Microsoft.Network" and "sku" in body:
        body["sku"] = {"name": resource.at("sku.name")}
    if "provisioningstate" in expand.lower():
        body["provisioningState"] = resource.state
    return body
