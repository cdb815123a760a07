"""Finds what a path names, and hands the request to it."""

from trueup.sim.azure import catalog, extensions, governance, kinds, listings, subscriptions, views
from trueup.sim.azure.errors import ArmError
from trueup.sim.azure.kind import Kind
from trueup.sim.azure.kinds.private_dns import record_sets
from trueup.sim.azure.kinds.virtual_machine import instance_view
from trueup.sim.azure.operations import Operations
from trueup.sim.azure.request import Request
from trueup.sim.azure.resource import Resource
from trueup.sim.azure.world import World
from trueup.sim.azure.writes import Address, Writes
from trueup.sim.cloud import Reply


class Routes:
    def __init__(self, world: World, operations: Operations) -> None:
        self._world = world
        self._operations = operations
        self._writes = Writes(world, operations)

    async def answer(self, request: Request, parts: list[str]) -> Reply:
        """`parts` is the path after the subscription."""
        lower = [part.lower() for part in parts]
        match request.method, lower:
            case "GET", ["providers", _, "locations", _, "operations" | "diskoperations", id]:
                return await self._operations.poll(request, id, result="monitor" in request.call.query)
            case "GET", ["resourcegroups", _, "providers", _, "privatednsoperationstatuses", id]:
                return await self._operations.poll(request, id, result=False)
            case "GET", (
                ["operationresults", id]
                | ["providers", _, "locations", _, "operationresults", id]
                | ["resourcegroups", _, "providers", _, "privatednsoperationresults", id]
            ):
                return await self._operations.poll(request, id, result=True)
        # Above a group, a read shows what the caller may see rather than being refused.
        if request.method != "GET" or (len(lower) > 1 and lower[0] == "resourcegroups"):
            governance.authorize(request, request.path)
        reply = subscriptions.answer(self._world, request, lower) or catalog.answer(request, parts)
        return reply or self._resources(request, parts, lower)

    def _resources(self, request: Request, parts: list[str], lower: list[str]) -> Reply:
        world = self._world
        match request.method, lower:
            case "GET", ["resourcegroups"]:
                return listings.of_kind(world, request, kinds.GROUP, None)
            case "GET", ["resources"]:
                return listings.everything(world, request, None)
            case "GET", ["resourcegroups", _, "resources"]:
                return listings.everything(world, request, self._existing(request, parts[:2]))
            case "GET" | "PUT" | "PATCH" | "DELETE", [_, _, *_, "providers", "microsoft.resources", "tags", "default"]:
                return extensions.tags(self._writes, request, self._existing(request, parts[:-4]))
            case "GET", [*_, "providers", "microsoft.authorization", "locks"]:
                return extensions.locks(world, request, self._scope(request, parts[:-3]), None)
            case "GET" | "PUT" | "DELETE", [*_, "providers", "microsoft.authorization", "locks", _]:
                return extensions.locks(world, request, self._scope(request, parts[:-4]), parts[-1])
            case "GET", ["providers", _, _]:
                return listings.of_kind(world, request, kinds.named("/".join(parts[1:])), None)
            case "GET", ["resourcegroups", _, "providers", "microsoft.compute", "virtualmachines", _, "instanceview"]:
                return Reply(200, instance_view(world, self._existing(request, parts[:-1])))
            case "GET", ["resourcegroups", _, "providers", "microsoft.network", "privatednszones", _, "all"]:
                records = record_sets(world, self._existing(request, parts[:-1]))
                return listings.page(world, request, records, lambda each: views.view(world, each, request.version))
            case "GET", ["resourcegroups", _, "providers", _, *rest] if len(rest) % 2:
                address = self._address(request, [*parts, ""])
                return listings.of_kind(world, request, address.kind, world[address.parent_id])
        return self._one(request, self._address(request, parts))

    def _one(self, request: Request, address: Address) -> Reply:
        kind = address.kind
        if request.method in ("PUT", "DELETE") and kind.addressable:
            if request.method == "DELETE":
                return self._writes.delete(request, address)
            subscriptions.check_registered(request, kind.namespace)
            return self._writes.put(request, address)
        if request.method not in ("GET", "HEAD", "PATCH"):
            raise ArmError(405, "MethodNotAllowed", f"{kind.type} does not support {request.method}.")
        resource = self._world.get(address.id)
        if resource is None:
            raise kind.missing(address.id)
        if request.method == "PATCH":
            return self._writes.patch(request, address, resource)
        if resource.hidden.get("misses"):
            resource.hidden["misses"] -= 1
            raise kind.missing(address.id)
        if request.method == "HEAD":
            return Reply(204)
        body = views.view(self._world, resource, request.version)
        body = kind.answer(self._world, resource, body, request.call.query, across_groups=False)
        return Reply(200, body, {"ETag": body["etag"]} if "etag" in body else {})

    def _scope(self, request: Request, parts: list[str]) -> str:
        return self._existing(request, parts).id if parts else f"/subscriptions/{request.subscription}"

    def _existing(self, request: Request, parts: list[str]) -> Resource:
        address = self._address(request, parts)
        if resource := self._world.get(address.id):
            return resource
        raise address.kind.missing(address.id)

    def _address(self, request: Request, parts: list[str]) -> Address:
        """Walk down a path, and raise the right 404 for the first parent that is missing."""
        steps: list[tuple[Kind, str]]
        match [part.lower() for part in parts]:
            case ["resourcegroups", _]:
                steps = []
            case ["resourcegroups", _, "providers", _, _, _, *rest] if len(rest) % 2 == 0 and len(rest) <= 6:
                ends = range(5, len(parts), 2)
                steps = [(kinds.named("/".join([parts[3], *parts[4:end:2]])), parts[end]) for end in ends]
            case _:
                raise ArmError(404, "InvalidResourceType", f"No resource type serves {request.method} {request.path}.")
        address = Address(kinds.GROUP, f"/subscriptions/{request.subscription}", parts[1])
        for kind, name in steps:
            parent = self._world.get(address.id)
            if parent is None and kind.top_level and steps[-1][0].inline and request.method == "DELETE":
                # For a child in a deleted group, Azure mostly blames the child's parent and not the group.
                raise kind.missing(kind.id_for(address.id, name))
            if parent is None:
                raise kind.missing_parent(address.kind, address.id)
            address = Address(kind, parent.id, name)
        return address
