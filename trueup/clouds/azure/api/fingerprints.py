"""Reduces Azure's answers to fingerprints, which are the same whether a resource was read by itself or was listed."""

from collections.abc import Mapping

from trueup.model.base import Json, digest_of

_LENGTH = 10


def of_body(body: object) -> str:
    """Go by the etag where there is one. Azure does not promise that tags and the provisioning state move it."""
    if isinstance(body, dict) and (etag := body.get("etag")):
        body = [etag, body.get("tags") or {}, (body.get("properties") or {}).get("provisioningState")]
    elif isinstance(body, dict) and "statuses" in body:
        body = _health_in(body)
    elif isinstance(body, dict) and isinstance(body.get("id"), str):
        body = body | {"id": body["id"].lower()}  # A subscription's listing can spell a group's name in upper case.
    return digest_of({"body": body})[:_LENGTH]


def of_members(by_id: Mapping[str, str]) -> str:
    """Return the fingerprint of a listing, given that of each resource in it by its id in lower case."""
    return digest_of(dict(by_id))[:_LENGTH]


def _health_in(instance_view: Json) -> list[object]:
    """Return the parts of a machine's instance view that its health is judged by. Others hold times that move on."""
    codes = sorted(str(status.get("code")) for status in instance_view["statuses"] or [])
    probe = ((instance_view.get("vmHealth") or {}).get("status") or {}).get("code")
    return [codes, probe, instance_view.get("maintenanceRedeployStatus")]
