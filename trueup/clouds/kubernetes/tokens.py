"""Creates and deletes the bootstrap token with which one machine joins. The step's name is that of the machine."""

from base64 import b64encode
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from lightkube import AsyncClient
from lightkube.models.meta_v1 import ObjectMeta
from lightkube.resources.core_v1 import Secret

from trueup.clouds.kubernetes.authorities import open_authorities
from trueup.clouds.kubernetes.connection import ignore_not_found
from trueup.clouds.kubernetes.driver import SYSTEM_NAMESPACE, KubernetesDriver
from trueup.clouds.protocol import WriteResult
from trueup.clouds.write_deadline import require_before_deadline
from trueup.kubernetes.tokens import token_id, token_secret
from trueup.model.fields import Fields
from trueup.model.kubernetes import BOOTSTRAP_TOKEN
from trueup.model.resource import ClusterIdentity, Handle, Observed, OwnerTags, Record

_MACHINE_LABEL, _NONCE, _SECONDS = "trueup/machine", "trueup/nonce", "trueup/seconds"


def _secret_name(machine: str) -> str:
    return f"bootstrap-token-{token_id(machine)}"


async def machines_with_tokens(client: AsyncClient) -> set[str]:
    listing = client.list(Secret, namespace=SYSTEM_NAMESPACE, labels={_MACHINE_LABEL: None})
    return {secret.to_dict()["metadata"]["labels"][_MACHINE_LABEL] async for secret in listing}


class TokenDriver(KubernetesDriver):
    """The driver of bootstrap tokens. A step's fields hold what the token is derived from, and never the token."""

    async def observe(self, owner: ClusterIdentity, handles: Sequence[Handle]) -> dict[str, Observed]:
        found = {}
        async with self.connect(owner) as client:
            for handle in handles:
                name = _secret_name(handle.name)
                async for secret in client.list(Secret, namespace=SYSTEM_NAMESPACE, fields={"metadata.name": name}):
                    metadata = secret.to_dict()["metadata"]
                    notes, labels = metadata.get("annotations", {}), metadata.get("labels", {})
                    tags = OwnerTags(owner.name, owner.uid) if _MACHINE_LABEL in labels else OwnerTags()
                    fields = {"nonce": notes.get(_NONCE), "seconds": notes.get(_SECONDS)}
                    found[handle.key] = Observed(f"{BOOTSTRAP_TOKEN}/{handle.name}", fields, tags)
        return found

    async def write(
        self, owner: ClusterIdentity, record: Record, live: Observed | None, fields: Fields, retry: bool
    ) -> WriteResult:
        assert owner.kubernetes
        wanted, machine = (live.fields if live else {}) | fields, record.name
        authorities = open_authorities(self.settings, owner.kubernetes.authorities)
        data = {
            "token-id": token_id(machine),
            "token-secret": token_secret(authorities, machine, wanted["nonce"]),
            "expiration": f"{datetime.now(UTC) + timedelta(seconds=int(wanted['seconds'])):%Y-%m-%dT%H:%M:%SZ}",
            "usage-bootstrap-authentication": "true",
            "usage-bootstrap-signing": "true",
            "auth-extra-groups": "system:bootstrappers:kubeadm:default-node-token",
            "description": f"trueup made this for {machine}, and deletes it once that machine has joined",
        }
        metadata = ObjectMeta(
            name=_secret_name(machine),
            namespace=SYSTEM_NAMESPACE,
            labels={_MACHINE_LABEL: machine},
            annotations={_NONCE: wanted["nonce"], _SECONDS: wanted["seconds"]},
        )
        encoded = {name: b64encode(value.encode()).decode() for name, value in data.items()}
        async with self.connect(owner) as client:
            require_before_deadline()
            await client.apply(
                Secret(metadata=metadata, type="bootstrap.kubernetes.io/token", data=encoded), force=True
            )
        return WriteResult()

    async def delete(self, owner: ClusterIdentity, record: Record, live: Observed) -> WriteResult:
        async with self.connect(owner) as client:
            require_before_deadline()
            await ignore_not_found(client.delete(Secret, _secret_name(record.name), namespace=SYSTEM_NAMESPACE))
        return WriteResult()
