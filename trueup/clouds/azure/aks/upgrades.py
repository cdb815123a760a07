"""The upgrades that AKS makes by itself, and the maintenance windows that it makes them in."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from trueup.clouds.azure.aks.kind import AKS_API, MANAGED_CLUSTER_TYPE
from trueup.clouds.azure.aks.node_pool_schema import NodePool
from trueup.clouds.azure.resources.builder import Builder
from trueup.clouds.azure.resources.ids import ArmId
from trueup.clouds.azure.resources.kind import Kind
from trueup.clouds.azure.resources.lenses import At
from trueup.clouds.azure.resources.section import AzureResource
from trueup.manifest.blanks import NOT_BLANK
from trueup.manifest.schema import ANY_CASE, Number, Section, Text, matching
from trueup.model.base import Json
from trueup.model.errors import Problem
from trueup.model.resource import Resource, Traits

_WINDOW = "properties.maintenanceWindow"

MAINTENANCE_WINDOW = Kind(
    name="maintenanceWindow",
    type=f"{MANAGED_CLUSTER_TYPE}/maintenanceConfigurations",
    api_version=AKS_API,
    traits=Traits(taggable=False, never_external=True, deleted_with_parent=True),
    fields={
        "schedule": At(f"{_WINDOW}.schedule"),
        "start": At(f"{_WINDOW}.startTime"),
        "hours": At(f"{_WINDOW}.durationHours"),
        "utcOffset": At(f"{_WINDOW}.utcOffset"),
    },
)


class _Channel(At):
    """An upgrade channel, which AKS leaves out of its answer if there has never been one."""

    def get(self, body: Json) -> Any:
        return super().get(body) or "none"


CHANNEL = _Channel("properties.autoUpgradeProfile.upgradeChannel")
FIELDS = {
    "upgrades.channel": CHANNEL,
    "upgrades.nodeOsChannel": _Channel("properties.autoUpgradeProfile.nodeOSUpgradeChannel"),
}
RESERVED = {"autoUpgradeProfile": "spec.upgrades"}
Day = Literal["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


class MaintenanceWindow(Section):
    """A recurring time in which AKS may begin an upgrade of its own."""

    day: Annotated[Annotated[Day, ANY_CASE] | None, NOT_BLANK] = None
    """The day of the week. Only `nodeOsWindow` can leave it out, to open every day."""
    every: Annotated[Number, Field(ge=1, le=4)] = 1
    """Every how many weeks it opens, or days if there is no `day`."""
    start: Annotated[Text, matching(r"([01][0-9]|2[0-3]):[0-5][0-9]", 'Write a time such as "02:00"')]
    """When it opens, such as `"02:00"`."""
    hours: Annotated[Number, Field(ge=4, le=24)] = 4
    """How long it stays open."""
    utc_offset: Annotated[Text, matching(r"[+-](0[0-9]|1[0-4]):[0-5][0-9]", 'Write one such as "+01:00"')] = "+00:00"
    """The offset from UTC of `start`. AKS knows no daylight saving time."""

    def schedule(self) -> Json:
        if self.day:
            return {"weekly": {"intervalWeeks": self.every, "dayOfWeek": self.day}}
        return {"daily": {"intervalDays": self.every}}


class Upgrades(Section):
    """What AKS upgrades by itself. None of it is drift."""

    channel: Annotated[Literal["none", "patch", "stable", "rapid", "node-image"], ANY_CASE, NOT_BLANK] = "none"
    """Which versions of Kubernetes AKS upgrades to."""
    window: Annotated[MaintenanceWindow | None, NOT_BLANK] = None
    """When it does so. Default: at any time."""
    node_os_channel: Annotated[Literal["None", "Unmanaged", "SecurityPatch", "NodeImage"], ANY_CASE, NOT_BLANK] = "None"
    """How AKS patches the nodes. With `None` or `Unmanaged`, trueup upgrades a pool's image in its windows."""
    node_os_window: Annotated[MaintenanceWindow | None, NOT_BLANK] = None
    """When AKS does so. Default: at any time."""

    @property
    def leaves_images_to_aks(self) -> bool:
        return self.node_os_channel in ("SecurityPatch", "NodeImage")


class _Options(AzureResource):
    """The options of a maintenance configuration, which follow its cluster's."""

    KIND = MAINTENANCE_WINDOW


def add_maintenance_windows(build: Builder, cluster: Resource, options: Upgrades) -> None:
    # AKS tells what a window is for by its name.
    windows = {
        "aksManagedAutoUpgradeSchedule": options.window,
        "aksManagedNodeOSUpgradeSchedule": options.node_os_window,
    }
    for name, window in windows.items():
        if window:
            arm_id = ArmId.parse(cluster.id).child(MAINTENANCE_WINDOW.type, name)
            located = build.locate_at(_Options.model_construct(adopt=cluster.adopt, drift=cluster.drift), arm_id)
            fields = {"schedule": window.schedule(), "start": window.start, "hours": window.hours}
            build.add(located, fields | {"utcOffset": window.utc_offset}, lock=cluster.lock)


def validate_upgrades(options: Upgrades, pools: Sequence[NodePool]) -> Iterator[Problem]:
    """Refuse a window that nothing would obey."""
    at = ("spec", "upgrades")
    if options.channel == "node-image" and options.node_os_channel != "NodeImage":
        yield Problem((*at, "channel"), "node-image needs `nodeOsChannel: NodeImage`, which does the same by itself")
    if options.window and options.channel == "none":
        yield Problem((*at, "window"), "is only for the upgrades of a channel. Set `channel`, or remove the window")
    if options.window and not options.window.day:
        yield Problem((*at, "window", "day"), "is required, since AKS takes a daily window only for nodeOsWindow")
    if options.node_os_window and not options.leaves_images_to_aks:
        remedy = "Set that to NodeImage or SecurityPatch, or give the pools disruption.windows"
        yield Problem((*at, "nodeOsWindow"), f"is only for the upgrades of nodeOsChannel. {remedy}")
    for index, pool in enumerate(pools):
        if pool.disruption.windows and options.leaves_images_to_aks:
            remedy = "Use upgrades.nodeOsWindow, or set that channel to None"
            path = ("spec", "nodePools", index, "disruption", "windows")
            yield Problem(
                path, f"would not hold back AKS, which upgrades images under upgrades.nodeOsChannel. {remedy}"
            )
