"""The errors that trueup raises, and how a cloud's errors are classified."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

FieldPath = tuple[str | int, ...]
RATE_LIMIT = "RateLimit"
"""The reason of work that only waits for its turn."""


def _on_one_line(text: str) -> str:
    return " ".join(text.splitlines())


class TrueupError(Exception):
    """An error whose message is written for the user, and whose `reason` is for programs."""

    def __init__(self, message: str, *, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason or type(self).__name__
        """A stable CamelCase code. It is the name of the class, unless there is a more exact one."""


class Refused(TrueupError):
    """The request was turned down before any write."""


class UnknownCluster(Refused):
    """Temporal has no running workflow for a cluster of this name."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"no cluster named {name} is being managed. `trueup list` shows those that are. To reach one that only "
            "the cloud knows, use `apply -f FILE --adopt` or `delete -f FILE --adopt`"
        )


class UidMismatch(Refused):
    """The request names a uid, and the cluster of that name has another."""

    def __init__(self, name: str, asked: str, actual: str) -> None:
        super().__init__(f"the request is for uid {asked}, but the cluster named {name} has uid {actual}")


class Unreachable(TrueupError):
    """There is no connection to Temporal."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(f"{problem}. {remedy}")
        self.problem = problem
        self.remedy = remedy


class Unanswered(TrueupError):
    """Temporal was reached, but the workflow gave no answer. Each subclass is one cause."""


class NoWorker(Unanswered):
    """No worker takes the tasks of a task queue."""

    def __init__(self, task_queue: str) -> None:
        super().__init__(f"no worker is answering on the task queue {task_queue}. Start one with `trueup worker`")


class Overloaded(Unanswered):
    """Temporal kept turning a query away, because of a rate limit or of too many queries to one workflow."""

    def __init__(self, workflow_id: str) -> None:
        super().__init__(f"Temporal is too busy to take a query for the workflow {workflow_id}. Try again")


class WorkflowStuck(Unanswered):
    """A running workflow whose task fails on the workers. Temporal retries the task until it succeeds."""

    def __init__(self, workflow_id: str, cause: str) -> None:
        super().__init__(
            f"the workflow {workflow_id} is stuck, because the workers fail to run it: {_on_one_line(cause)[:500]}. "
            "See their logs, and check with `trueup doctor` that none is older than the release that last ran it"
        )


class UnreadableRun(Unanswered):
    """A cluster's workflow has closed, and the workers cannot replay its history to say how the cluster ended."""

    def __init__(self, name: str, status: str, cause: str) -> None:
        super().__init__(
            f"cluster {name} is no longer managed: its workflow is {status}, and its last status cannot be read: "
            f"{_on_one_line(cause)[:500]}. Its history is in Temporal's UI. To reach any resources that it left, use "
            "`apply -f FILE --adopt` or `delete -f FILE --adopt`"
        )


@dataclass(frozen=True)
class Problem:
    """One thing wrong with a manifest."""

    path: FieldPath
    message: str
    place: str = ""
    """The file and line, where they are known."""

    def __str__(self) -> str:
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path).lstrip(".")
        return _on_one_line(": ".join(part for part in (self.place, field, self.message) if part))


class InvalidManifest(Refused):
    """A manifest has problems. The message lists the first ones, and `problems` has them all."""

    SHOWN = 20

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = list(problems)
        lines = [str(problem) for problem in problems[: self.SHOWN]]
        if len(problems) > self.SHOWN:
            lines.append(f"and {len(problems) - self.SHOWN} more")
        super().__init__("\n".join(lines))


def refusal(message: str, reason: str) -> Refused:
    """Return a refusal that has come through Temporal as an error of the class that it had on the worker."""
    if reason == InvalidManifest.__name__:
        return InvalidManifest([Problem((), line) for line in message.splitlines()])
    kind = next((each for each in (UnknownCluster, UidMismatch) if each.__name__ == reason), Refused)
    error = kind.__new__(kind)  # The message is complete, so the subclass must not compose another.
    Refused.__init__(error, message, reason=reason)
    return error


class Severity(StrEnum):
    """What the engine does about a cloud's error."""

    STALE = "stale"
    """The resource has changed since it was read, so it is read again."""
    TRANSIENT = "transient"
    """The call is retried."""
    RETRY_THEN_FAIL = "fleeting"
    """The call is retried a few times, and the error is terminal if it lasts."""
    BLOCKED = "blocked"
    """A person has to act, so trueup shows the reason and waits."""
    TERMINAL = "terminal"
    """The saga fails."""


class CloudError(TrueupError):
    """A cloud's error, classified by that cloud's package. `had_no_effect` means that the call changed nothing."""

    def __init__(
        self,
        severity: Severity,
        code: str,
        message: str,
        retry_after: float | None = None,
        *,
        had_no_effect: bool = False,
    ) -> None:
        super().__init__(_on_one_line(message), reason=code)
        self.had_no_effect = had_no_effect
        self.severity = severity
        self.code = code
        self.retry_after = retry_after

    def of_a_read(self) -> Self:
        """Return the error as that of a read, which says nothing against the manifest and must not roll it back."""
        if self.severity in (Severity.TERMINAL, Severity.RETRY_THEN_FAIL):
            self.severity = Severity.BLOCKED
        return self
