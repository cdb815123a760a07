"""A manifest's JSON Schema, for editors and for the reference."""

from collections.abc import Callable, Set
from contextlib import suppress
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from trueup.manifest.schema import Manifest
from trueup.model.base import Json

DIALECT = GenerateJsonSchema.schema_dialect


class _AsPeopleWrite(GenerateJsonSchema):
    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        """Adds the short forms, such as `natGateway: false` or a port as a number, by trying each on the validator."""
        found, validator = super().function_before_schema(schema), schema["function"]["function"]
        if found.get("type") == "string" and _result(validator, 1) == "1":
            return found | {"type": ["string", "number", "boolean"]}
        for name, sample in (("boolean", False), ("string", "a name")):
            if isinstance(_result(validator, sample), dict):
                return {"anyOf": [found, {"type": name}]}
        return found

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        """Pydantic leaves a bound that follows a validator under its own name for it."""
        names = {"ge": "minimum", "le": "maximum"}
        return {names.get(key, key): value for key, value in super().generate_inner(schema).items()}

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        found = super().default_schema(schema)
        return {key: value for key, value in found.items() if (key, value) != ("default", None)}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def _result(validator: Callable[..., Any], sample: Any) -> Any:
    with suppress(ValueError, TypeError):
        return validator(sample)
    return None


def json_schema(manifest: type[Manifest], supplied: Set[str]) -> Json:
    """`supplied` are the fields of `spec` that a client can fill in."""
    schema = manifest.model_json_schema(schema_generator=_AsPeopleWrite)
    spec = schema["$defs"][schema["properties"]["spec"]["$ref"].rpartition("/")[2]]
    spec["required"] = [name for name in spec.get("required", []) if name not in supplied]
    return {"$schema": DIALECT, **schema}


def any_of(schemas: dict[str, Json]) -> Json:
    """One schema that follows a manifest's `kind`."""
    definitions: Json = {}
    cases = []
    for kind, schema in schemas.items():
        own = _prefixed(schema, kind)
        definitions |= {f"{kind}.{name}": definition for name, definition in own.pop("$defs").items()}
        del own["$schema"]
        cases.append({"if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]}, "then": own})
    return {
        "$schema": DIALECT,
        "title": "trueup manifest",
        "type": "object",
        "properties": {"kind": {"enum": list(schemas), "description": "The cloud that the cluster is in."}},
        "required": ["kind"],
        "allOf": cases,
        "$defs": definitions,
    }


def _prefixed(value: Any, kind: str) -> Any:
    if isinstance(value, dict):
        return {
            key: item.replace("$defs/", f"$defs/{kind}.") if key == "$ref" else _prefixed(item, kind)
            for key, item in value.items()
        }
    return [_prefixed(item, kind) for item in value] if isinstance(value, list) else value
