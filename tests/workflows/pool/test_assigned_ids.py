"""A pool on a cloud that assigns ids and creates a machine in two calls, as Outscale does and Azure does not.

No such cloud has pools yet, so this file scripts one. The workflow, the executor, the reads and the planner are real.
"""

from dataclasses import replace
from datetime import UTC, datetime
from uuid import uuid4

from temporalio import activity
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from tests.plan.pool.bench import OWNER, spec_of
from tests.rig.pools import SIZE
from tests.rig.stack import until
from trueup.activities.pool.snapshot import take_snapshot
from trueup.clouds.azure.manifest.machine_pools import MACHINES
from trueup.model import contracts, machine
from trueup.model.contracts import StepInput, StepResult
from trueup.model.limits import PoolRunLimits
from trueup.model.machine import PlanPoolInput, PoolCommand, PoolPlan, PoolState
from trueup.model.machine_snapshot import MachineHealth, MachineSnapshot
from trueup.model.resource import Handle, Observed, Operation, OwnerTags, Resource, Traits
from trueup.model.state import FORMAT
from trueup.model.status import Condition
from trueup.plan.pool.planner import plan_pool, start_pass
from trueup.workflows.pool.workflow import MachinePool

CHECKPOINT = {"clientToken": "t-1"}
OPERATION = Operation(progress={"task": "o-1"}, action="write", revision="")


def locate(owner, key):
    kind, _, name = key.partition("/")
    return Handle(key=key, kind=kind, name=name)


def parts(owner, spec, each):
    nic = Resource(key=f"nic/{each.name}", kind="nic", name=each.name)
    return [nic, Resource(key=f"vm/{each.name}", kind="vm", name=each.name, fields={"nic": nic.ref()})]


KINDS = replace(
    MACHINES,
    kind="vm",
    traits=dict.fromkeys(("nic", "vm"), Traits(cloud_assigns_id=True)),
    locate=locate,
    parts=parts,
    shared=lambda owner, spec, zones: [],
)


class ScriptedCloud:
    """It lists only what is tagged, reads only by id, and blocks a machine's create once before it is tagged."""

    def __init__(self):
        self.resources, self.keys, self.machine_steps = {}, {}, []
        self.machines = self

    def cloud(self, owner):
        return self

    async def zones(self, owner, spec):
        return []

    async def listing(self, owner):
        return {self.keys[live.id]: live for live in self.resources.values() if live.owner_tags.uid}

    async def observe(self, owner, handles):
        return {handle.key: self.resources[handle.id] for handle in handles if handle.id in self.resources}

    async def health(self, owner, spec, machines, *, one_by_one):
        return dict.fromkeys(machines, MachineHealth(off=False, healthy=True))

    @activity.defn(name=machine.PLAN_POOL)
    async def plan(self, state: PlanPoolInput) -> PoolPlan:
        draft = start_pass(state, MachineSnapshot({}), KINDS, datetime.now(UTC))
        await take_snapshot(self, draft, idle=False)
        return plan_pool(draft)

    @activity.defn(name=contracts.CREATE_RESOURCE)
    async def create(self, step: StepInput) -> StepResult:
        record = step.record
        resource_id = record.id or f"{record.kind}-{len(self.resources) + 1}"
        self.keys[resource_id] = record.key
        new = Observed(resource_id, {}, guid=resource_id, health="busy", outputs={"size": SIZE})
        live = self.resources.setdefault(resource_id, new)
        known = {"id": resource_id, "guid": resource_id, "confirmed": True}
        if record.kind == "vm":
            self.machine_steps.append((activity.info().workflow_run_id, record))
            if record.checkpoint is None:
                condition = Condition(reason="Busy", resource=resource_id, message="it cannot be tagged yet")
                return StepResult(
                    state="blocked", checkpoint=CHECKPOINT, operation=OPERATION, condition=condition, **known
                )
        live.fields, live.owner_tags, live.health = step.fields, OwnerTags(step.owner.name, step.owner.uid), "ready"
        return StepResult(state="done", **known)


async def test_the_checkpoint_id_and_operation_of_a_create_reach_the_next_pass_and_the_next_run(stack):
    cloud, owner = ScriptedCloud(), OWNER.model_copy(update={"name": f"c{uuid4().hex[:8]}"})
    command = PoolCommand(serial=1, owner=owner, cluster_first_run_id="", spec=spec_of(replicas=1))
    command.spec.kubeconfig = None
    state = PoolState(format=FORMAT, uid=owner.uid, command=command, limits=PoolRunLimits(history_events=1))
    # The pool ends if it cannot signal its cluster, so this stands in for one. No worker ever runs it.
    cluster = await stack.temporal.start_workflow(
        "Idle", id=contracts.cluster_workflow_id(owner.name), task_queue=uuid4().hex
    )
    worker = Worker(
        stack.temporal,
        task_queue=owner.name,
        workflows=[MachinePool],
        activities=[cloud.plan, cloud.create],
        workflow_runner=UnsandboxedWorkflowRunner(),
    )

    async def complete_report():
        report = await pool.query("status")
        return report.get("complete") and report

    async with worker:
        pool = await stack.temporal.start_workflow(
            machine.MACHINE_POOL, state, id=machine.pool_workflow_id(command), task_queue=owner.name
        )
        report = await until(complete_report)
        await pool.terminate()
        await cluster.terminate()

    (first_run, first), (second_run, second) = cloud.machine_steps
    assert first_run != second_run
    assert (first.id, first.checkpoint) == ("", None)
    assert (second.id, second.guid, second.confirmed) == ("vm-2", "vm-2", True)
    assert (second.checkpoint, second.operation) == (CHECKPOINT, OPERATION)
    assert list(cloud.resources) == ["nic-1", "vm-2"]
    assert cloud.resources["vm-2"].fields["nic"] == "nic-1"
    assert [(each["state"], each["id"]) for each in report["machines"]] == [("Ready", "vm-2")]
