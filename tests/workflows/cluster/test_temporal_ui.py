"""What Temporal's UI shows of a cluster, and what becomes of the requests that are sent from it."""

import ast
import re
from urllib.parse import unquote
from uuid import uuid4

import pytest
from temporalio.api.sdk.v1 import WorkflowMetadata
from temporalio.client import WorkflowFailureError, WorkflowUpdateFailedError

from tests.promises import saved
from tests.rig.pools import BARE, Pools, pool
from tests.rig.stack import ROOT, until
from trueup.starter import Refused, RequestFailed
from trueup.workflows.request_wording import with_fields


async def start(tenant, workflow_type, value, **options):
    """Starts a run as the UI's form does, under an ID of its own."""
    options = {"id": str(uuid4()), "task_queue": "trueup"} | options
    return await tenant.stack.temporal.start_workflow(workflow_type, value, **options)


async def failure_of(call):
    with pytest.raises((WorkflowFailureError, WorkflowUpdateFailedError)) as failure:
        await call
    return failure.value.cause.message


async def page_of(handle):
    """Returns the page's Markdown without its escapes and bold marks."""
    metadata = await handle.query("__temporal_workflow_metadata", result_type=WorkflowMetadata)
    return re.sub(r"\\(.)", r"\1", metadata.current_details.replace("**", ""))


def follow_link(tenant, page, label):
    path = re.search(rf"\[{label}\]\(/namespaces/default/workflows/(.+?)\)", page)[1]
    workflow_id, _, run_id = path.partition("/")
    return tenant.stack.temporal.get_workflow_handle(unquote(workflow_id), run_id=run_id or None)


async def refused_signals(tenant):
    return [event.message for event in await tenant.client.events(tenant.name) if event.reason == "SignalRefused"]


async def assert_replays(*handles):
    await saved.replay([await handle.fetch_history() for handle in handles])


async def test_a_search_finds_a_cluster_once_and_under_its_present_phase(tenant):
    async def is_listed_only_as(phase):
        query = f"WorkflowId = 'cluster/{tenant.name}' AND TrueupPhase IS NOT NULL"
        runs = [run async for run in tenant.stack.temporal.list_workflows(query)]
        return [(run.search_attributes["TrueupPhase"], run.search_attributes["TrueupCloud"]) for run in runs] == [
            ([phase], ["azure"])
        ]

    await tenant.apply(**BARE)
    await tenant.apply(**BARE, tags={"a": "b"})
    await until(lambda: is_listed_only_as("Ready"))
    await tenant.client.pause(tenant.name)
    await until(lambda: is_listed_only_as("Paused"))
    await tenant.client.resume(tenant.name)
    await tenant.client.delete(tenant.name)
    await until(lambda: is_listed_only_as("Deleted"))


@pytest.mark.long
async def test_a_hand_off_passes_signals_on_even_before_it_knows_the_clusters_name(tenant):
    await tenant.fault("PUT", "/virtualNetworks/", when="hold", times=1)
    run = await start(tenant, "CreateCluster", tenant.manifest(**BARE), start_signal="puase")
    await tenant.held()

    await run.signal("pause", {"reason": "from the form"})

    assert "from the form" in (await tenant.condition("Paused")).message
    assert await refused_signals(tenant) == ["puase: no such signal. Use one of: reconcile, pause, resume"]
    await tenant.release()
    await tenant.client.wait(tenant.name, "Paused")
    await run.signal("resume")
    assert (await run.result())["phase"] == "Ready"
    await assert_replays(run)


@pytest.mark.long
async def test_a_signal_that_is_not_acted_on_leaves_an_event_and_shows_on_the_page(tenant):
    pools = Pools(tenant)
    await tenant.client.apply(pools.manifest(pool(1)), request_id="first")
    await pools.reconcile()
    changed = pools.manifest(pool(1), tags={"a": "b"})
    cases = [
        (tenant.workflow, "apply", changed, "apply: this is not a signal. Send it as an update"),
        (tenant.workflow, "delete", {}, "delete: this is not a signal"),
        (tenant.workflow, "reconcile", changed, "does not use the field manifest, which is for apply"),
        (tenant.workflow, "pause", {"machine": "one"}, "pause does not use the field machine"),
        (tenant.workflow, "pause", {"requestId": "first"}, "belongs to another request"),
        (tenant.workflow, "pool_report", {"pool": 7}, "pool_report: no such signal"),
        (pools.workflow(), "pause", {}, f"pool nodes takes no signals. Address the workflow cluster/{tenant.name}"),
        (pools.workflow(), "order", "more", "order: pool nodes takes no signals"),
    ]
    await tenant.clear_log()

    for count, (workflow, name, value, said) in enumerate(cases):

        async def newest(count=count):
            return (await refused_signals(tenant))[count:]

        await workflow.signal(name, value)
        [message] = await until(newest)
        assert said in message
        assert f"Last request: refused: {message}" in await page_of(tenant.workflow)

    assert ((await pools.reconcile()).phase, await tenant.writes()) == ("Ready", [])
    assert "Last request: reconcile succeeded" in await page_of(tenant.workflow)
    await assert_replays(tenant.workflow, pools.workflow())


@pytest.mark.long
async def test_a_field_that_its_verb_does_not_use_is_refused(tenant):
    manifest, name = tenant.manifest(**BARE), {"name": tenant.name}
    for options in ({}, {"id": f"cluster/{tenant.name}"}):
        run = await start(tenant, "CreateCluster", {"manifest": manifest, "delete": True}, **options)
        assert "apply does not use the field delete" in await failure_of(run.result())
    await assert_replays(run)
    assert await tenant.writes() == []
    await tenant.client.apply(manifest)

    for verb, value, field in [
        ("reconcile", manifest, "manifest"),
        ("delete", {"for": "1h"}, "for"),
        ("resume", {"reason": "done"}, "reason"),
        ("apply", {"manifest": manifest, "wholeGroup": True}, "wholeGroup"),
    ]:
        assert f"{verb} does not use the field {field}" in await failure_of(tenant.workflow.execute_update(verb, value))
    for workflow_type, field in [("DeleteCluster", "for"), ("ReconcileCluster", "for"), ("PlanCluster", "for")]:
        run = await start(tenant, workflow_type, name | {field: "1h"})
        assert f"does not use the field {field}" in await failure_of(run.result())

    run = await start(tenant, "ReconcileCluster", {"manifest": tenant.manifest(**BARE, tags={"a": "b"}), "adopt": True})
    assert (await run.result())["appliedGeneration"] == 2


@pytest.mark.long
async def test_an_update_with_an_invalid_manifest_fails_as_an_update(tenant):
    await tenant.apply(**BARE)
    await tenant.client.reconcile(tenant.name)
    run = tenant.stack.temporal.get_workflow_handle(
        tenant.workflow.id, run_id=(await tenant.workflow.describe()).run_id
    )

    for verb in ("apply", "delete"):
        message = await failure_of(tenant.workflow.execute_update(verb, tenant.manifest(**BARE, tgas={})))
        assert ("spec.tgas" in message, "use a new update ID" in message) == (True, True)
        assert f"Last request: refused: {verb}: spec.tgas" in await page_of(tenant.workflow)
    assert "another" in await failure_of(tenant.workflow.execute_update("apply", tenant.manifest("another", **BARE)))

    answer = await tenant.workflow.execute_update("apply", tenant.manifest(**BARE, tags={"a": "b"}))
    assert answer["state"] == "running"

    async def has_succeeded():
        return "Last request: apply succeeded" in await page_of(tenant.workflow)

    await until(has_succeeded)
    assert (await tenant.get(tenant.group))["tags"]["a"] == "b"
    await assert_replays(run)


async def test_advice_names_fields_in_temporals_tools_and_flags_in_trueups(tenant):
    await tenant.apply()
    smaller = tenant.manifest(**BARE)
    field = 'apply with "allowDestroy": true'

    with pytest.raises(RequestFailed, match="apply with --allow-destroy"):
        await tenant.client.apply(smaller)
    run = await start(tenant, "CreateCluster", smaller)

    assert field in await failure_of(run.result())
    assert field in (await tenant.workflow.query("outcomes"))[-1]["message"]
    for page in (await page_of(run), await page_of(tenant.workflow)):
        assert ("apply failed" in page, field in page, "--allow-destroy" in page) == (True, True, False)

    await tenant.client.pause(tenant.name)
    assert "Send resume first" in await failure_of(tenant.workflow.execute_update("apply", smaller))
    with pytest.raises(Refused, match="Run `trueup resume"):
        await tenant.client.apply(smaller)

    unknown = {"name": f"no-{tenant.name}"}
    with pytest.raises(Refused, match="--adopt"):
        await tenant.client.plan(unknown["name"])
    for workflow_type, options in [
        ("PlanCluster", {}),
        ("DeleteCluster", {}),
        ("DeleteCluster", {"id": f"cluster/{unknown['name']}"}),
    ]:
        message = await failure_of((await start(tenant, workflow_type, unknown, **options)).result())
        assert ('delete with a manifest and "adopt": true' in message, "--" in message) == (True, False)


def test_every_flag_in_a_workers_messages_has_a_field():
    layers = ("model", "plan", "activities", "workflows")
    trees = [ast.parse(path.read_text()) for layer in layers for path in (ROOT / "trueup" / layer).rglob("*.py")]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    with_flags = [text for text in texts if isinstance(text, str) and " --" in text and "`kubectl " not in text]

    assert with_flags
    assert [text for text in with_flags if " --" in with_fields(text)] == []


async def test_a_plan_says_that_it_ignored_a_signal(tenant):
    run = await start(tenant, "PlanCluster", tenant.manifest(**BARE), start_signal="pause")

    assert "the signal pause was ignored, because a plan takes no signals" in (await run.result())["warnings"]


async def test_the_page_has_the_endpoint_and_links_to_each_pool(tenant):
    status = await Pools(tenant).apply(pool(2))

    page = await page_of(tenant.workflow)

    assert f"API endpoint: {status.outputs['apiEndpoint']}" in page
    assert "2 of 2 ready" in page
    pools_page = await page_of(follow_link(tenant, page, "nodes"))
    assert "2 of 2 ready" in pools_page
    assert follow_link(tenant, pools_page, tenant.name).id == tenant.workflow.id


async def test_the_page_names_leftovers_and_says_how_many_it_leaves_out(tenant):
    await tenant.apply(**BARE)
    for number in range(10):
        await tenant.their_ip(f"theirs-{number}", group=tenant.name)
    status = await tenant.client.delete(tenant.name)

    page = await page_of(tenant.workflow)

    assert f"Showing 8 of {len(status.leftovers)} leftovers" in page
    assert status.leftovers[0].id in page


async def test_a_failed_hand_off_links_to_the_run_that_holds_its_rollback(tenant):
    await tenant.deny("/loadBalancers/")
    run = await start(tenant, "CreateCluster", tenant.manifest(**BARE))
    await failure_of(run.result())
    await tenant.clear_faults()
    await tenant.apply(**BARE)

    linked = follow_link(tenant, await page_of(run), "the run that handled it")

    assert "RolledBack" in [event["reason"] for event in await linked.query("events")]
    assert (await linked.describe()).status.name == "FAILED"
