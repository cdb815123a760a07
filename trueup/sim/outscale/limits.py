"""What an account may not do too often: fail to authenticate, and call at all."""

from collections import defaultdict, deque
from dataclasses import dataclass

from trueup.sim.outscale.errors import Code, Refusal

_WINDOW = 10.0
_CALLS_PER_ACCOUNT = 50  # The five a second that the official SDK allows itself. Outscale publishes no figure.
_CALLS_PER_ACTION = 30


@dataclass
class Lockout:
    """Every fourth failure in a row locks the account for a minute longer than the last, up to ten."""

    failures: int = 0
    until: float = 0.0

    def attempt(self, failure: Refusal | None, now: float) -> None:
        was_locked = now < self.until
        if failure:
            self.failures += 1
            if self.failures % 4 == 0:
                self.until = now + 60 * min(self.failures // 4, 10)
        if was_locked:
            raise Refusal(Code.LOCKED_OUT, f"Too many failed attempts: locked for {self.until - now:.0f} seconds.")
        if failure:
            raise failure
        self.failures = 0


class Throttle:
    def __init__(self) -> None:
        self._account: deque[float] = deque(maxlen=_CALLS_PER_ACCOUNT)
        self._actions: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_CALLS_PER_ACTION))

    def admit(self, action: str, now: float) -> None:
        windows = {Code.ACCOUNT_THROTTLED: self._account, Code.CALL_THROTTLED: self._actions[action]}
        for code, calls in windows.items():
            if len(calls) == calls.maxlen and now - calls[0] < _WINDOW:
                raise Refusal(code, "Request rate exceeded.")
        for calls in windows.values():
            calls.append(now)
