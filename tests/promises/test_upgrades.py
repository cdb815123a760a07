"""Promise 7: every release's histories replay, its carried state is still understood, and no default changes."""

import base64
import json
import re
import sys

import pytest
from temporalio.workflow import NondeterminismError

from tests.promises import saved
from tests.promises.matrix import assert_same
from tests.promises.renamed_classes import NO_LONGER_READ
from tests.rig.stack import ROOT, run
from trueup.model.machine import PoolState
from trueup.model.state import ClusterState
from trueup.workflows.cluster.workflow_types import WORKFLOWS

NOT_YET_RELEASED = {
    "DeliverEvents",
    "DiscoverClusters",
    "IssueKubeconfig",
    "ExportAuthorities",
    "RolloutClusters",
    "RolloutTurn",
    "WatchForDrift",
}
"""The workflow types that no release has had. Empty this when a release's histories are recorded."""
each_release = pytest.mark.parametrize("release", sorted(saved.RELEASES.iterdir()), ids=lambda path: path.name)


@pytest.fixture(scope="module")
def histories():
    return saved.histories()


def start_of(document):
    return document["history"]["events"][0]["workflowExecutionStartedEventAttributes"]


@pytest.mark.parametrize("hash_seed", ["1", *(pytest.param(seed, marks=pytest.mark.long) for seed in "23")])
async def test_saved_histories_replay_whatever_the_hash_seed(histories, hash_seed):
    done = await run(
        sys.executable, "-m", "tests.promises.saved", "replay", env={"PYTHONHASHSEED": hash_seed}, cwd=ROOT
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
        await saved.replay([saved.as_history(document)])


def test_carried_state_is_read_without_losing_a_field(histories):
    starts = [start_of(document) for document in histories.values()]
    carried = [start for start in starts if start.get("continuedExecutionRunId")]

    assert carried
    for start in carried:
        shape = PoolState if start["workflowType"]["name"] == "MachinePool" else ClusterState
        state = json.loads(base64.b64decode(start["input"]["payloads"][0]["data"]))
        assert_same(shape.model_validate(state).model_dump(mode="json", exclude_unset=True), state, "a field is lost")


def test_saved_histories_name_no_machine(histories):
    for name, document in histories.items():
        text = json.dumps(document)
        text += "".join(base64.b64decode(data).decode() for data in re.findall(r'"data": "([^"]+)"', text))
        assert not re.findall(r'\d+@[a-z][\w.-]*|\.py\b|"/(?:home|tmp|Users|var)/', text), name


@each_release
def test_no_default_of_a_manifest_or_a_payload_has_changed(release):
    pinned, now = json.loads((release / "defaults.json").read_text())["defaults"], saved.defaults()
    pinned = {name: value for name, value in pinned.items() if name not in NO_LONGER_READ}

    assert_same({name: now.get(name, "gone") for name in pinned}, pinned, "a default has changed")


@each_release
def test_a_manifest_still_asks_for_the_same_resources(release):
    pinned, now = json.loads((release / "defaults.json").read_text())["graphs"], saved.graphs()

    assert_same({name: now[name] for name in pinned}, pinned, "clusters in the field would be changed")
