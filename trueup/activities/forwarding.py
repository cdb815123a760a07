"""The activities of a forwarding run, which is a run under any ID but the cluster's own."""

import asyncio
from dataclasses import dataclass
from hashlib import sha256

from temporalio import activity

from trueup.activities.failures import as_application_errors
from trueup.activities.heartbeat import heartbeating, seconds_to_follow
from trueup.activities.validation import cluster_name, load_manifest
from trueup.model import contracts
from trueup.model.contracts import ForwardRequestInput, WatchInput, WatchResult
from trueup.model.request import Request
from trueup.temporal.cluster_client import ClusterClient
from trueup.temporal.progress_follower import follow_progress
from trueup.temporal.request_sender import RequestSender

_SECONDS_BETWEEN_RESULTS = 1.0
"""Each result adds to the forwarding run's history, so a busy cluster must not produce one for every change."""


@dataclass
class ForwardingActivities:
    """Passes a request to the cluster's own workflow, and follows it to its outcome."""

    cluster_client: ClusterClient

    @activity.defn(name=contracts.PASS_REQUEST)
    async def pass_request(self, forwarded: ForwardRequestInput) -> WatchInput:
        async with heartbeating():
            with as_application_errors():
                request = Request.read(forwarded.input)
                loaded = load_manifest(request)
                name, verb = cluster_name(request, loaded), forwarded.verb
                if loaded and loaded.manifest.spec.deleted:
                    request.manifest = loaded.manifest.to_json()  # `declares_deleted` needs the normal spelling.
                if verb == "reconcile" and request.manifest is not None:
                    verb = "apply"
                if verb == "apply":
                    request.require_manifest()
                request.require_no_unused_field(verb)
                request.request_id = request.request_id or forwarded.request_id
                sent = await RequestSender(self.cluster_client).send(verb, name, request)
                return WatchInput(name=name, request_id=request.request_id if sent else "")

    @activity.defn(name=contracts.FOLLOW_REQUEST)
    async def follow_request(self, watch: WatchInput) -> WatchResult:
        """Return when the request has ended, when there is a new status to show, or when the time is up."""
        since = asyncio.get_running_loop().time()
        async with heartbeating():
            with as_application_errors():
                async for progress in follow_progress(self.cluster_client, watch.name, watch.request_id):
                    seen = sha256(progress.status.model_dump_json().encode()).hexdigest()[:16]
                    waited = asyncio.get_running_loop().time() - since
                    has_news = seen != watch.seen and (not watch.seen or waited > _SECONDS_BETWEEN_RESULTS)
                    if progress.ended or has_news or waited > seconds_to_follow():
                        break
        return WatchResult(watch=watch.model_copy(update={"seen": seen}), progress=progress)
