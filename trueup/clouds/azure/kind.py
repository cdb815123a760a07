"""How a kind says where its flat fields live in Azure's JSON, for reading and for writing alike."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Protocol

from trueup.model.base import Json
from trueup.model.fields import Fields, split, tag
from trueup.model.resource import Traits

# The newest version for which traffic with real Azure has been recorded.
NETWORK_API = "2025-03-01"


class Lens(Protocol):
    def get(self, body: Json) -> Any: ...
    def put(self, body: Json, value: Any) -> None: ...


@dataclass(frozen=True)
class At:
    """A value at a dotted path."""

    path: str

    def get(self, body: Json) -> Any:
        value: Any = body
        for name in self.path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def put(self, body: Json, value: Any) -> None:
        if value is None and self.get(body) is None:
            return
        *outer, last = self.path.split(".")
        for name in outer:
            body[name] = body.get(name) or {}
            body = body[name]
        if value is None:
            del body[last]
        else:
            body[last] = value


@dataclass(frozen=True)
class Link:
    """An id, which Azure wraps as `{"id": ...}`."""

    path: str

    def get(self, body: Json) -> Any:
        return At(self.path + ".id").get(body)

    def put(self, body: Json, value: Any) -> None:
        At(self.path).put(body, {"id": value} if value else None)


@dataclass(frozen=True)
class Links:
    path: str

    def get(self, body: Json) -> Any:
        return [link["id"] for link in At(self.path).get(body) or []]

    def put(self, body: Json, value: Any) -> None:
        At(self.path).put(body, [{"id": item} for item in value or []])


@dataclass(frozen=True)
class OneOrMany:
    """A list, which Azure keeps in a singular member when it has one item."""

    one: str
    many: str

    def get(self, body: Json) -> Any:
        single = At(self.one).get(body)
        return [single] if single else At(self.many).get(body) or []

    def put(self, body: Json, value: Any) -> None:
        items = list(dict.fromkeys(value or []))
        At(self.one).put(body, items[0] if len(items) == 1 else None)
        At(self.many).put(body, items if len(items) > 1 else None)


@dataclass(frozen=True)
class FirstOf:
    """For outputs: the first of these that has a value, or that value's first item."""

    lenses: tuple[Lens, ...]

    def get(self, body: Json) -> Any:
        value = next(filter(None, (lens.get(body) for lens in self.lenses)), None)
        return value[0] if isinstance(value, list) else value


@dataclass(frozen=True)
class Entries:
    """Named items inside a parent that others write to as well."""

    path: str
    members: Mapping[str, Lens]
    controller: Callable[[str], bool] = lambda name: False  # by its name, an entry of the cloud controller

    def get(self, body: Json) -> dict[str, Json]:
        items = At(self.path).get(body) or []
        return {item["name"]: {name: lens.get(item) for name, lens in self.members.items()} for item in items}

    def put(self, body: Json, entries: Mapping[str, Json | None]) -> None:
        items = {item["name"].lower(): item for item in At(self.path).get(body) or []}
        for name, value in entries.items():
            if value is None:
                items.pop(name.lower(), None)
                continue
            item = items.setdefault(name.lower(), {"name": name})
            for member, wanted in value.items():
                self.members[member].put(item, wanted)
        At(self.path).put(body, list(items.values()))


@dataclass(frozen=True)
class Kind:
    name: str
    type: str
    api_version: str = NETWORK_API
    traits: Traits = field(default_factory=Traits)
    fields: Mapping[str, Lens] = field(default_factory=dict)
    entries: Mapping[str, Entries] = field(default_factory=dict)
    outputs: Mapping[str, Lens | FirstOf] = field(default_factory=dict)
    users: tuple[Lens, ...] = ()  # back-references to what blocks its deletion
    initial: Json = field(default_factory=dict)  # sent at creation, and never compared
    zonal: bool = False  # created in all of the region's zones unless `zones` is given

    def view(self, body: Json) -> Fields:
        fields = {name: lens.get(body) for name, lens in self.fields.items()}
        fields |= {tag(name): value for name, value in (body.get("tags") or {}).items()}
        for collection, entries in self.entries.items():
            fields |= {f"{collection}[{name}]": value for name, value in entries.get(body).items()}
        return fields

    def changed(self, body: Json, fields: Fields) -> Json:
        """`body` with these fields set. A PUT removes whatever it omits, so all else stays, known to us or not."""
        body = deepcopy(body)
        collections: dict[str, Json] = {}
        for path, value in fields.items():
            collection, name = split(path)
            if name:
                collections.setdefault(collection, {})[name] = value
            else:
                self.fields[path].put(body, value)
        if tags := collections.pop("tags", None):
            ours = {name.lower() for name in tags}
            kept = {name: value for name, value in (body.get("tags") or {}).items() if name.lower() not in ours}
            body["tags"] = kept | {name: value for name, value in tags.items() if value is not None}
        for collection, entries in collections.items():
            self.entries[collection].put(body, entries)
        return body
