"""Follows the events of clusters as they come.

Temporal Cloud bills each query. An event always lengthens its workflow's history, so a follower only describes the
workflow, and queries it when the history has grown.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from temporalio.client import WorkflowExecutionDescription, WorkflowHistoryEventFilterType
from temporalio.service import RPCError

from trueup.model.contracts import cluster_workflow_id
from trueup.model.errors import Unanswered, UnknownCluster, UnreadableRun
from trueup.model.events import ClusterEvent, by_time
from trueup.temporal.cluster_client import ClusterClient, describe_workflow
from trueup.temporal.diagnosis import is_transient
from trueup.temporal.fan_out import CONCURRENCY
from trueup.temporal.queries import is_closed

_SECONDS_BETWEEN_POLLS, _CLUSTERS_A_SECOND = 0.5, 20

log = logging.getLogger("trueup.client")


@dataclass
class _Position:
    """How far a follower has read one cluster."""

    name: str
    run: WorkflowExecutionDescription | None = None
    """The run that was queried last, as it was just before the query."""
    last: ClusterEvent | None = None

    @property
    def has_ended(self) -> bool:
        return self.run is not None and is_closed(self.run)

    def advance(self, run: WorkflowExecutionDescription, kept: list[ClusterEvent]) -> list[ClusterEvent]:
        """Return the events that are new. The time counts too, since a reset uses sequence numbers again."""
        last = self.last
        new = [event for event in kept if last is None or event.sequence > last.sequence or event.time > last.time]
        for event in new:
            if self.run:
                event.missed = max(0, event.sequence - (self.last.sequence if self.last else 0) - 1)
            self.last = event
        self.run = run
        return new


class EventFollower:
    """Polls clusters for one caller, and yields each of their events once."""

    def __init__(self, cluster_client: ClusterClient, start: datetime) -> None:
        self._clusters, self._temporal, self._start = cluster_client, cluster_client.temporal, start
        self._slots = asyncio.Semaphore(CONCURRENCY)
        self._warnings: dict[str, str] = {}

    async def follow_one(self, name: str) -> AsyncIterator[ClusterEvent]:
        """Yield a cluster's events until it has ended. A later cluster of the same name is another cluster."""
        if not await describe_workflow(self._temporal, cluster_workflow_id(name)):
            raise UnknownCluster(name)
        position = _Position(name)
        while True:
            for event in self._merged([await self._poll(position)]):
                yield event
            if position.has_ended:
                return
            await asyncio.sleep(_SECONDS_BETWEEN_POLLS)

    async def follow_many(self, select: Callable[[], Awaitable[list[str]]]) -> AsyncIterator[ClusterEvent]:
        """Yield the events of whichever clusters `select` names at each moment, for as long as the caller reads."""
        positions: dict[str, _Position] = {}
        names, behind = await select(), set[str]()
        while True:
            # A cluster that has left the selection is read once more, since its last events come as it leaves.
            due = [positions.setdefault(name, _Position(name)) for name in sorted({*names, *behind})]
            for event in self._merged(await asyncio.gather(*(self._poll(each, to_next=True) for each in due))):
                yield event
            behind = {*names, *(each.name for each in due if each.name in self._warnings)}
            await asyncio.sleep(max(2 * _SECONDS_BETWEEN_POLLS, len(due) / _CLUSTERS_A_SECOND))
            with self._outlasting_outages(""):
                names = await select()

    def _merged(self, lists: Iterable[list[ClusterEvent]]) -> list[ClusterEvent]:
        return by_time([event for events in lists for event in events], self._start)

    async def _poll(self, position: _Position, *, to_next: bool = False) -> list[ClusterEvent]:
        """Return a cluster's new events. With `to_next`, go on to a later cluster of its name once it has ended."""
        async with self._slots:
            with self._outlasting_outages(position.name):
                run, seen = await describe_workflow(self._temporal, cluster_workflow_id(position.name)), position.run
                if run is None:
                    if to_next:
                        return []
                    raise UnknownCluster(position.name)
                if seen and seen.raw_info.first_run_id != run.raw_info.first_run_id:
                    if not position.has_ended:
                        run = await self._last_run(seen)
                    elif to_next:
                        position.run = position.last = None
                if seen and (seen.run_id, seen.history_length) == (run.run_id, run.history_length):
                    return []
                answer = await self._clusters.query_chain(position.name, run, "events")
                if answer or is_closed(run):
                    kept = answer.value if answer else []
                    return position.advance(run, [ClusterEvent(cluster=position.name, **event) for event in kept])
        return []

    async def _last_run(self, run: WorkflowExecutionDescription) -> WorkflowExecutionDescription:
        """Return the run with which a chain of runs has ended."""
        run_id, closing = run.run_id, WorkflowHistoryEventFilterType.CLOSE_EVENT
        while run_id:
            handle = self._temporal.get_workflow_handle(run.id, run_id=run_id)
            [event] = [event async for event in handle.fetch_history_events(event_filter_type=closing)]
            run_id = event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id
        return await handle.describe()

    @contextmanager
    def _outlasting_outages(self, name: str) -> Iterator[None]:
        """Log a lost worker or an outage of Temporal once, and let the next poll try again."""
        try:
            yield
        except (Unanswered, RPCError) as error:
            if isinstance(error, UnreadableRun) or (isinstance(error, RPCError) and not is_transient(error)):
                raise
            cause = "Temporal does not answer" if isinstance(error, RPCError) else str(error)
            if cause not in self._warnings.values():
                log.warning(f"still waiting for events: {cause}")
            self._warnings[name] = cause
        else:
            self._warnings.pop(name, None)
