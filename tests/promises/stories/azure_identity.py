"""The cloud provider's identity, with role assignments in the cluster's group and in the network team's.

Its kind of manifest exists only in the tests' own worker, so it is not among the stories that get real kills.
"""

import json
import re

from tests.promises.azure import AzureAdapter, exceed_quota_at
from tests.promises.story import Story, applying, deleting, repairing, rolling_back
from tests.rig.cloud_provider import kubernetes_spec
from tests.rig.tenant import IDENTITIES, ROLE_ASSIGNMENTS
from trueup.clouds.azure.resources.role_assignment import ASSIGNED_ROLES, assignment_name

_IDENTITY_NAMES = ("first", "second")


def _labels(tenant):
    """Return words for each assignment's name, which is a GUID that differs from tenant to tenant."""
    scopes = {"group": tenant.group, "subnet": tenant.id("virtualNetworks", "hub", "lan") + "/subnets/all"}
    return {
        assignment_name(f"{tenant.group}/providers/{IDENTITIES}/{name}", "principalId", role, scope): (
            f"{name}-{role.id[:4]}-{place}"
        )
        for name in _IDENTITY_NAMES
        for role in ASSIGNED_ROLES
        for place, scope in scopes.items()
    }


class _Adapter(AzureAdapter):
    kind = "NetworkOnly"

    def target(self, tenant, call):
        parent, _, name = super().target(tenant, call).rpartition("/")
        return f"{parent}/{_labels(tenant).get(name, name)}"

    async def set_fault(self, tenant, method, target, **fault):
        parent, _, name = target.rpartition("/")
        names = {label: guid for guid, label in _labels(tenant).items()}
        await super().set_fault(tenant, method, f"{parent}/{names.get(name, name)}", **fault)

    def snapshot(self, cloud):
        text = re.sub(r'("(?:created|updated)On"): "[^"]*"', r"\1: null", json.dumps(cloud))
        return super().snapshot(json.loads(re.sub(r' trueup-revision=[^ "]*', "", text)))

    def anonymised(self, tenant, snapshot):
        """A principal's id becomes its identity's name, so that an assignment to the wrong one shows."""
        principals = {b["properties"]["principalId"]: b["name"] for b in snapshot.values() if b["type"] == IDENTITIES}
        text = json.dumps(snapshot)
        for guid, label in (_labels(tenant) | principals).items():
            text = text.replace(guid, label)
        return super().anonymised(tenant, json.loads(text))


def _with_identity(name):
    def spec(tenant):
        subnet = {"name": "all", "role": "cluster", "cidrs": ["10.9.0.0/24"], "natGateway": False, "routeTable": False}
        vnet = {"resourceId": tenant.id("virtualNetworks", "hub", "lan")}
        return kubernetes_spec(kubernetes={"identity": {"name": name}}, vnet=vnet, subnets=[subnet])

    return spec


async def _remove_an_assignment(tenant):
    await tenant.remove(next(each for each in await tenant.cloud() if f"/all/providers/{ROLE_ASSIGNMENTS}/" in each))


IDENTITY = Story(
    "identity",
    _Adapter(),
    [
        rolling_back("failed create", _with_identity("first"), exceed_quota_at("/subnets/all/.*/roleAssignments/")),
        applying("create", _with_identity("first")),
        repairing("repair", _remove_an_assignment),
        applying("rename", _with_identity("second"), allow_destroy=True),
        deleting(),
    ],
    lambda tenant: tenant.their_vnet(),
)
