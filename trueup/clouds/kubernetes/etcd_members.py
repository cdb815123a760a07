"""Removes a member from etcd, and adds the placeholder. kubeadm adds every other member, as its machine joins."""

from collections.abc import Sequence

from trueup.clouds.kubernetes.driver import KubernetesDriver
from trueup.clouds.kubernetes.etcd import etcd_of
from trueup.clouds.protocol import WriteResult
from trueup.clouds.write_deadline import require_before_deadline
from trueup.model.errors import CloudError, Severity
from trueup.model.etcd import PLACEHOLDER_KEY, EtcdMember, keeps_quorum_without
from trueup.model.fields import Fields
from trueup.model.resource import ClusterIdentity, Handle, Observed, OwnerTags, Record


class EtcdMemberDriver(KubernetesDriver):
    """The driver of etcd's members. A step names a member by its id, which etcd never gives to another."""

    async def observe(self, owner: ClusterIdentity, handles: Sequence[Handle]) -> dict[str, Observed]:
        assert owner.kubernetes
        async with etcd_of(self.settings, owner.kubernetes) as etcd:
            # The health of a member that is to go does not matter, and asking a dead one would only cost time.
            members = await etcd.members(skip=[handle.name for handle in handles])
        # The plan has matched each of these members to one of the pool's machines.
        tags, present = OwnerTags(owner.name, owner.uid), {member.key for member in members}
        present |= {PLACEHOLDER_KEY for member in members if member.is_placeholder}
        return {h.key: Observed(h.id, {}, tags, body={"members": members}) for h in handles if h.key in present}

    async def write(
        self, owner: ClusterIdentity, record: Record, live: Observed | None, fields: Fields, retry: bool
    ) -> WriteResult:
        """Add the placeholder. etcd refuses that if a machine has become a learner since the plan."""
        assert owner.kubernetes
        async with etcd_of(self.settings, owner.kubernetes) as etcd:
            through = max(await etcd.members(), key=lambda each: (each.is_leader, each.is_healthy))
            require_before_deadline()
            await etcd.add_placeholder(through)
        return WriteResult()

    async def delete(self, owner: ClusterIdentity, record: Record, live: Observed) -> WriteResult:
        """Remove the member, unless another has gone down since the plan and the quorum would be lost."""
        assert owner.kubernetes
        members: list[EtcdMember] = live.body["members"]
        member = next(each for each in members if each.key == record.key)
        if not keeps_quorum_without(members, member):
            raise CloudError(Severity.BLOCKED, "QuorumAtRisk", "too few healthy members would be left")
        voters = [each for each in members if each.is_healthy and not each.is_learner and each is not member]
        successor = max(voters, key=lambda each: each.is_leader)
        async with etcd_of(self.settings, owner.kubernetes) as etcd:
            if member.is_leader:
                await etcd.hand_over(member, successor)
            require_before_deadline()
            await etcd.remove(member, through=successor)
        return WriteResult()
