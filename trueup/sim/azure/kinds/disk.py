"""Managed disks."""

import re

from trueup.sim.azure.errors import ArmError, invalid
from trueup.sim.azure.kind import Timing, Unversioned, Versions, Write, guid_of, require_range
from trueup.sim.azure.operations import timestamp
from trueup.sim.azure.resource import Resource
from trueup.sim.azure.world import World
from trueup.sim.cloud import Json

IMAGE_GIGABYTES = 30
_SOURCE = ("createOption", "sourceResourceId", "sourceUri", "imageReference.id", "galleryImageReference.id")
# Largest size in GiB, tier, IOPS, MB/s.
_PREMIUM_TIERS = (
    (4, "P1", 120, 25),
    (8, "P2", 120, 25),
    (16, "P3", 120, 25),
    (32, "P4", 120, 25),
    (64, "P6", 240, 50),
    (128, "P10", 500, 100),
    (256, "P15", 1100, 125),
    (512, "P20", 2300, 150),
    (1024, "P30", 5000, 200),
    (2048, "P40", 7500, 250),
    (4096, "P50", 7500, 250),
    (8192, "P60", 16000, 500),
    (16384, "P70", 18000, 750),
    (32767, "P80", 20000, 900),
)


class ComputeKind(Unversioned):
    patches_tags_only = False
    operations = ("operations", "operations")

    def timing(self, write: Write, resource: Resource) -> Timing | None:
        return self.create

    def busy(self, head: Resource) -> ArmError | None:
        return ArmError(409, "OperationNotAllowed", f"The operation is not allowed while {head.name} is {head.state}.")

    def in_use(self, resource: Resource, user: Resource) -> ArmError:
        return ArmError(
            409, "OperationNotAllowed", f"{resource.name} cannot be deleted: it is attached to VM {user.id}."
        )


class Disk(ComputeKind):
    type = "Microsoft.Compute/disks"
    model = "compute.Disk"
    # Azure's reference lists no dot, but its portal says that one is taken anywhere but at either end.
    names = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,78}[A-Za-z0-9_])?")
    defaults = {
        "encryption": {"type": "EncryptionAtRestWithPlatformKey"},
        "networkAccessPolicy": "AllowAll",
        "publicNetworkAccess": "Enabled",
    }
    versions = {"publicNetworkAccess": Versions("2021-04-01")}
    required = ("creationData.createOption",)
    immutable = dict.fromkeys(
        ("zones", *(f"properties.creationData.{part}" for part in _SOURCE)), "PropertyChangeNotAllowed"
    )
    create, delete = Timing(0.1, 2), Timing(0.1)
    created_status = updated_status = 202
    operations = ("DiskOperations", "DiskOperations")

    def prepare(self, write: Write, resource: Resource) -> None:
        properties = resource.properties
        resource.body["sku"] = {"name": resource.at("sku.name") or "Standard_LRS"}
        if properties["creationData"]["createOption"] == "Empty" and "diskSizeGB" not in properties:
            raise invalid("InvalidParameter", "Required parameter 'diskSizeGB' is missing.")
        before = write.previous(resource, "properties.diskSizeGB")
        properties.setdefault("diskSizeGB", before or IMAGE_GIGABYTES)
        require_range(resource, "diskSizeGB", 1, 32767, "InvalidParameter")
        if len(resource.body.get("zones", [])) > 1:
            raise invalid("InvalidParameter", f"{resource.id} can be in one zone at most.")
        if before and properties["diskSizeGB"] < before:
            properties["diskSizeGB"] = before
            write.failure = invalid(
                "InvalidParameter", f"Disk {resource.name} cannot be made smaller than {before} GB."
            )

    def poll_after(self, polls: int) -> int | None:
        return 2

    def missing(self, id: str) -> ArmError:
        """Recorded just after a delete. Resource Manager's own ResourceNotFound is as likely, and is the same 404."""
        return ArmError(404, "NotFound", f"Disk {id.rpartition('/')[2]} is not found.")

    def show(self, world: World, resource: Resource, body: Json, version: str) -> None:
        properties, sku = body["properties"], resource.body["sku"]["name"]
        size, machines = properties["diskSizeGB"], world.users(resource, "virtualMachines")
        body["sku"] = {"name": sku, "tier": next((tier for tier in ("Premium", "Ultra") if tier in sku), "Standard")}
        iops, throughput = 500, 100 if sku.startswith("StandardSSD") else 60
        if sku.startswith("Premium_"):
            _, tier, iops, throughput = next(row for row in _PREMIUM_TIERS if size <= row[0])
            properties.setdefault("tier", tier)
        properties.setdefault("diskIOPSReadWrite", iops)
        properties.setdefault("diskMBpsReadWrite", throughput)
        properties |= {
            "timeCreated": timestamp(resource.created),
            "diskState": "Attached" if machines else "Unattached",
            "diskSizeBytes": size * 2**30,
            "uniqueId": guid_of(resource.serial),
        }
        if machines:
            body["managedBy"] = machines[0].id
