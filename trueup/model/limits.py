"""The numbers that decide which commands a workflow run issues, and so must never change while it runs."""

from trueup.model.base import Model


class RunLimits(Model):
    """The limits of one workflow run, carried in its input so that a later worker replays it with the same ones.

    The defaults are those of every run whose input states none, such as a cluster's first. Never change one: change
    `workflows/limits.py`, which a run takes up when it continues as new.
    """

    history_events: int = 1000
    """A run continues as new once its history has more events than this, or more than `history_bytes`."""
    history_bytes: int = 4_000_000
    idle_checks: int = 25
    """It also continues as new after this many drift checks that nobody asked for, or fewer if it is watched."""
    steps_in_flight: int = 20
    status_updates: int = 50
    """Roughly how often status is published during one plan."""
    unanswered_creates: int = 2
    """A step is blocked after this many creates whose outcome is unknown."""


class PoolRunLimits(RunLimits):
    """The same limits for a run of a machine pool, whose defaults differ."""

    history_bytes: int = 2_000_000
    steps_in_flight: int = 300
    plan_seconds: int = 1500
    """After this long, a pool stops waiting for its steps and reads its machines again."""
