"""An AKS cluster that is created, upgraded, has its only system pool replaced, and is deleted."""

import json
import re
from dataclasses import replace

from tests.promises.azure import AzureAdapter
from tests.promises.story import Policy, Story, applying, deleting
from tests.rig.aks import Aks

_CHOSEN_NAME = r"(roleAssignments|federatedIdentityCredentials)/[^/\"]+"
"""These are named by a digest that differs from tenant to tenant. The story has one of each at any scope."""
_CHOSEN_BY_AKS = {"fqdn", "azurePortalFQDN", "resourceUID", "effectiveOutboundIPs"}


def _without(value, names):
    if isinstance(value, dict):
        return {name: _without(item, names) for name, item in value.items() if name not in names}
    return [_without(item, names) for item in value] if isinstance(value, list) else value


class _Adapter(AzureAdapter):
    kind = "AksCluster"

    def target(self, tenant, call):
        return re.sub(_CHOSEN_NAME, r"\1/CHOSEN", super().target(tenant, call))

    async def set_fault(self, tenant, method, target, **fault):
        path = re.escape(target.replace("NAME", tenant.name)).replace("CHOSEN", "[^/]+")
        await tenant.stack.control(
            "POST", "faults", {"method": method, "path": f"{tenant.subscription}{path}$", **fault}
        )

    def snapshot(self, cloud):
        """What AKS keeps in its node group, and the addresses that it takes in a subnet, follow from the pools."""
        outside = {key: body for key, body in cloud.items() if not re.search("/mc_[^/]+/", key.lower())}
        return super().snapshot(
            _without(outside, {"createdOn", "updatedOn", "ipConfigurations", "aks-trueup-revision"})
        )

    def anonymised(self, tenant, snapshot):
        text = re.sub(_CHOSEN_NAME, r"\1/CHOSEN", json.dumps(_without(snapshot, _CHOSEN_BY_AKS)))
        return super().anonymised(tenant, json.loads(re.sub(r"-web-[0-9a-f]{12}", "-web-CHOSEN", text)))


def _cluster(version, size):
    return lambda tenant: {
        "kubernetes": {"version": version},
        "outbound": {"type": "loadBalancer"},
        "nodePools": [
            {"name": "system", "mode": "system", "vmSize": size, "replicas": 1},
            {"name": "work", "vmSize": "Standard_D2s_v5", "autoscale": {"min": 1, "max": 3}},
        ],
        "upgrades": {"nodeOsChannel": "NodeImage", "nodeOsWindow": {"day": "Sunday", "start": "02:00"}},
        "registries": [f"{tenant.group_id('lan')}/providers/Microsoft.ContainerRegistry/registries/images"],
        "workloadIdentities": [{"name": "app", "serviceAccounts": ["shop/web"]}],
    }


def _changing(name, spec):
    """Return a change that has a point from which it only goes forward."""
    return replace(applying(name, spec), policy=Policy.ROLLS_BACK_OR_WAITS)


AKS = Story(
    "aks",
    _Adapter(),
    [
        applying("create", _cluster("1.32", "Standard_D2s_v5")),
        _changing("upgrade", _cluster("1.33", "Standard_D2s_v5")),
        _changing("replace the system pool", _cluster("1.33", "Standard_D4s_v5")),
        deleting(),
    ],
    lambda tenant: Aks(tenant).their_registry(),
    thorough=True,
)
