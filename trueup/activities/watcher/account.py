"""Repeats the reads that go to one cloud account, and compares their answers."""

import asyncio
import logging
import math
import random
import time
from dataclasses import dataclass, field

from trueup.activities.watcher.backlog import Backlog
from trueup.activities.watcher.signaller import Signaller
from trueup.clouds.readings import ABSENT, FAILED, Listing, Rereader
from trueup.model.errors import CloudError, Severity

_WAIT_FOR_LISTING = 0.2
"""A new read is sent directly after this part of an interval, unless a listing has answered it by then."""
_RETRY_LISTING_AFTER = 10
"""The intervals until a listing that was refused, or that was too long to be worth it, is tried again."""
_READS_AT_ONCE = 16
_PERIOD_WITH_BACKLOG = 0.75
"""The longest time between listings while tasks wait for the workers, as a fraction of the interval.

Finding drift sooner is of no use if the repair then waits behind those tasks, and the listings would take their CPU.
"""

log = logging.getLogger("trueup.watcher")


@dataclass(slots=True, eq=False)
class Read:
    """One read, which several workflows may have made."""

    address: str
    account: "AccountWatcher"
    answered_at: float
    """When the request that last answered it was sent."""
    known: dict[Signaller, str] = field(default_factory=dict)
    """For each workflow, the fingerprint that it saw, or for which it was last woken."""
    is_listed: bool = False

    def compare(self, fingerprint: str) -> None:
        for workflow, known in self.known.items():
            if fingerprint != known:
                workflow.wake()
                # While a read fails, every attempt wakes the workflow, so that it still checks at its interval.
                self.known[workflow] = known if fingerprint.startswith(FAILED) else fingerprint


class AccountWatcher:
    """The reads in one account. A listing answers those that it can, and `read_directly` is for the others."""

    def __init__(self, rereader: Rereader, tasks: asyncio.TaskGroup, backlog: Backlog) -> None:
        self._rereader, self._tasks, self._backlog = rereader, tasks, backlog
        self._reads: dict[Listing | None, dict[str, Read]] = {}
        """By the listing that can answer them, and then by address."""
        self._slots = asyncio.Semaphore(_READS_AT_ONCE)

    def add(self, workflow: Signaller, address: str, fingerprint: str) -> Read:
        listing = self._rereader.listing_of(address)
        if listing and listing not in self._reads:
            self._tasks.create_task(self._keep_listing(listing))
        reads = self._reads.setdefault(listing, {})
        if address not in reads:
            due = time.monotonic() + workflow.interval * _WAIT_FOR_LISTING
            reads[address] = Read(address, self, answered_at=due - workflow.interval)
        reads[address].known[workflow] = fingerprint
        return reads[address]

    def remove(self, workflow: Signaller, read: Read) -> None:
        del read.known[workflow]
        if not read.known:
            del self._reads[self._rereader.listing_of(read.address)][read.address]

    async def read_directly(self, read: Read, unless_answered_after: float) -> None:
        async with self._slots:
            if read.answered_at > unless_answered_after:
                return
            read.answered_at = time.monotonic()
            fingerprint = await self._send(read.address)
        read.compare(fingerprint)

    async def fingerprint_of(self, address: str) -> str:
        """Send a read without updating `Read.known`. A stale listing would differ from that, and wake the workflow."""
        async with self._slots:
            return await self._send(address)

    async def _send(self, address: str) -> str:
        try:
            return await self._rereader.read(address)
        except CloudError as error:
            return FAILED + error.code
        except Exception:  # One read must not end the watching of all the others.
            log.exception("a fault in trueup itself. Please report it")
            return FAILED

    async def _keep_listing(self, listing: Listing) -> None:
        """Fetch a listing regularly, for as long as that takes fewer requests than reading its resources would."""
        reads, retry_at, pages_when_given_up = self._reads[listing], -math.inf, 0
        while reads:
            began = time.monotonic()
            interval = min(workflow.interval for read in reads.values() for workflow in read.known)
            direct_reads = sum(interval / min(each.interval for each in read.known) for read in reads.values())
            most_pages = int(direct_reads / listing.per_interval)
            # After an upgrade a fleet arrives bit by bit, and a listing that was too long soon becomes worth it.
            if most_pages and (began >= retry_at or most_pages >= 2 * pages_when_given_up):
                is_worth_it = await self._list(listing, reads, most_pages)
                retry_at = -math.inf if is_worth_it else began + _RETRY_LISTING_AFTER * interval
                pages_when_given_up = most_pages
            await self._wait_to_list_again(listing, began, interval * random.uniform(0.9, 1.1))
        del self._reads[listing]

    async def _wait_to_list_again(self, listing: Listing, began: float, interval: float) -> None:
        period, latest = interval / listing.per_interval, began + interval * _PERIOD_WITH_BACKLOG
        await asyncio.sleep(began + period - time.monotonic())
        while self._backlog.is_long and (seconds_left := latest - time.monotonic()) > 0:
            await asyncio.sleep(min(period, seconds_left))

    async def _list(self, listing: Listing, reads: dict[str, Read], most_pages: int) -> bool:
        """Compare what one listing shows, and return whether it is worth fetching again soon."""
        began, wanted = time.monotonic(), dict(reads)
        try:
            found = await self._rereader.list(listing, wanted.keys(), most_pages)
        except CloudError as error:
            log.info("reading directly, because %s cannot be listed: %s", listing.address, error.code)
            return error.severity is Severity.TRANSIENT
        except Exception:
            log.exception("a fault in trueup itself. Please report it")
            return False
        if found is None:
            return False
        for address, read in wanted.items():
            if address in found:
                read.answered_at = max(read.answered_at, began)
                read.compare(found[address])
            elif read.is_listed:
                read.compare(ABSENT)
            read.is_listed = address in found
        return True
