"""The activities that read the cloud and decide what to do. They write nothing."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from temporalio import activity

from trueup.activities.allow_list import AllowList
from trueup.activities.failures import as_application_errors
from trueup.activities.heartbeat import heartbeating
from trueup.activities.plans.apply import ApplyPlanning
from trueup.activities.plans.base import Planning
from trueup.activities.plans.compensation import RollbackPlanning
from trueup.activities.plans.delete import DeletePlanning
from trueup.activities.plans.kubernetes import under_newest_key
from trueup.activities.plans.repair import RepairPlanning
from trueup.activities.plans.watch import kubernetes_fingerprint, watch_after
from trueup.activities.validation import cluster_name, load_manifest
from trueup.clouds import readings
from trueup.clouds.connections import Connections
from trueup.clouds.loader import LoadedManifest
from trueup.clouds.protocol import IDLE
from trueup.model import contracts
from trueup.model.base import digest_of
from trueup.model.contracts import PlanInput
from trueup.model.errors import UnknownCluster, UnreadableRun
from trueup.model.plan import Plan, Preview
from trueup.model.plan_basis import PlanBasis
from trueup.model.request import Request
from trueup.model.resource import ClusterIdentity
from trueup.model.state import ManagedState
from trueup.model.status import Phase
from trueup.model.watch import READ_KUBERNETES, KubernetesCheck
from trueup.temporal.cluster_client import ClusterClient

_PLANNING: dict[str, type[Planning]] = {
    "apply": ApplyPlanning,
    "repair": RepairPlanning,
    "report": RepairPlanning,
    "rollback": RollbackPlanning,
    "delete": DeletePlanning,
}
_UID_OF_NEW_CLUSTER = "(made at creation)"


@dataclass
class PlanningActivities:
    """Makes the plan that a workflow runs, and the preview of it that a person reads."""

    connections: Connections
    cluster_client: ClusterClient

    @activity.defn(name=contracts.MAKE_PLAN)
    async def make_plan(self, plan_input: PlanInput) -> Plan:
        async with heartbeating():
            with as_application_errors():
                IDLE.set(plan_input.idle)
                if plan_input.idle and plan_input.managed.desired is None:
                    plan_input.managed = await self._state_left_out(plan_input.managed.owner)
                offered = load_manifest(plan_input.request) if plan_input.request else None
                with readings.recording(enabled=plan_input.idle) as fingerprints:
                    planning = await _PLANNING[plan_input.purpose](self.connections, plan_input, offered).run()
                plan = planning.plan()
                if plan_input.request is None:  # An apply's first plan reseals by itself, and a delete has no need to.
                    plan.resealed = under_newest_key(self.connections.settings, plan_input.managed.owner.kubernetes)
                if plan_input.idle:
                    plan.watch = watch_after(planning, plan, fingerprints)
                return plan

    async def _state_left_out(self, owner: ClusterIdentity) -> ManagedState:
        """Ask the workflow for its state. An idle check that release 0.1.0 scheduled carries only a digest of it."""
        managed = await self.cluster_client.managed(owner.name)
        if managed is None or managed.desired is None:
            raise UnknownCluster(owner.name)
        AllowList(self.connections.settings).require(managed)
        return managed

    @activity.defn(name=READ_KUBERNETES)
    async def read_kubernetes(self, check: KubernetesCheck) -> str:
        """Return the fingerprint of a cluster's resources inside Kubernetes, which the watcher does not read."""
        if under_newest_key(self.connections.settings, check.owner.kubernetes):
            return ""  # This matches no fingerprint, so a whole check follows, and that reseals the authorities.
        async with heartbeating():
            with as_application_errors():
                IDLE.set(True)
                return kubernetes_fingerprint(await self.connections.observe(check.owner, check.records))

    @activity.defn(name=contracts.PREVIEW_PLAN)
    async def preview_plan(self, value: Any) -> Preview:
        async with heartbeating():
            with as_application_errors():
                request = Request.read(value)
                offered = load_manifest(request)
                name = cluster_name(request, offered)
                managed = await self.cluster_client.managed(name)
                if managed:
                    request.require_uid(name, managed.owner.uid)
                if offered and offered.manifest.spec.deleted:
                    if managed is None and not request.delete:
                        return await self._preview_of_absent(name, offered)
                    request.adopt, request.delete = request.adopt and request.delete, True
                if managed is None and (offered is None or request.uid or (request.delete and not request.adopt)):
                    raise UnknownCluster(name)
                if not (request.delete or (managed and managed.stored)):
                    request.require_manifest()
                managed = managed or ManagedState(owner=ClusterIdentity(name=name, uid=_UID_OF_NEW_CLUSTER))
                request.allow_destroy = True  # A preview shows the removals, so that they can be agreed to.
                plan_input = PlanInput(
                    purpose="delete" if request.delete else "apply", managed=managed, request=request
                )
                status = (await self.cluster_client.progress(name)).status if managed.stored else None
                planning = await _PLANNING[plan_input.purpose](self.connections, plan_input, offered, status).run()
                preview = await planning.preview()
                if not (managed.stored or request.delete) and (when := await self.cluster_client.deleted_at(name)):
                    warning = f"cluster {name} was deleted on {when:%Y-%m-%d at %H:%M} UTC, and this creates it again"
                    preview.warnings.insert(0, f"{warning}. To keep it deleted, remove its file or set spec.deleted")
                return preview

    async def _preview_of_absent(self, name: str, loaded: LoadedManifest) -> Preview:
        """Return the empty plan of a cluster that is declared deleted, and that is not being managed."""
        manifest = loaded.manifest
        owner = ClusterIdentity(name=name, uid="", kind=manifest.kind, scope=manifest.scope())
        target = self.connections.cloud(owner).target(owner)
        basis = PlanBasis(
            manifest=digest_of(manifest.to_json()), uid="", revision="", saga="", target=target, adopt=False
        )
        preview = Preview(name=name, target=target, basis=basis)
        with suppress(UnknownCluster, UnreadableRun):
            if (await self.cluster_client.progress(name)).status.phase is Phase.FORGOTTEN:
                preview.warnings.append(
                    f"cluster {name} is no longer managed, so its resources stay. `delete -f FILE --adopt` removes them"
                )
        return preview
