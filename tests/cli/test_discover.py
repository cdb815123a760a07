"""`trueup discover` finds trueup's tags in the cloud that no workflow has, and `doctor` reports them."""

import json

import pytest
from temporalio.client import WorkflowFailureError

from tests.rig.operations import with_own_queue
from tests.rig.stack import PATIENCE, trueup
from tests.rig.tenant import own_tenant
from trueup import worker
from trueup.cli.doctor_checks import run_checks
from trueup.model import contracts
from trueup.starter import Refused


def owner_tags(name, uid):
    return {"trueup-cluster": name, "trueup-uid": uid}


async def discovered(tenant):
    found = await tenant.client.discover(cloud="azure", accounts=[tenant.subscription])
    assert (found.problems, found.searched) == ([], {"azure": 1})
    return {(each.state, each.name): each for each in found.clusters}


async def test_lost_older_and_released_resources_are_told_apart_and_nothing_is_written(tenant):
    await tenant.apply()
    own = [body for body in (await tenant.cloud()).values() if "trueup-uid" in body.get("tags", {})]
    assert await discovered(tenant) == {}
    older = await tenant.their_ip("older", tags=owner_tags(tenant.name, "earlier"))
    await tenant.their_ip("kept", tags=owner_tags("gone", "released"))
    await tenant.their_ip("capz", tags={"sigs.k8s.io_cluster-api-provider-azure_cluster_other": "owned"})

    found = await discovered(tenant)
    assert found.keys() == {("older", tenant.name), ("released", "gone")}
    assert found["older", tenant.name].ids == [older]

    await tenant.lose_state()
    await tenant.clear_log()
    lost = (await tenant.client.discover(cloud="azure", accounts=[tenant.subscription])).clusters
    assert {(each.uid, each.resources) for each in lost if each.state == "lost"} == {
        (own[0]["tags"]["trueup-uid"], len(own)),
        ("earlier", 1),
    }
    *_, finding = [each async for each in run_checks(tenant.stack.settings, tenant.manifest(), PATIENCE)]
    assert (finding.state, tenant.name in finding.message, "gone" in finding.message) == ("warning", True, False)
    assert {call["method"] for call in await tenant.requests()} == {"GET"}


async def test_a_managed_cluster_is_found_and_what_aks_has_copied_its_tags_onto_is_not(tenant, aks):
    await aks.their_cluster()
    for resource_id, uid in ((aks.id, "now"), (await aks.node_group_id(), "before-an-adoption")):
        await tenant.set_tags(resource_id, {f"aks-{name}": text for name, text in owner_tags(tenant.name, uid).items()})

    found = await tenant.client.discover(cloud="azure", accounts=[tenant.subscription])

    assert [(each.uid, each.resources) for each in found.clusters] == [("now", 1)]


@pytest.mark.long
async def test_a_lost_outscale_cluster_is_found_until_it_is_deleted(account):
    async def found():
        result = await account.client.discover(cloud="outscale", accounts=[account.region])
        assert result.problems == []
        return [(each.name, each.state, each.resources) for each in result.clusters]

    status = await account.apply()
    assert await found() == []
    await account.lose_state()
    assert await found() == [(account.name, "lost", len(status.resources))]
    await account.client.delete(account.manifest(), adopt=True)
    assert await found() == []


@pytest.mark.long
async def test_the_command_searches_what_the_worker_may_use_and_says_what_it_could_not_read(tenant):
    async with own_tenant(tenant.stack) as broken, own_tenant(tenant.stack) as forbidden:
        for each in (tenant, forbidden):
            await each.their_ip(tags=owner_tags(each.name, "1"))
        await broken.fault("GET", "/resources$", status=403, code="AuthorizationFailed")
        everywhere = await tenant.client.discover()
        allowed = f"{tenant.subscription},{broken.subscription}"
        own = await with_own_queue(tenant.stack, TRUEUP_AZURE_SUBSCRIPTIONS=allowed)
        await forbidden.clear_log()
        async with worker.running(own.settings):
            env = own.environment(AZURE_CLIENT_SECRET=None, OSC_SECRET_KEY=None)
            as_json = await trueup("discover", "--cloud", "azure", "-o", "json", env=env)
            as_text = await trueup("discover", "--cloud", "azure", "--account", tenant.subscription, env=env)
            outside = await own.client.discover(cloud="azure", accounts=[forbidden.subscription])
            with pytest.raises(Refused, match="which cloud"):
                await own.client.discover(accounts=[tenant.subscription])

        assert {tenant.name, forbidden.name} <= {each.name for each in everywhere.clusters}
        assert [each["name"] for each in json.loads(as_json.out)] == [tenant.name]
        assert (as_json.code, broken.subscription in as_json.err) == (1, True)
        assert (as_text.code, tenant.name in as_text.out, "--adopt" in as_text.out) == (0, True, True)
        assert "TRUEUP_AZURE_SUBSCRIPTIONS" in outside.problems[0]
        assert await forbidden.requests() == []


async def test_bad_raw_input_is_refused_with_an_example_that_names_a_known_cloud(stack, tenant):
    with pytest.raises(WorkflowFailureError) as failure:
        await stack.temporal.execute_workflow(
            contracts.DISCOVER_CLUSTERS, {"accounts": 7}, id=f"discover/{tenant.name}", task_queue=contracts.TASK_QUEUE
        )

    assert 'the input must be such as {"cloud": "azure", "accounts": []}' in failure.value.cause.message
