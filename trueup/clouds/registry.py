"""Finds a manifest's cloud by its `kind`, importing that cloud only then."""

from importlib import import_module
from typing import Any

from trueup.clouds.protocol import Cloud, Provider, Settings
from trueup.manifest.schema import MAX_RESOURCES, Manifest
from trueup.manifest.validation import suggestion, validate
from trueup.model.errors import InvalidManifest, Problem

PROVIDERS = {
    "AzureCluster": "trueup.clouds.azure.provider",
}


def provider(kind: object) -> Provider[Any]:
    if not isinstance(kind, str) or kind not in PROVIDERS:
        what = "is required" if kind is None else "unknown kind"
        raise InvalidManifest([Problem(("kind",), f"{what}. {suggestion(str(kind or ''), list(PROVIDERS))}")])
    found: Provider[Any] = import_module(PROVIDERS[kind]).PROVIDER
    return found


def parse(document: object, settings: Settings | None = None) -> Manifest:
    """A manifest that has passed every check that needs no cloud. `settings` are those of a client."""
    if not isinstance(document, dict):
        raise InvalidManifest([Problem((), "a manifest is a mapping with apiVersion, kind, metadata and spec")])
    cloud = provider(document.get("kind"))
    manifest: Manifest = validate(cloud.schema, cloud.complete(document, settings or {}))
    if problems := list(cloud.problems(manifest)):
        raise InvalidManifest(problems)
    if (count := len(cloud.graph(manifest, None).resources)) > MAX_RESOURCES:
        raise InvalidManifest([Problem(("spec",), f"has {count} resources, and the limit is {MAX_RESOURCES}")])
    return manifest


class Connections:
    """A worker's one connection to each cloud, opened at first use."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._open: dict[str, Cloud] = {}

    def __getitem__(self, kind: str) -> Cloud:
        if kind not in self._open:
            self._open[kind] = provider(kind).connect(self._settings)
        return self._open[kind]

    async def aclose(self) -> None:
        for cloud in self._open.values():
            await cloud.close()
