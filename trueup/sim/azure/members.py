"""Holds a request body to the official SDK's models, which is what catches a misspelt field.

The models are imported by the first write that needs them, so that start-up does not pay for them.
"""

import enum
import functools
import importlib
import typing
from typing import Any, NamedTuple

from trueup.sim.azure.errors import ArmError
from trueup.sim.cloud import Json

MAX_DEPTH = 40

_PACKAGES = {"resources": "resource.resources"}
_CODES = {"network": "InvalidRequestFormat", "compute": "BadRequest", "privatedns": "BadRequest"}

# Azure returns these though the models lack them, so it takes them back in a read-modify-write.
_UNDOCUMENTED = {
    "LoadBalancingRulePropertiesFormat": ("enableDestinationServiceEndpoint", "allowBackendPortConflict"),
    "InboundNatRulePropertiesFormat": ("enableDestinationServiceEndpoint", "allowBackendPortConflict"),
    "InboundNatPoolPropertiesFormat": ("enableDestinationServiceEndpoint", "allowBackendPortConflict"),
    "VirtualNetworkPeeringPropertiesFormat": ("routeServiceVips", "remoteGateways"),
    "NatGatewayPropertiesFormat": ("type", "scope", "privateIPAddresses", "privateIPAddressesV6"),
    "PrivateEndpointProperties": ("resourceGuid",),
    "NatGatewaySku": ("tier",),
    "BastionHostPropertiesFormat": ("publicUri",),
    "NetworkInterface": ("kind", "managedBy"),
    "NetworkInterfacePropertiesFormat": ("allowPort25Out", "defaultOutboundConnectivityEnabled"),
    "RouteTablePropertiesFormat": ("disablePeeringRoute",),
}
# The models list only some of the values that Azure takes.
_OPEN_ENUMS = {"VirtualMachineSizeTypes"}


class Member(NamedTuple):
    name: str
    annotation: Any
    writable: bool


class _Mismatch(Exception):
    pass


def conform(model: str, body: Json) -> Json:
    """The body as Azure reads it: members and enum values in their own case, read-only members left out."""
    package, name = model.split(".")
    models = importlib.import_module(f"azure.mgmt.{_PACKAGES.get(package, package)}.models")
    try:
        conformed: Json = _conform(getattr(models, name), body, "", 0)
    except _Mismatch as mismatch:
        code = _CODES.get(package, "InvalidRequestContent")
        raise ArmError(400, code, f"Cannot parse the request. {mismatch}", detail="InvalidJson") from None
    return conformed


def conform_envelope(body: Json) -> Json:
    """For a kind that is not modelled: Resource Manager reads the envelope, and the rest passes as it is."""
    envelope = conform("resources.ResourceGroup", {key: body[key] for key in ("location", "tags") if key in body})
    properties = body.get("properties") or {}
    if not isinstance(properties, dict):
        raise ArmError(400, "InvalidRequestContent", "The member 'properties' must be an object.")
    rest = {member: value for member, value in body.items() if member not in ("location", "tags")}
    return rest | envelope | {"properties": properties}


def _conform(annotation: Any, value: Any, path: str, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise _Mismatch(f"The body is nested deeper than {MAX_DEPTH} levels.")
    origin = typing.get_origin(annotation)
    if origin is list and isinstance(value, list):
        [item] = typing.get_args(annotation)
        return [_conform(_plain(item), each, f"{path}[{index}]", depth + 1) for index, each in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        item = _plain(typing.get_args(annotation)[1])
        return {
            key: _conform(item, each, f"{path}.{key}", depth + 1) for key, each in value.items() if each is not None
        }
    if annotation is Any:
        return value
    if origin is None and hasattr(annotation, "as_dict"):
        if isinstance(value, dict):
            return _conform_object(annotation, value, path, depth)
    elif origin not in (list, dict) and (scalar := _scalar(annotation, value)) is not None:
        return scalar
    raise _Mismatch(f"Error converting value {repr(value)[:80]}. Path '{path.lstrip('.')}'.")


def _conform_object(model: type, value: Json, path: str, depth: int) -> Json:
    members = _members(model)
    conformed: Json = {}
    for given, each in value.items():
        member = members.get(given.lower())
        if member is None:
            place = f"{path}.{given}".lstrip(".")
            raise _Mismatch(f"Could not find member '{given}' on object of type '{model.__name__}'. Path '{place}'.")
        # Terraform sends "" for a choice that it leaves open, and Azure takes that as none.
        unset = each is None or (each == "" and isinstance(member.annotation, enum.EnumMeta))
        if member.writable and not unset:
            conformed[member.name] = _conform(member.annotation, each, f"{path}.{member.name}", depth + 1)
        elif member.writable and typing.get_origin(member.annotation) is list:
            conformed[member.name] = []
    return conformed


def _scalar(annotation: Any, value: Any) -> Any:
    """Azure's reader takes "443" for a number and 443 for a string. None when it cannot convert."""
    if not isinstance(value, str | int | float):
        return None
    text = str(value)
    if annotation is bool:
        return {"true": True, "false": False}.get(text.lower())
    if annotation in (int, float):
        try:
            return annotation(text) if len(text) < 20 else None
        except ValueError:
            return None
    if isinstance(annotation, enum.EnumMeta) and annotation.__name__ not in _OPEN_ENUMS:
        return _values(annotation).get(text.lower())
    return text


@functools.cache
def _values(choices: type[enum.Enum]) -> dict[str, Any]:
    return {str(choice.value).lower(): choice.value for choice in choices}


@functools.cache
def _members(model: type) -> dict[str, Member]:
    package = importlib.import_module(model.__module__.rpartition(".")[0])
    hints = typing.get_type_hints(model, localns={"_models": package})
    # Every resource and part is returned with these, whether or not its model has them.
    envelope = ("etag", "type") if "properties" in hints else ()
    unmodelled = (*_UNDOCUMENTED.get(model.__name__, ()), *envelope, "provisioningState")
    members = [Member(name, Any, False) for name in unmodelled]
    if envelope:
        members += [Member("id", str, True), Member("name", str, True)]
    for base in reversed(model.__mro__):
        for attribute, field in vars(base).items():
            if hasattr(field, "_rest_name_input"):
                name = field._rest_name_input or attribute
                writable = name in ("id", "name") or (field._visibility != ["read"] and name != "provisioningState")
                members.append(Member(name, _plain(hints[attribute]), writable))
    return {member.name.lower(): member for member in members}


def _plain(annotation: Any) -> Any:
    """The one type behind `Optional[Union[str, Choices]]` and the like."""
    if typing.get_origin(annotation) is not typing.Union:
        return annotation
    return [option for option in typing.get_args(annotation) if option is not type(None)][-1]
