"""Shares a worker's activity slots between accounts, so that one that is overloaded or silent holds up no other.

An account is whatever has a limit or an outage of its own: a subscription, an Outscale region or a Kubernetes API. An
activity counts against the account of its first call. It is deferred at that call or not at all, so a deferral throws
no work away, and the rest of the wait takes place in Temporal, where it costs the worker nothing.
"""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from trueup.clouds.protocol import IDLE
from trueup.model.errors import RATE_LIMIT, CloudError, Severity

_MAX_PREVIEWS = 64
"""How many previews an account may have at once. Nothing else bounds their queue."""
_SHORTEST_DEFERRAL = 5.0
_SECONDS_BETWEEN_RETRIES = 1.0
"""An account's deferred workflows come back this far apart, which is about as fast as rate limits admit new clusters.

Any that came back sooner would only be deferred again, and each return costs the worker a replay.
"""


class Deferred(CloudError):
    """A request that the worker did not send. `retry_after` says when to try it again."""


@dataclass
class _Slot:
    """The slot of one running activity."""

    share: "FairShare"
    workflow_id: str
    may_defer: bool
    is_preview: bool
    account: str | None = None
    deferred: Deferred | None = None
    has_ended: bool = False


_CURRENT_SLOT: ContextVar[_Slot | None] = ContextVar("activity_slot", default=None)


class FairShare:
    """A worker's activity slots, and how many of them each account holds.

    An account gets another only while it holds fewer than are free. One account can so take half of them, two a third
    each, and as many as any of them holds are always left for the next.
    """

    def __init__(self, slots: int) -> None:
        self._free = slots
        self._held: Counter[str] = Counter()
        self._retry_times: dict[tuple[str, bool], dict[str, float]] = {}
        """By account, and apart for idle checks, the time at which each deferred workflow comes back, in order."""

    @contextmanager
    def slot(self, workflow_id: str, *, may_defer: bool, is_preview: bool = False) -> Iterator[None]:
        """Count an activity for as long as the block runs."""
        slot = _Slot(self, workflow_id, may_defer, is_preview)
        token = _CURRENT_SLOT.set(slot)
        try:
            yield
        finally:
            _CURRENT_SLOT.reset(token)
            slot.has_ended = True
            if slot.account is not None:
                self._free += 1
                self._held -= Counter([slot.account])  # Unlike a decrement, this drops an account that holds none.

    def admit(self, slot: _Slot, account: str, overload: str | None) -> None:
        """Give the slot to the account, or note in it why its activity must come back later."""
        if slot.is_preview:  # A person is waiting, so previews have a share of their own, and join any queue.
            account = f"previewing in {account}"
            overload = (
                f"{account} is limited to {_MAX_PREVIEWS} at once" if self._held[account] >= _MAX_PREVIEWS else None
            )
        if self._held[account] >= self._free:
            overload = f"{account} has its whole share of this worker's activities"
        if overload and slot.may_defer:
            message, seconds = f"{overload}, so this waits for its turn", self._retry_after(account, slot.workflow_id)
            slot.deferred = Deferred(Severity.TRANSIENT, RATE_LIMIT, message, seconds, had_no_effect=True)
        else:
            slot.account = account
            self._held[account] += 1
            self._free -= 1

    def _retry_after(self, account: str, workflow_id: str) -> float:
        """Return the seconds until the workflow's turn. Its steps share one, since it waits for the last of them."""
        now, times = time.monotonic(), self._retry_times.setdefault((account, IDLE.get()), {})
        while times and times[first := next(iter(times))] < now + 1:
            del times[first]
        if workflow_id not in times:
            last = next(reversed(times.values()), 0.0)
            times[workflow_id] = max(last + _SECONDS_BETWEEN_RETRIES, now + _SHORTEST_DEFERRAL)
        return times[workflow_id] - now


def claim_slot(account: str, overload: str | None = None) -> None:
    """Count the running activity against an account, or raise `Deferred`. A client calls this before every request.

    `account` is its name in a message. `overload` says why its queue is too long to join, if it is.
    """
    slot = _CURRENT_SLOT.get()
    if slot is None or slot.has_ended:  # A task that an activity has started can outlive it.
        return
    if slot.account is None and slot.deferred is None:
        slot.share.admit(slot, account, overload)
    if slot.deferred:
        raise slot.deferred
