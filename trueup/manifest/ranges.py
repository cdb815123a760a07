from collections.abc import Iterable, Iterator
from ipaddress import ip_network

from trueup.model.errors import FieldPath, Problem


def inside(cidr: str, space: Iterable[str]) -> bool:
    network = ip_network(cidr)
    return any(outer.overlaps(network) and outer.prefixlen <= network.prefixlen for outer in map(ip_network, space))


def overlaps(ranges: Iterable[tuple[FieldPath, str, str]]) -> Iterator[Problem]:
    """Each of these `(path, cidr, whose)` that overlaps another."""
    networks = [(ip_network(cidr), path, whose) for path, cidr, whose in ranges]
    networks.sort(key=lambda item: (item[0].version, int(item[0].network_address), item[0].prefixlen))
    outer = None
    for network, path, whose in networks:
        if outer and outer[0].overlaps(network):
            yield Problem(path, f"{network} of {whose} overlaps {outer[0]} of {outer[1]}. Choose ranges that are apart")
        else:
            outer = network, whose
