"""When a node may be launched into a cluster whose Kubernetes trueup runs."""

from tests.plan.pool.bench import OWNER, Bench, document, name, specs_in
from tests.plan.pool.etcd_bench import ACCESS
from tests.rig.pools import pool
from trueup.model.machine_snapshot import Node
from trueup.model.version import Version


class NodeBench(Bench):
    def __init__(self, **fields):
        super().__init__(**fields)
        self.command.owner = OWNER.model_copy(update={"kubernetes": ACCESS})

    def spec(self):
        pools = pool(1, "control", role="control-plane"), pool(**self.fields)
        specs = specs_in(document(*pools, kubernetes={"version": "1.33.4"}))
        return next(spec for spec in specs if spec.name == "nodes").resolved(lambda key, output: "resolved")

    def _perform(self, step):
        return step.key.startswith("bootstrapToken/") or super()._perform(step)

    def run_api_server(self, version):
        self.nodes["control"] = Node(True, name="control", is_control_plane=True, version=Version.parse(version))


def test_a_node_that_takes_over_data_disks_waits_until_no_api_server_is_older_than_it():
    bench = NodeBench(replicas=1, dataDisks=[{"name": "data", "sizeGB": 8}])
    bench.settle()
    disks = set(bench.data_disks)
    bench.run_api_server("1.32.7")
    bench.remove(bench.machines[name(1)])

    conditions = bench.settle()

    assert (list(conditions), bench.numbers) == (["LaunchDeferred"], [])
    assert "a kubelet must not be newer" in conditions["LaunchDeferred"]
    bench.run_api_server("1.33.4")
    assert (bench.settle(), bench.numbers, set(bench.data_disks)) == ({}, [2], disks)
