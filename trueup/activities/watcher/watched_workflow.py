"""The tasks that the watcher runs for each workflow, so that no listing can make it miss a change for long."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from trueup.activities.watcher.account import Read
from trueup.activities.watcher.signaller import Signaller
from trueup.model.rounds import next_round_of_watcher
from trueup.model.watch import Watch

_READ_TOGETHER = 0.1
"""A read is sent early by up to this part of an interval, so that a workflow's reads are due at the same time."""
_ROUNDING_MARGIN = timedelta(milliseconds=1)
"""The time of a round is computed in floats, so the round that has just been taken could seem to be still ahead."""


@dataclass
class WatchedWorkflow:
    """One workflow, as its newest known run asked to be watched."""

    run_started: datetime
    signaller: Signaller
    reads: list[Read]
    """This is empty if this worker cannot send them."""
    rounds_taken_until: datetime
    _tasks: list[asyncio.Task[None]] = field(default_factory=list)

    def start(self, watch: Watch, tasks: asyncio.TaskGroup) -> None:
        jobs = [self._read_what_is_due(watch), self._take_rounds(watch)] if self.reads else [self._keep_waking()]
        self._tasks = [tasks.create_task(job) for job in jobs]

    def stop(self, keep: Sequence[Read] = ()) -> None:
        """Stop the tasks and the reads, except for the reads that the workflow's next run has made too."""
        for task in self._tasks:
            task.cancel()
        for read in set(self.reads).difference(keep):
            read.account.remove(self.signaller, read)

    async def _read_what_is_due(self, watch: Watch) -> None:
        """Send each read that nothing has answered for an interval. This holds the interval whatever a listing does."""
        while True:
            await asyncio.sleep(min(read.answered_at for read in self.reads) + watch.interval - time.monotonic())
            recently = time.monotonic() - watch.interval * (1 - _READ_TOGETHER)
            due = [read for read in self.reads if read.answered_at <= recently]
            await asyncio.gather(*(read.account.read_directly(read, recently) for read in due))

    async def _take_rounds(self, watch: Watch) -> None:
        """Send all of the reads in each round that the workflow does not take, and wake it if an answer differs."""
        while due := next_round_of_watcher(watch, self.signaller.handle.id, self.rounds_taken_until):
            await asyncio.sleep((due - datetime.now(UTC)).total_seconds())
            began = datetime.now(UTC)
            answers = await asyncio.gather(*(read.account.fingerprint_of(read.address) for read in self.reads))
            if dict(zip((read.address for read in self.reads), answers, strict=True)) != watch.fingerprints():
                self.signaller.wake()
            # A late round makes up for all that were missed.
            self.rounds_taken_until = max(began, due) + _ROUNDING_MARGIN

    async def _keep_waking(self) -> None:
        """Hold the interval of a workflow whose reads this worker cannot send, and that may rely on the watcher."""
        while True:
            self.signaller.wake()
            await asyncio.sleep(self.signaller.interval)
