"""What Outscale accepts as a name, a tag, a range or a port."""

import re
from ipaddress import ip_network
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from trueup.clouds.outscale.kinds.route_table import TARGETS
from trueup.manifest.schema import Cidr, Text, checked_address, checked_cidr, matching

MAX_TAGS = 30
BALANCER_NAME = r"[A-Za-z0-9]([A-Za-z0-9-]{0,30}[A-Za-z0-9])?"
BALANCER_RULE = "A load balancer's name has 1 to 32 letters, digits and hyphens, and no hyphen at either end"
REGION = r"[a-z][a-z0-9-]{0,40}[0-9]"


def id_pattern(prefix: str) -> str:
    return prefix + r"-[0-9a-f]{8,32}"


def _ipv4(cidr: str) -> str:
    if ip_network(cidr).version != 4:
        raise ValueError(f"{cidr} is IPv6, which Outscale does not have")
    return cidr


def _peer(text: str) -> str:
    if text.strip() == "*":
        return "0.0.0.0/0"
    return _ipv4(checked_cidr(text) if "/" in text else str(ip_network(checked_address(text))))


def _ports(text: str) -> str:
    match = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", text)
    if text != "*" and not (match and int(match[1]) <= int(match[2] or match[1]) <= 65535):
        raise ValueError(f'{text!r} is not a port. Write one such as 443, a range such as 8000-8999, or "*"')
    return text


def _protocol(text: str) -> str:
    text = {"-1": "*", "any": "*", "1": "icmp", "6": "tcp", "17": "udp"}.get(text.lower(), text.lower())
    if not re.fullmatch(r"\*|tcp|udp|icmp|0|[1-9][0-9]?|1[0-9]{2}|2[0-4][0-9]|25[0-5]", text):
        raise ValueError(f'{text!r} is not a protocol. Write tcp, udp, icmp, "*", or a number up to 255')
    return text


def _not_reserved(name: str) -> str:
    if name.lower().startswith("trueup-") or name.lower() == "name":
        raise ValueError("trueup sets Name, and the tags that start with trueup-. Choose another name")
    return name


def _not_empty(peers: list[str]) -> list[str]:
    if not peers:
        raise ValueError('must not be empty. For anywhere, write ["*"]')
    return peers


_LOWER = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Name = Annotated[
    Text,
    matching(
        r"(?!sg-)[A-Za-z0-9]([A-Za-z0-9_. -]{0,118}[A-Za-z0-9_])?",
        "A name has 1 to 120 letters, digits, spaces and _.- and does not start with sg-",
    ),
]
BalancerName = Annotated[Text, matching(BALANCER_NAME, BALANCER_RULE)]
Region = Annotated[Text, _LOWER, matching(REGION, "Name an Outscale region, such as eu-west-2")]
Subregion = Annotated[Text, _LOWER, matching(REGION + "[a-z]", "Name a subregion in full, such as eu-west-2a")]
Range = Annotated[Cidr, AfterValidator(_ipv4)]
Peer = Annotated[Text, AfterValidator(_peer)]
Peers = Annotated[list[Peer], Field(max_length=200), AfterValidator(_not_empty)]
Ports = Annotated[list[Annotated[Text, AfterValidator(_ports)]], Field(min_length=1, max_length=50)]
Protocol = Annotated[Text, AfterValidator(_protocol)]
RouteTarget = Annotated[
    Text,
    matching(
        f"internetService|natService|{id_pattern('(' + '|'.join(TARGETS) + ')')}",
        "Write internetService, natService, or the id of a gateway, NAT service, VM, NIC or peering",
    ),
]
ImageId = Annotated[Text, matching(id_pattern("ami"), "An image's id looks like ami-12345678")]
ImageName = Annotated[
    Text, matching(r"[^*?\x00-\x1f]{1,128}", "An image's name has up to 128 characters, and no * or ?")
]
AccountId = Annotated[Text, matching(r"[0-9]{12}", "An account's id has 12 digits. Put quotes round it")]
KeypairName = Annotated[Text, matching(r"[^*?<>\x00-\x1f]{1,255}", "A keypair's name has none of * ? < >")]
VmType = Annotated[Text, matching(r"[a-z0-9-]{1,30}\.[a-z0-9]{1,30}", "Name a VM type, such as tinav6.c1r1p2")]
TagName = Annotated[
    Text, matching(r"[^\x00-\x1f]{1,255}", "A tag's name has 1 to 255 characters"), AfterValidator(_not_reserved)
]
Tags = Annotated[dict[TagName, Annotated[Text, Field(max_length=255)]], Field(max_length=MAX_TAGS)]
