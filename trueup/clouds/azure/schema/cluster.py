from typing import Annotated, Literal

from pydantic import Field

from trueup.clouds.azure import names
from trueup.clouds.azure.ids import ArmId
from trueup.clouds.azure.kinds.group import GROUP
from trueup.clouds.azure.machines.schema import MachinePool
from trueup.clouds.azure.schema.addresses import ApiServer, Outbound
from trueup.clouds.azure.schema.connections import Bastion, Peering, PrivateDns, PrivateEndpoint
from trueup.clouds.azure.schema.network import Subnet, VNet
from trueup.clouds.azure.schema.resource import AzureResource
from trueup.manifest.pools import SecretSource
from trueup.manifest.schema import OR_FALSE, Manifest, Spec, any_case

Environment = Annotated[
    Literal["AzurePublicCloud", "AzureUSGovernmentCloud", "AzureChinaCloud"],
    any_case("AzurePublicCloud", "AzureUSGovernmentCloud", "AzureChinaCloud"),
]


class ResourceGroup(AzureResource):
    KIND = GROUP
    name: names.GroupName | None = None
    """Default: the cluster's name."""


class AzureSpec(Spec):
    subscription_id: names.SubscriptionId
    """The client fills this in from `AZURE_SUBSCRIPTION_ID`."""
    location: names.Location
    """The region, such as `westeurope`."""
    environment: Environment | None = None
    """The cloud that this is meant for. A worker that is set up for another refuses it. Default: the worker's."""
    edge_zone: names.Location | None = None
    """An edge zone of the region, such as `losangeles`, to hold the VNet, public IPs and load balancers."""
    resource_group: ResourceGroup = Field(default_factory=ResourceGroup)
    """The group that holds the cluster's resources."""
    tags: names.Tags = Field(default_factory=dict)
    """Put on every resource that the cluster owns."""
    api_server: Annotated[ApiServer, OR_FALSE] = Field(default_factory=ApiServer)
    """How the Kubernetes API is reached."""
    ssh_sources: names.Endpoints | None = None
    """Who may reach the control plane by SSH. Default: nobody."""
    vnet: VNet = Field(default_factory=VNet)
    """The virtual network."""
    subnets: list[Subnet] = Field(default_factory=list, max_length=500)
    """Default: one for the control plane and one for nodes."""
    outbound: Outbound = Field(default_factory=Outbound)
    """How machines reach the Internet."""
    peerings: list[Peering] = Field(default_factory=list, max_length=100)
    """Other VNets to connect to."""
    private_dns: Annotated[PrivateDns, OR_FALSE] | None = None
    """The zone that names the API's private address. Default: on for a private API."""
    private_endpoints: list[PrivateEndpoint] = Field(default_factory=list, max_length=100)
    """Private addresses in the VNet for services such as a registry or a vault."""
    bastion: Annotated[Bastion, OR_FALSE] | None = None
    """An Azure Bastion host. `true` or `{}` turns it on."""
    machine_pools: list[MachinePool] = Field(default_factory=list, max_length=30)
    """Virtual machines, in pools that are kept at their size and replaced when they go stale."""
    kubeconfig: SecretSource | None = None
    """Lets trueup wait for Nodes, and drain them. Without it a machine is deleted with its pods still running."""


class AzureCluster(Manifest):
    kind: Literal["AzureCluster"]
    """A cluster's infrastructure on Azure."""
    spec: AzureSpec
    """What should exist."""

    @property
    def group_id(self) -> ArmId:
        group = self.spec.resource_group
        if group.resource_id:
            return ArmId.parse(group.resource_id)
        return ArmId(self.spec.subscription_id, group.name or self.metadata.name)

    def scope(self) -> dict[str, str]:
        return {
            "subscriptionId": self.spec.subscription_id,
            "location": self.spec.location,
            "resourceGroup": self.group_id.group.lower(),
        } | ({"environment": self.spec.environment} if self.spec.environment else {})
