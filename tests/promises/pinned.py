"""What a release pins in its `defaults.json`: every default, and what each manifest in `manifests/` asks for."""

import json
import pkgutil
from importlib import import_module

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from tests.promises.renamed_classes import name_in_release
from tests.promises.saved import MANIFESTS
from trueup import activities, clouds, kubernetes, model
from trueup.clouds.registry import manifest_kind
from trueup.manifest.schema import Section
from trueup.model.base import Model
from trueup.plan.pool import template

_POLICY = {"interval", "on_failure", "deletion_protection"}


def _manifests():
    for path in sorted(MANIFESTS.glob("*.json")):
        stored = json.loads(path.read_text())
        yield path.name, manifest_kind(stored["kind"]).schema.model_validate(stored)  # A stored manifest is read so.


def graphs():
    """Return the resources that each pinned manifest asks for, with every default filled in."""
    found = {}
    for name, manifest in _manifests():
        graph = manifest_kind(manifest.kind).graph(manifest, set())
        kept = {"id", "name", "fields", "on_delete", "drift", "given_by_id"}
        resources = {r.key: r.model_dump(mode="json", include=kept) for r in graph.resources}
        found[name] = {"policy": manifest.policy().model_dump(include=_POLICY), "resources": resources}
    return found


def templates():
    """Return the hash that the machines of each pinned manifest's pools are tagged with."""
    found = {}
    for name, manifest in _manifests():
        kind = manifest_kind(manifest.kind)
        for pool in kind.machines.pools(manifest, kind.graph(manifest, set())) if kind.machines else ():
            found[f"{name}/{pool.name}"] = template.digest(pool)
    return found


def defaults(version):
    """Return the default of every field of a manifest or a payload, under the name that this release has for it.

    History omits a field that holds its default.
    """
    for package in (model, clouds, kubernetes, activities):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    found, classes = {}, [Model, Section]
    for each in classes:
        classes += each.__subclasses__()
    # In the first release, a class of Cluster API's can have the name of a manifest's. The later one's defaults count.
    for each in sorted(classes, key=lambda each: ".cluster_api." not in each.__module__):
        for name, field in each.model_fields.items():
            if not field.is_required() and each.__module__.startswith("trueup."):
                value = field.get_default(call_default_factory=True)
                value = {} if field.default_factory and isinstance(value, BaseModel) else value
                found[f"{name_in_release(each, version)}.{field.alias or name}"] = to_jsonable_python(value)
    return found
