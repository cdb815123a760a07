"""The workflow types. The first three follow each other under `cluster/<name>` by continue-as-new."""

from collections.abc import Sequence
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue

from trueup.model import contracts
from trueup.model.base import Json
from trueup.model.errors import Refused
from trueup.model.plan import Preview
from trueup.model.request import Request
from trueup.workflows import activity_calls, request_wording
from trueup.workflows.access import ExportAuthorities, IssueKubeconfig
from trueup.workflows.cluster.handlers import ClusterWorkflow, single_input
from trueup.workflows.cluster.request_checks import refuse_unused_fields
from trueup.workflows.discovery import DiscoverClusters
from trueup.workflows.doctor import CheckWorker
from trueup.workflows.pool.workflow import MachinePool
from trueup.workflows.rollout.turn import RolloutTurn
from trueup.workflows.rollout.workflow import RolloutClusters
from trueup.workflows.watcher import WatchForDrift
from trueup.workflows.webhook import DeliverEvents


@workflow.defn(name=contracts.CREATE_CLUSTER)
class CreateCluster(ClusterWorkflow):
    """The type of a cluster's workflow until its first manifest is in place. See `create_saga.py`."""

    VERB = "apply"

    @workflow.run
    async def run(self, *values: Any) -> Json:
        return await self.serve()


@workflow.defn(name=contracts.RECONCILE_CLUSTER)
class ReconcileCluster(ClusterWorkflow):
    """The type of a cluster's workflow while it repairs drift and applies changes. See `reconcile_loop.py`."""

    VERB = "reconcile"

    @workflow.run
    async def run(self, *values: Any) -> Json:
        return await self.serve()


@workflow.defn(name=contracts.DELETE_CLUSTER)
class DeleteCluster(ClusterWorkflow):
    """The type of a cluster's workflow once a delete has been accepted. See `delete_saga.py`."""

    VERB = "delete"

    @workflow.run
    async def run(self, *values: Any) -> Json:
        return await self.serve()


@workflow.defn(name=contracts.PLAN_CLUSTER)
class PlanCluster:
    """A workflow that previews an apply or a delete, and writes nothing."""

    def __init__(self) -> None:
        self._ignored: list[str] = []

    @workflow.signal(dynamic=True)
    def ignore(self, name: str, values: Sequence[RawValue]) -> None:
        self._ignored = [*self._ignored[-9:], f"the signal {name[:100]} was ignored, because a plan takes no signals"]

    @workflow.run
    async def run(self, *values: Any) -> Json:
        value, is_for_client = single_input(values), workflow.info().workflow_id.startswith(contracts.PLAN_PREFIX)
        try:
            request = Request.read(value)
        except Refused:
            request = Request()  # The activity refuses it, as it does in the histories of release 0.1.0.
        try:
            refuse_unused_fields("plan", request)
        except Refused as error:
            raise request_wording.failure(str(error), "Refused", error.reason) from None
        while True:
            call = activity_calls.start(contracts.PREVIEW_PLAN, value, Preview, "plan")
            outcome = await activity_calls.result_or_failure(call)
            if isinstance(outcome, Preview) or not activity_calls.waits_for_its_turn(outcome.condition):
                break
            workflow.set_current_details(outcome.condition.message)
            await workflow.sleep(outcome.retry_after, summary=f"wait for {outcome.reason}")
        preview = await activity_calls.result_or_fail_workflow(call, keep_flags=is_for_client)
        preview.warnings += self._ignored
        return preview.to_json() if is_for_client else request_wording.to_json(preview)


WORKFLOWS = [
    CreateCluster,
    ReconcileCluster,
    DeleteCluster,
    MachinePool,
    WatchForDrift,
    DeliverEvents,
    PlanCluster,
    RolloutClusters,
    RolloutTurn,
    CheckWorker,
    DiscoverClusters,
    IssueKubeconfig,
    ExportAuthorities,
]
