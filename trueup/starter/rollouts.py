"""Rollouts from Python, which `Client.rollouts` gives and the `trueup rollout` commands use."""

import builtins
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import TypedDict, Unpack

from trueup.clouds.loader import LoadedManifest, ManifestDict, load_data
from trueup.clouds.protocol import Settings
from trueup.model.attribution import UNSTATED
from trueup.model.base import Json
from trueup.model.errors import Refused, TrueupError
from trueup.model.request import Request
from trueup.model.rollout import Abort, Approval, RolloutListing, RolloutOptions, RolloutPhase, RolloutStatus
from trueup.temporal.fan_out import for_each
from trueup.temporal.rollout.client import LONGEST_NAME, RolloutClient
from trueup.temporal.rollout.review import Candidate, RolloutPlan, require_count

_REVERT = "-revert"

RolloutCallback = Callable[[RolloutStatus], None]


class _Stated(TypedDict, total=False):
    """Who asks, and why. The defaults are those of any other request."""

    actor: str
    message: str


class Options(_Stated, total=False):
    """The keywords of a rollout. `RolloutOptions` says what each means."""

    waves: Sequence[str]
    max_parallel: int
    soak: str | None
    max_failures: int
    approve_before: Sequence[str]
    allow_destroy: bool


class RolloutFailed(TrueupError):
    """A rollout has failed or was aborted. Its `status` says what became of each cluster."""

    def __init__(self, status: RolloutStatus) -> None:
        super().__init__(f"rollout {status.name} is {status.phase}: {status.message}", reason=status.phase.code)
        self.status = status


@dataclass
class Rollouts:
    """Plans, starts and steers rollouts. Starting the same rollout again goes on with the one that is running."""

    _rollout_client: RolloutClient
    _settings: Settings
    _attribution: Callable[[Json | str], Awaitable[Json]]

    async def start(
        self,
        name: str,
        manifests: Iterable[Json],
        *,
        wait: bool = True,
        watch: RolloutCallback | None = None,
        **options: Unpack[Options],
    ) -> RolloutStatus:
        """Plan a rollout and run it. With `wait`, it raises `RolloutFailed` unless the rollout succeeds."""
        return await self.run(await self.plan(name, manifests, **options), wait=wait, watch=watch)

    async def plan(
        self, name: str, manifests: Iterable[Json | LoadedManifest], **options: Unpack[Options]
    ) -> RolloutPlan:
        """Plan every cluster and sort them into waves, for a person to review before `run`. It writes nothing."""
        checked, manifests = await self._options(options), builtins.list(manifests)
        require_count(len(manifests))
        stated = {field: getattr(checked, field) for field in ("actor", "message")}
        candidates = await for_each(manifests, lambda manifest: self._candidate(manifest, stated))
        return await self._rollout_client.plan(name, candidates, checked)

    async def plan_revert(self, name: str, **options: Unpack[Options]) -> RolloutPlan:
        """Plan the rollout `<name>-revert`, which puts the clusters that `name` changed back as they were."""
        own_name = name[: LONGEST_NAME - len(_REVERT)] + _REVERT
        return await self._rollout_client.plan_revert(own_name, name, await self._options(options))

    async def revert(
        self, name: str, *, wait: bool = True, watch: RolloutCallback | None = None, **options: Unpack[Options]
    ) -> RolloutStatus:
        """Plan a revert and run it."""
        return await self.run(await self.plan_revert(name, **options), wait=wait, watch=watch)

    async def run(self, plan: RolloutPlan, *, wait: bool = True, watch: RolloutCallback | None = None) -> RolloutStatus:
        """Start a rollout that has been planned. No cluster's apply does more than its plan."""
        await self._rollout_client.start(plan)
        if wait:
            return await self.wait(plan.state.name, watch=watch)
        # The workers may be busy with the turns of a large fleet for longer than `status` would wait.
        async with aclosing(self._rollout_client.follow(plan.state.name)) as statuses:
            status = await anext(statuses)
            # Until the first wave has been entered no gate is waiting, and an approval would be refused.
            while not (status.wave or status.phase.final):
                status = await anext(statuses)
            return status

    async def wait(self, name: str, *, watch: RolloutCallback | None = None) -> RolloutStatus:
        """Wait for a rollout to end, through any gates, and raise `RolloutFailed` unless it has succeeded."""
        status = await self._follow(name, watch)
        if status.phase is not RolloutPhase.SUCCEEDED:
            raise RolloutFailed(status)
        return status

    async def status(self, name: str) -> RolloutStatus:
        """Return a rollout's status. That of one which has ended lasts as long as Temporal keeps its history."""
        return await self._rollout_client.status(name)

    async def approve(self, name: str, gate: str | None = None, **stated: Unpack[_Stated]) -> RolloutStatus:
        """Approve the gate that is waiting. After a rollout's first approval, the gate must be named.

        A command that is run twice, or by two people, would otherwise also approve a gate that nobody has looked at.
        """
        status = await self.status(name)
        if gate is None and status.gate and status.approvals:
            last = status.approvals[-1]
            raise Refused(
                f"{last.actor} has approved {last.gate}, and the rollout now waits at {status.gate.name}: "
                f"{status.gate.message}. To approve that too, add --gate {status.gate.name}"
            )
        fields = await self._stated(stated)
        gate = gate or (status.gate.name if status.gate else "")
        approval = Approval.read(fields | {"gate": gate, "actor": fields["actor"] or UNSTATED})
        if not await self._rollout_client.update(name, "approve", approval):
            status = await self.status(name)
            if all(each.gate != gate for each in status.approvals):
                raise Refused(f"rollout {name} is {status.phase}, so there is nothing to approve")
        return await self.status(name)

    async def abort(
        self, name: str, *, wait: bool = True, watch: RolloutCallback | None = None, **stated: Unpack[_Stated]
    ) -> RolloutStatus:
        """Start nothing more. With `wait`, it returns once the applies in flight have ended."""
        await self._rollout_client.update(name, "abort", Abort.read(await self._stated(stated)))
        return await self._follow(name, watch) if wait else await self.status(name)

    async def list(self) -> builtins.list[RolloutListing]:
        """Return the rollouts that Temporal still has, oldest first. It needs no worker."""
        return await self._rollout_client.list()

    async def _follow(self, name: str, watch: RolloutCallback | None) -> RolloutStatus:
        async for status in self._rollout_client.follow(name):
            if watch:
                watch(status)
        return status

    async def _stated(self, stated: _Stated) -> Json:
        return {**await self._attribution(""), **stated}

    async def _options(self, options: Options) -> RolloutOptions:
        return RolloutOptions.read(await self._stated(options))

    async def _candidate(self, manifest: Json | LoadedManifest, stated: Json) -> Candidate:
        loaded = manifest if isinstance(manifest, LoadedManifest) else load_data(manifest, self._settings)
        origin = ManifestDict(manifest) if isinstance(manifest, LoadedManifest) else manifest
        fields = {"name": loaded.manifest.metadata.name, "manifest": loaded.manifest.to_json()}
        return Candidate(loaded, Request.read(await self._attribution(origin) | stated | fields))
