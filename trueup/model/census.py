"""What a cloud says of its machines: how they are built, and how each is doing. None of it leaves an activity."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from trueup.model.machine import Machine
from trueup.model.pool import PoolSpec
from trueup.model.resource import Graph, Handle, Observed, Owner, Resource


@dataclass(frozen=True)
class Reason:
    """A cloud's own reason to replace a machine."""

    name: str
    outage: bool = False  # it explains why the machine is down, so the breaker does not count that machine


@dataclass(frozen=True)
class MachineKinds:
    """A cloud's pure half of machine pools."""

    kind: str  # of the machine itself, whose outputs are `size`, `zone` and `born`
    reasons: tuple[Reason, ...]  # most urgent first
    shortages: Set[str]  # error codes that mean: try another size or zone
    in_place: Set[str]  # collections of entries that are repaired on a running machine, as tags are
    pools: Callable[[Any, Graph], list[PoolSpec]]
    # One machine's resources, each after what it needs. One with `must_exist` is made by the cloud with the machine.
    parts: Callable[[Owner, PoolSpec, Machine], list[Resource]]
    # What all of a pool's machines use, given the region's zones.
    shared: Callable[[Owner, PoolSpec, list[str]], list[Resource]]
    locate: Callable[[Owner, str], Handle]  # by key


@dataclass
class Vitals:
    off: bool  # known to be running nothing, so there is nothing to drain
    healthy: bool
    reasons: list[str] = field(default_factory=list)


@dataclass
class Node:
    ready: bool
    protected: bool = False  # by a do-not-disrupt annotation


@dataclass
class Census:
    """One look at a pool."""

    observed: dict[str, Observed]  # by key: machines and their parts, other people's too
    vitals: Mapping[str, Vitals] = field(default_factory=dict)  # by the machine's key
    zones: list[str] = field(default_factory=list)  # the region's
    nodes: Mapping[str, Node] | None = None  # None without a kubeconfig, or when Kubernetes did not answer
