"""Our errors, as Temporal records and retries them."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from trueup.model.errors import CloudError, Refused, Severity


def failure(error: CloudError, message: str, *details: object) -> ApplicationError:
    return ApplicationError(
        message,
        error.severity,
        *details,
        type=error.code,
        non_retryable=error.severity is not Severity.TRANSIENT,
        next_retry_delay=timedelta(seconds=error.retry_after) if error.retry_after else None,
        # Being told when to come back is routine, and no reason for a traceback in the worker's log.
        category=ApplicationErrorCategory.BENIGN if error.retry_after else ApplicationErrorCategory.UNSPECIFIED,
    )


@contextmanager
def as_failures() -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise ApplicationError(str(error), Severity.TERMINAL, type="Refused", non_retryable=True) from None
    except CloudError as error:
        raise failure(error, str(error)) from None
