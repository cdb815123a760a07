"""What a manifest's networks turn into, and which manifests are refused. No cloud is involved."""

import re
from typing import get_args

import pytest
from pydantic import BaseModel

from tests.clouds.azure.shapes import PRIVATE, SPOKE
from tests.rig.stack import ROOT
from trueup.clouds.azure.api.environments import environment
from trueup.clouds.azure.manifest.graph import graph, with_defaults
from trueup.clouds.azure.manifest.schema import AzureCluster
from trueup.clouds.loader import parse
from trueup.manifest.descriptions import description_of
from trueup.manifest.reader import read_documents
from trueup.model.errors import CloudError, InvalidManifest

GUIDE = ROOT / "docs" / "networking.md"
SUBSCRIPTION = "00000000-0000-0000-0000-000000000000"
NETWORK = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/lan/providers/Microsoft.Network"
HUB = {"vnet": {"name": "hub", "resourceGroup": "lan"}}
VAULT = {"target": f"/subscriptions/{SUBSCRIPTION}/resourceGroups/lan/providers/Microsoft.KeyVault/vaults/keys"}
FIREWALL = {"outbound": {"type": "firewall", "nextHop": "10.100.0.4"}}


def parsed(**spec):
    spec = {"subscriptionId": SUBSCRIPTION, "location": "westeurope", **spec}
    manifest = {"apiVersion": "trueup/v1", "kind": "AzureCluster", "metadata": {"name": "c"}, "spec": spec}
    return parse(manifest)


def built(**spec):
    return graph(parsed(**spec), set())


def named(found, kind):
    return {resource.name: resource for resource in found.resources if resource.kind == kind}


def node(**fields):
    return {"subnets": [{"name": "n", "role": "node", **fields}]}


@pytest.mark.parametrize(
    ("api", "outbound", "gateways", "balancers"),
    [
        ("public", "natGateway", {"c-node-natgw"}, {"c-public-lb"}),
        ("public", "loadBalancer", set(), {"c-public-lb", "c"}),
        ("public", "none", set(), {"c-public-lb"}),
        ("private", "natGateway", {"c-node-natgw", "c-controlplane-natgw"}, {"c-internal-lb"}),
        ("private", "loadBalancer", set(), {"c-internal-lb", "c", "c-outbound-lb"}),
        ("private", "none", set(), {"c-internal-lb"}),
    ],
)
def test_the_outbound_type_gives_each_role_one_way_out(api, outbound, gateways, balancers):
    found = built(apiServer={"type": api}, outbound={"type": outbound})

    assert (set(named(found, "natGateway")), set(named(found, "loadBalancer"))) == (gateways, balancers)
    assert len(found.outputs["egressIPs"]) == len(named(found, "publicIP"))


def test_the_default_names_and_addresses_of_a_private_cluster_never_change():
    found = built(**PRIVATE, outbound={"type": "loadBalancer"}, bastion=True, privateEndpoints=[VAULT])

    assert {resource.name for resource in found.resources} - {resource.name for resource in built().resources} == {
        *("c-internal-lb", "c.capz.io", "c-vnet-link", "apiserver", "c-keys"),
        *("pip-c-node-outbound", "c-outbound-lb", "pip-c-controlplane-outbound"),
        *("c-azure-bastion", "c-azure-bastion-pip", "AzureBastionSubnet"),
    }
    assert found.outputs["apiAddress"] == "10.0.0.100"
    pools = {role: [id.rpartition("/")[2] for id in ids] for role, ids in found.outputs["backendPoolIds"].items()}
    assert pools == {
        "control-plane": ["c-internal-lb-backendPool", "c-outbound-lb-outboundBackendPool"],
        "node": ["c-outboundBackendPool"],
    }


def test_extra_ports_are_forwarded_and_opened_to_the_apis_sources_but_not_to_bastion():
    api = {"port": 443, "extraPorts": [{"name": "rke2", "port": 9345}], "allowedSources": ["203.0.113.0/24"]}
    found = built(apiServer=api, bastion=True)

    balancer = named(found, "loadBalancer")["c-public-lb"].fields
    forwarded = [
        (rule["frontendPort"], rule["backendPort"]) for path, rule in balancer.items() if path.startswith("rules")
    ]
    rule = named(found, "securityGroup")["c-controlplane-nsg"].fields["rules[allow_apiserver]"]
    assert (forwarded, rule["destinationPorts"]) == ([(443, 6443), (9345, 9345)], ["6443", "9345"])
    assert "bastion" not in str(rule["sources"])
    assert "10.255.255.192/26" not in rule["sources"]


def test_the_zone_is_linked_to_a_peer_only_where_we_write_its_half_too():
    peerings = [HUB, {"vnet": {"name": "locked", "resourceGroup": "lan"}, "reverse": False}]

    assert set(named(built(**SPOKE, **PRIVATE, peerings=peerings), "privateDnsLink")) == {"spoke-link", "hub-link"}


def test_a_stated_default_route_takes_the_firewalls_place_and_an_external_table_gets_a_warning():
    direct = {"name": "direct", "routes": [{"name": "out", "cidr": "0.0.0.0/0", "nextHopType": "Internet"}]}
    theirs = {"name": "cp", "role": "control-plane", "routeTable": {"resourceId": f"{NETWORK}/routeTables/theirs"}}

    found = built(**PRIVATE, **FIREWALL, subnets=[*node(routeTable=direct)["subnets"], theirs])

    assert {name: list(table.fields) for name, table in named(found, "routeTable").items()} == {
        "direct": ["routes[out]"],
        "theirs": [],
    }
    assert found.warnings == ["subnet cp has no route table of ours, so its owner must route it to the firewall"]


@pytest.mark.parametrize("api", ["public", "private"])
def test_a_manifest_with_its_defaults_stated_has_the_same_resources_under_any_cluster_name(api):
    features = {"peerings": [HUB], "privateEndpoints": [VAULT], "bastion": True, "outbound": {"type": "loadBalancer"}}
    cluster = parsed(apiServer={"type": api}, vnet={"cidrs": ["10.0.0.0/8"]}, **features)

    explicit = with_defaults(cluster).to_json_with_defaults() | {"metadata": {"name": "renamed"}}

    assert graph(parse(explicit), set()).resources == graph(cluster, set()).resources


def test_no_default_is_stated_for_a_subnet_that_may_turn_out_to_be_external():
    cluster = parsed(vnet={"resourceId": f"{NETWORK}/virtualNetworks/lan"}, **node(natGateway={"name": "shared"}))

    subnet = with_defaults(cluster).spec.subnets[0]

    assert (subnet.security_group, subnet.route_table, subnet.nat_gateway.public_ips) == (None, None, [])


def test_a_zone_gets_no_more_tags_than_azure_allows_it():
    found = built(**PRIVATE, tags={f"t{index:02}": "x" for index in range(30)})

    assert len(named(found, "privateDnsZone")["c.capz.io"].fields) == 10
    assert "privateDnsZone few tags" in found.warnings[0]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"apiServer": {"privateIP": "10.0.0.9"}}, "privateIP needs type: private"),
        ({"apiServer": {"type": "private", "privateIP": "10.1.0.9"}}, "outside its subnet, which has 10.0.0.0/16"),
        ({"apiServer": {"type": "private", "privateIP": "10.0.0.3"}}, "Choose one from 10.0.0.4 to 10.0.255.254"),
        ({"apiServer": {"extraPorts": [{"name": "again", "port": 6443}]}}, "port 6443 is already forwarded"),
        ({"privateDns": {"name": "corp.example"}}, "needs apiServer.type: private"),
        ({"outbound": {"type": "firewall"}}, "give nextHop"),
        ({"outbound": {"controlPlaneLoadBalancer": {}}}, "only for a private API"),
        ({"outbound": {"loadBalancer": {"name": "c-public-lb"}}}, "two load balancers are named c-public-lb"),
        ({"outbound": {"loadBalancer": {"publicIPs": [{}, {}]}}}, "Give each its own"),
        ({"outbound": {"loadBalancer": {"publicIPs": [{"name": "pip-c-node-natgw"}]}}}, "can serve only one of"),
        ({"peerings": [HUB]}, "cidrs.* is required for a peered VNet"),
        (SPOKE | {"peerings": [HUB, HUB]}, "another peering is with"),
        (SPOKE | {"peerings": [{"vnet": {"name": "spoke"}}]}, "is the cluster's own VNet"),
        ({"bastion": {"subnet": {"cidrs": ["10.9.0.0/28"]}}}, "too small for Bastion"),
        ({"bastion": {"tunneling": True}}, "needs sku: Standard"),
        ({"privateEndpoints": [VAULT | {"subnet": "typo"}]}, "must name one of the cluster's subnets"),
        ({"privateEndpoints": [VAULT, VAULT]}, "another private endpoint is named c-keys"),
        (node(delegations=["Microsoft.Web/serverFarms"]), "would keep machines out"),
        (node(role="other"), "has no default range"),
        (node(cidrs=["2001:db8::/64"]), "needs an IPv4 range too"),
        (node(securityGroup={"rules": [{"name": "r", "priority": 300, "sources": ["::1", "1.1.1.1"]}]}), "mixes"),
        ({"endpoint": "https://example.org"}, "endpoint.*unknown field"),
        ({"environment": "https://example.org"}, "must be 'AzurePublicCloud'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_network_that_cannot_work_is_refused_with_its_cause(spec, message):
    with pytest.raises(InvalidManifest, match=message):
        built(**spec)


@pytest.mark.parametrize(
    ("settings", "name", "hosts"),
    [
        ({}, "AzurePublicCloud", ("management.azure.com", "login.microsoftonline.com")),
        (
            {"AZURE_ENVIRONMENT": "AzureUSGovernment"},
            "AzureUSGovernmentCloud",
            ("management.usgovcloudapi.net", "login.microsoftonline.us"),
        ),
        (
            {"TRUEUP_AZURE_ENDPOINT": "https://management.chinacloudapi.cn"},
            "AzureChinaCloud",
            ("management.chinacloudapi.cn", "login.chinacloudapi.cn"),
        ),
        (
            {"AZURE_ENVIRONMENT": "azurechinacloud", "TRUEUP_AZURE_ENDPOINT": "https://127.0.0.1:1"},
            "AzureChinaCloud",
            ("127.0.0.1:1", "login.chinacloudapi.cn"),
        ),
    ],
)
def test_the_workers_settings_choose_the_cloud(settings, name, hosts):
    found = environment(settings)

    applied = found.with_endpoints(settings)
    assert found.name == name
    assert [applied["TRUEUP_AZURE_ENDPOINT"], applied["AZURE_AUTHORITY_HOST"]] == [f"https://{host}" for host in hosts]


@pytest.mark.parametrize("name", ["AzureGermanCloud", "AzureChinaCloud"])
def test_an_unknown_cloud_or_another_clouds_endpoint_is_an_error(name):
    with pytest.raises(CloudError, match="the worker's AZURE_ENVIRONMENT is"):
        environment({"AZURE_ENVIRONMENT": name, "TRUEUP_AZURE_ENDPOINT": "https://management.azure.com/"})


def undescribed(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield from [] if description_of(annotation, name) else [f"{annotation.__name__}.{name}"]
            yield from undescribed(field.annotation)
    for inner in get_args(annotation):
        yield from undescribed(inner)


def test_every_field_of_the_spec_is_described():
    assert set(undescribed(AzureCluster.model_fields["spec"].annotation)) == set()


@pytest.mark.parametrize(
    "snippet", re.findall(r"```yaml\n(.*?)```", GUIDE.read_text(), re.S), ids=lambda text: text[:20]
)
def test_each_snippet_in_the_guide_is_a_valid_spec(snippet):
    [document] = read_documents(snippet, GUIDE.name)

    assert built(**document.data).resources
