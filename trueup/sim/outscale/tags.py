"""Tags. Load balancers have calls of their own, and ReadTags does not see them."""

from trueup.sim.cloud import Json
from trueup.sim.outscale.errors import Code, Refusal
from trueup.sim.outscale.region import PREFIXES, Kind, Region, Resource

_KINDS = {prefix: kind for kind, prefix in PREFIXES.items()}
_RESOURCE_TYPES = {
    Kind.NET: "vpc",
    Kind.SUBNET: "subnet",
    Kind.PUBLIC_IP: "public-ip",
    Kind.NAT_SERVICE: "natgateway",
    Kind.ROUTE_TABLE: "route-table",
    Kind.SECURITY_GROUP: "security-group",
    Kind.VM: "instance",
    Kind.KEYPAIR: "keypair",
    # The document lists no type for internet services, so ReadTags is not trusted to show them.
}


def all_tags(region: Region) -> dict[str, Json]:
    return {
        f"{resource.id}/{tag['Key']}": {"ResourceId": resource.id, "ResourceType": resource_type, **tag}
        for kind, resource_type in _RESOURCE_TYPES.items()
        for resource in region.listed(kind)
        for tag in resource.body["Tags"]
    }


def merged(existing: list[Json], added: list[Json]) -> list[Json]:
    for tag in added:
        if not 1 <= len(tag["Key"]) <= 255:
            raise Refusal(Code.INVALID_TAG_KEY, "A tag key has 1 to 255 characters.")
        if len(tag["Value"]) > 255:
            raise Refusal(Code.INVALID_TAG_VALUE_LENGTH, "A tag value has at most 255 characters.")
    return list({tag["Key"]: tag for tag in [*existing, *added]}.values())


def _targets(region: Region, request: Json) -> list[Resource]:
    if "LoadBalancerNames" in request:
        targets = [region.get(Kind.LOAD_BALANCER, name) for name in request["LoadBalancerNames"]]
    else:
        targets = [region.get(_kind_of(resource_id), resource_id) for resource_id in request["ResourceIds"]]
    if not targets or request.get("Tags") == []:
        raise Refusal(Code.INVALID_PARAMETER_VALUE, "Give at least one resource and one tag.")
    return targets


def _kind_of(resource_id: str) -> Kind:
    if kind := _KINDS.get(resource_id.partition("-")[0]):
        return kind
    raise Refusal(Code.INVALID_ID_PREFIX, f"'{resource_id}' is not the id of a taggable resource.")


def create_tags(region: Region, request: Json) -> Json:
    for resource in _targets(region, request):
        resource.body["Tags"] = merged(resource.body["Tags"], request["Tags"])
    return {}


def delete_tags(region: Region, request: Json) -> Json:
    """A given value must match, even an empty one. A load balancer's tags go by key alone."""
    for resource in _targets(region, request):
        resource.body["Tags"] = [
            tag for tag in resource.body["Tags"] if not any(given.items() <= tag.items() for given in request["Tags"])
        ]
    return {}


def read_load_balancer_tags(region: Region, request: Json) -> Json:
    balancers = _targets(region, request)
    return {"Tags": [{"LoadBalancerName": lb.id, **tag} for lb in balancers for tag in lb.body["Tags"]]}


ACTIONS = {
    "CreateTags": create_tags,
    "DeleteTags": delete_tags,
    "CreateLoadBalancerTags": create_tags,
    "DeleteLoadBalancerTags": delete_tags,
    "ReadLoadBalancerTags": read_load_balancer_tags,
}
