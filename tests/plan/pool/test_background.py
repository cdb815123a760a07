"""Passes that are planned while the work of earlier ones is still running."""

from dataclasses import replace
from random import Random

import pytest

from tests.plan.pool.bench import Bench, name, settled
from tests.plan.pool.etcd_bench import founded
from tests.rig.pools import OTHER_SIZE
from trueup.model.machine import PoolPlan

THREE_AT_A_TIME = {"budgets": [{"nodes": "3"}]}


def work_by_machine(plan):
    return {
        machine: PoolPlan(
            inventory=plan.inventory,
            steps=[step for step in plan.steps if step.key in keys],
            drains=[node for node in plan.drains if node.name == machine],
            dead_nodes=[node for node in plan.dead_nodes if node.name == machine],
        )
        for machine, keys in plan.background.items()
    }


def roll(bench, is_slow):
    """Plan passes, and finish each machine's work once `is_slow` lets it. Yield after each, until nothing is left."""
    running = {}
    for _ in range(500):
        bench.wait(seconds=0.001)
        bench.in_flight = {machine: [step.key for step in work.steps] for machine, work in running.items()}
        plan, held_keys = bench.plan(), {key for keys in bench.in_flight.values() for key in keys}
        assert held_keys.isdisjoint([*plan.dropped, *(record.key for record in plan.records)])
        assert running.keys().isdisjoint(plan.background)
        assert sum(map(len, plan.background.values())) == len(plan.steps)
        assert not (plan.complete and held_keys)
        running |= work_by_machine(plan)
        if not running:
            return
        for machine in [each for each in running if not is_slow(each, running[each])]:
            bench.run(running.pop(machine))
        yield


def test_a_slow_drain_holds_one_place_in_the_budget_and_the_rest_of_the_pool_is_replaced():
    bench = settled(replicas=9, disruption=THREE_AT_A_TIME)
    bench.apply(vmSize=OTHER_SIZE)

    for _ in roll(bench, lambda machine, work: machine == name(1) and work.drains):
        assert len(bench.machines) <= 12
        assert len(bench.serving) >= 9
        if bench.numbers == [1, *range(10, 19)]:
            break

    assert bench.numbers == [1, *range(10, 19)]


@pytest.mark.parametrize("disks", [[], [{"name": "data", "sizeGB": 8}]], ids=["no disks", "data disks"])
@pytest.mark.parametrize("seed", range(4))
def test_a_roll_keeps_its_budget_and_its_disks_in_whatever_order_its_work_ends(seed, disks):
    bench, chance = settled(replicas=7, disruption=THREE_AT_A_TIME, dataDisks=disks), Random(seed)
    disks_before = set(bench.data_disks)
    bench.apply(vmSize=OTHER_SIZE)

    for _ in roll(bench, lambda machine, work: chance.random() < 0.7):
        assert len(bench.machines) <= (7 if disks else 10)
        assert len(bench.serving) >= (4 if disks else 7)
        assert set(bench.data_disks) == disks_before

    assert (bench.numbers, bench.settle()) == (list(range(8, 15)), {})
    assert len(bench.cloud) == 7 * (3 + len(disks))


def test_the_next_pass_waits_for_a_new_pool_and_for_a_control_plane():
    control_plane = founded()
    control_plane.apply(vmSize=OTHER_SIZE)

    for plan in (Bench(replicas=3).plan(), control_plane.plan()):
        assert plan.steps
        assert not plan.background


def test_a_detached_machine_has_no_work_in_the_background_since_a_launch_may_take_its_place(monkeypatch):
    bench = settled(replicas=2, dataDisks=[{"name": "data", "sizeGB": 8}])
    bench.remove(bench.machines[name(2)])
    bench.apply(replicas=1)
    assert "DiskUnattached" in bench.settle()
    with_spent_token = replace(bench.snapshot(), tokens={name(2)})
    monkeypatch.setattr(bench, "snapshot", lambda: with_spent_token)
    bench.apply(vmSize=OTHER_SIZE)

    plan = bench.plan()

    assert [(step.action, bench.records[step.key].name) for step in plan.steps] == [("delete", name(2))]
    assert list(plan.background) == [name(1)]
