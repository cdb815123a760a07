"""Sends the watcher's two signals to one workflow."""

import asyncio
import logging
import math
import time
from dataclasses import dataclass

from temporalio.client import WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from trueup.model.watch import ACCEPTED_SIGNAL, WAKE_SIGNAL
from trueup.telemetry import metrics

_WAKE_UPS_AT_ONCE = 4
"""A repair takes about three. After this many, a resource that never rests costs one wake-up in each interval."""
_RETRY_AFTER = 1.0

log = logging.getLogger("trueup.watcher")


@dataclass(eq=False)
class Signaller:
    """The watcher's way to one workflow. Its signals are sent in the background, until Temporal has taken them."""

    handle: WorkflowHandle[object, object]
    interval: float
    tasks: asyncio.TaskGroup
    slots: asyncio.Semaphore
    """All signallers share these, so that a change to a whole fleet does not swamp Temporal."""
    _is_wake_up_waiting: bool = False
    _next_wake_up: float = -math.inf

    def accept(self, scope: str) -> None:
        self.tasks.create_task(self._send(ACCEPTED_SIGNAL, scope))

    def wake(self) -> None:
        if not self._is_wake_up_waiting:
            self._is_wake_up_waiting = True
            self.tasks.create_task(self._wake())

    async def _wake(self) -> None:
        now = time.monotonic()
        earliest = max(self._next_wake_up, now - (_WAKE_UPS_AT_ONCE - 1) * self.interval)
        self._next_wake_up = earliest + self.interval
        await asyncio.sleep(earliest - now)
        self._is_wake_up_waiting = False
        await self._send(WAKE_SIGNAL)
        metrics.WAKE_UPS.inc()

    async def _send(self, name: str, *arguments: str) -> None:
        while True:
            try:
                async with self.slots:
                    return await self.handle.signal(name, args=arguments)
            except RPCError as error:
                if error.status is RPCStatusCode.NOT_FOUND:
                    return None
                log.warning("cannot signal %s, and trying again: %s", self.handle.id, error.message)
            await asyncio.sleep(_RETRY_AFTER)
