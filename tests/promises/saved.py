"""What each release leaves behind for later ones to honour: its histories, and its defaults.

`python -m tests.promises.saved record` writes this release's. Never rewrite those of a release that has shipped.
`python -m tests.promises.saved replay` replays every release's histories. With `--quick`, the sandbox checks
nothing, as in the real worker, and that takes a fraction of the time.
"""

import asyncio
import gzip
import json
import sys
from pathlib import Path

from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from tests.rig import sandbox
from trueup.temporal.connection import DATA_CONVERTER
from trueup.workflows.cluster.workflow_types import WORKFLOWS

RELEASES = Path(__file__).parent / "releases"
MANIFESTS = Path(__file__).parent / "manifests"


def histories():
    return {
        f"{path.parent.name}/{path.name}": json.loads(gzip.decompress(path.read_bytes()))
        for path in sorted(RELEASES.glob("*/*.json.gz"))
    }


def as_history(document):
    return WorkflowHistory.from_json(document["workflowId"], document["history"])


async def replay(histories, runner=sandbox.FOR_REPLAY):
    # The debug mode has no limit of 2 s on a task. Inside the sandbox each run builds its models anew, and a busy
    # machine can take longer over that. The test's own time-out still catches a workflow that never yields.
    replayer = Replayer(workflows=WORKFLOWS, data_converter=DATA_CONVERTER, workflow_runner=runner, debug_mode=True)

    async def each():
        for history in histories:
            yield history

    await replayer.replay_workflows(each())


if __name__ == "__main__":
    if sys.argv[1:] == ["record"]:
        from tests.promises.recording import record  # A replay has no use for the simulator and the worker.

        asyncio.run(record())
    elif sys.argv[1:] in (["replay"], ["replay", "--quick"]):
        runner = sandbox.UNCHECKED if "--quick" in sys.argv else sandbox.FOR_REPLAY
        asyncio.run(replay(map(as_history, (saved := histories()).values()), runner))
        print(f"replayed {len(saved)} histories")
    else:
        sys.exit(__doc__)
