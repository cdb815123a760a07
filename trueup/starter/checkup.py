"""Each link from a client to the cloud, in order, as far as the first one that is broken."""

from collections.abc import AsyncIterator
from importlib.metadata import version

from temporalio.service import RPCError

from trueup.clouds.protocol import Settings
from trueup.clouds.registry import PROVIDERS, provider
from trueup.connection import connect, task_queue
from trueup.courier import Courier
from trueup.fleet import Fleet
from trueup.model import contracts
from trueup.model.base import Json
from trueup.model.checkup import Checkup, Diagnosis, Finding
from trueup.model.errors import NoWorker, TrueupError, Unreachable
from trueup.model.listing import ATTRIBUTES


async def examine(settings: Settings, manifest: Json | None, patience: float = 7) -> AsyncIterator[Finding]:
    try:
        temporal = await connect(settings)
    except Unreachable as error:
        yield Finding(check="Temporal", state="failed", message=error.problem, remedy=error.remedy)
        return
    namespace, queue = temporal.namespace, task_queue(settings)
    try:
        indexed = await Fleet(temporal, queue).has_attributes()
    except RPCError as error:
        remedy = "Check the server, and that this identity may list workflows"
        yield Finding(check="Temporal", state="failed", message=error.message, remedy=remedy)
        return
    host = temporal.service_client.config.target_host
    yield Finding(check="Temporal", state="ok", message=f"answers at {host}, namespace {namespace}")
    yield _attributes(indexed, namespace)

    try:
        answer = await Courier(temporal, queue, patience).consult(
            contracts.CHECK_WORKER, "doctor", _checkup(settings, manifest)
        )
    except TrueupError as error:
        silent = isinstance(error, NoWorker)
        yield Finding(
            check="Worker",
            state="failed",
            message=f"none answers on the task queue {queue}" if silent else str(error),
            remedy="Run `trueup worker` with the same namespace and TRUEUP_TASK_QUEUE" if silent else "See its log",
        )
        return
    diagnosis = Diagnosis.model_validate(answer)
    yield _worker(diagnosis.version, queue)
    for finding in diagnosis.findings:
        yield finding


def _attributes(indexed: bool, namespace: str) -> Finding:
    if indexed:
        return Finding(check="Search attributes", state="ok", message="are registered")
    names = " ".join(f"--name {name} --type Keyword" for name in ATTRIBUTES)
    return Finding(
        check="Search attributes",
        state="warning",
        message="are not registered, so Temporal's UI cannot filter clusters. All else works",
        remedy=f"temporal operator search-attribute create --namespace {namespace} {names}",
    )


def _worker(theirs: str, queue: str) -> Finding:
    message = f"trueup {theirs} answers on the task queue {queue}"
    if theirs == (ours := version("trueup")):
        return Finding(check="Worker", state="ok", message=message)
    return Finding(check="Worker", state="warning", message=message, remedy=f"This is {ours}: upgrade the older")


def _checkup(settings: Settings, manifest: Json | None) -> Checkup:
    checkup = Checkup()
    for kind in PROVIDERS:
        if accounts := provider(kind).accounts:
            usual = {settings.get(accounts.usual, "").strip().lower()} - {""}
            checkup.accounts[kind] = sorted(accounts.named_in(manifest) if manifest else usual)
    return checkup
