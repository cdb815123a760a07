"""init, schema, validate, convert and graph, for every cloud."""

import json
import re
from dataclasses import dataclass
from itertools import combinations
from xml.etree import ElementTree

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from tests.manifest.files import HEAD, SUBSCRIPTION, graph_of, network_id, reading, resources
from tests.manifest.test_as_people_save_them import CLEAN
from tests.rig.stack import ROOT
from trueup.__main__ import app
from trueup.cli.diagram import Diagram
from trueup.cli.diagram_formats import to_html, to_mermaid, to_svg
from trueup.clouds.registry import MANIFEST_KINDS
from trueup.manifest.writer import to_yaml
from trueup.model.errors import InvalidManifest
from trueup.model.resource import Resource

EXAMPLES = sorted(path for path in (ROOT / "examples").glob("*.*") if "trueup/v1" in path.read_text())
POOLS = (ROOT / "examples/machines/cluster.yaml").read_text()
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


@pytest.mark.parametrize("kind", MANIFEST_KINDS)
def test_the_init_template_is_valid_as_it_is_and_with_every_option_turned_on(command, kind):
    starter = command("init", "2024", "--cloud", kind)
    uncommented = re.sub(r"(?m)^( +)# ", r"\1", starter)

    assert "2024 is valid" in command("validate", text=starter)
    assert reading(uncommented).manifest.kind == kind
    assert "yaml-language-server: $schema=" in starter
    assert built(command("convert", text=starter)) == built(starter)


def test_init_takes_a_location_or_a_region_and_refuses_what_is_neither(command, capsys):
    azure = YAML(typ="safe").load(command("init", "--location", "Sweden Central"))["spec"]
    outscale = YAML(typ="safe").load(command("init", "--cloud", "outscale", "--region", "us-east-2"))["spec"]

    assert azure["location"] == "swedencentral"
    assert (outscale["region"], outscale["subregions"]) == ("us-east-2", ["us-east-2a"])
    with pytest.raises(InvalidManifest, match=r"location.*Name an Outscale region"):
        command("init", "--cloud", "outscale", "--location", "westeurope")
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("name", MANIFESTS)
def test_the_explicit_form_gives_the_same_resources_and_converts_to_itself(command, name):
    explicit = command("convert", text=MANIFESTS[name])

    assert built(explicit) == built(MANIFESTS[name])
    assert command("convert", text=explicit) == explicit
    assert json.loads(command("convert", "-o", "json", text=explicit)) == YAML(typ="safe").load(explicit)


@pytest.mark.parametrize("name", [name for name, text in MANIFESTS.items() if "AzureCluster" in text])
def test_the_explicit_form_names_every_resource_that_is_certain_to_be_built(command, name):
    words = set(re.findall(r"[\w.-]+", command("convert", text=MANIFESTS[name])))
    implied = ("roleAssignment", "addon", "kubeProxy")  # These follow from other fields, and their names are fixed.

    unnamed = {resource.name for resource in built(MANIFESTS[name]).values() if resource.kind not in implied} - words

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
        *(command("init", "--cloud", k) for k in MANIFEST_KINDS),
    ]:
        editor.validate(YAML(typ="safe").load(text))
    for wrong in (CLEAN.replace("cidrs", "cidr"), CLEAN.replace("  location: westeurope\n", "")):
        assert not editor.is_valid(YAML(typ="safe").load(wrong))


@dataclass
class Drawn:
    """A box or a frame of an SVG picture."""

    style: str
    lines: list
    outline: list

    def overlaps(self, other):
        return all(
            min(mine) < max(theirs) and min(theirs) < max(mine)
            for mine, theirs in zip(zip(*self.outline, strict=True), zip(*other.outline, strict=True), strict=True)
        )


def points(group):
    return [tuple(map(float, pair)) for pair in re.findall(r"(-?[\d.]+),(-?[\d.]+)", group.find("{*}path").get("d"))]


def groups(svg, kind):
    return [group for group in ElementTree.fromstring(svg).iterfind(".//{*}g") if kind in group.get("class").split()]


def drawn(svg, kind="node"):
    return [
        Drawn(group.get("class").split()[-1], [text.text for text in group.findall("{*}text")], points(group))
        for group in groups(svg, kind)
    ]


def mermaid_arrows(text):
    names = {node: re.split("<br>", label)[1] for node, label in re.findall(r'(?m)^ +(n\d+)\["(.*)"\]', text)}
    names |= {node: title.split()[-1] for node, title in re.findall(r'subgraph (n\d+)\["(.*)"\]', text)}
    return {(names[source], names[target]) for source, target in re.findall(r"(n\d+) --> (n\d+)", text)}


def test_the_picture_marks_owned_and_external(command):
    mermaid, svg = (command("graph", "--format", form, text=SPOKE) for form in ("mermaid", "svg"))

    styles = {box.lines[1]: box.style for box in drawn(svg) + drawn(svg, "cluster")}
    assert [styles[name] for name in ("spoke", "theirs", "ours", "prod")] == ["external", "external", "owned", "owned"]
    assert {resource.name for resource in built(SPOKE).values()} - styles.keys() == {"prod-controlplane-nsg"}
    assert '["subnet<br>ours"]:::owned' in mermaid
    assert '["vnet (external)<br>spoke"]:::external' in mermaid
    assert ("ours", "spoke") in mermaid_arrows(mermaid)


def test_a_pool_is_drawn_with_its_subnet_and_its_load_balancer(command):
    arrows = mermaid_arrows(command("graph", text=POOLS))

    assert {(source, target) for source, target in arrows if source in ("control", "nodes")} == {
        ("control", "prod-controlplane-subnet"),
        ("control", "prod-public-lb"),
        ("nodes", "prod-node-subnet"),
    }
    boxes = drawn(command("graph", "--format", "svg", text=POOLS))
    assert ["machine pool (control-plane)", "control", "3 x Standard_D2s_v5"] in [box.lines for box in boxes]
    pools = json.loads(command("graph", "-o", "json", text=POOLS))["machinePools"]
    assert [(pool["name"], pool["replicas"]) for pool in pools] == [("control", 3), ("nodes", 3)]


@pytest.mark.parametrize(
    ("service", "arrow"),
    [
        ("", ("paris-internet", "paris-net")),
        ("  internetService: {resourceId: igw-12345678}\n", ("paris-net", "paris-internet")),
    ],
    ids=["ours", "theirs"],
)
def test_an_internet_service_is_joined_to_its_net(command, service, arrow):
    text = MANIFESTS["outscale.yaml"] + service

    assert arrow in mermaid_arrows(command("graph", text=text))
    tooltips = [edge.findtext("{*}title") for edge in groups(command("graph", "--format", "svg", text=text), "edge")]
    assert any(re.fullmatch(f".* {arrow[0]} needs .* {arrow[1]}", tooltip) for tooltip in tooltips)


@pytest.mark.parametrize("name", MANIFESTS)
def test_no_box_covers_another_and_no_two_arrows_merge(command, name):
    svg = command("graph", "--format", "svg", text=MANIFESTS[name])

    boxes, arrows = drawn(svg), [set(points(edge)) for edge in groups(svg, "edge")]
    assert len(boxes) > 5
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert len(arrows) == command("graph", text=MANIFESTS[name]).count("-->")
    assert all(len(one & other) < 2 for one, other in combinations(arrows, 2))


def test_a_name_stays_text_in_every_picture():
    name = '"]; click n0 <script src=//x>&x; \\N`\x00'
    diagram = Diagram(name, [Resource(key="k", kind="subnet", name=name)], {})

    assert "<script" not in to_html(diagram)
    assert [box.lines for box in drawn(to_svg(diagram))] == [["subnet", name.replace("\x00", "\ufffd")]]
    assert re.fullmatch(r'  n0\["subnet<br>[\w #;]*"\]:::owned', to_mermaid(diagram).splitlines()[1])


def test_the_page_loads_nothing_else(command):
    page = command("graph", "--format", "html", text=CLEAN)

    assert re.findall(r"https?://[^\"]*|src=|href=|@import", page) == ["http://www.w3.org/2000/svg"]
    assert len(graph_of(reading(CLEAN).manifest).resources) == len(re.findall('class="(node|cluster) ', page))
