"""A client that has been upgraded before the workers says so."""

import pytest

from tests.rig import releases
from tests.rig.operations import with_own_queue
from tests.rig.tenant import own_tenant
from trueup.model.errors import Refused

SMALL = {"subnets": [{"name": "all", "role": "cluster", "routeTable": False, "natGateway": False}]}


@pytest.mark.long
async def test_each_request_to_a_worker_of_the_first_release_names_the_cause(stack, tmp_path):
    release, own = await releases.install("0.1.0", tmp_path), await with_own_queue(stack, TRUEUP_ACTOR="ada")
    async with own_tenant(own) as tenant, release.worker(own.environment()):
        manifest = tenant.manifest(**SMALL)
        options = {"id": tenant.workflow.id, "task_queue": own.settings["TRUEUP_TASK_QUEUE"]}
        await own.temporal.execute_workflow("PlanCluster", manifest, **options | {"id": f"plan/{tenant.name}"})

        with pytest.raises(Refused, match=r"older than this client.*\(actor"):
            await tenant.client.apply(manifest)
        assert await tenant.writes() == []

        await own.temporal.start_workflow("CreateCluster", manifest, **options)
        await tenant.client.wait(tenant.name)
        with pytest.raises(Refused) as refused:
            await tenant.client.pause(tenant.name)
        assert refused.value.reason == "WorkerOutdated"
        with pytest.raises(Refused, match="Upgrade"):
            await tenant.client.apply(manifest, plan=await tenant.client.plan(manifest))
