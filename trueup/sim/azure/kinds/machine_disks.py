"""The disks of a VM: those that it attaches, and those that Azure makes for it."""

import copy
import uuid

from trueup.sim.azure import catalog, governance
from trueup.sim.azure.errors import ArmError, invalid
from trueup.sim.azure.kind import Write
from trueup.sim.azure.kinds.disk import IMAGE_GIGABYTES, Disk
from trueup.sim.azure.resource import Resource, dig
from trueup.sim.cloud import Json


def entries(machine: Resource) -> list[Json]:
    storage = machine.properties["storageProfile"]
    return [storage["osDisk"], *storage["dataDisks"]]


def attach(write: Write, machine: Resource, size: catalog.Size) -> list[Resource]:
    """Complete the VM's storage profile, and give the disks that it names."""
    storage = machine.properties["storageProfile"]
    before = write.previous(machine, "properties.storageProfile") or {}
    windows = "windows" in str(storage.get("imageReference", "")).lower()
    defaults = {"osType": "Windows" if windows else "Linux", "createOption": "FromImage", "caching": "ReadWrite"}
    system = storage["osDisk"] = defaults | before.get("osDisk", {}) | storage.get("osDisk", {})
    if system["createOption"] == "FromImage":
        smallest = 127 if windows else IMAGE_GIGABYTES
        if system.setdefault("diskSizeGB", smallest) < IMAGE_GIGABYTES:
            message = (
                f"The specified disk size {system['diskSizeGB']} GB is smaller than the {smallest} GB of the image."
            )
            raise ArmError(409, "OperationNotAllowed", message)
    system.setdefault("name", _name_of(system) or f"{machine.name[:37]}_OsDisk_1_{uuid.uuid4().hex}")
    if "diffDiskSettings" in system:
        system["deleteOption"] = "Delete"

    given = storage.get("dataDisks", before.get("dataDisks", []))
    luns = [entry.get("lun") for entry in given]
    if None in luns or len(set(luns)) < len(luns):
        raise invalid("InvalidParameter", f"Each data disk of {machine.id} needs a LUN of its own.")
    if len(given) > size.data_disks:
        raise ArmError(
            409, "OperationNotAllowed", f"A VM of size {size.name} takes {size.data_disks} data disks at most."
        )
    known = {entry["lun"]: entry for entry in before.get("dataDisks", [])}
    storage["dataDisks"] = [
        {"caching": "None", "toBeDetached": False} | known.get(each["lun"], {}) | each for each in given
    ]
    for entry in storage["dataDisks"]:
        entry.setdefault("name", _name_of(entry) or f"{machine.name[:37]}_disk{entry['lun'] + 2}_{uuid.uuid4().hex}")
    return [_disk(write, machine, size, entry) for entry in entries(machine)]


def _name_of(entry: Json) -> str:
    return str(dig(entry, "managedDisk.id") or "").rpartition("/")[2]


def _disk(write: Write, machine: Resource, size: catalog.Size, entry: Json) -> Resource:
    world, kind = write.world, write.world.kind_named(Disk.type)
    entry.setdefault("deleteOption", "Detach")
    managed = entry["managedDisk"] = dict(entry.get("managedDisk", {}))
    id = managed.get("id") or kind.id_for(machine.group_id, entry["name"])
    disk = world.get(id)
    if entry.get("createOption") == "Attach":
        if disk is None or disk.kind is not kind:
            raise ArmError(404, "NotFound", f"Disk {id} is not found.")
    elif disk is None:
        disk = _create(write, machine, size, entry)
    elif disk.key not in machine.releasing:
        message = f"Disk {disk.name} already exists in the resource group. Only CreateOption.Attach is supported."
        raise ArmError(409, "ConflictingUserInput", message)
    if any(user is not machine for user in world.users(disk)):
        raise ArmError(409, "ConflictingUserInput", f"Disk '{disk.id}' cannot be attached: another VM has it.")
    if disk.body.get("zones") != machine.body.get("zones") and not disk.at("sku.name").endswith("ZRS"):
        raise invalid("BadRequest", f"Disk {disk.id} cannot be attached to the VM, because it is not in the same zone.")
    if disk.at("sku.name").startswith("Premium") and not size.premium:
        message = f"Storage account type {disk.at('sku.name')} is not supported for VM size {size.name}."
        raise invalid("InvalidParameter", message)
    managed |= {"id": disk.id, "storageAccountType": disk.at("sku.name")}
    entry["diskSizeGB"] = disk.properties["diskSizeGB"]
    return disk


def _create(write: Write, machine: Resource, size: catalog.Size, entry: Json) -> Resource:
    """A disk made for a VM has none of its tags, and outlives it unless its deleteOption says otherwise."""
    kind = write.world.kind_named(Disk.type)
    if not kind.names.fullmatch(entry["name"]) or "createOption" not in entry:
        raise invalid("InvalidParameter", f"Disk '{entry['name']}' has an invalid name, or no createOption.")
    properties = copy.deepcopy(kind.defaults) | {"creationData": {"createOption": entry["createOption"]}}
    properties |= {member: entry[member] for member in ("osType", "diskSizeGB") if member in entry}
    sku = entry["managedDisk"].get("storageAccountType", "Premium_LRS" if size.premium else "Standard_LRS")
    body: Json = {member: machine.body[member] for member in ("location", "zones") if member in machine.body}
    body |= {"sku": {"name": sku}, "properties": properties}
    governance.apply_tags(write.tenant, kind, body)
    disk = write.world.create(kind.id_for(machine.group_id, entry["name"]), kind, machine.parent, body)
    kind.prepare(write, disk)
    governance.check_policies(write, disk)
    return disk
