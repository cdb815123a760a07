"""A control-plane pool's planner beside a model of kubeadm and etcd, which fails the test at any unsafe step."""

import json
from dataclasses import dataclass, replace
from itertools import count

from tests.plan.pool.bench import OWNER, Bench, document, specs_in
from tests.rig.pools import pool
from trueup.clouds.azure.manifest.machine_pools import MACHINES
from trueup.model.errors import CloudError, Severity
from trueup.model.etcd import PLACEHOLDER_ADDRESS, EtcdMember
from trueup.model.kubernetes import Bootstrap, KubernetesAccess, StoredAuthorities
from trueup.model.machine_snapshot import Node
from trueup.model.version import Version

ACCESS = KubernetesAccess(authorities=StoredAuthorities(ca_hash="hash"), endpoint="https://api:6443")


def control(number):
    return f"c-control-{number}"


@dataclass
class Guest:
    """What runs in one machine."""

    bootstrap: Bootstrap
    address: str
    node: str
    is_on: bool = True
    is_stuck: bool = False
    """Its join stops for good once it has added its learner."""
    has_credentials: bool = False
    """Its kubeadm has got past the phases that need its token."""
    member: int | None = None


class EtcdBench(Bench):
    def __init__(self, replicas=3, version="1.33.4", **fields):
        self.guests, self.members, self.tokens, self.ids = {}, {}, set(), count(1)
        self.founders, self.log, self.configured_version = [], [], None
        self.next_is_stuck, self.node_name = False, lambda machine: machine
        super().__init__(replicas=replicas, version=version, **fields)
        self.command.owner = OWNER.model_copy(update={"kubernetes": ACCESS})

    def spec(self):
        fields = {name: value for name, value in self.fields.items() if name != "version"}
        control_plane = pool(name="control", role="control-plane", **fields)
        spec = specs_in(document(control_plane, kubernetes={"version": self.fields["version"]}))[0]
        return spec.resolved(lambda key, output: "resolved")

    def _is_up(self, member):
        return bool(member.name) and any(each.member == member.id and each.is_on for each in self.guests.values())

    @property
    def voters(self):
        return [member for member in self.members.values() if not member.is_learner]

    @property
    def has_quorum(self):
        return 2 * sum(map(self._is_up, self.voters)) > len(self.voters)

    @property
    def member_names(self):
        return sorted(member.name for member in self.members.values())

    def snapshot(self):
        self.kubernetes_answers = self.has_quorum
        running = {each.node for each in self.guests.values() if each.is_on}
        for node in self.nodes.values():
            node.ready = node.name in running
        snapshot = super().snapshot()
        for name in (name for name, guest in self.guests.items() if not guest.is_on):
            snapshot.health[self.machines[name]] = replace(
                snapshot.health[self.machines[name]], off=True, healthy=False
            )
        if self.has_quorum:
            snapshot.tokens = set(self.tokens)
            snapshot.members = [replace(member, is_healthy=self._is_up(member)) for member in self.members.values()]
        elif self.guests:
            snapshot.kubernetes_error = CloudError(Severity.BLOCKED, "KubernetesUnreachable", "no answer")
        return snapshot

    def boot(self):
        """Take each machine's kubeadm one phase further, and return whether any moved."""
        return any([self._advance(name, guest) for name, guest in self.guests.items() if guest.is_on])  # noqa: C419

    def _advance(self, name, guest):
        member = self.members.get(guest.member)
        if guest.member is None and guest.bootstrap.role == "founder":
            self.founders.append(name)
            self._start(guest, self._add_member(guest, is_learner=False))
        elif not self.has_quorum:
            return False
        elif guest.member is None:
            # etcd takes one learner at a time, and only while every voter is connected.
            if (
                not (name in self.tokens or guest.has_credentials)
                or len(self.voters) < len(self.members)
                or not all(map(self._is_up, self.voters))
            ):
                return False
            assert self.configured_version == f"v{guest.bootstrap.pool.version}"
            self._add_member(guest, is_learner=True)
        elif member and not member.name and not guest.is_stuck:
            self._start(guest, member)
        elif member and member.name and member.is_learner:
            self.members[member.id] = replace(member, is_learner=False)
            self.log.append(f"promote {name}")
        else:
            return False
        return True

    def _add_member(self, guest, *, is_learner):
        guest.member = next(self.ids)
        self.members[guest.member] = EtcdMember(guest.member, "", guest.address, is_learner)
        return self.members[guest.member]

    def _start(self, guest, member):
        self.members[member.id] = replace(member, name=guest.node)
        facts = {
            "addresses": [guest.address],
            "created_at": self.now,
            "version": Version.parse(guest.bootstrap.pool.version),
        }
        self.nodes[guest.node] = Node(
            True, name=guest.node, is_control_plane=True, control_plane_is_ready=True, **facts
        )

    def remove(self, key):
        if key.startswith(MACHINES.kind):
            self.guests.pop(key.rpartition("/")[2], None)
        super().remove(key)

    def _perform(self, step):
        kind, _, name = step.key.partition("/")
        if kind in MACHINES.traits:
            return self._perform_in_cloud(step, kind)
        if not self.has_quorum:
            return False
        if kind == "bootstrapToken":
            (self.tokens.discard if step.action == "delete" else self.tokens.add)(name)
        elif kind == "kubeadmConfig":
            self.configured_version = json.loads(step.fields["configuration"])["kubernetesVersion"]
        elif step.action == "create":
            if len(self.voters) < len(self.members):
                return False
            placeholder = EtcdMember(next(self.ids), "", PLACEHOLDER_ADDRESS, is_learner=True)
            self.members[placeholder.id] = placeholder
            self.log.append("add placeholder")
        elif removed := self.members.pop(int(name, 16), None):
            assert self.has_quorum, f"removing {removed} lost the quorum"
            self.log.append(f"remove {removed.name or ('placeholder' if removed.is_placeholder else 'learner')}")
        return True

    def _perform_in_cloud(self, step, kind):
        name, is_new = step.key.rpartition("/")[2], step.key not in self.cloud
        if kind == MACHINES.kind and step.action == "delete" and name in self.guests:
            assert self.command.goal != "run" or self.guests[name].member not in self.members, f"{name} is a member"
            self.log.append(f"delete {name}")
        if not super()._perform(step):
            return False
        if is_new and step.action == "create" and kind == "networkInterface":
            taken = {live.outputs.get("address") for live in self.cloud.values()}
            self.cloud[step.key].outputs["address"] = next(
                f"10.0.0.{n}" for n in count(4) if f"10.0.0.{n}" not in taken
            )
        if is_new and step.action == "create" and kind == MACHINES.kind:
            del self.nodes[name]  # A Node appears only when its machine joins.
            address = self.cloud[step.key.replace(kind, "networkInterface") + "-nic"].outputs["address"]
            bootstrap = Bootstrap.in_field(step.fields["cloudInit"])
            self.guests[name] = Guest(bootstrap, address, self.node_name(name), is_stuck=self.next_is_stuck)
            self.next_is_stuck = False
            self.log.append(f"create {name}")
        return True

    def settle(self):
        """Run passes and let machines boot until neither has anything to do. Return the conditions by reason."""
        for _ in range(200):
            conditions = super().settle()
            if not self.boot():
                return conditions
        raise AssertionError("the machines never come to rest")

    def vanish(self, *numbers):
        for number in numbers:
            self.remove(self.machines[control(number)])


def founded(**fields):
    bench = EtcdBench(**fields)
    assert bench.settle() == {}
    bench.log.clear()
    return bench
