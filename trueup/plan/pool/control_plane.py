"""The stricter disruption rules of a control plane that trueup runs: one etcd member at a time, and never the quorum.

A roll adds a member and then removes one. A dead member is removed first, because etcd takes no new member beside it.
kubeadm adds members. trueup removes them, and deletes nothing of a machine while that is still a member.

A machine that was given up before it joined can still join while it is being deleted, and a single member would then
lose its quorum. A placeholder therefore takes etcd's one place for a learner until that machine has gone.
"""

from dataclasses import dataclass

from trueup.model.etcd import EtcdMember, keeps_quorum_without, quorum
from trueup.model.machine import LAUNCHING, TERMINATING, Machine, MachineStage
from trueup.model.version import Version
from trueup.plan.messages import listed
from trueup.plan.pool.draft import PoolPlanDraft


@dataclass
class ControlPlane:
    """A pool's machines, matched to etcd's members by address, since a name may be missing or may differ."""

    draft: PoolPlanDraft

    def __post_init__(self) -> None:
        self.inventory, listed_members = self.draft.inventory, self.draft.snapshot.members or []
        self.members = [member for member in listed_members if not member.is_placeholder]
        self.placeholder = next((member for member in listed_members if member.is_placeholder), None)
        self.is_known = self.draft.snapshot.members is not None

    @classmethod
    def of(cls, draft: PoolPlanDraft) -> "ControlPlane | None":
        """Return None for a pool of nodes, and for a control plane whose etcd is the user's to manage."""
        return cls(draft) if draft.spec.runs_etcd else None

    def member_of(self, machine: Machine) -> EtcdMember | None:
        # State that is older than the cloud can hold a machine that has gone, and whose address another now has.
        holders = (each for each in self.inventory.machines.values() if each.address == machine.address)
        if not self.draft.is_owned(machine.key) and any(self.draft.is_owned(each.key) for each in holders):
            return None
        return next((member for member in self.members if member.address == machine.address), None)

    def is_voting(self, machine: Machine) -> bool:
        member = self.member_of(machine)
        return member is not None and member.is_healthy and not member.is_learner

    def may_give_up(self, machine: Machine) -> bool:
        """Return whether etcd confirms that the machine is of no use to it, and can do without it."""
        member = self.member_of(machine)
        is_dead = member is None or (not self.is_voting(machine) and keeps_quorum_without(self.members, member))
        return self._can_match(machine) and is_dead

    def still_needs(self, machine: Machine) -> bool:
        """Return whether a machine that is leaving is or may become a member, which the quorum or the data may need."""
        if machine.abandoned or self.draft.command.goal != "run":
            return False
        if self._can_match(machine):
            return self.member_of(machine) is not None or (self._may_join_late(machine) and self.needs_placeholder())
        may_be_intact = self._has_vanished(machine) or machine.key in self.draft.snapshot.observed
        return self.inventory.founded and may_be_intact and machine.stage is not MachineStage.DELETING

    def needs_placeholder(self) -> bool:
        """Return whether a placeholder must be added before a machine is deleted. Two voters outvote a lost third."""
        is_alone = sum(not member.is_learner for member in self.members) == 1
        return is_alone and not self.placeholder and any(map(self._may_join_late, self.inventory.machines.values()))

    def is_changing(self) -> bool:
        """Return whether a machine is joining or leaving. The Node of one that has left must have gone too."""
        draft, leaving = self.draft, self.inventory.in_stage(*TERMINATING)
        exists = (draft.is_owned(m.key) or draft.records.may_yet_appear(m) for m in leaving)
        has_member_or_node = (self.still_needs(m) or draft.node_of(m) for m in leaving)
        return bool(self.placeholder or self.inventory.in_stage(*LAUNCHING)) or any(exists) or any(has_member_or_node)

    def obstacle(self) -> str | None:
        """Return why no member may be added, and no healthy one removed, or None if one may."""
        assert self.draft.spec.kubernetes
        newest, wanted = self.inventory.newest_version, self.draft.spec.kubernetes.version
        if newest and Version.parse(wanted) < Version.parse(newest):
            return f"an API server of version {newest} has started, and {wanted} would be a downgrade"
        if self.inventory.founded and not self.is_known:
            return "etcd does not answer"
        if missing := [machine.name for machine in self.inventory.in_stage(MachineStage.MISSING)]:
            return f"{listed(missing)} is missing"
        if strays := [member.label for member in self._strays()]:
            return f"etcd has the member {listed(strays)}, which is none of this pool's machines"
        if down := [member.label for member in self.members if member.is_learner or not member.is_healthy]:
            return f"the etcd member {listed(down)} is not a healthy voter"
        return None

    def next_to_remove(self) -> tuple[EtcdMember, Machine | None] | None:
        """Return the one member to remove in this pass, with its machine. A dead one goes before a healthy one."""
        if any(machine.abandoned for machine in self.inventory.machines.values()):
            return None
        leaving = [
            m for m in self.inventory.in_stage(*TERMINATING) if m.drained or m.stage is not MachineStage.DRAINING
        ]
        due: list[tuple[EtcdMember, Machine | None]] = [(each, m) for m in leaving if (each := self.member_of(m))]
        due += [(member, None) for member in self._strays() if self._is_of_own_machine(member)]
        if self.placeholder and not any(map(self._may_join_late, self.inventory.machines.values())):
            due.append((self.placeholder, None))
        for member, machine in sorted(due, key=lambda pair: pair[0].is_healthy):
            if keeps_quorum_without(self.members, member):
                return member, machine
            self.draft.hold("QuorumAtRisk", f"{member.label} stays in etcd, as too few healthy members would be left")
        return None

    def report_lost_quorum(self) -> bool:
        """Report, from what the cloud shows, that etcd cannot answer. Return whether that is so."""
        if self.is_known or not self.inventory.founded or self.draft.command.goal != "run":
            return False
        health = self.draft.snapshot.health
        voters = [
            m for m in self.inventory.machines.values() if m.stage is not MachineStage.CREATING and self.still_needs(m)
        ]
        down = [m.name for m in voters if self._has_vanished(m) or (m.key in health and health[m.key].off)]
        if len(voters) - len(down) >= quorum(len(voters)):
            return False
        cause = (
            f"{len(down)} of its {len(voters)} machines are gone or off: {listed(down)}"
            if down
            else "it has no machine left"
        )
        remedy = "Start those that are off, or restore etcd by hand. trueup never founds a cluster again"
        self.draft.hold("QuorumLost", f"etcd has lost its quorum, because {cause}. {remedy}")
        return True

    def _may_join_late(self, machine: Machine) -> bool:
        is_given_up = machine.stage in TERMINATING and not machine.abandoned
        return machine.may_join and is_given_up and self.draft.is_owned(machine.key)

    def _can_match(self, machine: Machine) -> bool:
        """Return whether finding no member for the machine would prove that it has none."""
        return self.is_known and bool(machine.address or machine.key not in self.draft.snapshot.observed)

    def _has_vanished(self, machine: Machine) -> bool:
        """A pool that has lost its state knows such a machine only by its parts."""
        return machine.stage is MachineStage.MISSING or machine.vanished_from is not None or not machine.key

    def _strays(self) -> list[EtcdMember]:
        addresses = {machine.address for machine in self.inventory.machines.values()}
        return [member for member in self.members if member.address not in addresses]

    def _is_of_own_machine(self, stray: EtcdMember) -> bool:
        """Return whether a member is what remains of a machine of this pool. One that a user has added is left."""
        addresses = (live.outputs.get("address") for live in self.draft.snapshot.observed.values())
        return self.draft.is_own_name(stray.name) and not stray.is_healthy and stray.address not in addresses
