"""Makes a large fleet quickly: trueup creates one cluster, and its resources and its carried state are copied.

Creating 5,000 clusters would keep two cores busy for half an hour, and the benchmarks of a fleet measure only its rest.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import NoReturn
from uuid import uuid4

from temporalio import workflow
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.stack import Stack, manifest
from trueup.clouds.azure.resources.api_server import default_dns_label
from trueup.clouds.azure.resources.subnet_ownership import tags_for
from trueup.model.base import Json

_ORIGINAL = "original"
_QUEUE = "copies"
_IN_ORDER = (
    ("resourceGroups",),
    ("networkSecurityGroups", "routeTables", "publicIPAddresses"),
    ("natGateways",),
    ("virtualNetworks", "loadBalancers"),
)
"""Each of these collections refers only to earlier ones. A VNet's body holds its subnets."""


@workflow.defn
class CopyCluster:
    """Hands a state to `ReconcileCluster`, which takes one only from a run that continues as new."""

    @workflow.run
    async def run(self, state: Json) -> NoReturn:
        workflow.continue_as_new(state, workflow="ReconcileCluster", task_queue="trueup")  # type: ignore[arg-type]


@asynccontextmanager
async def copier(stack: Stack, interval: str) -> AsyncIterator[Callable[[str, str], Awaitable[None]]]:
    """Yield a function that makes a default cluster, given its name and its subscription."""
    subscription = await stack.cloud.new_subscription()
    await stack.create(manifest(_ORIGINAL, subscription, interval))
    handle = stack.temporal.get_workflow_handle(f"cluster/{_ORIGINAL}")
    state = (await handle.fetch_history()).events[0].workflow_execution_started_event_attributes.input.payloads[0].data
    await handle.terminate()
    original = await stack.cloud.resources(subscription)
    async with Worker(
        stack.temporal,
        task_queue=_QUEUE,
        workflows=[CopyCluster],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_cached_workflows=0,
    ):
        yield partial(_copy, stack, subscription, original, state.decode())


async def _copy(
    stack: Stack, original_subscription: str, original: dict[str, Json], state: str, name: str, subscription: str
) -> None:
    uid = json.loads(state)["ledger"]["owner"]["uid"]
    names = {original_subscription: subscription, _ORIGINAL: name, uid: str(uuid4())}
    labels = (
        default_dns_label(cluster, where, cluster, f"pip-{cluster}-apiserver")
        for cluster, where in ((_ORIGINAL, original_subscription), (name, subscription))
    )
    names = {next(labels): next(labels)} | names
    for subnet in [resource_id for resource_id in original if "/subnets/" in resource_id]:
        [old], [new] = (tags_for([each]).values() for each in (subnet, _renamed(subnet, names)))
        names[old] = new
    assigned = {}
    for collections in _IN_ORDER:
        for resource_id, body in original.items():
            if resource_id.split("/")[-2] in collections:
                made = await _put(stack, _renamed(resource_id, names), json.loads(_renamed(json.dumps(body), names)))
                members = {"resourceGuid", "ipAddress"} & body["properties"].keys() & made["properties"].keys()
                assigned |= {body["properties"][member]: made["properties"][member] for member in members}
    copied = json.loads(_renamed(state, names | assigned))
    await stack.temporal.start_workflow(CopyCluster.run, copied, id=f"cluster/{name}", task_queue=_QUEUE)


def _renamed(text: str, names: dict[str, str]) -> str:
    return re.sub("|".join(map(re.escape, names)), lambda found: names[found[0]], text)


async def _put(stack: Stack, resource_id: str, body: Json) -> Json:
    url = f"{resource_id}?api-version={'2025-03-01' if '/providers/' in resource_id else '2025-04-01'}"
    made: Json = await stack.cloud.call("PUT", url, body)
    while made["properties"]["provisioningState"] != "Succeeded":
        await asyncio.sleep(0.03)
        made = await stack.cloud.call("GET", url)
    return made
