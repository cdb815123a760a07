"""What there is to say about a kind of Outscale resource. No I/O: a kind only names the calls."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from trueup.model.base import Json
from trueup.model.fields import Fields, split
from trueup.model.resource import Traits


class Call(NamedTuple):
    action: str
    parameters: Json


class Recovery(Enum):
    """How the result of a create is recognised when its reply is lost."""

    NAME = auto()  # we choose its id, and it is tagged at birth
    TOKEN = auto()  # it shows a token of ours
    NATURAL_KEY = auto()  # only one can have these values, and none had them before
    NONE = auto()  # a new one that looks right may be anyone's


class Kind:
    name: ClassVar[str]
    noun: ClassVar[str]  # as in `CreateNet`, `ReadNets`, `NetId` and `NetIds`
    prefix: ClassVar[str] = ""  # of its ids
    traits: ClassVar[Traits]
    recovery: ClassVar[Recovery]
    reconfigures: ClassVar[bool] = False  # busy after each change, so it takes one at a time

    @property
    def id_member(self) -> str:
        return f"{self.noun}Id"

    def id_of(self, body: Json) -> str:
        return str(body[self.id_member])

    def guid(self, body: Json) -> str:
        """An id that Outscale assigns is never used again."""
        return self.id_of(body)

    def view(self, body: Json) -> Fields:
        return {}

    def outputs(self, body: Json) -> dict[str, str]:
        return {}

    def holds(self, body: Json) -> list[str]:
        """The ids of what this one uses."""
        return []

    def controller_entries(self, body: Json) -> set[str]:
        return set()

    def namesake(self, name: str, parent_id: str) -> Json | None:
        """Filters for what already has this one's place in its parent, where there can be only one."""
        return None

    def creation(self, name: str, fields: Fields, token: str) -> Call:
        return Call(f"Create{self.noun}", {})

    def likeness(self, name: str, fields: Fields, token: str) -> Json:
        """Filters that select what `creation` makes."""
        return {}

    def is_unused(self, body: Json) -> bool:
        """Whether it is still as `creation` leaves it."""
        return True

    def changes(self, body: Json, fields: Fields) -> Iterator[Call]:
        """The calls that write `fields`, other than tags."""
        yield from ()

    def removal(self, body: Json) -> Iterator[Call]:
        yield Call(f"Delete{self.noun}", {self.id_member: self.id_of(body)})

    def tagging(self, body: Json, tags: list[Json]) -> Call:
        return Call("CreateTags", {"ResourceIds": [self.id_of(body)], "Tags": tags})

    def untagging(self, body: Json, tags: list[Json]) -> Call:
        return Call("DeleteTags", {"ResourceIds": [self.id_of(body)], "Tags": tags})


def entries(fields: Fields, collection: str) -> Fields:
    """Those of one collection, by their names."""
    return {name: value for path, value in fields.items() for found, name in [split(path)] if found == collection}


def tags_of(body: Json) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in body.get("Tags") or []}


def tag_list(tags: Fields) -> list[Json]:
    return [{"Key": name, "Value": value} for name, value in tags.items() if value is not None]
