"""The Python client, which the `trueup` commands use too."""

import asyncio
import builtins
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from datetime import timedelta
from typing import Any, Self, TypedDict, TypeVar, Unpack
from uuid import uuid4

from trueup.clouds.loader import ManifestDict, load_data, load_file, parse
from trueup.clouds.protocol import Settings
from trueup.clouds.registry import cloud_name
from trueup.model import contracts
from trueup.model.access import DEFAULT_TTL, IssuedCertificate, SealedAnswer
from trueup.model.attribution import UNSTATED
from trueup.model.base import Json
from trueup.model.discovery import DiscoverInput, Discovery
from trueup.model.errors import Refused, TrueupError, UnknownCluster
from trueup.model.events import ClusterEvent, Since, by_time, start_time
from trueup.model.history import Generation
from trueup.model.kubernetes import PROXY_SETTING
from trueup.model.listing import Listing
from trueup.model.plan import Preview
from trueup.model.request import Outcome, Request, Verb
from trueup.model.status import Phase, Status
from trueup.starter import origin
from trueup.starter.exports import export_outputs
from trueup.starter.listing import find_clusters, parse_phase
from trueup.starter.rollouts import Rollouts
from trueup.temporal.cluster_client import ClusterClient
from trueup.temporal.connection import connect, task_queue
from trueup.temporal.diagnosis import outdated_worker
from trueup.temporal.event_follower import EventFollower
from trueup.temporal.fan_out import fan_out
from trueup.temporal.progress_follower import follow_progress
from trueup.temporal.request_sender import RequestSender
from trueup.temporal.rollout.client import RolloutClient

T = TypeVar("T")
StatusCallback = Callable[[Status], None]


class Stated(TypedDict, total=False):
    """The keywords that every request takes. `Request` says what each means, and `origin.py` finds the defaults."""

    actor: str
    message: str
    commit: str
    source: str
    uid: str | None


def load(
    path: str | os.PathLike[str], settings: Settings | None = None, *, with_machines: bool = False
) -> ManifestDict:
    """Read and check a manifest, trueup's or Cluster API's. `settings` are used in place of the environment.

    `with_machines` also reads the control plane and the machines of a Cluster API template.
    """
    return ManifestDict(load_file(path, os.environ if settings is None else settings, with_machines=with_machines))


class RequestFailed(TrueupError):
    """The cluster accepted the request, which then failed or was superseded by a newer one."""

    def __init__(self, outcome: Outcome, status: Status) -> None:
        message = f"superseded: {outcome.message}" if outcome.state == "superseded" else outcome.message
        super().__init__(message, reason=outcome.failure_reason)
        self.outcome = outcome
        self.status = status


class Client:
    """Plans, applies, inspects and deletes clusters through Temporal. It needs no cloud credentials.

    A method that changes something waits for its own request, and raises a `TrueupError` unless that succeeded.
    Sending the same `request_id` again does nothing twice, and returns the outcome of the first request.
    """

    def __init__(
        self, cluster_client: ClusterClient, settings: Settings, message: str = "", uid: str | None = None
    ) -> None:
        self._cluster_client = cluster_client
        self._settings = settings
        self._actor, self._message = origin.default_actor(settings), message
        self._uid = uid
        self._checkouts = origin.Checkouts()

    @classmethod
    async def connect(
        cls, settings: Settings | None = None, *, patience: float = 7, message: str = "", uid: str | None = None
    ) -> Self:
        """Connect to Temporal. `settings` replace the environment. A worker has `patience` seconds to answer.

        `message` and `uid` are those of each request which is given no other.
        """
        settings = os.environ if settings is None else settings
        return cls(ClusterClient(await connect(settings), task_queue(settings), patience), settings, message, uid)

    @property
    def address(self) -> str:
        """The Temporal server and namespace, as the first line of a plan shows them."""
        temporal = self._cluster_client.temporal
        return f"Temporal {temporal.service_client.config.target_host}, namespace {temporal.namespace}"

    @property
    def rollouts(self) -> Rollouts:
        """The methods for a staged change to many clusters."""
        return Rollouts(RolloutClient(self._cluster_client), self._settings, self.attribution)

    async def plan(
        self,
        cluster: Json | str,
        *,
        delete: bool = False,
        adopt: bool = False,
        whole_group: bool = False,
        uid: str | None = None,
    ) -> Preview:
        """Return what an apply or a delete would do, for a manifest or a cluster's name. It writes nothing."""
        if not isinstance(cluster, str | ManifestDict):
            cluster = ManifestDict(load_data(cluster, self._settings))
        request = self._request(cluster, delete=delete, adopt=adopt, wholeGroup=whole_group, uid=uid)
        id_prefix = f"{contracts.PLAN_PREFIX}{request.name}"
        answer = await self._cluster_client.run_read_only(contracts.PLAN_CLUSTER, id_prefix, request)
        preview = Preview.model_validate(answer)
        if isinstance(cluster, ManifestDict) and not delete:
            preview.warnings[:0] = cluster.warnings
        return preview

    async def apply(
        self,
        manifest: Json,
        *,
        adopt: bool = False,
        allow_destroy: bool = False,
        plan: Preview | None = None,
        wait: bool = True,
        request_id: str | None = None,
        watch: StatusCallback | None = None,
        **stated: Unpack[Stated],
    ) -> Status:
        """Create or change a cluster. Given a `plan`, it does no more than that plan, and refuses a stale one."""
        reviewed = {"consent": plan.consent, "reviewed": plan.require_basis()} if plan else {}
        fields = reviewed | await self.attribution(manifest, **stated)
        request = self._request(manifest, request_id, adopt=adopt, allowDestroy=allow_destroy, **fields)
        return await self._send("apply", request, wait, watch)

    async def reconcile(
        self, name: str, *, request_id: str | None = None, watch: StatusCallback | None = None, **stated: Unpack[Stated]
    ) -> Status:
        """Run one pass of the reconcile loop now, reading every resource directly."""
        request = self._request(name, request_id, **await self.attribution(name, **stated))
        return await self._send("reconcile", request, watch=watch)

    async def pause(
        self, name: str, *, duration: str | None = None, reason: str = "", **stated: Unpack[Stated]
    ) -> Status:
        """Stop writing to the cloud, until `resume` or for `duration`. It returns once running steps have settled."""
        fields = await self.attribution(name, **stated) | {"for": duration}
        return await self._send("pause", self._request(name, reason=reason, **fields))

    async def resume(self, name: str, **stated: Unpack[Stated]) -> Status:
        """End a pause."""
        return await self._send("resume", self._request(name, **await self.attribution(name, **stated)))

    async def replace_machine(
        self,
        name: str,
        machine: str,
        *,
        wait: bool = True,
        request_id: str | None = None,
        watch: StatusCallback | None = None,
        **stated: Unpack[Stated],
    ) -> Status:
        """Mark a machine for replacement. It returns once the pool has done all that its budget allows now."""
        request = self._request(name, request_id, machine=machine, **await self.attribution(name, **stated))
        return await self._send("replace", request, wait, watch)

    async def delete(
        self,
        cluster: Json | str,
        *,
        adopt: bool = False,
        whole_group: bool = False,
        wait: bool = True,
        request_id: str | None = None,
        watch: StatusCallback | None = None,
        **stated: Unpack[Stated],
    ) -> Status:
        """Delete a cluster by name or by manifest. With a manifest and `adopt`, Temporal need not know the cluster."""
        fields = await self.attribution(cluster, **stated)
        request = self._request(cluster, request_id, adopt=adopt, wholeGroup=whole_group, **fields)
        return await self._send("delete", request, wait, watch)

    async def forget(self, name: str, **stated: Unpack[Stated]) -> Status:
        """Stop managing a cluster, and delete nothing."""
        return await self._send("forget", self._request(name, **await self.attribution(name, **stated)))

    async def status(self, name: str) -> Status:
        """Return a cluster's status. That of a cluster which has ended lasts as long as Temporal keeps its history."""
        return (await self._cluster_client.progress(name)).status

    async def outputs(self, name: str) -> Json:
        """Return a cluster's endpoint, addresses and ids. It is refused while there are none."""
        status = await self.status(name)
        if not status.outputs:
            why = "it is Deleted" if status.phase is Phase.DELETED else "no apply has finished"
            raise Refused(f"cluster {name} has no outputs, since {why}. See `trueup status {name}`")
        return status.outputs

    async def export(self, name: str, format: str) -> str:
        """Return the outputs as text: `env`, or a format of the cluster's kind, such as `capz` or `azure-json`."""
        return await export_outputs(self._cluster_client, name, await self.outputs(name), format)

    async def kubeconfig(self, name: str, *, ttl: str | timedelta = DEFAULT_TTL) -> str:
        """Return a new kubeconfig with an administrator's rights. Its key is made here, and never sent anywhere.

        For AKS it is the cloud's own kubeconfig for a user, which crosses Temporal sealed to a key that is made here.
        """
        # Loading `cryptography` would slow every command down.
        from trueup.kubernetes.kubeconfig import ClientKey, from_cloud
        from trueup.kubernetes.one_time_key import OneTimeKey

        one_time_key, proxy = OneTimeKey(), self._settings.get(PROXY_SETTING, "")
        key, ttl = ClientKey(), f"{ttl.total_seconds():.0f}s" if isinstance(ttl, timedelta) else ttl
        request = {
            "name": name,
            **self._requester(),
            "signingRequest": key.signing_request(),
            "publicKey": one_time_key.public,
            "ttl": ttl,
        }
        answer = await self._cluster_client.run_read_only(contracts.ISSUE_KUBECONFIG, f"kubeconfig/{name}", request)
        if "sealed" in answer:
            return from_cloud(one_time_key.open(answer["sealed"]), proxy)
        return key.kubeconfig(name, IssuedCertificate.model_validate(answer), proxy)

    async def authorities(self, name: str) -> str:
        """Return a cluster's certificate authorities with their keys, as `spec.kubernetes.authorities` takes them."""
        from trueup.kubernetes.one_time_key import OneTimeKey

        key = OneTimeKey()
        request = {"name": name, **self._requester(), "publicKey": key.public}
        answer = await self._cluster_client.run_read_only(contracts.EXPORT_AUTHORITIES, f"authorities/{name}", request)
        return key.open(SealedAnswer.model_validate(answer).sealed)

    async def events(
        self, name: str | None = None, *, selector: str | None = None, since: Since = None
    ) -> builtins.list[ClusterEvent]:
        """Return the recent events of a cluster, or of those that a selector matches, oldest first."""
        _require_one(name, selector)
        start = start_time(since)
        if name is not None:
            if (answer := await self._cluster_client.query(name, "events")) is None:
                raise UnknownCluster(name)
            return by_time([ClusterEvent(cluster=name, **event) for event in answer.value], start)
        found = []
        for result in (await self.for_each(selector or "", self.events)).values():
            if isinstance(result, TrueupError):
                raise result
            found += result
        return by_time(found, start)

    async def follow_events(
        self, name: str | None = None, *, selector: str | None = None, since: Since = None
    ) -> AsyncIterator[ClusterEvent]:
        """Yield what `events` returns, and then each new event. Given a name, it ends when that cluster does."""
        _require_one(name, selector)
        follower = EventFollower(self._cluster_client, start_time(since))
        events = follower.follow_many(lambda: self._selected(selector)) if name is None else follower.follow_one(name)
        async for event in events:
            yield event

    async def _selected(self, selector: str | None) -> builtins.list[str]:
        return [cluster.name for cluster in await self.list(selector)]

    async def history(self, name: str) -> builtins.list[Generation]:
        """Return a cluster's last generations, oldest first."""
        answer = await self._cluster_client.query(name, "history")
        if answer is None:
            raise UnknownCluster(name)
        return [Generation.model_validate(generation) for generation in answer.value]

    async def get(self, name: str, generation: int | None = None) -> Json:
        """Return the manifest that is in place, or that of another generation, as `apply` accepts it."""
        return await self._cluster_client.manifest(name, generation)

    async def wait(self, name: str, phase: Phase | str = Phase.READY, *, watch: StatusCallback | None = None) -> Status:
        """Wait until the cluster is in this phase, and raise if it ends in another."""
        phase, status = parse_phase(phase), await self.status(name)
        async for progress in follow_progress(self._cluster_client, name):
            status = progress.status
            if watch:
                watch(status)
            if status.phase == phase or status.phase.final:
                break
        if status.phase != phase:
            raise TrueupError(
                f"cluster {name} is {status.phase}, and will not become {phase}", reason="PhaseUnreachable"
            )
        return status

    async def list(
        self,
        selector: str | None = None,
        *,
        phase: Phase | str | None = None,
        cloud: str | None = None,
        location: str | None = None,
        failed: bool = False,
    ) -> builtins.list[Listing]:
        """Return the clusters that are being managed and match the filters, sorted by name.

        It needs no worker, unless it has a `selector` and a cluster's listing does not hold all of its labels.
        `failed`, or the phase Failed, adds the clusters whose create has rolled back in the last day.
        """
        return await find_clusters(self._cluster_client, selector, phase, cloud, location, failed=failed)

    async def for_each(
        self, selector: str, method: Callable[..., Awaitable[T]], **keywords: Any
    ) -> dict[str, T | TrueupError]:
        """Call a method such as `pause` for each cluster that matches, and return each result or error by name.

        One failure does not stop the rest. A selector that matches nothing is refused.
        """
        if not (found := await self.list(selector)):
            raise Refused(contracts.none_selected(selector))
        return await fan_out((cluster.name for cluster in found), lambda name: method(name, **keywords))

    async def discover(self, *, cloud: str | None = None, accounts: Iterable[str] = ()) -> Discovery:
        """Have a worker search the clouds for trueup's tags that no running workflow has. It writes nothing."""
        named = [accounts] if isinstance(accounts, str) else [*accounts]
        request = DiscoverInput(cloud=cloud_name(cloud) if cloud else "", accounts=named)
        answer = await self._cluster_client.run_read_only(contracts.DISCOVER_CLUSTERS, "discover", request)
        return Discovery.model_validate(answer)

    async def attribution(self, cluster: Json | str, **stated: Unpack[Stated]) -> Json:
        """Return the fields that a request for this name or manifest would have: those stated, and the defaults."""
        commit = self._settings.get(origin.COMMIT_SETTING, "").strip()
        defaults = {"actor": self._actor, "message": self._message, "commit": commit}
        if isinstance(cluster, ManifestDict) and cluster.path:
            defaults["source"] = origin.source_of(cluster.path)
            if not commit and "commit" not in stated:
                defaults["commit"] = await asyncio.to_thread(self._checkouts.commit_of, cluster.path, cluster.read_at)
        return {**defaults, **stated}

    def _requester(self) -> Json:
        return {"requester": self._actor or UNSTATED, "message": self._message, "uid": self._uid_or_default(None)}

    def _uid_or_default(self, uid: str | None) -> str:
        uid = self._uid if uid is None else uid
        if uid == "":  # It is most likely a variable that was never set.
            raise Refused("the uid is empty. Give the one in the cluster's status, or leave it out")
        return uid or ""

    def _request(self, cluster: Json | str, request_id: str | None = None, **fields: Any) -> Request:
        """Return a request for a name or a manifest. A manifest is validated, unless it is still as it was loaded."""
        fields["uid"] = self._uid_or_default(fields.get("uid"))
        if isinstance(cluster, str):
            fields["name"] = cluster
        else:
            if isinstance(cluster, ManifestDict) and cluster == cluster.validated:
                manifest = cluster.validated
            else:
                manifest = parse(cluster, self._settings).to_json()
            fields |= {"name": manifest["metadata"]["name"], "manifest": manifest}
        return Request.read(fields | {"requestId": request_id or str(uuid4())})

    async def _send(
        self, verb: Verb, request: Request, wait: bool = True, watch: StatusCallback | None = None
    ) -> Status:
        """Send a request to the cluster's workflow, and follow it to its end if `wait` is set."""
        name = request.name or ""
        await self._cluster_client.require_worker()
        if not await RequestSender(self._cluster_client).send(verb, name, request):
            try:
                return await self.status(name)
            except UnknownCluster:
                if not request.declares_deleted:
                    raise
                return Status(name=name, phase=Phase.DELETED)
        async for progress in follow_progress(self._cluster_client, name, request.request_id):
            if watch:
                watch(progress.status)
            if progress.ended or not wait:
                break
        if progress.outcome is None:
            # A workflow that cannot read its start input has no request id, and fails without an outcome.
            outdated = outdated_worker("; ".join(each.message for each in progress.status.conditions))
            raise outdated or TrueupError(contracts.off_record(name), reason="OutcomeUnknown")
        if progress.outcome.state in ("failed", "superseded"):
            raise RequestFailed(progress.outcome, progress.status)
        return progress.status


def _require_one(name: str | None, selector: str | None) -> None:
    if (name is None) == (selector is None):
        raise Refused("give either a cluster's name or a selector")
