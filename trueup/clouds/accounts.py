"""Which of a cloud's accounts a worker may act in. Whoever reaches its task queue commands its identity."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from trueup.model.errors import CloudError, Severity
from trueup.model.fields import is_tag

# People's own words. An id in one of these refers to nothing.
_PROSE = {"tags", "labels", "annotations", "description", "reason", "message", "failure"}


@dataclass(frozen=True)
class Accounts:
    """For a cloud in which one identity reaches many accounts."""

    noun: str
    allow_list: str  # the setting that lists those that a worker may use
    usual: str  # the setting that names the one that is used unless a manifest says otherwise
    named_by: Callable[[str, str], Iterable[str]]  # the accounts in a field, given its name and its text

    def allowed(self, settings: Mapping[str, str]) -> set[str] | None:
        """None allows all. A setting that is there but empty allows none."""
        text = settings.get(self.allow_list)
        return None if text is None else set(re.findall(r"[^\s,;\"']+", text.lower()))

    def named_in(self, document: object) -> set[str]:
        return {account.strip().lower() for name, text in _texts("", document) for account in self.named_by(name, text)}

    def require(self, document: object, allowed: set[str]) -> None:
        if strangers := self.named_in(document) - allowed:
            raise CloudError(
                Severity.BLOCKED,
                "AccountNotAllowed",
                f"this worker may not act in {self.noun} {min(strangers)[:100]}. "
                f"Its operator can add it to {self.allow_list}",
            )


def _texts(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(name, item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in _PROSE and not is_tag(key):
                yield from _texts(key, item)
