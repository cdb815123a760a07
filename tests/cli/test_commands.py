"""The `trueup` command, as a process."""

import asyncio
import json
import os
import pty
import sys

import pytest

from tests.rig.stack import child, trueup, until
from trueup.local.temporal import free_port

EXTRA = {"name": "extra", "role": "node", "cidrs": ["10.5.0.0/24"], "natGateway": False}


@pytest.fixture
def command(tenant, tmp_path):
    """Runs trueup with the stack's settings in an env file, and the manifest on stdin."""
    (tmp_path / "env").write_text("".join(f"{name}={value}\n" for name, value in tenant.stack.settings.items()))

    async def command(*arguments, manifest=None):
        source = ("-f", "-") if manifest else ()
        env = {"PATH": os.environ["PATH"]}
        return await trueup(*arguments, *source, "--env-file", tmp_path / "env", env=env, stdin=json.dumps(manifest))

    return command


async def test_plan_apply_and_delete(tenant, command):
    manifest = tenant.manifest()

    planned = await command("plan", "--detailed-exitcode", manifest=manifest)
    assert planned.code == 2
    assert all(part in planned.out.splitlines()[0] for part in ("Temporal 127.0.0.1", tenant.subscription))
    assert "      cidrs: [10.0.0.0/8]\n" in planned.out

    unasked = await command("apply", manifest=manifest)
    assert (unasked.code, "--yes" in unasked.err, await tenant.cloud()) == (1, True, {})

    applied = await command("apply", "--yes", "-o", "json", manifest=manifest)
    assert (applied.code, json.loads(applied.out)["phase"]) == (0, "Ready")
    assert f"cluster {tenant.name}: Ready" in applied.err
    assert "\x1b" not in applied.err

    deleted = await command("delete", tenant.name, "--yes", "-o", "json")
    assert (deleted.code, json.loads(deleted.out)["phase"], await tenant.cloud()) == (0, "Deleted", {})


@pytest.mark.long
async def test_yes_alone_destroys_nothing_and_a_saved_plan_consents(tenant, command, tmp_path):
    await tenant.apply(subnets=[{"role": "cluster"}, EXTRA])
    smaller = tenant.manifest(subnets=[{"role": "cluster"}])

    refused = await command("apply", "--yes", manifest=smaller)
    assert (refused.code, "--allow-destroy" in refused.err) == (1, True)

    (tmp_path / "plan.json").write_text((await command("plan", "-o", "json", manifest=smaller)).out)
    assert (await command("apply", "--yes", "--plan", tmp_path / "plan.json", manifest=smaller)).code == 0
    assert not [id for id in await tenant.cloud() if id.endswith("/extra")]


@pytest.mark.long
async def test_pause_resume_forget_and_a_delete_from_the_cloud_alone(tenant, command):
    await tenant.apply()
    await tenant.their_ip(group=tenant.name)

    async def phase_after(*arguments, **source):
        result = await command(*arguments, "-o", "json", **source)
        assert result.code == 0, result.err
        return json.loads(result.out)["phase"]

    assert await phase_after("pause", tenant.name, "--for", "2h", "--reason", "audit") == "Paused"
    message = (await tenant.condition("Paused")).message
    assert "audit" in message and "until" in message
    assert await phase_after("resume", tenant.name) == "Ready"
    assert await phase_after("forget", tenant.name, "--yes") == "Forgotten"
    assert len(await tenant.cloud()) == 12
    assert await phase_after("delete", "--yes", "--adopt", "--whole-group", manifest=tenant.manifest()) == "Deleted"
    assert await tenant.cloud() == {}


@pytest.mark.long
async def test_the_read_only_commands_give_one_json_document(tenant, command):
    status = await tenant.apply()

    names = ("status", "events", "outputs", "wait")
    results = await asyncio.gather(*(command(name, tenant.name, "-o", "json") for name in names))

    shown, events, outputs, waited = (json.loads(result.out) for result in results)
    assert shown == waited == status.to_json()
    assert ([event["reason"] for event in events], outputs) == (["Applying", "Applied"], status.outputs)


@pytest.mark.long
async def test_a_timeout_exits_one_and_the_work_goes_on(tenant, command):
    await tenant.apply()

    result = await command("wait", tenant.name, "--for", "deleted", "--timeout", "300ms")

    assert (result.code, "timed out after 300ms" in result.err) == (1, True)


@pytest.mark.parametrize(("typed", "code", "resources"), [(b"yes\n", 0, 11), (b"no\n", 1, 0)])
@pytest.mark.long
async def test_at_a_terminal_apply_asks_first(tenant, tmp_path, typed, code, resources):
    (tmp_path / "cluster.json").write_text(json.dumps(tenant.manifest()))
    keyboard, terminal = pty.openpty()
    os.write(keyboard, typed)
    arguments = ("-m", "trueup", "apply", "-f", tmp_path / "cluster.json")
    pipes = {"stdin": terminal, "stdout": asyncio.subprocess.DEVNULL, "stderr": asyncio.subprocess.PIPE}

    process = await asyncio.create_subprocess_exec(sys.executable, *arguments, env=tenant.stack.environment(), **pipes)
    _, asked = await process.communicate()

    os.close(keyboard)
    os.close(terminal)
    assert b"Type yes" in asked
    assert (process.returncode, len(await tenant.cloud())) == (code, resources)


@pytest.mark.long
async def test_a_confirmed_delete_spares_a_cluster_that_took_the_name_while_it_asked(tenant):
    await tenant.apply()
    keyboard, terminal = pty.openpty()
    arguments = ("-m", "trueup", "delete", tenant.name)
    pipes = {"stdin": terminal, "stdout": asyncio.subprocess.DEVNULL, "stderr": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(sys.executable, *arguments, env=tenant.stack.environment(), **pipes)
    try:
        await process.stderr.readuntil(b"type the cluster's name")
        await tenant.client.delete(tenant.name)
        newer = await tenant.apply()
    finally:
        os.write(keyboard, f"{tenant.name}\n".encode())
        _, said = await process.communicate()
        os.close(keyboard)
        os.close(terminal)

    assert (process.returncode, (await tenant.status()).phase) == (1, "Ready")
    assert newer.uid in said.decode()


@pytest.mark.long
async def test_each_missing_part_has_a_message_of_its_own(tenant):
    manifest, environment = json.dumps(tenant.manifest()), tenant.stack.environment
    queue = {"TRUEUP_TASK_QUEUE": tenant.name}

    async def apply(**settings):
        return await trueup("apply", "--yes", "-f", "-", env=environment(**settings), stdin=manifest)

    results = {
        "cannot reach Temporal": await apply(TEMPORAL_ADDRESS=f"127.0.0.1:{free_port()}"),
        "no worker is answering": await apply(**queue),
    }
    async with child(sys.executable, "-m", "trueup", "worker", env=environment(**queue, AZURE_CLIENT_SECRET=None)):

        async def answered():
            result = await apply(**queue)
            return "no worker" not in result.err and result

        results["no usable Azure credentials"] = await until(answered)

    for message, result in results.items():
        assert (result.code, message in result.err, "Traceback" in result.err) == (1, True, False), result.err
    assert await tenant.writes() == []


async def test_a_usage_error_exits_one_since_two_means_changes():
    result = await trueup("plan", "--no-such-flag", env={})

    assert (result.code, "--no-such-flag" in result.err) == (1, True)
