"""Resource Manager's and the providers' rate limits, and the headers that report them."""

import math
import re
import time
from collections import deque
from typing import Protocol

from trueup.sim.azure.errors import ArmError
from trueup.sim.azure.request import Request

# Capacity, and refill a second, for each subscription and caller. All callers together get 15 times as much.
ARM = {"reads": (250, 25), "writes": (200, 10), "deletes": (200, 10)}
ALL_CALLERS = 15
NETWORK_SECONDS, NETWORK_READS, NETWORK_WRITES = 300, 10_000, 1_000
# Capacity, and refill a minute: for each subscription, then for each VM or operation.
COMPUTE = {
    "PutVM": ((1500, 500), (12, 4)),
    "UpdateVM": ((1500, 500), (12, 4)),
    "DeleteVM": ((1500, 500), (12, 4)),
    "LowCostGet": ((24_000, 8000), (36, 12)),
    "HighCostGet": ((900, 300), None),
    "GetOperation": ((15_000, 5000), (45, 15)),
}
_COMPUTE_PATH = re.compile(r"/providers/microsoft\.compute/(?:virtualmachines|locations/[^/]+/(operations))(/[^/]+)?")
_VM_POLICIES = {"PUT": "PutVM", "DELETE": "DeleteVM", "GET": "LowCostGet"}


class Limit(Protocol):
    def wait(self, now: float) -> float:
        """Seconds until it has room for a request."""

    def take(self, now: float) -> int:
        """Count a request, and say how many more fit."""


class Bucket:
    def __init__(self, capacity: float, refill: float) -> None:
        self._capacity, self._refill = capacity, refill
        self._tokens, self._filled = capacity, time.monotonic()

    def wait(self, now: float) -> float:
        self._tokens = min(self._capacity, self._tokens + max(now - self._filled, 0) * self._refill)
        self._filled = now
        return max(0, (1 - self._tokens) / self._refill)

    def take(self, now: float) -> int:
        self._tokens -= 1
        return int(self._tokens)


class Window:
    def __init__(self, requests: int, seconds: float) -> None:
        self._requests, self._seconds = requests, seconds
        self._times: deque[float] = deque()

    def wait(self, now: float) -> float:
        while self._times and self._times[0] <= now - self._seconds:
            self._times.popleft()
        return self._times[0] + self._seconds - now if len(self._times) >= self._requests else 0

    def take(self, now: float) -> int:
        self._times.append(now)
        return self._requests - len(self._times)


class RateLimits:
    def __init__(self) -> None:
        self._limits: dict[tuple[str, ...], Limit] = {}

    def admit(self, request: Request, *, enforced: bool) -> dict[str, str]:
        """The headers that say what remains, or a 429. Limits that are not enforced are always full."""
        verb = {"GET": "reads", "HEAD": "reads", "DELETE": "deletes"}.get(request.method, "writes")
        capacity, refill = ARM[verb]
        own, shared = (
            f"x-ms-ratelimit-remaining-subscription-{verb}",
            f"x-ms-ratelimit-remaining-subscription-global-{verb}",
        )
        if not enforced:
            return {own: str(capacity - 1), shared: str(capacity * ALL_CALLERS - 1)}
        limits = {
            own: self._kept(request, Bucket(capacity, refill), verb, request.client),
            shared: self._kept(request, Bucket(capacity * ALL_CALLERS, refill * ALL_CALLERS), verb),
            **self._of_provider(request, reading=verb == "reads"),
        }
        now = time.monotonic()
        for name, limit in limits.items():
            if wait := math.ceil(limit.wait(now)):
                code = "SubscriptionRequestsThrottled" if name in (own, shared) else "TooManyRequests"
                message = (
                    f"Number of '{verb}' requests exceeded the limit ({name}). Please try again after '{wait}' seconds."
                )
                error = ArmError(429, code, message, retry_after=wait)
                if name in (own, shared):
                    error.headers[name] = "0"
                raise error
        remaining = {name: limit.take(now) for name, limit in limits.items()}
        headers = {name: str(remaining[name]) for name in (own, shared)}
        if compute := [f"{name};{left}" for name, left in remaining.items() if name.startswith("Microsoft.Compute/")]:
            headers["x-ms-ratelimit-remaining-resource"] = ",".join(compute)
        return headers

    def _of_provider(self, request: Request, *, reading: bool) -> dict[str, Limit]:
        path = request.path.lower()
        if path.rpartition("/providers/")[2].startswith("microsoft.network/"):
            window = Window(NETWORK_READS if reading else NETWORK_WRITES, NETWORK_SECONDS)
            return {"Microsoft.Network": self._kept(request, window, "network", str(reading))}
        if not (found := _COMPUTE_PATH.search(path)):
            return {}
        policy = (
            "GetOperation" if found[1] else _VM_POLICIES.get(request.method, "UpdateVM") if found[2] else "HighCostGet"
        )
        (capacity, refill), each = COMPUTE[policy]
        limits = {
            f"Microsoft.Compute/{policy}SubscriptionMaximum": self._kept(request, Bucket(capacity, refill / 60), policy)
        }
        if each:
            bucket = Bucket(each[0], each[1] / 60)
            limits[f"Microsoft.Compute/{policy}Resource"] = self._kept(request, bucket, policy, path[: found.end()])
        return limits

    def _kept(self, request: Request, fresh: Limit, *key: str) -> Limit:
        return self._limits.setdefault((request.subscription, *key), fresh)
