"""Finds the clusters that match a selector and the filters of `trueup list`."""

from trueup.clouds.registry import cloud_name
from trueup.manifest.validation import suggestion
from trueup.model.errors import Refused, TrueupError
from trueup.model.listing import Listing
from trueup.model.selector import Selector
from trueup.model.status import Phase
from trueup.temporal.cluster_client import ClusterClient
from trueup.temporal.fan_out import fan_out
from trueup.temporal.fleet import Fleet


async def find_clusters(
    clusters: ClusterClient,
    selector: str | None,
    phase: Phase | str | None,
    cloud: str | None,
    location: str | None,
    *,
    failed: bool,
) -> list[Listing]:
    """Return what `Client.list` does."""
    by_label = None if selector is None else Selector.parse(selector)
    if phase and (phase := parse_phase(phase)).final and phase is not Phase.FAILED:
        raise Refused(f"a cluster that is {phase} is no longer managed, and so is not listed. Ask for its status")
    filters = {"phase": phase, "cloud": cloud and cloud_name(cloud), "location": location}
    wanted = {field: _fold(value) for field, value in filters.items() if value}
    fleet = Fleet(clusters.temporal, clusters.task_queue)
    found = [
        cluster
        for cluster in await fleet.clusters(failed=failed or phase is Phase.FAILED)
        if all(_fold(getattr(cluster, field)) == value for field, value in wanted.items())
    ]
    if by_label is None:
        return found
    # A selector that went by some of the labels could pause the wrong cluster, or miss the right one.
    incomplete = {cluster.name: cluster for cluster in found if not cluster.has_all_labels}
    for name, managed in (await fan_out(incomplete, clusters.managed)).items():
        if isinstance(managed, TrueupError):
            raise managed
        if managed and managed.stored:
            cluster = incomplete[name]
            cluster.uid, cluster.labels, cluster.omitted_labels = managed.owner.uid, managed.stored.labels, 0
    return [cluster for cluster in found if cluster.has_all_labels and by_label.matches(cluster.labels)]


def parse_phase(text: str) -> Phase:
    """Return the phase that a user typed. A misspelt one is refused, since a wait for it would never end."""
    found = next((phase for phase in Phase if _fold(phase) == _fold(text)), None)
    if found is None:
        raise Refused(f"{text} is not a phase. {suggestion(text, list(Phase))}")
    return found


def _fold(text: str) -> str:
    """Return text without spaces or capitals, so that `West Europe` matches `westeurope`."""
    return "".join(text.split()).lower()
