"""Whether a machine was made from what its pool now asks for."""

import json
from hashlib import sha256
from typing import Any

from trueup.model.machine import Machine
from trueup.model.pool import PoolSpec

# Raise this whenever the same manifest would hash differently. Machines are then stamped anew, and none is replaced.
VERSION = "v1"


def _set_values(value: Any) -> Any:
    """Without what is empty, so that a new optional field changes no hash."""
    if isinstance(value, dict):
        return {name: _set_values(item) for name, item in value.items() if item not in (None, [], "")}
    return [_set_values(item) for item in value] if isinstance(value, list) else value


def digest(spec: PoolSpec) -> str:
    """Of cloud-init only the place counts: its content is a secret, and a new join token must roll nothing."""
    source = [spec.cloud_init.file, spec.cloud_init.env] if spec.cloud_init else None
    text = json.dumps(_set_values({"template": spec.template, "cloudInit": source}), sort_keys=True)
    return f"{VERSION}:{sha256(text.encode()).hexdigest()[:16]}"


def comparable(stamp: str) -> bool:
    return stamp.startswith(VERSION + ":")


def fits(machine: Machine, spec: PoolSpec, current: str) -> bool:
    """Sizes and zones are choices, so adding one is no drift, and removing one is drift only for those that have it."""
    sized = machine.size.lower() in map(str.lower, spec.sizes)
    return machine.template == current and sized and (not spec.zones or machine.zone in spec.zones)
