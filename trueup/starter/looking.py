"""Commands that only look."""

import json
from typing import Annotated

from cyclopts import Parameter

from trueup.model.errors import Refused
from trueup.model.status import Phase
from trueup.starter import display
from trueup.starter.options import Name, Remote


async def status(name: Name, /, *, options: Remote = Remote()) -> None:
    """Show a cluster's phase, resources and conditions."""
    async with options.client() as client:
        found = await client.status(name)
    options.emit(found.to_json(), display.summary(found))


async def list_(*, options: Remote = Remote()) -> None:
    """List the clusters that are being managed."""
    async with options.client() as client:
        found = await client.list()
    rows: list[list[object]] = [
        [s.name, s.phase, len(s.resources), ", ".join(dict.fromkeys(c.reason for c in s.conditions))] for s in found
    ]
    documents = [{name: value for name, value in s.to_json().items() if name != "resources"} for s in found]
    options.emit(documents, display.table(["NAME", "PHASE", "RESOURCES", "CONDITIONS"], rows))


async def events(name: Name, /, *, options: Remote = Remote()) -> None:
    """Show what has happened to a cluster lately."""
    async with options.client() as client:
        found = await client.events(name)
    lines = "\n".join(f"{event.time:%Y-%m-%d %H:%M:%S}  {event.reason}: {event.message}" for event in found)
    options.emit([event.to_json() for event in found], display.plain(lines))


async def outputs(name: Name, /, *, options: Remote = Remote()) -> None:
    """Show a cluster's endpoint, addresses and ids."""
    async with options.client() as client:
        found = (await client.status(name)).outputs
    lines = (f"{key}: {value if isinstance(value, str) else json.dumps(value)}" for key, value in found.items())
    options.emit(found, display.plain("\n".join(lines)))


async def wait(
    name: Name, /, *, for_: Annotated[str, Parameter(name="--for")] = "Ready", options: Remote = Remote()
) -> None:
    """Wait until a cluster is in a phase.

    Parameters
    ----------
    for_
        The phase, such as Ready or Deleted.
    """
    phase = next((phase for phase in Phase if phase.lower() == for_.lower()), None)
    if phase is None:
        raise Refused(f"--for: {for_} is not a phase. Use one of: {', '.join(Phase)}")
    async with options.client() as client:
        with display.progress() as watch:
            found = await client.wait(name, phase, watch=watch)
    options.emit(found.to_json(), display.summary(found))
