"""What bounds a worker's memory: the number of workflows that it keeps, and how soon it frees the others."""

import gc

from trueup.clouds.protocol import Settings
from trueup.model.errors import Refused

_CACHED_WORKFLOWS = 500
"""Each takes about 300 KB. One that is watched is needed so rarely that replaying its short history is cheaper."""
_FEWEST_CACHED_WORKFLOWS = 32
"""Temporal's SDK needs room for every workflow task that the worker runs at once."""


def cached_workflows(settings: Settings) -> int:
    text = settings.get("TRUEUP_CACHED_WORKFLOWS", "").strip() or str(_CACHED_WORKFLOWS)
    if not (text.isdecimal() and len(text) < 8 and int(text) >= _FEWEST_CACHED_WORKFLOWS):
        raise Refused(
            f"TRUEUP_CACHED_WORKFLOWS is {text!r}. Use a whole number from {_FEWEST_CACHED_WORKFLOWS} to 9999999"
        )
    return int(text)


def tune_garbage_collector() -> None:
    """Collect new objects less often than Python would, and old ones no less often.

    By default, parsing one page of a listing sets off dozens of collections. A run that has ended is old, and holds
    reference cycles, so only a full collection frees it.
    """
    gc.set_threshold(10_000, 2, 2)
