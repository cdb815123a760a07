"""Tells the watcher whether the workers are keeping up with their tasks."""

import asyncio
import logging
from dataclasses import dataclass
from datetime import timedelta

from temporalio.client import Client
from temporalio.service import RPCError

from trueup.temporal.watcher import backlog_age

_LONG_WAIT = timedelta(seconds=5)
_SECONDS_BETWEEN_MEASUREMENTS = 5.0

log = logging.getLogger("trueup.watcher")


@dataclass
class Backlog:
    """The tasks that wait for a worker on one task queue."""

    temporal: Client
    task_queue: str
    is_long: bool = False

    async def keep_measuring(self) -> None:
        while True:
            try:
                self.is_long = await backlog_age(self.temporal, self.task_queue) > _LONG_WAIT
            except RPCError as error:
                log.debug("cannot describe the task queue: %s", error.message)  # The worker's pollers report an outage.
                self.is_long = False
            await asyncio.sleep(_SECONDS_BETWEEN_MEASUREMENTS)
