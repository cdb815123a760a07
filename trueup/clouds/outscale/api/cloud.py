"""A worker's connection to Outscale, which implements `protocol.Cloud`."""

import asyncio
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from itertools import islice

from trueup.clouds.outscale.api import contents, creation
from trueup.clouds.outscale.api.client import ApiClient
from trueup.clouds.outscale.api.errors import GROUP_OR_RULE_GONE, IN_USE
from trueup.clouds.outscale.api.reader import Reader, is_being_deleted, is_busy, is_tombstone, owner_tags_of
from trueup.clouds.outscale.api.rereader import OutscaleRereader
from trueup.clouds.outscale.manifest.kinds import KINDS
from trueup.clouds.outscale.resources.api_server import LOAD_BALANCER
from trueup.clouds.outscale.resources.field_types import REGION, id_pattern
from trueup.clouds.outscale.resources.kind import entries, tag_list, tags_of
from trueup.clouds.outscale.resources.net import NET
from trueup.clouds.outscale.resources.public_ip import PUBLIC_IP
from trueup.clouds.outscale.resources.security_group import SECURITY_GROUP
from trueup.clouds.outscale.resources.subnet import SUBNET
from trueup.clouds.protocol import IDLE, Confirm, Settings, WriteResult
from trueup.model.base import Json
from trueup.model.doctor import Finding
from trueup.model.errors import CloudError, Refused, Severity
from trueup.model.fields import Fields
from trueup.model.resource import (
    RETAINED_UID,
    UID_TAG,
    ClusterIdentity,
    ContainedResource,
    Handle,
    Observed,
    OwnerTags,
    Record,
    ResourceState,
    UnconfirmedCreate,
)
from trueup.plan.demand import Demand, Shortfalls
from trueup.plan.messages import listed

_IN_A_STEP = (ResourceState.CREATING, ResourceState.UPDATING, ResourceState.DELETING)


def _poll_delay(waited: float) -> float:
    """Return the delay before the next poll. It grows, so that a slow resource does not use up the rate limit."""
    return min(0.03 + waited / 2, 0.2) if waited < 3 else min(waited / 4, 10)


class Outscale:
    """Reads and writes Outscale resources. `protocol.Cloud` states the contract of each method."""

    def __init__(self, settings: Settings) -> None:
        self.api, self._settings = ApiClient(settings), settings
        self.rereader = OutscaleRereader(self.api)

    def target(self, owner: ClusterIdentity) -> str:
        region = owner.scope["region"]
        return f"Outscale {self.api.endpoint(region)}, region {region}"

    async def observe(self, owner: ClusterIdentity, handles: Sequence[Handle]) -> dict[str, Observed]:
        reader = Reader(self.api, owner)
        found = await reader.observe(handles)
        for handle in handles:
            kind, live = KINDS[handle.kind], found.get(handle.key)
            # Finding what relies on a resource costs more reads, and neither a drift check nor a step needs it.
            if live is None or IDLE.get() or (isinstance(handle, Record) and handle.state in _IN_A_STEP):
                continue
            await contents.add_users(reader, kind, live)
            if kind is NET:
                live.body["Subnets"] = await reader.existing(SUBNET, {"NetIds": [live.id]})
        return found

    async def contents(
        self, owner: ClusterIdentity, container: Handle, ours: Mapping[str, Observed]
    ) -> list[ContainedResource]:
        return await contents.contents(Reader(self.api, owner), container, ours)

    async def has_current_listing(self, owner: ClusterIdentity, container: Record, confirm: Confirm) -> bool:
        return True  # Outscale refuses to delete a Net that holds anything, so a stale listing does no harm.

    async def owner_tags_of(self, owner: ClusterIdentity, resource_id: str) -> OwnerTags:
        # A load balancer's id is its name, so an id that has no other kind's form is taken for one.
        kinds = (kind for kind in KINDS.values() if re.fullmatch(id_pattern(kind.id_prefix), resource_id))
        body = await Reader(self.api, owner).by_id(next(kinds, LOAD_BALANCER), resource_id)
        return owner_tags_of(body) if body else OwnerTags()

    async def missing_parents(self, owner: ClusterIdentity, new: Sequence[Handle]) -> dict[str, str]:
        return {}  # Every parent is a resource of the graph.

    async def shortfalls(self, owner: ClusterIdentity, demand: Demand) -> Shortfalls:
        return Shortfalls()

    async def recheck(self, owner: ClusterIdentity, create: UnconfirmedCreate) -> UnconfirmedCreate | None:
        return await creation.recheck(Reader(self.api, owner), create)

    def write_slot(
        self, owner: ClusterIdentity, record: Record, *, deleting: bool, retry: bool
    ) -> AbstractAsyncContextManager[None]:
        return self.api.slots(owner.scope["region"]).hold()

    async def write(
        self, owner: ClusterIdentity, record: Record, live: Observed | None, fields: Fields, retry: bool
    ) -> WriteResult:
        if live is None:
            return await creation.create(Reader(self.api, owner), record, fields, retry)
        kind, body, tags = KINDS[record.kind], live.body, entries(fields, "tags")
        busy = live.health == "busy"
        calls = [kind.tag_call(body, added)] if (added := tag_list(tags)) and not is_being_deleted(body) else []
        if not busy:  # A busy resource accepts new tags and nothing else.
            if gone := {name: value for name, value in tags_of(body).items() if tags.get(name, "") is None}:
                calls.append(kind.untag_call(body, tag_list(gone)))
            changes = list(islice(kind.update_calls(body, fields), 1 if kind.busy_after_update else None))
            calls += changes
            busy = bool(changes) and kind.busy_after_update
        for call in calls:
            await self.api.call(owner.scope["region"], *call)
        return WriteResult(
            creation.poll_operation(kind, live.id, "born" if record.checkpoint else "ready") if busy else None
        )

    async def delete(self, owner: ClusterIdentity, record: Record, live: Observed) -> WriteResult:
        kind = KINDS[record.kind]
        # Outscale does not promise to refuse to delete a linked address, and a deleted one cannot be had back.
        if kind is PUBLIC_IP and (holder := PUBLIC_IP.linked_to(live.body)):
            raise CloudError(Severity.BLOCKED, "InUse", f"it is used by {holder}. trueup goes on once it is free")
        try:
            for call in () if is_being_deleted(live.body) else kind.delete_calls(live.body):
                await self.api.call(owner.scope["region"], *call)
        except CloudError as error:
            if error.code not in IN_USE:
                raise
            # Outscale's error does not say what is using the resource, so trueup finds that out.
            reader = Reader(self.api, owner)
            if users := await contents.users(reader, kind, live.body):
                if kind is SECURITY_GROUP and await self._free_group(reader, live, users):
                    return WriteResult()
                raise CloudError(Severity.BLOCKED, "InUse", f"it is used by {listed(users)}. {error}") from None
            message = f"{error}. A deleted VM, NAT service or load balancer goes on using it for a minute or two"
            raise CloudError(Severity.TRANSIENT, "InUse", message) from None
        return WriteResult(creation.poll_operation(kind, live.id, "gone") if "State" in live.body else None)

    async def _free_group(self, reader: Reader, group: Observed, users: list[str]) -> bool:
        """Remove the rules that refer to a group, if only groups of ours use it, and return whether that was so.

        No order of deletes frees two groups that admit each other. This one has no members, so the rules admit nobody.
        """
        groups = await reader.existing(SECURITY_GROUP, {"NetIds": [group.body["NetId"]]})
        # A delete that has adopted the cluster finds its former uid on every group.
        our_uids = {reader.owner.uid, group.owner_tags.uid} - {"", RETAINED_UID}
        ours = {body["SecurityGroupId"]: body for body in groups if owner_tags_of(body).uid in our_uids}
        if not ours.keys() >= set(users):
            return False
        for call in (call for user in users for call in SECURITY_GROUP.revoke_calls(ours[user], group.id)):
            try:
                await self.api.call(reader.region, *call)
            except CloudError as error:
                if error.code not in GROUP_OR_RULE_GONE:  # The other group's own delete may have come first.
                    raise
        return True

    async def wait_for_operation(self, owner: ClusterIdentity, operation: Json) -> bool:
        kind, until, began = KINDS[operation["kind"]], operation["until"], time.monotonic()
        while True:
            body = await Reader(self.api, owner).by_id(kind, operation["id"])
            if body and is_tombstone(body) and until == "born":
                raise creation.never_came_up(operation["id"])
            # A deleted load balancer keeps its name, subnet and groups for as long as it is listed.
            if body is None or (is_tombstone(body) and (until == "ready" or kind is not LOAD_BALANCER)):
                return bool(until == "gone")
            if until != "gone" and not is_busy(body):
                return True
            await asyncio.sleep(_poll_delay(time.monotonic() - began))

    async def accounts(self) -> list[str]:
        if not (region := self._settings.get("OSC_REGION", "").strip().lower()):
            raise Refused("a key belongs to one region. Set OSC_REGION on the worker, or name the region as an account")
        return [region]

    async def tagged_resources(self, account: str) -> dict[str, OwnerTags]:
        if not re.fullmatch(REGION, account):
            raise Refused("it is not the name of a region, such as eu-west-2")
        found = {}
        for kind in KINDS.values():  # ReadTags would be one call, but it leaves some kinds out.
            filters = {} if kind is LOAD_BALANCER else {"TagKeys": [UID_TAG]}
            for body in await self.api.read(account, kind.api_name, filters):
                if (owner := owner_tags_of(body)).uid and not (is_tombstone(body) or is_being_deleted(body)):
                    found[kind.id_of(body)] = owner
        return found

    async def diagnose(self, accounts: Sequence[str]) -> list[Finding]:
        if not any(name.startswith("OSC_") and value for name, value in self._settings.items()):
            return []
        check, region = "Outscale credentials", self._settings.get("OSC_REGION", "").strip().lower()
        if not re.fullmatch(REGION, region):
            message, remedy = "not tried, since a key belongs to one region", "Set OSC_REGION on the worker"
            return [Finding(check=check, state="warning", message=message, remedy=remedy)]
        try:
            await self.api.call(region, "ReadNets", {"ResultsPerPage": 1})
        except CloudError as error:
            return [Finding(check=check, state="failed", message=str(error))]
        return [Finding(check=check, state="ok", message=f"can read Nets at {self.api.endpoint(region)}")]

    async def close(self) -> None:
        await self.api.aclose()
