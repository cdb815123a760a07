"""A cloud can answer "not found" for something that it has only just made. To believe that is to leak it."""

import asyncio
from collections.abc import Sequence

from trueup.clouds.protocol import Cloud
from trueup.model.resource import Handle, Inventory, Observed, Owner, Record, State

_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
_UNACKNOWLEDGED = 2  # looks for a create that got no answer, or a refusal


def _looks_due(record: Record | None) -> int:
    """A step that finished has seen its resource. One that did not may have made it, and never seen it."""
    if record is None or not record.owned:
        return 0
    if record.state not in (State.FAILED, State.BLOCKED):
        # That something has vanished is believed at the second telling, since it ends our claim on it.
        return int(record.confirmed and not record.retired and record.state is not State.MISSING)
    return len(_PAUSES) if record.confirmed else _UNACKNOWLEDGED


async def look_again(cloud: Cloud, owner: Owner, absent: Sequence[Handle], inventory: Inventory) -> dict[str, Observed]:
    """Those of the absent that were only slow to show."""
    found: dict[str, Observed] = {}
    for looks, pause in enumerate(_PAUSES):
        doubtful = [h for h in absent if h.key not in found and _looks_due(inventory.get(h.key)) > looks]
        if not doubtful:
            break
        await asyncio.sleep(pause)
        found |= await cloud.observe(owner, doubtful)
    return found
