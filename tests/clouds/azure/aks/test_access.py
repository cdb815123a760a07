"""AKS's credentials reach a user, and the add-on driver, without crossing Temporal in plain form."""

from base64 import b64encode

import pytest
from ruamel.yaml import YAML

from tests.clouds.azure.aks.cases import assert_quiet, small
from tests.promises.test_secrets import watched
from tests.rig.addons import running_addon_rig
from tests.rig.stack import until
from tests.rig.tools import program
from tests.rig.watching import noticed_in_kubernetes, rests_without_the_cloud
from trueup.model.errors import Refused
from trueup.model.watch import READ_KUBERNETES


@pytest.mark.long
async def test_a_kubeconfig_is_the_clouds_own_is_sealed_on_its_way_and_is_an_event(tenant, caplog):
    async with watched(tenant, caplog) as observer:
        client = observer.client
        await observer.record(client.apply(small(tenant)))
        text = await client.kubeconfig(tenant.name)
        async for run in tenant.stack.temporal.list_workflows(f"TaskQueue = '{tenant.name}'"):
            await observer.inspect(tenant.stack.temporal.get_workflow_handle(run.id, run_id=run.run_id))
        await observer.record(client.status(tenant.name))
        places = await observer.everything()
        with pytest.raises(Refused, match="the cloud decides how long"):
            await client.kubeconfig(tenant.name, ttl="10m")
        with pytest.raises(Refused, match="does not give out its certificate authorities"):
            await client.authorities(tenant.name)

        await client.apply(small(tenant, entra={}))
        signing_in = YAML(typ="safe").load(await client.kubeconfig(tenant.name))
        events = [event.reason for event in await client.events(tenant.name)]

    secret = YAML(typ="safe").load(text)["users"][0]["user"]["token"].encode()
    assert not [place for place, seen in places.items() if secret in seen or b64encode(secret)[:24] in seen]
    assert [list(entry["user"]) for entry in signing_in["users"]] == [["exec"]]
    assert events.count("KubeconfigIssued") == 2


@pytest.mark.long
async def test_no_kubeconfig_is_given_for_someone_elses_cluster_of_the_same_name(tenant, aks):
    await tenant.client.apply(small(tenant))
    await tenant.remove(aks.id)
    await aks.their_cluster()

    with pytest.raises(Refused, match="does not have this cluster's owner tags"):
        await tenant.client.kubeconfig(tenant.name)


@pytest.mark.kubernetes
async def test_an_add_on_is_applied_repaired_and_applied_again_to_a_new_cluster(
    tenant, aks, stack, tmp_path, monkeypatch
):
    monkeypatch.setitem(stack.settings, "TRUEUP_HELM", str(program("helm")))
    monkeypatch.setitem(stack.settings, "TRUEUP_KUBERNETES_PROXY", "")
    template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: about}, data: {v: {{ .Capabilities.KubeVersion }} }}"
    path = "/api/v1/namespaces/shop/configmaps/about"
    async with running_addon_rig(tmp_path, stack.settings) as rig:
        await aks.serve_from(rig.api)
        addon = {
            "name": "about",
            "namespace": "shop",
            "chart": rig.chart("about", "1.0.0", {"templates/a.yaml": template}),
        }
        document = small(tenant, kubernetes={"addons": [addon]})

        await tenant.client.apply(document)

        assert (await rig.get(path))["data"] == {"v": (await rig.get("/version"))["gitVersion"]}
        await assert_quiet(tenant, document)
        await rig.kubectl("delete", "configmap", "about", "-n", "shop")
        await tenant.client.reconcile(tenant.name)
        assert await rig.get(path)

        async def delete_until_repaired():
            await rig.kubectl("delete", "configmap", "about", "-n", "shop")
            await until(lambda: rig.get(path))

        await tenant.client.apply(small(tenant, kubernetes={"addons": [addon]}, reconcile={"interval": "2s"}))
        assert await rests_without_the_cloud(tenant, tenant.workflow, READ_KUBERNETES)
        assert await noticed_in_kubernetes(tenant, tenant.workflow, READ_KUBERNETES, delete_until_repaired)

        replaced = small(tenant, kubernetes={"addons": [addon], "podCidrs": ["100.64.0.0/16"]})
        plan = await tenant.client.plan(replaced)
        await tenant.client.apply(replaced, allow_destroy=True)
        assert ("replace", "addon") in [(change.action, change.kind) for change in plan.changes]
        await assert_quiet(tenant, replaced)
        await tenant.client.delete(tenant.name)
        assert await tenant.cloud() == {}
