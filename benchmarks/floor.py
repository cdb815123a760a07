"""The floor, which is the least time that any client could take, given the graph and the simulator's timings."""

from collections.abc import Mapping
from functools import cache
from itertools import chain, pairwise, permutations, repeat

from benchmarks.stack import CloudClient, manifest
from trueup.clouds.azure.manifest.kinds import KINDS
from trueup.clouds.loader import parse
from trueup.clouds.registry import manifest_kind
from trueup.model.base import Json
from trueup.model.fields import references
from trueup.model.resource import Resource
from trueup.plan.order import reverse
from trueup.sim.azure import rate_limits
from trueup.sim.profiles import PROFILES

GROUP = "resourceGroup"


def default_resources(kind: str = "AzureCluster") -> list[Resource]:
    cluster = parse(manifest("any", "00000000-0000-0000-0000-000000000000", kind=kind))
    return manifest_kind(cluster.kind).graph(cluster, set()).resources


def _dependencies(resource: Resource) -> list[str]:
    return [*resource.needs, *(key for key, _ in references(resource.fields))]


def _longest_path(seconds: Mapping[str, float], after: Mapping[str, list[str]], serial: list[str]) -> float:
    """Return the length of the critical path. The `serial` steps run one at a time, in whichever order is best."""

    def path(order: tuple[str, ...]) -> float:
        queued = {later: [earlier] for earlier, later in pairwise(order)}

        @cache
        def end(key: str) -> float:
            earlier = [other for other in [*after.get(key, ()), *queued.get(key, ())] if other in seconds]
            return seconds[key] + max(map(end, earlier), default=0)

        return max(map(end, seconds))

    return min(map(path, permutations(serial)))


class Floor:
    """The floors for the default cluster, in seconds.

    An operation counts until the first poll, spaced as `Retry-After` asks, that would see it finished.
    """

    def __init__(self, timings: Json, profile: str, kind: str) -> None:
        self._timings, self._profile = timings, PROFILES[profile]
        self._resources = default_resources(kind)
        self._subnets = [resource.key for resource in self._resources if resource.kind == "subnet"]

    @classmethod
    async def of(cls, cloud: CloudClient, profile: str, kind: str = "AzureCluster") -> "Floor":
        return cls(await cloud.call("GET", "/_sim/timings"), profile, kind)

    def _seen_after(self, kind: str, action: str) -> float:
        """Return the seconds until a client that obeys `Retry-After` sees an operation finish."""
        timings, profile = self._timings[KINDS[kind].type], self._profile
        timing = timings[action]
        # A public load balancer's PUT comes back already done, except where every operation takes the same time.
        if timing is None or ((kind, action) == ("loadBalancer", "create") and profile.name == "recorded"):
            return 0
        waits = chain([timing["retryAfter"]], timings["pollRetryAfter"], repeat(timings["pollRetryAfter"][-1]))
        seen = 0
        while seen < profile.duration(timing["seconds"]):
            seen += profile.retry_after(next(waits) or 1)
        return seen

    def create(self) -> float:
        # The only pool of the default AKS cluster is made by the managed cluster's own create.
        seconds = {r.key: self._seen_after(r.kind, "create") for r in self._resources if r.kind != "nodePool"}
        return _longest_path(seconds, {r.key: _dependencies(r) for r in self._resources}, self._subnets)

    def delete_group(self) -> float:
        return self._seen_after(GROUP, "delete")

    def delete_each(self) -> float:
        """Return the floor for deleting every resource but the group."""
        seconds = {r.key: self._seen_after(r.kind, "delete") for r in self._resources if r.kind != GROUP}
        return _longest_path(seconds, reverse({r.key: r.needs for r in self._resources}), self._subnets)

    def pool(self, machines: int) -> float:
        """Return the floor for creating machines.

        Each takes three writes: a NIC, a VM and its disk's tags. Reads are free.
        """
        capacity, refill = rate_limits.ARM["writes"]
        boot = self._seen_after("networkInterface", "create") + self._seen_after("virtualMachine", "create")
        return float(max(boot + max(2 * machines - capacity, 0) / refill, (3 * machines - capacity) / refill))

    def roll(self, machines: int, budget: int, slow_delete: float) -> float:
        """Return the floor for replacing machines, each after its replacement is up, where one VM's delete is slow."""
        launch = self._seen_after("networkInterface", "create") + self._seen_after("virtualMachine", "create")
        delete, clean_up = self._seen_after("virtualMachine", "delete"), self._seen_after("networkInterface", "delete")
        shared_evenly = (machines * (launch + delete) + slow_delete - delete) / budget
        return max(launch + slow_delete, shared_evenly) + clean_up

    def control_plane(self, kubeadm_seconds: list[float]) -> float:
        """Return the critical path of a Kubernetes cluster: the network, and then one member after the other.

        Each member takes the time that Azure needs for its VM, and the time that its kubeadm was measured to take. Its
        NIC, its disk and every poll of trueup's count as free, and so do the add-ons and nodes, which run alongside.
        """
        vm = self._profile.duration(self._timings[KINDS["virtualMachine"].type]["create"]["seconds"])
        return self.create() + sum(vm + seconds for seconds in kubeadm_seconds)

    def burst(self, clusters: int) -> float:
        """Return the time until the rate limits let the last write through.

        Reads and operations are taken to be free.
        """
        capacity, refill = rate_limits.ARM["writes"]
        sent: list[float] = []
        tokens, now = float(capacity), 0.0
        for number in range(clusters * (len(self._resources) - 1)):
            earliest = now
            if number >= rate_limits.NETWORK_WRITES:
                earliest = max(now, sent[number - rate_limits.NETWORK_WRITES] + rate_limits.NETWORK_SECONDS)
            # Each group's write takes a token too. Those can come as late as their cluster's first other write.
            for _ in range(1 + (number % (len(self._resources) - 1) == 0)):
                tokens = min(capacity, tokens + (earliest - now) * refill)
                now = earliest = earliest + max(0, 1 - tokens) / refill
                tokens = max(tokens, 1) - 1
            sent.append(now)
        return max(self.create(), now)
