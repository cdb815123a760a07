"""The end of a cluster: deleted, or forgotten."""

from trueup.model.errors import Severity
from trueup.model.status import Phase
from trueup.workflows.pool import sagas as pools
from trueup.workflows.rounds import NoPlan, Rounds


async def delete(rounds: Rounds) -> None:
    state, mailbox, ledger = rounds.state, rounds.mailbox, rounds.state.ledger
    checks = mailbox.pending("reconcile")
    if state.deleting and not pools.go_away(state):
        await (rounds.back_off(checks) if pools.report_blocker(rounds) else pools.wait(rounds))
        return
    request = state.deletions[-1]  # the newest, which may add --whole-group to a delete that is waiting
    plan = await rounds.plan("delete", request)
    if not any(other is request for other in state.deletions):
        return
    if isinstance(plan, NoPlan):
        if _is_refusal(rounds, plan):
            state.deletions = [other for other in state.deletions if other is not request]
            if ledger.stored is None:
                state.failure = plan.condition.message
            mailbox.end(request.request_id, "failed", plan.condition.message)
            return
        rounds.report([plan.condition])
        await rounds.back_off(checks)
        return

    if not state.deleting:
        overtaken = [other.request_id for other in (state.waiting, ledger.saga and ledger.saga.request) if other]
        mailbox.end_all(overtaken, "superseded", "the cluster is being deleted")
        mailbox.log("Deleting", "the delete has begun")
        ledger.owner = plan.owner or ledger.owner
        state.deleting, state.waiting, state.failure, state.setbacks = True, None, None, 0
    if state.pools:
        return  # they go first, and then this plan is out of date
    if not (await rounds.run(plan)).complete:
        await rounds.back_off(checks)
        return
    mailbox.log("Deleted", f"{len(state.leftovers)} left" if state.leftovers else "nothing is left")
    mailbox.end_all([other.request_id for other in state.deletions], "succeeded")
    state.ending = Phase.DELETED


def _is_refusal(rounds: Rounds, plan: NoPlan) -> bool:
    """A delete waits out every fault of the cloud, unless there is no cluster yet to wait in."""
    state = rounds.state
    if state.deleting and len(state.deletions) == 1:
        return False
    unknown = state.ledger.stored is None and not state.deleting
    return plan.condition.reason == "Refused" or (unknown and plan.severity is not Severity.TRANSIENT)


def abandon(rounds: Rounds) -> None:
    """A delete that comes before the first plan of a create has nothing to remove."""
    state = rounds.state
    rounds.mailbox.end_all([request.request_id for request in state.deletions], "succeeded")
    state.ending = Phase.DELETED


def forget(rounds: Rounds) -> None:
    rounds.mailbox.log("Forgotten", "no longer managed; nothing was deleted")
    rounds.mailbox.end_all(rounds.mailbox.pending("forget"), "succeeded")
    rounds.state.ending, rounds.state.pause = Phase.FORGOTTEN, None
