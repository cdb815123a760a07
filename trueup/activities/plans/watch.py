"""Makes the watch with which an idle check of a cluster hands its reads to the watcher."""

from collections.abc import Mapping

from trueup.activities.plans.base import Planning
from trueup.model.base import digest_of
from trueup.model.plan import Plan
from trueup.model.resource import Observed
from trueup.model.watch import Watch

_ROUNDS_PER_CHECK = 5
"""A cluster checks once in this many rounds (see `model/rounds.py`). Only that check finds a new node image."""


def watch_after(planning: Planning, plan: Plan, fingerprints: Mapping[str, str]) -> Watch | None:
    """Return the watch, or None if the next check may find work although no read gives another answer."""
    draft, desired = planning.draft, planning.managed.desired
    waits_for_window = any(live.outdated for live in draft.observed.values())
    has_news = plan != Plan(conditions=plan.conditions)
    if desired is None or has_news or waits_for_window or planning.unconfirmed_creates or draft.unread:
        return None
    inside = [key for key, record in draft.records.items() if draft.traits(record).in_kubernetes and not record.retired]
    found = {key: draft.observed[key] for key in inside if key in draft.observed}
    cloud, interval = planning.manifest_kind.provider.name, desired.policy.interval
    watch = Watch.of(cloud, interval, fingerprints, kubernetes_fingerprint(found) if inside else "")
    watch.kubernetes_keys, watch.rounds_per_check = inside, _ROUNDS_PER_CHECK
    return watch


def kubernetes_fingerprint(found: Mapping[str, Observed]) -> str:
    return digest_of({key: [live.fields, live.guid, live.failure] for key, live in found.items()})
