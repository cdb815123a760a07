"""deploy/azure/role.json holds what whole life cycles need, and nothing more.

The needs are worked out as Azure does it: an action for each request, and one for each resource that a body refers to.
"""

import asyncio
import json
import re
from functools import partial

import pytest

from tests.clouds.azure.aks.cases import SYSTEM, WORK, small
from tests.rig.aks import Aks
from tests.rig.pools import pool
from tests.rig.stack import ROOT
from tests.rig.tenant import own_tenant
from trueup.clouds.azure.manifest.kinds import KINDS
from trueup.clouds.azure.resources.role_assignment import ASSIGNED_ROLES
from trueup.sim.azure.roles import BUILT_IN
from trueup.starter import RequestFailed

ROLE = json.loads((ROOT / "deploy/azure/role.json").read_text())
ASSIGNER = json.loads((ROOT / "deploy/azure/role-assigner.json").read_text())
VERBS = {"GET": "read", "PUT": "write", "PATCH": "write", "DELETE": "delete", "POST": "action"}
# By the member that holds the reference. Any other is a join.
LINKED = {
    "remoteVirtualNetwork": "peer/action",
    "availabilitySet": "write",
    "managedDisk": "write",
    "applicationSecurityGroups": "joinipconfiguration/action",
}
# By type: the members in which Azure itself says who uses a resource.
USED_BY = {
    "networksecuritygroups": {"subnets", "networkInterfaces"},
    "routetables": {"subnets"},
    "natgateways": {"subnets"},
    "publicipaddresses": {"ipConfiguration", "natGateway"},
    "virtualnetworks": {"ipConfigurations", "privateEndpoints"},
    "loadbalancers": {"backendIPConfigurations", "networkInterfaceIPConfiguration"},
    "privateendpoints": {"networkInterfaces"},
    "networkinterfaces": {"virtualMachine", "privateEndpoint"},
    "availabilitysets": {"virtualMachines"},
}


def type_of(path):
    if "/providers/" not in path.lower():
        return "microsoft.resources/" + "/".join(path.lower().split("/")[1::2])
    namespace, *parts = path.lower().rpartition("/providers/")[2].split("/")
    return "/".join([namespace, *parts[::2]])


def links(value, ignored, member=""):
    if isinstance(value, list):
        for item in value:
            yield from links(item, ignored, member)
    elif isinstance(value, dict):
        if member and "id" in value:
            yield member, value["id"]
        for name in value.keys() - ignored:
            yield from links(value[name], ignored, name)


def linked_actions(cloud):
    return {
        f"{type_of(other)}/{LINKED.get(member, 'join/action')}"
        for resource_id, body in cloud.items()
        for member, other in links(body, USED_BY.get(type_of(resource_id).split("/")[1], set()))
        if other.lower().split("/")[:9] != resource_id.lower().split("/")[:9]  # a part of itself
    }


async def actions(tenant, clouds):
    requested = {f"{type_of(call['path'])}/{VERBS[call['method']]}" for call in await tenant.requests()}
    if any("userAssignedIdentities" in body.get("identity", {}) for cloud in clouds for body in cloud.values()):
        requested.add("microsoft.managedidentity/userassignedidentities/assign/action")
    return requested.union(*map(linked_actions, clouds))


async def private_cluster_deleted_piece_by_piece(stack):
    async with own_tenant(stack) as tenant:
        hub = await tenant.their_vnet()
        vault = await tenant.put(f"{tenant.group_id('lan')}/providers/Microsoft.KeyVault/vaults/keys")
        clients = await tenant.put(tenant.id("applicationSecurityGroups", "clients", "lan"))
        await tenant.apply(
            apiServer={"type": "private"},
            vnet={"cidrs": ["10.20.0.0/16"]},
            subnets=[{"role": "cluster", "cidrs": ["10.20.0.0/24"]}],
            bastion={"subnet": {"cidrs": ["10.20.1.0/26"]}},
            peerings=[{"vnet": {"resourceId": hub}}],
            privateEndpoints=[{"target": vault, "groupIds": ["vault"], "applicationSecurityGroups": [clients]}],
        )
        cloud = await tenant.cloud()
        await tenant.their_ip(group=tenant.name)
        await tenant.client.delete(tenant.name)
        return await actions(tenant, [cloud])


async def public_cluster_repaired_changed_rolled_back_and_deleted_whole(stack):
    async with own_tenant(stack) as tenant:
        await tenant.apply()
        cloud = await tenant.cloud()
        await tenant.remove(tenant.id("loadBalancers", f"{tenant.name}-public-lb"))
        await tenant.client.reconcile(tenant.name)
        await tenant.deny("/networkSecurityGroups/")
        with pytest.raises(RequestFailed):
            await tenant.apply(tags={"team": "platform"}, sshSources=["198.51.100.7/32"])
        await tenant.clear_faults()
        await tenant.client.delete(tenant.name)
        return await actions(tenant, [cloud])


async def machines_in_a_region_without_zones(stack):
    async with own_tenant(stack) as tenant:
        control = pool(1, "cp", role="control-plane", dataDisks=[{"name": "etcd", "sizeGB": 64}])
        control["identity"] = await tenant.their_identity()
        await tenant.apply(location="westus", machinePools=[control])
        cloud = await tenant.cloud()
        await tenant.client.delete(tenant.name)
        return await actions(tenant, [cloud])


async def identity_with_its_roles(stack, network_only):
    async with own_tenant(stack) as tenant:
        await tenant.client.apply(network_only(tenant))
        await tenant.their_ip(group=tenant.name)
        await tenant.client.delete(tenant.name)
        return await actions(tenant, [])


async def aks_cluster_with_its_parts_removed(stack):
    async with own_tenant(stack) as tenant:
        parts = {
            "upgrades": {"channel": "patch", "window": {"day": "Sunday", "start": "02:00"}},
            "workloadIdentities": [{"name": "app", "serviceAccounts": ["shop/web"]}],
        }
        await tenant.client.apply(small(tenant, SYSTEM, WORK, **parts))
        await tenant.client.apply(small(tenant), allow_destroy=True)
        await Aks(tenant).publish_node_image()
        await tenant.client.reconcile(tenant.name)
        await tenant.client.kubeconfig(tenant.name)
        await tenant.client.delete(tenant.name)
        # Add-ons ask for the administrator's credential, and their tests need a real API server.
        return await actions(tenant, []) | {
            "microsoft.containerservice/managedclusters/listclusteradmincredential/action"
        }


@pytest.mark.long
async def test_the_roles_grant_exactly_what_life_cycles_of_every_kind_need(stack, network_only):
    stories = (
        private_cluster_deleted_piece_by_piece,
        public_cluster_repaired_changed_rolled_back_and_deleted_whole,
        machines_in_a_region_without_zones,
        aks_cluster_with_its_parts_removed,
        partial(identity_with_its_roles, network_only=network_only),
    )
    needed = set().union(*await asyncio.gather(*(story(stack) for story in stories)))

    granted = {action.lower() for action in [*ROLE["Actions"], *ASSIGNER["Actions"]]}
    assert {"*/read" if action.endswith("/read") else action for action in needed} == granted
    # A new kind belongs in one of the stories.
    written = {action.rpartition("/")[0].rpartition("/")[2] for action in needed if action.endswith("/write")}
    assert {kind.type.lower().rpartition("/")[2] for kind in KINDS.values()} <= written


def test_only_the_conditioned_role_assigns_roles_and_only_those_that_trueup_gives_to_service_principals():
    condition = (ROOT / "deploy/azure/role-assigner.condition").read_text()
    roles = ", ".join(role.id for role in ASSIGNED_ROLES)
    # Azure reads a new assignment's values from the request, and those of one to delete from the resource.
    clauses = [
        f"((!(ActionMatches{{'Microsoft.Authorization/roleAssignments/{verb}'}})) OR ("
        f"@{source}[Microsoft.Authorization/roleAssignments:RoleDefinitionId] ForAnyOfAnyValues:GuidEquals {{{roles}}} "
        f"AND @{source}[Microsoft.Authorization/roleAssignments:PrincipalType] "
        "ForAnyOfAnyValues:StringEqualsIgnoreCase {'ServicePrincipal'}))"
        for verb, source in (("write", "Request"), ("delete", "Resource"))
    ]

    assert re.sub(r"\s", "", condition) == " AND ".join(clauses).replace(" ", "")
    assert [action for action in ROLE["Actions"] if re.match("Microsoft.(Authorization|ManagedIdentity)", action)] == []
    assert [BUILT_IN[role.id] for role in ASSIGNED_ROLES] == [role.name for role in ASSIGNED_ROLES]
