import asyncio
import re

import aiohttp
import pytest

from tests.sim.azure.arm import signed_in
from tests.sim.azure.bodies import located


async def state(arm, id):
    answer = await arm.call("GET", id)
    return answer.body["properties"]["provisioningState"] if answer.status == 200 else None


async def test_a_fault_skips_then_fires_as_often_as_told(arm):
    await arm.fault("ROUTETABLES", method="put|delete", skip=1, times=2, status=429, code="Slow", retryAfter=3)
    answers = [await arm.call("PUT", arm.id(f"routeTables/t{n}"), located()) for n in range(4)]
    assert [answer.refusal for answer in answers] == [(201, None), (429, "Slow"), (429, "Slow"), (201, None)]
    assert answers[1].headers["Retry-After"] == "3"
    assert await arm.names(arm.id("routeTables")) == ["t0", "t3"]
    assert [fault["fired"] for fault in await arm.scoped("GET", "faults")] == [2]


async def test_an_after_fault_applies_the_write_that_it_reports_as_failed(arm):
    await arm.fault(when="after", times=1, status=504)
    assert (await arm.call("PUT", arm.id("routeTables/t"), located())).refusal == (504, "GatewayTimeout")
    assert await state(arm, arm.id("routeTables/t"))


async def test_a_dropped_connection_loses_the_reply_and_not_the_write(arm):
    await arm.fault(when="drop", method="PATCH", times=1)
    with pytest.raises(aiohttp.ClientConnectionError):
        await arm.call("PATCH", arm.group, {"tags": {"a": "1"}})
    assert (await arm.get(arm.group))["tags"] == {"a": "1"}


async def test_a_failed_operation_polls_as_200_and_leaves_the_resource_failed_until_rewritten(arm):
    id = arm.id("routeTables/t")
    await arm.fault(when="operation", times=1, code="Broken")
    await arm.put(arm.group, located())
    assert (await arm.call("PUT", id, {})).code == "LocationRequired"
    outcome = await arm.attempt("PUT", id, located())
    assert (*outcome.refusal, outcome.body["status"]) == (200, "Broken", "Failed")
    assert await state(arm, id) == "Failed"
    await arm.put(id, located())
    assert await state(arm, id) == "Succeeded"


async def test_a_failed_delete_keeps_the_resource(arm, subnet):
    await arm.fault(when="operation", times=1)
    assert (await arm.attempt("DELETE", subnet)).body["status"] == "Failed"
    assert await state(arm, subnet) == "Failed"


async def test_a_held_write_meets_what_happened_while_it_was_parked(arm):
    table = await arm.put(arm.id("routeTables/t"), located())
    await arm.fault(when="hold", method="PUT", times=1)
    write = asyncio.create_task(arm.call("PUT", table["id"], located(), headers={"If-Match": table["etag"]}))
    while not (held := await arm.scoped("GET", "held")):
        await asyncio.sleep(0.005)
    assert held == [{"method": "PUT", "path": table["id"], "when": "hold"}]
    await arm.put(table["id"], located() | {"tags": {"a": "1"}})
    await arm.scoped("POST", "release")
    assert (await write).status == 412
    last = (await arm.scoped("GET", "requests"))[-1]
    assert (last["code"], last["ifMatch"], last["fault"]) == ("PreconditionFailed", table["etag"], "hold")


async def test_a_stalled_operation_stays_in_progress_until_released(arm):
    accepted = await arm.stalled("PUT", arm.id("routeTables/t"), located())
    await arm.scoped("POST", "finish")
    assert (await arm.get(accepted.headers["Azure-AsyncOperation"]))["status"] == "InProgress"
    await arm.scoped("POST", "release")
    assert (await arm.outcome(accepted)).body["status"] == "Succeeded"


async def test_a_scope_keeps_one_subscriptions_controls_from_anothers(server, http, arm, subnet):
    other = await signed_in(server, http)
    await other.put(other.group, located())
    for each in (arm, other):
        await each.control("POST", "faults", {"path": re.escape(each.group), "method": "POST"})
    assert list(await arm.scoped("GET", "resources")) == [arm.group, arm.id("virtualNetworks/net"), subnet]
    await arm.control("DELETE", f"requests?scope={arm.id('VIRTUALNETWORKS')}")
    assert {entry["path"] for entry in await arm.scoped("GET", "requests") if "operations" not in entry["path"]} == {
        arm.group
    }
    await arm.scoped("DELETE", "requests")
    await arm.scoped("DELETE", "faults")
    assert (await arm.scoped("GET", "requests"), await arm.scoped("GET", "faults")) == ([], [])
    assert [entry["status"] for entry in await other.scoped("GET", "requests")] == [201, 200]
    assert len(await other.scoped("GET", "faults")) == 1


@pytest.mark.parametrize(
    ("control", "body"),
    [
        ("faults", {"path": "("}),
        ("faults", {"wen": "after"}),
        ("subscriptions/s", {"profile": "fast"}),
        ("machines", []),
    ],
)
async def test_a_mistaken_control_is_refused(server, http, control, body):
    async with http.post(f"{server.url}/_sim/{control}", json=body) as response:
        assert (response.status, (await response.json())["error"]["code"]) == (400, "InvalidControl")
