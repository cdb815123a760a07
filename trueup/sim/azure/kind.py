"""What sets one kind of resource apart. The defaults are Microsoft.Network's habits."""

import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

from trueup.sim.azure.errors import ArmError, invalid
from trueup.sim.azure.resource import Resource
from trueup.sim.azure.tenant import Tenant
from trueup.sim.azure.world import World
from trueup.sim.cloud import Json

NEWEST = "9999"


class Timing(NamedTuple):
    """An operation as recorded: how long it takes, and the Retry-After that accepts it."""

    seconds: float
    retry_after: int | None = None


AT_ONCE = Timing(0)


class Versions(NamedTuple):
    """The api-versions that return a member: from `first`, and before `end`."""

    first: str
    end: str = NEWEST + "9"


@dataclass
class Write:
    """One request's change, staged in the world but not yet accepted."""

    world: World
    tenant: Tenant
    version: str
    staged: list[Resource] = field(default_factory=list)
    before: dict[str, Resource] = field(default_factory=dict)
    dropped: list[Resource] = field(default_factory=list)
    failure: ArmError | None = None
    """Set when Azure would accept the write and then fail its operation."""

    def previous(self, resource: Resource, path: str) -> Any:
        before = self.before.get(resource.key)
        return before.at(path) if before else None


class Kind:
    type: str
    model: ClassVar[str | None] = None
    """The official SDK's model of the body, as `package.Class`."""
    names: ClassVar[re.Pattern[str]] = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,78}[A-Za-z0-9_])?")

    inline: ClassVar[bool] = False
    """Whether it is a part of its parent's body."""
    member: str
    """The list in its parent's properties that shows it, if inline."""
    parts: ClassVar[tuple["Kind", ...]] = ()
    addressable: ClassVar[bool] = True
    """Whether it can be written by its own URL."""
    listed: ClassVar[bool] = False
    """Whether `/_sim/resources` gives it an entry of its own though it is inline."""
    tracked: ClassVar[bool] = True
    """Whether it has a location and tags. Inline kinds never do."""
    is_global: ClassVar[bool] = False
    has_guid: ClassVar[bool] = True
    has_state: ClassVar[bool] = True
    max_tags: ClassVar[int] = 50
    limit: ClassVar[int | None] = None
    """How many fit in their parent, or for a top-level kind in a subscription's region."""
    limit_code: ClassVar[str] = "QuotaExceeded"

    defaults: ClassVar[Json] = {}
    versions: ClassVar[Mapping[str, Versions]] = {}
    required: ClassVar[tuple[str, ...]] = ()
    immutable: ClassVar[Mapping[str, str]] = {}
    """Error codes, by the path that cannot change."""
    references: ClassVar[Mapping[str, str]] = {}
    """The collection that each `{id}`, or list of them, in its properties must point into."""
    back_references: ClassVar[Mapping[str, str]] = {}
    """The list in its properties that names its users, by the users' collection."""
    holds_what_it_uses: ClassVar[bool] = True
    in_use_code: ClassVar[str] = "InUseResourceCannotBeDeleted"

    create: ClassVar[Timing | None] = AT_ONCE
    delete: ClassVar[Timing | None] = Timing(11, 10)
    """None is a synchronous call, with no operation."""
    sometimes_asynchronous: ClassVar[bool] = False
    """Whether a PUT that is usually synchronous can have an operation, as it does when a fault needs one."""
    overlap: ClassVar[Literal["refuse", "supersede", "allow"]] = "refuse"
    """What a write does when one to the same head is in progress."""
    creating_state: ClassVar[str] = "Updating"
    created_status: ClassVar[int] = 201
    updated_status: ClassVar[int] = 200
    patches_tags_only: ClassVar[bool] = True
    operations: ClassVar[tuple[str, str]] = ("operations", "operationResults")
    """The collections behind `Azure-AsyncOperation` and `Location`."""

    def __init__(self) -> None:
        self.namespace = self.type.partition("/")[0]
        self.collection = self.type.rpartition("/")[2]
        self.member = getattr(self, "member", self.collection)
        self.top_level = self.type.count("/") == 1
        self.taggable = self.tracked and not self.inline

    def id_for(self, parent_id: str, name: str) -> str:
        return (
            f"{parent_id}/providers/{self.type}/{name}" if self.top_level else f"{parent_id}/{self.collection}/{name}"
        )

    def kept_when_omitted(self, write: Write) -> bool:
        """Whether these parts survive a PUT of their parent that does not mention them."""
        return write.tenant.omitted_children == "keep"

    def kept_tags(self, tags: dict[str, str]) -> dict[str, str]:
        """Those of a valid set of tags that it stores."""
        return tags

    def prepare(self, write: Write, resource: Resource) -> None:
        """Check one staged resource and fill in what Azure adds. Its `references` are already resolved."""

    def check(self, write: Write, head: Resource) -> None:
        """Check a head with all its parts, after a write to any of them."""

    def timing(self, write: Write, resource: Resource) -> Timing | None:
        """How a PUT runs. One that changes nothing but tags is over at once."""
        unchanged = not write.dropped and all(
            (before := write.before.get(staged.key))
            and (before.properties, before.state) == (staged.properties, "Succeeded")
            for staged in write.staged
        )
        return AT_ONCE if unchanged and self.taggable and self.create else self.create

    def delete_timing(self, world: World, resource: Resource) -> Timing | None:
        return self.delete

    def accepted(self, body: Json) -> Json:
        """The body of the reply to a PUT, given that of a GET."""
        return body

    def poll_after(self, polls: int) -> int | None:
        """The Retry-After of an operation that is still in progress."""
        return self.create.retry_after or 10 if self.create else 10

    def settle(self, world: World, resource: Resource) -> None:
        """Its write has succeeded."""

    def failed(self, world: World, resource: Resource) -> None:
        """Its write has failed."""

    def check_delete(self, world: World, resource: Resource) -> None:
        for part, user in world.outside_users(resource):
            raise part.kind.in_use(part, user)

    def in_use(self, resource: Resource, user: Resource) -> ArmError:
        return invalid(self.in_use_code, f"{resource.id} is in use by {user.id} and cannot be deleted.")

    def destroy(self, world: World, resource: Resource) -> ArmError | None:
        """Carry out an accepted delete, or say why it failed."""
        world.destroy(resource)
        return None

    def removed(self, world: World, resource: Resource) -> None:
        """It has gone."""

    def show(self, world: World, resource: Resource, body: Json, version: str) -> None:
        """Add to the body of a reply. Only `body` and its `properties` are copies, and may be edited."""

    def check_listing(self, query: Mapping[str, str]) -> None:
        """Refuse a query that a listing does not take."""

    def holder_id(self, resource: Resource, used: Resource) -> str:
        """The id under which it appears in what it uses."""
        return resource.id

    def answer(
        self, world: World, resource: Resource, body: Json, query: Mapping[str, str], *, across_groups: bool
    ) -> Json:
        """The body for a GET or a listing, which may ask for more by its query."""
        return body

    def etag(self, resource: Resource, revision: int) -> str | None:
        return f'W/"{guid_of(revision)}"'

    def missing(self, id: str) -> ArmError:
        if not self.top_level:
            return ArmError(404, "NotFound", f"Resource {id} not found.")
        _, _, _, _, group, _, name = id.split("/", 6)
        return ArmError(404, "ResourceNotFound", f"The Resource '{name}' under resource group '{group}' was not found.")

    def missing_parent(self, parent: "Kind", id: str) -> ArmError:
        return parent.missing(id)

    def busy(self, head: Resource) -> ArmError | None:
        """Its own answer to a write that meets another, in place of Microsoft.Network's."""
        return None

    def precondition(self, write: Write, if_match: str | None, if_none_match: str | None, etag: str | None) -> None:
        """Apply a PUT's conditions. `etag` is None when the resource is absent."""
        tenant = write.tenant
        honoured = (tenant.honour_if_match_on_children or not self.inline) and (
            etag or tenant.honour_if_match_on_missing
        )
        if if_match and honoured and not etag_matches(if_match, etag):
            raise etag_mismatch(if_match, etag)
        if if_none_match == "*" and etag and tenant.honour_if_none_match:
            raise ArmError(412, "PreconditionFailed", "The resource exists already.")


class Part(Kind):
    """A kind that lives in its parent's body."""

    inline = True
    has_guid = False


class Unversioned(Kind):
    """A kind with no etag, which ignores conditions."""

    has_guid = False

    def etag(self, resource: Resource, revision: int) -> str | None:
        return None

    def precondition(self, write: Write, if_match: str | None, if_none_match: str | None, etag: str | None) -> None:
        pass


def guid_of(number: int) -> str:
    # The odd multiplier spreads consecutive numbers over all the digits, and keeps them distinct.
    return str(uuid.UUID(int=number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128))


def etag_matches(condition: str, etag: str | None) -> bool:
    return etag is not None and condition in ("*", etag)


def etag_mismatch(condition: str, etag: str | None) -> ArmError:
    message = f"Etag provided in if-match header {condition} does not match etag {etag} of the resource."
    return ArmError(412, "PreconditionFailed", message, detail="PreconditionFailedEtagMismatch")


def reference(resource: Resource) -> Json:
    return {"id": resource.id}


def require_range(resource: Resource, member: str, low: int, high: int, code: str) -> None:
    value = resource.properties.get(member)
    if value is not None and not low <= value <= high:
        raise invalid(code, f"{resource.id} has {member} {value}. It must be between {low} and {high}.")
