"""The members of a cluster's etcd, and the arithmetic of its quorum."""

from collections.abc import Sequence
from dataclasses import dataclass

from trueup.model.kubernetes import ETCD_MEMBER

PLACEHOLDER_KEY, PLACEHOLDER_ADDRESS = f"{ETCD_MEMBER}/placeholder", "127.0.0.1"
"""A learner that never starts. etcd takes one learner at a time, so no machine can join while this one is there."""


@dataclass(frozen=True)
class EtcdMember:
    """One member, as etcd lists it."""

    id: int
    name: str
    """The name of its Node. It is empty for a member that was added and has never started."""
    address: str
    """The address at which its peers reach it."""
    is_learner: bool = False
    is_healthy: bool = False
    is_leader: bool = False

    @property
    def key(self) -> str:
        return f"{ETCD_MEMBER}/{self.id:x}"

    @property
    def is_placeholder(self) -> bool:
        return self.is_learner and not self.name and self.address == PLACEHOLDER_ADDRESS

    @property
    def label(self) -> str:
        if self.is_placeholder:
            return "placeholder"
        return self.name or f"{self.id:x} at {self.address}"


def quorum(voters: int) -> int:
    return voters // 2 + 1


def keeps_quorum_without(members: Sequence[EtcdMember], leaving: EtcdMember) -> bool:
    """Return whether the healthy members that stay are a quorum of all that stay. A learner has no vote."""
    voters = [member for member in members if not member.is_learner and member.id != leaving.id]
    return sum(member.is_healthy for member in voters) >= quorum(len(voters))
