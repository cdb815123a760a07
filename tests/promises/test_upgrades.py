"""Promise 7: every release's histories replay, its carried state is still understood, and no default changes."""

import base64
import json
import re
import sys

import pytest
from pydantic import TypeAdapter
from temporalio.workflow import NondeterminismError

from tests.promises import pinned, recording, saved
from tests.promises.matrix import assert_same
from tests.promises.renamed_classes import NO_LONGER_READ
from tests.rig import sandbox
from tests.rig.releases import RELEASED
from tests.rig.stack import ROOT, run
from trueup.model.contracts import WatchInput
from trueup.model.machine import PoolState
from trueup.model.rollout import RolloutState
from trueup.model.state import ClusterState
from trueup.model.turn import Turn
from trueup.model.webhook import DeliverEventsInput
from trueup.workflows.cluster.workflow_types import WORKFLOWS

NOT_YET_RELEASED = set()
"""The workflow types that no release has had. Empty this when a release's histories are recorded."""
STATE_OF = dict.fromkeys(("CreateCluster", "ReconcileCluster", "DeleteCluster"), ClusterState) | {
    "MachinePool": PoolState,
    "RolloutClusters": RolloutState,
    "RolloutTurn": Turn,
    "DeliverEvents": DeliverEventsInput,
    "WatchForDrift": float,
}
"""What each type of workflow is given by its previous run, or by its parent."""
each_release = pytest.mark.parametrize("release", sorted(saved.RELEASES.iterdir()), ids=lambda path: path.name)


@pytest.fixture(scope="module")
def histories():
    return saved.histories()


def start_of(document):
    return document["history"]["events"][0]["workflowExecutionStartedEventAttributes"]


def pins_of(release):
    return json.loads((release / "defaults.json").read_text())


@pytest.mark.parametrize(
    ("hash_seed", "command"),
    [
        ("1", "replay --quick"),
        pytest.param("2", "replay --quick", marks=pytest.mark.long),
        pytest.param("3", "replay", marks=pytest.mark.long),
    ],
)
async def test_saved_histories_replay_whatever_the_hash_seed(histories, hash_seed, command):
    done = await run(
        sys.executable, "-m", "tests.promises.saved", *command.split(), env={"PYTHONHASHSEED": hash_seed}, cwd=ROOT
    )

    assert (done.code, done.out) == (0, f"replayed {len(histories)} histories\n"), done.err[-2000:]


def test_each_type_of_workflow_has_a_saved_history(histories):
    types = {start_of(document)["workflowType"]["name"] for document in histories.values()}

    assert types == {workflow.__name__ for workflow in WORKFLOWS} - NOT_YET_RELEASED


async def test_a_history_whose_steps_began_in_another_order_does_not_replay():
    document = next(iter(saved.histories().values()))
    scheduled = [
        e[name] for e in document["history"]["events"] if (name := "activityTaskScheduledEventAttributes") in e
    ]
    first, second = scheduled[2:4]
    first["activityId"], second["activityId"] = second["activityId"], first["activityId"]

    with pytest.raises(NondeterminismError):
        await saved.replay([saved.as_history(document)], sandbox.UNCHECKED)


def test_carried_state_is_read_without_losing_a_field(histories):
    starts = [start_of(document) for document in histories.values()]
    carried = [start for start in starts if start.keys() & {"continuedExecutionRunId", "parentWorkflowExecution"}]

    assert carried
    for start in carried:
        state = json.loads(base64.b64decode(start["input"]["payloads"][0]["data"]))
        is_forwarding = isinstance(state, dict) and "seen" in state
        shape = TypeAdapter(WatchInput if is_forwarding else STATE_OF[start["workflowType"]["name"]])
        read = shape.dump_python(shape.validate_python(state), mode="json", exclude_unset=True)
        assert_same(read, state, "a field is lost")


def test_saved_histories_name_no_machine_and_hold_no_key(histories):
    for name, document in histories.items():
        assert recording.private_details(document) == [], name


def test_each_release_has_its_saved_files_and_its_commit():
    recorded = {path.name for path in saved.RELEASES.iterdir()}

    assert recorded == {*RELEASED, recording.VERSION}  # A release's own commit cannot name itself.


@pytest.mark.parametrize("path", ["deploy/kubernetes/worker.yaml", "docs/how-to/deploy.md"])
def test_the_image_is_tagged_with_the_current_version(path):
    assert set(re.findall(r"/trueup:([0-9.]+)", (ROOT / path).read_text())) == {recording.VERSION}


@each_release
def test_no_default_of_a_manifest_or_a_payload_has_changed(release):
    then, now = pins_of(release)["defaults"], pinned.defaults(release.name)
    then = {name: value for name, value in then.items() if name not in NO_LONGER_READ}

    assert_same({name: now.get(name, "gone") for name in then}, then, "a default has changed")


@each_release
def test_a_manifest_still_asks_for_the_same_resources_and_machines(release):
    pins = {"templates": {}} | pins_of(release)  # The first release pinned no template.

    for then, now in ((pins["graphs"], pinned.graphs()), (pins["templates"], pinned.templates())):
        assert_same({name: now[name] for name in then}, then, "clusters in the field would be changed")
