"""Reads a cluster's resources, and finds out who owns each, including those that cannot carry tags."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import quote

from trueup.clouds.azure.aks.managed_cluster import MANAGED_CLUSTER
from trueup.clouds.azure.aks.node_pool import pools_in
from trueup.clouds.azure.api import aks
from trueup.clouds.azure.api.arm import ArmClient
from trueup.clouds.azure.api.observation import CAPZ, observation, owner_tags_of
from trueup.clouds.azure.machines.kinds import NETWORK_INTERFACE
from trueup.clouds.azure.machines.parts import group_of
from trueup.clouds.azure.manifest.kinds import BY_TYPE, KINDS
from trueup.clouds.azure.resources import subnet_ownership
from trueup.clouds.azure.resources.ids import ArmId
from trueup.clouds.azure.resources.kind import Kind
from trueup.clouds.azure.resources.lenses import At, Link
from trueup.clouds.azure.resources.peering import PEERING, REMOTE
from trueup.clouds.azure.resources.private_dns import DNS_RECORD, DNS_ZONE
from trueup.clouds.azure.resources.resource_group import GROUP
from trueup.clouds.azure.resources.role_assignment import ROLE_ASSIGNMENT, scope_of
from trueup.clouds.azure.resources.route_table import ROUTE_TABLE
from trueup.clouds.azure.resources.security_group import SECURITY_GROUP
from trueup.clouds.azure.resources.subnet import SUBNET
from trueup.clouds.azure.resources.vnet import VNET
from trueup.clouds.protocol import IDLE
from trueup.model.base import Json
from trueup.model.errors import CloudError
from trueup.model.fields import references, resolve
from trueup.model.resource import (
    RETAINED_UID,
    ClusterIdentity,
    Handle,
    Observed,
    OwnerTags,
    Record,
    Resource,
    ResourceState,
)
from trueup.plan.diff import differing

TOP_LEVEL_KINDS = {
    name: kind for name, kind in BY_TYPE.items() if name.count("/") == 1 and kind not in (GROUP, ROLE_ASSIGNMENT)
}
"""The kinds that live directly in a resource group, by their type in lower case."""
VNET_CHILDREN = (At("properties.subnets"), At("properties.virtualNetworkPeerings"))
"""The child resources that a VNet's body holds in full."""
_MAX_CONCURRENT_READS = 16
_STEP_IN_PROGRESS = (ResourceState.CREATING, ResourceState.UPDATING, ResourceState.DELETING)


def _group_id_of(resource_id: str) -> str:
    return "/".join(resource_id.lower().split("/")[:5])


class Reader:
    """One read of a cluster. It fetches each resource once, however many proofs of ownership depend on it."""

    def __init__(self, arm: ArmClient, owner: ClusterIdentity) -> None:
        self._arm = arm
        self.owner = owner
        self._bodies: dict[str, Json | None] = {}
        self._missing_groups: set[str] = set()
        self._concurrency = asyncio.Semaphore(_MAX_CONCURRENT_READS)

    async def get(self, kind: Kind, resource_id: str) -> Json | None:
        """Return the resource's body, or None if it does not exist."""
        if resource_id.lower() not in self._bodies:
            async with self._concurrency:
                response = await self._arm.send("GET", self._arm.url(resource_id, kind.api_version))
            self._bodies[resource_id.lower()] = response.body_if_found()
            if response.status == 404 and response.error().code == "ResourceGroupNotFound":
                self._missing_groups.add(_group_id_of(resource_id))
        return self._bodies[resource_id.lower()]

    async def list_all(self, path: str, kind: Kind) -> list[Json]:
        async with self._concurrency:
            return await self._arm.list_all(self._arm.url(path, kind.api_version))

    async def list_in_group(self, group_id: str, kinds: Iterable[Kind]) -> list[tuple[Kind, Json]]:
        """Return a group's resources of these kinds, as their providers list them, in order of kind and then of id."""
        kinds = list(kinds)
        lists = await asyncio.gather(*(self.list_all(f"{group_id}/providers/{kind.type}", kind) for kind in kinds))
        in_order = (sorted(bodies, key=lambda body: body["id"].lower()) for bodies in lists)
        return [(kind, body) for kind, bodies in zip(kinds, in_order, strict=True) for body in bodies]

    async def lacks_group(self, member: Handle) -> bool:
        """Return whether the resource's group does not exist.

        It reads one member of each group and not the group, which an identity may have no right to read.
        """
        group_id = _group_id_of(member.id)
        if group_id not in map(_group_id_of, self._bodies):
            await self.get(KINDS[member.kind], member.id)
        return group_id in self._missing_groups

    async def observe(self, handles: Sequence[Handle]) -> dict[str, Observed]:
        """Return the resources that exist, by key, each with its owner."""
        await self._skip_members_of_missing_group(handles)
        cluster = await self._managed_cluster(handles)
        if IDLE.get():
            await self._take_children_from_vnets(handles)
        bodies = await asyncio.gather(*(self.get(KINDS[handle.kind], handle.id) for handle in handles))
        found = [(h, observation(KINDS[h.kind], body)) for h, body in zip(handles, bodies, strict=True) if body]
        found += await self._equal_assignments(handles, {handle.key: live for handle, live in found})
        if cluster:
            aks.add_what_cluster_shows(cluster, found)
        vnet_owner = next((live.owner_tags for handle, live in found if handle.kind == VNET.name), OwnerTags())
        parents_of_ours = {handle.parent for handle, live in found if live.owner_tags.uid == self.owner.uid}
        for handle, live in found:
            if live.owner_tags.uid:
                continue
            if handle.kind == GROUP.name:
                is_alone = len(handles) == 1
                live.holds_ours = handle.key in parents_of_ours or (is_alone and await self._holds_ours(handle))
            else:
                live.owner_tags = await self._untagged_owner(handle, live.body, vnet_owner)
        # Telling our machines from other people's costs a listing, and neither an idle check nor a step needs to know.
        if not IDLE.get():
            at_rest = [live for h, live in found if not (isinstance(h, Record) and h.state in _STEP_IN_PROGRESS)]
            await self._omit_our_machines(at_rest)
        return {handle.key: live for handle, live in found}

    async def _skip_members_of_missing_group(self, handles: Sequence[Handle]) -> None:
        """Save a new cluster's reads: if one member's group does not exist, then none of that group's members does.

        Resources in the inventory are always read one by one, because wrongly taking one for absent would leak it.
        """
        members = [handle for handle in handles if handle.kind != GROUP.name]
        if len(members) > 1 and not any(isinstance(handle, Record) for handle in handles):
            await self.get(KINDS[members[0].kind], members[0].id)
            self._bodies |= {each.id.lower(): None for each in handles if _group_id_of(each.id) in self._missing_groups}

    async def _take_children_from_vnets(self, handles: Sequence[Handle]) -> None:
        """Save an idle check a read of each subnet and peering that a VNet's body shows."""
        vnets = await asyncio.gather(*(self.get(VNET, handle.id) for handle in handles if handle.kind == VNET.name))
        children = (
            child for vnet in vnets for collection in VNET_CHILDREN for child in collection.get(vnet or {}) or []
        )
        self._bodies |= {child["id"].lower(): child for child in children}

    async def _managed_cluster(self, handles: Sequence[Handle]) -> Json | None:
        """Return the body of the owner's managed cluster, if it has one and that bears on these resources."""
        cluster_id, kinds = aks.managed_cluster_id(self.owner), {handle.kind for handle in handles}
        if not cluster_id or kinds.isdisjoint((MANAGED_CLUSTER.name, *aks.CLUSTER_PARTS)):
            return None
        cluster = await self.get(MANAGED_CLUSTER, cluster_id)
        if cluster and IDLE.get():
            # The cluster's body describes its pools, which saves an idle check a read of each.
            self._bodies |= {pool["id"].lower(): pool for pool in pools_in(cluster)}
        return cluster

    async def _equal_assignments(
        self, handles: Sequence[Handle], found: Mapping[str, Observed]
    ) -> list[tuple[Handle, Observed]]:
        """Return the role assignments that grant, under another name, what a wanted and absent one would.

        Azure allows no second one, so such an assignment stands for the wanted one, as an external resource.
        """
        equal: list[tuple[Handle, Observed]] = []
        for handle in handles:
            if handle.kind != ROLE_ASSIGNMENT.name or handle.key in found or not isinstance(handle, Resource):
                continue
            wanted = resolve(handle.fields, lambda key, name: found[key].outputs.get(name) if key in found else None)
            if references(wanted):
                continue  # The principal does not exist yet.
            scope = scope_of(handle.id)
            url = self._arm.url(f"{scope}/providers/{ROLE_ASSIGNMENT.type}", ROLE_ASSIGNMENT.api_version)
            query = "&$filter=" + quote(f"principalId eq '{wanted['principalId']}'")
            for live in (observation(ROLE_ASSIGNMENT, body) for body in await self._arm.list_all(url + query)):
                is_same_grant = not differing(wanted, live.fields, ROLE_ASSIGNMENT.traits)
                if is_same_grant and scope_of(live.id).lower() == scope.lower():
                    equal.append((handle, live))
        return equal

    async def _untagged_owner(self, handle: Handle, body: Json, vnet_owner: OwnerTags) -> OwnerTags:
        """Return the owner of a resource that has no owner tags, as its related resources show it.

        Cluster API tags a DNS zone but not its records, and its older releases tagged no security group or route table.
        """
        if handle.kind == SUBNET.name:
            return await self.subnet_owner(handle, body)
        if handle.kind == PEERING.name:
            return await self._peering_owner(handle, body)
        if handle.kind == DNS_RECORD.name:
            zone_owner = owner_tags_of(await self._get_if_allowed(DNS_ZONE, str(ArmId.parse(handle.id).top)))
            return zone_owner if zone_owner.uid == CAPZ else OwnerTags()
        if handle.kind in (SECURITY_GROUP.name, ROUTE_TABLE.name) and vnet_owner == OwnerTags(self.owner.name, CAPZ):
            return vnet_owner
        return OwnerTags()

    async def subnet_owner(self, handle: Handle, body: Json) -> OwnerTags:
        """Return the owner of the security group whose tags list this subnet, or failing that, of the subnet's VNet."""
        if nsg_id := Link("properties.networkSecurityGroup").get(body):
            nsg = await self._get_if_allowed(SECURITY_GROUP, nsg_id)
            if nsg and subnet_ownership.lists_subnet(nsg.get("tags") or {}, handle.id):
                return owner_tags_of(nsg)
        vnet_owner = owner_tags_of(await self.get(VNET, str(ArmId.parse(handle.id).top)))
        if vnet_owner.cluster != self.owner.name:
            return OwnerTags()
        if vnet_owner.uid == CAPZ:
            return vnet_owner
        # If a security group of ours should list this subnet and does not, someone else made the subnet in our VNet.
        for key in handle.needs:
            if key.startswith(SECURITY_GROUP.name + "/"):
                expected_id = ArmId.from_key(key, SECURITY_GROUP.type, self.owner.scope["subscriptionId"])
                nsg = await self.get(SECURITY_GROUP, str(expected_id))
                if nsg is None or owner_tags_of(nsg).cluster == self.owner.name:
                    return OwnerTags()
        return OwnerTags(vnet_owner.cluster, vnet_owner.uid, inherited=True)

    async def _peering_owner(self, handle: Handle, body: Json) -> OwnerTags:
        """Return the owner of the cluster's VNet if that is at one end. Both halves have its key as their lock."""
        for end in (ArmId.parse(handle.id).top, ArmId.parse(REMOTE.get(body))):
            if end.key(VNET.name, self.owner.scope["subscriptionId"]) == handle.lock:
                vnet_owner = owner_tags_of(await self._get_if_allowed(VNET, str(end)))
                if vnet_owner.cluster != self.owner.name:
                    break
                # In a VNet that an earlier cluster released, the peering may have been handed over to someone else.
                return OwnerTags(vnet_owner.cluster, vnet_owner.uid, inherited=vnet_owner.uid == RETAINED_UID)
        return OwnerTags()

    async def _get_if_allowed(self, kind: Kind, resource_id: str) -> Json | None:
        """Return None for a resource that we have no right to read, since such a resource is not ours."""
        try:
            return await self.get(kind, resource_id)
        except CloudError as error:
            if error.code != "AuthorizationFailed":
                raise
            return None

    async def _holds_ours(self, group: Handle) -> bool:
        members = await self.list_in_group(group.id, TOP_LEVEL_KINDS.values())
        return any(owner_tags_of(body, kind.tags).uid == self.owner.uid for kind, body in members)

    async def _omit_our_machines(self, observed: list[Observed]) -> None:
        """Remove the cluster's own machines from the workloads to protect, because their pools move or delete them."""
        if not (workloads := {workload.lower() for live in observed for workload in live.workloads}):
            return
        path = f"{group_of(self.owner)}/providers/{NETWORK_INTERFACE.type}"
        if not (nics := {workload for workload in workloads if workload.startswith(path.lower())}):
            return
        listed = {body["id"].lower(): body for body in await self.list_all(path, NETWORK_INTERFACE)}
        # The listing can lag, so a NIC that it lacks is read directly.
        bodies = {nic: listed.get(nic) or await self.get(NETWORK_INTERFACE, nic) for nic in nics}
        ours = {nic for nic, body in bodies.items() if owner_tags_of(body).uid == self.owner.uid}
        for live in observed:
            live.workloads = [workload for workload in live.workloads if workload.lower() not in ours]
