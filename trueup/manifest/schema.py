"""The parts of `trueup/v1` that every cloud shares."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from ipaddress import ip_address, ip_network
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic.types import GetPydanticSchema

from trueup.manifest.blanks import NOT_BLANK
from trueup.model.base import Json
from trueup.model.errors import FieldPath, Problem
from trueup.model.plan import Policy
from trueup.model.request import Duration, SpanOrNever, duration

API_VERSION = "trueup/v1"
MAX_RESOURCES = 600


def _as_text(value: Any) -> Any:
    if isinstance(value, float):
        raise ValueError(f"put quotes round {value}: as a number, its exact spelling is lost")
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int) else value


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a whole number")
    return value


def checked_cidr(text: str) -> str:
    """Return an address range in its normal spelling, or raise `ValueError`."""
    try:
        network = ip_network(text.strip(), strict=False)
    except ValueError:
        raise ValueError(f"{text!r} is not an address range. Write one such as 10.0.0.0/16") from None
    if "/" not in text:
        raise ValueError(f"{text!r} has no prefix length. Write a range such as 10.0.0.0/16")
    if ip_address(text.strip().partition("/")[0]) != network.network_address:
        raise ValueError(f"{text!r} is not the start of its range. Did you mean {network}?")
    return str(network)


def checked_address(text: str) -> str:
    """Return an IP address in its normal spelling, or raise `ValueError`."""
    try:
        return str(ip_address(text.strip()))
    except ValueError:
        raise ValueError(f"{text!r} is not an IP address") from None


def _checked_port_range(text: str) -> str:
    match = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", text)
    if text != "*" and not (match and int(match[1]) <= int(match[2] or match[1]) <= 65535):
        raise ValueError(f'{text!r} is not a port. Write one such as 443, a range such as 8000-8999, or "*"')
    return text


def _accept_any_case(literal: Any, handler: Any) -> Any:
    spellings = {choice.lower(): choice for choice in get_args(literal)}
    respell = BeforeValidator(lambda value: spellings.get(value.lower(), value) if isinstance(value, str) else value)
    return respell.__get_pydantic_core_schema__(literal, handler)


ANY_CASE = GetPydanticSchema(_accept_any_case)
"""Accepts the choices of the `Literal` that it annotates in upper or lower case."""


def matching(pattern: str, rule: str) -> AfterValidator:
    """Return a validator that refuses text which does not match `pattern`, and quotes `rule` as the reason."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text[:100]!r} is not allowed. {rule}")
        return text

    return AfterValidator(check)


@dataclass(frozen=True)
class ShortForm(BeforeValidator):
    """A validator that expands a scalar into the mapping that it is short for, and adds it to the JSON Schema."""

    json_type: str = "string"

    def __get_pydantic_json_schema__(self, schema: Any, handler: Callable[[Any], Json]) -> Json:
        return {"anyOf": [handler(schema), {"type": self.json_type}]}


def or_text(key: str) -> ShortForm:
    """Return the short form in which plain text stands for `{key: text}`."""
    return ShortForm(lambda value: {key: value} if isinstance(value, str) else value)


def _expand_boolean(value: Any) -> Any:
    flag = str(value).lower() if isinstance(value, bool | str) else None
    return {"false": {"enabled": False}, "true": {}}.get(flag or "", value)


_ANY_SCALAR = GetPydanticSchema(
    get_pydantic_json_schema=lambda schema, handler: handler(schema) | {"type": ["string", "number", "boolean"]}
)
Text = Annotated[str, BeforeValidator(_as_text), _ANY_SCALAR]
Number = Annotated[int, BeforeValidator(_refuse_boolean)]
Port = Annotated[Number, Field(ge=1, le=65535)]
PortRange = Annotated[Text, AfterValidator(_checked_port_range)]
Cidr = Annotated[Text, AfterValidator(checked_cidr)]
Address = Annotated[Text, AfterValidator(checked_address)]
Drift = Annotated[Literal["repair", "report"], ANY_CASE]
ClusterName = Annotated[
    Text,
    matching(
        r"[a-z0-9]([a-z0-9-]{0,42}[a-z0-9])?",
        "A cluster's name has 1 to 44 lower-case letters, digits and hyphens, and no hyphen at either end",
    ),
]
OR_FALSE = ShortForm(_expand_boolean, json_type="boolean")
"""`natGateway: false` is short for `natGateway: {enabled: false}`, and `true` is short for `{}`."""


class Section(BaseModel):
    """A mapping in a manifest. An unknown key is an error. A key with no value counts as absent, unless `NOT_BLANK`."""

    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", serialize_by_alias=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = {field.alias for field in cls.model_fields.values()}
        return {key: value for key, value in data.items() if value is not None or key not in known}

    def to_json_with_defaults(self) -> Json:
        """Return the section with its defaults written out, unless it is an external resource, which gets none."""
        fields, is_external = {}, getattr(self, "resource_id", None)
        for name, field in sorted(type(self).model_fields.items(), key=lambda item: _field_order(item[0])):
            value = getattr(self, name)
            if isinstance(value, Section):
                value = value.to_json_with_defaults() if getattr(value, "enabled", True) else False
            elif isinstance(value, list):
                value = [item.to_json_with_defaults() if isinstance(item, Section) else item for item in value]
            empty = value is None or (value in ([], {}) and field.default_factory is not None)
            if not empty and name != "enabled" and (not is_external or name in self.model_fields_set):
                fields[field.alias or name] = value
        return fields


class ResourceOptions(Section):
    """The options that every resource in a manifest takes."""

    drift: Annotated[Drift | None, NOT_BLANK] = None
    """Whether a difference from the manifest is repaired or only reported. Default: `spec.reconcile.drift`."""
    on_delete: Annotated[Literal["delete", "keep"], ANY_CASE, NOT_BLANK] = "delete"
    """With `keep`, this resource and what it needs survive a delete, a rollback and removal from the manifest."""
    adopt: bool = False
    """Take this resource over if it already exists and no other cluster owns it."""


class Reconcile(Section):
    """The settings of the reconcile loop."""

    interval: Duration = "60s"
    """The longest time for which drift goes unseen, from 100ms to 24h."""
    drift: Annotated[Drift, NOT_BLANK] = "repair"
    """Whether differences from the manifest are repaired or only reported."""

    @field_validator("interval")
    @classmethod
    def _check_interval(cls, text: str) -> str:
        if not timedelta(milliseconds=100) <= duration(text) <= timedelta(hours=24):
            raise ValueError("must be between 100ms and 24h")
        return text


class Spec(Section):
    """The fields that every kind's `spec` has."""

    on_failure: Annotated[Literal["rollback", "retry"], ANY_CASE] = "rollback"
    """What to do when a create or a change fails: `rollback` undoes it, and `retry` keeps trying."""
    deletion_protection: Annotated[bool, NOT_BLANK] = False
    """Refuse to delete the cluster until a manifest without this setting has been applied."""
    deleted: bool | None = None
    """If true, applying this manifest deletes the cluster, with the consent that any deletion needs, and never creates
    it."""
    expire_after: SpanOrNever = None
    """Delete the cluster this long after its last apply, such as `3d`. Default: `Never`."""
    require_adopt_flag: bool = False
    """If true, `adopt: true` takes effect only in an apply with `--adopt`. An import by ids sets this."""
    reconcile: Annotated[Reconcile, NOT_BLANK] = Field(default_factory=Reconcile)
    """How often the cloud is checked, and what is done about drift."""

    @field_validator("deleted")
    @classmethod
    def _refuse_protected_delete(cls, deleted: bool | None, info: ValidationInfo) -> bool | None:
        if deleted and info.data.get("deletion_protection"):
            raise ValueError("cannot be set beside deletionProtection. First apply the manifest with neither")
        return deleted

    @field_validator("expire_after")
    @classmethod
    def _check_expiry(cls, text: str | None, info: ValidationInfo) -> str | None:
        if text and info.data.get("deletion_protection"):
            raise ValueError("would delete a cluster that has deletionProtection. Remove one of the two")
        return text


class Metadata(Section):
    """The part of a manifest that identifies its cluster."""

    name: ClusterName
    """The cluster's name, unique within a Temporal namespace. Default resource names start with it."""
    labels: dict[str, Text] = Field(default_factory=dict)
    """Labels, by which `-l` and a rollout's waves select clusters."""
    annotations: dict[str, Text] = Field(default_factory=dict)
    """Annotations for your own tools. trueup reads only those that start with `trueup/`."""


class Manifest(Section):
    """A `trueup/v1` manifest. Each kind subclasses it with its own `kind` and `spec`."""

    api_version: Literal["trueup/v1"]
    """The version of the manifest format."""
    kind: str
    metadata: Metadata
    """The cluster's name, labels and annotations."""
    spec: Spec

    _is_new: bool = False

    @property
    def is_new(self) -> bool:
        """Whether a user is submitting this manifest now, as opposed to it having been read back from stored state.

        Only a new manifest is refused for a restriction that nothing enforces, so that a cluster which an earlier
        release accepted is still checked, repaired and deleted.
        """
        return self._is_new

    def mark_new(self) -> None:
        """Set `is_new`. A cloud extends this to write out any default that differs from that of stored manifests."""
        self._is_new = True

    @classmethod
    def ready_to_apply(cls, stored: Json) -> Json:
        """Return a stored manifest with the old value of each default that `mark_new` would change written out."""
        return stored

    def scope(self) -> dict[str, str]:
        """Return where in its cloud the cluster lives, such as its subscription and region. It can never change."""
        raise NotImplementedError

    def policy(self) -> Policy:
        """Return the settings that the cluster's workflow acts on."""
        return Policy(
            interval=duration(self.spec.reconcile.interval).total_seconds(),
            on_failure=self.spec.on_failure,
            deletion_protection=self.spec.deletion_protection,
            expire_after=duration(self.spec.expire_after).total_seconds() if self.spec.expire_after else None,
        )

    def to_json(self) -> Json:
        """Return only what the user stated, in its normal spelling."""
        return self.model_dump(mode="json", exclude_unset=True)


def _field_order(field: str) -> int:
    """Return a sort key that puts the fields which identify a resource first, and the common options last."""
    if field in ("name", "resource_id", "role"):
        return 0
    return 2 if field in ResourceOptions.model_fields or field in Spec.model_fields else 1


def duplicates(items: Iterable[tuple[FieldPath, object]], message: str) -> Iterator[Problem]:
    """Yield a problem for each value that repeats an earlier one, in any case. `{}` in the message is the value."""
    seen = set()
    for path, value in items:
        if str(value).lower() in seen:
            yield Problem(path, message.format(value))
        seen.add(str(value).lower())
