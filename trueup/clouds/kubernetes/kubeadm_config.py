"""Prepares a cluster for a joining control-plane machine, as `kubeadm upgrade apply` would for an upgrade in place."""

import json
from collections.abc import Sequence
from urllib.parse import urlsplit

from lightkube.models.meta_v1 import ObjectMeta
from lightkube.models.rbac_v1 import RoleRef, Subject
from lightkube.resources.core_v1 import ConfigMap
from lightkube.resources.rbac_authorization_v1 import ClusterRoleBinding
from lightkube.types import PatchType

from trueup.clouds.kubernetes.driver import SYSTEM_NAMESPACE, KubernetesDriver
from trueup.clouds.protocol import WriteResult
from trueup.clouds.write_deadline import require_before_deadline
from trueup.model.fields import Fields
from trueup.model.resource import ClusterIdentity, Handle, Observed, OwnerTags, Record

_ENTRY, _ENDPOINT = "ClusterConfiguration", "controlPlaneEndpoint"
_BINDING_NAME, _RBAC = "kubeadm:apiserver-kubelet-client", "rbac.authorization.k8s.io"
_BINDING = ClusterRoleBinding(
    metadata=ObjectMeta(name=_BINDING_NAME),
    roleRef=RoleRef(apiGroup=_RBAC, kind="ClusterRole", name="system:kubelet-api-admin"),
    subjects=[Subject(apiGroup=_RBAC, kind="User", name="kube-apiserver-kubelet-client")],
)
"""Since 1.33.12, 1.34.8 and 1.35.5 an API server reaches kubelets only by this, and a join does not create it."""


class KubeadmConfigDriver(KubernetesDriver):
    """The driver of the ConfigMap `kubeadm-config`, from which that machine takes its version and its flags.

    `configuration` is that as JSON, without the API's endpoint. `reachesKubelets` says whether the binding exists.
    """

    async def observe(self, owner: ClusterIdentity, handles: Sequence[Handle]) -> dict[str, Observed]:
        (handle,) = handles
        async with self.connect(owner) as client:
            text = ((await client.get(ConfigMap, handle.name, namespace=SYSTEM_NAMESPACE)).data or {}).get(_ENTRY, "")
            bindings = [each async for each in client.list(ClusterRoleBinding, fields={"metadata.name": _BINDING_NAME})]
        try:
            document = dict(json.loads(text))
        except (ValueError, TypeError):
            document = {}  # This is the YAML that `kubeadm init` or a person wrote, and it is replaced as a whole.
        has_endpoint = document.pop(_ENDPOINT, None) == _host_and_port(owner)
        configuration = json.dumps(document, sort_keys=True) if has_endpoint else ""
        fields = {"configuration": configuration, "reachesKubelets": bool(bindings)}
        # The cluster's own founding machine made it, and only that cluster accepts the certificate that read it.
        return {handle.key: Observed(handle.id, fields, OwnerTags(owner.name, owner.uid))}

    async def write(
        self, owner: ClusterIdentity, record: Record, live: Observed | None, fields: Fields, retry: bool
    ) -> WriteResult:
        async with self.connect(owner) as client:
            require_before_deadline()
            if "reachesKubelets" in fields:
                await client.create(_BINDING)
                return WriteResult()
            document = json.loads(fields["configuration"]) | {_ENDPOINT: _host_and_port(owner)}
            patch = {"data": {_ENTRY: json.dumps(document, indent=2)}}
            await client.patch(ConfigMap, record.name, patch, namespace=SYSTEM_NAMESPACE, patch_type=PatchType.MERGE)
        return WriteResult()


def _host_and_port(owner: ClusterIdentity) -> str:
    assert owner.kubernetes
    return urlsplit(owner.kubernetes.endpoint).netloc
