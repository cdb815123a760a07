"""Generates the JSON Schema of manifests, for editors and for the reference."""

import json
from collections.abc import Container
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from trueup.manifest.descriptions import description_of
from trueup.manifest.schema import Manifest
from trueup.model.base import Json

DIALECT = GenerateJsonSchema.schema_dialect


class _Generator(GenerateJsonSchema):
    """Leaves out nulls and field titles, which only clutter an editor's hints, and keeps the fields in their order."""

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        """Give bounds their JSON Schema names. Pydantic leaves one that follows a validator as `ge` or `le`."""
        names = {"ge": "minimum", "le": "maximum"}
        return {names.get(key, key): value for key, value in super().generate_inner(schema).items()}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        """Describe each field by its docstring."""
        found, section = super().model_schema(schema), schema["cls"]
        for name, field in section.model_fields.items():
            if description := description_of(section, name):
                found["properties"][field.alias]["description"] = description
        return found

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        found = super().default_schema(schema)
        return {key: value for key, value in found.items() if (key, value) != ("default", None)}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def json_schema(manifest: type[Manifest], supplied: Container[str]) -> Json:
    """Return one kind's schema. `supplied` are the fields of `spec` that a client can fill in, and so are optional."""
    schema = manifest.model_json_schema(schema_generator=_Generator)
    spec = schema["$defs"][schema["properties"]["spec"]["$ref"].rpartition("/")[2]]
    spec["required"] = [name for name in spec.get("required", []) if name not in supplied]
    return {"$schema": DIALECT, **schema}


def any_of(schemas: dict[str, Json]) -> Json:
    """Return one schema that chooses among these by the manifest's `kind`."""
    definitions: Json = {}
    cases = []
    for kind, schema in schemas.items():
        # Kinds use the same names for different definitions, so each name gets its kind as a prefix.
        own = json.loads(json.dumps(schema).replace('"#/$defs/', f'"#/$defs/{kind}.'))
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
