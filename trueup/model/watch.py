"""What passes between the watcher and the workflows, of clusters and of pools, that it watches for."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import datetime
from typing import Self

from pydantic import Field

from trueup.model.base import Model, digest_of
from trueup.model.resource import ClusterIdentity, Record

WATCH_FOR_DRIFT = "WatchForDrift"
WATCH_CLOUDS = "WatchClouds"
READ_KUBERNETES = "ReadKubernetes"
READ_NODES = "ReadNodes"

WATCH_MEMO = "watch"
ACCEPTED_SIGNAL = "watch_accepted"
"""The watcher repeats a workflow's reads from now on. The signal carries the `scope` of the watch."""
WAKE_SIGNAL = "wake_up"
"""A read has given another answer, or none. It is only a hint, so the workflow reads for itself before it acts."""
WATCHER_SIGNALS = (ACCEPTED_SIGNAL, WAKE_SIGNAL)

LONGEST_PACE = 600.0
"""The watcher paces itself by the shortest interval that it watches for, and by this many seconds at most."""


def watcher_id(task_queue: str) -> str:
    return f"watcher/{task_queue}"


class Watch(Model):
    """The reads of a check that found nothing to do. While they give the same answers, so would another check."""

    cloud: str
    interval: float = Field(gt=0)
    reads: str
    """Each read's address and the fingerprint of its answer. They are compressed, since they go into a memo."""
    scope: str
    """A digest of what the watcher is asked to do, which is all of the above but the fingerprints."""
    kubernetes: str = ""
    """A fingerprint of what the check read from Kubernetes, if it read anything. The workflow compares this itself."""
    kubernetes_keys: list[str] = Field(default_factory=list)
    """The keys of the resources that a cluster has inside Kubernetes."""
    rounds_per_check: int = 1
    """The workflow takes one in this many of its rounds itself. A pool takes all, because its machines expire."""

    @classmethod
    def of(cls, cloud: str, interval: float, fingerprints: Mapping[str, str], kubernetes: str = "") -> Self:
        reads = b64encode(zlib.compress(json.dumps(fingerprints, sort_keys=True).encode())).decode()
        scope = digest_of({"cloud": cloud, "interval": interval, "addresses": sorted(fingerprints)})
        return cls(cloud=cloud, interval=interval, reads=reads, scope=scope, kubernetes=kubernetes)

    def fingerprints(self) -> dict[str, str]:
        return dict(json.loads(zlib.decompress(b64decode(self.reads))))


class WatchStatus(Model):
    """A workflow's memo about its watch. The watcher reads it from Temporal's listing, which needs no worker."""

    watch: Watch
    accepted: bool = False
    """The watcher has said that it repeats the watch's reads."""
    is_current: bool = True
    """Nothing has been planned since the check that made the watch."""
    next_check: datetime | None = None
    """When the workflow reads the cloud itself although it has not been woken."""
    is_woken: bool = False
    """The run before this one was woken, and continued as new before it had checked."""


class KubernetesCheck(Model):
    """The input of the activity that reads only the resources that a cluster has inside Kubernetes."""

    owner: ClusterIdentity
    records: list[Record]
