"""Sends requests to Azure Resource Manager (ARM) through the official SDKs' clients.

Calls to Microsoft.Network go through `NetworkManagementClient`, and all others through `ResourceManagementClient`. Both
are used through `send_request` and not through their typed operations, which would choose the api-version themselves.
The body stays plain JSON, so a field that the SDK does not know survives a read, change and write.
"""

import asyncio
import json
import time
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from azure.core.exceptions import AzureError, ClientAuthenticationError
from azure.core.pipeline.policies import AsyncBearerTokenCredentialPolicy, RequestIdPolicy, UserAgentPolicy
from azure.core.pipeline.transport import AioHttpTransport
from azure.core.rest import HttpRequest
from azure.mgmt.network.aio import NetworkManagementClient
from azure.mgmt.resource.resources.aio import ResourceManagementClient

from trueup.clouds import readings
from trueup.clouds.azure.api import fingerprints
from trueup.clouds.azure.api.credentials import Credential
from trueup.clouds.azure.api.environments import environment
from trueup.clouds.azure.api.errors import classify, is_throttling
from trueup.clouds.azure.api.rate_limiter import RateLimiter, is_network_call
from trueup.clouds.fair_share import Deferred
from trueup.clouds.protocol import Settings
from trueup.clouds.session import open_session
from trueup.model.base import Json
from trueup.model.errors import CloudError, Severity
from trueup.telemetry import metrics

_FIRST_POLL_INTERVAL, _MAX_POLL_INTERVAL, _MAX_RETRY_AFTER = 0.02, 10.0, 30.0
_MAX_THROTTLED_SECONDS = 15.0
"""How long an operation's polls may be throttled in a row. The workflow shows a longer wait, and can interrupt it."""
_READ_TIMEOUT, _WRITE_TIMEOUT = 20, 60
"""The seconds to wait for a response. A write gets as long as ARM gives it, because it may still take effect."""
_DEADLINE_PREFIX = "/subscriptions/"
"""The write deadline spares a request for a token, because an error in one would be taken for a rejected credential."""
_POOL = {"limit": 0, "keepalive_timeout": 60}
"""The rate limiter already bounds each subscription. A connection stays open from one listing to the next."""


@dataclass
class Response:
    """ARM's response to one request. The names of its headers are in lower case."""

    status: int
    content: bytes
    headers: dict[str, str]

    @cached_property
    def body(self) -> Any:
        try:
            return json.loads(self.content)
        except ValueError:  # Some responses are empty, and a gateway's error page is not JSON.
            return None

    @property
    def retry_after(self) -> float | None:
        text = self.headers.get("retry-after", "")
        return float(text) if text.isdecimal() else None

    @property
    def operation(self) -> Json | None:
        """The long-running operation to poll, if the work is not yet done.

        `byStatus` marks one that reports its outcome by the HTTP status of a poll, and not in the poll's body.
        """
        if url := self.headers.get("azure-asyncoperation"):
            return {"url": url, "wait": self.retry_after}
        if self.status == 202 and (url := self.headers.get("location")):
            return {"url": url, "wait": self.retry_after, "byStatus": True}
        return None

    def body_if_found(self) -> Json | None:
        """Return the body of a read, or None if Azure says that the resource is absent.

        Any other failure raises. A 403, for example, does not prove that the resource is gone.
        """
        if self.status == 404 and (code := self.error().code).endswith("NotFound") and code != "SubscriptionNotFound":
            return None
        if self.status != 200 or not isinstance(self.body, dict):
            raise self.error().of_a_read()
        return self.body

    def fingerprint(self) -> str:
        """Return what the watcher compares of the answer to a read."""
        if self.status == 200:
            return fingerprints.of_body(self.body)
        return readings.ABSENT if self.status == 404 else readings.FAILED + self.error().code

    def error(self) -> CloudError:
        return classify(self.status, self.body, self.headers.get("x-ms-request-id", ""), self.retry_after)


class ArmClient:
    """A worker's client for ARM, with one connection pool, one cached token and one rate limiter."""

    def __init__(self, settings: Settings) -> None:
        self.environment = environment(settings)
        settings = self.environment.with_endpoints(settings)
        self.endpoint = settings["TRUEUP_AZURE_ENDPOINT"].rstrip("/")
        self.rate_limiter = RateLimiter()
        self._session = open_session(self.endpoint, settings, _DEADLINE_PREFIX, auto_decompress=False, **_POOL)
        transport = AioHttpTransport(
            session=self._session, session_owner=False, connection_timeout=5, read_timeout=_READ_TIMEOUT
        )
        self._credential = Credential(settings, transport)
        # This policy caches the token. Two pipelines can share it only while it comes last, before the same transport.
        authentication: Any = AsyncBearerTokenCredentialPolicy(self._credential, f"{self.endpoint}/.default")

        def client_options(sdk: str) -> dict[str, Any]:
            """Return policies that replace the SDK's own, which would retry and would register providers silently."""
            user_agent = UserAgentPolicy(sdk_moniker=f"{sdk}/{version(f'azure-{sdk}')}", user_agent="trueup")
            return {"transport": transport, "policies": [RequestIdPolicy(), user_agent, authentication]}

        # The clients need no subscription id, because every request states its whole URL.
        self._network = NetworkManagementClient(self._credential, "", self.endpoint, **client_options("mgmt-network"))
        self._other = ResourceManagementClient(self._credential, "", self.endpoint, **client_options("mgmt-resource"))

    async def close(self) -> None:
        await self._credential.close()
        await self._session.close()

    def url(self, path: str, api_version: str) -> str:
        return f"{self.endpoint}{quote(path, safe='/()')}?api-version={api_version}"

    async def send(self, method: str, url: str, body: Json | None = None, headers: Json | None = None) -> Response:
        """Send one request when the rate limiter allows it, and return the response, whatever its status."""
        if not url.lower().replace(":443/", "/", 1).startswith(self.endpoint.lower().removesuffix(":443") + "/"):
            raise CloudError(Severity.TERMINAL, "ForeignUrl", "Azure pointed at another host, which gets no token")
        async with self.rate_limiter.permit(method, url) as permit:
            response = await self._send_through_sdk(HttpRequest(method, url, json=body, headers=headers))
            # The status comes first so that a success is not parsed here. The watcher parses only pages that changed.
            throttled = response.status >= 400 and is_throttling(response.status, response.body)
            permit.bucket.record_response(permit.provider, response.headers, response.error() if throttled else None)
        code = response.error().code if response.status >= 400 else ""
        metrics.count_cloud_call("azure", method, response.status, code, throttled=throttled)
        if method == "GET" and readings.is_recording():
            readings.record(f"GET {url.removeprefix(self.endpoint)}", response.fingerprint())
        return response

    async def _send_through_sdk(self, request: HttpRequest) -> Response:
        client = self._network if is_network_call(request.url) else self._other
        try:
            timeout = _READ_TIMEOUT if request.method == "GET" else _WRITE_TIMEOUT
            response = await client.send_request(request, read_timeout=timeout)
        except ClientAuthenticationError as error:
            raise self._credential.as_cloud_error(error) from None
        except (AzureError, OSError) as error:
            metrics.count_cloud_call("azure", request.method, 0, "Unreachable")
            raise CloudError(Severity.TRANSIENT, "Unreachable", f"no answer from {self.endpoint}: {error}") from None
        headers = {name.lower(): value for name, value in response.headers.items()}
        return Response(response.status_code, response.content, headers)

    async def call(self, method: str, url: str, body: Json | None = None, headers: Json | None = None) -> Response:
        """Send one request, and raise a classified `CloudError` unless it succeeds."""
        response = await self.send(method, url, body, headers)
        if response.status >= 300:
            raise response.error().of_a_read() if method == "GET" else response.error()
        return response

    async def get(self, url: str) -> Json | None:
        """Return the resource's body, or None if it does not exist."""
        return (await self.send("GET", url)).body_if_found()

    async def list_all(self, url: str) -> list[Json]:
        """Return the items of every page of a listing. An empty page does not mean that the listing has ended."""
        items: list[Json] = []
        next_url = url
        with readings.recording(enabled=False):
            while next_url and (page := await self.get(next_url)):
                items += page.get("value") or []
                next_url = page.get("nextLink", "")
        if readings.is_recording():
            members = {str(item.get("id")).lower(): fingerprints.of_body(item) for item in items}
            readings.record(f"LIST {url.removeprefix(self.endpoint)}", fingerprints.of_members(members))
        return items

    async def wait_for_operation(self, operation: Json) -> bool:
        """Poll until the operation ends. Return False if its outcome can no longer be learnt, and raise if it fails.

        The schedule of the polls is kept in `operation`, so that whoever takes the wait over keeps to it.
        """
        retry_after, by_status = operation.get("wait"), operation.get("byStatus")
        interval, throttled_for = operation.get("interval", _FIRST_POLL_INTERVAL), 0.0
        while True:
            pause = min(retry_after or interval, _MAX_RETRY_AFTER)
            operation.update(wait=retry_after, interval=interval)
            # Another worker's clock may have set the time, so it is never trusted for more than one pause.
            await asyncio.sleep(min(operation.setdefault("pollAt", time.time() + pause) - time.time(), pause))
            interval = min(interval * 1.5, _MAX_POLL_INTERVAL)
            try:
                poll = await self.send("GET", operation["url"])
            except Deferred as deferred:
                del operation["pollAt"]
                retry_after = deferred.retry_after
                if (throttled_for := throttled_for + (retry_after or interval)) > _MAX_THROTTLED_SECONDS:
                    raise
                continue
            del operation["pollAt"]
            retry_after = poll.retry_after
            throttled_for = throttled_for + retry_after if poll.status == 429 and retry_after else 0
            if 0 < throttled_for <= _MAX_THROTTLED_SECONDS:
                continue
            if poll.status == 404 or (poll.status == 403 and by_status):
                return False
            if poll.status >= 300:
                raise poll.error() if by_status else poll.error().of_a_read()
            state = str((poll.body or {}).get("status", "")).lower()
            if poll.status != 202 and (by_status or state == "succeeded"):
                return True
            if state in ("failed", "canceled"):
                raise poll.error()
