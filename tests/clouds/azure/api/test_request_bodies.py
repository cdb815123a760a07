"""Every body that trueup sends fits the official SDKs' models.

trueup sends plain JSON, so nothing in an SDK checks it at run time. The simulator does, but as leniently as Azure: it
takes any case, and "443" for 443. This check is exact.
"""

import asyncio
import importlib
import json
from collections import namedtuple
from functools import cache
from urllib.parse import urlsplit

import pytest
from azure.core.pipeline.transport import AioHttpTransport

from tests.clouds.azure.shapes import BARE
from tests.rig.pools import EVERY_OPTION, FOR_EVERY_OPTION, pool
from tests.rig.tenant import own_tenant
from tests.sim.azure.sdk_models import PACKAGES, describe
from trueup.clouds.azure.manifest.kinds import AZURE_KINDS, BY_TYPE
from trueup.clouds.azure.resources.ids import ArmId
from trueup.model.fields import split
from trueup.sim.azure.members import SPECIFIED

MODELS = {
    "resourceGroup": "resources.ResourceGroup",
    "vnet": "network.VirtualNetwork",
    "subnet": "network.Subnet",
    "securityGroup": "network.NetworkSecurityGroup",
    "routeTable": "network.RouteTable",
    "publicIP": "network.PublicIPAddress",
    "natGateway": "network.NatGateway",
    "loadBalancer": "network.LoadBalancer",
    "peering": "network.VirtualNetworkPeering",
    "privateEndpoint": "network.PrivateEndpoint",
    "bastion": "network.BastionHost",
    "networkInterface": "network.NetworkInterface",
    "privateDnsZone": "privatedns.PrivateZone",
    "privateDnsLink": "privatedns.VirtualNetworkLink",
    "privateDnsRecord": "privatedns.RecordSet",
    "virtualMachine": "compute.VirtualMachine",
    "availabilitySet": "compute.AvailabilitySet",
    "disk": "compute.Disk",
    "identity": "msi.Identity",
    "roleAssignment": "authorization.RoleAssignment",
}
PATCH_MODELS = {"disk": "compute.DiskUpdate", "tags": "resources.TagsPatchResource"}
SCALARS = {"str": (str,), "int": (int,), "float": (int, float), "bool": (bool,)}
NEVER_IN_A_BODY = {
    "securityGroup": {"rules.sourceGroups", "rules.destinationGroups"},  # trueup only ever clears them.
    # Azure chooses `osDisk`. `cloudInit` is sent and checked, but its lens cannot read it back.
    "virtualMachine": {"osDisk", "cloudInit"},
}
Write = namedtuple("Write", "method kind body last_read")
SDK_TYPES = dict(SPECIFIED)
"""The models by name. It begins with those whose SDK trueup does not use, which follow Azure's specification."""


@cache
def load(model):
    """Add a model and those that it uses to `SDK_TYPES`, from the SDK's own classes."""
    if model in SPECIFIED:
        return model
    package, name = model.split(".")
    models = importlib.import_module(f"azure.mgmt.{PACKAGES.get(package, package)}.models")
    return describe(getattr(models, name), package, models, SDK_TYPES)


def mismatches(type_, value, where=""):
    """Yield a sentence for each way in which a value does not fit a type of `SDK_TYPES`."""
    definition = SDK_TYPES.get(type_)
    if type_.startswith("[]") and isinstance(value, list):
        for item in value:
            yield from mismatches(type_[2:], item, where)
    elif type_.startswith("{}") and isinstance(value, dict):
        for item in value.values():
            yield from mismatches(type_[2:], item, where)
    elif isinstance(definition, dict) and isinstance(value, dict):
        for member, item in value.items():
            if definition.get(member):
                yield from mismatches(definition[member], item, f"{type_}.{member}")
            else:
                yield f"{type_}.{member} is {'read-only' if member in definition else 'unknown'}"
    elif not (value in definition if isinstance(definition, list) else type(value) in SCALARS.get(type_, ())):
        yield f"{where} is {value!r}, which is not a {type_}"


def mismatches_of(write):
    """An update sends back what Azure returned, including what the SDK does not know. Only the rest is trueup's."""
    model = load((PATCH_MODELS if write.method == "PATCH" else MODELS)[write.kind])
    return set(mismatches(model, write.body)) - set(mismatches(model, write.last_read))


@pytest.fixture
def writes(monkeypatch):
    """The writes that pass through the SDKs' transport, which still sends each of them."""
    writes, last_read, send = [], {}, AioHttpTransport.send

    async def send_and_record(transport, request, **options):
        response, path = await send(transport, request, **options), urlsplit(request.url).path.lower()
        if request.method == "GET":
            last_read[path] = response.json() if response.status_code == 200 else {}
        elif request.method in ("PUT", "PATCH"):
            kind = "tags" if path.endswith("/tags/default") else BY_TYPE[ArmId.parse(path).type.lower()].name
            echoed = last_read.get(path, {}) if request.method == "PUT" else {}
            writes.append(Write(request.method, kind, json.loads(request.content), echoed))
        return response

    monkeypatch.setattr(AioHttpTransport, "send", send_and_record)
    return writes


async def private_cluster_with_every_connection(stack):
    async with own_tenant(stack) as tenant:
        hub = await tenant.their_vnet()
        vault = await tenant.put(f"{tenant.group_id('lan')}/providers/Microsoft.KeyVault/vaults/keys")
        group = await tenant.put(tenant.id("applicationSecurityGroups", "web", "lan"))
        rule = {"name": "web", "priority": 300, "destinationPorts": ["80", "443"], "description": "Web"}
        subnet = {
            "role": "cluster",
            "cidrs": ["10.20.0.0/24"],
            "securityGroup": {"rules": [rule | {"sources": ["192.0.2.0/24", "198.51.100.0/24"]}]},
            "routeTable": {
                "routes": [
                    {"name": "lan", "cidr": "172.16.0.0/12", "nextHopType": "VirtualAppliance", "nextHop": "10.9.0.4"}
                ]
            },
            "natGateway": {"zones": ["1"], "idleTimeoutMinutes": 10},
            "serviceEndpoints": [{"service": "Microsoft.Storage", "locations": ["westeurope"]}],
        }
        delegated = {"name": "web", "role": "other", "cidrs": ["10.20.2.0/24"]}
        endpoint = {"target": vault, "groupIds": ["vault"], "manualApproval": True, "requestMessage": "Please"}
        endpoint |= {"networkInterfaceName": "keys", "applicationSecurityGroups": [group]}
        spec = {
            "apiServer": {"type": "private", "privateIP": "10.20.0.100"},
            "vnet": {"cidrs": ["10.20.0.0/16"]},
            "subnets": [subnet, delegated | {"delegations": ["Microsoft.Web/serverFarms"]}],
            "bastion": {"sku": "Standard", "tunneling": True, "subnet": {"cidrs": ["10.20.1.0/26"]}},
            "peerings": [{"vnet": {"resourceId": hub}}],
            "privateEndpoints": [endpoint | {"privateIPs": [{"address": "10.20.0.9"}]}],
        }
        await tenant.apply(**spec)
        await tenant.apply(**spec, sshSources=["198.51.100.7/32"], tags={"team": "platform"})


async def spot_machine_whose_disk_grows(stack):
    async with own_tenant(stack) as tenant:
        identity = await tenant.their_identity("nodes")
        fields = {"osDisk": {"sizeGB": 80}, "identity": identity, "cloudInit": {"file": "init"}}
        for size, tags in ((64, {"team": "platform"}), (128, {})):
            machines = pool(1, dataDisks=[{"name": "data", "sizeGB": size}], spot={"maxPrice": 0.5}, **fields)
            await tenant.apply(**BARE, tags=tags, machinePools=[machines])


async def machine_in_an_availability_set(stack):
    async with own_tenant(stack) as tenant:
        await tenant.configure(**FOR_EVERY_OPTION)
        await tenant.apply(**BARE, location="westus", machinePools=[pool(1, **EVERY_OPTION)])


async def public_cluster_in_an_edge_zone(stack):
    async with own_tenant(stack) as tenant:
        await tenant.apply(
            location="westus2",
            edgeZone="losangeles",
            apiServer={"publicIP": {"ipTags": {"RoutingPreference": "Internet"}}},
            subnets=[{"role": "cluster", "securityGroup": False, "routeTable": False}],
            outbound={"type": "loadBalancer"},
            machinePools=[pool(1, dataDisks=[{"name": "data", "sizeGB": 8}])],
        )
        await tenant.client.delete(tenant.name)


async def identity_with_its_roles(stack, network_only):
    async with own_tenant(stack) as tenant:
        await tenant.client.apply(network_only(tenant))


def fields_in(write):
    """Return the fields and `collection.member`s of its kind that a write gives a value."""
    found = set()
    for path, value in AZURE_KINDS[write.kind].fields_of(write.body).items():
        name, entry = split(path)
        values = {f"{name}.{m}": v for m, v in value.items()} if entry and name != "tags" else {name: value}
        found |= {name for name, value in values.items() if value not in (None, [])}
    return found


@pytest.mark.long
async def test_the_bodies_of_every_kind_fit_the_sdks_models(stack, writes, secrets_dir, network_only):
    (secrets_dir / "init").write_text("#cloud-config\n")
    await asyncio.gather(
        private_cluster_with_every_connection(stack),
        spot_machine_whose_disk_grows(stack),
        machine_in_an_availability_set(stack),
        public_cluster_in_an_edge_zone(stack),
        identity_with_its_roles(stack, network_only),
    )

    assert set().union(*map(mismatches_of, writes)) == set()
    assert {write.kind for write in writes if write.method == "PUT"} == AZURE_KINDS.keys()
    assert {write.kind for write in writes if write.method == "PATCH"} == PATCH_MODELS.keys()
    assert {write.body["operation"] for write in writes if write.kind == "tags"} == {"Merge", "Delete"}
    # A new field belongs in one of the life cycles above.
    for name, kind in AZURE_KINDS.items():
        fields = {*kind.fields, *(f"{path}.{m}" for path, entries in kind.entries.items() for m in entries.members)}
        written = set().union(*(fields_in(write) for write in writes if write.kind == name))
        assert fields - written == NEVER_IN_A_BODY.get(name, set()), name


def route_table(**route):
    return {"location": "westeurope", "properties": {"routes": [{"name": "lan", "properties": route}]}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (route_table(gateway="10.0.0.4"), "network.RoutePropertiesFormat.gateway is unknown"),
        (route_table(AddressPrefix="10.0.0.0/8"), "network.RoutePropertiesFormat.AddressPrefix is unknown"),
        (route_table(nextHopType="internet"), "is 'internet', which is not a network.RouteNextHopType"),
        (route_table(addressPrefix=["10.0.0.0/8"]), "is ['10.0.0.0/8'], which is not a str"),
        (route_table(provisioningState="Succeeded"), "provisioningState is read-only"),
        ({"properties": {"disableBgpRoutePropagation": "true"}}, "is 'true', which is not a bool"),
        ({"tags": {"size": 3}}, "is 3, which is not a str"),
    ],
)
def test_a_body_that_does_not_fit_is_caught_even_in_an_update(body, complaint):
    unknown_to_the_sdk = {"fromTheFuture": True}

    [mismatch] = mismatches_of(Write("PUT", "routeTable", body | unknown_to_the_sdk, last_read=unknown_to_the_sdk))

    assert complaint in mismatch
