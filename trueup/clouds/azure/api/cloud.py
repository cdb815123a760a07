"""Azure's implementation of `protocol.Cloud`, which is the entry point of this package."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager

from trueup.clouds.azure.api import aks, discovery
from trueup.clouds.azure.api.arm import ArmClient
from trueup.clouds.azure.api.availability import AnswerCache
from trueup.clouds.azure.api.contents import list_contents, owner_by_id
from trueup.clouds.azure.api.doctor import diagnose
from trueup.clouds.azure.api.listing_check import ListingCheck
from trueup.clouds.azure.api.machines import AzureMachines
from trueup.clouds.azure.api.preflight import find_shortfalls
from trueup.clouds.azure.api.reader import Reader
from trueup.clouds.azure.api.rereader import AzureRereader
from trueup.clouds.azure.api.writer import Writer
from trueup.clouds.azure.manifest.kinds import KINDS
from trueup.clouds.azure.resources.ids import ArmId
from trueup.clouds.azure.resources.role_assignment import ROLE_ASSIGNMENT, scope_of
from trueup.clouds.protocol import Confirm, Settings, WriteResult
from trueup.model.base import Json
from trueup.model.doctor import Finding
from trueup.model.fields import Fields
from trueup.model.resource import (
    ClusterIdentity,
    ContainedResource,
    Handle,
    Observed,
    OwnerTags,
    Record,
    UnconfirmedCreate,
)
from trueup.plan.demand import Demand, Shortfalls


class Azure:
    """A worker's connection to Azure. `protocol.Cloud` says what each method does."""

    def __init__(self, settings: Settings) -> None:
        self._arm = ArmClient(settings)
        self.rereader = AzureRereader(self._arm)
        self._answers = AnswerCache()
        self._writer = Writer(self._arm)
        self.machines = AzureMachines(self._arm, self._writer.region_zones)

    def target(self, owner: ClusterIdentity) -> str:
        return f"Azure {self._arm.endpoint}, subscription {owner.scope['subscriptionId']}"

    async def observe(self, owner: ClusterIdentity, handles: Sequence[Handle]) -> dict[str, Observed]:
        # Every write follows a read, so this check also keeps writes out of the wrong Azure environment.
        self._arm.environment.require(owner.scope.get("environment"))
        found = await Reader(self._arm, owner).observe(handles)
        await aks.mark_outdated_images(self._arm, handles, found)
        return found

    async def contents(
        self, owner: ClusterIdentity, container: Handle, ours: Mapping[str, Observed]
    ) -> list[ContainedResource]:
        return await list_contents(Reader(self._arm, owner), container, ours)

    async def has_current_listing(self, owner: ClusterIdentity, container: Record, confirm: Confirm) -> bool:
        uids = {owner.uid, container.former_uid or owner.uid}
        return await ListingCheck(self._arm, self._writer, owner, container.id, confirm).run(uids)

    async def owner_tags_of(self, owner: ClusterIdentity, resource_id: str) -> OwnerTags:
        return await owner_by_id(Reader(self._arm, owner), resource_id)

    async def missing_parents(self, owner: ClusterIdentity, new: Sequence[Handle]) -> dict[str, str]:
        reader = Reader(self._arm, owner)
        own_group = owner.scope["subscriptionId"].lower(), owner.scope["resourceGroup"]
        registries = {
            handle.key: f"registry {scope_of(handle.id)}"
            for handle in new
            if handle.kind == ROLE_ASSIGNMENT.name and await aks.lacks_registry(self._arm, handle.id)
        }
        return registries | {
            handle.key: f"resource group {parsed.group}"
            for handle, parsed in [(handle, ArmId.parse(handle.id)) for handle in new]
            if (parsed.subscription.lower(), parsed.group.lower()) != own_group and await reader.lacks_group(handle)
        }

    async def shortfalls(self, owner: ClusterIdentity, demand: Demand) -> Shortfalls:
        found = await find_shortfalls(self._arm, self._answers, owner, demand)
        found.unavailable += await aks.unavailable_versions(self._arm, owner, [*demand.created, *demand.upgraded])
        return found

    def write_slot(
        self, owner: ClusterIdentity, record: Record, *, deleting: bool, retry: bool
    ) -> AbstractAsyncContextManager[None]:
        return self._arm.rate_limiter.write_slot("DELETE" if deleting else "PUT", record.id, retry=retry)

    async def recheck(self, owner: ClusterIdentity, create: UnconfirmedCreate) -> UnconfirmedCreate | None:
        """Return None. Every id on Azure is known before its create, so no create can leave an unknown resource."""
        return None

    async def write(
        self, owner: ClusterIdentity, record: Record, live: Observed | None, fields: Fields, retry: bool
    ) -> WriteResult:
        return await self._writer.write(owner, KINDS[record.kind], record.id, live, fields)

    async def delete(self, owner: ClusterIdentity, record: Record, live: Observed) -> WriteResult:
        return await self._writer.delete(KINDS[record.kind], record.id, live)

    async def wait_for_operation(self, owner: ClusterIdentity, operation: Json) -> bool:
        return await self._arm.wait_for_operation(operation)

    async def accounts(self) -> list[str]:
        return await discovery.list_subscriptions(self._arm)

    async def tagged_resources(self, account: str) -> dict[str, OwnerTags]:
        return await discovery.tagged_resources(self._arm, account)

    async def kubeconfig(self, owner: ClusterIdentity, *, as_administrator: bool) -> str:
        self._arm.environment.require(owner.scope.get("environment"))
        return await aks.kubeconfig(self._arm, owner, as_administrator=as_administrator)

    async def diagnose(self, accounts: Sequence[str]) -> list[Finding]:
        return await diagnose(self._arm, accounts)

    async def close(self) -> None:
        self._answers.close()
        await self._arm.close()
