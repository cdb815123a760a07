"""The times at which a watched workflow's resources are read directly, because a stale listing could hide a change.

Each such time is a round. The workflow takes some of its rounds, with a whole check, and the watcher takes the others,
which costs Temporal nothing. Both compute the times from a hash of the workflow's id, so they agree without exchanging
a message. A watcher that restarts keeps to the same times, and a fleet's rounds are spread evenly.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count

from trueup.model.base import digest_of
from trueup.model.watch import Watch

_INTERVALS_BETWEEN_ROUNDS = 10.5
"""This keeps a stale listing from hiding drift for over eleven intervals. Rounds are most of the reads at rest."""
LONGEST_BETWEEN_CHECKS = 3600.0
"""Time alone can make work, as when a machine expires, so a long interval is not multiplied beyond these seconds."""


def next_check(watch: Watch, workflow_id: str, after: datetime) -> datetime:
    """Return the time of the next round that the workflow takes itself."""
    return next(time for time, is_check in _rounds(watch, workflow_id, after) if is_check)


def next_round_of_watcher(watch: Watch, workflow_id: str, after: datetime) -> datetime | None:
    """Return the time of the next round that the watcher takes, or None if the workflow takes them all."""
    if _rounds_per_check(watch) == 1:
        return None
    return next(time for time, is_check in _rounds(watch, workflow_id, after) if not is_check)


def _rounds(watch: Watch, workflow_id: str, after: datetime) -> Iterator[tuple[datetime, bool]]:
    """Yield the time of each round, and whether the workflow takes it."""
    period, per_check = _period(watch), _rounds_per_check(watch)
    own_offset = int(digest_of({"id": workflow_id})[:8], 16) / 2**32 * period * per_check
    past, seconds_since = divmod(after.timestamp() - own_offset, period)
    for ahead in count(1):
        yield after + timedelta(seconds=ahead * period - seconds_since), (int(past) + ahead) % per_check == 0


def _period(watch: Watch) -> float:
    return max(min(watch.interval * _INTERVALS_BETWEEN_ROUNDS, LONGEST_BETWEEN_CHECKS), watch.interval)


def _rounds_per_check(watch: Watch) -> int:
    return max(min(watch.rounds_per_check, int(LONGEST_BETWEEN_CHECKS // _period(watch))), 1)
