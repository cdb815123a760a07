"""CAPZ's manifests on Temporal and the simulator: applied, adopted, and handed back."""

import json
import os
import re
from uuid import uuid4

import pytest
from ruamel.yaml import YAML
from temporalio.client import WorkflowFailureError

from tests.clouds.azure.cluster_api.documents import (
    OWN_RULES,
    TEMPLATE,
    azure_cluster,
    cluster,
    export,
    listing,
    owner_tag,
)
from tests.manifest.files import reading, resources
from tests.rig.stack import SHARED, run, trueup
from trueup.starter import Refused, load
from trueup.starter.exports import shell_lines
from trueup.temporal.connection import task_queue

PUBLISHED = sorted((SHARED / "manifests" / "capz").glob("*.yaml"))
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason="CAPZ's published templates are not beside the checkout"))


def variables(tenant):
    return {"CLUSTER_NAME": tenant.name, "AZURE_LOCATION": "westeurope", "AZURE_SUBSCRIPTION_ID": tenant.subscription}


@pytest.mark.parametrize("template", PUBLISHED or [ABSENT], ids=lambda path: path and path.stem)
async def test_a_published_template_applies_plans_nothing_and_deletes_to_nothing(tenant, template):
    settings = variables(tenant) | {"CLUSTER_IDENTITY_NAME": "id", "APISERVER_LB_DNS_SUFFIX": "api"}
    if "custom-vnet" in template.name:
        await tenant.their_vnet("net", **{"net-controlplane-subnet": "10.9.0.0/24", "net-node-subnet": "10.9.1.0/24"})
        settings |= {"AZURE_CUSTOM_VNET_NAME": "net", "AZURE_CUSTOM_VNET_RESOURCE_GROUP": "lan"}
        settings |= {"BUILD_PROVENANCE": "", "TIMESTAMP": "2026-01-02T03:04:05Z", "JOB_NAME": "1.30"}
    before, manifest = await tenant.cloud(), load(template, settings)

    status = await tenant.client.apply(manifest)

    counts = {"private": 20, "azure-bastion": 14, "apiserver-ilb": 12, "prow-custom-vnet": 9}
    assert len(status.resources) == counts.get(template.stem.removeprefix("cluster-template-"), 11)
    assert (await tenant.client.plan(manifest)).changes == []
    assert (await tenant.client.delete(tenant.name)).leftovers == []
    assert await tenant.cloud() == before


async def built_by_capz(tenant, label):
    """Written out request by request, so that nothing here comes from trueup's idea of CAPZ."""
    name = tenant.name

    def tags(own_name=None, role=None):
        optional = {"Name": own_name, "sigs.k8s.io_cluster-api-provider-azure_role": role}
        return {owner_tag(name): "owned", "note": "", **{key: value for key, value in optional.items() if value}}

    async def public_ip(ip_name, **properties):
        properties |= {"publicIPAllocationMethod": "Static", "publicIPAddressVersion": "IPv4"}
        body = {"sku": {"name": "Standard"}, "zones": ["1", "2", "3"], "tags": tags(ip_name)}
        return {"id": await tenant.put(tenant.id("publicIPAddresses", ip_name), properties, **body)}

    await tenant.put(tenant.group, tags=tags(name, "common"))
    space = {"addressSpace": {"addressPrefixes": ["10.0.0.0/8"]}}
    vnet = await tenant.put(tenant.id("virtualNetworks", f"{name}-vnet"), space, tags=tags(f"{name}-vnet", "common"))
    control_nsg = await tenant.put(tenant.id("networkSecurityGroups", f"{name}-controlplane-nsg"), tags=tags())
    node_nsg = await tenant.put(tenant.id("networkSecurityGroups", f"{name}-node-nsg"))  # as older releases left it
    for rule in OWN_RULES:
        details = {"destinationPortRange": rule["destinationPorts"], "description": rule["description"]}
        await tenant.their_rule(control_nsg, rule["name"], rule["priority"], **details)
    await tenant.their_rule(node_nsg, "k8s-azure-lb_allow_IPv4_556f7044", 500, destinationPortRange="80")
    pods = {"addressPrefix": "192.168.1.0/24", "nextHopType": "VirtualAppliance", "nextHopIpAddress": "10.1.0.4"}
    routes = {"routes": [{"name": f"{name}-md-0-abcde", "properties": pods}]}
    table = await tenant.put(tenant.id("routeTables", f"{name}-node-routetable"), routes, tags=tags())
    egress = {"publicIpAddresses": [await public_ip(f"pip-{name}-node-natgw-1")]}
    standard = {"sku": {"name": "Standard"}}
    gateway = await tenant.put(tenant.id("natGateways", f"{name}-node-natgw-1"), egress, tags=tags(), **standard)
    for subnet, prefix, links in [
        ("control", "10.0.0.0/16", {"networkSecurityGroup": control_nsg, "routeTable": table}),
        ("workers", "10.1.0.0/16", {"networkSecurityGroup": node_nsg, "routeTable": table, "natGateway": gateway}),
    ]:
        linked = {field: {"id": found} for field, found in links.items()}
        await tenant.put(f"{vnet}/subnets/{subnet}", {"addressPrefix": prefix, **linked})

    lb, ip = tenant.id("loadBalancers", f"{name}-public-lb"), f"pip-{name}-apiserver"
    frontend = {"id": f"{lb}/frontendIPConfigurations/{name}-public-lb-frontEnd"}
    pool = {"backendAddressPool": {"id": f"{lb}/backendAddressPools/{name}-public-lb-backendPool"}}
    shared = {**pool, "idleTimeoutInMinutes": 4}
    ports = {"protocol": "Tcp", "frontendPort": 6443, "backendPort": 6443, "probe": {"id": f"{lb}/probes/HTTPSProbe"}}
    flags = {"disableOutboundSnat": True, "enableFloatingIP": False, "loadDistribution": "Default"}
    probe = {"protocol": "Https", "port": 6443, "requestPath": "/readyz", "intervalInSeconds": 15, "probeThreshold": 1}
    address = {"publicIPAddress": await public_ip(ip, dnsSettings={"domainNameLabel": label})}
    parts = {
        "frontendIPConfigurations": (f"{name}-public-lb-frontEnd", address),
        "backendAddressPools": (f"{name}-public-lb-backendPool", {}),
        "probes": ("HTTPSProbe", probe),
        "loadBalancingRules": ("LBRuleHTTPS", {"frontendIPConfiguration": frontend, **shared, **ports, **flags}),
        "outboundRules": (
            "OutboundNATAllProtocols",
            {"frontendIPConfigurations": [frontend], "protocol": "All", **shared},
        ),
    }
    listed = {part: [{"name": entry, "properties": properties}] for part, (entry, properties) in parts.items()}
    await tenant.put(lb, listed, tags=tags(role="apiserver"), **standard)


def without_tags(value):
    if isinstance(value, dict):
        return {key: without_tags(item) for key, item in value.items() if key not in ("tags", "metadata", "etag")}
    return [without_tags(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("form", ["template", "export"])
async def test_a_cluster_that_capz_built_is_adopted_with_tag_writes_only(tenant, form):
    template = reading(TEMPLATE, **variables(tenant)).manifest
    label = template.spec.api_server.public_ip.dns_label
    exported = listing(cluster(tenant.name, paused=True), export(tenant.name, tenant.subscription, label))
    manifest = exported if form == "export" else template.to_json()
    await built_by_capz(tenant, label)
    before = await tenant.cloud()
    with pytest.raises(Refused, match="--adopt"):
        await tenant.client.plan(manifest)

    plan = await tenant.client.plan(manifest, adopt=True)
    status = await tenant.client.apply(manifest, adopt=True)

    after = await tenant.cloud()
    assert [change.action for change in plan.changes] == ["adopt"] * 11
    assert {resource.ownership for resource in status.resources} == {"owned"}
    assert all(call["path"].endswith("/tags/default") for call in await tenant.writes())
    assert without_tags(after) == without_tags(before)
    for resource_id, body in after.items():
        old, new = before[resource_id].get("tags") or {}, body.get("tags") or {}
        assert all(tag.startswith("trueup-") or tag == owner_tag(tenant.name) for tag, _ in old.items() ^ new.items())
        assert "/subnets/" in resource_id or (new["trueup-cluster"], new.get(owner_tag(tenant.name))) == (
            tenant.name,
            None,
        )
    # All that is left is the manifest's own tag, on the security group that had none.
    [remaining] = (await tenant.client.plan(manifest)).changes
    assert (remaining.name, [field.path for field in remaining.fields]) == (f"{tenant.name}-node-nsg", ["tags[note]"])
    await tenant.client.delete(tenant.name)
    assert await tenant.cloud() == {}


async def test_temporal_takes_an_azurecluster_as_it_is_and_never_fills_variables_in(tenant, monkeypatch):
    async def execute(workflow, value):
        queue = task_queue(tenant.stack.settings)
        return await tenant.stack.temporal.execute_workflow(workflow, value, id=str(uuid4()), task_queue=queue)

    control = {"role": "control-plane", "securityGroup": {"securityRules": OWN_RULES}}
    document = azure_cluster(tenant.name, tenant.subscription, networkSpec={"subnets": [control]})
    monkeypatch.setenv("LEAKED", "text")  # the worker runs in this process
    with pytest.raises(WorkflowFailureError) as caught:
        await execute(
            "CreateCluster",
            document | {"spec": document["spec"] | {"resourceGroup": "${LEAKED}${AZURE_CLIENT_SECRET}"}},
        )
    assert "not set: AZURE_CLIENT_SECRET, LEAKED. A worker never fills" in caught.value.cause.message

    assert "opens SSH" in (await execute("PlanCluster", document))["warnings"][0]
    created = await execute("CreateCluster", listing(cluster(tenant.name), document))
    [warning] = created["conditions"]
    assert (created["phase"], warning["reason"]) == ("Ready", "ImportWarning")
    assert "opens SSH" in warning["message"]
    assert warning["message"] in [event.message for event in await tenant.client.events(tenant.name)]
    assert f"{tenant.id('natGateways', tenant.name)}-node-natgw" in await tenant.cloud()


async def test_the_commands_show_the_imports_warnings_and_export_for_capz(tenant):
    environment = tenant.stack.environment(**variables(tenant))

    applied = await trueup("apply", "-f", "-", "--yes", env=environment, stdin=TEMPLATE)
    printed = await trueup("outputs", tenant.name, "--format", "capz", env=environment)

    assert (applied.code, applied.out.count("does not act on them: AzureMachineTemplate")) == (0, 1)
    document = YAML(typ="safe").load(printed.out)
    assert document["metadata"]["annotations"] == {"cluster.x-k8s.io/managed-by": "trueup"}
    outputs = (await tenant.status()).outputs
    assert document["spec"]["controlPlaneEndpoint"] == {"host": outputs["apiHost"], "port": 6443}
    assert resources(printed.out) == resources(TEMPLATE, **variables(tenant))


async def test_a_private_cluster_in_an_external_vnet_tells_capz_and_the_controller_what_is_really_there(tenant):
    vnet = await tenant.their_vnet(control="10.9.0.0/24")
    subnets = [
        {"name": "control", "role": "control-plane"},
        {"name": "nodes", "role": "node", "cidrs": ["10.9.1.0/24"]},
    ]
    spec = {"apiServer": {"type": "private"}, "outbound": {"type": "loadBalancer"}, "subnets": subnets}
    outputs = (await tenant.apply(vnet={"resourceId": vnet}, **spec)).outputs

    printed = await tenant.client.export(tenant.name, "capz")
    config = json.loads(await tenant.client.export(tenant.name, "azure-json"))

    network = YAML(typ="safe").load(printed)["spec"]["networkSpec"]
    assert network["subnets"][0] == subnets[0] | {"id": f"{vnet}/subnets/control", "cidrBlocks": ["10.9.0.0/24"]}
    assert network["apiServerLB"]["frontendIPs"][0]["privateIP"] == outputs["apiAddress"]
    assert [network[field]["name"] for field in ("nodeOutboundLB", "controlPlaneOutboundLB")] == [
        tenant.name,
        f"{tenant.name}-outbound-lb",
    ]
    assert config.items() >= {
        ("vnetName", "hub"),
        ("vnetResourceGroup", "lan"),
        ("subnetName", "nodes"),
        ("securityGroupName", f"{tenant.name}-node-nsg"),
        ("securityGroupResourceGroup", tenant.name),
        ("loadBalancerName", tenant.name),
    }
    assert tenant.stack.settings["AZURE_CLIENT_SECRET"] not in printed + json.dumps(config)
    assert f"TRUEUP_API_HOST=apiserver.{tenant.name}.capz.io\n" in await tenant.client.export(tenant.name, "env")


FRONTENDS = [{"name": "outer", "publicIP": {"name": "api"}}, {"name": "inner", "privateIP": "10.0.0.50"}]
FIXED_FOR_CAPZ = {
    "private": {
        "apiServerLB": {"type": "Internal", "availabilityZones": ["2"], "idleTimeoutInMinutes": 9},
        "privateDNSZoneName": "k8s.example.internal",
    },
    "both": {
        "apiServerLB": {"frontendIPs": FRONTENDS, "availabilityZones": ["1", "2"]},
        "additionalAPIServerLBPorts": [{"name": "rke2", "port": 9345}],
    },
}


@pytest.mark.parametrize("api", FIXED_FOR_CAPZ)
async def test_the_export_states_what_capz_lets_nobody_change_later(tenant, api):
    network = FIXED_FOR_CAPZ[api] | {"subnets": [{"role": "cluster"}]}
    manifest = azure_cluster(tenant.name, tenant.subscription, networkSpec=network)
    await tenant.client.apply(manifest)

    assert resources(await tenant.client.export(tenant.name, "capz")) == resources(json.dumps(manifest))


async def test_a_shell_takes_every_output_as_text(tmp_path):
    sly = "$(touch ran) `touch ran` 'a' \"b\" ; \\\n*"
    lines = shell_lines(
        {"apiHost": sly, "subnetIds": {"a-b": "1", "a.b": "2", "$(touch ran)": "3"}, "egressIPs": ["x", "y"]}
    )
    shown = 'printf "%s|" "$TRUEUP_API_HOST" $TRUEUP_SUBNET_IDS_A_B $TRUEUP_SUBNET_IDS_A_B_2 "$TRUEUP_EGRESS_IPS"'

    done = await run("sh", "-euc", lines + shown, env={"PATH": os.environ["PATH"]}, cwd=tmp_path)

    assert done.out == f"{sly}|1|2|x y|"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.long
async def test_a_private_peered_cluster_with_capzs_owner_tags_is_adopted_without_a_change_to_its_network(tenant):
    await tenant.their_vnet("hub", "172.16.0.0/16")
    network = {
        "apiServerLB": {"type": "Internal", "frontendIPs": [{"name": "api", "privateIP": "10.0.0.50"}]},
        "nodeOutboundLB": {},
        "vnet": {"peerings": [{"remoteVnetName": "hub", "resourceGroup": "lan"}]},
    }
    bastion = {"azureBastion": {"sku": "Standard", "enableTunneling": True}}
    manifest = azure_cluster(tenant.name, tenant.subscription, networkSpec=network, bastionSpec=bastion)
    theirs = (await tenant.cloud()).keys()
    await tenant.client.apply(manifest)
    await tenant.client.forget(tenant.name)
    for resource_id, body in (await tenant.cloud()).items():
        if "trueup-uid" in (body.get("tags") or {}):
            await tenant.set_tags(resource_id, {owner_tag(tenant.name): "owned"}, "Replace")
        elif "/A/" in resource_id:
            await tenant.edit(resource_id, lambda record: record["properties"].pop("metadata"))
    before = await tenant.cloud()
    await tenant.clear_log()

    status = await tenant.client.apply(manifest, adopt=True)

    assert [resource.name for resource in status.resources if resource.ownership == "external"] == ["hub"]
    # A record has metadata in place of tags.
    assert [call for call in await tenant.writes() if not re.search("/tags/default$|/A/apiserver$", call["path"])] == []
    assert without_tags(await tenant.cloud()) == without_tags(before)
    assert (await tenant.client.plan(manifest)).changes == []
    await tenant.client.delete(tenant.name)
    assert (await tenant.cloud()).keys() == theirs
