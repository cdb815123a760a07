"""The driver of add-ons. To the engine an add-on is one resource, whose fields are in its record in the cluster."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager

from trueup.clouds.kubernetes.addon_objects import RUN, AddonObjects
from trueup.clouds.kubernetes.addon_sources import AddonSources
from trueup.clouds.kubernetes.addon_store import AddonStore, compressed, render_digest
from trueup.clouds.kubernetes.driver import KubernetesDriver
from trueup.clouds.kubernetes.object_api import ObjectApi, all_of
from trueup.clouds.protocol import Settings, WriteResult
from trueup.kubernetes.generated_values import with_live_generated_values
from trueup.kubernetes.objects import ObjectName, annotated, hook_events, runs_once
from trueup.model.base import Json, digest_of
from trueup.model.errors import CloudError, Severity
from trueup.model.fields import Fields, is_tag, tag
from trueup.model.kubernetes import OBSOLETE
from trueup.model.resource import CLUSTER_TAG, UID_TAG, ClusterIdentity, Handle, Observed, OwnerTags, Record
from trueup.plan.messages import listed

_KEPT_RENDERS = 5


def api_versions(kinds: Iterable[tuple[str, str]]) -> set[str]:
    """Return these kinds as a chart asks for them: by API version alone, or with the kind after it."""
    return {text for version, kind in kinds for text in (version, f"{version}/{kind}")}


class AddonDriver(KubernetesDriver):
    """Applies add-ons. One whose objects have drifted is reported as failed, so that the engine writes it again."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.sources = AddonSources(settings)

    @asynccontextmanager
    async def api(self, owner: ClusterIdentity) -> AsyncIterator[ObjectApi]:
        async with self.connect(owner) as client:
            yield await ObjectApi(client).discover()

    async def observe(self, owner: ClusterIdentity, handles: Sequence[Handle]) -> dict[str, Observed]:
        async with self.api(owner) as api:
            found = await all_of(_observe(api, handle) for handle in handles)
        return {handle.key: live for handle, live in zip(handles, found, strict=True) if live}

    async def write(
        self, owner: ClusterIdentity, record: Record, live: Observed | None, fields: Fields, retry: bool
    ) -> WriteResult:
        async with self.api(owner) as api:
            store = await _store_as_observed(api, record, live)
            store.record.fields = {path: v for path, v in (store.record.fields | fields).items() if v is not None}
            if store.record.fields.get(tag(UID_TAG)) != owner.uid:
                await store.save()  # The add-on is being given up, and its objects stay as they are.
                return WriteResult()
            try:
                objects = await self._apply(store)
            except CloudError as error:
                # Drift that cannot be repaired says nothing against a manifest, so it must not roll a change back.
                is_repair = live and live.body["state"] == "applied" and all(map(is_tag, fields))
                raise error.of_a_read() if is_repair else error from None
            await _finish(store, objects, prune=OBSOLETE in fields)
        return WriteResult()

    async def delete(self, owner: ClusterIdentity, record: Record, live: Observed) -> WriteResult:
        async with self.api(owner) as api:
            store = await _store_as_observed(api, record, live)
            own = AddonObjects(api, store.addon, store.record.objects)
            await own.delete(await own.release_what_stays(await own.remaining(store.record.objects)))
            await store.delete_renders(keep=0)
            assert store.secret
            await api.delete(store.secret)
        return WriteResult()

    async def _apply(self, store: AddonStore) -> list[Json]:
        """Record the add-on's objects, apply those that need it, and return them all."""
        api, record, digest = store.api, store.record, render_digest(store.record.fields)
        own, adopt = AddonObjects(api, store.addon, record.objects), bool(record.fields.get("adopt"))
        is_repair = record.state == "applied" and record.renders[:1] == [digest]
        stored = await store.render(digest)
        objects = await self._render(store, own) if stored is None else stored
        data = await compressed(objects) if stored is None else None
        pairs = list(zip(objects, await own.live(objects), strict=True))
        if is_repair:
            drift = await all_of(own.drift(*pair) for pair in pairs)
            pairs = [pair for pair, drifted in zip(pairs, drift, strict=True) if drifted]
        else:
            own.require_ours(pairs, adopt=adopt)
            record.state = "applying"

        record.renders = list(dict.fromkeys([digest, *record.renders]))
        record.objects = list(dict.fromkeys([*record.objects, *map(ObjectName.of, objects)]))
        await store.save()
        if data:
            await store.save_render(digest, data)
        if any(api.located(ObjectName.of(wanted)).namespace == record.fields["namespace"] for wanted, _ in pairs):
            await own.create_namespace(record.fields["namespace"])
        event = "upgrade" if len(record.renders) > 1 else "install"
        due = [(_for_run(wanted, digest), live) for wanted, live in pairs if _is_due(wanted, event)]
        # Saving the record changes nothing. It stops an attempt that has stalled and been overtaken by another.
        if waits_for := await own.apply(due, adopt=adopt, before_wave=store.save):
            record.state = "applied" if is_repair else "waiting"
            await store.save()
            raise waits_for
        own.require_ours(pairs, adopt=adopt)  # A repair has first put right all that it could.
        return objects

    async def _render(self, store: AddonStore, own: AddonObjects) -> list[Json]:
        fields, served = store.record.fields, api_versions(store.api.kinds())
        if "chart.name" in fields and "kubernetesVersion" not in fields:
            fields = fields | {"kubernetesVersion": await store.api.version()}  # The manifest leaves it to the cloud.
        objects = await self.sources.objects(store.addon, fields, served)
        if "chart.name" not in fields:
            return objects
        found = zip(objects, await own.live(objects), strict=True)
        if not (existing := {ObjectName.of(wanted): live for wanted, live in found if live}):
            return objects
        return with_live_generated_values(objects, await self.sources.objects(store.addon, fields, served), existing)


def obsolete_names(store: AddonStore, objects: Iterable[Json]) -> list[ObjectName]:
    """Return the recorded objects that are not among these."""
    wanted = {store.api.located(ObjectName.of(each)) for each in objects}
    return [name for name in dict.fromkeys(map(store.api.located, store.record.objects)) if name not in wanted]


async def _observe(api: ObjectApi, handle: Handle) -> Observed | None:
    store = await AddonStore.read(api, handle.name)
    if store.secret is None:
        return None
    record, metadata = store.record, store.secret["metadata"]
    live = Observed(id=handle.id, fields=dict(record.fields), guid=metadata["uid"])
    live.owner_tags = OwnerTags(record.fields.get(tag(CLUSTER_TAG), ""), record.fields.get(tag(UID_TAG), ""))
    staying = [str(name) for name in dict.fromkeys(map(api.located, record.objects)) if name.holds_data]
    live.body = {"resourceVersion": metadata["resourceVersion"], "state": record.state, "staying": staying}
    objects = await store.render(render_digest(record.fields))
    if objects is not None and (obsolete := obsolete_names(store, objects)):
        live.fields[OBSOLETE] = listed(map(str, obsolete))
    if objects is None or record.state != "applied":
        live.failure = "its objects, which are not all known to be applied"
    else:
        own = AddonObjects(api, store.addon, record.objects)
        drift = await all_of(map(own.drift, objects, await own.live(objects)))
        live.failure = listed(filter(None, drift))
    live.health = "failed" if live.failure else "ready"
    return live


async def _store_as_observed(api: ObjectApi, record: Record, live: Observed | None) -> AddonStore:
    """Read the add-on's record again. The engine's proof of ownership holds only for the one that it has seen."""
    store = await AddonStore.read(api, record.name)
    if (store.secret and store.secret["metadata"]["resourceVersion"]) != (live and live.body["resourceVersion"]):
        raise CloudError(Severity.STALE, "ObjectChanged", "its record has just been written by someone else")
    return store


async def _finish(store: AddonStore, objects: list[Json], *, prune: bool) -> None:
    """Record that all is applied. The objects that have left the add-on stay on record until a step prunes them."""
    own = AddonObjects(store.api, store.addon, store.record.objects)
    obsolete = await own.release_what_stays(await own.remaining(obsolete_names(store, objects)))
    if prune:
        await own.delete(obsolete)
    await store.delete_renders(keep=_KEPT_RENDERS)
    store.record.objects = [ObjectName.of(each) for each in [*objects, *([] if prune else obsolete)]]
    store.record.state = "applied"
    await store.save()


def _is_due(wanted: Json, event: str) -> bool:
    return not (runs_once(wanted) and hook_events(wanted)) or event in hook_events(wanted)


def _for_run(wanted: Json, digest: str) -> Json:
    """Mark a hook to run once for each render, and any other Job once for each content of its own."""
    return annotated(wanted, RUN, digest if hook_events(wanted) else digest_of(wanted)) if runs_once(wanted) else wanted
