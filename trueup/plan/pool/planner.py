"""A pool's plan for one pass."""

from collections.abc import Mapping
from datetime import timedelta

from trueup.model.machine import Machine, NodeOrder, PoolOrder, PoolPlan, Roster, Stage
from trueup.model.resource import Observed
from trueup.plan.diff import listed
from trueup.plan.pool.disruption import Disruption, dismiss_all, seats
from trueup.plan.pool.review import belongs, review
from trueup.plan.pool.sheet import Sheet
from trueup.plan.pool.steps import Steps


def take_order(order: PoolOrder, roster: Roster) -> None:
    """Someone's request gives what had failed a fresh start."""
    if order.apply_id != roster.apply_id:
        roster.apply_id, roster.applying = order.apply_id, True
        roster.launching, roster.replacing, roster.shortages = None, None, {}
        for machine in roster.at(Stage.CREATING):
            machine.stage = Stage.CLEANING if machine.failure else machine.stage  # that failure is not this apply's
    if order.asked != roster.asked:
        roster.asked, roster.replacing = order.asked, None
    if order.checked != roster.checked:
        roster.checked, roster.launching = order.checked, None


def doubtful(order: PoolOrder, roster: Roster, listing: Mapping[str, Observed]) -> list[str]:
    """A listing lags, so it is believed only where it agrees with the roster. These keys are read one by one."""
    expected = {key: machine for machine in roster.machines.values() for key in (machine.key, *machine.parts) if key}
    unsure = [
        key
        for key, machine in expected.items()
        if key not in listing or machine.stage in (Stage.DELETING, Stage.CLEANING)
    ]
    unknown = [
        key for key, live in listing.items() if key not in expected and belongs(order, live, adopting=order.adopt)
    ]
    return [*unsure, *unknown]


def standing(roster: Roster) -> list[str]:
    """The keys of the machines whose absence would be news."""
    return [machine.key for machine in roster.at(Stage.STARTING, Stage.READY, Stage.DRAINING)]


def is_calm(order: PoolOrder, roster: Roster) -> bool:
    """Nothing is under way or due, so no decision rests on how fresh the machines' vitals are."""
    machines = roster.machines.values()
    whole = order.goal == "run" and len(machines) == order.spec.replicas
    return whole and all(each.stage is Stage.READY and not (each.ailing_since or each.reasons) for each in machines)


def plan_pool(sheet: Sheet) -> PoolPlan:
    order, roster = sheet.order, sheet.roster
    review(sheet)
    if order.goal != "run":
        dismiss_all(sheet)
    elif not order.paused:
        Disruption(sheet).run()
    for machine in roster.at(Stage.DRAINING):
        if machine.drained or sheet.spec.kubeconfig is None:
            machine.enter(Stage.DELETING, sheet.now)
    dead = _strike_off(sheet)
    steps = Steps(sheet)
    steps.run()
    _report(sheet)

    plan = PoolPlan(roster=roster, conditions=sheet.conditions)
    plan.events = [sheet.condition(reason, f"{listed(names)} {what}") for (reason, what), names in sheet.news.items()]
    if order.paused:
        return plan
    plan.steps, plan.records = steps.steps, steps.records
    plan.dead_nodes = [_node(sheet, machine) for machine in dead]
    plan.drains = [_node(sheet, machine) for machine in roster.at(Stage.DRAINING)]
    plan.starting = any(not (machine.replaces and sheet.blind) for machine in roster.at(Stage.STARTING))
    plan.awaits_kubernetes = bool(roster.at(Stage.STARTING)) and not plan.starting
    filled = len(seats(sheet)) >= sheet.spec.replicas if order.goal == "run" else not roster.machines
    plan.complete = filled and not (plan.steps or plan.dead_nodes or plan.starting)
    return plan


def _strike_off(sheet: Sheet) -> list[Machine]:
    """Takes the machines of which nothing is left off the roster. Gives those whose Node can now go."""
    dead = []
    for machine in sheet.roster.at(Stage.CLEANING):
        exists = machine.key in sheet.census.observed
        taken = exists and bool(machine.guid) and not sheet.is_ours(machine, machine.key)
        remains = any(sheet.is_ours(machine, key) for key in (machine.key, *machine.parts))
        # No cloud gives up the parts of a machine that exists, so their going proves that it has vanished.
        gone = not exists and not (machine.vanished_from and remains)
        if gone and machine.name in (sheet.census.nodes or {}):
            dead.append(machine)
        elif taken or not remains:
            del sheet.roster.machines[machine.name]
    return dead


def _node(sheet: Sheet, machine: Machine) -> NodeOrder:
    assert sheet.spec.kubeconfig
    grace = sheet.spec.rules.termination_grace_period
    deadline = machine.since + timedelta(seconds=grace) if grace else None
    return NodeOrder(name=machine.name, kubeconfig=sheet.spec.kubeconfig, since=machine.since, deadline=deadline)


def _report(sheet: Sheet) -> None:
    roster = sheet.roster
    if sheet.order.goal != "run" or (len(seats(sheet)) >= sheet.spec.replicas and not sheet.waits(roster.launching)):
        roster.launching = roster.launching if roster.at(Stage.CREATING, Stage.STARTING) else None
    for reason, back_off in (("LaunchFailed", roster.launching), ("ReplacementFailed", roster.replacing)):
        if back_off:
            cause = back_off.cause.message.removeprefix(f"pool {sheet.spec.name}: ").rstrip(".")
            sheet.report(reason, f"{cause}. The next try is at {back_off.until:%Y-%m-%d %H:%M:%S} UTC")
    if missing := [machine.name for machine in roster.at(Stage.MISSING)]:
        remedy = f"Remove it from etcd, then run `trueup machines replace {sheet.order.owner.name} {missing[0]}`"
        sheet.report("MachineMissing", f"{listed(missing)} no longer exists. {remedy}")
    if lost := [machine.name for machine in roster.at(Stage.LOST)]:
        sheet.report("OwnershipLost", f"{listed(lost)} no longer bears this cluster's mark, so it is left alone")
