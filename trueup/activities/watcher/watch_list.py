"""The workflows that one attempt of the watcher watches for."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus

from trueup.activities.watcher.account import AccountWatcher, Read
from trueup.activities.watcher.backlog import Backlog
from trueup.activities.watcher.checkpoint import Checkpoint
from trueup.activities.watcher.signaller import Signaller
from trueup.activities.watcher.watched_workflow import WatchedWorkflow
from trueup.clouds.connections import Connections
from trueup.clouds.registry import providers
from trueup.model.contracts import DELETE_CLUSTER
from trueup.model.watch import LONGEST_PACE, WATCH_MEMO, Watch, WatchStatus

_SIGNALS_AT_ONCE = 16

log = logging.getLogger("trueup.watcher")


class WatchList:
    """Keeps each workflow's reads with the watchers of their accounts, as the workflows' runs begin and end."""

    def __init__(
        self, temporal: Client, connections: Connections, tasks: asyncio.TaskGroup, pace: float, backlog: Backlog
    ) -> None:
        earlier = Checkpoint.of_earlier_attempt()
        self.ids_to_find = set(earlier.workflow_ids())
        """The workflows that an earlier attempt watched for, and that this one has neither listed nor described."""
        self._listed_at, self._backlog = datetime.fromisoformat(earlier.listed_at), backlog
        self._temporal, self._connections, self._tasks, self._pace = temporal, connections, tasks, pace
        self._providers = {provider.name: provider for provider in providers()}
        self._watched: dict[str, WatchedWorkflow] = {}
        self._lost_runs: set[str] = set()
        self._accounts: dict[tuple[str, str], AccountWatcher] = {}
        self._signal_slots = asyncio.Semaphore(_SIGNALS_AT_ONCE)

    def __len__(self) -> int:
        return len(self._watched)

    def checkpoint(self) -> Checkpoint:
        return Checkpoint.of(self._listed_at, self.ids_to_find.union(self._watched))

    @property
    def shortest_interval(self) -> float:
        return min([LONGEST_PACE, *(each.signaller.interval for each in self._watched.values())])

    async def take_listed(self, runs: Sequence[WorkflowExecution]) -> None:
        """Take the runs of a listing. An attempt's first listing has all that are running."""
        await self._take(runs)
        self._listed_at = datetime.now(UTC)
        self.ids_to_find.clear()

    async def take_described(self, runs: Mapping[str, WorkflowExecution | None]) -> None:
        """Take the newest run of each of these workflows, or None for one that is not to be watched for."""
        await self._take([run for run in runs.values() if run])
        self.ids_to_find -= runs.keys()

    async def _take(self, runs: Sequence[WorkflowExecution]) -> None:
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
        taken_until = earlier.rounds_taken_until if earlier else self._listed_at - timedelta(seconds=watch.interval)
        self._watched[run.id] = WatchedWorkflow(run.start_time, signaller, reads, taken_until)
        self._watched[run.id].start(watch, self._tasks)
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
                self._accounts[watch.cloud, account] = AccountWatcher(rereader, self._tasks, self._backlog)
        return [(self._accounts[watch.cloud, accounts[each]], each, fingerprints[each]) for each in fingerprints]

    def _end(self, workflow_id: str, keep: Sequence[Read] = ()) -> None:
        if watched := self._watched.pop(workflow_id, None):
            watched.stop(keep)


async def _status_of(run: WorkflowExecution) -> WatchStatus | None:
    if run.workflow_type == DELETE_CLUSTER:
        return None
    try:
        return await run.memo_value(WATCH_MEMO, None, type_hint=WatchStatus)
    except ValueError:
        return None  # Someone else has started a workflow with a memo of this name.
