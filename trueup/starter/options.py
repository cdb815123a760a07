"""What every command shares: its options, its output, and its connection."""

import asyncio
import json
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter
from dotenv import load_dotenv

from trueup.model.errors import Refused, TrueupError
from trueup.model.request import duration
from trueup.starter.display import out, summary

if TYPE_CHECKING:
    from trueup.starter.client import Client

    _FileName = str
else:
    _FileName = str | Path  # always parsed as the first; the second makes a shell complete file names

File = Annotated[
    _FileName,
    Parameter(name=["--file", "-f"], allow_leading_hyphen=True, metavar="FILE", help="The manifest; - is stdin."),
]
Name = Annotated[str, Parameter(help="The cluster's name.")]
Yes = Annotated[bool, Parameter(name=["--yes", "-y"], help="Do not ask. Required without a terminal.")]
NoWait = Annotated[bool, Parameter(help="Return once the request is acknowledged.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Environment:
    env_file: Path | None = None
    """A file of KEY=VALUE settings, such as the one that `dev` writes. It overrides the environment."""

    def enter(self) -> None:
        if self.env_file:
            if not self.env_file.is_file():
                raise Refused(f"cannot read {self.env_file}: no such file. Is `trueup dev` ready?")
            load_dotenv(self.env_file, override=True, interpolate=False, encoding="utf-8-sig")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Output(Environment):
    output: Annotated[Literal["text", "json"], Parameter(name=["--output", "-o"])] = "text"
    """With json, standard output holds one JSON document and nothing else."""

    @property
    def json(self) -> bool:
        return self.output == "json"

    def emit(self, document: Any, text: Any) -> None:
        if self.json:
            print(json.dumps(document, indent=2))
        else:
            out.print(text)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Remote(Output):
    timeout: str | None = None
    """Stop waiting after this long, such as 90s or 15m. The work itself goes on."""

    @asynccontextmanager
    async def client(self) -> AsyncIterator["Client"]:
        from temporalio.service import RPCError

        from trueup.starter.client import Client, RequestFailed

        self.enter()
        try:
            seconds = duration(self.timeout + "s" * self.timeout.isdecimal()).total_seconds() if self.timeout else None
        except ValueError as error:
            raise Refused(f"--timeout: {error}") from None
        try:
            async with asyncio.timeout(seconds):
                yield await Client.connect()
        except TimeoutError:
            raise TrueupError(f"timed out after {self.timeout}. The work goes on; see `trueup status`") from None
        except RPCError as error:
            raise TrueupError(f"Temporal answered: {error.message}") from None
        except RequestFailed as error:
            if error.status.resources or self.json:
                self.emit(error.status.to_json(), summary(error.status))
            raise


def require_terminal(yes: bool, verb: str) -> None:
    if not yes and not sys.stdin.isatty():
        raise Refused(f"there is no terminal to ask at. To {verb} without being asked, add --yes")


def confirm(question: str, *answers: str) -> None:
    print(question, end=" ", file=sys.stderr, flush=True)
    # The event loop's own handler would hold Ctrl-C back until a line had been typed.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        answer = sys.stdin.readline().strip()
    finally:
        signal.signal(signal.SIGINT, handler)
    if answer.lower() not in answers:
        raise Refused("not confirmed, so nothing was changed")
