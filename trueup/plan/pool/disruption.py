"""The third phase of a pass: chooses the machines to terminate and to launch. Every reason passes the same checks."""

from collections import Counter
from datetime import datetime

from trueup.model.machine import LAUNCHING, TERMINATING, Machine, MachineStage
from trueup.model.pool import (
    CERTIFICATES_EXPIRING,
    DRIFTED,
    EXPIRED,
    KUBERNETES_OUTDATED,
    REQUESTED,
    SCALED_DOWN,
    UNHEALTHY,
)
from trueup.plan.messages import listed
from trueup.plan.pool.budgets import BudgetUsage, allowed_disruptions, closed_until
from trueup.plan.pool.control_plane import ControlPlane
from trueup.plan.pool.data_disks import has_data_to_keep, is_to_lose_its_data, kept_disks
from trueup.plan.pool.draft import PoolPlanDraft
from trueup.plan.pool.joining import launch_obstacle
from trueup.plan.pool.launch import Launcher

_DAY = 86400


def counted_machines(draft: PoolPlanDraft) -> list[Machine]:
    """Return the machines that count towards `replicas`. A replacement counts only once it is ready."""
    present = draft.inventory.in_stage(*LAUNCHING, MachineStage.READY, MachineStage.MISSING, MachineStage.LOST)
    return [machine for machine in present if not machine.replaces]


def awaiting_replacement(draft: PoolPlanDraft) -> list[Machine]:
    """Return the machines that are leaving or gone, and whose replacements will take over their data disks."""
    leaving = draft.inventory.in_stage(*TERMINATING, MachineStage.DETACHED)
    holders = [machine for machine in leaving if kept_disks(draft, machine) and draft.spec.allows_zone(machine.zone)]
    missing = draft.spec.replicas - sum(not is_to_lose_its_data(draft, each) for each in counted_machines(draft))
    # If there are more disks than the pool can use, those that were in use most recently hold the newest data.
    holders.sort(key=lambda m: (has_data_to_keep(draft, m), m.moving_disks, m.since), reverse=True)
    return holders[: max(missing, 0)]


class Disruption:
    """Scales the pool to `replicas`, and then replaces the candidates for each reason, within the budgets."""

    def __init__(self, draft: PoolPlanDraft) -> None:
        self.draft, self.spec, self.inventory = draft, draft.spec, draft.inventory
        machines = self.inventory.machines.values()
        self.awaiting_replacement = awaiting_replacement(draft)
        needed = {machine.name for machine in (*self.awaiting_replacement, *counted_machines(draft))}
        for machine in machines:
            machine.moving_disks &= machine.name in needed
            if machine.stage is MachineStage.DETACHED and machine.name not in needed:
                self._give_up_rolled_back_disks(machine)
        self.usage = BudgetUsage(machines)
        self.launcher = Launcher(draft, self.usage.leaving, self.awaiting_replacement)
        self.control_plane = ControlPlane.of(draft)
        self.launch_obstacle = launch_obstacle(draft)
        of_cloud = [reason.name for reason in draft.kinds.reasons]
        self.reasons = [REQUESTED, UNHEALTHY, *of_cloud, CERTIFICATES_EXPIRING, KUBERNETES_OUTDATED, DRIFTED, EXPIRED]
        outages = {reason.name for reason in draft.kinds.reasons if reason.outage}
        self.advisories = {reason.name for reason in draft.kinds.reasons if not reason.holds_apply} - outages
        in_outage = {machine.name for machine in machines if outages & machine.reasons.keys()}
        self.breaker_open = self.usage.breaker_open(self.spec.rules, in_outage)
        self.allowed = {
            reason: allowed_disruptions(self.spec.rules, reason, self.usage.total, draft.now)
            for reason in (*self.reasons, SCALED_DOWN)
        }
        self.deferred: dict[str, tuple[str, str]] = {}
        """The reason to disrupt each machine that has to wait, and what blocks it, by the machine's name."""

    def run(self) -> None:
        self._scale_down()
        self._scale_up()
        for reason in self.reasons:
            self._replace_candidates(reason)
        self._report_conditions()

    def _scale_down(self) -> None:
        draft = self.draft
        surplus = self._surplus() - len(self.inventory.in_stage(MachineStage.LOST))
        # A control-plane machine that exists may be joining etcd already, so it is treated as one that is starting.
        joining = [m for m in self._expendable(MachineStage.CREATING) if self.control_plane and draft.is_owned(m.key)]
        for machine in [m for m in self._expendable(MachineStage.CREATING) if m not in joining][::-1][
            : max(surplus, 0)
        ]:
            machine.enter(MachineStage.CLEANING, draft.now)
            self._give_up_rolled_back_disks(machine)
            surplus -= 1
        # A machine that is starting may turn out to be the best one to terminate, so no other goes in its place.
        surplus -= len(self._expendable(MachineStage.STARTING)) + len(joining)
        blocked: list[Machine] = []
        with_data = [machine for machine in self._staying() if has_data_to_keep(draft, machine)]
        candidates = [machine for machine in self._staying() if not has_data_to_keep(draft, machine)]
        # A rollback removes the machines that its apply added, which are the newest.
        newest_first = draft.command.is_rollback and self.inventory.applying
        while surplus > 0 and candidates:
            by_zone = Counter(machine.zone for machine in counted_machines(draft))
            machine = candidates[-1] if newest_first else min(candidates, key=lambda m: _disruption_cost(m, by_zone))
            candidates.remove(machine)
            reason = REQUESTED if REQUESTED in machine.reasons else SCALED_DOWN
            if self._blocker(machine, reason):
                blocked.append(machine)
                continue
            machine.reasons.setdefault(reason, draft.now)
            machine.enter(MachineStage.DRAINING, draft.now)
            self._give_up_rolled_back_disks(machine)
            self.usage.leaving.add(machine.name)
            draft.add_event("ScalingDown", machine, "will not be replaced")
            surplus -= 1
        for machine in [*blocked, *reversed(with_data)][: max(surplus, 0)]:
            self._defer_if_blocked(machine, SCALED_DOWN)

    def _scale_up(self) -> None:
        missing = -self._surplus()
        if not self.draft.is_waiting(self.inventory.launch_back_off):
            for machine in [each for each in self.awaiting_replacement if each.stage is MachineStage.DETACHED]:
                if not self._can_join():
                    return
                self.launcher.launch_with_disks_of(machine)
        for _ in range(missing):
            if self.draft.is_waiting(self.inventory.launch_back_off) or not (
                self._can_join() and self.launcher.launch(None)
            ):
                break

    def _can_join(self) -> bool:
        """Return whether Kubernetes can take a further machine now, and report it if something stands in the way."""
        if self.control_plane and self.control_plane.is_changing():
            self.draft.is_held_up = True
            return False
        if obstacle := self.launch_obstacle:
            self.draft.hold("LaunchDeferred", f"a new machine must wait: {obstacle}")
        return not obstacle

    def _replace_candidates(self, reason: str) -> None:
        """Replace the machines that have this reason, beginning with the one that has had it longest."""
        candidates = [machine for machine in self._staying() if reason in machine.reasons]
        for machine in sorted(candidates, key=lambda machine: (machine.reasons[reason], machine.created_at)):
            is_dead_member = self._is_dead_member(machine, reason)
            if self.draft.is_waiting(self.inventory.replacement_back_off) and not is_dead_member:
                continue
            if self._surplus() > 0 and is_to_lose_its_data(self.draft, machine):
                continue  # It is to be scaled down, and a replacement would have new disks that must be kept.
            replace = self._terminate_first if kept_disks(self.draft, machine) else self.launcher.launch
            replace = self._remove_first if is_dead_member else replace
            if not self._defer_if_blocked(machine, reason) and replace(machine):
                self.usage.leaving.add(machine.name)
                self.draft.add_event("Replacing", machine, f"to be replaced, for {reason}")

    def _terminate_first(self, machine: Machine) -> bool:
        """Drain a machine whose replacement needs its disks. Return False, and keep it, while launches are failing."""
        if self.draft.is_waiting(self.inventory.launch_back_off):
            return False
        machine.enter(MachineStage.DRAINING, self.draft.now)
        machine.moving_disks = True
        self.awaiting_replacement.append(machine)
        return True

    def _is_dead_member(self, machine: Machine, reason: str) -> bool:
        """Return whether etcd has lost the machine for long enough, or a user has said so, for it to go first."""
        is_lasting = reason in (REQUESTED, UNHEALTHY, SCALED_DOWN)
        return is_lasting and self.control_plane is not None and self.control_plane.may_give_up(machine)

    def _remove_first(self, machine: Machine) -> bool:
        """Terminate a dead member. The pool then lacks a machine, and launches it once the member has gone."""
        machine.enter(MachineStage.DRAINING, self.draft.now)
        return True

    def _defer_if_blocked(self, machine: Machine, reason: str) -> bool:
        if blocker := self._blocker(machine, reason):
            self.deferred.setdefault(machine.name, (reason, blocker))
        return bool(blocker)

    def _blocker(self, machine: Machine, reason: str) -> str | None:
        """Return why the machine may not be disrupted for this reason now, or None if it may."""
        draft, node = self.draft, self.draft.node_of(machine)
        if draft.records.is_held(machine) and reason != REQUESTED:
            return "an adopted machine is left as it is until the next apply"
        disks_cannot_move = kept_disks(draft, machine) and not self.spec.allows_zone(machine.zone)
        would_lose_data = has_data_to_keep(draft, machine) if reason == SCALED_DOWN else disks_cannot_move
        if would_lose_data:
            return "its data disks would be lost. To agree to that, apply with --allow-destroy"
        if self.spec.control_plane and not self.control_plane and reason != REQUESTED:
            command = f"trueup machines replace {draft.owner.name} MACHINE"
            return f"trueup does not manage etcd, so a control-plane machine leaves only by `{command}`"
        # A dead member serves nobody, so it may go during another change, which may well be waiting for that.
        is_dead_member = self._is_dead_member(machine, reason)
        if not is_dead_member and (obstacle := self._kubernetes_obstacle(reason)):
            draft.is_held_up |= self.spec.kubernetes is not None
            return obstacle
        if self._needs_drain(machine, reason) and not self.spec.reaches_kubernetes:
            return "it cannot be drained. Set spec.kubeconfig, or `disruption: {drain: false}` if it needs no drain"
        if node and node.protected and reason != REQUESTED:
            return "its Node is marked do-not-disrupt"
        # If every new machine had the same advisory, the pool would otherwise roll without end.
        had_it_from_launch = reason in self.advisories and machine.reasons[reason] <= machine.since
        if had_it_from_launch and not draft.has_passed(_DAY, machine.created_at):
            return "it has had that reason from its start, as a replacement may, so it stays until it is a day old"
        if reason == UNHEALTHY and self.breaker_open:
            return "too many machines are unhealthy"
        if opening := closed_until(self.spec.rules, reason, draft.now):
            return f"the next window opens at {opening:%Y-%m-%d %H:%M} UTC"
        remaining = self.usage.remaining(self.allowed[reason], is_repair=machine.name in self.usage.unhealthy)
        if not (self.allowed[reason] if is_dead_member else remaining):
            return f"the budget allows {self.allowed[reason]} at a time, unhealthy machines included"
        return None

    def _kubernetes_obstacle(self, reason: str) -> str | None:
        is_changing = self.control_plane is not None and self.control_plane.is_changing()
        if self.spec.control_plane and (self.usage.leaving or is_changing):
            return "control-plane machines leave one at a time"
        if self.draft.nodes_are_unknown:
            return "Kubernetes does not answer"
        return self.launch_obstacle if self.control_plane or reason != SCALED_DOWN else None

    def _needs_drain(self, machine: Machine, reason: str) -> bool:
        """Return True for a working machine, unless a user asked for it to go, by a command or by an apply."""
        was_only_resized = machine.resized and machine.template == self.draft.template_hash
        is_users_choice = reason in (REQUESTED, SCALED_DOWN) or (reason == DRIFTED and not was_only_resized)
        return self.spec.rules.drain and not is_users_choice and not machine.unhealthy_since

    def _report_conditions(self) -> None:
        draft, names_by_cause = self.draft, dict[tuple[str, str], list[str]]()
        for name, cause in self.deferred.items():
            if name not in self.usage.leaving:
                names_by_cause.setdefault(cause, []).append(name)
        for (reason, blocker), names in names_by_cause.items():
            draft.report("DisruptionDeferred", f"{listed(names, 3)} ({reason}) must wait: {blocker}")
        unhealthy = [machine.name for machine in self._staying() if UNHEALTHY in machine.reasons]
        if unhealthy and self.breaker_open:
            share = f"{len(self.usage.unhealthy)} of {self.usage.total} machines are unhealthy, more than maxUnhealthy"
            draft.report("TooManyUnhealthy", f"{share}, so none is replaced for that. Look for a common cause")
        elif unhealthy:
            draft.report("MachineUnhealthy", f"unhealthy: {listed(unhealthy)}")

    def _give_up_rolled_back_disks(self, machine: Machine) -> None:
        if not has_data_to_keep(self.draft, machine):
            machine.disposable_disks += kept_disks(self.draft, machine)
            machine.stage = MachineStage.CLEANING if machine.stage is MachineStage.DETACHED else machine.stage

    def _surplus(self) -> int:
        return len(counted_machines(self.draft)) + len(self.awaiting_replacement) - self.spec.replicas

    def _staying(self) -> list[Machine]:
        return [each for each in self.inventory.in_stage(MachineStage.READY) if each.name not in self.usage.leaving]

    def _expendable(self, stage: MachineStage) -> list[Machine]:
        """Return the machines in this stage that a scale-down may take."""
        return [m for m in self.inventory.in_stage(stage) if not (m.replaces or has_data_to_keep(self.draft, m))]


def _disruption_cost(machine: Machine, by_zone: Counter[str]) -> tuple[bool, bool, bool, int, datetime]:
    """Order a scale-down: requested first, then unhealthy, due for replacement, in the fullest zone, and oldest."""
    is_requested, is_healthy = REQUESTED in machine.reasons, not machine.unhealthy_since
    return not is_requested, is_healthy, not machine.reasons, -by_zone[machine.zone], machine.created_at
