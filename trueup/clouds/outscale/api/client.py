"""The HTTP client for Outscale's API. The official SDK signs each call, and aiohttp sends it.

The SDK's own client is not used because it blocks, has no time-out, and lets a file in the home directory override its
keys and endpoint.
"""

import json
from collections import defaultdict
from contextlib import suppress
from functools import cache
from urllib.parse import urlsplit

from aiohttp import ClientConnectorError, ClientError, ClientTimeout
from osc_sdk_python.authentication import DEFAULT_USER_AGENT, Authentication
from osc_sdk_python.credentials import Profile

from trueup.clouds import readings
from trueup.clouds.outscale.api.errors import THROTTLED, classify
from trueup.clouds.outscale.api.lockout_guard import LockoutGuard
from trueup.clouds.outscale.api.write_slots import WriteSlots
from trueup.clouds.protocol import Settings
from trueup.clouds.session import open_session
from trueup.clouds.worker_identity import WORKER_IDENTITY
from trueup.model.base import Json, digest_of
from trueup.model.errors import CloudError, Severity
from trueup.telemetry import metrics

_KEYS = ("OSC_ACCESS_KEY", "OSC_SECRET_KEY")


class ApiClient:
    """Sends a worker's calls to Outscale, in any region, within that region's limits."""

    def __init__(self, settings: Settings) -> None:
        self._endpoint = settings.get("OSC_ENDPOINT_API", "").strip().rstrip("/")
        self._access_key, self._secret_key = (settings.get(name, "").strip() for name in _KEYS)
        self._guards: dict[str, LockoutGuard] = defaultdict(LockoutGuard)
        self.slots = cache(WriteSlots)
        """Returns the queues of a region."""
        self._session = open_session(self._endpoint, settings)

    async def aclose(self) -> None:
        await self._session.close()

    def endpoint(self, region: str) -> str:
        return self._endpoint or f"https://api.{region}.outscale.com/api/v1"

    async def call(self, region: str, action: str, parameters: Json) -> Json:
        """Send a call once and return its reply. Only the engine decides whether to send it again."""
        if not (self._access_key and self._secret_key):
            message = f"no Outscale credentials on worker {WORKER_IDENTITY}. Give the worker {' and '.join(_KEYS)}"
            raise CloudError(Severity.BLOCKED, "NoCredentials", message, had_no_effect=True)
        if not self.endpoint(region).startswith("https://"):
            message = "the worker's OSC_ENDPOINT_API must be a URL such as https://api.eu-west-2.outscale.com/api/v1"
            raise CloudError(Severity.BLOCKED, "BadEndpoint", message, had_no_effect=True)
        is_read = action.startswith("Read")
        async with self.slots(region).admit(is_read=is_read), self._guards[region].admit():
            status, body = await self._send(region, action, json.dumps(parameters))
            if status != 200:
                error = classify(action, status, body)
                metrics.count_cloud_call("outscale", action, status, error.code, throttled=error.code in THROTTLED)
                raise error.of_a_read() if is_read else error
            metrics.count_cloud_call("outscale", action, status)
            if not isinstance(body, dict):
                raise CloudError(Severity.TRANSIENT, "Unreadable", f"{action} was answered, but not with JSON")
            return body

    async def _send(self, region: str, action: str, payload: str) -> tuple[int, object]:
        """Return the reply's status and its body, which is None if it is not JSON."""
        url = urlsplit(f"{self.endpoint(region)}/{action}")
        profile = Profile(access_key=self._access_key, secret_key=self._secret_key, region=region)
        signer = Authentication(profile, url.hostname, user_agent=f"trueup {DEFAULT_USER_AGENT}")
        headers = signer.forge_headers_signed(url.path, payload)
        # A write gets longer to answer, because one that times out may still take effect.
        timeout = ClientTimeout(total=20 if action.startswith("Read") else 60, sock_connect=5)
        try:
            async with self._session.post(
                url.geturl(), data=payload, headers=headers, allow_redirects=False, timeout=timeout
            ) as reply:
                content = await reply.read()
        except (ClientError, OSError) as error:
            message = f"no answer to {action} from {self.endpoint(region)}: {str(error) or 'it timed out'}"
            metrics.count_cloud_call("outscale", action, 0, "Unreachable")
            unsent = isinstance(error, ClientConnectorError)
            raise CloudError(Severity.TRANSIENT, "Unreachable", message, had_no_effect=unsent) from None
        with suppress(ValueError):  # A gateway's error page is not JSON.
            return reply.status, json.loads(content)
        return reply.status, None

    async def read(self, region: str, api_name: str, filters: Json) -> list[Json]:
        """Return the resources that the filters select, from every page. Load balancers are not paged.

        A filter with no values selects nothing, although Outscale itself would take it to select everything.
        """
        if not all(filters.values()):
            return []
        found: list[Json] = []
        parameters: Json = {"Filters": filters} | ({} if api_name == "LoadBalancer" else {"ResultsPerPage": 1000})
        while True:
            page = await self.call(region, f"Read{api_name}s", parameters)
            found += page.get(f"{api_name}s") or []
            if not page.get("NextPageToken"):
                break
            parameters["NextPageToken"] = page["NextPageToken"]
        if readings.is_recording():
            members = sorted(map(digest_of, found))
            readings.record(json.dumps([region, api_name, filters], sort_keys=True), digest_of({"members": members}))
        return found
