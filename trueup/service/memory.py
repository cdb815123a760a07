"""What bounds a worker's memory: the number of workflows that it keeps, and how soon it frees the others."""

import asyncio
import ctypes
import gc
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from trueup.clouds.protocol import Settings
from trueup.model.errors import Refused

_CACHED_WORKFLOWS = 250
"""Each takes about 500 KB. One that is watched is needed so rarely that replaying its short history is cheaper."""
_FEWEST_CACHED_WORKFLOWS = 32
"""Temporal's SDK needs room for every workflow task that the worker runs at once."""
_FREE_EVERY = 30.0


def cached_workflows(settings: Settings) -> int:
    text = settings.get("TRUEUP_CACHED_WORKFLOWS", "").strip() or str(_CACHED_WORKFLOWS)
    if not (text.isdecimal() and len(text) < 8 and int(text) >= _FEWEST_CACHED_WORKFLOWS):
        raise Refused(
            f"TRUEUP_CACHED_WORKFLOWS is {text!r}. Use a whole number from {_FEWEST_CACHED_WORKFLOWS} to 9999999"
        )
    return int(text)


@asynccontextmanager
async def freeing_memory() -> AsyncIterator[None]:
    """Collect garbage by the clock for the length of the block, and return the freed pages to the system.

    A run that has ended holds reference cycles, so only a full collection frees it. Python starts one by counting
    objects, and cannot see the payloads behind them, so left to itself a worker grows for many minutes at a time.
    """

    async def free_regularly() -> None:
        while True:
            await asyncio.sleep(_FREE_EVERY)
            gc.collect()
            if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
                trim(0)  # Only glibc has this, and needs it.

    # By default, parsing one page of a listing sets off dozens of collections, and a burst of runs too few full ones.
    gc.set_threshold(10_000, 2, 2)
    gc.freeze()  # What has been imported stays for good, so no collection needs to visit it.
    task = asyncio.create_task(free_regularly())
    try:
        yield
    finally:
        task.cancel()
