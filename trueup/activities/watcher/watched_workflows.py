"""The workflows that one attempt of the watcher watches for."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus

from trueup.activities.watcher.account import AccountWatcher, Read
from trueup.activities.watcher.signaller import Signaller
from trueup.clouds.connections import Connections
from trueup.clouds.registry import providers
from trueup.model.contracts import DELETE_CLUSTER
from trueup.model.rounds import next_round_of_watcher
from trueup.model.watch import LONGEST_PACE, WATCH_MEMO, Watch, WatchStatus

_SIGNALS_AT_ONCE = 16
_READ_TOGETHER = 0.1
"""A read is sent early by up to this part of an interval, so that a workflow's reads are due at the same time."""

log = logging.getLogger("trueup.watcher")


@dataclass
class _Watched:
    """One workflow, as its newest known run asked to be watched."""

    run_started: datetime
    signaller: Signaller
    reads: list[Read]
    rounds_taken_until: datetime
    tasks: list[asyncio.Task[None]] = field(default_factory=list)


class WatchedWorkflows:
    """Keeps each workflow's reads with the watchers of their accounts, and sees that each is answered in time."""

    def __init__(
        self, temporal: Client, connections: Connections, tasks: asyncio.TaskGroup, pace: float, last_listed: datetime
    ) -> None:
        self.last_listed = last_listed
        """When this attempt or an earlier one last learnt of the workflows, and so was taking all of their rounds."""
        self._temporal, self._connections, self._tasks, self._pace = temporal, connections, tasks, pace
        self._providers = {provider.name: provider for provider in providers()}
        self._watched: dict[str, _Watched] = {}
        self._lost_runs: set[str] = set()
        self._accounts: dict[tuple[str, str], AccountWatcher] = {}
        self._signal_slots = asyncio.Semaphore(_SIGNALS_AT_ONCE)

    def __len__(self) -> int:
        return len(self._watched)

    @property
    def shortest_interval(self) -> float:
        return min([LONGEST_PACE, *(each.signaller.interval for each in self._watched.values())])

    async def take(self, runs: Sequence[WorkflowExecution]) -> None:
        """Watch for the runs that have begun, and stop for the workflows that have ended. A run may be given again."""
        lost = []
        for run in runs:
            known = self._watched.get(run.id)
            if known and run.start_time < known.run_started:
                continue
            if run.status is not WorkflowExecutionStatus.RUNNING:
                self._end(run.id)
                if run.status is not WorkflowExecutionStatus.COMPLETED and run.run_id not in self._lost_runs:
                    self._lost_runs.add(run.run_id)
                    lost.append(run.id)
            elif known is None or run.start_time > known.run_started:
                if status := await _status_of(run):
                    self._begin(run, status)
                else:
                    self._end(run.id)
        for workflow_id in lost:  # This comes last, because a relative may be among the runs that have just begun.
            self._wake_relatives(workflow_id)
        self.last_listed = datetime.now(UTC)

    def _wake_relatives(self, workflow_id: str) -> None:
        """A cluster's check starts a pool that was terminated again, and a pool's ends it if its cluster was."""
        for other_id, other in self._watched.items():
            if other_id.startswith(f"{workflow_id}/") or workflow_id.startswith(f"{other_id}/"):
                other.signaller.wake()

    def _begin(self, run: WorkflowExecution, status: WatchStatus) -> None:
        watch, earlier = status.watch, self._watched.get(run.id)
        handle = self._temporal.get_workflow_handle(run.id)
        signaller = earlier.signaller if earlier else Signaller(handle, watch.interval, self._tasks, self._signal_slots)
        signaller.interval = watch.interval
        try:
            reads = [account.add(signaller, address, seen) for account, address, seen in self._reads_of(watch)]
        except Exception as error:  # Connecting to one cloud can fail in any way, and the others must still be watched.
            log.warning("cannot repeat the reads of %s, so it checks for itself: %s", run.id, error)
            reads = []
        self._end(run.id, keep=reads)
        # A round that was due in an earlier attempt's last interval may not have been finished.
        taken_until = earlier.rounds_taken_until if earlier else self.last_listed - timedelta(seconds=watch.interval)
        watched = self._watched[run.id] = _Watched(run.start_time, signaller, reads, taken_until)
        if reads:
            jobs = [_read_what_is_due(reads, watch.interval), _take_rounds(watched, watch)]
        else:
            jobs = [_keep_waking(signaller)]
        watched.tasks = [self._tasks.create_task(job) for job in jobs]
        # An interval that is shorter than the pace makes the activity start again, and that attempt accepts it.
        if reads and not status.accepted and watch.interval >= self._pace:
            signaller.accept(watch.scope)

    def _reads_of(self, watch: Watch) -> list[tuple[AccountWatcher, str, str]]:
        """Return each read's account, address and fingerprint. Raise if this worker may not send one of them."""
        provider = self._providers[watch.cloud]
        rereader = self._connections.open(provider.connect).rereader
        fingerprints = watch.fingerprints()
        accounts = {address: rereader.account_of(address) for address in fingerprints}
        if provider.accounts and (allowed := provider.accounts.allowed(self._connections.settings)) is not None:
            provider.accounts.require_each(set(accounts.values()), allowed)
        for account in accounts.values():
            if (watch.cloud, account) not in self._accounts:
                self._accounts[watch.cloud, account] = AccountWatcher(rereader, self._tasks)
        return [(self._accounts[watch.cloud, accounts[each]], each, fingerprints[each]) for each in fingerprints]

    def _end(self, workflow_id: str, keep: Sequence[Read] = ()) -> None:
        if watched := self._watched.pop(workflow_id, None):
            for task in watched.tasks:
                task.cancel()
            for read in set(watched.reads).difference(keep):
                read.account.remove(watched.signaller, read)


async def _status_of(run: WorkflowExecution) -> WatchStatus | None:
    if run.workflow_type == DELETE_CLUSTER:
        return None
    try:
        return await run.memo_value(WATCH_MEMO, None, type_hint=WatchStatus)
    except ValueError:
        return None  # Someone else has started a workflow with a memo of this name.


async def _read_what_is_due(reads: Sequence[Read], interval: float) -> None:
    """Send each read that nothing has answered for an interval. This holds the interval whatever a listing does."""
    while True:
        await asyncio.sleep(min(read.answered_at for read in reads) + interval - time.monotonic())
        recently = time.monotonic() - interval * (1 - _READ_TOGETHER)
        due = [read for read in reads if read.answered_at <= recently]
        await asyncio.gather(*(read.account.read_directly(read, recently) for read in due))


async def _take_rounds(watched: _Watched, watch: Watch) -> None:
    """Send all of a workflow's reads in each round that it does not take itself, and wake it if an answer differs."""
    while due := next_round_of_watcher(watch, watched.signaller.handle.id, watched.rounds_taken_until):
        await asyncio.sleep((due - datetime.now(UTC)).total_seconds())
        began = datetime.now(UTC)
        answers = await asyncio.gather(*(read.account.fingerprint_of(read.address) for read in watched.reads))
        if dict(zip((read.address for read in watched.reads), answers, strict=True)) != watch.fingerprints():
            watched.signaller.wake()
        # A late round makes up for all that were missed. The margin is for a sleep that ends a moment early.
        watched.rounds_taken_until = began + timedelta(seconds=watch.interval * _READ_TOGETHER)


async def _keep_waking(signaller: Signaller) -> None:
    """Hold the interval of a workflow whose reads this worker cannot send, and that may be relying on the watcher."""
    while True:
        signaller.wake()
        await asyncio.sleep(signaller.interval)
