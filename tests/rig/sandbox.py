"""The workflow runners of the tests. They load our code inside Temporal's sandbox, with its default restrictions.

The real worker passes all of trueup through the sandbox, which is faster and checks nothing.
"""

from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions


def _passing_through(*modules):
    return SandboxedWorkflowRunner(restrictions=SandboxRestrictions.default.with_passthrough_modules(*modules))


# The metrics belong to the process, and no workflow reads them.
FOR_REPLAY = _passing_through("trueup.telemetry.metrics")
# Building the pydantic models again for each run costs about ten times as much as loading the workflows alone.
FOR_WORKERS = _passing_through("trueup.telemetry.metrics", "trueup.model")
# This checks nothing, like the real worker's. It is for many runs that another test puts through the sandbox.
UNCHECKED = _passing_through("trueup", "pydantic")
