"""The log of every request that a cloud answered."""

import heapq
import itertools
import time
from collections import defaultdict, deque
from typing import Any, NamedTuple

from trueup.sim.cloud import Call, Reply

ENTRIES_PER_ACCOUNT = 500_000


class Entry(NamedTuple):
    number: int
    time: float
    method: str
    path: str
    status: int
    user_agent: str
    code: str | None
    if_match: str | None
    fault: str | None

    def describe(self) -> dict[str, Any]:
        return {
            "time": self.time,
            "method": self.method,
            "path": self.path,
            "status": self.status,
            "userAgent": self.user_agent,
            "code": self.code,
            "ifMatch": self.if_match,
            "fault": self.fault,
        }


class RequestLog:
    """Entries are kept by account, so that a scope naming one never walks the others' entries."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._accounts: dict[str, deque[Entry]] = defaultdict(lambda: deque(maxlen=ENTRIES_PER_ACCOUNT))

    def record(self, account: str, call: Call, reply: Reply, fault: str | None) -> None:
        entry = Entry(
            next(self._numbers),
            time.time(),
            call.method,
            call.path,
            reply.status,
            call.headers.get("User-Agent", ""),
            reply.code,
            call.headers.get("If-Match"),
            fault,
        )
        self._accounts[account].append(entry)

    def within(self, scope: str) -> list[Entry]:
        matches = [
            [entry for entry in self._accounts[account] if scope in account or scope in entry.path.lower()]
            for account in self._accounts_for(scope)
        ]
        return list(heapq.merge(*matches))

    def clear(self, scope: str) -> None:
        for account in self._accounts_for(scope):
            entries = self._accounts.pop(account)
            if scope not in account:
                self._accounts[account].extend(entry for entry in entries if scope not in entry.path.lower())

    def _accounts_for(self, scope: str) -> list[str]:
        named = {part for part in scope.split("/") if part and part in self._accounts}
        return list(named or self._accounts)
