"""Writes a cluster's outputs as text for other tools."""

import re
import shlex
from collections.abc import Iterator
from typing import Any

from trueup.clouds.protocol import Deployed
from trueup.clouds.registry import manifest_kind
from trueup.manifest.stored import load_stored
from trueup.model.base import Json
from trueup.model.errors import Refused, UnknownCluster
from trueup.temporal.cluster_client import ClusterClient


async def export_outputs(clusters: ClusterClient, name: str, outputs: Json, format: str) -> str:
    """Return the outputs as a shell's variables, or in a format of the cluster's kind."""
    if format == "env":
        return shell_lines(outputs)
    managed = await clusters.managed(name)
    if managed is None or managed.desired is None:
        raise UnknownCluster(name)
    kind = manifest_kind(managed.owner.kind)
    if format not in kind.exports:
        formats = ", ".join(["env", *kind.exports])
        raise Refused(f"a cluster of kind {managed.owner.kind} has no format {format}. Use one of: {formats}")
    manifest = load_stored(kind.schema, managed.desired.manifest)
    graph = kind.graph(manifest, {key for key, record in managed.inventory.items() if not record.owned})
    return kind.exports[format](Deployed(manifest, graph.resources, managed.inventory, outputs))


def shell_lines(outputs: Json) -> str:
    """Return one `TRUEUP_NAME=value` for each output, quoted so that a shell takes the value as text."""
    lines: dict[str, str] = {}
    for name, value in _flatten("TRUEUP", outputs):
        unique, count = name, 1
        while unique in lines:  # Subnets named a-b and a.b would otherwise get the same variable.
            count += 1
            unique = f"{name}_{count}"
        lines[unique] = f"{unique}={shlex.quote(value)}\n"
    return "".join(lines.values())


def _flatten(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]", "_", key)
            yield from _flatten(f"{name}_{words.upper()}", item)
    elif isinstance(value, list):
        yield name, " ".join(map(str, value))
    else:
        yield name, str(value).lower() if isinstance(value, bool) else str(value)
