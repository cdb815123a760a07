"""The schema of `kind: AksCluster`. A field's docstring is its entry in the manifest reference."""

from typing import Annotated, Literal

from pydantic import Field

from trueup.clouds.azure.aks.api_server import AksApiServer
from trueup.clouds.azure.aks.entra import Entra
from trueup.clouds.azure.aks.identity import ControlPlaneIdentity, RegistryId
from trueup.clouds.azure.aks.managed_cluster import ManagedCluster
from trueup.clouds.azure.aks.network import AksOutbound, PodNetwork, network_spec
from trueup.clouds.azure.aks.node_pool_schema import NodePool, default_pool
from trueup.clouds.azure.aks.overrides import Overrides
from trueup.clouds.azure.aks.ranges import RangeOptions
from trueup.clouds.azure.aks.upgrades import Upgrades
from trueup.clouds.azure.aks.versions import AksVersion
from trueup.clouds.azure.aks.workload_identity import WorkloadIdentity
from trueup.clouds.azure.resources.common_spec import AzureManifest, CommonSpec
from trueup.clouds.azure.resources.ids import ArmId
from trueup.clouds.azure.resources.peering import Peering
from trueup.clouds.azure.resources.private_endpoint import PrivateEndpoint
from trueup.clouds.azure.resources.subnet import Subnet
from trueup.clouds.azure.resources.vnet import NetworkSpec, VNet
from trueup.kubernetes.addon_schema import AddonOptions
from trueup.manifest.blanks import NOT_BLANK
from trueup.manifest.schema import ANY_CASE, Text


class AksKubernetes(AddonOptions, RangeOptions):
    """The Kubernetes that AKS runs."""

    version: Annotated[AksVersion | None, NOT_BLANK] = None
    """The least version, such as `"1.33"` or `1.33.5`. Raise it to upgrade the control plane and then each pool, by at
    most one minor version. Default: AKS's at creation."""


class AksSpec(CommonSpec):
    """The AKS cluster that should exist, and its network."""

    kubernetes: Annotated[AksKubernetes, NOT_BLANK] = Field(default_factory=AksKubernetes)
    """The version, address ranges and add-ons."""
    tier: Annotated[Literal["Free", "Standard", "Premium"], ANY_CASE, NOT_BLANK] = "Free"
    """The pricing tier. `Free` has no uptime guarantee."""
    node_pools: Annotated[list[NodePool], NOT_BLANK] = Field(default_factory=list, max_length=99)
    """The pools of nodes. Default: one named `system`, with two `Standard_D4s_v5`."""
    api_server: Annotated[AksApiServer, NOT_BLANK] = Field(default_factory=AksApiServer)
    """How the Kubernetes API is reached."""
    entra: Annotated[Entra | None, NOT_BLANK] = None
    """Sign-in with Microsoft Entra ID. `{}` turns it on."""
    upgrades: Annotated[Upgrades, NOT_BLANK] = Field(default_factory=Upgrades)
    """What AKS upgrades by itself, and when."""
    network: PodNetwork = Field(default_factory=PodNetwork)
    """How pods are connected."""
    vnet: VNet = Field(default_factory=VNet)
    """The virtual network. Moving to another replaces the cluster."""
    subnets: Annotated[list[Subnet], NOT_BLANK] = Field(default_factory=list, max_length=3000)
    """The VNet's subnets. Default: one for nodes. They get a route table only behind a firewall, and a security group
    only in someone else's VNet."""
    outbound: Annotated[AksOutbound, NOT_BLANK] = Field(default_factory=AksOutbound)
    """How nodes reach the Internet."""
    peerings: list[Peering] = Field(default_factory=list, max_length=500)
    """Other VNets to connect to."""
    private_endpoints: list[PrivateEndpoint] = Field(default_factory=list, max_length=1000)
    """Private addresses in the VNet for services such as a registry or a vault."""
    identity: Annotated[ControlPlaneIdentity, NOT_BLANK] = Field(default_factory=ControlPlaneIdentity)
    """The identity with which AKS manages the network."""
    registries: list[RegistryId] = Field(default_factory=list, max_length=50)
    """The ids of the container registries that nodes may pull from."""
    oidc_issuer: bool = True
    """Whether the cluster publishes the keys of its service accounts. Turning it off again replaces the cluster."""
    workload_identity: bool | None = None
    """Whether AKS runs the webhook that gives pods their Entra tokens. Default: on with `oidcIssuer`."""
    workload_identities: list[WorkloadIdentity] = Field(default_factory=list, max_length=100)
    """Managed identities, each with the service accounts that may act as it."""
    managed_cluster: ManagedCluster = Field(default_factory=ManagedCluster)
    """The names that the cluster has in Azure."""
    overrides: Overrides = Field(default_factory=dict)
    """Any other `properties` of the managed cluster, as AKS's API spells them. Only what is stated here is compared."""
    kept_fields: list[Text] = Field(default_factory=list)
    """The fields that trueup filled in from the cloud, and carries over to the next manifest. You need not set it."""


class AksCluster(AzureManifest):
    """The manifest of a cluster on Azure Kubernetes Service."""

    kind: Literal["AksCluster"]
    """A cluster on Azure Kubernetes Service."""
    spec: AksSpec
    """What should exist."""

    @property
    def managed_cluster_id(self) -> ArmId:
        return self.spec.managed_cluster.arm_id(self.group_id, self.metadata.name)

    def scope(self) -> dict[str, str]:
        return super().scope() | {"managedCluster": self.managed_cluster_id.name.lower()}

    def network(self) -> NetworkSpec | None:
        """Return the VNet and its subnets, unless AKS makes them."""
        spec = self.spec
        return None if spec.network.managed_vnet else network_spec(self, spec.vnet, spec.subnets, spec.outbound)

    def pools(self) -> list[NodePool]:
        return self.spec.node_pools or [default_pool()]


INIT_TEMPLATE = """\
spec:
  location: westeurope
  # subscriptionId: 00000000-0000-0000-0000-000000000000  # default: AZURE_SUBSCRIPTION_ID
  # tags: {team: platform}
  # deletionProtection: true
  # kubernetes: {version: "1.33"}  # default: AKS's
  # tier: Standard  # default: Free, which has no uptime guarantee
  # entra: {adminGroups: [00000000-0000-0000-0000-000000000000]}
  apiServer:
    type: public  # or private
    # allowedSources: [198.51.100.0/24]  # default: anywhere
  nodePools:
    - name: system
      mode: system
      vmSize: Standard_D4s_v5
      replicas: 2
      # zones: [1, 2, 3]
    # - {name: work, vmSize: Standard_D8s_v5, autoscale: {min: 1, max: 20}}
"""
"""The `spec` that `trueup init` prints. Each line that is commented out must be valid once it is uncommented."""
