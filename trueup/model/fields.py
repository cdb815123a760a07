"""The flat view of a resource that plans are made from: `{path: value}`.

A path is a plain field (`cidrs`), a tag (`tags[team]`) or an entry of a shared parent (`rules[https]`, whose value
is a mapping). `None` removes. A value may hold references to other resources' outputs, resolved when it is written.
So may the name of an entry that is known only by its content, such as a rule that admits a new address.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

Fields = dict[str, Any]

# The value under these keys is a list, which no user's text can be.
_REFERENCE = "$ref"
_JOIN = "$join"
_IN_PATH = re.compile(r"<(\w+) of ([^<>]+)>")  # no entry's own name has these brackets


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


def in_path(key: str, output: str) -> str:
    """A reference, as a part of an entry's name."""
    return f"<{output} of {key}>"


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
    paths = [path for path in value if is_entry(path)] if isinstance(value, dict) else []
    in_paths = [(key, output) for path in paths for output, key in _IN_PATH.findall(path)]
    return [*in_paths, *(found for leaf in leaves(value) if (found := target(leaf)))]


def resolve_path(path: str, lookup: Callable[[str, str], Any]) -> str:
    def known(match: re.Match[str]) -> str:
        value = lookup(match[2], match[1]) or match[0]
        return in_path(*other) if (other := target(value)) else str(value)

    return _IN_PATH.sub(known, path) if "<" in path and is_entry(path) else path


def resolve(value: Any, lookup: Callable[[str, str], Any]) -> Any:
    """Replaces each reference by `lookup(key, output)`, and leaves those for which that gives nothing."""
    if found := target(value):
        return lookup(*found) or value
    if isinstance(value, list):
        return [resolve(item, lookup) for item in value]
    if isinstance(value, dict):
        resolved = {resolve_path(name, lookup): resolve(item, lookup) for name, item in value.items()}
        parts = resolved.get(_JOIN)
        return "".join(parts) if isinstance(parts, list) and not references(parts) else resolved
    return value
