"""A worker's Prometheus metrics.

No label here holds a cluster's name or a user's text, so the number of series is bounded.
"""

from prometheus_client import Counter, Gauge, Histogram

_DURATION_BUCKETS = (1, 2.5, 5, 15, 30, 60, 120, 300, 600, 1200, 3600)

CLOUD_CALLS = Counter("trueup_cloud_calls", "Calls to a cloud, by its answer.", ["cloud", "method", "status", "code"])
THROTTLED = Counter("trueup_cloud_throttled", "Calls that a cloud refused for their rate.", ["cloud"])
DRIFT_CHECKS = Counter("trueup_drift_checks", "Checks for drift that read the whole cluster.")
DRIFT_FOUND = Counter("trueup_drift_found", "Resources that differed from their manifest, at each check.")
DRIFT_REPAIRED = Counter("trueup_drift_repaired", "Resources that were brought back to their manifest.")
WATCHED = Gauge("trueup_watched", "Clusters and pools that the watcher watches for, on the worker that runs it.")
WAKE_UPS = Counter("trueup_wake_ups", "Signals with which the watcher had a cluster or a pool check for drift.")
ENTRIES_ADDED = Counter(
    "trueup_entries_added", "Rules, routes and other entries that others added to what trueup owns."
)
STEPS = Counter("trueup_steps", "Attempts at a step on one resource.", ["action", "kind", "result"])
SAGA_SECONDS = Histogram(
    "trueup_saga_duration_seconds",
    "How long a cluster spent in a working phase, and the phase that followed.",
    ["phase", "then"],
    buckets=_DURATION_BUCKETS,
)
WEBHOOK_REQUESTS = Counter("trueup_webhook_requests", "Attempts to post an event to the webhook.", ["result"])
WEBHOOK_DROPPED = Counter("trueup_webhook_dropped", "Events that were given up, and never delivered.", ["cause"])
for _cause in ("overflow", "refused", "expired"):
    WEBHOOK_DROPPED.labels(_cause)  # Prometheus sees no increase in a series that appears with its first count.
FAULTS = Counter("trueup_faults", "Errors that trueup did not expect. Each is a bug, and has a traceback in the log.")


def count_cloud_call(cloud: str, method: str, status: int, code: str = "", *, throttled: bool = False) -> None:
    """Count one call to a cloud. `status` is 0 if no response came, and `code` is the cloud's error code."""
    CLOUD_CALLS.labels(cloud, method, status, code[:80]).inc()
    THROTTLED.labels(cloud).inc(throttled)
