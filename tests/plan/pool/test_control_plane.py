import random
from copy import deepcopy

import pytest

from tests.plan.pool.etcd_bench import EtcdBench, control, founded
from tests.rig.seed import SEED
from trueup.model.etcd import EtcdMember
from trueup.model.machine import MachineStage


def log_of(*entries):
    """`"create 2"` stands for the create of the second machine."""
    return [f"{verb} {control(n) if n.isdecimal() else n}" for verb, n in map(str.split, entries)]


def test_one_machine_founds_and_the_others_join_one_at_a_time():
    bench = EtcdBench()

    assert bench.settle() == {}
    assert bench.log == log_of("create 1", "create 2", "promote 2", "create 3", "promote 3")
    assert (bench.founders, bench.tokens, bench.plan().complete) == ([control(1)], set(), True)


def test_a_control_plane_scales_from_one_to_three_and_back():
    bench = founded(replicas=1)
    bench.apply(replicas=3)
    bench.settle()
    bench.apply(replicas=1)

    assert bench.settle() == {}
    assert bench.log[4:] == log_of("remove 1", "delete 1", "remove 2", "delete 2")
    assert bench.member_names == [control(3)]


@pytest.mark.parametrize("replicas", [1, 3])
def test_an_upgrade_adds_each_member_before_it_removes_one_and_is_complete_only_at_the_end(replicas):
    bench = founded(replicas=replicas)
    bench.apply(version="1.34.3")

    assert not bench.plan().complete
    assert bench.settle() == {}
    pairs = [(old, old + replicas) for old in range(1, replicas + 1)]
    assert bench.log == log_of(
        *(e for o, n in pairs for e in (f"create {n}", f"promote {n}", f"remove {o}", f"delete {o}"))
    )
    assert (bench.founders, bench.plan().complete) == ([control(1)], True)


def test_a_healthy_member_leaves_the_load_balancer_before_it_leaves_etcd():
    bench = founded()
    bench.apply(replicas=1)
    bench.run(bench.plan())

    detach, removal = bench.plan().steps
    assert (detach.action, list(detach.fields.values()), removal.after) == ("detach", [None], [detach.id])


def test_an_upgrade_that_a_budget_defers_is_not_complete_so_the_nodes_wait():
    bench = founded()
    bench.apply(version="1.34.3", disruption={"budgets": [{"nodes": 0, "reasons": ["KubernetesOutdated"]}]})

    assert "KubernetesOutdated" in bench.settle()["DisruptionDeferred"]
    assert (bench.log, bench.plan().complete) == ([], False)


def test_a_deferred_change_of_identity_is_not_complete_so_the_old_identity_is_not_deleted_yet():
    bench = founded()
    bench.reasons[control(1)] = ["IdentityReplaced"]
    bench.apply(disruption={"budgets": [{"nodes": 0}]})

    assert "IdentityReplaced" in bench.settle()["DisruptionDeferred"]
    assert (bench.log, bench.plan().complete) == ([], False)

    bench.apply(disruption={})
    assert (bench.settle(), bench.numbers, bench.plan().complete) == ({}, [2, 3, 4], True)


def test_no_older_machine_is_launched_once_a_newer_api_server_has_started():
    bench = founded()
    bench.apply(version="1.34.3")
    bench.run(bench.plan())
    bench.plan()
    bench.apply(version="1.33.4")

    assert "would be a downgrade" in bench.settle()["DisruptionDeferred"]
    assert [entry for entry in bench.log if entry.startswith("create")] == log_of("create 4")


def test_machines_are_replaced_two_months_before_their_certificates_expire():
    bench = founded()
    bench.wait(days=304)
    bench.settle()
    assert bench.log == []

    bench.wait(days=2)
    assert bench.plan().events[0].message.endswith("for CertificatesExpiring")
    bench.settle()
    assert bench.numbers == [4, 5, 6]


def test_the_member_of_a_machine_that_was_deleted_from_outside_goes_before_the_launch():
    bench = founded()
    bench.vanish(1)

    assert bench.settle() == {}
    assert bench.log == log_of("remove 1", "create 4", "promote 4")


def test_a_machine_that_stays_off_is_removed_first_and_only_after_unhealthy_after():
    bench = founded()
    bench.guests[control(2)].is_on = False
    assert (list(bench.settle()), bench.log) == (["MachineDown"], [])

    bench.wait(minutes=10)
    assert bench.settle() == {}
    assert bench.log == log_of("remove 2", "delete 2", "create 4", "promote 4")


def test_no_roll_begins_while_another_member_is_down():
    bench = founded(disruption={"budgets": [{"nodes": "100%"}]})
    bench.guests[control(2)].is_on = False
    bench.apply(version="1.34.3")

    assert f"{control(2)} is not a healthy voter" in bench.settle()["DisruptionDeferred"]
    assert bench.log == []


def test_a_member_that_dies_during_a_scale_down_goes_before_the_healthy_one():
    bench = founded()
    bench.apply(replicas=1)
    bench.run(bench.plan())
    bench.guests[control(2)].is_on = False
    bench.apply(disruption={"budgets": [{"nodes": 0, "reasons": ["ScaledDown"]}]})
    assert ("QuorumAtRisk" in bench.settle(), bench.log) == (True, [])

    bench.apply(disruption={})
    assert bench.settle() == {}
    assert [entry for entry in bench.log if entry.startswith("remove")] == log_of("remove 2", "remove 1")


@pytest.mark.parametrize("gone", [(1, 2), (1, 2, 3)])
def test_without_a_quorum_nothing_is_founded_launched_or_deleted(gone):
    bench = founded()
    bench.vanish(*gone)
    bench.command.machines_to_replace = [control(1)]
    left = set(bench.cloud)
    bench.settle()
    bench.wait(days=1)

    assert "QuorumLost" in bench.settle()
    assert (bench.log, set(bench.cloud), bench.plan().complete) == ([], left, False)


def test_a_control_plane_grows_again_once_a_user_has_restored_etcd_on_the_survivor():
    bench = founded()
    bench.vanish(1, 2)
    bench.settle()
    bench.members = {number: member for number, member in bench.members.items() if member.name == control(3)}

    assert bench.settle() == {}
    assert (bench.member_names, bench.founders) == ([control(3), control(4), control(5)], [control(1)])


def test_a_pool_that_has_lost_its_state_and_its_machines_does_not_found_again():
    bench = founded()
    bench.command.may_found = False
    bench.cloud.clear()
    bench.guests.clear()
    bench.lose_state()

    assert "never founds a cluster again" in bench.settle()["QuorumLost"]
    assert bench.log == []


def test_a_founder_that_never_answers_fails_the_launch_and_is_neither_discarded_nor_followed():
    bench = EtcdBench()
    bench.run(bench.plan())
    bench.guests[control(1)].is_on = False
    assert list(bench.settle()) == ["Founding"]

    bench.wait(minutes=15)
    assert "readyTimeout" in bench.settle()["LaunchFailed"]
    bench.wait(days=1)
    bench.settle()
    assert bench.log == log_of("create 1")


def test_a_learner_that_never_got_a_name_or_a_node_is_removed_with_its_machine():
    bench = founded(replicas=1)
    bench.next_is_stuck = True
    bench.apply(replicas=3)
    bench.settle()
    bench.wait(minutes=15)
    assert "it has no Node" in bench.settle()["LaunchFailed"]

    bench.wait(minutes=1)
    assert bench.settle() == {}
    assert bench.log[:6] == log_of(
        "create 2", "remove learner", "add placeholder", "delete 2", "remove placeholder", "create 3"
    )
    assert (len(bench.voters), len(bench.members)) == (3, 3)


def test_a_member_that_is_already_gone_is_done_and_its_machine_is_deleted():
    bench = founded()
    bench.apply(replicas=1)
    bench.run(bench.plan())
    bench.run(bench.plan())
    bench.records = {}
    assert (bench.log, len(bench.machines)) == (log_of("remove 1"), 3)

    assert bench.settle() == {}
    assert bench.numbers == [3]


def test_nodes_and_members_that_are_not_named_after_their_machines_are_matched_by_address():
    bench = EtcdBench()
    bench.node_name = lambda machine: f"{machine}.internal.example"
    bench.settle()
    bench.wait(days=1)
    assert (bench.settle(), bench.numbers) == ({}, [1, 2, 3])

    bench.vanish(1)
    assert bench.settle() == {}
    assert sorted(bench.nodes) == bench.member_names == [f"{control(n)}.internal.example" for n in (2, 3, 4)]


@pytest.mark.parametrize("member", [EtcdMember(99, "theirs", "10.9.0.4"), EtcdMember(99, "", "10.9.0.4", True)])
def test_a_member_that_a_user_added_is_never_removed_and_holds_every_change(member):
    bench = founded()
    bench.members[99] = member
    bench.apply(version="1.34.3")

    assert f"{member.label}, which is none of this pool's machines" in bench.settle()["DisruptionDeferred"]
    assert bench.log == []


def test_a_token_that_expired_before_its_machine_joined_is_made_again():
    bench = founded(replicas=1)
    bench.apply(replicas=3)
    bench.run(bench.plan())
    bench.tokens.clear()

    assert (bench.settle(), len(bench.voters)) == ({}, 3)


def run_until(bench, holds):
    while not holds():
        bench.run(bench.plan())
        bench.boot()


def test_a_member_is_still_matched_while_the_cloud_denies_that_its_interface_exists():
    bench = founded(replicas=1)
    bench.apply(version="1.34.3")
    run_until(bench, lambda: bench.inventory.machines[control(1)].drained)
    del bench.cloud[next(key for key in bench.cloud if key.endswith(f"{control(1)}-nic"))]

    assert [step.key.partition("/")[0] for step in bench.plan().steps] == ["etcdMember"]


def test_restored_state_that_still_holds_the_founder_does_not_create_it_again():
    bench = EtcdBench()
    bench.plan()
    saved = deepcopy((bench.inventory, bench.records))
    bench.settle()
    bench.vanish(1)
    bench.inventory, bench.records = saved

    assert (bench.settle(), bench.founders, len(bench.voters)) == ({}, [control(1)], 3)


@pytest.mark.parametrize("stage", [MachineStage.READY, MachineStage.DRAINING])
def test_restored_state_does_not_take_a_new_member_for_the_machine_that_had_its_address(stage):
    bench = founded()
    bench.apply(version="1.34.3")
    run_until(bench, lambda: control(4) in bench.machines and bench.inventory.machines[control(1)].stage is stage)
    saved = deepcopy((bench.inventory, bench.records))
    bench.settle()
    bench.log.clear()
    bench.inventory, bench.records = saved

    assert (bench.settle(), bench.log, bench.member_names) == ({}, [], [*map(control, (4, 5, 6))])


@pytest.mark.parametrize("gone", [(1, 2), (1, 2, 3)])
def test_the_disks_of_a_lost_quorum_stay_when_the_pool_loses_its_state_too(gone):
    bench = founded()
    bench.command.may_found = False
    bench.vanish(*gone)
    bench.lose_state()

    assert ("QuorumLost" in bench.settle(), len(bench.data_disks)) == (True, 3)


def test_the_quorum_is_reported_lost_when_the_replacement_of_a_single_member_vanishes():
    bench = founded(replicas=1)
    bench.apply(version="1.34.3")
    run_until(bench, lambda: len(bench.voters) == 2)
    bench.vanish(2)

    assert "1 of its 2 machines" in bench.settle()["QuorumLost"]


@pytest.mark.parametrize("event", ["rolled back", "state lost"])
def test_a_machine_that_may_be_joining_is_not_deleted_before_it_has(event):
    bench = founded(replicas=1)
    bench.apply(replicas=3)
    bench.run(bench.plan())
    bench.roll_back(replicas=1)
    if event == "state lost":
        bench.lose_state()
    else:
        bench.cloud[bench.machines[control(2)]].health = "busy"

    assert [step.id for step in bench.plan().steps if step.action == "delete"] == []
    bench.cloud[bench.machines[control(2)]].health = "ready"
    assert (bench.settle(), len(bench.voters), bench.log[1]) == ({}, 1, f"promote {control(2)}")


@pytest.mark.parametrize("passes_before_it_joins", range(1, 5))
@pytest.mark.parametrize("phases", [1, 3], ids=["becomes a learner", "becomes a voter"])
def test_a_single_member_keeps_its_quorum_whenever_a_machine_that_was_given_up_joins(passes_before_it_joins, phases):
    bench = founded(replicas=1)
    bench.apply(replicas=3)
    bench.run(bench.plan())
    bench.plan()
    bench.guests[control(2)].has_credentials = True
    bench.wait(minutes=15)
    bench.roll_back(replicas=1)

    for number in range(1, 9):
        plan = bench.plan()
        for _ in range(phases if number >= passes_before_it_joins else 0):
            bench.boot()
        bench.run(plan)
        assert bench.has_quorum

    assert (list(bench.settle()), bench.numbers, bench.member_names) == (["LaunchFailed"], [1], [control(1)])


def test_an_apply_that_takes_over_from_the_rollback_of_a_create_starts_afresh():
    bench = founded()
    bench.command.goal = "delete"
    bench.plan()
    bench.command.goal = "run"
    bench.apply()

    deletes = [step.key.rpartition("/")[2] for step in bench.plan().steps if step.key.startswith("virtualMachine")]
    assert deletes == [*map(control, (1, 2, 3))]


def test_a_machine_that_never_joins_is_not_polled_quickly_for_ever():
    bench = EtcdBench()
    bench.run(bench.plan())
    assert bench.plan().longest_poll == 2

    bench.wait(minutes=15)
    assert bench.plan().longest_poll is None


def undergo(bench, chance):
    """Play one event. A fault is played only if etcd can survive it, so that any loss of the quorum is trueup's."""
    bench.wait(minutes=chance.randrange(8))
    event = chance.choice(["scale", "roll", "upgrade", "vanish", "stop", "start", "stick", "refuse", "lose", "none"])
    victim, up = chance.choice(sorted(bench.guests)), sum(map(bench._is_up, bench.voters))
    can_survive = 2 * (up - 1) > len(bench.voters)
    bench.refusal = "QuotaExceeded" if event == "refuse" else None
    if event == "scale":
        bench.apply(replicas=chance.choice([1, 3, 5]))
    elif event == "roll":
        bench.apply(labels={"round": str(bench.command.serial)})
    elif event == "upgrade":
        bench.apply(version=f"1.34.{bench.command.serial}")
    elif event == "vanish" and can_survive:
        bench.remove(bench.machines[victim])
    elif event == "start" or (event == "stop" and can_survive):
        bench.guests[victim].is_on = event == "start"
    elif event == "stick":
        bench.next_is_stuck = True
    elif event == "lose":
        bench.lose_state()


@pytest.mark.slow
@pytest.mark.parametrize("case", [*range(4), *(pytest.param(case, marks=pytest.mark.soak) for case in range(4, 200))])
def test_whatever_happens_the_quorum_is_kept_and_the_control_plane_ends_as_it_is_wanted(case):
    chance, bench = random.Random(f"{SEED} {case}"), founded(disruption={"maxUnhealthy": "100%"})
    for _ in range(25):
        undergo(bench, chance)
        for _ in range(chance.randrange(4)):
            bench.run(bench.plan(), survives=lambda: chance.random() < 0.85)
            if chance.random() < 0.7:
                bench.boot()
            assert bench.has_quorum

    bench.refusal, bench.next_is_stuck = None, False
    for _ in range(8):
        bench.wait(hours=1)
        conditions = bench.settle()

    assert (conditions, bench.founders, bench.tokens) == ({}, [control(1)], set())
    assert bench.member_names == sorted(bench.machines) == sorted(bench.nodes)
    assert len(bench.voters) == len(bench.inventory.in_stage(MachineStage.READY)) == bench.fields["replicas"]
    assert {guest.bootstrap.pool.version for guest in bench.guests.values()} == {bench.fields["version"]}
