"""The simulated Azure's state: every subscription's resources and settings."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from trueup.sim.azure.definition import KindDefinition
from trueup.sim.azure.resource import Resource, contains
from trueup.sim.azure.tenant import Tenant
from trueup.sim.cloud import CloudContext, Json
from trueup.sim.profiles import Profile, profile_named

RESOURCES, TENANTS = "azure-resources", "azure-tenants"
_SAVED = ("id", "parent", "body", "serial", "created", "state", "revision", "parts_revision", "uses", "releasing")
_DEFAULT_TENANT = Tenant.model_construct()

Index = defaultdict[str, dict[str, Resource]]


class World:
    """Stores the resources, and indexes them by parent, by type and by what they use. It calls no kind's hooks."""

    def __init__(self, context: CloudContext, kind_named: Callable[[str], KindDefinition]) -> None:
        self.context = context
        self.kind_named = kind_named
        self.resources: dict[str, Resource] = {}
        self.running: defaultdict[str, set[str]] = defaultdict(set)
        """The ids of the operations in progress, by the key of their root."""
        self.recently_deleted: defaultdict[str, list[tuple[float, Resource]]] = defaultdict(list)
        """The (time of deletion, resource) pairs that a lagging listing still shows, by subscription."""
        self.frozen_pages: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        """By subscription and then by URL, the pages that a frozen listing goes on serving."""
        self._children: Index = defaultdict(dict)
        self._users: Index = defaultdict(dict)
        self._by_type: Index = defaultdict(dict)
        self._undo: list[tuple[str, Resource | None]] | None = None
        self._changed: set[str] = set()
        self._tenants = {key: Tenant.model_validate(saved) for key, saved in context.store.load(TENANTS).items()}
        for key, saved in context.store.load(RESOURCES).items():
            self._set(key, Resource(kind=kind_named(saved.pop("type")), **saved))
        self._changed.clear()
        # Counting from the clock keeps serials and etags from repeating after a restart.
        self._counter = itertools.count(time.time_ns() // 1000)

    def tenant(self, subscription: str) -> Tenant:
        return self._tenants.get(subscription, _DEFAULT_TENANT)

    def configure(self, subscription: str, settings: Json, *, merge: bool = True) -> Tenant:
        current = self.tenant(subscription).model_dump(exclude_unset=True) if merge else {}
        tenant = self._tenants[subscription] = Tenant.model_validate(current | settings)
        if not tenant.frozen_listings:
            self.frozen_pages.pop(subscription, None)
        self.context.store.put(TENANTS, subscription, tenant.model_dump(exclude_unset=True))
        return tenant

    def profile(self, subscription: str) -> Profile:
        name = self.tenant(subscription).profile
        return profile_named(name) if name else self.context.profile

    def subscriptions(self) -> set[str]:
        """Return the subscriptions that have any resource."""
        return {key.partition("/")[0] for key in self._by_type}

    def get(self, id: str, collection: str | None = None) -> Resource | None:
        """Return the resource with this id, in any case, or None if it is missing or not in the given collection."""
        resource = self.resources.get(id.lower())
        return resource if resource and collection in (None, resource.kind.collection) else None

    def __getitem__(self, id: str) -> Resource:
        return self.resources[id.lower()]

    def children(self, parent: Resource, collection: str | None = None) -> list[Resource]:
        return _oldest_first(self._children.get(parent.key, {}).values(), collection)

    def users(self, used: Resource, collection: str | None = None) -> list[Resource]:
        return _oldest_first(self._users.get(used.key, {}).values(), collection)

    def of_type(self, subscription: str, type: str) -> list[Resource]:
        return _oldest_first(self._by_type.get(f"{subscription}/{type.lower()}", {}).values(), None)

    def tree(self, resource: Resource) -> Iterator[Resource]:
        """Yield a resource and everything under it, parents first."""
        yield resource
        for child in self.children(resource):
            yield from self.tree(child)

    def root(self, resource: Resource) -> Resource:
        """Return the nearest resource that is not inline: the resource itself, or the one whose body shows it."""
        return self.root(self[resource.parent]) if resource.kind.inline else resource

    def location(self, resource: Resource) -> str:
        return resource.body.get("location") or self.location(self[resource.parent])

    def provisioning_state(self, resource: Resource) -> str:
        """Return the state that a client sees. A root is `Updating` during a write to any of its inline resources."""
        busy = resource.state == "Succeeded" and resource.key in self.running
        return "Updating" if busy else resource.state

    def outside_users(self, resource: Resource) -> Iterator[tuple[Resource, Resource]]:
        """Yield (used, user) for each use, from outside the resource's tree, that blocks its deletion."""
        for used in self.tree(resource):
            for user in self.users(used):
                if user.kind.blocks_deletes and not contains(resource.key, user.key):
                    yield used, user

    def create(self, id: str, kind: KindDefinition, parent: str, body: Json) -> Resource:
        number = next(self._counter)
        resource = Resource(id, kind, parent, body, number, time.time(), revision=number, parts_revision=number)
        self.put(resource)
        return resource

    def put(self, resource: Resource) -> None:
        self._set(resource.key, resource)

    def set_uses(self, resource: Resource, uses: Iterable[str], releasing: Iterable[str] = ()) -> None:
        """Record which resources a resource refers to."""
        self._unindex(resource)
        resource.uses, resource.releasing = list(dict.fromkeys(uses)), list(releasing)
        self._index(resource)
        self.mark_changed(resource)

    def mark_changed(self, resource: Resource) -> None:
        """Have an edit made in place saved. A transaction cannot undo one, so there edit only what it has put."""
        self._changed.add(resource.key)

    def touch(self, resource: Resource, *, inline: bool = True) -> None:
        """Change the etag of a resource's root and, with `inline`, that of the root's inline resources."""
        root = self.root(resource)
        root.revision = next(self._counter)
        if inline:
            root.parts_revision = root.revision
        resource.remember_tags(time.time())
        self.mark_changed(root)
        self.mark_changed(resource)

    def remove(self, resource: Resource) -> list[Resource]:
        """Remove a resource and everything under it, and return them. `kind.destroy` adds the side effects."""
        removed = list(self.tree(resource))
        for each in removed:
            self._set(each.key, None)
        return removed

    def remember_deleted(self, deleted: Resource) -> None:
        """Keep a deleted resource for as long as a lagging listing would still show it."""
        tenant = self.tenant(deleted.subscription)
        if lag := max(tenant.listing_lag, tenant.provider_listing_lag):
            now = time.time()
            recent = [entry for entry in self.recently_deleted[deleted.subscription] if entry[0] > now - lag]
            self.recently_deleted[deleted.subscription] = [*recent, (now, deleted)]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Undo every put and removal if the block raises."""
        self._undo = []
        try:
            yield
        except BaseException:
            for key, resource in self._undo[::-1]:  # This is a copy, because `_set` adds to the list.
                self._set(key, resource)
            raise
        finally:
            self._undo = None

    def save(self) -> None:
        """Hand what has changed to the store."""
        for key in self._changed:
            if resource := self.resources.get(key):
                saved = {name: getattr(resource, name) for name in _SAVED}
                self.context.store.put(RESOURCES, key, saved | {"type": resource.kind.type, "hidden": resource.hidden})
            else:
                self.context.store.delete(RESOURCES, key)
        self._changed.clear()

    def _set(self, key: str, resource: Resource | None) -> None:
        before = self.resources.pop(key, None)
        if self._undo is not None:
            self._undo.append((key, before))
        if before:
            self._unindex(before)
        if resource:
            self.resources[key] = resource
            self._index(resource)
        self._changed.add(key)

    def _index_entries(self, resource: Resource) -> Iterator[tuple[Index, str]]:
        yield self._children, resource.parent
        yield self._by_type, f"{resource.subscription}/{resource.kind.type.lower()}"
        for key in {*resource.uses, *resource.releasing}:
            yield self._users, key

    def _index(self, resource: Resource) -> None:
        for index, key in self._index_entries(resource):
            index[key][resource.key] = resource

    def _unindex(self, resource: Resource) -> None:
        for index, key in self._index_entries(resource):
            del index[key][resource.key]
            if not index[key]:
                del index[key]


def _oldest_first(resources: Iterable[Resource], collection: str | None) -> list[Resource]:
    chosen = (resource for resource in resources if collection in (None, resource.kind.collection))
    return sorted(chosen, key=lambda resource: resource.serial)
