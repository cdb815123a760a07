"""What a plan decides about `spec.kubernetes`. These machines never boot, so a create stays at its first one."""

import json

import pytest
from cryptography.fernet import Fernet

from tests.rig.pools import pool
from tests.rig.stack import until
from trueup.clouds.kubernetes.authorities import open_authorities
from trueup.model.kubernetes import KubernetesAccess
from trueup.starter import Refused, RequestFailed

KEYS, KEY_FILE = "TRUEUP_SEALING_KEYS", "TRUEUP_SEALING_KEYS_FILE"


def control(name="control", **fields):
    return pool(3, name, role="control-plane", **fields)


def kubernetes(version="1.33.4", **fields):
    return {
        "kubernetes": {"version": version, "cni": "none", "cloudProvider": False} | fields,
        "outbound": {"type": "none"},
    }


async def start_founding(pools, **spec):
    await pools.client.apply(pools.manifest(control(), pool(), **kubernetes(), **spec), wait=False)
    await pools.tenant.condition("Founding")


async def test_without_a_sealing_key_a_cluster_is_refused_before_any_write(stack, tenant, pools, monkeypatch):
    monkeypatch.delitem(stack.settings, KEY_FILE)

    with pytest.raises(RequestFailed, match=KEYS):
        await pools.apply(control(), **kubernetes())
    assert await tenant.writes() == []


async def test_kubernetes_is_not_added_to_a_cluster_that_has_machines(pools):
    await pools.apply(pool(1))

    with pytest.raises(Refused, match=f"cannot be added to a cluster that has the machines {pools.machine(1)}"):
        await pools.client.plan(pools.manifest(control(), pool(1), **kubernetes()))


async def test_what_would_break_or_found_a_cluster_again_is_refused(tenant, pools):
    await start_founding(pools)
    assert list(await pools.vms()) == [pools.machine(1, "control")]

    for manifest, why in [
        (pools.manifest(control(), **kubernetes("1.32.9")), "already has 1.33.4. Kubernetes cannot be downgraded"),
        (pools.manifest(control(), **kubernetes("1.35.0")), "cannot be skipped. Upgrade to 1.34 first"),
        (pools.manifest(control(), **kubernetes(podCidrs=["172.20.0.0/16"])), "podCidrs cannot change"),
        (pools.manifest(control("other"), **kubernetes()), "must keep its name, control"),
        (pools.manifest(control()), "cannot be removed"),
    ]:
        with pytest.raises(Refused, match=why):
            await pools.client.plan(manifest)

    await tenant.lose_state()
    with pytest.raises(Refused, match="trust certificate authorities that this Temporal does not have"):
        await pools.client.plan(pools.manifest(control(), **kubernetes()), adopt=True)


@pytest.mark.long
async def test_a_founder_that_does_not_answer_in_time_rolls_the_create_back(tenant, pools):
    with pytest.raises(RequestFailed, match="within readyTimeout: the worker gets no answer from the Kubernetes API"):
        await pools.apply(control(disruption={"readyTimeout": "1s"}), pool(), **kubernetes())

    assert await tenant.cloud() == {}
    assert [name for method, name in await pools.vm_writes() if method == "PUT"] == [pools.machine(1, "control")]


async def test_after_a_rotation_the_cluster_and_its_pool_do_without_the_old_key(stack, pools, monkeypatch):
    await start_founding(pools)
    before, new_key = await pools.client.authorities(pools.name), Fernet.generate_key().decode()

    monkeypatch.setitem(stack.settings, KEYS, new_key)  # It comes before the keys in the file.
    await pools.reconcile()
    monkeypatch.delitem(stack.settings, KEY_FILE)

    async def newest_command():
        signals = [
            each.workflow_execution_signaled_event_attributes
            for each in (await pools.workflow("control").fetch_history()).events
        ]
        return next((json.loads(each.input.payloads[0].data) for each in reversed(signals) if each.signal_name), None)

    stored = KubernetesAccess.model_validate((await until(newest_command))["owner"]["kubernetes"]).authorities
    assert open_authorities({KEYS: new_key}, stored).files["ca.crt"].splitlines()[1] in before
    assert await pools.client.authorities(pools.name) == before
    assert [event.reason for event in await pools.client.events(pools.name)].count("Resealed") == 1
