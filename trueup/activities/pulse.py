import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from temporalio import activity

from trueup.model.base import Json

# Seconds between beats. An interruption arrives with one, and a burst of long waits must not swamp Temporal with them.
_FIRST_INTERVAL, _LONGEST_INTERVAL = 1.0, 3.0


class Pulse:
    """An activity's heartbeat, with what a later attempt needs in order to resume."""

    def __init__(self) -> None:
        earlier = activity.info().heartbeat_details
        self.notes: Json = dict(earlier[0]) if earlier else {}

    def note(self, **notes: object) -> None:
        self.notes |= notes
        activity.heartbeat(self.notes)

    async def _keep_beating(self) -> None:
        interval = _FIRST_INTERVAL
        while True:
            await asyncio.sleep(interval)
            self.note()
            interval = min(interval * 1.25, _LONGEST_INTERVAL)


@asynccontextmanager
async def beating() -> AsyncIterator[Pulse]:
    pulse = Pulse()
    task = asyncio.create_task(pulse._keep_beating())
    try:
        yield pulse
    finally:
        task.cancel()
