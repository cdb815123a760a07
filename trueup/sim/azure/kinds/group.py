"""Resource groups and management locks."""

import re

from trueup.sim.azure.errors import ArmError
from trueup.sim.azure.kind import Timing, Unversioned
from trueup.sim.azure.resource import Resource, contains
from trueup.sim.azure.world import World

MEDIAN_DELETE = Timing(61, 15)


class Group(Unversioned):
    type = "Microsoft.Resources/resourceGroups"
    model = "resources.ResourceGroup"
    names = re.compile(r"[\w().-]{0,89}[\w()-]")
    limit, limit_code = 980, "ResourceGroupQuotaExceeded"
    create, delete = None, MEDIAN_DELETE
    operations = ("", "operationresults")

    def id_for(self, parent_id: str, name: str) -> str:
        return f"{parent_id}/resourceGroups/{name}"

    def missing(self, id: str) -> ArmError:
        return ArmError(404, "ResourceGroupNotFound", f"Resource group '{id.rpartition('/')[2]}' could not be found.")

    def poll_after(self, polls: int) -> int | None:
        return MEDIAN_DELETE.retry_after

    def delete_timing(self, world: World, resource: Resource) -> Timing:
        members = [member.kind.delete.seconds for member in world.children(resource) if member.kind.delete]
        return MEDIAN_DELETE._replace(seconds=max([MEDIAN_DELETE.seconds, *members]))

    def check_delete(self, world: World, resource: Resource) -> None:
        """Azure accepts the delete, and only then finds out what is in use."""

    def destroy(self, world: World, resource: Resource) -> ArmError | None:
        """Delete every member that can go. If any is held from outside, the group stays, with that member."""
        while free := [each for each in world.children(resource) if not any(world.outside_users(each))]:
            for member in free:
                if member.key in world.resources:
                    world.destroy(member)
        if held := list(world.outside_users(resource)):
            part, user = held[0]
            cause = part.kind.in_use(part, user)
            message = f"Deletion of resource group '{resource.name}' failed as some resources could not be deleted."
            return ArmError(409, "ResourceGroupDeletionBlocked", f"{message} {cause}", detail=cause.code)
        world.destroy(resource)
        return None

    def failed(self, world: World, resource: Resource) -> None:
        resource.state = "Succeeded"

    def removed(self, world: World, resource: Resource) -> None:
        """Role assignments go with their group, so a caller scoped to it sees 403 from now on."""
        access = world.tenant(resource.subscription).access
        left = {scope: role for scope, role in access.items() if not contains(resource.key, scope.lower())}
        if left != access:
            world.configure(resource.subscription, {"access": left})


class Lock(Unversioned):
    type = "Microsoft.Authorization/locks"
    tracked = False
    has_state = False
    addressable = False
    create = delete = None
