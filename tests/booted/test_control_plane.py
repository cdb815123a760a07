"""What happens to real etcd when control-plane machines fail, change in number, or lose their worker."""

import asyncio
import sys
from pathlib import Path

import pytest
from cryptography.fernet import Fernet

from tests.booted.cluster import eventually
from tests.rig.stack import ROOT, child, until
from tests.rig.watching import noticed_in_kubernetes, rests_without_the_cloud
from trueup.local.kubernetes_tools import NEWEST
from trueup.model.watch import READ_KUBERNETES, READ_NODES
from trueup.starter import Refused, RequestFailed

pytestmark = [pytest.mark.kubernetes, pytest.mark.timeout(1500)]

PLAIN = {"cni": "none", "cloudProvider": False}


async def test_one_deleted_machine_is_replaced_and_two_stop_the_pool_without_a_second_founding(cluster):
    await cluster.apply(kubernetes=PLAIN, reconcile={"interval": "3s"})
    await assert_watched_and_resealed(cluster)
    await cluster.sign_in()
    await cluster.kubectl("create", "configmap", "before")

    await cluster.tenant.remove(cluster.id(1, "control"))

    await cluster.settled(2, 3, 4)
    assert await cluster.members(2) == sorted(await cluster.nodes()) == [*map(cluster.control, (2, 3, 4))]
    assert await cluster.founders() == []
    await cluster.kubectl("get", "configmap", "before")

    await cluster.client.pause(cluster.name)  # Otherwise the pool could heal between the two deletes.
    for number in (2, 3):
        await cluster.tenant.remove(cluster.id(number, "control"))
    await cluster.tenant.clear_log()
    await cluster.client.resume(cluster.name)

    assert "never founds a cluster again" in (await cluster.condition("QuorumLost")).message
    with pytest.raises(RequestFailed, match="lost its quorum"):
        await cluster.reconcile()
    assert ((await cluster.tenant.status()).phase, await cluster.tenant.writes()) == ("Degraded", [])
    assert list(await cluster.vms()) == [cluster.control(4)]

    await cluster.client.delete(cluster.name)
    assert await cluster.tenant.cloud() == {}


async def assert_watched_and_resealed(cluster):
    """At rest, only Kubernetes and etcd are read at each interval, and that is enough to notice a new sealing key."""
    tenant, key_file = cluster.tenant, Path(cluster.stack.settings["TRUEUP_SEALING_KEYS_FILE"])
    first_key, keys = key_file.read_text().strip(), []

    def use_keys(*these):
        (draft := key_file.with_suffix(".new")).write_text("\n".join(these))
        draft.replace(key_file)  # The worker reads the file at each use, and must never find it empty.

    async def is_resealed():
        return [event.reason for event in await cluster.client.events(cluster.name)].count("Resealed") == len(keys)

    async def rotate_until_resealed():
        keys.insert(0, Fernet.generate_key().decode())
        use_keys(*keys, first_key)
        await until(is_resealed)

    assert await rests_without_the_cloud(tenant, tenant.workflow, READ_KUBERNETES)
    assert await noticed_in_kubernetes(tenant, tenant.workflow, READ_KUBERNETES, rotate_until_resealed)

    # The pool has been given the new seal too, or its reads would now fail and lead to whole checks.
    use_keys(keys[0])
    assert await rests_without_the_cloud(tenant, cluster.workflow("control"), READ_NODES)


async def test_a_worker_that_is_killed_after_each_step_of_a_replacement_leaves_three_voters(cluster, tmp_path):
    await cluster.apply(kubernetes=PLAIN)
    await cluster.stack.kill_worker()
    (crashes := tmp_path / "crashes").mkdir()

    async def restart_workers():
        command = (sys.executable, "-m", "tests.rig.crashing_worker", crashes)
        while True:
            async with child(*command, env=cluster.stack.environment(), cwd=ROOT) as worker:
                await worker.wait()

    async def last_crash():
        return (crashes / "delete_node").exists()

    workers = asyncio.create_task(restart_workers())
    try:
        await cluster.client.replace_machine(cluster.name, cluster.control(1), wait=False)
        await eventually(last_crash)
        await cluster.settled(2, 3, 4)
    finally:
        workers.cancel()
        await asyncio.gather(workers, return_exceptions=True)

    assert await cluster.members(2) == [*map(cluster.control, (2, 3, 4))]
    assert await cluster.counts() == {"virtualMachines": 3, "networkInterfaces": 3, "disks": 6}
    assert {path.name for path in crashes.iterdir()} >= {
        *("create bootstrapToken", "update kubeadmConfig", "create networkInterface", "create disk"),
        *("create virtualMachine", "delete bootstrapToken", "drain_node", "detach networkInterface"),
        *("delete etcdMember", "delete virtualMachine", "delete_node"),
    }


async def test_a_private_control_plane_scales_up_past_a_failed_join_and_down_and_outlives_temporal(cluster, tmp_path):
    stack, options = cluster.stack, {"kubernetes": PLAIN, "apiServer": {"type": "private"}, "onFailure": "retry"}
    await cluster.apply(control=1, **options)
    await cluster.sign_in()
    await cluster.kubectl("create", "configmap", "before")

    await stack.stop_next_boot("etcd")
    await cluster.apply(control=3, wait=False, **options)
    await stack.boot_of(cluster.control(2))
    assert await cluster.members(1) == [cluster.control(1), "learner"]
    await cluster.apply(control=3, disruption={"readyTimeout": "1s", "backOff": "1h"}, wait=False, **options)
    await cluster.condition("LaunchFailed")
    await cluster.apply(control=3, **options)
    assert await cluster.members(1) == [*map(cluster.control, (1, 3, 4))]

    await cluster.apply(control=1, **options)
    (last,) = (int(name.rpartition("-")[2]) for name in await cluster.vms())
    assert await cluster.members(last) == list(await cluster.nodes()) == [cluster.control(last)]

    (tmp_path / "backup").write_text(await cluster.client.authorities(cluster.name))
    await cluster.tenant.lose_state()
    await stack.kill_worker()
    await stack.start_worker(TRUEUP_SECRETS_DIR=str(tmp_path), TRUEUP_SEALING_KEYS_FILE=None)
    restored = options | {"kubernetes": PLAIN | {"authorities": {"file": "backup"}}}
    await cluster.tenant.clear_log()
    with pytest.raises(Refused, match="TRUEUP_SEALING_KEYS"):
        await cluster.client.plan(cluster.manifest(control=1, **options), adopt=True)
    await cluster.client.apply(cluster.manifest(control=1, **restored), adopt=True)

    await cluster.sign_in()
    assert (await cluster.nodes(), await cluster.vm_writes()) == ({cluster.control(last): ("Ready", f"v{NEWEST}")}, [])
    await cluster.kubectl("get", "configmap", "before")
