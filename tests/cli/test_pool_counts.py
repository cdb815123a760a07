"""A pool is counted against the machines that it should have, and not against those that it has."""

import pytest

from tests.rig.operations import service, with_own_queue
from tests.rig.pools import Pools, pool
from tests.rig.stack import trueup, until
from tests.rig.tenant import own_tenant
from trueup.starter import RequestFailed


@pytest.mark.long
async def test_status_and_metrics_count_a_machine_that_a_quota_keeps_from_coming_back(stack, tmp_path):
    own = await with_own_queue(stack)
    async with service(own, tmp_path) as running, own_tenant(own) as tenant:
        pools = Pools(tenant)
        await pools.apply(pool(3), pool(0, "spare"))
        await tenant.fault("PUT", "/virtualMachines/", status=409, code="QuotaExceeded")
        await tenant.remove(pools.id(max(await pools.numbers())))
        with pytest.raises(RequestFailed):
            await pools.reconcile()

        status = await trueup("status", tenant.name, env=own.environment())
        assert "machinePool nodes  2 of 3 ready" in status.out
        assert "machinePool spare  0 of 0 ready" in status.out

        async def gauges_agree():
            total, labels = await running.metrics(), {"cluster_name": tenant.name, "pool": "nodes"}
            return (total("trueup_pool_ready_replicas", **labels), total("trueup_pool_replicas", **labels)) == (2, 3)

        await until(gauges_agree)
