"""init, schema, validate, convert and graph, for every cloud."""

import json
import os
import re
import sys
from itertools import pairwise
from xml.etree import ElementTree

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from tests.manifest.files import HEAD, SUBSCRIPTION, graph_of, network_id, reading, resources
from tests.manifest.test_as_people_save_them import CLEAN
from tests.rig.stack import ROOT, run
from trueup.__main__ import app
from trueup.clouds.registry import PROVIDERS
from trueup.manifest.writer import to_yaml
from trueup.model.resource import Resource
from trueup.starter.picture import Picture

EXAMPLES = sorted(path for path in (ROOT / "examples").glob("*.*") if "trueup/v1" in path.read_text())
SPOKE = f"""{HEAD}\
  vnet: {{resourceId: {network_id("virtualNetworks/spoke")}}}
  subnets:
    - {{name: ours, role: node, cidrs: [10.9.4.0/22]}}
    - {{name: theirs, role: control-plane}}
"""
SHARED_GATEWAY = f"""{HEAD}\
  subnets:
    - {{name: a, role: node, cidrs: [10.1.0.0/24]}}
    - {{name: b, role: node, cidrs: [10.2.0.0/24], natGateway: {{publicIPs: [{{name: x, onDelete: keep}}, {{}}]}}}}
"""
CONNECTED = f"""{HEAD}\
  vnet: {{cidrs: [10.0.0.0/8]}}
  subnets: [{{role: cluster, cidrs: [10.1.0.0/24]}}]
  apiServer: {{type: private}}
  outbound: {{type: loadBalancer, loadBalancer: {{publicIPs: [{{version: IPv6}}, {{}}, {{name: more}}]}}}}
  peerings:
    - {{vnet: {{name: hub, resourceGroup: lan}}, onDelete: keep}}
    - {{vnet: {{name: data}}, reverse: false}}
    - {{vnet: {{name: old}}, resourceId: {network_id("virtualNetworks/prod-vnet/virtualNetworkPeerings/old", "prod")}}}
  privateEndpoints: [{{target: {network_id("privateLinkServices/registry")}}}]
  bastion: true
"""
MANIFESTS = {path.name: path.read_text() for path in EXAMPLES}
MANIFESTS |= {"clean": CLEAN, "spoke": SPOKE, "shared gateway": SHARED_GATEWAY, "connected": CONNECTED}
MANIFESTS |= {"no API": HEAD + "  apiServer: false\n", "two APIs": HEAD + "  apiServer: {internalLoadBalancer: {}}\n"}


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.delenv("AZURE_SUBSCRIPTION_ID", raising=False)

    def call(*arguments, text=None):
        if text is not None:
            (tmp_path / "prod.yaml").write_text(text)
            arguments += ("-f", str(tmp_path / "prod.yaml"))
        app(arguments, exit_on_error=False)
        return capsys.readouterr().out

    return call


def built(text):
    return resources(text, AZURE_SUBSCRIPTION_ID=SUBSCRIPTION)


@pytest.mark.parametrize("kind", PROVIDERS)
def test_the_starter_is_valid_as_it_is_and_with_every_option_turned_on(command, kind):
    starter = command("init", "2024", "--cloud", kind)
    uncommented = re.sub(r"(?m)^( +)# ", r"\1", starter)

    assert "2024 is valid" in command("validate", text=starter)
    assert reading(uncommented).manifest.kind == kind
    assert "yaml-language-server: $schema=" in starter
    assert built(command("convert", text=starter)) == built(starter)


@pytest.mark.parametrize("name", MANIFESTS)
def test_the_explicit_form_gives_the_same_resources_and_converts_to_itself(command, name):
    explicit = command("convert", text=MANIFESTS[name])

    assert built(explicit) == built(MANIFESTS[name])
    assert command("convert", text=explicit) == explicit
    assert json.loads(command("convert", "-o", "json", text=explicit)) == YAML(typ="safe").load(explicit)


@pytest.mark.parametrize("name", [name for name, text in MANIFESTS.items() if "AzureCluster" in text])
def test_the_explicit_form_names_every_resource_that_is_certain_to_be_built(command, name):
    words = set(re.findall(r"[\w.-]+", command("convert", text=MANIFESTS[name])))

    unnamed = {resource.name for resource in built(MANIFESTS[name]).values()} - words

    # A subnet with no range in someone else's VNet is theirs, and would get no default security group.
    assert unnamed == {"spoke": {"prod-controlplane-nsg"}, "bring-your-own.yaml": {"guest-controlplane-nsg"}}.get(
        name, set()
    )


def test_the_explicit_form_invents_no_subscription(command):
    explicit = command("convert", text=HEAD.replace(f"  subscriptionId: {SUBSCRIPTION}\n", ""))

    assert "subscriptionId" not in explicit
    assert "dnsLabel" not in explicit
    assert "dnsLabel: prod-" in command("convert", text=HEAD)


def test_written_yaml_keeps_text_as_text_for_any_parser():
    data = {"values": ["no", "on", "22:22", "1.30", "007", "null", "~", "*", "a: b", "#", "", " x", "é\n"], "n": 1}

    assert YAML(typ="safe", pure=True).load("%YAML 1.1\n---\n" + to_yaml(data)) == data
    assert YAML(typ="safe", pure=True).load(to_yaml(data)) == data


def test_the_schema_takes_what_trueup_takes_and_flags_a_misspelling(command):
    schema = json.loads(command("schema"))
    Draft202012Validator.check_schema(schema)
    editor = Draft202012Validator(schema)

    for text in [
        *MANIFESTS.values(),
        CLEAN.replace('"443"', "443"),
        *(command("init", "--cloud", k) for k in PROVIDERS),
    ]:
        editor.validate(YAML(typ="safe").load(text))
    for wrong in (CLEAN.replace("cidrs", "cidr"), CLEAN.replace("  location: westeurope\n", "")):
        assert not editor.is_valid(YAML(typ="safe").load(wrong))


def test_the_picture_marks_owned_and_external(command):
    mermaid, svg = (command("graph", "--format", form, text=SPOKE) for form in ("mermaid", "svg"))

    boxes = {group[-1].text: group.get("class") for group in ElementTree.fromstring(svg).findall("{*}g")}
    assert (boxes["spoke"], boxes["ours"], boxes["prod"]) == ("external", "owned", "frame owned")
    assert boxes["theirs"] == "external"
    assert {resource.name for resource in built(SPOKE).values()} - boxes.keys() == {"prod-controlplane-nsg"}
    subnet = re.search(r'(n\d+)\["subnet<br>ours"\]:::owned', mermaid)[1]
    vnet = re.search(r'(n\d+)\["vnet \(external\)<br>spoke"\]:::external', mermaid)[1]
    assert f"  {subnet} --> {vnet}\n" in mermaid


@pytest.mark.parametrize("name", MANIFESTS)
def test_no_box_covers_another(command, name):
    svg = ElementTree.fromstring(command("graph", "--format", "svg", text=MANIFESTS[name]))

    boxes = [g for g in svg.findall("{*}g") if g.find("{*}title") is not None and "frame" not in g.get("class")]
    corners = sorted(tuple(map(int, re.findall(r"\d+", box.get("transform")))) for box in boxes)
    assert len(boxes) > 5
    assert all(x1 != x2 or y2 - y1 > 44 for (x1, y1), (x2, y2) in pairwise(corners))
    assert max(y for _, y in corners) + 44 < int(svg.get("height"))


def test_a_name_stays_text_in_every_picture():
    name = '"]; click n0 <script src=//x>&`\x00'
    picture = Picture(name, [Resource(key="k", kind="subnet", name=name)], {})

    assert "<script" not in picture.html()
    assert name.replace("\x00", "\ufffd") in [text.text for text in ElementTree.fromstring(picture.svg()).iter()]
    assert re.fullmatch(r'  n0\["subnet<br>[\w #;]*"\]:::owned', picture.mermaid().splitlines()[1])


def test_the_page_loads_nothing_else(command):
    page = command("graph", "--format", "html", text=CLEAN)

    assert re.findall(r"https?://[^\"]*|src=|href=|@import", page) == ["http://www.w3.org/2000/svg"]
    assert len(graph_of(reading(CLEAN).manifest).resources) == page.count('rx="6"')


@pytest.mark.parametrize("arguments", [["--help"], ["validate", "-f", "examples/minimal.yaml"], ["schema"]], ids=str)
async def test_no_sdk_is_imported(arguments):
    environment = {"PATH": os.environ["PATH"]}

    done = await run(sys.executable, "-X", "importtime", "-m", "trueup", *arguments, env=environment, cwd=ROOT)

    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.err.splitlines()}
    assert done.code == 0
    assert "cyclopts" in imported
    assert imported.isdisjoint({"temporalio", "azure", "osc_sdk_python", "aiohttp", "lightkube", "httpx"})
