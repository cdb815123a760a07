"""What the server asks of a simulated cloud, and what it gives one."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from trueup.sim.faults import Fault
from trueup.sim.profiles import Profile
from trueup.sim.store import Store

Json = dict[str, Any]


@dataclass(frozen=True)
class Site:
    """Where a cloud runs. A cloud's class is called with this as its only argument."""

    url: str
    profile: Profile
    store: Store


@dataclass(slots=True)
class Call:
    """One HTTP request."""

    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes
    failure: Fault | None = None
    """Set by an `operation` fault: accept the write, then fail its operation with this fault's code."""
    stall: Callable[[Callable[[], None]], None] | None = None
    """Set by a `stall` fault: keep the operation in progress, and pass this a function that lets it go on."""

    def json(self) -> Json:
        """The body as a JSON object, or ValueError."""
        try:
            document = json.loads(self.body or b"{}", parse_constant=_refuse_constant)
        except RecursionError:
            raise ValueError("the body is nested too deeply") from None
        if not isinstance(document, dict):
            raise ValueError("the body is not a JSON object")
        return document


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


@dataclass(slots=True)
class Reply:
    """One HTTP response. `code` is the cloud's error code, for the request log."""

    status: int
    body: Any = None
    headers: dict[str, str] = field(default_factory=dict)
    code: str | None = None
    synchronous: bool = False
    """Whether it started no operation, so that an `operation` or `stall` fault had nothing to act on."""


class Cloud(Protocol):
    """A simulated cloud. Time is lazy: it finishes whatever has come due when it is next asked anything."""

    def env(self) -> dict[str, str]:
        """The settings that point this cloud's clients at the simulator."""

    def claims(self, path: str) -> bool:
        """Whether a URL path belongs to this cloud."""

    def account(self, call: Call) -> str:
        """The subscription or account that a call concerns, in lower case, or "". Scopes match it."""

    async def handle(self, call: Call) -> Reply:
        """Answer a call. The store is committed before the reply is sent."""

    def error(self, status: int, code: str | None, message: str) -> Reply:
        """An error in this cloud's shape. Without a code, the cloud's usual one for the status."""

    def control(self, call: Call) -> Reply | None:
        """Answer a `/_sim/` call of this cloud's own, or None. ValueError becomes a 400."""

    def resources(self, scope: str) -> dict[str, Json]:
        """`{id: body}` of everything whose id or account contains `scope`, which is in lower case."""
