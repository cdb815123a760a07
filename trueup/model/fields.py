"""The flat view of a resource that plans are made from: `{path: value}`.

A path is a plain field (`cidrs`), a tag (`tags[team]`) or an entry of a shared parent (`rules[https]`, whose value
is a mapping). `None` removes. A value may hold references to other resources' outputs, resolved when it is written.
"""

from collections.abc import Callable, Iterator
from typing import Any

Fields = dict[str, Any]

# The value under these keys is a list, which no user's text can be.
_REFERENCE = "$ref"
_JOIN = "$join"


def tag(name: str) -> str:
    return f"tags[{name}]"


def split(path: str) -> tuple[str, str]:
    """`rules[https]` gives `("rules", "https")`, and `cidrs` gives `("cidrs", "")`."""
    collection, bracket, rest = path.partition("[")
    return collection, rest[:-1] if bracket else ""


def is_tag(path: str) -> bool:
    return path.startswith("tags[")


def is_entry(path: str) -> bool:
    return path.endswith("]") and not is_tag(path)


def reference(key: str, output: str = "id") -> Any:
    return {_REFERENCE: [key, output]}


def joined(*parts: Any) -> Any:
    """Text made of literals and references, once all of those are known."""
    return {_JOIN: list(parts)}


def target(value: Any) -> tuple[str, str] | None:
    """The key and output that a value refers to, if it is a reference."""
    if isinstance(value, dict) and isinstance(found := value.get(_REFERENCE), list):
        return found[0], found[1]
    return None


def is_mapping(value: Any) -> bool:
    """A mapping of values, where a reference or a joined text stands for one value."""
    return isinstance(value, dict) and value.keys().isdisjoint((_REFERENCE, _JOIN))


def leaves(value: Any) -> Iterator[Any]:
    """Every scalar and reference inside a value."""
    if isinstance(value, list):
        for item in value:
            yield from leaves(item)
    elif isinstance(value, dict) and not target(value):
        for item in value.values():
            yield from leaves(item)
    else:
        yield value


def references(value: Any) -> list[tuple[str, str]]:
    return [found for leaf in leaves(value) if (found := target(leaf))]


def resolve(value: Any, lookup: Callable[[str, str], Any]) -> Any:
    """Replaces each reference by `lookup(key, output)`, and leaves those for which that gives nothing."""
    if found := target(value):
        return lookup(*found) or value
    if isinstance(value, list):
        return [resolve(item, lookup) for item in value]
    if isinstance(value, dict):
        resolved = {name: resolve(item, lookup) for name, item in value.items()}
        parts = resolved.get(_JOIN)
        return "".join(parts) if isinstance(parts, list) and not references(parts) else resolved
    return value
