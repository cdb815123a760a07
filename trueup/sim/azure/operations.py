"""Asynchronous operations: starting them, finishing them when they are due, and answering their polls."""

import asyncio
import base64
import hashlib
import heapq
import time
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from trueup.sim.azure.errors import ArmError, usual_code
from trueup.sim.azure.kind import Kind, Timing
from trueup.sim.azure.request import Request
from trueup.sim.azure.resource import Resource, contains, subscription_of
from trueup.sim.azure.views import view
from trueup.sim.azure.world import World
from trueup.sim.cloud import Json, Reply

TABLE = "azure-operations"

# Real operation URLs carry a certificate and a signature, about 3,000 characters in all.
_CERTIFICATE = base64.urlsafe_b64encode(hashlib.shake_128(b"certificate").digest(2100)).decode()
# Where Retry-After is 0, a poll waits this long for its operation: the SDK reads 0 as "wait 30 s".
_PATIENCE = 0.05


@dataclass
class Operation:
    id: str
    action: Literal["put", "delete"]
    target: str
    type: str
    head: str
    written: list[str]
    started: float
    due: float
    status: str = "InProgress"
    error: Json | None = None
    ended: float | None = None
    polls: int = 0


class Operations:
    def __init__(self, world: World) -> None:
        self._world = world
        self._all = {id: Operation(**saved) for id, saved in world.site.store.load(TABLE).items()}
        self._stalled: set[str] = set()
        self._agenda = sorted((operation.due, operation.id) for operation in self._all.values())
        for operation in self._all.values():
            if operation.status == "InProgress":
                world.running[operation.head].add(operation.id)

    def on(self, head: Resource) -> list[Operation]:
        """The operations in progress on a head and its parts."""
        return [self._all[id] for id in self._world.running.get(head.key, ())]

    def start(
        self,
        request: Request,
        action: Literal["put", "delete"],
        written: list[Resource],
        timing: Timing,
        failure: ArmError | None = None,
    ) -> Operation:
        """Begin work on the first of `written`. Work that takes no time is over when this returns."""
        world, call, target = self._world, request.call, written[0]
        if fault := call.failure:
            failure = ArmError(fault.status, fault.code or usual_code(fault.status), fault.message)
        profile = world.profile(request.subscription)
        at_once = timing.seconds == 0 and profile.name != "uniform" and not (failure or call.stall)
        now = time.time()
        operation = Operation(
            id=str(uuid.uuid4()),
            action=action,
            target=target.key,
            type=target.kind.type,
            head=world.head(target).key,
            written=[resource.key for resource in written],
            started=now,
            due=now + profile.duration(timing.seconds or 1),
            error=failure.body if failure else None,
        )
        self._all[operation.id] = operation
        world.running[operation.head].add(operation.id)
        if at_once:
            self._finish(operation)
        else:
            self._schedule(operation, operation.due)
        if call.stall:
            self._stalled.add(operation.id)
            call.stall(lambda: self._release(operation))
        return operation

    def start_doomed(self, request: Request, kind: Kind, id: str, failure: ArmError) -> Operation:
        """Accept a PUT that will fail without having touched anything."""
        now = time.time()
        operation = Operation(str(uuid.uuid4()), "put", id.lower(), kind.type, "", [], now, now, error=failure.body)
        self._all[operation.id] = operation
        self._world.running[operation.head].add(operation.id)
        self._schedule(operation, now + self._world.profile(request.subscription).duration(1))
        return operation

    def headers(
        self, request: Request, operation: Operation, retry_after: int | None, *, location: bool
    ) -> dict[str, str]:
        status_url, result_url = self._urls(request, operation)
        headers = {"Azure-AsyncOperation": status_url} if status_url else {}
        if location:
            headers["Location"] = result_url
        return headers | self._retry_after(operation, retry_after)

    def supersede(self, operation: Operation) -> None:
        message = "The operation was canceled and superseded by a later one."
        operation.error = ArmError(409, "Canceled", message, detail="CanceledAndSupersededDueToAnotherOperation").body
        self._close(operation, "Canceled")

    def advance(self) -> None:
        """Finish whatever has come due, and forget operations that ended long ago."""
        now = time.time()
        while self._agenda and self._agenda[0][0] <= now:
            due, id = heapq.heappop(self._agenda)
            operation = self._all.get(id)
            if operation is None or operation.due != due:
                continue
            if operation.status != "InProgress":
                del self._all[id]
                self._world.site.store.delete(TABLE, id)
            elif id not in self._stalled:
                self._finish(operation)

    def hurry(self, scope: str) -> int:
        """Make the operations in progress under a scope due now."""
        running = [self._all[id] for ids in self._world.running.values() for id in ids]
        hurried = sorted((each for each in running if scope in each.target), key=lambda each: each.started)
        for operation in hurried:
            self._schedule(operation, time.time())
        self.advance()
        return len(hurried)

    async def poll(self, request: Request, id: str, *, result: bool) -> Reply:
        """Answer `Azure-AsyncOperation`, or with `result` answer `Location`."""
        operation = self._all.get(id)
        if operation is None or subscription_of(operation.target) != request.subscription:
            raise ArmError(404, "NotFound", f"Operation {id} was not found.")
        if operation.status == "InProgress" and self._world.profile(request.subscription).retry_after_seconds == 0:
            await asyncio.sleep(
                _PATIENCE if id in self._stalled else min(operation.due - time.time() + 0.001, _PATIENCE)
            )
            self.advance()
        kind = self._world.kind_named(operation.type)
        operation.polls += 1
        headers = self._retry_after(operation, kind.poll_after(operation.polls))
        resource = self._world.get(operation.target) if operation.action == "put" else None
        output = view(self._world, resource, request.version) if resource and operation.status == "Succeeded" else None
        if not result:
            return Reply(200, _status(operation, output), headers)
        if operation.status == "InProgress":
            return Reply(202, None, headers | {"Location": self._urls(request, operation)[1]})
        if operation.error:
            return Reply(409, {"error": operation.error}, code=operation.error["code"])
        return Reply(204 if output is None and kind.operations[1] == "operationResults" else 200, output)

    def _retry_after(self, operation: Operation, recorded: int | None) -> dict[str, str]:
        profile = self._world.profile(subscription_of(operation.target))
        if operation.status != "InProgress" or (recorded is None and profile.name != "uniform"):
            return {}
        return {"Retry-After": str(profile.retry_after(recorded or 1))}

    def _urls(self, request: Request, operation: Operation) -> tuple[str | None, str]:
        world = self._world
        kind = world.kind_named(operation.type)
        base = f"{world.site.url}/subscriptions/{request.subscription}"
        if kind.is_global:
            base += f"/resourceGroups/{operation.target.split('/')[4]}/providers/{kind.namespace}"
        elif kind.operations[0]:
            resource = world.get(operation.target)
            base += f"/providers/{kind.namespace}/locations/{world.location(resource) if resource else 'global'}"
        query = f"api-version={request.version}&t={int(operation.started)}&c={_CERTIFICATE}"
        status, result = (f"{base}/{collection}/{operation.id}?{query}" for collection in kind.operations)
        return status if kind.operations[0] else None, f"{result}&monitor=true" if status == result else result

    def _schedule(self, operation: Operation, due: float) -> None:
        operation.due = due
        heapq.heappush(self._agenda, (due, operation.id))
        self._world.site.store.put(TABLE, operation.id, vars(operation))

    def _release(self, operation: Operation) -> None:
        self._stalled.discard(operation.id)
        if operation.status == "InProgress":
            self._schedule(operation, max(operation.due, time.time()))

    def _finish(self, operation: Operation) -> None:
        world = self._world
        written = [world[key] for key in operation.written if key in world.resources]
        target = world.get(operation.target)
        if target and operation.action == "delete" and not operation.error:
            if target.kind.collection == "resourceGroups" and self._group_is_busy(target):
                self._schedule(operation, time.time() + world.profile(target.subscription).scaled(5))
                return
            if failure := target.kind.destroy(world, target):
                operation.error = failure.body
            elif head := world.get(operation.head):
                world.touch(head)
        self._close(operation, "Failed" if operation.error else "Succeeded")
        for resource in written:
            if resource.key in world.resources:
                conclude(world, resource, succeeded=not operation.error)

    def _group_is_busy(self, group: Resource) -> bool:
        """Resource Manager retries a group's members until the work on them, and on their users, is over."""
        world = self._world
        users = {world.head(user).key for _, user in world.outside_users(group)}
        return any(key != group.key and (contains(group.key, key) or key in users) for key in world.running)

    def _close(self, operation: Operation, status: str) -> None:
        running = self._world.running
        running[operation.head].discard(operation.id)
        if not running[operation.head]:
            del running[operation.head]
        operation.status, operation.ended = status, time.time()
        lifetime = self._world.tenant(subscription_of(operation.target)).operation_lifetime
        self._schedule(operation, operation.ended + lifetime)


def conclude(world: World, resource: Resource, *, succeeded: bool) -> None:
    """End the write to one resource. Its etag moves again, so the one that the PUT returned is stale."""
    resource.state = "Succeeded" if succeeded else "Failed"
    if succeeded:
        world.link(resource, resource.uses)
        resource.kind.settle(world, resource)
    else:
        resource.kind.failed(world, resource)
    world.touch(resource)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def _status(operation: Operation, output: Json | None) -> Json:
    body: Json = {"status": operation.status}
    if operation.type.startswith("Microsoft.Compute/"):
        body |= {"name": operation.id, "startTime": timestamp(operation.started)}
        if operation.ended:
            body["endTime"] = timestamp(operation.ended)
        if output and operation.type.endswith("/disks"):
            body["properties"] = {"output": output}
    if operation.error and operation.status != "InProgress":
        body["error"] = operation.error
    return body
