"""`validate`, `plan` and `apply` take many clusters, and other commands select them by label."""

import json
from uuid import uuid4

import pytest

from tests.rig.git import repository
from tests.rig.stack import trueup
from trueup.cli.fleet import plan_fleet
from trueup.cli.manifests import read_manifests
from trueup.cli.saved_plans import SavedPlans, plan_to_hold_to
from trueup.cli.validate import validate
from trueup.manifest.writer import to_yaml
from trueup.starter import Refused, TrueupError


def save(path, manifest):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(manifest))


@pytest.mark.long
async def test_a_directory_is_applied_and_one_failure_does_not_stop_the_rest(tenant, tmp_path):
    good, bad = f"{tenant.name}-good", f"{tenant.name}-bad"
    save(tmp_path / "eu" / "good.yml", tenant.manifest(good))
    save(tmp_path / "bad.json", tenant.manifest(bad))
    save(tmp_path / ".github" / "workflow.yaml", {"on": "push"})
    (tmp_path / "README.md").write_text("Our fleet")
    await tenant.deny(f"{bad}$")

    applied = await trueup("apply", "-f", tmp_path, "--yes", "-o", "json", env=tenant.stack.environment())

    results = {result["name"]: result for result in json.loads(applied.out)}
    assert (applied.code, results[good]["phase"]) == (1, "Ready")
    assert "RequestDisallowedByPolicy" in results[bad]["error"]
    assert "1 of 2 clusters were not applied" in applied.err
    assert len(await tenant.cloud()) == 11
    planned = await trueup("plan", "-f", tmp_path, "--detailed-exitcode", env=tenant.stack.environment())
    assert planned.code == 2
    assert "Clusters: 1 to change, 1 unchanged, 0 refused." in planned.out


def test_every_bad_file_of_a_directory_is_named_before_anything_is_sent(tmp_path, capsys):
    spec = {"subscriptionId": str(uuid4()), "location": "westeurope"}
    manifest = {"apiVersion": "trueup/v1", "kind": "AzureCluster", "metadata": {"name": "prod"}, "spec": spec}
    with pytest.raises(Refused, match="holds 0"):
        read_manifests([str(tmp_path)], {})
    save(tmp_path / "a.yaml", manifest)
    validate(file=[str(tmp_path)])
    assert "prod is valid: 11 resources" in capsys.readouterr().out
    save(tmp_path / "b.yaml", manifest)
    save(tmp_path / "c.yaml", manifest | {"spec": spec | {"locaton": "x"}})

    with pytest.raises(Refused, match=r"b\.yaml: cluster prod is also in .*a\.yaml\n.*c\.yaml.*locaton"):
        read_manifests([str(tmp_path)], {})


def offline(name, **spec):
    spec = {"subscriptionId": "00000000-0000-0000-0000-000000000000", "location": "westeurope"} | spec
    return {"apiVersion": "trueup/v1", "kind": "AzureCluster", "metadata": {"name": name}, "spec": spec}


def test_one_file_holds_many_clusters_and_a_file_that_is_given_twice_is_read_once(tmp_path):
    documents = [offline("a"), {"apiVersion": "v1", "kind": "ConfigMap"}, offline("b")]
    (tmp_path / "all.yaml").write_text(
        "\ufeff" + "---\r\n".join(to_yaml(each).replace("\n", "\r\n") for each in documents)
    )
    save(tmp_path / "list.json", {"apiVersion": "v1", "kind": "List", "items": [offline("c"), offline("d")]})

    found = read_manifests([str(tmp_path / "all.yaml"), str(tmp_path)], {})

    assert list(found) == ["a", "b", "c", "d"]
    assert found["b"].place == f"{tmp_path}/all.yaml:12"
    assert [each.warnings for each in found.values()] == [
        ["ignored, since trueup does not act on them: ConfigMap"],
        [],
        [],
        [],
    ]


def test_each_cluster_of_a_cluster_api_file_gets_its_own_objects(tmp_path):
    def objects(name, port):
        reference = {"kind": "AzureCluster", "name": f"{name}-infra"}
        spec = {"infrastructureRef": reference, "clusterNetwork": {"apiServerPort": port}}
        yield {"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "Cluster", "metadata": {"name": name}, "spec": spec}
        yield {
            "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1",
            "kind": "AzureCluster",
            "metadata": {"name": f"{name}-infra"},
            "spec": {"location": "westeurope", "subscriptionID": str(uuid4())},
        }
        yield {"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "MachineDeployment", "spec": {"clusterName": name}}

    (tmp_path / "both.yaml").write_text("---\n".join(map(to_yaml, [*objects("a", 443), *objects("b", 8443)])))

    found = read_manifests([str(tmp_path / "both.yaml")], {})

    assert {name: each.manifest.spec.api_server.port for name, each in found.items()} == {"a": 443, "b": 8443}
    assert any("them: MachineDeployment." in warning for warning in found["a"].warnings)


def test_validate_names_both_files_of_a_conflict(tmp_path):
    for name in ("a", "b"):
        save(tmp_path / f"{name}.yaml", offline(name, resourceGroup={"name": "team"}))

    with pytest.raises(Refused, match=r"a \(.*a\.yaml\) and b \(.*b\.yaml\) conflict: both claim resourceGroup team"):
        validate(file=[str(tmp_path)])


def test_a_saved_plan_covers_only_the_clusters_that_it_planned(tmp_path):
    basis = {"manifest": "m", "uid": "", "revision": "", "saga": "", "target": "t", "adopt": False}
    entries = [{"name": "a", "basis": basis}, {"name": "b", "error": "no"}, {"name": "c", "fileIsGone": "c.yaml"}]
    (path := tmp_path / "plan.json").write_text("\ufeff" + json.dumps(entries))
    saved = SavedPlans(path)

    assert saved.of("a").basis.manifest == "m"
    for name, why in (("b", "was refused when"), ("c", "is not a plan for cluster c"), ("d", "for cluster d")):
        with pytest.raises(Refused, match=why):
            saved.of(name)
    for text in ("", "[1]", "null", '{"changes": 1}'):
        path.write_text(text)
        with pytest.raises(Refused, match="is not a plan"):
            SavedPlans(path)


async def test_an_apply_without_consent_is_still_held_to_the_plan_that_it_printed(tenant):
    held = plan_to_hold_to(await tenant.client.plan(tenant.manifest()), None, has_consent=False)
    await tenant.apply(tags={"team": "other"})

    with pytest.raises(TrueupError, match="the plan is stale"):
        await tenant.client.apply(tenant.manifest(), plan=held)

    smaller = tenant.manifest(outbound={"type": "none"})
    held = plan_to_hold_to(await tenant.client.plan(smaller), None, has_consent=False)
    await tenant.clear_log()
    with pytest.raises(TrueupError, match=r"would delete .* apply with --allow-destroy"):
        await tenant.client.apply(smaller, plan=held)
    assert await tenant.writes() == []


@pytest.mark.long
async def test_a_fleet_is_run_from_a_git_folder(tenant, tmp_path):
    env, folder, plan_file = tenant.stack.environment(), tmp_path / "laptop" / "clusters", tmp_path / "plan.json"
    dev, prod, extra = (f"{tenant.name}-{suffix}" for suffix in ("dev", "prod", "extra"))
    ours = f"fleet={tenant.name}"

    def write(path, name, stage="dev", **spec):
        manifest = tenant.manifest(name, **spec)
        manifest["metadata"]["labels"] = {"fleet": tenant.name, "stage": stage}
        save(folder / path, manifest)

    async def command(*arguments):
        result = await trueup(*arguments, "-o", "json", env=env)
        return result, {each["name"]: each for each in json.loads(result.out or "[]")}

    write("dev.yaml", dev)
    write("eu/prod.yaml", prod, "prod")
    repository(folder.parent, "https://ci:hunter2@example.com/acme/fleet.git")
    plan_file.write_text((await command("plan", "-f", folder))[0].out)
    write("extra.yaml", extra)
    applied, results = await command("apply", "-f", folder, "--yes", "--plan", plan_file)
    assert (applied.code, results[dev]["phase"], results[prod]["phase"]) == (1, "Ready", "Ready")
    assert f"is not a plan for cluster {extra}" in results[extra]["error"]

    _, listed = await command("list", "-l", f"{ours},stage in (prod)")
    assert [each["source"] for each in listed.values()] == ["example.com/acme/fleet//clusters/eu/prod.yaml"]
    _, paused = await command("pause", "-l", f"{ours},stage!=prod")
    assert {name: each["phase"] for name, each in paused.items()} == {dev: "Paused"}
    await tenant.client.for_each(ours, tenant.client.resume)
    events = json.loads((await trueup("events", "-l", ours, "-o", "json", env=env)).out)
    assert [(each["cluster"], each["reason"]) for each in events[-2:]] == [(dev, "Paused"), (dev, "Resumed")]

    write("extra.yaml", extra, resourceGroup={"name": dev})
    await tenant.clear_log()
    refused, _ = await command("apply", "-f", folder, "--yes")
    assert (refused.code, await tenant.writes()) == (1, [])
    assert "dev.yaml" in refused.err
    assert "extra.yaml" in refused.err

    # In another clone, one file is gone and the other declares its cluster deleted.
    folder = repository(tmp_path / "runner", "git@example.com:acme/fleet") / "clusters"
    write("dev.yaml", dev, deleted=True)
    comment = (await trueup("plan", "-f", folder, "-o", "markdown", env=env)).out
    assert f"cluster {prod} came from example.com/acme/fleet//clusters/eu/prod.yaml" in comment
    assert f"- delete cluster {dev}" in comment
    refused, results = await command("apply", "-f", folder, "--yes")
    assert "--allow-destroy" in results[dev]["error"]
    _, results = await command("apply", "-f", folder, "--yes", "--allow-destroy")
    assert {name: each["phase"] for name, each in results.items()} == {dev: "Deleted"}
    assert {resource_id.split("/")[4] for resource_id in await tenant.cloud()} == {prod}
    planned, plans = await command("plan", "-f", folder, "--detailed-exitcode")
    assert (planned.code, plans[dev]["changes"], "fileIsGone" in plans[prod]) == (0, [], True)


@pytest.mark.long
async def test_clusters_still_share_a_group_that_is_someone_elses_by_name(tenant, tmp_path):
    await tenant.put(tenant.group_id("team"))
    for name in ("a", "b"):
        save(tmp_path / f"{name}.yaml", tenant.manifest(f"{tenant.name}-{name}", resourceGroup={"name": "team"}))

    plan = await plan_fleet(tenant.client, [str(tmp_path)], read_manifests([str(tmp_path)], {}))

    assert (plan.conflicts, len(plan.changing)) == ([], 2)
    assert "both claim resourceGroup team" in plan.changing[1].warnings[-1]
