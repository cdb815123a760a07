"""Virtual machines and availability sets."""

import base64
import copy
import hashlib
import re
import time
from collections.abc import Mapping

from trueup.sim.azure import catalog, regions
from trueup.sim.azure.errors import ArmError, invalid
from trueup.sim.azure.kind import Kind, Timing, Write, guid_of, require_range
from trueup.sim.azure.kinds import machine_disks
from trueup.sim.azure.kinds.disk import ComputeKind
from trueup.sim.azure.kinds.network_interface import reserve
from trueup.sim.azure.operations import timestamp
from trueup.sim.azure.resource import GROUP, NAME, Resource, dig, in_upper_case
from trueup.sim.azure.world import World
from trueup.sim.cloud import Json

MAX_CUSTOM_DATA = 87380
_SIZE = "properties.hardwareProfile.vmSize"
_INTERFACES = "properties.networkProfile.networkInterfaces"
_PATCHING = {"patchMode": "ImageDefault", "assessmentMode": "ImageDefault"}


class AvailabilitySet(ComputeKind):
    type = "Microsoft.Compute/availabilitySets"
    model = "compute.AvailabilitySet"
    has_state = False
    defaults = {"platformUpdateDomainCount": 5, "platformFaultDomainCount": 2}
    immutable = dict.fromkeys((f"properties.{member}" for member in defaults), "PropertyChangeNotAllowed")
    create = delete = None
    created_status = 200

    def prepare(self, write: Write, resource: Resource) -> None:
        resource.body.setdefault("sku", {"name": "Classic"})
        resource.properties.pop("virtualMachines", None)
        most = 3 if resource.at("sku.name") != "Aligned" else regions.fault_domains(resource.body["location"])
        require_range(resource, "platformFaultDomainCount", 1, most, "InvalidParameter")
        require_range(resource, "platformUpdateDomainCount", 1, 20, "InvalidParameter")

    def accepted(self, body: Json) -> Json:
        del body["properties"]["virtualMachines"]
        return body

    def show(self, world: World, resource: Resource, body: Json, version: str) -> None:
        body["properties"]["virtualMachines"] = [
            {"id": in_upper_case(each.id, GROUP, NAME)} for each in world.users(resource)
        ]


class VirtualMachine(ComputeKind):
    type = "Microsoft.Compute/virtualMachines"
    model = "compute.VirtualMachine"
    names = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,62}[A-Za-z0-9_])?")
    required = ("hardwareProfile.vmSize", "networkProfile.networkInterfaces", "storageProfile")
    immutable = dict.fromkeys(
        (
            "zones",
            "properties.priority",
            "properties.availabilitySet.id",
            "properties.osProfile.adminUsername",
            "properties.osProfile.computerName",
            "properties.osProfile.linuxConfiguration.ssh",
            "properties.storageProfile.osDisk.name",
            "properties.storageProfile.osDisk.createOption",
            *(
                f"properties.storageProfile.imageReference.{part}"
                for part in ("id", "publisher", "offer", "sku", "version")
            ),
        ),
        "PropertyChangeNotAllowed",
    )
    create, delete = Timing(38, 10), Timing(30, 10)
    creating_state = "Creating"
    overlap = "supersede"

    def prepare(self, write: Write, resource: Resource) -> None:
        size = catalog.size_named(resource.at(_SIZE))
        if len(resource.body.get("zones", [])) > 1:
            raise invalid("InvalidParameter", f"{resource.id} can be in one zone at most.")
        interfaces = _interfaces(write, resource)
        _choose_image(write, resource)
        disks = machine_disks.attach(write, resource, size)
        _complete_os_profile(write, resource)
        used = [*interfaces, *disks, *_availability_set(write.world, resource)]
        write.world.link(resource, (each.key for each in used), resource.releasing)
        if resource.properties.get("priority") == "Spot":
            resource.properties.setdefault("evictionPolicy", "Deallocate")
        if not resource.hidden.get("booted") or write.previous(resource, _SIZE) != resource.at(_SIZE):
            try:
                _allocate(write, resource, size)
            except ArmError:
                if resource.key not in write.before:
                    for interface in interfaces:
                        reserve(write.world, interface, resource)
                raise

    def timing(self, write: Write, resource: Resource) -> Timing | None:
        return Timing(8) if resource.key in write.before else self.create

    def poll_after(self, polls: int) -> int | None:
        return 30 if polls == 1 else None

    def etag(self, resource: Resource, revision: int) -> str | None:
        return f'"{revision - resource.serial}"'

    def precondition(self, write: Write, if_match: str | None, if_none_match: str | None, etag: str | None) -> None:
        if if_none_match == "*" and etag:
            raise ArmError(412, "PreconditionFailed", "The virtual machine exists already.")
        Kind.precondition(self, write, if_match, None, etag)

    def settle(self, world: World, resource: Resource) -> None:
        resource.hidden["booted"] = True

    def removed(self, world: World, resource: Resource) -> None:
        for entry in resource.at(_INTERFACES):
            if interface := world.get(entry["id"]):
                if dig(entry, "properties.deleteOption") == "Delete":
                    world.destroy(interface)
                elif not resource.hidden.get("booted"):
                    reserve(world, interface, resource)
        for entry in machine_disks.entries(resource):
            if entry["deleteOption"] == "Delete" and (disk := world.get(entry["managedDisk"]["id"])):
                world.destroy(disk)

    def show(self, world: World, resource: Resource, body: Json, version: str) -> None:
        properties = body["properties"]
        properties["vmId"] = guid_of(resource.serial)
        if version >= "2021-11-01":
            properties["timeCreated"] = timestamp(resource.created)
        if version < "2023-09-01":
            del body["etag"]
        if version < "2021-07-01":
            storage = properties["storageProfile"] = copy.deepcopy(properties["storageProfile"])
            for entry in (storage["osDisk"], *storage["dataDisks"]):
                del entry["deleteOption"]

    def check_listing(self, query: Mapping[str, str]) -> None:
        if "instanceview" in query.get("$expand", "").lower():
            message = (
                "Expand Instance View is only supported when Virtual Machine Scale Set resource filter is applied."
            )
            raise invalid("BadRequest", message)

    def answer(
        self, world: World, resource: Resource, body: Json, query: Mapping[str, str], *, across_groups: bool
    ) -> Json:
        status_only = across_groups and query.get("statusOnly", "").lower() == "true"
        if status_only:
            # This listing gives the run-time status in place of the model.
            body = {member: body[member] for member in ("name", "id", "type", "location")}
            body["properties"] = {"vmId": guid_of(resource.serial), "provisioningState": resource.state}
        if status_only or "instanceview" in query.get("$expand", "").lower():
            body["properties"]["instanceView"] = instance_view(world, resource)
        if across_groups:
            body["id"] = in_upper_case(body["id"], GROUP)
        return body


def instance_view(world: World, machine: Resource) -> Json:
    def status(code: str, display: str, level: str = "Info") -> Json:
        return {"code": code, "level": level, "displayStatus": display}

    hidden, state, when = machine.hidden, machine.state.lower(), {"time": timestamp(machine.created)}
    statuses = [
        status(f"ProvisioningState/{state}", f"Provisioning {state}", "Error" if state == "failed" else "Info") | when
    ]
    if hidden.get("booted") or state == "creating":
        power = hidden.get("power", "running" if hidden.get("booted") else "starting")
        statuses.append(status(f"PowerState/{power}", f"VM {power}"))
    provisioned = [status("ProvisioningState/succeeded", "Provisioning succeeded") | when]
    image = machine.at("properties.storageProfile.imageReference") or {}
    view: Json = {
        "computerName": machine.at("properties.osProfile.computerName"),
        "disks": [{"name": entry["name"], "statuses": provisioned} for entry in machine_disks.entries(machine)],
        "hyperVGeneration": catalog.generation(image.get("sku", "")),
        "statuses": statuses,
    }
    if hidden.get("booted") and "power" not in hidden:
        agent = status("ProvisioningState/succeeded", "Ready") | when | {"message": "Guest Agent is running"}
        if hidden.get("unhealthy"):
            agent = status("ProvisioningState/Unavailable", "Not Ready", "Warning") | when
            view["vmHealth"] = {"status": status("HealthState/unhealthy", "Unhealthy", "Error")}
        view["vmAgent"] = {"vmAgentVersion": "2.15.0.1", "statuses": [agent], "extensionHandlers": []}
        if image.get("publisher", "").lower() == "canonical":
            view |= {"osName": "ubuntu", "osVersion": image.get("exactVersion", "").rpartition(".")[0]}
    if announced := hidden.get("maintenance"):
        day = 86400
        view["maintenanceRedeployStatus"] = {
            "isCustomerInitiatedMaintenanceAllowed": True,
            "preMaintenanceWindowStartTime": timestamp(announced),
            "preMaintenanceWindowEndTime": timestamp(announced + 7 * day),
            "maintenanceWindowStartTime": timestamp(announced + 8 * day),
            "maintenanceWindowEndTime": timestamp(announced + 9 * day),
            "lastOperationResultCode": "None",
        }
    return view


def befall(world: World, machine: Resource, event: str, now: float) -> None:
    """What the platform does to a VM unasked."""
    world.changed(machine)
    match event:
        case "maintenance":
            machine.hidden["maintenance"] = now
        case "unhealthy":
            machine.hidden["unhealthy"] = True
        case "stop":
            machine.hidden["power"] = "stopped"
        case "recover":
            for trouble in ("maintenance", "unhealthy", "power"):
                machine.hidden.pop(trouble, None)
        case "evict" if machine.properties.get("priority") != "Spot":
            raise ValueError(f"{machine.id} is not a spot machine, so it cannot be evicted")
        case "evict" if machine.properties["evictionPolicy"] == "Delete":
            world.destroy(machine)
        case "evict":
            machine.hidden["power"] = "deallocated"


def _interfaces(write: Write, machine: Resource) -> list[Resource]:
    found = []
    for entry in machine.at(_INTERFACES):
        interface = write.world.get(entry.get("id", ""))
        if (
            not interface
            or interface.kind.collection != "networkInterfaces"
            or interface.body["location"] != machine.body["location"]
        ):
            raise ArmError(404, "NotFound", f"Resource {entry.get('id')} not found.")
        if any(user is not machine for user in write.world.users(interface)):
            raise invalid("NicInUse", f"Network Interface {interface.id} is used by an existing resource.")
        if interface.hidden.get("reservedUntil", 0) > time.time() and interface.hidden["reservedFor"] != machine.key:
            raise invalid("NicReservedForAnotherVm", f"{interface.id} is reserved for another Virtual Machine.")
        if interface.state != "Succeeded":
            message = f"Resource {interface.id} used by {machine.id} is not in Succeeded state."
            raise ArmError(429, "RetryableError", message, detail="ReferencedResourceNotProvisioned")
        if entry.get("properties") == {}:
            del entry["properties"]
        found.append(interface)
    return found


def _availability_set(world: World, machine: Resource) -> list[Resource]:
    id = machine.at("properties.availabilitySet.id")
    if id is None:
        return []
    found = world.get(id)
    if found is None or found.kind.type != AvailabilitySet.type:
        raise ArmError(404, "NotFound", f"The availability set {id} cannot be found.")
    if "zones" in machine.body or machine.properties.get("priority") == "Spot":
        raise invalid("BadRequest", "A VM in an availability set can be neither zonal nor spot.")
    if found.at("sku.name") != "Aligned":
        raise ArmError(
            409, "OperationNotAllowed", "A VM with managed disks needs an availability set with the Aligned SKU."
        )
    return [found]


def _choose_image(write: Write, machine: Resource) -> None:
    storage = machine.properties["storageProfile"]
    image = storage.get("imageReference")
    if not image and dig(storage, "osDisk.createOption") != "Attach":
        raise invalid("InvalidParameter", "Required parameter 'imageReference' is missing.")
    if not image or image.keys() & {"id", "communityGalleryImageId", "sharedGalleryImageId"}:
        return
    kept = write.previous(machine, "properties.storageProfile.imageReference.exactVersion")
    image["exactVersion"] = kept or catalog.exact_version(write.tenant, image)


def _complete_os_profile(write: Write, machine: Resource) -> None:
    if machine.at("properties.storageProfile.osDisk.createOption") == "Attach":
        return
    before = write.previous(machine, "properties.osProfile")
    profile = machine.properties["osProfile"] = copy.deepcopy(before or {}) | machine.properties.get("osProfile", {})
    password, custom_data = profile.pop("adminPassword", None), profile.pop("customData", None)
    digest = hashlib.sha256(ascii(custom_data).encode()).hexdigest()
    if machine.hidden.setdefault("customData", digest) != digest and custom_data:
        raise ArmError(409, "PropertyChangeNotAllowed", "Changing property 'osProfile.customData' is not allowed.")
    try:
        base64.b64decode(custom_data or "", validate=True)
    except ValueError:
        raise invalid("InvalidParameter", "Custom data in OSProfile must be in Base64 encoding.") from None
    if len(custom_data or "") > MAX_CUSTOM_DATA:
        raise invalid(
            "InvalidParameter", f"Custom data in OSProfile has a maximum length of {MAX_CUSTOM_DATA} characters."
        )
    if profile.get("adminUsername", "root").lower() in ("root", "admin", "administrator", "user", "test", "guest", ""):
        raise invalid("InvalidParameter", "The Admin Username is missing, or is one that is not allowed.")
    if len(profile.setdefault("computerName", machine.name)) > 64:
        raise invalid("InvalidParameter", "A Linux host name cannot exceed 64 characters in length.")
    keys = dig(profile, "linuxConfiguration.ssh.publicKeys") or []
    for key in keys:
        if not key.get("keyData", "").startswith(("ssh-rsa ", "ssh-ed25519 ")):
            raise invalid(
                "InvalidParameter", "The value of parameter linuxConfiguration.ssh.publicKeys.keyData is invalid."
            )
        if key.get("path") != f"/home/{profile['adminUsername']}/.ssh/authorized_keys":
            raise invalid(
                "InvalidParameter", "The path of an SSH key must be /home/<adminUsername>/.ssh/authorized_keys."
            )
    if not (before or password or keys):
        raise invalid("InvalidParameter", "Authentication using either SSH or a password must be enabled.")
    for member, value in (("secrets", []), ("allowExtensionOperations", True), ("requireGuestProvisionSignal", True)):
        profile.setdefault(member, value)
    if machine.at("properties.storageProfile.osDisk.osType") == "Linux":
        defaults = {"disablePasswordAuthentication": False, "provisionVMAgent": True, "patchSettings": dict(_PATCHING)}
        profile["linuxConfiguration"] = defaults | profile.get("linuxConfiguration", {})


def _allocate(write: Write, machine: Resource, size: catalog.Size) -> None:
    """Find the VM its cores: within the quota, and where there is capacity."""
    location, zone = machine.body["location"], next(iter(machine.body.get("zones", [])), None)
    if (quota := write.tenant.quota("cores")) is not None:
        machines = write.world.of_type(machine.subscription, machine.kind.type)
        needed = sum(catalog.size_named(each.at(_SIZE)).cores for each in machines if each.body["location"] == location)
        if needed > quota:
            message = "Operation could not be completed as it results in exceeding approved Total Regional Cores quota."
            raise ArmError(
                409, "OperationNotAllowed", f"{message} Current Limit: {quota}, New Limit Required: {needed}."
            )
    for shortage in write.tenant.no_capacity:
        if (shortage.size or size.name).lower() == size.name.lower() and shortage.zone in (None, zone):
            message = f"The requested VM size {size.name} is currently not available in location '{location}'"
            message += f" zone '{zone}'." if zone else "."
            if shortage.when == "request":
                raise ArmError(409, "SkuNotAvailable", message)
            write.failure = ArmError(409, "ZonalAllocationFailed" if zone else "AllocationFailed", message)
