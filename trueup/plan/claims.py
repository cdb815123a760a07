from collections import defaultdict
from collections.abc import Iterable, Iterator
from ipaddress import ip_network

from trueup.model.resource import Handle


class Claims:
    """Who holds which token or address range. A look-up costs the same however many there are."""

    def __init__(self, holders: Iterable[Handle]) -> None:
        self._exactly: dict[str, list[str]] = defaultdict(list)
        self._within: dict[str, list[str]] = defaultdict(list)
        for holder in holders:
            for claim in holder.claims:
                own, *wider = _nested(claim)
                self._exactly[own].append(holder.key)
                for outer in wider:
                    self._within[outer].append(holder.key)

    def colliding(self, claims: Iterable[str]) -> list[str]:
        """The keys of those that hold one of these, or a range that overlaps one."""
        keys: list[str] = []
        for claim in claims if self._exactly else ():
            own, *wider = _nested(claim)
            keys += self._within.get(own, [])
            keys += [key for outer in (own, *wider) for key in self._exactly.get(outer, [])]
        return list(dict.fromkeys(keys))


def _nested(claim: str) -> Iterator[str]:
    """The claim, and for a range every wider one. Two ranges overlap only if one holds the other."""
    scope, at, cidr = claim.rpartition("@")
    if not at:
        yield claim
        return
    network = ip_network(cidr)
    bits = f"{int(network.network_address):0{network.max_prefixlen}b}"
    for length in range(network.prefixlen, -1, -1):
        yield f"{scope}@{network.version}:{bits[:length]}"
