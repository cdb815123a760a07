"""`trueup/resource-id.<kind>.<name>`: a `resourceId` for a resource that the manifest need not spell out."""

from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import ValidationError

from trueup.manifest.schema import Metadata, ResourceOptions
from trueup.manifest.validation import suggestion
from trueup.model.errors import InvalidManifest, Problem
from trueup.model.resource import Handle

PREFIX = "trueup/resource-id."
R = TypeVar("R", bound=ResourceOptions)


def addressed_to_us(annotations: object) -> dict[str, Any]:
    found = annotations if isinstance(annotations, dict) else {}
    return {name: value for name, value in found.items() if str(name).lower().startswith("trueup/")}


def _refusal(annotation: str, message: str) -> InvalidManifest:
    return InvalidManifest([Problem(("metadata", "annotations", annotation), message)])


class GivenIds:
    def __init__(self, metadata: Metadata) -> None:
        self._ids = metadata.annotations
        self._spellings = {name.lower(): name for name in addressed_to_us(self._ids)}
        self._used: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._spellings)

    def gives(self, kind: str) -> bool:
        return any(name.startswith(f"{PREFIX}{kind}.".lower()) for name in self._spellings)

    def others(self) -> dict[str, str]:
        return {name: value for name, value in self._ids.items() if name not in self._spellings.values()}

    def apply(self, kind: str, name: str, options: R) -> R:
        """`options` as if they had stated the annotation's id as their `resourceId`, and not their name."""
        annotation = self._spellings.get(f"{PREFIX}{kind}.{name}".lower())
        if annotation is None:
            return options
        self._used.add(annotation)
        stated, resource_id = options.model_dump(exclude_unset=True), self._ids[annotation].strip()
        if (stated.get("resourceId") or resource_id).lower() != resource_id.lower():
            raise _refusal(annotation, f"differs from the resourceId of {kind} {name}. Remove one")
        try:
            return type(options).model_validate(stated | {"name": None, "resourceId": resource_id})
        except ValidationError as error:
            raise _refusal(annotation, error.errors()[0]["msg"].removeprefix("Value error, ")) from None

    def require_all_used(self, resources: Iterable[Handle]) -> None:
        """One that is misspelt would have trueup make, and later delete, what was meant to be brought."""
        for annotation in self._spellings.values():
            if annotation not in self._used:
                known = [f"{PREFIX}{resource.kind}.{resource.name}" for resource in resources]
                raise _refusal(annotation, f"names no resource of this cluster. {suggestion(annotation, known)}")
