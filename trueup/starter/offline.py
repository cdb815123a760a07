"""Commands that need neither Temporal nor a cloud."""

import os

from trueup.clouds.registry import provider
from trueup.starter.display import plain
from trueup.starter.files import read_file
from trueup.starter.options import File, Output

# Offline, the account that a manifest leaves to the environment makes no difference.
_ANY_ACCOUNT = {"AZURE_SUBSCRIPTION_ID": "00000000-0000-0000-0000-000000000000"}


def validate(*, file: File, options: Output = Output()) -> None:
    """Check a manifest, without Temporal or a cloud."""
    options.enter()
    reading = read_file(file, os.environ, _ANY_ACCOUNT)
    manifest = reading.manifest
    graph = provider(manifest.kind).graph(manifest, None)
    name, count = manifest.metadata.name, len(graph.resources)
    warnings = [*reading.warnings, *graph.warnings]
    lines = [*(f"warning: {warning}" for warning in warnings), f"{name} is valid: {count} resources"]
    options.emit({"name": name, "valid": True, "resources": count, "warnings": warnings}, plain("\n".join(lines)))
