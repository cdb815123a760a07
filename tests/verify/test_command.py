"""`trueup verify` as a process, against the simulator."""

import asyncio
import json
import signal
import sys

import pytest

from tests.rig.stack import child, trueup, until
from trueup.clouds.azure.manifest.kinds import AZURE_KINDS
from trueup.model.errors import TrueupError
from trueup.verify.questions import QUESTIONS
from trueup.verify.rules import GROUP_DELETION, RULES
from trueup.verify.run import Verification

ACCOUNT = {"AZURE_SUBSCRIPTION_ID": "11111111-1111-1111-1111-111111111111"}
VERIFY = ("verify", "--location", "westeurope")
# An operation of the simulator may end before these can ask their question. test_checks.py stages each of them.
MAY_BE_SKIPPED = {"question/the-url-of-an-operation", "question/the-tags-api-during-an-operation", GROUP_DELETION.name}


def environment(tenant, **settings):
    return tenant.stack.environment(AZURE_SUBSCRIPTION_ID=tenant.subscription, **settings)


TRIED = AZURE_KINDS.keys() - {"identity", "roleAssignment"}


@pytest.mark.long
async def test_every_kind_passes_within_one_new_group_and_nothing_is_left(tenant):
    await tenant.their_vnet()
    before = await tenant.cloud()
    # This region has no zones, so the machine gets an availability set.
    arguments = ("verify", "--location", "West US", "--machines", "--bastion", "--yes", "-o", "json")

    done = await trueup(*arguments, env=environment(tenant))

    report = json.loads(done.out)
    checks = {result["check"]: result for result in report["checks"]}
    others = [result for result in checks.values() if result["state"] != "agrees"]
    assert [each for each in others if each["state"] != "skipped" or each["check"] not in MAY_BE_SKIPPED] == []
    assert (done.code, report["passed"], report["left"], await tenant.cloud()) == (0, True, [], before)
    assert {check.name for check in (*RULES, GROUP_DELETION, *QUESTIONS)} <= checks.keys()
    for stage in ("create", "change", "drift", "repair"):
        assert set(checks[f"life-cycle/{stage}"]["message"].split(", ")) == TRIED
    assert set(checks["life-cycle/delete"]["message"].split(", ")) == TRIED - {"resourceGroup"}
    [group] = {call["path"].split("/")[4].lower() for call in await tenant.writes()}
    assert done.err.startswith(f"This creates the resource group {group} in westus")


@pytest.mark.long
async def test_a_changed_rule_and_an_error_are_named_with_no_id_or_secret(tenant):
    settings = environment(tenant)
    private = [settings[f"AZURE_{name}"] for name in ("SUBSCRIPTION_ID", "TENANT_ID", "CLIENT_ID", "CLIENT_SECRET")]
    private += [tenant.group, "203.0.113.9"]
    await tenant.configure(honourIfMatchOnChildren=False)
    await tenant.fault("PUT", "-peer$", status=403, code="RequestDisallowedByPolicy", message=" ".join(private))

    done = await trueup(*VERIFY, "--yes", env=settings)

    assert (done.code, await tenant.cloud()) == (1, {})
    differs, failed = (
        [line for line in done.out.splitlines() if line.startswith(state)] for state in ("differs", "failed")
    )
    assert differs == ["differs question/if-match-on-a-child: ignored, but the simulator assumes: honoured"]
    assert [line.split(": ")[:2] for line in failed] == [
        ["failed  life-cycle/create-the-peers", "RequestDisallowedByPolicy"]
    ]
    assert [value for value in [*private, "/subscriptions/"] if value in done.out + done.err] == []


@pytest.mark.parametrize(
    "stop", [signal.SIGINT, *(pytest.param(each, marks=pytest.mark.soak) for each in (signal.SIGTERM, signal.SIGHUP))]
)
@pytest.mark.long
async def test_a_signal_ends_the_run_and_a_second_does_not_end_the_clean_up(tenant, stop):
    await tenant.fault("PUT", "/virtualNetworks/", when="stall", times=1)
    await tenant.fault("DELETE", "/resourceGroups/[^/]+$", when="hold", times=1)
    command = (sys.executable, "-m", "trueup", *VERIFY, "--yes", "-o", "json")

    async def is_deleting():
        return any(call["method"] == "DELETE" for call in await tenant.held())

    async with child(*command, env=environment(tenant), stdout=asyncio.subprocess.PIPE) as process:
        await tenant.held()
        process.send_signal(stop)
        await until(is_deleting)
        process.send_signal(stop)
        await tenant.release()
        report = json.loads((await process.communicate())[0])

    assert (process.returncode, report["interrupted"], report["passed"], report["left"]) == (1, True, False, [])
    assert await tenant.cloud() == {}


@pytest.mark.soak
async def test_a_group_whose_create_is_in_flight_at_the_signal_is_deleted(tenant):
    await tenant.fault("PUT", when="hold", times=1)
    command = (sys.executable, "-m", "trueup", *VERIFY, "--yes")

    async with child(*command, env=environment(tenant), stderr=asyncio.subprocess.PIPE) as process:
        await tenant.held()
        process.send_signal(signal.SIGINT)
        await process.stderr.readuntil(b"Interrupted")
        await tenant.release()
        await process.communicate()

    writes = [call["method"] for call in await tenant.writes()]
    assert (process.returncode, writes[0], writes[-1], await tenant.cloud()) == (1, "PUT", "DELETE", {})


@pytest.mark.soak
async def test_a_field_that_the_cloud_stores_otherwise_is_named(tenant):
    await tenant.configure(addTags={"verify": "by-policy"})

    done = await trueup(*VERIFY, "--yes", env=environment(tenant))

    assert (done.code, await tenant.cloud()) == (1, {})
    [line] = [line for line in done.out.splitlines() if line.startswith("differs life-cycle/create:")]
    assert "tags[verify]" in line


@pytest.mark.soak
async def test_a_clean_up_that_fails_says_what_is_left(tenant):
    await tenant.deny("-peer$")
    await tenant.fault("DELETE", "/resourceGroups/[^/]+(/.*-vnet)?$", status=409, code="ScopeLocked")

    done = await trueup(*VERIFY, "--yes", "-o", "json", env=environment(tenant))

    group, vnet = sorted(await tenant.cloud())
    left = [f"Microsoft.Resources/resourceGroups {group.split('/')[-1]}"]
    assert json.loads(done.out)["left"] == [*left, f"Microsoft.Network/virtualNetworks {vnet.split('/')[-1]}"]
    assert (done.code, f"az group delete --name {group.split('/')[-1]}" in done.err) == (1, True)


@pytest.mark.long
async def test_without_a_terminal_it_says_what_it_would_make_and_calls_nothing(tenant):
    done = await trueup(*VERIFY, env=environment(tenant))

    assert (done.code, done.out, await tenant.requests()) == (1, "", [])
    for text in ("1 natGateway", "It leaves out machines", "It leaves out Bastion", "add --yes"):
        assert text in done.err
    assert "1 bastion" not in done.err


@pytest.mark.parametrize(
    ("settings", "location", "size", "message"),
    [
        ({}, "westeurope", None, "set AZURE_SUBSCRIPTION_ID"),
        ({"AZURE_SUBSCRIPTION_ID": "mine"}, "westeurope", None, "^AZURE_SUBSCRIPTION_ID: "),
        (ACCOUNT | {"TRUEUP_AZURE_SUBSCRIPTIONS": ""}, "westeurope", None, "may not act in subscription"),
        (ACCOUNT, "west/europe", None, "^--location: "),
        (ACCOUNT, "westeurope", "large", "^--vm-size: "),
    ],
)
def test_a_wrong_setting_or_option_is_refused_by_its_name(settings, location, size, message):
    with pytest.raises(TrueupError, match=message):
        Verification(settings, location, size, bastion=False)
