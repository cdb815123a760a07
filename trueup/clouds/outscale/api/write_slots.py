"""Makes a step wait in line once, before its read, so that its write follows before the proof of ownership expires."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Literal

from trueup.clouds.fair_share import claim_slot

_MAX_SLOTS = 6
"""This exceeds the calls that `LockoutGuard` allows at once, since a step makes none while Temporal confirms it."""
_MAX_OTHER_READS = 3
_MAX_WAITING = 300
"""How long either queue may be for an activity to join it with its first call. A longer wait is left to Temporal."""
_IDLE_SECONDS = 1.0
"""How long a step keeps its slot without making a call. A step that waits for a busy resource pauses for longer."""


class _Queue(asyncio.Semaphore):
    """A semaphore that defers a new activity when too many calls are waiting for it."""

    def __init__(self, region: str, at_once: int) -> None:
        super().__init__(at_once)
        self._account, self._waiting = f"Outscale's region {region}", 0

    async def acquire(self) -> Literal[True]:
        is_long = self._waiting >= _MAX_WAITING
        claim_slot(self._account, f"{self._waiting} calls are waiting for {self._account}" if is_long else None)
        self._waiting += 1
        try:
            return await super().acquire()
        finally:
            self._waiting -= 1


class _Slot:
    """One step's right to make calls without waiting in line. It expires when the step stops making them."""

    def __init__(self, slots: asyncio.Semaphore) -> None:
        self._slots = slots
        self.held = True
        self._calls = 0
        self._expiry = self._schedule_expiry()

    def _schedule_expiry(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(_IDLE_SECONDS, self.release)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Keep the slot from expiring during a call."""
        self._expiry.cancel()
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            if self.held and not self._calls:
                self._expiry = self._schedule_expiry()

    def release(self) -> None:
        self._expiry.cancel()
        if self.held:
            self.held = False
            self._slots.release()


_CURRENT_SLOT: ContextVar[_Slot | None] = ContextVar("outscale_write_slot", default=None)


class WriteSlots:
    """The two queues in front of one region's `LockoutGuard`: one for steps, and one for all other reads.

    Each lets only a few through at once, so the queue at the guard itself stays short and neither starves the other.
    """

    def __init__(self, region: str) -> None:
        self._slots = _Queue(region, _MAX_SLOTS)
        self._other_reads = _Queue(region, _MAX_OTHER_READS)

    @asynccontextmanager
    async def hold(self) -> AsyncIterator[None]:
        """Wait for a slot, and hold it for the calls of one step."""
        await self._slots.acquire()
        slot = _Slot(self._slots)
        earlier = _CURRENT_SLOT.set(slot)
        try:
            yield
        finally:
            slot.release()
            _CURRENT_SLOT.reset(earlier)

    @asynccontextmanager
    async def admit(self, *, is_read: bool) -> AsyncIterator[None]:
        """Admit one call. A write never waits here, even without a slot, since the read before it would go stale."""
        if (slot := _CURRENT_SLOT.get()) and slot.held:
            with slot.in_use():
                yield
        else:
            async with self._other_reads if is_read else nullcontext():
                yield
