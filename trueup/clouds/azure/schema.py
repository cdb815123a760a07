"""`kind: AzureCluster`, as users write it. What they leave out is filled in by `defaults.py`."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from trueup.clouds.azure import names
from trueup.clouds.azure.ids import ArmId
from trueup.clouds.azure.kind import Kind
from trueup.clouds.azure.kinds.group import GROUP
from trueup.clouds.azure.kinds.load_balancer import LOAD_BALANCER
from trueup.clouds.azure.kinds.nat_gateway import NAT_GATEWAY
from trueup.clouds.azure.kinds.public_ip import PUBLIC_IP
from trueup.clouds.azure.kinds.route_table import ROUTE_TABLE
from trueup.clouds.azure.kinds.security_group import SECURITY_GROUP
from trueup.clouds.azure.kinds.subnet import SUBNET
from trueup.clouds.azure.kinds.vnet import VNET
from trueup.manifest.schema import (
    OR_FALSE,
    Address,
    Cidr,
    Manifest,
    Number,
    Port,
    ResourceOptions,
    Section,
    Spec,
    Text,
    any_case,
)

NextHopType = Literal["VirtualAppliance", "VirtualNetworkGateway", "VnetLocal", "Internet", "None"]
IdleMinutes = Annotated[Number, Field(ge=4, le=120)]


class AzureResource(ResourceOptions):
    KIND: ClassVar[Kind]

    name: names.Name | None = None
    """Created if it does not exist. If it exists and is not this cluster's, it is used and never written."""
    resource_id: names.ResourceId | None = None
    """Bring your own: it must exist, and is never written or deleted."""

    @field_validator("resource_id")
    @classmethod
    def _of_this_kind(cls, text: str, info: ValidationInfo) -> str:
        found = ArmId.parse(text)
        if found.type.lower() != cls.KIND.type.lower():
            raise ValueError(f"is the id of a {found.type}, and a {cls.KIND.type} is needed here")
        if (info.data.get("name") or found.name).lower() != found.name.lower():
            raise ValueError("does not end in the name beside it. Give either name or resourceId")
        return str(ArmId(found.subscription, found.group, cls.KIND.type, found.names))

    @model_validator(mode="after")
    def _given_or_adopted(self) -> Self:
        if self.resource_id and self.adopt:
            raise ValueError("resourceId means that it is never written. To adopt it, give its name instead")
        return self


class Switchable(AzureResource):
    enabled: bool = True
    """`false` in place of the whole object is short for `enabled: false`."""


class ResourceGroup(AzureResource):
    KIND = GROUP
    name: names.GroupName | None = None
    """Default: the cluster's name."""


class VNet(AzureResource):
    KIND = VNET
    name: names.VNetName | None = None
    """Default: `<cluster>-vnet`."""
    resource_group: names.GroupName | None = None
    """Where the VNet is, if not in the cluster's group. It must then exist."""
    cidrs: list[Cidr] = Field(default_factory=list)
    """Default: 10.0.0.0/8."""


class Rule(Section):
    name: names.Name
    priority: Annotated[Number, Field(ge=100, le=4096)]
    direction: Annotated[Literal["Inbound", "Outbound"], any_case("Inbound", "Outbound")] = "Inbound"
    action: Annotated[Literal["Allow", "Deny"], any_case("Allow", "Deny")] = "Allow"
    protocol: Annotated[
        Literal["Tcp", "Udp", "Icmp", "Esp", "Ah", "*"], any_case("Tcp", "Udp", "Icmp", "Esp", "Ah")
    ] = "Tcp"
    sources: names.Endpoints = Field(default=["*"])
    """Addresses and ranges, or one service tag, or `"*"`."""
    source_ports: names.Ports = Field(default=["*"])
    destinations: names.Endpoints = Field(default=["*"])
    destination_ports: names.Ports = Field(default=["*"])
    description: Annotated[Text, Field(max_length=140)] | None = None


class SecurityGroup(Switchable):
    KIND = SECURITY_GROUP
    rules: list[Rule] = Field(default_factory=list, max_length=1000)
    authoritative: bool = False
    """Also remove rules that others add, apart from the cloud controller's."""


class Route(Section):
    name: names.Name
    cidr: Cidr
    next_hop_type: Annotated[
        NextHopType, any_case("VirtualAppliance", "VirtualNetworkGateway", "VnetLocal", "Internet", "None")
    ]
    next_hop: Address | None = None
    """The appliance's address, for `VirtualAppliance` only."""

    @model_validator(mode="after")
    def _appliances_have_addresses(self) -> Self:
        if (self.next_hop_type == "VirtualAppliance") != bool(self.next_hop):
            raise ValueError("give nextHop when nextHopType is VirtualAppliance, and only then")
        return self


class RouteTable(Switchable):
    KIND = ROUTE_TABLE
    routes: list[Route] = Field(default_factory=list, max_length=400)


class PublicIP(AzureResource):
    KIND = PUBLIC_IP
    dns_label: names.DnsLabel | None = None
    """The first part of its DNS name."""
    zones: list[names.Zone] | None = None
    """Default: all of the region's zones. Changing them replaces the IP."""


class NatGateway(Switchable):
    KIND = NAT_GATEWAY
    public_ips: list[PublicIP] = Field(default_factory=list, alias="publicIPs", max_length=16)
    """Default: one, named `pip-<gateway>`."""
    zones: Annotated[list[names.Zone], Field(max_length=1)] | None = None
    idle_timeout_minutes: IdleMinutes | None = None


class Subnet(AzureResource):
    KIND = SUBNET
    role: Annotated[Literal["control-plane", "node", "cluster"], any_case("control-plane", "node", "cluster")]
    """`cluster` is both of the others."""
    cidrs: list[Cidr] = Field(default_factory=list)
    security_group: Annotated[SecurityGroup, OR_FALSE] | None = None
    route_table: Annotated[RouteTable, OR_FALSE] | None = None
    nat_gateway: Annotated[NatGateway, OR_FALSE] | None = None


class LoadBalancer(AzureResource):
    KIND = LOAD_BALANCER
    idle_timeout_minutes: Annotated[Number, Field(ge=4, le=30)] = 4


class ApiServer(Section):
    type: Annotated[Literal["public"], any_case("public")] = "public"
    port: Port = 6443
    allowed_sources: names.Endpoints | None = None
    """Who may reach the API. Default: anywhere. The cluster's own ranges and egress addresses are always added."""
    load_balancer: LoadBalancer = Field(default_factory=LoadBalancer)
    public_ip: PublicIP = Field(default_factory=PublicIP, alias="publicIP")


class AzureSpec(Spec):
    subscription_id: names.SubscriptionId
    """The client fills this in from `AZURE_SUBSCRIPTION_ID`."""
    location: names.Location
    resource_group: ResourceGroup = Field(default_factory=ResourceGroup)
    tags: names.Tags = Field(default_factory=dict)
    """Put on every resource that the cluster owns."""
    api_server: ApiServer = Field(default_factory=ApiServer)
    ssh_sources: names.Endpoints | None = None
    """Who may reach the control plane by SSH. Default: nobody."""
    vnet: VNet = Field(default_factory=VNet)
    subnets: list[Subnet] = Field(default_factory=list, max_length=500)
    """Default: one for the control plane and one for nodes."""


class AzureCluster(Manifest):
    kind: Literal["AzureCluster"]
    spec: AzureSpec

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
        }
