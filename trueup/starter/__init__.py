"""trueup from Python: `Client` drives clusters, and `load` reads a manifest."""

from typing import TYPE_CHECKING, Any

from trueup.model.errors import InvalidManifest, Refused, TrueupError
from trueup.starter.files import load

if TYPE_CHECKING:
    from trueup.starter.client import Client, RequestFailed

__all__ = ["Client", "InvalidManifest", "Refused", "RequestFailed", "TrueupError", "load"]


def __getattr__(name: str) -> Any:
    # Temporal's SDK is slow to import, and the offline commands do without it.
    if name in ("Client", "RequestFailed"):
        from trueup.starter import client

        return getattr(client, name)
    raise AttributeError(name)
