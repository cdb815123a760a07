"""Connects to a Kubernetes API, by a kubeconfig or as the administrator of a cluster that trueup founded."""

import ssl
from base64 import b64encode
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from tempfile import NamedTemporaryFile

from httpx2 import AsyncHTTPTransport, HTTPError, InvalidURL
from lightkube import ApiError, AsyncClient, KubeConfig
from lightkube.config.models import Cluster, User

from trueup.clouds.fair_share import claim_slot
from trueup.clouds.kubernetes import kubeconfig
from trueup.clouds.kubernetes.authorities import open_authorities
from trueup.clouds.protocol import Settings
from trueup.clouds.secrets import UnusableSecret
from trueup.kubernetes.authorities import CLUSTER_CA, Authorities, ClientCertificate
from trueup.model.errors import CloudError, Severity
from trueup.model.kubernetes import PROXY_SETTING, KubernetesAccess
from trueup.model.secret import Secret

FIELD_MANAGER = "trueup"
CERTIFICATE_LIFETIME = timedelta(hours=1)


@dataclass(frozen=True)
class HostedAccess:
    """The way into a cluster that its cloud runs."""

    endpoint: str
    config: KubeConfig = field(repr=False)


@asynccontextmanager
async def connected(settings: Settings, source: Secret | KubernetesAccess | HostedAccess) -> AsyncIterator[AsyncClient]:
    """Yield a client without making a call. An error is reported only by its kind, as its text may hold a secret."""
    is_users = isinstance(source, Secret)
    where = f"that {source} names" if isinstance(source, Secret) else f"at {source.endpoint}"
    claim_slot(f"the Kubernetes API {where}")
    if isinstance(source, HostedAccess):
        proxy = settings.get(PROXY_SETTING) or None
        client = AsyncClient(source.config, field_manager=FIELD_MANAGER, trust_env=False, proxy=proxy)
    else:
        client = _users_client(settings, source) if isinstance(source, Secret) else _own_client(settings, source)
    try:
        async with client:
            yield client
    except ApiError as error:
        is_denied = is_users and error.response.status_code in (401, 403)
        remedy = " Check the rights of the kubeconfig's user" if is_denied else ""
        message = f"Kubernetes answered {error.response.status_code} to {error.request.method} {error.request.url.path}"
        raise CloudError(Severity.BLOCKED, "KubernetesRefused", f"{message}.{remedy}") from None
    except (HTTPError, OSError, ValueError) as error:
        why = "its certificate is not trusted" if "CERTIFICATE_VERIFY" in str(error) else type(error).__name__
        message = f"no answer from the Kubernetes API {where} ({why})"
        raise CloudError(Severity.BLOCKED, "KubernetesUnreachable", message) from None


async def ignore_not_found(call: Awaitable[object]) -> None:
    try:
        await call
    except ApiError as error:
        if error.response.status_code != 404:
            raise


def administrator(authorities: Authorities) -> ClientCertificate:
    """Return trueup's own credential. Its group needs no role binding, so no edit in the cluster can lock it out."""
    return authorities.issue_client(CLUSTER_CA, "trueup", "system:masters", CERTIFICATE_LIFETIME)


def tls_context(authorities: Authorities, authority: str, credential: ClientCertificate) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=authorities.files[f"{authority}.crt"])
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # A user's authority may be an intermediate one.
    with NamedTemporaryFile("w") as file:  # Python reads a key only from a file.
        file.write(credential.certificate + credential.key)
        file.flush()
        context.load_cert_chain(file.name)
    return context


def _users_client(settings: Settings, secret: Secret) -> AsyncClient:
    try:
        return AsyncClient(kubeconfig.read(settings, secret), trust_env=False)
    except (ValueError, OSError, InvalidURL):
        raise UnusableSecret(secret, "has a server, certificate or key that is malformed") from None


def _own_client(settings: Settings, access: KubernetesAccess) -> AsyncClient:
    if not access.endpoint:
        raise CloudError(Severity.BLOCKED, "KubernetesUnreachable", "the Kubernetes API has no address yet")
    authorities = open_authorities(settings, access.authorities)
    # The transport is given, since lightkube's own does not trust an intermediate authority before Python 3.13.
    tls = tls_context(authorities, CLUSTER_CA, administrator(authorities))
    transport = AsyncHTTPTransport(verify=tls, proxy=settings.get(PROXY_SETTING) or None, trust_env=False)
    config = KubeConfig.from_one(
        cluster=Cluster(server=access.endpoint, certificate_auth_data=_base64(authorities.files[f"{CLUSTER_CA}.crt"])),
        user=User(),
    )
    return AsyncClient(config, field_manager=FIELD_MANAGER, trust_env=False, transport=transport)


def _base64(text: str) -> str:
    return b64encode(text.encode()).decode()
