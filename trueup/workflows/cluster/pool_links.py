"""The cluster's side of its pools. Commands go out by signal, and each pool's workflow signals its reports back."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from temporalio import workflow
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError

from trueup.model import machine
from trueup.model.errors import Refused
from trueup.model.machine import PoolCommand, PoolLink, PoolReport, PoolState, pool_workflow_id
from trueup.model.pool import PoolSpec
from trueup.model.state import FORMAT, ClusterState
from trueup.model.version import newest
from trueup.workflows import activity_calls, patches
from trueup.workflows.cluster.request_queue import RequestQueue
from trueup.workflows.cluster.transitions import Transitions
from trueup.workflows.limits import POOL_LIMITS, history_is_full


@dataclass
class PoolLinks:
    """The latest command to each of a cluster's pools, and the latest report from it."""

    state: ClusterState
    requests: RequestQueue
    transitions: Transitions

    def link_to(self, spec: PoolSpec) -> PoolLink:
        """Return the link to a pool, which is added if the pool is new."""
        pools = self.state.pools
        if spec.name not in pools:
            command = PoolCommand(
                serial=0,
                owner=self.state.managed.owner,
                cluster_first_run_id=workflow.info().first_execution_run_id,
                spec=spec,
                may_found=not any(link.command.spec.control_plane for link in pools.values()),
            )
            pools[spec.name] = PoolLink(command=command)
        return pools[spec.name]

    def command(self, link: PoolLink, **changes: Any) -> None:
        """Give a pool a new command, for `send_commands` to send. Even with no change, it makes a pass and reports."""
        self.state.pool_command_serial += 1
        stamp = {"serial": self.state.pool_command_serial, "issued_at": workflow.now()}
        link.command = link.command.model_copy(update=stamp | changes)

    async def synchronise(self) -> bool:
        """Pass on any pause, resume, forget or replace. Return False while a pause or a forget waits for a pool."""
        state, is_forgetting = self.state, bool(self.requests.pending("forget"))
        for queued in [each for each in state.queued_requests if each.verb == "replace"]:
            self._replace_machine(queued.request_id, queued.machine)
        for link in list(state.pools.values()):
            if is_forgetting and link.command.goal != "forget":
                self.command(link, goal="forget")
            elif link.command.paused != (state.pause is not None):
                self.command(link, paused=state.pause is not None)
        await self.send_commands()
        if self.requests.pending("forget"):
            return not state.pools
        all_are_paused = all(link.command.paused and link.current_report for link in state.pools.values())
        return all_are_paused or not self.requests.pending("pause")

    def _pass_on_authorities(self, link: PoolLink) -> None:
        """Give a pool the authorities as they are stored now, since the key that it had them under may be retired."""
        owner, current = link.command.owner, self.state.managed.owner.kubernetes
        if owner.kubernetes and current and owner.kubernetes.authorities != current.authorities:
            self.command(link, owner=owner.model_copy(update={"kubernetes": current}))

    async def send_commands(self) -> None:
        for link in list(self.state.pools.values()):
            self._pass_on_authorities(link)
            if link.sent_serial != link.command.serial:
                link.sent_serial, digest = link.command.serial, link.report.digest() if link.report else ""
                await _signal_or_start(link.command.model_copy(update={"last_report_digest": digest}))

    def resend_commands(self) -> None:
        """Have each command sent again. A pool ignores the repeat, but one that was terminated is started by it."""
        for link in self.state.pools.values():
            link.sent_serial = 0

    def reconcile(self, request_ids: list[str]) -> None:
        """Have the pools make a pass now. The requests wait for that, but not for a roll, which can take hours."""
        self.resend_commands()
        for link in self.state.pools.values() if request_ids else ():
            if link.report and not link.report.is_rolling:
                link.request_ids += request_ids
            self.command(link, reconcile_request_id=request_ids[-1])
        self._end_unless_awaited(request_ids)

    def receive_report(self, report: PoolReport) -> None:
        state, link = self.state, self.state.pools.get(report.pool)
        if link is None or report.uid != state.managed.owner.uid:
            return
        known = {(c.reason, c.resource) for c in link.report.conditions} if link.report else set()
        for event in report.events:
            self.requests.add_event(event.reason, event.message, event.details)
        for condition in (c for c in report.conditions if (c.reason, c.resource) not in known):
            self.requests.add_event(condition.reason, condition.message)
        had_founded, link.report, report.events = link.has_just_founded, report, []
        if (access := state.managed.owner.kubernetes) and link.command.spec.runs_etcd:
            self.transitions.update_access(newest_version=newest(access.newest_version, report.newest_version))
        if not report.has_steps_in_flight:
            self.transitions.clear_unanswered_writes(pool_workflow_id(link.command))
        # A pool that answers a command which this run never gave shows that the run was reset. Given a new command,
        # the pool compares revisions, and holds still if the cluster's state is older than its own.
        if report.serial > link.command.serial and workflow.patched(patches.REORDER_AFTER_RESET):
            self.command(link)
            self.requests.has_new_request = True
        if link.is_idle:
            self._finish_command(link, report)
        is_awaited = link.saga_waits_for and link.current_report and (link.is_idle or report.failure)
        is_news = (
            is_awaited
            or (link.has_just_founded and not had_founded)
            or self.requests.pending("pause")
            or report.pool not in state.pools
        )
        # Reports lengthen the history while the cluster sleeps, and it can continue as new only when it is awake.
        self.requests.has_new_request |= bool(is_news or history_is_full(state.limits))

    def _replace_machine(self, request_id: str, name: str) -> None:
        try:
            link = self.state.pool_of(name)
        except Refused as error:
            self.requests.end(request_id, "failed", str(error), error.reason)
            return
        present = [each.name for each in link.report.machines] if link.report else []
        requested = [other for other in present if other in (*link.command.machines_to_replace, name)]
        self.command(link, machines_to_replace=requested, replace_request_id=request_id)
        link.request_ids.append(request_id)
        self._end_unless_awaited([request_id])

    def _finish_command(self, link: PoolLink, report: PoolReport) -> None:
        if link.request_ids and not report.complete and activity_calls.waits_for_its_turn(report.blocker):
            return
        request_ids, link.request_ids = link.request_ids, []
        if (report.failure or not report.complete) and not link.command.paused:
            self.requests.end_all(request_ids, "failed", report.blocker.message, report.blocker.reason)
        self._end_unless_awaited(request_ids)
        if link.command.goal != "run" and report.complete:
            del self.state.pools[report.pool]

    def _end_unless_awaited(self, request_ids: list[str]) -> None:
        """Take requests off the cluster's queue. Each has succeeded, unless it still waits for a pool's report."""
        self.requests.dequeue(request_ids)
        awaited = {request_id for link in self.state.pools.values() for request_id in link.request_ids}
        self.requests.end_all([request_id for request_id in request_ids if request_id not in awaited], "succeeded")


async def _signal_or_start(command: PoolCommand) -> None:
    """Signal the pool's workflow, or start it with the command if it is not running."""
    workflow_id = pool_workflow_id(command)
    while True:
        with suppress(FailureError):
            await workflow.get_external_workflow_handle(workflow_id).signal(machine.COMMAND_SIGNAL, command)
            return
        with suppress(WorkflowAlreadyStartedError):
            await workflow.start_child_workflow(
                machine.MACHINE_POOL,
                PoolState(format=FORMAT, uid=command.owner.uid, command=command, limits=POOL_LIMITS),
                id=workflow_id,
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,  # It outlives each run of the cluster.
            )
            return
