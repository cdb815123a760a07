"""Which records a pool carries from pass to pass, and what they prove."""

from datetime import timedelta

import pytest

from tests.plan.pool.bench import OWNER, Bench, name, settled
from tests.rig.pools import OTHER_SIZE
from trueup.model.contracts import PAYLOAD_LIMIT
from trueup.model.fields import tag
from trueup.model.machine import MachineStage, PlanPoolInput, PoolInventory
from trueup.model.resource import CLUSTER_TAG, UID_TAG, OwnerTags


def set_uid(live, uid):
    live.owner_tags = OwnerTags(OWNER.name, uid) if uid else OwnerTags()
    live.fields |= {tag(CLUSTER_TAG): live.owner_tags.cluster or None, tag(UID_TAG): uid or None}


def adopting(**fields):
    """Return a pool whose machines an earlier cluster of the same name has left, at the apply that adopts them."""
    bench = settled(**fields)
    for live in bench.cloud.values():
        set_uid(live, "earlier")
    bench.lose_state()
    bench.apply(vmSize=OTHER_SIZE)
    bench.command.adopt = True
    return bench


def test_an_idle_pool_carries_one_record_for_each_machine_and_its_plans_repeat_none():
    bench = settled(replicas=2)
    bench.records = PlanPoolInput.model_validate_json(bench.state.model_dump_json(exclude_defaults=True)).records

    plan = bench.plan()

    assert {key: record.guid for key, record in bench.records.items()} == {key: key for key in bench.machines.values()}
    assert (plan.records, plan.dropped) == ([], [])


def test_the_records_of_a_terminated_machine_are_dropped():
    bench = settled(replicas=2)
    bench.apply(replicas=0)
    bench.settle()

    assert bench.records == {}


def test_a_machine_whose_tags_were_stripped_is_known_by_its_guid_and_a_namesake_is_not():
    bench = settled(replicas=2)
    stripped, namesake = (bench.cloud[key] for key in bench.machines.values())
    set_uid(stripped, "")
    set_uid(namesake, "")
    namesake.guid = "another"

    assert list(bench.settle()) == ["OwnershipLost"]
    assert (stripped.owner_tags.uid, namesake.owner_tags.uid) == (OWNER.uid, "")


def test_an_untagged_disk_is_not_owned_merely_because_the_pool_once_planned_to_tag_it():
    bench = Bench(replicas=1)
    plan = bench.plan()
    (tagging,) = [step for step in plan.steps if step.action == "adopt"]
    bench.run(plan.model_copy(update={"steps": [step for step in plan.steps if step is not tagging]}))
    disk = bench.cloud[tagging.key]
    bench.remove(bench.machines[name(1)])
    bench.cloud[tagging.key] = disk

    bench.apply(replicas=0)
    bench.settle()

    assert list(bench.cloud) == [tagging.key]


def test_a_machine_is_not_forgotten_while_a_create_that_got_no_answer_may_yet_appear():
    bench = Bench(replicas=1)
    create = bench.plan().steps[0]
    bench.records[create.key].look_until = bench.now + timedelta(minutes=1)

    bench.apply(replicas=0)

    assert [bench.plan().complete, bench.plan().complete] == [False, False]
    bench.wait(minutes=1)
    assert (bench.plan().complete, bench.inventory.machines, bench.records) == (True, {}, {})


def test_an_adoption_retags_by_adopt_steps_and_holds_the_machines_until_the_next_apply():
    bench = adopting(replicas=1)

    plan = bench.plan()

    assert {(step.action, *step.fields) for step in plan.steps} == {("adopt", tag(UID_TAG))}
    assert [record.former_uid for record in plan.records] == ["earlier"] * 3
    bench.run(plan)
    assert "adopted machine" in bench.settle()["DisruptionDeferred"]
    assert bench.inventory.machines[name(1)].status("nodes", bench.records).to_json()["heldSinceAdoption"]
    bench.apply()
    assert (bench.settle(), bench.numbers) == ({}, [2])
    assert "heldSinceAdoption" not in bench.inventory.machines[name(2)].status("nodes", bench.records).to_json()


def test_an_adoption_that_a_later_apply_interrupts_is_finished_whatever_uid_each_resource_had():
    bench = adopting(replicas=1)
    set_uid(next(iter(bench.cloud.values())), "earliest")
    bench.plan()

    bench.apply(disruption={"budgets": [{"nodes": 0}]})
    bench.command.adopt = False
    bench.settle()

    assert [live.owner_tags.uid for live in bench.cloud.values()] == [OWNER.uid] * 3


def test_the_guid_and_the_hold_in_the_first_releases_state_move_into_the_record():
    bench = settled(replicas=1)
    bench.apply(vmSize=OTHER_SIZE)
    key, stored = bench.machines[name(1)], bench.inventory.to_json() | {"applyId": bench.command.apply_id}
    stored["machines"][name(1)] |= {"guid": key, "heldBy": bench.command.apply_id}
    bench.inventory, bench.records = PoolInventory.model_validate(stored), {}
    set_uid(bench.cloud[key], "")

    assert "adopted machine" in bench.settle()["DisruptionDeferred"]
    assert (bench.inventory.machines[name(1)].stage, bench.cloud[key].owner_tags.uid) == (MachineStage.READY, OWNER.uid)


@pytest.mark.slow
@pytest.mark.long
def test_the_largest_pool_fits_in_a_payload_while_it_is_adopted_and_then_replaced_all_at_once():
    disks = [{"name": f"d{number}", "sizeGB": 8, "scratch": True} for number in range(8)]
    bench = adopting(replicas=300, dataDisks=disks, disruption={"budgets": [{"nodes": "100%"}]})
    sizes = []
    for _ in range(2):
        sizes += [len(each.model_dump_json(exclude_defaults=True)) for each in (bench.plan(), bench.state)]
        bench.apply()

    assert len(bench.inventory.machines) == 600
    assert max(sizes) < PAYLOAD_LIMIT
