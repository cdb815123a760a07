"""What every kind of plan shares: whose cluster it is for, how it reads the cloud, and what it returns."""

from collections.abc import Iterable, Sequence, Set
from datetime import UTC, datetime
from typing import Self

from trueup.activities.eventual_consistency import look_again, recheck_unconfirmed_creates
from trueup.activities.plans import in_kubernetes
from trueup.activities.plans.preview import cluster_warnings, other_cluster_warnings
from trueup.clouds.connections import Connections
from trueup.clouds.loader import LoadedManifest
from trueup.clouds.registry import manifest_kind
from trueup.manifest.schema import Manifest
from trueup.manifest.stored import load_stored
from trueup.model.base import digest_of
from trueup.model.contracts import PlanInput
from trueup.model.errors import CloudError, Refused, Severity, UnknownCluster
from trueup.model.plan import DesiredState, Plan, Preview
from trueup.model.plan_basis import PlanBasis
from trueup.model.resource import ClusterIdentity, ContainedResource, Graph, Handle, Record
from trueup.model.revision import FINAL_REVISION, revision_at
from trueup.model.status import Condition, Status
from trueup.plan import assigned_ids
from trueup.plan.draft import PlanDraft
from trueup.plan.stale_state import STATE_OUTDATED, UNTIL_NEXT_APPLY, everything_vanished, why_outdated


class Planning:
    """One attempt at a plan. A subclass's `decide` reads what it needs, and hands that to the pure planner."""

    def __init__(
        self, connections: Connections, input: PlanInput, loaded: LoadedManifest | None, status: Status | None = None
    ) -> None:
        """`loaded` is the request's manifest. `status` is the running cluster's, if a person will read the plan."""
        self.connections, self.input, self.managed, self.status = connections, input, input.managed, status
        self.offered = loaded.manifest if loaded else None
        """The manifest that this plan takes in. It is None if the plan goes on with one that is stored."""
        if status and self.managed.stored and input.purpose == "apply" and not loaded:
            self.offered = self._load_stored(self.managed.stored)  # A preview by name plans the stored manifest.
        self.owner = self._owner().model_copy(update={"revision": self._revision()})
        self.manifest_kind = manifest_kind(self.owner.kind)
        self.cloud = connections.cloud(self.owner)
        self.draft = PlanDraft(self.owner, self.manifest_kind.kinds, self.managed.inventory, {})
        if loaded and input.purpose == "apply":
            # These are conditions, because whoever starts a workflow from Temporal's own tools is shown no plan.
            self.draft.conditions += [Condition(reason="ImportWarning", message=text) for text in loaded.warnings]
        self.unconfirmed_creates = self.managed.unconfirmed_creates
        self.file_digests: dict[str, str] = {}
        """By add-on, the digest of its file, if this plan takes in a manifest to apply."""

    async def decide(self) -> None:
        raise NotImplementedError

    async def run(self) -> Self:
        await self.decide()
        draft = self.draft
        if draft.refusals:
            raise Refused("\n".join(draft.refusals[:20]))
        self.unconfirmed_creates = await recheck_unconfirmed_creates(self.connections, draft, self.unconfirmed_creates)
        # An operation stays on record for the step that will wait for it. If there is no such step, it has ended.
        with_steps = {step.key for step in draft.steps} & draft.inventory.keys()
        for key, record in draft.records.items():
            record.operation = draft.inventory[key].operation if key in with_steps else None
        return self

    def plan(self) -> Plan:
        plan = self.draft.plan()
        plan.owner = self.owner if self.input.request else None
        if self.unconfirmed_creates != self.managed.unconfirmed_creates:
            plan.unconfirmed_creates = self.unconfirmed_creates
        return plan

    async def preview(self) -> Preview:
        preview = self.draft.preview(self.cloud.target(self.owner))
        first = cluster_warnings(self.status, deleting=self.input.purpose == "delete") if self.status else []
        preview.warnings = [*first, *await other_cluster_warnings(self.cloud, self.draft), *preview.warnings]
        preview.basis = self._basis()
        return preview

    def _owner(self) -> ClusterIdentity:
        owner, offered = self.managed.owner, self.offered
        if offered is None:
            if not owner.kind:
                raise UnknownCluster(owner.name)
            return owner
        if offered.metadata.name != owner.name:
            raise Refused(f"metadata.name is {offered.metadata.name}, but this workflow is cluster {owner.name}")
        was, now = {"kind": owner.kind, **owner.scope}, {"kind": offered.kind, **offered.scope()}
        if self.managed.stored and (moved := next((name for name in was if was[name] != now.get(name)), None)):
            raise Refused(
                f"cluster {owner.name} has {moved} {was[moved]}, and this manifest says {now.get(moved)}. That cannot "
                "change. If this is another cluster, give it another name"
            )
        cloud = manifest_kind(offered.kind).provider.name
        return owner.model_copy(update={"kind": offered.kind, "cloud": cloud, "scope": offered.scope()})

    def _revision(self) -> str:
        request, known = self.input.request, self.managed.owner.revision
        if self.input.purpose == "delete":
            return FINAL_REVISION
        if request is None or self.managed.stored is None:
            return known
        return max(known, request.revision or revision_at(datetime.now(UTC)))

    def _basis(self) -> PlanBasis:
        known, request, saga = self.managed.owner, self.input.request, self.managed.saga
        is_apply = self.input.purpose == "apply" or (self.offered and self.offered.spec.deleted)
        return PlanBasis(
            manifest=digest_of(self.offered.to_json()) if self.offered and is_apply else "",
            uid=known.uid if self.managed.stored else "",
            revision=known.revision,
            saga="" if saga is None else "backward" if saga.failure else "forward",
            target=self.cloud.target(self.owner),
            adopt=bool(request and request.adopt),
            files=self.file_digests,
        )

    def _require_current_state(self, revision: str | None = None) -> None:
        """Block state that is older than the cloud, because acting on it would undo the changes made since."""
        why = why_outdated(self.draft, self.owner.revision if revision is None else revision)
        # A vanished resource group has a condition of its own, and repair does not build it again either.
        would_rebuild = all(self.draft.traits(record).recreated_by_repair for record in self._owned())
        if self.input.purpose in ("repair", "report") and would_rebuild and everything_vanished(self.draft):
            why = "everything that the cluster owned has vanished"
        if why:
            raise CloudError(Severity.BLOCKED, STATE_OUTDATED, f"{why}. {UNTIL_NEXT_APPLY}")

    def _graph(self, manifest: Manifest, external: Set[str] | None) -> Graph:
        return assigned_ids.with_recorded_keys(self.draft, self.manifest_kind.graph(manifest, external))

    def _load_stored(self, desired: DesiredState) -> Manifest:
        """A manifest that was accepted once is not checked again, so a stricter release never strands a cluster."""
        manifest: Manifest = load_stored(manifest_kind(self.managed.owner.kind).schema, desired.manifest)
        return manifest

    async def _observe(self, handles: Sequence[Handle]) -> None:
        draft, managed = self.draft, self.managed
        await self._observe_cloud(handle for handle in handles if not draft.traits(handle).in_kubernetes)
        inside = [handle for handle in handles if draft.traits(handle).in_kubernetes]
        await in_kubernetes.observe(self.connections, self.input, draft, inside)
        if draft.unread:
            states = (managed.desired, managed.saga.desired if managed.saga else None)
            graphs = (self._graph(self._load_stored(state), None).resources if state else [] for state in states)
            in_kubernetes.assume_unread(self.input, draft, *graphs)

    async def _observe_cloud(self, handles: Iterable[Handle]) -> None:
        draft, wanted = self.draft, [assigned_ids.with_recorded_id(self.draft, handle) for handle in handles]
        draft.observed |= await self.connections.observe(self.owner, wanted)
        absent = [handle for handle in wanted if handle.key not in draft.observed]
        draft.observed |= await look_again(self.connections, self.owner, absent, self.managed.inventory)
        for key in draft.observed.keys() & draft.records.keys():
            draft.records[key].look_until = None

    async def _contents(self, records: Iterable[Record]) -> dict[str, list[ContainedResource]]:
        """Return what each of these holds, if it is a container and exists."""
        draft = self.draft
        ours = {key: draft.observed[key] for key, record in draft.records.items() if draft.is_ours(record)}
        return {
            record.key: await self.connections.driver(self.owner, record.kind).contents(self.owner, record, ours)
            for record in records
            if draft.traits(record).container and record.key in draft.observed
        }

    def _owned(self) -> Sequence[Record]:
        return [record for record in self.draft.records.values() if record.owned and not record.retired]

    def _owned_and_groups(self) -> Sequence[Record]:
        """Return what the cluster owns, and the external groups too, since they can hold what it made."""
        return [r for r in self.draft.records.values() if r.owned or self.draft.traits(r).deletes_in_bulk]

    def _external_keys(self) -> set[str]:
        return {key for key, record in self.managed.inventory.items() if not record.owned}
