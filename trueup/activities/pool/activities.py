"""The activities that a pool's workflow calls, besides the resource steps that it shares with the cluster."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice

from temporalio import activity

from trueup.activities.failures import application_error, as_application_errors, explain
from trueup.activities.heartbeat import heartbeating
from trueup.activities.pool.snapshot import is_steady, kubernetes, kubernetes_fingerprint, read_nodes, take_snapshot
from trueup.clouds import readings
from trueup.clouds.connections import Connections
from trueup.clouds.fair_share import Deferred
from trueup.clouds.protocol import IDLE
from trueup.clouds.registry import manifest_kind
from trueup.model import machine
from trueup.model.contracts import DELETE_CLUSTER, cluster_workflow_id
from trueup.model.errors import CloudError
from trueup.model.kubernetes import KubernetesAccess
from trueup.model.machine import DrainResult, NodeInput, PlanPoolInput, PoolCommand, PoolPlan
from trueup.model.machine_snapshot import MachineSnapshot
from trueup.model.plan import Action
from trueup.model.resource import ClusterIdentity
from trueup.model.revision import newest_revision
from trueup.model.state import ManagedState
from trueup.model.watch import READ_NODES, Watch
from trueup.plan.draft import PlanDraft
from trueup.plan.pool.planner import plan_pool, start_pass
from trueup.plan.stale_state import everything_vanished
from trueup.temporal.cluster_client import ClusterClient, describe_workflow
from trueup.temporal.queries import is_closed

_OLDEST_TO_READ = 3
"""A change that leaves no trace on a pool's machines puts its revision on the oldest network resource that stays."""


@dataclass
class PoolActivities:
    """Plans a pool's passes, and drains and deletes its Nodes."""

    clouds: Connections

    @activity.defn(name=machine.PLAN_POOL)
    async def plan(self, state: PlanPoolInput) -> PoolPlan:
        """Read the cloud and Kubernetes, and return the plan of one pass. This writes nothing."""
        async with heartbeating():
            with as_application_errors():
                IDLE.set(state.idle)
                return await self._plan(state)

    async def _plan(self, state: PlanPoolInput) -> PoolPlan:
        command, kinds = state.command, manifest_kind(state.command.owner.kind).machines
        assert kinds
        if (cluster_type := await _cluster_workflow_type(command)) is None:
            return PoolPlan(inventory=state.inventory, orphaned=True)
        # Planning changes the inventory in place, and JSON is a far cheaper way back than a deep copy.
        saved, now = state.model_dump_json(), datetime.now(UTC)
        draft = start_pass(state, MachineSnapshot({}), kinds, now)
        was_steady = state.idle and is_steady(draft)
        with readings.recording(enabled=was_steady) as fingerprints:
            await take_snapshot(self.clouds, draft, idle=state.idle)
        # After a reset the cluster may not know of this pool, which must not rebuild what the delete removes.
        plan = plan_pool(draft, observe_only=command.goal == "run" and cluster_type == DELETE_CLUSTER)
        if was_steady and is_steady(draft) and _is_at_rest(plan):
            cloud, nodes = manifest_kind(command.owner.kind).provider.name, kubernetes_fingerprint(draft.snapshot)
            plan.watch = Watch.of(cloud, command.spec.interval, fingerprints, nodes)
        disrupts = plan.drains or any(step.action in (Action.CREATE, Action.DELETE) for step in plan.steps)
        if not disrupts or command.goal == "delete":
            return plan

        # A reset or a restored backup can leave a pool with an old command, so check it before acting on it.
        managed = await _managed_state(command.owner)
        is_unwanted = managed is not None and command.goal == "run" and command.spec.name not in managed.pool_names
        if managed is None or (is_unwanted and managed.saga is None):
            return PoolPlan(inventory=state.inventory, orphaned=True)
        outdated_by = None if is_unwanted else await self._newer_revision(command.owner, managed)
        if not is_unwanted and outdated_by is None:
            return plan
        # If the apply that added this pool was superseded, the newer one will remove it, and needs its inventory.
        draft = start_pass(PlanPoolInput.model_validate_json(saved), draft.snapshot, kinds, now)
        draft.inventory.outdated_by = outdated_by
        return plan_pool(draft, observe_only=True)

    async def _newer_revision(self, owner: ClusterIdentity, managed: ManagedState) -> str | None:
        """Return the revision that an apply must pass, if the network shows that the pool's command is outdated."""
        kinds = manifest_kind(owner.kind).kinds
        created = (r for r in managed.inventory.values() if r.owned and r.confirmed and not r.retired)
        oldest = {r.key: r for r in islice((r for r in created if kinds[r.kind].taggable), _OLDEST_TO_READ)}
        observed = await self.clouds.cloud(owner).observe(owner, list(oldest.values()))
        newest = newest_revision(owner, observed.values())
        if len(oldest) == _OLDEST_TO_READ and everything_vanished(PlanDraft(owner, kinds, oldest, observed)):
            return owner.revision
        if newest <= owner.revision:
            return None
        # A change tags the network before it commands the pool, and one may have begun since the state was read.
        states = (managed, await _managed_state(owner) or managed)
        return None if any(each.saga and newest <= each.owner.revision for each in states) else newest

    @activity.defn(name=READ_NODES)
    async def read_nodes(self, command: PoolCommand) -> str:
        """Return the fingerprint of what a pass would read from Kubernetes, which the watcher does not read."""
        async with heartbeating():
            with as_application_errors():
                return kubernetes_fingerprint(await read_nodes(self.clouds.settings, command))

    @activity.defn(name=machine.DRAIN_NODE)
    async def drain_node(self, node: NodeInput) -> DrainResult:
        """Evict what can be evicted now. Past its deadline, a drain is done even if Kubernetes does not answer."""
        async with heartbeating() as heartbeat:
            try:
                async with kubernetes(self.clouds.settings, node.access) as api:
                    return await api.drain(node.node_name, node.since, node.deadline, heartbeat.confirm)
            except Deferred as error:  # Kubernetes has not been asked yet, so the drain is neither blocked nor done.
                raise application_error(error, explain(error)) from None
            except CloudError as error:
                overdue = node.deadline is not None and datetime.now(UTC) > node.deadline
                return DrainResult(state="done" if overdue else "blocked", message=str(error))

    @activity.defn(name=machine.DELETE_NODE)
    async def delete_node(self, node: NodeInput) -> None:
        async with heartbeating() as heartbeat:
            with as_application_errors():
                async with kubernetes(self.clouds.settings, node.access) as api:
                    if isinstance(node.access, KubernetesAccess):
                        await api.delete_mirror_pods(node.node_name, heartbeat.confirm)
                    await api.delete_node(node.node_name, heartbeat.confirm)


def _is_at_rest(plan: PoolPlan) -> bool:
    """Return whether the plan has no work, no news and nothing that it waits for."""
    return plan == PoolPlan(inventory=plan.inventory, complete=plan.complete)


async def _managed_state(owner: ClusterIdentity) -> ManagedState | None:
    return await ClusterClient(activity.client(), activity.info().task_queue).managed(owner.name)


async def _cluster_workflow_type(command: PoolCommand) -> str | None:
    """Return None if the cluster's workflow has ended. One that is terminated cannot tell its pools to stop."""
    cluster = await describe_workflow(activity.client(), cluster_workflow_id(command.owner.name))
    if cluster is None or is_closed(cluster):
        return None
    return cluster.workflow_type if cluster.raw_info.first_run_id in ("", command.cluster_first_run_id) else None
