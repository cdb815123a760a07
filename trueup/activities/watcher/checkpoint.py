"""What one attempt of the watcher's activity leaves for the next, in its heartbeats."""

import json
import zlib
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple, Self

from temporalio import activity


class Checkpoint(NamedTuple):
    """The details of a heartbeat, in their order."""

    listed_at: str
    """When the workflows were last listed. Their rounds since then may not have been taken."""
    compressed_ids: bytes = zlib.compress(b"[]")
    """The ids of the workflows that were watched, for an attempt that cannot list them."""

    @classmethod
    def of(cls, listed_at: datetime, workflow_ids: Iterable[str]) -> Self:
        return cls(listed_at.isoformat(), zlib.compress(json.dumps(sorted(workflow_ids)).encode()))

    @classmethod
    def of_earlier_attempt(cls) -> Self:
        info = activity.info()
        return cls(*info.heartbeat_details or [info.scheduled_time.isoformat()])

    def workflow_ids(self) -> list[str]:
        return list(json.loads(zlib.decompress(self.compressed_ids)))
