"""Finds the clusters whose owner tags are in the cloud, and that no workflow manages. It writes nothing."""

import asyncio
import json
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError
from temporalio import activity

from trueup.activities.failures import as_application_errors
from trueup.activities.heartbeat import heartbeating
from trueup.clouds.connections import Connections
from trueup.clouds.protocol import Provider
from trueup.clouds.registry import cloud_name, providers
from trueup.manifest.schema import ClusterName
from trueup.model import contracts
from trueup.model.discovery import DiscoverInput, Discovery, UnmanagedCluster, UnmanagedState
from trueup.model.errors import CloudError, Refused, Severity, Unanswered
from trueup.model.resource import RETAINED_UID
from trueup.temporal.cluster_client import ClusterClient, describe_workflow
from trueup.temporal.queries import is_closed

# These keep the result well inside Temporal's limit for a payload.
_MOST_CLUSTERS, _MOST_IDS, _MOST_PROBLEMS = 1000, 3, 50
_CONCURRENCY = 8
_READ_ATTEMPTS = 3
_CLUSTER_NAME: TypeAdapter[str] = TypeAdapter(ClusterName)
_REMEDIES = {
    "lost": (
        "Unless another Temporal or namespace manages it, take it over with `trueup apply -f FILE --adopt`, "
        "or delete it with `trueup delete -f FILE --adopt`"
    ),
    "older": (
        "Another cluster of this name is running, and `trueup delete` would delete that one. `trueup plan -f FILE "
        "--adopt` shows which of these it can take over. Delete the rest in the cloud"
    ),
    "released": (
        "These were kept on purpose. A cluster of this name takes back those that its manifest describes. "
        "Delete them in the cloud once nothing needs them"
    ),
}


@dataclass
class DiscoveryActivities:
    """The activity behind `trueup discover`, which runs on a worker because only that has the cloud's credentials."""

    clouds: Connections
    cluster_client: ClusterClient

    @activity.defn(name=contracts.FIND_UNMANAGED)
    async def find_unmanaged(self, value: Any) -> Discovery:
        async with heartbeating():
            with as_application_errors():
                try:
                    asked = DiscoverInput.model_validate(value or {})
                except ValidationError:
                    example = json.dumps({"cloud": providers()[0].name, "accounts": []})
                    raise Refused(f"the input must be such as {example}") from None
                if asked.accounts and not asked.cloud:
                    raise Refused("say which cloud these accounts are in")
                return await _Search(self.clouds, self.cluster_client).run(asked)


@dataclass
class _Search:
    """One search. An account that cannot be read is reported, and does not stop the others."""

    clouds: Connections
    cluster_client: ClusterClient
    result: Discovery = field(default_factory=Discovery)
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_CONCURRENCY))

    async def run(self, asked: DiscoverInput) -> Discovery:
        result, settings = self.result, self.clouds.settings
        if asked.cloud:
            wanted = [each for each in providers() if each.name == cloud_name(asked.cloud)]
        else:
            # A worker must not look for the credentials of a cloud that it is not meant for.
            given = [name for name, value in settings.items() if value]
            wanted = [each for each in providers() if any(name.startswith(each.setting_prefixes) for name in given)]
        if not wanted:
            result.problems.append("the worker has no settings for any cloud. Name the cloud to search")
        for provider in wanted:
            try:
                accounts = await self._accounts(provider, asked.accounts)
            except (CloudError, Refused) as error:
                result.problems.append(f"{provider.name} was not searched: {error}")
            else:
                await asyncio.gather(*(self._search(provider, account) for account in accounts))
        result.clusters.sort(key=lambda each: (each.state, each.name, each.uid, each.account))
        result.problems = [problem[:1000] for problem in sorted(result.problems)[:_MOST_PROBLEMS]]
        if (more := len(result.clusters) - _MOST_CLUSTERS) > 0:
            del result.clusters[_MOST_CLUSTERS:]
            result.problems.append(f"{more} more were found than can be shown. Search one account at a time")
        return result

    async def _accounts(self, provider: Provider, asked: list[str]) -> list[str]:
        named = {account.strip().lower() for account in asked}
        allowed = provider.accounts.allowed(self.clouds.settings) if provider.accounts else None
        if provider.accounts and allowed is not None:
            provider.accounts.require_each(named, allowed)
            return sorted(named or allowed)
        return sorted(named or await self.clouds.open(provider.connect).accounts())

    async def _search(self, provider: Provider, account: str) -> None:
        async with self.slots:
            try:
                groups = await self._ids_by_owner(provider, account)
            except (CloudError, Refused) as error:
                self.result.problems.append(f"{provider.name} account {account[:100]} was not searched: {error}")
                return
            self.result.searched[provider.name] = self.result.searched.get(provider.name, 0) + 1
            for (name, uid), ids in groups.items():
                try:
                    state = await self._state(name, uid)
                except Unanswered as error:
                    self.result.problems.append(f"cannot tell whether uid {uid} is cluster {name}: {error}")
                    continue
                if state:
                    self.result.clusters.append(
                        UnmanagedCluster(
                            name=name,
                            uid=uid,
                            state=state,
                            cloud=provider.name,
                            account=account,
                            resources=len(ids),
                            ids=sorted(ids, key=lambda each: (len(each), each))[:_MOST_IDS],
                            remedy=_REMEDIES[state],
                        )
                    )

    async def _ids_by_owner(self, provider: Provider, account: str) -> dict[tuple[str, str], list[str]]:
        cloud, groups = self.clouds.open(provider.connect), dict[tuple[str, str], list[str]]()
        for attempt in range(1, _READ_ATTEMPTS + 1):
            try:
                tagged = await cloud.tagged_resources(account)
                break
            except CloudError as error:
                wait = error.retry_after or 0.2 * attempt
                if error.severity is not Severity.TRANSIENT or attempt == _READ_ATTEMPTS or wait > 30:
                    raise
                await asyncio.sleep(wait)
        for resource_id, owner in tagged.items():
            groups.setdefault((owner.cluster[:100], owner.uid[:100]), []).append(resource_id)
        return groups

    async def _state(self, name: str, uid: str) -> UnmanagedState | None:
        """Return why no workflow manages resources with these tags, or None if one does, on any task queue."""
        if uid == RETAINED_UID:
            return "released"
        try:
            _CLUSTER_NAME.validate_python(name)
        except ValidationError:
            return "lost"  # Someone has edited the tag.
        run = await describe_workflow(self.cluster_client.temporal, contracts.cluster_workflow_id(name))
        if run is None or is_closed(run):
            return "lost"
        # A uid is the id of the cluster's first run, which spares a query. Release 0.1.0 drew it at random.
        if run.raw_info.first_run_id == uid:
            return None
        if (managed := await self.cluster_client.managed(name)) is None:
            return "lost"
        return None if managed.owner.uid == uid else "older"
