"""One test's own subscription, and the other people who work in it. They use plain HTTP, not trueup's code."""

import asyncio
from collections import namedtuple
from contextlib import asynccontextmanager, suppress
from uuid import uuid4

from temporalio.service import RPCError

from tests.rig.stack import until
from trueup.model.errors import UnknownCluster
from trueup.model.watch import WAKE_SIGNAL
from trueup.sim.azure.roles import BUILT_IN, guid_named

WRITES = ("PUT", "PATCH", "DELETE")
IDENTITIES = "Microsoft.ManagedIdentity/userAssignedIdentities"
ROLE_ASSIGNMENTS = "Microsoft.Authorization/roleAssignments"
_API_VERSIONS = {
    "microsoft.network/privatednszones": "2024-06-01",
    "microsoft.resources/tags": "2021-04-01",
    "microsoft.containerservice": "2025-08-01",
    "microsoft.managedidentity": "2023-01-31",
    "microsoft.authorization/role": "2022-04-01",
    "microsoft.authorization": "2020-05-01",
    "microsoft.compute/disks": "2024-03-02",
    "microsoft.compute": "2024-11-01",
    "microsoft.network": "2025-03-01",
    "": "2025-04-01",
}
Run = namedtuple("Run", "passes events bytes")


class Tenant:
    """A subscription on the Azure simulator, with one cluster name, the simulator's controls, and other people."""

    def __init__(self, stack):
        self.stack, self.client = stack, stack.client
        self.subscription = str(uuid4())
        self.name = f"c{self.subscription[:8]}"  # This names the cluster, and so its group.
        self.group = self.group_id(self.name)
        self._names = {self.name}
        self._token = None

    def manifest(self, name=None, **spec):
        """Return a manifest whose idle checks are an hour apart, so that a test causes each pass by `reconcile`."""
        self._names.add(name or self.name)
        base = {"subscriptionId": self.subscription, "location": "westeurope", "reconcile": {"interval": "1h"}}
        metadata = {"name": name or self.name}
        return {"apiVersion": "trueup/v1", "kind": "AzureCluster", "metadata": metadata, "spec": base | spec}

    async def apply(self, **spec):
        return await self.client.apply(self.manifest(**spec))

    async def status(self):
        return await self.client.status(self.name)

    async def condition(self, reason):
        """Wait for the cluster to show a condition with this reason, and return it."""

        async def poll():
            with suppress(UnknownCluster):  # Its apply may not have arrived yet.
                return next((c for c in (await self.status()).conditions if c.reason == reason), None)

        return await until(poll)

    @property
    def workflow(self):
        return self.stack.temporal.get_workflow_handle(f"cluster/{self.name}")

    async def idle_runs(self, passes):
        """Follow the cluster's workflow from run to run until it has made this many checks, and end any long sleep."""
        run_id, runs = (await self.workflow.describe()).run_id, []
        while (left := passes - sum(run.passes for run in runs)) > 0:
            assert run_id, "the run ended without a successor"
            handle, made = self.stack.temporal.get_workflow_handle(self.workflow.id, run_id=run_id), 0
            async for event in handle.fetch_history_events(wait_new_event=True):
                made += event.activity_task_scheduled_event_attributes.activity_type.name == "MakePlan"
                run_id = event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id
                if made == left:
                    break
                if event.timer_started_event_attributes.start_to_fire_timeout.seconds:
                    await self.workflow.signal(WAKE_SIGNAL)
            info = (await handle.describe()).raw_info
            runs.append(Run(made, info.history_length, info.history_size_bytes))
        return runs

    async def lose_state(self):
        """Terminate the cluster's workflow, as if Temporal's database had been lost."""
        await self.workflow.terminate()

    def group_id(self, name):
        return f"/subscriptions/{self.subscription}/resourceGroups/{name}"

    def id(self, collection, name, group=None):
        return f"{self.group_id(group or self.name)}/providers/Microsoft.Network/{collection}/{name}"

    # What the simulator holds and has seen

    async def cloud(self):
        return await self.stack.control("GET", "resources", scope=self.subscription)

    async def requests(self):
        """Return the logged requests that trueup sent."""
        log = await self.stack.control("GET", "requests", scope=self.subscription)
        return [call for call in log if "trueup" in (call["userAgent"] or "")]

    async def writes(self):
        return [call for call in await self.requests() if call["method"] in WRITES]

    async def written(self):
        """Return `(method, resource id)` for each write, where a write of tags counts as one to their resource."""
        tags = "/providers/Microsoft.Resources/tags/default"
        return [(call["method"], call["path"].removesuffix(tags)) for call in await self.writes()]

    async def written_by_delete(self):
        """Return the writes after the one tag with which a delete checks that the group's listing is current."""
        (method, resource_id), *rest = await self.written()
        assert (method, resource_id.startswith(self.group + "/")) == ("PATCH", True)
        return rest

    async def clear_log(self):
        await self.stack.control("DELETE", "requests", scope=self.subscription)

    async def fault(self, method, path="", **fault):
        await self.stack.control("POST", "faults", {"method": method, "path": f"{self.subscription}.*{path}", **fault})

    async def deny(self, path, method="PUT"):
        await self.fault(method, path, status=403, code="RequestDisallowedByPolicy")

    async def hide_quotas(self):
        """Deny the reads of quotas, so that a plan cannot foresee one and only a write runs into it."""
        await self.fault("GET", "/usages$", status=403, code="AuthorizationFailed")

    async def clear_faults(self):
        await self.stack.control("DELETE", "faults", scope=self.subscription)

    async def held(self):
        """Wait until a `hold` or `stall` fault has caught a request."""
        return await until(lambda: self.stack.control("GET", "held", scope=self.subscription))

    async def release(self):
        await self.stack.control("POST", "release", scope=self.subscription)

    async def configure(self, **settings):
        await self.stack.control("PATCH", f"subscriptions/{self.subscription}", settings)

    # Other people

    async def _send(self, method, url, body=None):
        self._token = self._token or (await self.stack.control("POST", "token", {}))["accessToken"]
        headers = {"Authorization": f"Bearer {self._token}", "User-Agent": "someone-else"}
        async with self.stack.http.request(method, url, json=body, headers=headers) as response:
            return response, await response.json(content_type=None)

    async def arm(self, method, resource_id, body=None):
        """Call Azure Resource Manager as someone else, and wait for the operation, which must succeed."""
        kind = resource_id.lower().rpartition("/providers/")[2]
        version = next(version for prefix, version in _API_VERSIONS.items() if kind.startswith(prefix))
        for _ in range(200):
            response, content = await self._send(method, f"{resource_id}?api-version={version}", body)
            if response.status != 429 and "AnotherOperationInProgress" not in str(content):
                break
            await asyncio.sleep(0.05)
        assert response.status < 300, content
        if url := response.headers.get("Azure-AsyncOperation") or (
            response.status == 202 and response.headers["Location"]
        ):

            async def finished():
                poll, state = await self._send("GET", url)
                state = (state or {}).get("status", "Succeeded")
                assert poll.status < 300
                assert state != "Failed"
                return poll.status != 202 and state == "Succeeded"

            await until(finished)
        return content

    async def get(self, resource_id):
        return await self.arm("GET", resource_id)

    async def put(self, resource_id, properties=None, **body):
        """Create or replace a resource, and its group if need be."""
        group = "/".join(resource_id.split("/")[:5])
        if group != resource_id and group not in await self.cloud():
            await self.arm("PUT", group, {"location": "westeurope"})
        top_level = resource_id.count("/") in (4, 8) and "/Microsoft.Authorization/" not in resource_id
        body = ({"location": "westeurope"} if top_level else {}) | body
        await self.arm("PUT", resource_id, body | ({"properties": properties} if properties else {}))
        return resource_id

    async def edit(self, resource_id, change):
        """Read a resource, let `change(body)` edit it in place, and write it back."""
        body = await self.get(resource_id)
        change(body)
        await self.arm("PUT", resource_id, body)

    async def remove(self, resource_id):
        await self.arm("DELETE", resource_id)

    async def set_tags(self, resource_id, tags, operation="Merge"):
        body = {"operation": operation, "properties": {"tags": tags}}
        await self.arm("PATCH", f"{resource_id}/providers/Microsoft.Resources/tags/default", body)

    async def their_vnet(self, name="hub", cidr="10.9.0.0/16", group="lan", **subnets):
        listed = [{"name": subnet, "properties": {"addressPrefix": prefix}} for subnet, prefix in subnets.items()]
        properties = {"addressSpace": {"addressPrefixes": [cidr]}, "subnets": listed}
        return await self.put(self.id("virtualNetworks", name, group), properties)

    async def their_ip(self, name="their-ip", group="lan", **body):
        resource_id = self.id("publicIPAddresses", name, group)
        return await self.put(resource_id, {"publicIPAllocationMethod": "Static"}, sku={"name": "Standard"}, **body)

    async def their_nic(self, subnet_id, name="their-nic", group="lan"):
        configuration = {"name": "primary", "properties": {"subnet": {"id": subnet_id}}}
        return await self.put(self.id("networkInterfaces", name, group), {"ipConfigurations": [configuration]})

    async def their_rule(self, nsg_id, name="theirs", priority=1000, **properties):
        anything = ("sourceAddressPrefix", "sourcePortRange", "destinationAddressPrefix", "destinationPortRange")
        rule = {"priority": priority, "direction": "Inbound", "access": "Allow", "protocol": "Tcp"}
        return await self.put(f"{nsg_id}/securityRules/{name}", dict.fromkeys(anything, "*") | rule | properties)

    async def their_identity(self, name="their-identity", group="ids"):
        return await self.put(f"{self.group_id(group)}/providers/{IDENTITIES}/{name}")

    async def assign_role(self, scope, principal, role):
        """Give a principal a built-in role, by the role's name, and return the assignment's id."""
        properties = {"principalId": principal, "principalType": "ServicePrincipal"}
        properties["roleDefinitionId"] = f"/providers/Microsoft.Authorization/roleDefinitions/{guid_named(role)}"
        assignment_id = f"{scope}/providers/{ROLE_ASSIGNMENTS}/{uuid4()}"
        await self.arm("PUT", assignment_id, {"properties": properties})
        return assignment_id

    async def role_assignments(self):
        """Return `(scope, role's name, principal)` for each role assignment in the subscription."""
        found = [body["properties"] for body in (await self.cloud()).values() if body.get("type") == ROLE_ASSIGNMENTS]
        return [(each["scope"], BUILT_IN.get(each["roleDefinitionId"][-36:]), each["principalId"]) for each in found]

    async def lock(self, scope, level="CanNotDelete"):
        return await self.put(f"{scope}/providers/Microsoft.Authorization/locks/hands-off", {"level": level})


def own_tenant(stack):
    """Return a context manager that gives a new tenant, for a test that runs several cases side by side."""
    return cleaned_up(Tenant(stack))


@asynccontextmanager
async def cleaned_up(tenant):
    """Give the tenant, and afterwards end its workflows and clear its faults, held requests and log."""
    try:
        yield tenant
    finally:
        for name in tenant._names:
            with suppress(RPCError):
                await tenant.stack.temporal.get_workflow_handle(f"cluster/{name}").terminate()
        await tenant.clear_faults()
        await tenant.release()
        await tenant.clear_log()
