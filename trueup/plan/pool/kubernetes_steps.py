"""Plans a pass's writes inside Kubernetes: bootstrap tokens, kubeadm's configuration, and etcd's members."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from trueup.model.etcd import PLACEHOLDER_KEY
from trueup.model.fields import Fields
from trueup.model.kubernetes import BOOTSTRAP_TOKEN, ETCD_MEMBER, KUBEADM_CONFIG
from trueup.model.machine import LAUNCHING, Machine, MachineStage
from trueup.model.plan import Action, Step
from trueup.model.resource import Handle, ResourceState
from trueup.plan.diff import differing
from trueup.plan.pool.control_plane import ControlPlane
from trueup.plan.pool.draft import PoolPlanDraft

_SECONDS_TO_CREATE = 900
"""A token lasts this much longer than `readyTimeout`, since it is made before its machine is."""


@dataclass
class KubernetesSteps:
    """The steps of one pass that are not the cloud's. A pool without `spec.kubernetes` has none."""

    draft: PoolPlanDraft
    steps: list[Step] = field(default_factory=list)

    def before_create(self, machine: Machine) -> list[str]:
        """Add what a machine needs in order to join, and return the ids that its own create must wait for."""
        kubernetes = self.draft.spec.kubernetes
        if kubernetes is None or machine.first:
            return []
        step_ids = [self._create_token(machine)]
        # A machine that was launched before the version changed must not be given the new one's configuration.
        if self.draft.spec.control_plane and self.draft.has_current_version(machine):
            fields = {
                "configuration": json.dumps(kubernetes.cluster_configuration, sort_keys=True),
                "reachesKubelets": True,
            }
            step_ids.append(self._add(Action.UPDATE, KUBEADM_CONFIG, "kubeadm-config", fields))
        return step_ids

    def tidy_tokens(self) -> dict[str, str]:
        """Keep a token only for a machine that has yet to join. Return each delete's id, by the machine's name."""
        draft, tokens = self.draft, self.draft.snapshot.tokens
        if tokens is None:
            return {}
        for machine in draft.at_rest(MachineStage.STARTING):
            if not (machine.first or machine.name in tokens or draft.node_of(machine)):
                self._create_token(machine)  # It has expired, as it can during a long pause.
        joining = {machine.name for machine in draft.inventory.in_stage(*LAUNCHING)}
        spent = sorted(name for name in tokens - joining - draft.in_flight.keys() if draft.is_own_name(name))
        return {name: self._add(Action.DELETE, BOOTSTRAP_TOKEN, name) for name in spent}

    def change_members(self) -> None:
        """Remove the member that is due, or else add the placeholder if that is."""
        if (control_plane := ControlPlane.of(self.draft)) is None:
            return
        if due := control_plane.next_to_remove():
            member, machine = due
            # A member's API server stops working with it, so it leaves the load balancer first.
            after = self._leave_balancers(machine) if machine and member.is_healthy else []
            self._add(Action.DELETE, ETCD_MEMBER, member.label, after=after, key=member.key)
        elif control_plane.needs_placeholder():
            self._add(Action.CREATE, ETCD_MEMBER, "placeholder", key=PLACEHOLDER_KEY)

    def _leave_balancers(self, machine: Machine) -> list[str]:
        draft, steps = self.draft, []
        for part in (part for part in draft.resources_of(machine) if draft.is_owned(part.key)):
            outside = dict.fromkeys(draft.kinds.mutable_entries(part))
            if fields := differing(outside, draft.snapshot.observed[part.key].fields, draft.kinds.traits[part.kind]):
                draft.records[part.key].state = ResourceState.PENDING
                steps.append(Step(action=Action.DETACH, key=part.key, fields=fields, note="from its load balancers"))
        self.steps += steps
        return [step.id for step in steps]

    def _create_token(self, machine: Machine) -> str:
        seconds = round(self.draft.spec.rules.ready_timeout) + _SECONDS_TO_CREATE
        fields = {"nonce": machine.token_nonce, "seconds": str(seconds)}
        return self._add(Action.CREATE, BOOTSTRAP_TOKEN, machine.name, fields)

    def _add(
        self,
        action: Action,
        kind: str,
        name: str,
        fields: Fields | None = None,
        after: Sequence[str] = (),
        key: str = "",
    ) -> str:
        key = key or f"{kind}/{name}"
        self.draft.records.add(Handle(key=key, kind=kind, name=name, id=key))
        self.steps.append(Step(action=action, key=key, fields=fields or {}, after=list(after)))
        return self.steps[-1].id
