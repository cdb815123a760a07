"""Azure as the crash matrix and the state machine see it, which is only the simulator's documents and log."""

import json
import re
from collections import Counter
from contextlib import asynccontextmanager

from tests.rig.tenant import own_tenant

TAGS_API = "/providers/Microsoft.Resources/tags/default"
HARSH = {"listingLag": 60, "readMisses": 1, "addTags": {"costCenter": "42"}, "pageSize": 2, "emptyPages": 1}
_VOLATILE = {"etag", "defaultSecurityRules"}
REVISION = "trueup-revision"  # A change puts this timestamp on what it writes.
_GUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def tidy(value):
    """Return the value without etags and empty members, and with its lists sorted."""
    if isinstance(value, dict):
        members = {name: tidy(item) for name, item in value.items() if name not in _VOLATILE}
        return {name: item for name, item in members.items() if item not in (None, [], {})}
    if isinstance(value, list):
        return sorted(map(tidy, value), key=_sort_key)
    return value


def without_revisions(cloud):
    """Remove the revision tags, whose places depend on how a change went. DNS metadata spells it with `_`."""
    if not isinstance(cloud, dict):
        return cloud
    return {name: without_revisions(item) for name, item in cloud.items() if name.replace("_", "-") != REVISION}


def _sort_key(item):
    return str(item.get("name") or item.get("id") or item) if isinstance(item, dict) else str(item)


class AzureAdapter:
    """The `story.CloudAdapter` for Azure."""

    kind = "AzureCluster"
    """The kind of the story's manifests."""

    def __init__(self):
        self.faults = {
            "fails-before": {"when": "before", "status": 503, "code": "ServiceUnavailable", "times": 1},
            "fails-after": {"when": "after", "status": 504, "code": "GatewayTimeout", "times": 1},
            "connection-drops": {"when": "drop", "times": 1},
            "operation-fails": {"when": "operation", "code": "InternalServerError", "times": 1},
            "refused-for-good": {"when": "before", "status": 403, "code": "RequestDisallowedByPolicy"},
            "operation-fails-for-good": {"when": "operation", "code": "InvalidRequestFormat", "times": 1},
        }

    @asynccontextmanager
    async def tenant(self, stack):
        async with own_tenant(stack) as tenant:
            manifest = tenant.manifest
            tenant.manifest = lambda name=None, **spec: manifest(name, **spec) | {"kind": self.kind}
            yield tenant

    def scope(self, tenant):
        return tenant.subscription

    def target(self, tenant, call):
        return call["path"].partition(tenant.subscription)[2].replace(tenant.name, "NAME")

    def is_read_for(self, read, write):
        return read.lower() == write.removesuffix(TAGS_API).lower()

    async def set_fault(self, tenant, method, target, **fault):
        path = tenant.subscription + re.escape(target.replace("NAME", tenant.name)) + "$"
        await tenant.stack.control("POST", "faults", {"method": method, "path": path, **fault})

    def snapshot(self, cloud):
        return tidy(cloud)

    def anonymised(self, tenant, snapshot):
        text = json.dumps(without_revisions(snapshot)).lower()
        text = text.replace(tenant.subscription, "SUBSCRIPTION").replace(tenant.name, "NAME")
        for body in snapshot.values():
            if address := body.get("properties", {}).get("ipAddress"):
                text = text.replace(f'"{address}"', f'"address of {body["name"].replace(tenant.name, "NAME")}"')
        for uid, _ in Counter(re.findall(f'"trueup-uid": "({_GUID})"', text)).most_common(1):
            text = text.replace(uid, "UID")
        text = re.sub(_GUID, "GUID", text)
        text = re.sub(r'"internalid": "[^"]*"', '"internalid": "CHOSEN"', text)
        text = re.sub(r'NAME-[0-9a-f]{4,8}(?=[".])', "NAME-DIGEST", text)  # in a DNS label
        text = re.sub(r'(?<=[",])[0-9a-f]{8}(?=[",])', "DIGEST", text)  # in the tag that lists subnets
        return tidy(json.loads(text))

    def foreign_changes(self, foreign, writes, cloud):
        ids = {resource_id.lower() for resource_id in foreign}
        return [call["path"] for call in writes if call["path"].removesuffix(TAGS_API).lower() in ids]


AZURE = AzureAdapter()


def exceed_quota_at(path):
    """Return a function of the tenant that makes every PUT to this path fail for lack of quota."""
    return lambda tenant: tenant.fault("PUT", path, status=400, code="QuotaExceeded")
