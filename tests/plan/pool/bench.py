"""The pool's planner with no I/O, on a clock of the test's own. Steps are applied to a dictionary."""

from datetime import UTC, datetime, timedelta

from tests.rig.pools import pool
from trueup.clouds.azure.manifest.machine_pools import MACHINES
from trueup.clouds.loader import parse
from trueup.clouds.registry import manifest_kind
from trueup.model.fields import tag
from trueup.model.machine import MachineStage, PlanPoolInput, PoolCommand, PoolInventory, undo_id
from trueup.model.machine_snapshot import MachineHealth, MachineSnapshot, Node
from trueup.model.resource import CLUSTER_TAG, UID_TAG, ClusterIdentity, Observed, OwnerTags
from trueup.model.status import Condition
from trueup.plan.pool import planner

NOW = datetime(2026, 1, 5, tzinfo=UTC)
SCOPE = {"subscriptionId": "00000000-0000-0000-0000-000000000000", "location": "westeurope"}
OWNER = ClusterIdentity(name="c", uid="uid", kind="AzureCluster", scope=SCOPE | {"resourceGroup": "c"})


def document(*pools, name="c", **spec):
    spec = SCOPE | {"machinePools": list(pools)} | spec
    return {"apiVersion": "trueup/v1", "kind": "AzureCluster", "metadata": {"name": name}, "spec": spec}


def specs_in(manifest):
    cluster = parse(manifest)
    return MACHINES.pools(cluster, manifest_kind(cluster.kind).graph(cluster, set()))


def spec_of(**fields):
    return specs_in(document(pool(**fields), kubeconfig={"file": "kubeconfig"}))[0]


def _os_disk(key):
    """Return the key of the disk that the cloud creates untagged with this machine, and deletes with it."""
    return key.replace(MACHINES.kind, "disk") + "-osdisk"


class Bench:
    """A pool, with dictionaries that stand for its cloud and for Kubernetes."""

    def __init__(self, **fields):
        self.fields, self.now = {}, NOW
        self.lose_state()
        self.command = PoolCommand(serial=0, owner=OWNER, cluster_first_run_id="", spec=spec_of(), may_found=True)
        self.cloud = {}  # by key
        self.nodes = {}  # by name
        self.reasons = {}  # the cloud's, by name
        self.new_nodes_ready, self.kubernetes_answers, self.refusal = True, True, None
        self.why = "no"  # the message of a refusal
        self.apply(**fields)

    def lose_state(self):
        self.inventory, self.records, self.in_flight = PoolInventory(), {}, {}

    def spec(self):
        return spec_of(**self.fields)

    def apply(self, **fields):
        self.fields |= fields
        self.command.serial += 1
        self.command.spec, self.command.apply_id = self.spec(), str(self.command.serial)
        self.command.is_rollback = False

    def roll_back(self, **fields):
        undone = undo_id(self.command.apply_id)
        self.apply(**fields)
        self.command.apply_id, self.command.is_rollback = undone, True

    def wait(self, **span):
        self.now += timedelta(**span)

    def undergo(self, event, chance):
        """Lets some time pass, and then plays an event of the cloud or of Kubernetes. The caller plays any other."""
        victim = chance.choice(sorted(self.machines)) if self.machines else None
        self.wait(minutes=chance.randrange(12), days=11 * (event == "expire"))
        self.refusal = chance.choice(["SkuNotAvailable", "QuotaExceeded"]) if event == "refuse" else None
        if event == "reason":
            self.reasons[victim] = ["MaintenanceScheduled"]
        elif event == "sicken" and victim:
            self.nodes[victim].ready = False
        elif event == "vanish" and victim:
            self.remove(self.machines[victim])

    @property
    def machines(self):
        """The keys of those that exist, by name."""
        return {key.rpartition("/")[2]: key for key in self.cloud if key.startswith(MACHINES.kind + "/")}

    @property
    def numbers(self):
        return sorted(int(name.rpartition("-")[2]) for name in self.machines)

    def snapshot(self):
        health = {key: MachineHealth(False, True, self.reasons.get(name, [])) for name, key in self.machines.items()}
        nodes = dict(self.nodes) if self.kubernetes_answers else None
        return MachineSnapshot(dict(self.cloud), health, ["1", "2", "3"], nodes)

    def plan(self):
        plan = planner.plan_pool(planner.start_pass(self.state, self.snapshot(), MACHINES, self.now))
        self.records = plan.applied_to(self.records)
        return plan

    @property
    def state(self):
        return PlanPoolInput(
            command=self.command, inventory=self.inventory, records=self.records, in_flight=self.in_flight
        )

    def run(self, plan, survives=lambda: True):
        """Each piece of work happens only if `survives()`, and a step only after those that it waits for."""
        done = set()
        for step in plan.steps:
            if done.issuperset(step.after) and survives() and self._perform(step):
                done.add(step.id)
        for node in plan.drains:
            self.inventory.machines[node.name].drained = survives()
        for node in plan.dead_nodes:
            if survives():
                del self.nodes[node.node or node.name]

    def remove(self, key):
        removed = self.cloud.get(key)
        for gone in (key, _os_disk(key)):
            self.cloud.pop(gone, None)
        for live in self.cloud.values():
            live.users = [user for user in live.users if not removed or user != removed.id]

    @property
    def data_disks(self):
        return {key: live for key, live in self.cloud.items() if MACHINES.disks.name_of(key)}

    def _attach_disks(self, machine_id, fields):
        """Holds the planner to Azure's rules for attaching a disk."""
        by_id = {live.id: live for live in self.data_disks.values()}
        for attachment in fields.get("dataDisks", []):
            disk = by_id[attachment["disk"]]
            assert (disk.users, disk.fields["zones"]) == ([], fields["zones"])
            disk.users = [machine_id]

    def _perform(self, step):
        handle = MACHINES.locate(OWNER, step.key)
        if step.action == "delete":
            assert step.key not in self.data_disks or not self.cloud[step.key].users
            self.remove(step.key)
            return True
        if handle.kind == MACHINES.kind and step.action == "create":
            if self.refusal:
                self.inventory.machines[handle.name].failure = Condition(reason=self.refusal, message=self.why)
                return False
            self._attach_disks(handle.id, step.fields)
            self.nodes[handle.name] = Node(ready=self.new_nodes_ready)
            disk = self.cloud[_os_disk(step.key)] = Observed(MACHINES.locate(OWNER, _os_disk(step.key)).id, {})
            step.fields["osDisk"] = disk.id
        outputs = {"size": step.fields.get("size"), "zone": step.fields.get("zones", [""])[0], "born": str(self.now)}
        live = self.cloud.setdefault(step.key, Observed(handle.id, {}, guid=step.key, outputs=outputs))
        live.fields = {path: value for path, value in (live.fields | step.fields).items() if value is not None}
        live.owner_tags = OwnerTags(live.fields[tag(CLUSTER_TAG)], live.fields[tag(UID_TAG)])
        return True

    def settle(self):
        """Run passes until one has nothing to do, and return that one's conditions by reason."""
        for _ in range(200):
            self.wait(seconds=0.001)
            plan = self.plan()
            if not (plan.steps or plan.drains or plan.dead_nodes):
                return {condition.reason: condition.message for condition in plan.conditions}
            self.run(plan)
        raise AssertionError("the pool never comes to rest")

    @property
    def serving(self):
        """Machines that exist, whose Node is Ready, and that nobody has begun to drain."""
        leaving = {machine.name for machine in self.inventory.in_stage(MachineStage.DRAINING, MachineStage.DELETING)}
        return {name for name in self.machines.keys() - leaving if name in self.nodes and self.nodes[name].ready}


def settled(**fields):
    bench = Bench(**fields)
    bench.settle()
    return bench


def name(number):
    return f"c-nodes-{number}"
