"""Add-ons, through the real planner and steps, with real helm and a real API server that these tests share."""

import json
import socket
from base64 import b64decode, b64encode
from contextlib import contextmanager

import pytest

from tests.clouds.azure.shapes import BARE
from tests.rig.addons import running_addon_rig
from tests.rig.pools import pool
from tests.rig.stack import until
from tests.rig.tools import program
from tests.rig.watching import noticed_in_kubernetes, rests_without_the_cloud
from trueup.activities import unanswered
from trueup.clouds import registry
from trueup.kubernetes import addons
from trueup.model.watch import READ_KUBERNETES
from trueup.starter import Refused, RequestFailed

pytestmark = pytest.mark.kubernetes

CONFIG = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: config}
data: {greeting: {{ .Values.greeting | default "hello" | quote }}, version: {{ .Capabilities.KubeVersion.Version }} }
"""
DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      hostNetwork: false
      containers: [{name: web, image: "web:1", resources: {limits: {cpu: 1000m, memory: 1024Mi}}}]
      volumes: [{name: config, configMap: {name: config, defaultMode: 0644}}]
"""
PASSWORD = """\
{{ $password := randAlphaNum 24 }}
apiVersion: v1
kind: Secret
metadata: {name: password}
stringData:
  password: {{ $password | quote }}
  url: "db://user:{{ $password }}@{{ .Values.greeting | default "hello" }}"
  token: {{ .Values.token | default "none" | quote }}
"""


def job(name, hook):
    pod = {"restartPolicy": "Never", "containers": [{"name": "job", "image": "job:1"}]}
    metadata = {"name": name, "annotations": {"helm.sh/hook": hook}}
    return json.dumps(
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}}
    )


def crd(group):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    spec = {"group": group, "scope": "Cluster", "names": {"plural": "widgets", "kind": "Widget"}, "versions": versions}
    metadata = {"name": f"widgets.{group}"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": metadata,
        "spec": spec,
    }


def widget(group):
    return {
        "apiVersion": f"{group}/v1",
        "kind": "Widget",
        "metadata": {"name": "one"},
        "spec": {"pools": [{"size": 1}]},
    }


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


@pytest.fixture(scope="module")
async def rig(stack, tmp_path_factory):
    async with running_addon_rig(tmp_path_factory.mktemp("kubernetes"), stack.settings) as rig:
        yield rig


class Cluster:
    """One test's cluster. Its add-ons and its namespace are named after it, since the API server is shared."""

    def __init__(self, rig, tenant, directory):
        self.rig, self.tenant, self.client, self.name, self.directory = (
            rig,
            tenant,
            tenant.client,
            tenant.name,
            directory,
        )
        self.group = f"{self.name}.example.com"

    def manifest(self, *add_ons, version="1.34.3", cni="none", **spec):
        named = [{"name": self.name, "namespace": self.name} | each for each in add_ons]
        kubernetes = {"version": version, "cni": cni, "addons": named}
        return self.tenant.manifest(**BARE | spec, kubernetes=kubernetes) | {"kind": "AddonCluster"}

    def file(self, *objects, file="objects.yaml", **options):
        """Write a file as an editor on Windows would, and return the add-on that applies it."""
        text = "\n---\n".join(json.dumps(each, indent=1) for each in objects)
        (self.directory / file).write_text(text, encoding="utf-8-sig", newline="\r\n")
        return {"manifests": {"file": file}, **options}

    def path(self, plural, name, api="api/v1"):
        return f"/{api}/namespaces/{self.name}/{plural}/{name}"

    async def data(self, name):
        found = await self.rig.get(self.path("configmaps", name))
        return found and found.get("data", {})

    async def secret(self, name):
        data = (await self.rig.get(self.path("secrets", name)))["data"]
        return {key: b64decode(value).decode() for key, value in data.items()}

    async def reconcile(self):
        return await self.client.reconcile(self.name)

    async def assert_quiet(self, manifest):
        before = await self.rig.writes()
        assert (await self.reconcile()).conditions == []
        assert (await self.client.plan(manifest)).changes == []
        assert await self.rig.writes() == before

    @contextmanager
    def api_down(self, *, hangs=False):
        """Point the worker at a port of the test's own that refuses connections, or never answers."""
        endpoint = self.rig.access.endpoint
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            if hangs:
                closed.listen()
            self.rig.access.endpoint = f"https://127.0.0.1:{closed.getsockname()[1]}"
            try:
                yield
            finally:
                self.rig.access.endpoint = endpoint


@pytest.fixture
def cluster(rig, tenant, stack, secrets_dir, monkeypatch):
    monkeypatch.setitem(registry.MANIFEST_KINDS, "AddonCluster", "tests.rig.addons:ADDON_CLUSTER")
    monkeypatch.setitem(stack.settings, "TRUEUP_HELM", str(program("helm")))
    return Cluster(rig, tenant, secrets_dir)


def changed(plan):
    return {field.path: (field.from_, field.to) for change in plan.changes for field in change.fields}


async def test_a_chart_is_applied_and_kept_true_with_no_helm_and_no_fight_with_controllers(cluster, rig, stack):
    files = {"templates/config.yaml": CONFIG, "templates/web.yaml": DEPLOYMENT, "templates/password.yaml": PASSWORD}
    files |= {"crds/crd.yaml": json.dumps(crd(cluster.group)), "templates/one.yaml": json.dumps(widget(cluster.group))}
    hooks = {"install": "post-install", "upgrade": "pre-upgrade", "test": "test", "delete": "pre-delete"}
    files |= {f"templates/{name}.yaml": job(name, hook) for name, hook in hooks.items()}
    manifest = cluster.manifest(
        {"chart": rig.chart(cluster.name, "1.0.0", files), "values": {"greeting": "h\u00e9 \U0001f600"}}
    )
    web, one = cluster.path("deployments", "web", "apis/apps/v1"), f"/apis/{cluster.group}/v1/widgets/one"
    connections = rig.connections

    assert changed(await cluster.client.plan(manifest))["values.greeting"] == (None, "h\u00e9 \U0001f600")
    assert rig.connections == connections
    await cluster.client.apply(manifest)

    assert await cluster.data("config") == {"greeting": "h\u00e9 \U0001f600", "version": "v1.34.3"}
    assert (await rig.get(web))["spec"]["template"]["spec"]["volumes"][0]["configMap"]["defaultMode"] == 0o644
    jobs = await rig.get(cluster.path("jobs", "", "apis/batch/v1"))
    assert [each["metadata"]["name"] for each in jobs["items"]] == ["install"]

    stack.settings["TRUEUP_HELM"], secret = "no-such-helm", await cluster.secret("password")
    await rig.patch_as("kube-controller-manager", f"{web}/scale", {"spec": {"replicas": 7}})
    await rig.patch_as("operator", one, {"spec": {"pools": [{"size": 1, "blockSize": 26}], "more": True}})
    await rig.patch_as("kubectl-label", web, {"metadata": {"labels": {"theirs": "yes"}}})
    await rig.api.call("DELETE", cluster.path("jobs", "install", "apis/batch/v1") + "?propagationPolicy=Background")
    await cluster.assert_quiet(manifest)

    await rig.api.call("DELETE", cluster.path("secrets", "password"))
    await rig.patch_as("a-script", web, {"spec": {"template": {"spec": {"hostNetwork": True}}}})
    await rig.patch_as("kubectl-edit", cluster.path("configmaps", "config"), {"data": {"version": "edited"}})
    await rig.patch_as("kubectl-edit", one, {"spec": {"pools": [{"size": 1, "disabled": True}]}})
    assert f"Secret {cluster.name}/password (deleted)" in (await cluster.client.plan(manifest)).changes[0].note
    await cluster.reconcile()

    assert (await cluster.secret("password"), (await cluster.data("config"))["version"]) == (secret, "v1.34.3")
    assert (await rig.get(one))["spec"] == {"pools": [{"size": 1}], "more": True}
    live = await rig.get(web)
    assert (live["spec"]["replicas"], live["metadata"]["labels"]) == (7, {"theirs": "yes"})
    assert "hostNetwork" not in live["spec"]["template"]["spec"]

    await rig.kubectl("scale", "-n", cluster.name, "deployment/web", "--replicas=0")
    await cluster.reconcile()
    assert (await rig.get(web))["spec"]["replicas"] == 2
    await cluster.assert_quiet(manifest)


async def test_a_watched_cluster_reads_only_kubernetes_at_its_interval_and_repairs_an_add_on(cluster, rig, tenant):
    await cluster.client.apply(cluster.manifest(cluster.file(config_map("a", v="1")), reconcile={"interval": "2s"}))

    async def is_repaired():
        return await cluster.data("a") == {"v": "1"}

    async def edit_until_repaired():
        await rig.patch_as("kubectl-edit", cluster.path("configmaps", "a"), {"data": {"v": "edited"}})
        await until(is_repaired)

    assert await rests_without_the_cloud(tenant, tenant.workflow, READ_KUBERNETES)
    assert await noticed_in_kubernetes(tenant, tenant.workflow, READ_KUBERNETES, edit_until_repaired)


async def test_a_change_shows_field_by_field_keeps_the_password_and_prunes_only_with_consent(cluster, rig):
    token, files = "s3cr3t-t0ken-value", {"templates/config.yaml": CONFIG, "templates/password.yaml": PASSWORD}
    (cluster.directory / "values.yaml").write_text(f"token: {token}\n")
    files["templates/upgrade.yaml"] = job("upgrade", "post-upgrade")
    more = {"templates/web.yaml": DEPLOYMENT, "crds/crd.yaml": json.dumps(crd(cluster.group))}
    addon = {"chart": rig.chart(cluster.name, "1.0.0", files | more), "valuesFrom": {"file": "values.yaml"}}
    await cluster.client.apply(cluster.manifest(addon | {"values": {"Greeting": "bye", "a": {"b": 1, "c": 2}}}))
    password, web = (await cluster.secret("password"))["password"], cluster.path("deployments", "web", "apis/apps/v1")
    addon |= {"chart": rig.chart(cluster.name, "2.0.0", files), "values": {"greeting": "bye", "a": {"b": 1}}}
    manifest = cluster.manifest(addon)

    plan = await cluster.client.plan(manifest)
    assert changed(plan) == {
        "chart.version": ("1.0.0", "2.0.0"),
        "values.Greeting": ("bye", None),
        "values.greeting": (None, "bye"),
        "values.a.c": (2, None),
    }
    with pytest.raises(RequestFailed, match=f"deletes Deployment {cluster.name}/web.*nobody has agreed"):
        await cluster.client.apply(manifest)
    await cluster.client.apply(manifest, plan=plan)

    assert await cluster.secret("password") == {
        "password": password,
        "url": f"db://user:{password}@bye",
        "token": token,
    }
    assert await rig.get(web) is None
    assert await rig.get(f"/apis/{cluster.group}/v1/widgets")
    assert await rig.get(cluster.path("jobs", "upgrade", "apis/batch/v1"))
    await cluster.assert_quiet(manifest)

    await rig.kubectl("delete", "secret", "-n", "kube-system", f"trueup.addon.{cluster.name}")
    await cluster.reconcile()
    assert (await cluster.secret("password"))["password"] == password
    await cluster.assert_quiet(manifest)

    runs = cluster.tenant.stack.temporal.list_workflows(f"WorkflowId = 'cluster/{cluster.name}'").map_histories()
    history = b"".join([event.SerializeToString() async for run in runs for event in run.events])
    assert b"values.yaml" in history
    assert not any(form in history for text in (token, password) for form in (text.encode(), b64encode(text.encode())))


async def test_an_edited_file_waits_for_an_apply_and_a_failed_change_brings_back_the_earlier_objects(cluster, rig):
    big = config_map("big", text="x" * 200_000)
    manifest = cluster.manifest(cluster.file(config_map("a", key="1"), config_map("b"), big))
    await cluster.client.apply(manifest)
    reviewed = await cluster.client.plan(manifest)
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "bad"}, "data": {"key": 314159265}}
    cluster.file(config_map("a", key="2"), config_map("new"), secret)

    await rig.api.call("DELETE", cluster.path("configmaps", "a"))
    await cluster.reconcile()
    assert await cluster.data("a") == {"key": "1"}
    assert list(changed(await cluster.client.plan(manifest))) == ["content"]
    with pytest.raises(RequestFailed, match="file has changed"):
        await cluster.client.apply(manifest, plan=reviewed)

    with pytest.raises(RequestFailed, match=r"rolled back.*Secret \S+/bad.*data.key: expected string") as failure:
        await cluster.client.apply(manifest, allow_destroy=True)
    assert "314159265" not in str(failure.value)
    assert [await cluster.data(name) for name in ("a", "b", "new")] == [{"key": "1"}, {}, None]
    assert [each.reason for each in (await cluster.reconcile()).conditions] == ["ChangeFailed"]


async def test_a_removal_needs_consent_and_leaves_data_and_what_is_kept_or_no_longer_ours(cluster, rig):
    volume = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": volume}
    policy = config_map("policy") | {"metadata": {"name": "policy", "annotations": {"helm.sh/resource-policy": "keep"}}}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": cluster.name}}
    first = cluster.file(config_map("ours"), config_map("replaced"), claim, policy, namespace)
    kept = cluster.file(config_map("kept", a="1"), namespace, file="kept.yaml", name=f"{cluster.name}-kept")
    await cluster.client.apply(cluster.manifest(first, kept | {"onDelete": "keep", "drift": "report"}))
    await rig.patch_as("kubectl-edit", cluster.path("configmaps", "kept"), {"data": {"a": "2"}})
    assert f"ConfigMap {cluster.name}/kept (edited)" in (await cluster.reconcile()).conditions[0].message
    await rig.api.call("DELETE", cluster.path("configmaps", "replaced"))
    await rig.api.call("POST", cluster.path("configmaps", ""), config_map("replaced", by="them"))
    await rig.api.call("DELETE", cluster.path("configmaps", "ours"))
    with pytest.raises(RequestFailed, match="replaced already exists, and trueup did not apply it"):
        await cluster.reconcile()
    assert await cluster.data("ours") == {}

    with pytest.raises(RequestFailed, match=f"delete addon {cluster.name}, which nobody has agreed"):
        await cluster.client.apply(cluster.manifest())
    status = await cluster.client.apply(cluster.manifest(), allow_destroy=True)

    found = [await cluster.data(name) for name in ("ours", "replaced", "policy", "kept")]
    assert found == [None, {"by": "them"}, {}, {"a": "2"}]
    assert "deletionTimestamp" not in (await rig.get(cluster.path("persistentvolumeclaims", "data")))["metadata"]
    assert any(f"PersistentVolumeClaim {cluster.name}/data" in each.reason for each in status.leftovers)
    records = await rig.kubectl("get", "secrets", "-n", "kube-system", "--field-selector=type=trueup/addon", "-o=name")
    assert [line for line in records.split() if cluster.name in line and "-kept" not in line] == []

    manifest = cluster.manifest(cluster.file(claim, name=f"{cluster.name}-next"), kept)
    await cluster.client.apply(manifest)
    assert await cluster.data("kept") == {"a": "1"}
    await cluster.assert_quiet(manifest)


async def test_what_is_someone_elses_is_refused_in_the_plan_unless_it_is_adopted(cluster, rig):
    first = cluster.file(config_map("first"), file="first.yaml", name=f"{cluster.name}-first")
    await cluster.client.apply(cluster.manifest(first))
    helms = {"metadata": {"name": "helms", "annotations": {"meta.helm.sh/release-name": "old"}}}
    await rig.api.call("POST", cluster.path("configmaps", ""), config_map("helms", by="helm") | helms)

    with pytest.raises(RequestFailed, match=f"first belongs to the add-on {cluster.name}-first"):
        await cluster.client.apply(cluster.manifest(first, cluster.file(config_map("first"), adopt=True)))
    second = cluster.file(config_map("helms", by="trueup"))
    with pytest.raises(RequestFailed, match="helms belongs to the Helm release old"):
        await cluster.client.apply(cluster.manifest(first, second))
    assert await cluster.data("helms") == {"by": "helm"}

    await cluster.client.apply(cluster.manifest(first, second | {"adopt": True}))
    assert await cluster.data("helms") == {"by": "trueup"}

    await cluster.tenant.lose_state()
    manifest = cluster.manifest(first, second | {"adopt": True})
    await cluster.client.apply(manifest, adopt=True)
    await cluster.assert_quiet(manifest)


async def test_a_plan_names_what_an_add_on_takes_over_and_no_rollback_deletes_that(cluster, rig):
    first = cluster.file(config_map("first"), file="first.yaml", name=f"{cluster.name}-first")
    await cluster.client.apply(cluster.manifest(first))
    await rig.api.call("POST", cluster.path("configmaps", ""), config_map("theirs", by="them"))
    retired = {"apiVersion": "policy/v1beta1", "kind": "PodDisruptionBudget", "metadata": {"name": "old"}}
    manifest = cluster.manifest(first, cluster.file(config_map("theirs"), retired, adopt=True))
    plan = await cluster.client.plan(manifest)

    await cluster.client.apply(manifest, wait=False)

    async def has_failed():
        return {"ObjectRejected", "ChangeFailed"} & {each.reason for each in (await cluster.tenant.status()).conditions}

    await until(has_failed)
    await cluster.client.apply(cluster.manifest(first, cluster.file(config_map("theirs"), adopt=True)))
    assert await cluster.data("theirs") == {"by": "them"}
    assert any(f"takes over ConfigMap {cluster.name}/theirs" in warning for warning in plan.warnings)


async def test_an_add_on_is_added_changed_and_removed_although_the_answer_to_each_write_is_lost_once(
    cluster, rig, monkeypatch
):
    monkeypatch.setattr(rig, "lost_answers", set())

    async def apply(*add_ons):
        # The interval is also the longest wait before a step is tried again.
        manifest = cluster.manifest(*add_ons, reconcile={"interval": "1s"})
        await cluster.client.apply(manifest, allow_destroy=True)
        await cluster.assert_quiet(manifest)
        return [await cluster.data(name) for name in ("a", "b")]

    assert await apply(cluster.file(config_map("a", key="1"), config_map("b"))) == [{"key": "1"}, {}]
    assert await apply(cluster.file(config_map("a", key="2"))) == [{"key": "2"}, None]
    assert await apply() == [None, None]

    records = await rig.kubectl("get", "secrets", "-n", "kube-system", "--field-selector=type=trueup/addon", "-o=name")
    assert cluster.name not in records
    assert {method for method, *_ in rig.lost_answers} == {"POST", "PUT", "PATCH", "DELETE"}


async def test_a_slow_step_of_an_add_on_says_that_it_waits_for_kubernetes(cluster, rig, monkeypatch):
    held = config_map("held") | {"metadata": {"name": "held", "finalizers": ["example.com/hold"]}}
    await cluster.client.apply(cluster.manifest(cluster.file(held)))
    monkeypatch.setattr(unanswered, "_REPORT_AFTER_SECONDS", 0)

    await cluster.client.apply(cluster.manifest(), allow_destroy=True, wait=False)
    message = (await cluster.tenant.condition("NoAnswer")).message
    await rig.patch_as("a-controller", cluster.path("configmaps", "held"), {"metadata": {"finalizers": None}})

    assert f"delete addon {cluster.name} in Kubernetes" in message
    assert "cloud" not in message


async def test_an_add_on_that_cannot_work_is_refused_before_a_new_cluster_has_any_write(cluster, rig, stack):
    chart = rig.chart(cluster.name, "1.0.0", {"templates/fail.yaml": '{{ fail (printf "bad %v" .Values.token) }}'})
    (cluster.directory / "values.yaml").write_text("token: hunter2")
    (cluster.directory / "broken.yaml").write_text("a: b\npassword: [hunter2\n")
    twice = cluster.file(config_map("twice"))
    cases = {
        r"cannot fetch the chart \S+ 9.9.9": [{"chart": chart | {"version": "9.9.9"}}],
        "does not render.*bad plain": [{"chart": chart, "values": {"token": "plain"}}],
        "templates/fail.yaml:1.*withheld": [{"chart": chart, "valuesFrom": {"file": "values.yaml"}}],
        "absent.yaml is not a file": [{"manifests": {"file": "absent.yaml"}}],
        "broken.yaml is not valid YAML at line": [{"manifests": {"file": "broken.yaml"}}],
        f"twice is in the add-on {cluster.name} too": [twice, twice | {"name": "other"}],
    }
    for message, add_ons in cases.items():
        with pytest.raises(Refused, match=message) as refusal:
            await cluster.client.plan(cluster.manifest(*add_ons))
        assert "hunter2" not in str(refusal.value)

    stack.settings["TRUEUP_HELM"] = "no-such-helm"
    with pytest.raises(RequestFailed, match="has no helm"):
        await cluster.client.apply(cluster.manifest(cni="calico"))
    assert await cluster.tenant.writes() == []


async def test_an_api_that_does_not_answer_holds_up_no_repair_no_other_change_and_no_delete(cluster, rig, tenant):
    addon = cluster.file(config_map("a", key="1"))
    with cluster.api_down():
        await cluster.client.apply(cluster.manifest(addon, tags={"team": "a"}), wait=False)
        await tenant.condition("KubernetesUnreachable")
    status = await cluster.client.apply(cluster.manifest(addon, tags={"team": "a"}))
    assert await cluster.data("a") == {"key": "1"}
    [vnet] = [each.id for each in status.resources if each.kind == "vnet"]

    with cluster.api_down(hangs=True):
        await tenant.set_tags(vnet, {"team": "edited"})
        status = await cluster.reconcile()
        assert [each.reason for each in status.conditions] == ["KubernetesUnreachable"]
        assert {each.state for each in status.resources} == {"Ready"}
        assert (await tenant.get(vnet))["tags"]["team"] == "a"

    with cluster.api_down():
        await cluster.client.apply(cluster.manifest(addon, tags={"team": "b"}))
        await cluster.client.apply(
            cluster.manifest(cluster.file(config_map("a", key="2")), tags={"team": "c"}), wait=False
        )

        async def is_waiting():
            blocked = [each.name for each in (await tenant.status()).resources if each.state == "Blocked"]
            return blocked == [cluster.name] and (await tenant.get(vnet))["tags"]["team"] == "c"

        await until(is_waiting)
    await cluster.reconcile()
    assert await cluster.data("a") == {"key": "2"}

    connections = rig.connections
    await cluster.client.delete(cluster.name)
    assert (await tenant.cloud(), rig.connections) == ({}, connections)


async def test_a_create_whose_add_on_is_rejected_is_rolled_back_without_its_objects_being_deleted_one_by_one(cluster):
    retired = {"apiVersion": "policy/v1beta1", "kind": "PodDisruptionBudget", "metadata": {"name": "old"}}

    with pytest.raises(RequestFailed, match=r"rolled back.*does not serve PodDisruptionBudget in policy/v1beta1"):
        await cluster.client.apply(cluster.manifest(cluster.file(config_map("a"), retired)))

    assert (await cluster.tenant.cloud(), await cluster.data("a")) == ({}, {})


async def test_an_add_on_that_waits_for_an_operator_lets_the_nodes_be_made_first(cluster, rig, pools):
    machines = pools.manifest(pool(1))["spec"]
    manifest = cluster.manifest(cluster.file(widget(cluster.group), config_map("operator")))
    manifest["spec"] = machines | {"kubernetes": manifest["spec"]["kubernetes"]}
    await cluster.client.apply(manifest, wait=False)

    await until(pools.vms)
    assert await cluster.data("operator") == {}
    await rig.api.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd(cluster.group))

    await pools.wait_for_status(lambda status: status.phase == "Ready")
    assert await rig.get(f"/apis/{cluster.group}/v1/widgets/one")


async def test_an_add_on_behind_a_webhook_that_does_not_answer_waits_and_says_which(cluster, rig):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        webhook = {
            "name": cluster.group,
            "clientConfig": {"url": f"https://127.0.0.1:{closed.getsockname()[1]}"},
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}
            ],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.name}},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        kind = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration"}
        first = cluster.file(kind | {"metadata": {"name": cluster.name}, "webhooks": [webhook]}, config_map("own"))
        await cluster.client.apply(cluster.manifest(first))

        async def is_in_force():
            probe = cluster.path("configmaps", "") + "?dryRun=All"
            async with rig.api.http.post(probe, json=config_map("probe")) as response:
                return response.status == 500

        await until(is_in_force)
        second = cluster.file(config_map("later"), file="later.yaml", name=f"{cluster.name}-later")
        await cluster.client.apply(cluster.manifest(first, second), wait=False)

        assert f'webhook "{cluster.group}" does not answer' in (await cluster.tenant.condition("NotServedYet")).message


async def test_calico_comes_from_the_mirror_and_keeps_its_pin_until_kubernetes_and_kube_proxy_are_upgraded(
    cluster, rig, monkeypatch
):
    containers = [{"name": "kube-proxy", "image": "mirror.example.com:5000/kube-proxy:v1.33.4"}]
    pod = {"metadata": {"labels": {"app": "proxy"}}, "spec": {"containers": containers}}
    spec = {"selector": {"matchLabels": {"app": "proxy"}}, "template": pod}
    daemon_sets = "/apis/apps/v1/namespaces/kube-system/daemonsets"
    await rig.api.call("POST", daemon_sets, {"metadata": {"name": "kube-proxy"}, "spec": spec})
    override = {"name": "calico", "values": {"installation": {"calicoNetwork": {"mtu": 1400}}}}
    manifest, pinned = cluster.manifest(override, version="1.33.4", cni="calico"), addons.CALICO_CHART.version
    await cluster.client.apply(manifest)

    network = json.loads((await cluster.data("calico-placeholder"))["values"])["installation"]["calicoNetwork"]
    assert (network["mtu"], network["ipPools"][0]["cidr"]) == (1400, "192.168.0.0/16")
    monkeypatch.setattr(addons, "CALICO_CHART", addons.CALICO_CHART.model_copy(update={"version": "v3.35.0"}))
    await cluster.assert_quiet(manifest)

    upgrade = cluster.manifest(override, cni="calico")
    assert changed(await cluster.client.plan(upgrade))["chart.version"] == (pinned, "v3.35.0")
    await cluster.client.apply(upgrade)

    data, proxy = await cluster.data("calico-placeholder"), await rig.get(f"{daemon_sets}/kube-proxy")
    assert (data["chart"], data["kubernetesVersion"]) == ("tigera-operator-v3.35.0", "v1.34.3")
    assert proxy["spec"]["template"]["spec"]["containers"][0]["image"] == "mirror.example.com:5000/kube-proxy:v1.34.3"
