"""Repeats a drift check's reads for the watcher. Each is filtered by cluster, so no listing would serve several."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from trueup.clouds import readings
from trueup.clouds.outscale.api.client import ApiClient


@dataclass
class OutscaleRereader:
    """Outscale's implementation of `readings.Rereader`. An address is the JSON of the arguments of `ApiClient.read`."""

    api: ApiClient

    def account_of(self, address: str) -> str:
        match json.loads(address):
            # The region becomes part of a host name, and the type part of a path.
            case [str(region), str(api_name), dict()] if region.replace("-", "").isalnum() and api_name.isalpha():
                return region
        raise ValueError(f"{address[:200]!r} is not a read in a region")

    async def read(self, address: str) -> str:
        with readings.recording() as recorded:
            await self.api.read(*json.loads(address))
        return next(iter(recorded.values()))

    def listing_of(self, address: str) -> None:
        return None

    async def list(self, listing: readings.Listing, addresses: Iterable[str], most_pages: int) -> None:
        return None
