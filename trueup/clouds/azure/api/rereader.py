"""Repeats a drift check's reads for the watcher, from one listing for each subscription and kind where it can.

`ArmClient` makes the addresses. Each is `GET`, or `LIST` for all the pages of a listing, and then a path and a query.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote

from trueup.clouds import readings
from trueup.clouds.azure.api import fingerprints
from trueup.clouds.azure.api.arm import ArmClient
from trueup.clouds.azure.resources.lenses import At
from trueup.clouds.readings import Listing, Page
from trueup.model.base import Json

_ADDRESS = re.compile(r"(?:GET|LIST) /subscriptions/(?P<subscription>[\w-]+)/(?P<path>[^?#]*)\?.*", re.IGNORECASE)
_LISTABLE = re.compile(
    r"\w+ (?P<subscription>/subscriptions/[^/]+)/resourcegroups/[^/]+"
    r"(?:(?P<type>/providers/microsoft\.(?:network|compute)/[^/]+)(?:/[^/]+(?P<view>/instanceview)?)?)?"
    r"(?P<query>\?api-version=[^&]+)",
    re.IGNORECASE,
)
"""A group, or a network or compute resource in one, or all of a group's resources of such a type."""
_STATUS_ONLY = "&statusOnly=true"
"""With this, the subscription's listing of machines gives their instance views. A group's listing cannot."""
_LISTINGS_PER_INTERVAL = {
    "networksecuritygroups": 7,
    "virtualnetworks": 6,
    "routetables": 5,
    "loadbalancers": 3.5,
    "publicipaddresses": 3.5,
    "instanceview": 6,
}
"""Drift in these kinds, or a machine that stops, cuts traffic off at once, so they are listed more often than others.

Among them, a kind that takes longer to write is listed more often, so that all are repaired in about the same time.
These rates keep 200 default clusters within 17% of the reads that Azure allows a subscription.
"""
_OTHER_LISTINGS_PER_INTERVAL = 2.5
_EMPTY_PAGES = 4
"""A listing can have empty pages. This many are not held against it."""


@dataclass
class AzureRereader:
    """Azure's implementation of `readings.Rereader`."""

    arm: ArmClient

    def account_of(self, address: str) -> str:
        parts = _ADDRESS.fullmatch(address)
        # A path that climbs could leave its subscription, and so pass the worker's allow-list.
        if parts is None or ".." in unquote(parts["path"]).split("/"):
            raise ValueError(f"{address[:200]!r} is not a read in a subscription")
        return parts["subscription"].lower()

    async def read(self, address: str) -> str:
        verb, _, target = address.partition(" ")
        with readings.recording() as recorded:
            url = self.arm.endpoint + target
            await (self.arm.list_all(url) if verb == "LIST" else self.arm.send("GET", url))
        return next(iter(recorded.values()))

    def listing_of(self, address: str) -> Listing | None:
        if (parts := _LISTABLE.fullmatch(address)) is None:
            return None
        path = parts["subscription"].lower() + (parts["type"] or "/resourcegroups")
        kind = (parts["view"] or path).lower().rpartition("/")[2]
        address = path + parts["query"] + (_STATUS_ONLY if parts["view"] else "")
        return Listing(address, _LISTINGS_PER_INTERVAL.get(kind, _OTHER_LISTINGS_PER_INTERVAL))

    async def list(self, listing: Listing, addresses: Iterable[str], most_pages: int) -> dict[str, str] | None:
        by_path: dict[str, str] = {}
        by_parent: dict[str, dict[str, str]] = defaultdict(dict)
        url, pages, empty_pages = self.arm.endpoint + listing.address, 0, 0
        fetched: dict[bytes, Page] = {}
        while url:
            if pages - min(empty_pages, _EMPTY_PAGES) >= most_pages:
                return None
            listed, url = await self._read_page(url, listing, fetched)
            for path, fingerprint in listed.items():
                if fingerprint:
                    by_path[path] = by_parent[path.rpartition("/")[0]][path] = fingerprint
            pages, empty_pages = pages + 1, empty_pages + (not listed)
        listing.last_pages.clear()
        listing.last_pages.update(fetched)
        found = {}
        for address in addresses:
            verb, _, path = unquote(address.partition("?")[0]).lower().partition(" ")
            if verb == "list":
                found[address] = fingerprints.of_members(by_parent[path])
            elif path in by_path:
                found[address] = by_path[path]
        return found

    async def _read_page(self, url: str, listing: Listing, fetched: dict[bytes, Page]) -> Page:
        """Fetch one page and add it to `fetched`. It is parsed only if its bytes are new since the last fetch."""
        response = await self.arm.call("GET", url)
        digest = hashlib.sha256(response.content).digest()
        fetched[digest] = listing.last_pages.get(digest) or _parse_page(response.body or {}, listing)
        return fetched[digest]


def _parse_page(page: Json, listing: Listing) -> Page:
    answers = (_path_and_answer(body, listing.address) for body in page.get("value") or [])
    listed = {path: fingerprints.of_body(answer) if answer else None for path, answer in answers}
    return Page(listed, page.get("nextLink", ""))


def _path_and_answer(body: Json, listing: str) -> tuple[str, Json | None]:
    """Return the path of the read that a listed resource stands for, and what that read would answer."""
    if listing.endswith(_STATUS_ONLY):
        return f"{body['id'].lower()}/instanceview", At("properties.instanceView").get(body)
    return body["id"].lower(), body
