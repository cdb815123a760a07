"""Faults that a test injects, and the requests that they park."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic.alias_generators import to_camel


class Setting(BaseModel):
    """The body of a control: camelCase, and a misspelt member is refused."""

    model_config = ConfigDict(extra="forbid", alias_generator=to_camel, serialize_by_alias=True, defer_build=True)


class Fault(Setting):
    method: re.Pattern[str] | None = None
    path: re.Pattern[str] | None = None
    account: str | None = None
    times: int | None = Field(default=None, ge=0)
    skip: int = Field(default=0, ge=0)
    when: Literal["before", "after", "operation", "drop", "hold", "stall"] = "before"
    status: int = Field(default=500, ge=200, le=599)
    code: str | None = None
    message: str = "The simulator injected this fault."
    retry_after: float | None = Field(default=None, ge=0)
    seen: int = 0
    fired: int = 0

    @field_validator("method", "path")
    @classmethod
    def _ignore_case(cls, pattern: re.Pattern[str] | None) -> re.Pattern[str] | None:
        return pattern and re.compile(pattern.pattern, re.IGNORECASE)

    def matches(self, method: str, path: str, account: str) -> bool:
        if self.fired == self.times or (method == "GET" and self.when in ("operation", "stall")):
            return False
        return (
            (self.account is None or self.account.lower() == account)
            and (self.method is None or self.method.fullmatch(method) is not None)
            and (self.path is None or self.path.search(path) is not None)
        )

    def within(self, scope: str) -> bool:
        # A pattern made by re.escape has backslashes that the scope lacks.
        pattern = self.path.pattern.lower() if self.path else ""
        return scope in pattern or scope in pattern.replace("\\", "") or scope in (self.account or "").lower()


class Faults:
    def __init__(self) -> None:
        self._faults: list[Fault] = []

    def add(self, fault: Fault) -> None:
        self._faults.append(fault)

    def within(self, scope: str) -> list[Fault]:
        return [fault for fault in self._faults if fault.within(scope)]

    def clear(self, scope: str) -> None:
        self._faults = [fault for fault in self._faults if not fault.within(scope)]

    def fire(self, method: str, path: str, account: str) -> Fault | None:
        """Count a request against every fault that matches it, and fire the oldest that is due."""
        due = None
        for fault in self._faults:
            if fault.matches(method, path, account):
                fault.seen += 1
                if due is None and fault.seen > fault.skip:
                    fault.fired += 1
                    due = fault
        return due


@dataclass
class Held:
    """A parked request or a stalled operation."""

    method: str
    path: str
    account: str
    when: str
    resume: Callable[[], None]

    def within(self, scope: str) -> bool:
        return scope in self.path.lower() or scope in self.account

    def describe(self) -> dict[str, Any]:
        return {"method": self.method, "path": self.path, "when": self.when}


class Holds:
    def __init__(self) -> None:
        self._held: list[Held] = []

    def add(self, held: Held) -> None:
        self._held.append(held)

    def within(self, scope: str) -> list[Held]:
        return [held for held in self._held if held.within(scope)]

    def release(self, scope: str) -> list[Held]:
        released = self.within(scope)
        self._held = [held for held in self._held if not held.within(scope)]
        for held in released:
            held.resume()
        return released
