"""Records what a drift check reads from a cloud, so that the watcher can read the same again and compare.

A cloud's client records every read where it sends it, so a new kind of resource is watched with no code of its own.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

ABSENT = "absent"
"""The fingerprint of a resource that does not exist."""
FAILED = "failed: "
"""The fingerprint of an error begins with this. A check can do without some reads, as of what it has no right to."""

_FINGERPRINTS: ContextVar[dict[str, str] | None] = ContextVar("fingerprints", default=None)


@contextmanager
def recording(*, enabled: bool = True) -> Iterator[dict[str, str]]:
    """Collect the fingerprint of each read in the block, by its address. An enclosing block does not get them."""
    fingerprints: dict[str, str] = {}
    token = _FINGERPRINTS.set(fingerprints if enabled else None)
    try:
        yield fingerprints
    finally:
        _FINGERPRINTS.reset(token)


def is_recording() -> bool:
    return _FINGERPRINTS.get() is not None


def record(address: str, fingerprint: str) -> None:
    """Record a read. If the same was read twice the first answer counts, so that a change in between is noticed."""
    if (fingerprints := _FINGERPRINTS.get()) is not None:
        fingerprints.setdefault(address, fingerprint)


class Page(NamedTuple):
    """What one page of a listing says."""

    fingerprints: dict[str, str | None]
    """By the path of each resource's read. It is None if the page does not show enough, and a direct read must."""
    next_url: str


@dataclass(frozen=True)
class Listing:
    """A listing of a whole account, which answers many reads at once."""

    address: str
    per_interval: float
    """How often to fetch it, in the shortest interval of those whose reads it answers."""
    last_pages: dict[bytes, Page] = field(default_factory=dict, compare=False, repr=False)
    """The pages of the last fetch, by the hash of their bytes. Parsing them again would be most of a watcher's work."""


class Rereader(Protocol):
    """Repeats recorded reads for the watcher. Only the cloud's own package knows what an address means."""

    def account_of(self, address: str) -> str:
        """Return the account that a read goes to, or raise `ValueError` if this is no address of a read."""

    async def read(self, address: str) -> str:
        """Send the read again, and return the fingerprint of its answer."""

    def listing_of(self, address: str) -> Listing | None:
        """Return the listing that answers this read and many others in its account, if there is one."""

    async def list(self, listing: Listing, addresses: Iterable[str], most_pages: int) -> dict[str, str] | None:
        """Return the fingerprints of those reads that the listing answers, or None if it has over `most_pages`."""
