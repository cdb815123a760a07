"""The settings by which a test gives one subscription its policies, quotas, roles and lag."""

from typing import Annotated, Any, Literal

from pydantic import Field

from trueup.sim.azure.resource import contains
from trueup.sim.faults import ControlBody

Role = Literal["none", "reader", "peer", "join", "contributor"]


class Denial(ControlBody):
    """A policy that denies resources of a type: all of them, those that lack a member, or those with a value."""

    name: str = "simulated-policy"
    type: str
    unless: str | None = None
    where: dict[str, Any] = Field(default_factory=dict)


class Shortage(ControlBody):
    """A lack of capacity for a VM size, for a zone, or for a size in a zone."""

    size: str | None = None
    zone: str | None = None
    when: Literal["request", "operation", "region"] = "operation"


class ApiServer(ControlBody):
    """The `cluster` and the `user` of a kubeconfig, by which a test leads AKS's clients to its own API server."""

    cluster: dict[str, Any]
    user: dict[str, Any]


class Tenant(ControlBody):
    """The settings of one subscription. docs/simulator.md describes each."""

    profile: Literal["instant", "uniform", "recorded"] | None = None
    rate_limits: bool | None = None
    add_tags: dict[str, str] = Field(default_factory=dict)
    deny: list[Denial] = Field(default_factory=list)
    quotas: dict[str, int] = Field(default_factory=dict)
    access: dict[str, Role] = Field(default_factory=dict)
    unregistered: list[str] = Field(default_factory=list)
    features: list[str] = Field(default_factory=list)
    accepted_terms: list[str] = Field(default_factory=list)
    no_capacity: list[Shortage] = Field(default_factory=list)
    images: dict[str, list[str]] = Field(default_factory=dict)
    custom_roles: dict[str, str] = Field(default_factory=dict)
    principal_delay: float | None = Field(default=None, ge=0)
    role_delay: float = Field(default=0, ge=0)
    aks_versions: list[Annotated[str, Field(pattern=r"^1\.[0-9]{1,3}\.[0-9]{1,3}$")]] = Field(default_factory=list)
    aks_node_image: str = "202601.07.0"
    aks_api_server: ApiServer | None = None
    listing_lag: float = Field(default=0, ge=0)
    provider_listing_lag: float = Field(default=0, ge=0)
    frozen_listings: bool = False
    read_misses: int = Field(default=0, ge=0)
    page_size: int = Field(default=100, ge=1)
    empty_pages: int = Field(default=0, ge=0)
    contention: Literal["both", "429", "409"] = "both"

    # These choose between readings of behaviour that only a real subscription can settle.
    honour_if_none_match: bool = False
    honour_if_match_on_delete: bool = False
    honour_if_match_on_children: bool = True
    honour_if_match_on_missing: bool = True
    omitted_children: Literal["keep", "delete"] | None = None
    operation_lifetime: float = Field(default=600, ge=0)
    tags_api_contends: bool = True
    pool_members_block_delete: bool = True
    principal_type_skips_delay: bool = True
    aks_keeps_omitted: bool = True
    aks_returns_etags: bool = False
    aks_upgrades_control_plane_alone: bool = False
    aks_replaces_tags: bool = False
    aks_removes_copied_tags: bool = False

    def role(self, key: str) -> Role:
        """Return the caller's role on a resource, which is that of the narrowest scope that contains it."""
        scopes = [scope for scope in self.access if contains(scope.lower().rstrip("/"), key)]
        return self.access[max(scopes, key=len)] if scopes else "contributor"

    def is_registered(self, namespace: str) -> bool:
        return namespace.lower() not in map(str.lower, self.unregistered)

    def shortages(self, size: str) -> list[Shortage]:
        """Return the shortages that apply to a VM size, in any zone."""
        return [each for each in self.no_capacity if (each.size or size).lower() == size.lower()]

    def quota(self, name: str) -> int | None:
        return next((limit for quota, limit in self.quotas.items() if quota.lower() == name.lower()), None)
