"""Keeps a worker within each subscription's rate limits, and serves first the requests that someone is waiting for.

ARM has a token bucket for each subscription's reads, writes and deletes, and says in every response how many tokens
remain. That count includes other workers' requests, so workers need not coordinate.
"""

import asyncio
import re
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import IntEnum

from trueup.clouds.fair_share import Deferred, claim_slot
from trueup.clouds.protocol import IDLE
from trueup.model.errors import RATE_LIMIT, CloudError, Severity

_LIMITS = {"reads": (250, 25), "writes": (200, 10), "deletes": (200, 10)}
"""The capacity of each of ARM's buckets, and the tokens that it gains each second."""
_BUCKET_OF_METHOD = {"GET": "reads", "DELETE": "deletes"}
_SUBSCRIPTION = re.compile(r"/subscriptions/([^/?]+)")
_ANY_PROVIDER, _NETWORK = "", "microsoft.network"
_MAX_IN_FLIGHT = 32
"""This is less than a bucket's reserve, so a second worker's burst fits before that worker has heard what remains."""
_MAX_WAIT = 10.0
"""The seconds that a request may wait here. Temporal takes over a longer wait, where it holds no activity slot."""
_MAX_RETRY_WAIT = 15.0
"""The same for a write that is being retried, which so goes ahead of those that have not waited yet."""
_MAX_STEP_WAIT = 10.0
"""The same for the reads that follow a step's write. A step does not begin behind a longer queue of reads."""
_MAX_PLAN_WAIT = 5.0
"""The same for a plan's first read. It is short, so that the steps of earlier plans end before more are planned."""
_MAX_IDLE_WAIT = 60.0
"""The same for an idle check. Nobody waits for one, and after a restart a whole fleet's are due at once."""
_MAX_WAIT_BEFORE_WRITE = 1.0
"""A write waits out a backoff of this many seconds, since deferring it would cost a new read and a retry."""
_WRITE_SLOT_LIFETIME = 5.0
"""A write slot lapses after this many seconds, so a step that waits for a busy resource does not hold up others."""
_DEFAULT_BACKOFF = 5.0
"""The seconds to back off after throttling that came without a Retry-After."""


def is_network_call(url: str) -> bool:
    """Return whether Microsoft.Network serves this URL. It does not serve the Tags API, even for its own resources."""
    return url.partition("?")[0].lower().rpartition("/providers/")[2].startswith(_NETWORK + "/")


def _subscription_in(url: str) -> str:
    return found[1] if (found := _SUBSCRIPTION.search(url.partition("?")[0].lower())) else ""


class _Priority(IntEnum):
    """The order in which waiting requests are served."""

    READ_BEFORE_WRITE = 0
    NORMAL = 1
    IDLE = 2


@dataclass
class Permit:
    """Permission to send one request, which counts as in flight until it is released."""

    bucket: "_Bucket"
    provider: str
    released: bool = False

    def release(self) -> None:
        if not self.released:
            self.released = True
            self.bucket.in_flight -= 1
            self.bucket.dispatch()


_WRITE_SLOT: ContextVar[Permit | None] = ContextVar("write_slot", default=None)
"""The permit that the running step has reserved for its write."""


class _Bucket:
    """This worker's estimate of one of a subscription's token buckets, and the requests that are waiting for it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._capacity, self._refill_rate = _LIMITS[name]
        self._tokens, self._counted_at = float(self._capacity), time.monotonic()
        self.in_flight, self._max_in_flight = 0, float(_MAX_IN_FLIGHT)
        self._queues: dict[tuple[_Priority, str], deque[asyncio.Future[Permit]]] = defaultdict(deque)
        self._backoffs: dict[str, tuple[float, CloudError]] = {}
        """By provider, the time until which nothing is sent, and the throttling error that asked for that."""
        self._last_retry_at: dict[tuple[_Priority, str], float] = defaultdict(float)
        """By queue, the latest time at which a deferred request was told to come back."""
        self._timer: asyncio.TimerHandle | None = None

    async def acquire(self, priority: _Priority, provider: str) -> Permit:
        """Wait in the queue for a permit. Raise `Deferred` if Azure has asked for a long backoff."""
        waiter: asyncio.Future[Permit] = asyncio.get_running_loop().create_future()
        self._queues[priority, provider].append(waiter)
        self.dispatch()
        try:
            return await waiter
        except asyncio.CancelledError:
            if not waiter.cancelled() and not waiter.exception():
                waiter.result().release()
            raise

    async def acquire_without_queueing(self, provider: str) -> Permit:
        """Return a permit for a write, which cannot queue because its proof of ownership would expire meanwhile."""
        if (backoff := self._backoff(provider)) and backoff[0] <= _MAX_WAIT_BEFORE_WRITE:
            await asyncio.sleep(backoff[0] + 0.01)
        if backoff := self._backoff(provider):
            raise self._deferred(_Priority.NORMAL, provider, *backoff)
        return self._issue_permit(provider)

    def overload(self, priority: _Priority, max_wait: float) -> str | None:
        """Return why a request of this priority should not join the queue, if it would wait too long there."""
        if self._expected_wait(priority) <= max_wait:
            return None
        return f"Azure allows a subscription {self._refill_rate} {self._name} a second"

    def defer_if_queue_is_long(self, provider: str, max_wait: float) -> None:
        if overload := self.overload(_Priority.NORMAL, max_wait):
            cause = CloudError(Severity.TRANSIENT, RATE_LIMIT, f"{overload}, so this waits for its turn")
            seconds = self._expected_wait(_Priority.NORMAL)
            raise self._deferred(_Priority.NORMAL, provider, seconds / 2, cause)

    def record_response(self, provider: str, headers: Mapping[str, str], throttling: CloudError | None) -> None:
        """Take the number of tokens that remain from a response's headers, and back off if it was throttled."""
        counts = [headers.get(f"x-ms-ratelimit-remaining-subscription-{s}{self._name}", "") for s in ("", "global-")]
        remaining = [int(count) for count in counts if count.isdecimal()]
        self._tokens = min(remaining, default=self._estimated_tokens() - 1)
        self._counted_at = time.monotonic()
        if throttling is None:
            self._max_in_flight = min(self._max_in_flight + 0.25, _MAX_IN_FLIGHT)
            return
        scope = _ANY_PROVIDER if 0 in remaining or throttling.code.lower().startswith("subscription") else _NETWORK
        # Compute's own limits mostly apply to one machine, so only that machine's step waits for them.
        if scope in (_ANY_PROVIDER, provider):
            until = self._counted_at + (throttling.retry_after or _DEFAULT_BACKOFF)
            self._backoffs[scope] = max(until, self._backoffs.get(scope, (0, None))[0]), throttling
            self._max_in_flight = 2  # Network never says how much of its own limit remains, so start again slowly.

    def dispatch(self) -> None:
        """Serve the queues in order of priority, and set a timer for when more of them can be served."""
        delays = [delay for key in sorted(self._queues) if (delay := self._serve_queue(*key))]
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(min(delays), self.dispatch) if delays else None

    def _serve_queue(self, priority: _Priority, provider: str) -> float | None:
        """Issue as many permits as fit. Return the seconds until another will, or None if that is not up to time."""
        queue = self._queues[priority, provider]
        while queue:
            if queue[0].cancelled():
                queue.popleft()
            elif backoff := self._backoff(provider):
                if backoff[0] <= _MAX_WAIT:
                    return backoff[0]
                queue.popleft().set_exception(self._deferred(priority, provider, *backoff))
            elif self.in_flight >= self._max_in_flight:
                return None
            elif (spare := self._spare_tokens(priority)) < 1:
                return (1 - spare) / self._refill_rate
            else:
                queue.popleft().set_result(self._issue_permit(provider))
        return None

    def _issue_permit(self, provider: str) -> Permit:
        self.in_flight += 1
        return Permit(self, provider)

    def _expected_wait(self, priority: _Priority) -> float:
        ahead = sum(len(queue) for (other, _), queue in self._queues.items() if other <= priority)
        return (ahead - self._spare_tokens(priority)) / self._refill_rate

    def _estimated_tokens(self) -> float:
        """Return the last count plus the refill since. Some subscriptions' buckets are far larger than is usual."""
        refilled = self._tokens + (time.monotonic() - self._counted_at) * self._refill_rate
        return min(refilled, max(self._capacity, self._tokens))

    def _spare_tokens(self, priority: _Priority) -> float:
        """Return the tokens above the reserve. Idle checks leave a larger one, to give way to other workers' sagas."""
        reserve = self._capacity * (0.4 if priority is _Priority.IDLE else 0.2)
        return self._estimated_tokens() - self.in_flight - reserve

    def _backoff(self, provider: str) -> tuple[float, CloudError] | None:
        """Return the seconds for which nothing may be sent to this provider, and the error that caused that."""
        now = time.monotonic()
        left = [(end - now, why) for scope, (end, why) in self._backoffs.items() if scope in (_ANY_PROVIDER, provider)]
        return max((each for each in left if each[0] > 0), key=lambda each: each[0], default=None)

    def _deferred(self, priority: _Priority, provider: str, seconds: float, cause: CloudError) -> Deferred:
        """Return the error that defers a request. Retries are spaced at the refill rate, so they come in no burst."""
        now, queue = time.monotonic(), (priority, provider)
        self._last_retry_at[queue] = max(self._last_retry_at[queue] + 1 / self._refill_rate, now + seconds)
        return Deferred(cause.severity, cause.code, str(cause), self._last_retry_at[queue] - now, had_no_effect=True)


class RateLimiter:
    """A worker's token buckets, for all of the subscriptions that it uses."""

    def __init__(self) -> None:
        self._buckets: dict[tuple[str, str], _Bucket] = {}

    def _bucket_and_provider(self, method: str, url: str) -> tuple[_Bucket, str]:
        name = _BUCKET_OF_METHOD.get(method, "writes")
        subscription = _subscription_in(url)
        if (subscription, name) not in self._buckets:
            self._buckets[subscription, name] = _Bucket(name)
        return self._buckets[subscription, name], _NETWORK if is_network_call(url) else _ANY_PROVIDER

    @asynccontextmanager
    async def write_slot(self, method: str, url: str, *, retry: bool) -> AsyncIterator[None]:
        """Wait until there is room for one write, and reserve it for this block.

        The step is deferred if the queue is long. A `retry` may join a longer one, or it might be deferred for ever.
        """
        bucket, provider = self._bucket_and_provider(method, url)
        bucket.defer_if_queue_is_long(provider, _MAX_RETRY_WAIT if retry else _MAX_WAIT)
        reads, _ = self._bucket_and_provider("GET", url)  # Each write takes several reads, so those run out first.
        claim_slot(f"subscription {_subscription_in(url)}", reads.overload(_Priority.NORMAL, _MAX_STEP_WAIT))
        slot = await bucket.acquire(_Priority.NORMAL, provider)
        token, expiry = _WRITE_SLOT.set(slot), asyncio.get_running_loop().call_later(_WRITE_SLOT_LIFETIME, slot.release)
        try:
            yield
        finally:
            expiry.cancel()
            _WRITE_SLOT.reset(token)
            slot.release()

    @asynccontextmanager
    async def permit(self, method: str, url: str) -> AsyncIterator[Permit]:
        """Hold a permit while one request is sent. A read queues here, and a write has queued in `write_slot`."""
        (bucket, provider), slot = self._bucket_and_provider(method, url), _WRITE_SLOT.get()
        if method == "GET":
            priority = _Priority.READ_BEFORE_WRITE if slot else _Priority.IDLE if IDLE.get() else _Priority.NORMAL
            max_wait = _MAX_IDLE_WAIT if priority is _Priority.IDLE else _MAX_PLAN_WAIT
            claim_slot(f"subscription {_subscription_in(url)}", bucket.overload(priority, max_wait))
            permit = await bucket.acquire(priority, provider)
        else:
            permit = await bucket.acquire_without_queueing(provider)
            if slot:
                slot.release()
        try:
            yield permit
        finally:
            permit.release()
