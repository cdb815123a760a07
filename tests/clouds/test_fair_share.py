"""How a worker's activity slots are shared between accounts."""

from contextlib import ExitStack
from contextvars import copy_context

import pytest

from trueup.clouds.fair_share import Deferred, FairShare, claim_slot
from trueup.clouds.protocol import IDLE


def take_all(share, running, account, overload=None, **kind):
    """Start activities in an account until one is deferred, and return how many were admitted."""
    for admitted in range(10_000):
        running.enter_context(share.slot(f"{account}/{admitted}", may_defer=True, **kind))
        try:
            claim_slot(account, overload)
        except Deferred:
            return admitted
    raise AssertionError("none was deferred")


def retry_after(share, workflow_id, *, idle=False):
    def attempt():
        IDLE.set(idle)
        with share.slot(workflow_id, may_defer=True), pytest.raises(Deferred, match="it is busy, so this") as deferred:
            claim_slot("a", "it is busy")
        assert deferred.value.had_no_effect
        return deferred.value.retry_after

    return copy_context().run(attempt)


def test_each_account_leaves_as_many_slots_as_it_takes_and_gets_them_again_once_they_are_free():
    share = FairShare(2000)
    for _ in range(2):
        with ExitStack() as running:
            assert [take_all(share, running, account) for account in "abc"] == [1000, 500, 250]


def test_an_activity_is_deferred_at_its_first_call_or_not_at_all():
    share = FairShare(2)
    with share.slot("admitted", may_defer=True):
        claim_slot("a")
        claim_slot("a", "it is busy")
        with share.slot("deferred", may_defer=True):
            for account in "ab":  # It sends nothing, even if it has put up with the first error.
                with pytest.raises(Deferred, match="a has its whole share"):
                    claim_slot(account)


def test_an_activity_that_may_not_be_deferred_still_counts():
    share = FairShare(4)
    with share.slot("watching", may_defer=False), ExitStack() as running:
        claim_slot("a", "it is busy")
        assert take_all(share, running, "a") == 1


def test_a_few_previews_get_in_however_busy_their_account_is():
    share = FairShare(2000)
    with ExitStack() as running:
        take_all(share, running, "a")
        assert take_all(share, running, "a", "it is busy", is_preview=True) == 64


def test_a_task_that_outlives_its_activity_takes_no_slot():
    share = FairShare(4)
    with share.slot("ended", may_defer=True):
        task = copy_context()
    task.run(claim_slot, "a")

    with ExitStack() as running:
        assert take_all(share, running, "a") == 2


def test_workflows_come_back_one_by_one_each_with_all_its_steps_and_not_behind_idle_checks(monkeypatch):
    monkeypatch.setattr("trueup.clouds.fair_share.time.monotonic", lambda: 0.0)
    share = FairShare(2000)

    assert [retry_after(share, f"idle/{number}", idle=True) for number in range(101)][-1] == pytest.approx(105)
    assert [retry_after(share, name) for name in "abab"] == pytest.approx([5, 6, 5, 6])
