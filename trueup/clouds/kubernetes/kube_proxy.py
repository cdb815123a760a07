"""Keeps kube-proxy at the cluster's version. kubeadm installs it once, and replacing machines does not upgrade it."""

import re
from collections.abc import Sequence

from trueup.clouds.kubernetes.driver import SYSTEM_NAMESPACE, KubernetesDriver
from trueup.clouds.kubernetes.object_api import ObjectApi
from trueup.clouds.protocol import WriteResult
from trueup.kubernetes.objects import ObjectName
from trueup.model.base import Json
from trueup.model.fields import Fields
from trueup.model.resource import ClusterIdentity, Handle, Observed, OwnerTags, Record

_NAME = "kube-proxy"
_IMAGE = re.compile(r"([^@]+):v([0-9]+\.[0-9]+\.[0-9]+)")


class KubeProxyDriver(KubernetesDriver):
    """Sets the tag of kube-proxy's image. It leaves alone one that a user has deleted, or given another kind of tag."""

    async def observe(self, owner: ClusterIdentity, handles: Sequence[Handle]) -> dict[str, Observed]:
        async with self.connect(owner) as client:
            api = await ObjectApi(client).discover()
            daemon_set = await api.get(ObjectName("apps", "DaemonSet", SYSTEM_NAMESPACE, _NAME)) or {}
            # With nothing to upgrade, the control plane's version stands in, so that there is no difference.
            image = _image(daemon_set)
            version = image[2] if image else re.split(r"[-+]", await api.server_version())[0].removeprefix("v")
        tags = OwnerTags(owner.name, owner.uid)
        return {each.key: Observed(each.id, {"version": version}, tags, body=daemon_set) for each in handles}

    async def write(
        self, owner: ClusterIdentity, record: Record, live: Observed | None, fields: Fields, retry: bool
    ) -> WriteResult:
        if live and (image := _image(live.body)):
            containers = [{"name": _NAME, "image": f"{image[1]}:v{fields['version']}"}]
            patch = {"spec": {"template": {"spec": {"containers": containers}}}}
            async with self.connect(owner) as client:
                await (await ObjectApi(client).discover()).patch(live.body, patch, "strategic-merge-patch+json")
        return WriteResult()


def _image(daemon_set: Json) -> re.Match[str] | None:
    containers = daemon_set["spec"]["template"]["spec"]["containers"] if daemon_set else []
    return next((_IMAGE.fullmatch(each["image"]) for each in containers if each["name"] == _NAME), None)
