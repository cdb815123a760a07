"""Chooses the machines that leave and those that are launched. Every reason goes through the same gate."""

from collections import Counter
from datetime import datetime

from trueup.model.fields import split
from trueup.model.machine import Machine, Stage
from trueup.model.pool import DRIFTED, EXPIRED, REQUESTED, SCALED_DOWN, UNHEALTHY
from trueup.model.resource import Resource
from trueup.model.status import Condition
from trueup.plan.diff import differing, listed
from trueup.plan.pool.budgets import Tally, allowed, closed_until
from trueup.plan.pool.sheet import Sheet

_DAY = 86400


def seats(sheet: Sheet) -> list[Machine]:
    """The machines that count towards `replicas`. A replacement takes its seat only once it is healthy."""
    seated = sheet.roster.at(Stage.CREATING, Stage.STARTING, Stage.READY, Stage.MISSING, Stage.LOST)
    return [machine for machine in seated if not machine.replaces]


def dismiss_all(sheet: Sheet) -> None:
    """The pool itself is going, which someone has agreed to, so no budget applies."""
    for machine in sheet.roster.machines.values():
        if machine.stage in (Stage.STARTING, Stage.READY):
            machine.enter(Stage.DRAINING, sheet.now)
        elif machine.stage not in (Stage.DRAINING, Stage.DELETING, Stage.CLEANING):
            machine.enter(Stage.CLEANING, sheet.now)
        machine.replaces = ""
        machine.drained |= sheet.order.goal == "delete"


class Disruption:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.spec, self.roster = sheet, sheet.spec, sheet.roster
        self.tally = Tally.of(self.roster.machines.values())
        self.reasons = [REQUESTED, UNHEALTHY, *(reason.name for reason in sheet.kinds.reasons), DRIFTED, EXPIRED]
        outages = {reason.name for reason in sheet.kinds.reasons if reason.outage}
        self.advisories = {reason.name for reason in sheet.kinds.reasons} - outages
        explained = {machine.name for machine in self.roster.machines.values() if outages & machine.reasons.keys()}
        self.breaker_open = self.tally.breaker_open(self.spec.rules, explained)
        self.allowances = {
            reason: allowed(self.spec.rules, reason, self.tally.total, sheet.now)
            for reason in (*self.reasons, SCALED_DOWN)
        }
        self.deferred: dict[str, tuple[str, str]] = {}  # by machine: its reason, and why it waits

    def run(self) -> None:
        self._scale_down()
        for _ in range(self.spec.replicas - len(seats(self.sheet))):
            if self.sheet.waits(self.roster.launching) or not self._launch(None):
                break
        for reason in self.reasons:
            self._replace(reason)
        self._explain()

    def _staying(self) -> list[Machine]:
        return [machine for machine in self.roster.at(Stage.READY) if machine.name not in self.tally.leaving]

    def _may_disrupt(self, machine: Machine, reason: str) -> bool:
        if objection := self._objection(machine, reason):
            self.deferred.setdefault(machine.name, (reason, objection))
        return not objection

    def _objection(self, machine: Machine, reason: str) -> str | None:
        sheet, node = self.sheet, (self.sheet.census.nodes or {}).get(machine.name)
        if sheet.is_held(machine) and reason != REQUESTED:
            return "an adopted machine is left as it is until the next apply"
        if self.spec.control_plane and reason != REQUESTED:
            command = f"trueup machines replace {sheet.order.owner.name} MACHINE"
            return f"trueup does not manage etcd, so a control-plane machine leaves only by `{command}`"
        if self.spec.control_plane and self.tally.leaving:
            return "control-plane machines leave one at a time"
        if sheet.blind:
            return "Kubernetes does not answer"
        if node and node.protected and reason != REQUESTED:
            return "its Node is marked do-not-disrupt"
        innate = reason in self.advisories and machine.reasons[reason] <= machine.since
        if innate and not sheet.has_passed(_DAY, machine.born):  # or the pool could roll without end
            return "it has had that reason from its start, as a replacement may, so it stays until it is a day old"
        if reason == UNHEALTHY and self.breaker_open:
            return "too many machines are unhealthy"
        if opening := closed_until(self.spec.rules, reason, sheet.now):
            return f"the next window opens at {opening:%Y-%m-%d %H:%M} UTC"
        if not self.tally.remaining(self.allowances[reason], repair=machine.name in self.tally.ailing):
            return f"the budget allows {self.allowances[reason]} at a time, unhealthy machines included"
        return None

    def _scale_down(self) -> None:
        sheet = self.sheet
        surplus = len(seats(sheet)) - len(self.roster.at(Stage.LOST)) - self.spec.replicas
        unborn = [machine for machine in self.roster.at(Stage.CREATING) if not machine.replaces]
        for machine in unborn[::-1][: max(surplus, 0)]:
            machine.enter(Stage.CLEANING, sheet.now)
            surplus -= 1
        # One that is starting may turn out to be the one to go, so no other goes in its place.
        surplus -= sum(not machine.replaces for machine in self.roster.at(Stage.STARTING))
        passed: list[Machine] = []
        candidates = self._staying()
        while surplus > 0 and candidates:
            crowd = Counter(machine.zone for machine in seats(sheet))
            undoing = sheet.order.undoing and self.roster.applying  # a rollback takes only what its saga added
            machine = candidates[-1] if undoing else min(candidates, key=lambda machine: _worth(machine, crowd))
            candidates.remove(machine)
            reason = REQUESTED if REQUESTED in machine.reasons else SCALED_DOWN
            if self._objection(machine, reason):
                passed.append(machine)
                continue
            machine.reasons.setdefault(reason, sheet.now)
            machine.enter(Stage.DRAINING, sheet.now)
            self.tally.leaving.add(machine.name)
            sheet.note("ScalingDown", machine, "will not be replaced")
            surplus -= 1
        for machine in passed[: max(surplus, 0)]:
            self._may_disrupt(machine, SCALED_DOWN)

    def _replace(self, reason: str) -> None:
        due = [machine for machine in self._staying() if reason in machine.reasons]
        for machine in sorted(due, key=lambda machine: (machine.reasons[reason], machine.born)):
            if self.sheet.waits(self.roster.replacing):
                return
            if self._may_disrupt(machine, reason) and self._launch(machine):
                self.tally.leaving.add(machine.name)
                self.sheet.note("Replacing", machine, f"to be replaced, for {reason}")

    def _launch(self, old: Machine | None) -> bool:
        sheet, roster = self.sheet, self.roster
        if (offer := self._offer(old)) is None:
            self._exhausted(old)
            return False
        while True:
            roster.last_number += 1
            name = f"{sheet.order.owner.name}-{self.spec.name}-{roster.last_number}"
            machine = Machine(name=name, stage=Stage.CREATING, since=sheet.now, born=sheet.now)
            (machine.size, machine.zone), machine.template = offer, sheet.template
            parts = sheet.kinds.parts(sheet.order.owner, self.spec, machine)
            if name not in sheet.order.requested and not any(part.key in sheet.census.observed for part in parts):
                break
        machine.first = old is None and self._needs_founder(parts)
        itself = next(part for part in parts if part.kind == sheet.kinds.kind)
        machine.key, machine.id, machine.parts = itself.key, itself.id, [p.key for p in parts if p is not itself]
        machine.replaces = old.name if old else ""
        roster.machines[name] = machine
        return True

    def _needs_founder(self, parts: list[Resource]) -> bool:
        """Never while a machine of someone else's is behind the same load balancer, as after Cluster API."""
        sheet, roster = self.sheet, self.roster
        founding = self.spec.control_plane and sheet.order.founder and not roster.founded
        if not founding or any(machine.first for machine in roster.at(Stage.CREATING)):
            return False
        joins = {p: v for part in parts for p, v in part.fields.items() if split(p)[0] in sheet.kinds.in_place}
        others = (live for live in sheet.census.observed.values() if live.mark.uid != sheet.order.owner.uid)
        return all(differing(joins, live.fields) == joins for live in others)

    def _offer(self, old: Machine | None) -> tuple[str, str] | None:
        """The emptiest zone, and in it the first size that has not lately run out."""
        staying = self.roster.at(Stage.CREATING, Stage.STARTING, Stage.READY)
        crowd = Counter(m.zone for m in staying if m is not old and m.name not in self.tally.leaving)
        offers = [
            (size, zone)
            for size in self.spec.sizes
            for zone in self.spec.zones or self.sheet.census.zones or [""]
            if f"{size}/{zone}" not in self.roster.shortages
        ]
        return min(offers, key=lambda offer: crowd[offer[1]], default=None)

    def _exhausted(self, old: Machine | None) -> None:
        sheet, roster = self.sheet, self.roster
        message = f"no zone has room for {listed(self.spec.sizes)}. Add a fallback to vmSize, or wait"
        cause: Condition = sheet.condition("NoCapacity", message)
        roster.shortages.clear()  # after the wait, everything is worth trying again
        if old:
            roster.replacing = sheet.set_back(roster.replacing, cause)
        else:
            roster.launching = sheet.set_back(roster.launching, cause)

    def _explain(self) -> None:
        sheet, waiting = self.sheet, dict[tuple[str, str], list[str]]()
        for name, why in self.deferred.items():
            if name not in self.tally.leaving:
                waiting.setdefault(why, []).append(name)
        for (reason, objection), names in waiting.items():
            sheet.report("DisruptionDeferred", f"{listed(names, 3)} ({reason}) must wait: {objection}")
        unhealthy = [machine.name for machine in self._staying() if UNHEALTHY in machine.reasons]
        if unhealthy and self.breaker_open:
            share = f"{len(self.tally.ailing)} of {self.tally.total} machines are unhealthy, more than maxUnhealthy"
            sheet.report("TooManyUnhealthy", f"{share}, so none is replaced for that. Look for a common cause")
        elif unhealthy:
            sheet.report("MachineUnhealthy", f"unhealthy: {listed(unhealthy)}")


def _worth(machine: Machine, crowd: Counter[str]) -> tuple[bool, bool, bool, int, datetime]:
    """The least is the first to go."""
    asked = REQUESTED in machine.reasons
    return not asked, not machine.ailing_since, not machine.reasons, -crowd[machine.zone], machine.born
