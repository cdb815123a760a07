"""A newline in a tag, a reason or a message cannot forge a line of any text output."""

import io
import logging

import pytest
from rich.console import Console

from tests.rig.stack import trueup
from trueup.cli import display
from trueup.model.errors import InvalidManifest
from trueup.service import logs

FORGERY = "first\nFORGED\r\nFORGED\u2028FORGED"


def assert_nothing_is_forged(text):
    assert "FORGED" in text
    assert [line for line in text.splitlines() if "FORGED" in line and "first" not in line] == []


@pytest.mark.long
async def test_a_pause_reason_a_tag_and_a_clouds_error_forge_no_line(tenant, tmp_path):
    env, progress = tenant.stack.environment(), io.StringIO()
    await tenant.apply(tags={"note": "ours"})
    await tenant.set_tags(tenant.group, {"note": FORGERY})
    plan = await trueup("plan", tenant.name, env=env)
    await tenant.fault("PATCH|PUT", status=403, code="RequestDisallowedByPolicy", message=FORGERY)
    failure = await trueup("reconcile", tenant.name, env=env)
    display.ProgressLog(Console(file=progress, soft_wrap=True))(await tenant.client.pause(tenant.name, reason=FORGERY))
    status, events = [await trueup(command, tenant.name, env=env) for command in ("status", "events")]

    for text in (plan.out, failure.out, failure.err, progress.getvalue(), status.out, events.out):
        assert_nothing_is_forged(text)
    assert len(events.out.splitlines()) == len(await tenant.client.events(tenant.name))


async def test_a_key_in_a_manifest_forges_no_problem(tenant):
    with pytest.raises(InvalidManifest) as refused:
        await tenant.apply(**{FORGERY: 1})

    assert_nothing_is_forged(str(refused.value))


async def test_every_further_line_of_an_error_is_indented():
    done = await trueup("validate", "-f", "no such file\nerror: FORGED", env={})

    assert [line for line in done.err.splitlines() if not line.startswith(" ")] == done.err.splitlines()[:1]
    assert "FORGED" in done.err


def test_an_exceptions_message_forges_no_log_line():
    error = ValueError(FORGERY + "\x1b[2J")
    record = logging.makeLogRecord({"name": "trueup.activity", "msg": "a fault", "exc_info": (ValueError, error, None)})

    _, *traceback = logs.TextLines().format(record).splitlines()

    assert len(traceback) == 4
    assert all(line.startswith("    ") and line.isprintable() for line in traceback)
