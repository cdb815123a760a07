"""The limits that this release gives to each new run. They are safe to change, since a run keeps those in its input."""

from temporalio import workflow

from trueup.model.limits import PoolRunLimits, RunLimits

CLUSTER_LIMITS = RunLimits(
    history_events=1000,
    history_bytes=4_000_000,
    idle_checks=25,  # A worker holds each check's input until the run ends.
    steps_in_flight=20,
    status_updates=50,  # Each one takes time in proportion to the inventory, on replay too.
)

POOL_LIMITS = PoolRunLimits(
    history_events=1000,
    history_bytes=2_000_000,
    steps_in_flight=300,  # Machines do not wait for each other, so a whole pool is launched at once.
    plan_seconds=1500,  # An operation that never ends must not keep the pool from looking at its other machines.
)

ROLLOUT_LIMITS = RunLimits(history_events=1000, history_bytes=4_000_000)


def history_is_full(limits: RunLimits, times: int = 1) -> bool:
    """Return whether the run should continue as new because its history has passed so many `times` its limits."""
    info = workflow.info()
    too_many = info.get_current_history_length() > times * limits.history_events
    return too_many or info.get_current_history_size() > times * limits.history_bytes
