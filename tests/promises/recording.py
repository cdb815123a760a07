"""Writes `releases/<version>/` for the version in pyproject.toml."""

import asyncio
import base64
import gzip
import json
import logging
import re
import shutil
import socket
import sys
import tomllib
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.promises import pinned
from tests.promises.recorded_lives import LIVES
from tests.promises.saved import RELEASES
from tests.rig import sandbox
from tests.rig.receiver import SECRETS, TOKEN
from tests.rig.releases import RELEASED
from tests.rig.stack import PATIENCE, ROOT, running_stack
from trueup.model.watch import WATCH_FOR_DRIFT
from trueup.starter import Client
from trueup.workflows.cluster.workflow_types import WORKFLOWS

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
_WATCHER_RUNS = 3
"""The watcher continues as new whenever its pace changes, and its runs are all alike."""
_PRIVATE = re.compile(r'[0-9]@[a-z][\w.-]*|\.py\b|"/(?:home|root|tmp|Users|var/folders|var/tmp)/|PRIVATE KEY|whsec_')


def private_details(document, known=()):
    """Return whatever in a history looks like a process, a path or a key, or is one of the `known` texts."""
    text = json.dumps(document)
    text += "".join(base64.b64decode(data).decode() for data in re.findall(r'"data": "([^"]+)"', text))
    return _PRIVATE.findall(text) + [each for each in known if re.search(rf"(?<!\w){re.escape(each)}(?!\w)", text)]


def _known_details(settings, directory):
    secrets = [value for name, value in settings.items() if "SECRET" in name]
    sealing_key = Path(settings["TRUEUP_SEALING_KEYS_FILE"]).read_text().strip()
    return [socket.gethostname(), str(ROOT), directory, sealing_key, *secrets, *SECRETS, TOKEN]


def _without_host_details(value):
    """Return a history without anything that names the machine that recorded it."""
    if isinstance(value, list):
        return [_without_host_details(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("kind") == "TASK_QUEUE_KIND_STICKY":
        return value | {"name": "sticky"}
    return {name: _without_host_details(item) for name, item in value.items() if name not in ("identity", "stackTrace")}


async def _live(stack):
    """Run every life, and return the name and the content of each run's file."""
    stack = replace(stack, client=await Client.connect(stack.settings, patience=PATIENCE))
    lives = {await live(stack): life for life, live in LIVES.items()}
    await asyncio.sleep(2)  # Temporal's listing lags.
    runs = sorted([run async for run in stack.temporal.list_workflows()], key=lambda run: run.start_time)
    surplus = [run.run_id for run in runs if run.workflow_type == WATCH_FOR_DRIFT][_WATCHER_RUNS:]
    by_life = {life: [] for life in (*LIVES, "fleet")}
    for run in runs:
        if run.run_id not in surplus:
            by_life[next((life for name, life in lives.items() if name in run.id), "fleet")].append(run)
    documents = {}
    for life, run in ((life, run) for life, own in by_life.items() for run in own):
        history = await stack.temporal.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        name = f"{len(documents):02}-{life}-{run.workflow_type}.json.gz"
        documents[name] = {"workflowId": run.id, "history": _without_host_details(history.to_json_dict())}
    if missing := {workflow.__name__ for workflow in WORKFLOWS} - {run.workflow_type for run in runs}:
        sys.exit(f"nothing in recorded_lives.py runs {', '.join(sorted(missing))}")
    return documents


async def record():
    if VERSION in RELEASED:
        sys.exit(f"{VERSION} has shipped, so its files stay as they are. Raise the version in pyproject.toml first")
    logging.disable(logging.WARNING)  # The failures are intended.
    with TemporaryDirectory() as directory:
        async with running_stack(Path(directory), sandbox.UNCHECKED) as stack:
            stack.settings["TRUEUP_ACTOR"] = "ada"  # The default names this machine and its user.
            documents, known = await _live(stack), _known_details(stack.settings, directory)
    if leaks := {name: found for name, document in documents.items() if (found := private_details(document, known))}:
        sys.exit(f"nothing is saved, because these histories hold a secret or name this machine: {leaks}")

    folder = RELEASES / VERSION
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name, document in documents.items():
        (folder / name).write_bytes(gzip.compress(json.dumps(document).encode(), mtime=0))
    pins = {"defaults": pinned.defaults(VERSION), "graphs": pinned.graphs(), "templates": pinned.templates()}
    (folder / "defaults.json").write_text(json.dumps(pins, indent=1, sort_keys=True) + "\n")
    print(f"saved {len(documents)} histories and {len(pins['defaults'])} defaults in {folder.relative_to(ROOT)}")
