"""What `trueup doctor` asks of a worker, and what it learns."""

from typing import Literal

from pydantic import Field

from trueup.model.base import Model


class Finding(Model):
    check: str
    state: Literal["ok", "warning", "failed"]
    message: str
    remedy: str = ""


class Checkup(Model):
    # By manifest kind: the accounts that the caller means to use, besides those that the worker knows of.
    accounts: dict[str, list[str]] = Field(default_factory=dict)


class Diagnosis(Model):
    version: str  # the worker's
    findings: list[Finding] = Field(default_factory=list)
