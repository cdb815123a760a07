"""Talks to the members of a cluster's etcd, each through its own pod and by etcd's JSON gateway."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from urllib.parse import urlsplit

import httpx2
from lightkube.resources.core_v1 import Pod

from trueup.clouds.kubernetes.authorities import open_authorities
from trueup.clouds.kubernetes.connection import CERTIFICATE_LIFETIME, administrator, connected, tls_context
from trueup.clouds.kubernetes.driver import SYSTEM_NAMESPACE
from trueup.clouds.kubernetes.port_forward import PortForward, forwarded
from trueup.clouds.protocol import Settings
from trueup.kubernetes.authorities import CLUSTER_CA, ETCD_CA
from trueup.model.base import Json
from trueup.model.errors import CloudError, Severity
from trueup.model.etcd import PLACEHOLDER_ADDRESS, EtcdMember
from trueup.model.kubernetes import PROXY_SETTING, KubernetesAccess

_CLIENT_PORT = 2379
_SECONDS_TO_ANSWER = 4
"""A member that takes longer counts as down. This leaves a removal the time to be sent while its read is fresh."""


@asynccontextmanager
async def etcd_of(settings: Settings, access: KubernetesAccess) -> AsyncIterator["Etcd"]:
    """Yield a client for the pods that exist now. Each is connected to only when it is first called."""
    async with connected(settings, access) as client:
        listing = client.list(Pod, namespace=SYSTEM_NAMESPACE, labels={"component": "etcd", "tier": "control-plane"})
        pods = [pod.to_dict() async for pod in listing]
    authorities = open_authorities(settings, access.authorities)
    to_api = tls_context(authorities, CLUSTER_CA, administrator(authorities))
    to_etcd = tls_context(authorities, ETCD_CA, authorities.issue_client(ETCD_CA, "trueup", "", CERTIFICATE_LIFETIME))
    async with AsyncExitStack() as stack:
        gateways = {}
        for pod in pods:
            url = f"{access.endpoint}/api/v1/namespaces/{SYSTEM_NAMESPACE}/pods/{pod['metadata']['name']}"
            forward = await stack.enter_async_context(forwarded(url, _CLIENT_PORT, to_api, settings.get(PROXY_SETTING)))
            transport = httpx2.AsyncHTTPTransport(uds=forward.socket, verify=to_etcd)
            gateway = httpx2.AsyncClient(base_url="https://localhost/v3", transport=transport, trust_env=False)
            gateways[pod["spec"].get("nodeName", "")] = (await stack.enter_async_context(gateway), forward)
        yield Etcd(gateways)


class Etcd:
    """A client of one cluster's etcd. kubeadm names each member after its Node."""

    def __init__(self, gateways: dict[str, tuple[httpx2.AsyncClient, PortForward]]) -> None:
        self._gateways = gateways

    async def members(self, skip: Collection[str] = ()) -> list[EtcdMember]:
        """Return the members as a healthy one lists them. Those on the Nodes in `skip` count as down, unasked."""
        nodes = [node for node in self._gateways if node not in skip]
        answers = await asyncio.gather(*map(self._status, nodes))
        # A member that is cut off from the others knows no leader, and one that is out of space reports an error.
        healthy = {node: s for node, s in zip(nodes, answers, strict=True) if s.get("leader") and not s.get("errors")}
        if not healthy:
            causes = [
                f"{node}: {s.get('errors', ['it knows no leader'])[0]}" for node, s in zip(nodes, answers, strict=True)
            ]
            message = f"no member of etcd answers that it is healthy ({'; '.join(causes[:3]) or 'it has no pods'})"
            raise CloudError(Severity.BLOCKED, "EtcdUnreachable", message)
        # The leader's list is the most current, and a learner refuses to give one.
        node = max(healthy, key=lambda node: (_is_leader(healthy[node]), not healthy[node].get("isLearner")))
        healthy_ids = {status["header"]["member_id"] for status in healthy.values()}
        return [
            EtcdMember(
                id=int(member["ID"]),
                name=member.get("name", ""),
                address=urlsplit(member["peerURLs"][0]).hostname or "",
                is_learner=member.get("isLearner", False),
                is_healthy=member["ID"] in healthy_ids,
                is_leader=member["ID"] == healthy[node]["leader"],
            )
            for member in (await self._call(node, "cluster/member/list"))["members"]
        ]

    async def hand_over(self, leader: EtcdMember, successor: EtcdMember) -> None:
        """Move the leadership if that is possible. Otherwise the others elect a leader once this one has gone."""
        with suppress(CloudError):
            await self._call(leader.name, "maintenance/transfer-leadership", targetID=str(successor.id))

    async def add_placeholder(self, through: EtcdMember) -> None:
        # Nothing can listen on port 0, so the leader's calls to this learner reach nobody.
        urls = [f"https://{PLACEHOLDER_ADDRESS}:0"]
        await self._call(through.name, "cluster/member/add", peerURLs=urls, isLearner=True)

    async def remove(self, member: EtcdMember, through: EtcdMember) -> None:
        await self._call(through.name, "cluster/member/remove", ID=str(member.id))

    async def _status(self, node: str) -> Json:
        try:
            return await self._call(node, "maintenance/status")
        except CloudError as error:
            return {"errors": [str(error).removeprefix(f"no answer from etcd on {node}: ")]}

    async def _call(self, node: str, method: str, **request: object) -> Json:
        if node not in self._gateways:
            raise CloudError(Severity.BLOCKED, "EtcdUnreachable", f"etcd has no pod on {node}")
        gateway, forward = self._gateways[node]
        try:
            async with asyncio.timeout(_SECONDS_TO_ANSWER):
                response = await gateway.post(method, json=request)
            answer: Json = response.json()
        except (httpx2.HTTPError, OSError, ValueError) as error:
            message = f"no answer from etcd on {node}: {forward.failure or type(error).__name__}"
            raise CloudError(Severity.BLOCKED, "EtcdUnreachable", message) from None
        if response.is_error:
            raise CloudError(Severity.BLOCKED, "EtcdRefused", f"etcd on {node} answered: {answer.get('message')}")
        return answer


def _is_leader(status: Json) -> bool:
    return bool(status["leader"] == status["header"]["member_id"])
