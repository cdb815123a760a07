"""Keypairs."""

import base64
import hashlib
import re

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from trueup.sim.cloud import Json
from trueup.sim.outscale.errors import Code, Refusal
from trueup.sim.outscale.parameters import exactly_one
from trueup.sim.outscale.region import Kind, Region, Resource, not_found


def get_by_name(region: Region, name: str) -> Resource:
    if found := region.live(Kind.KEYPAIR, KeypairName=name):
        return found[0]
    raise not_found(Kind.KEYPAIR, name)


def _imported(encoded: str) -> serialization.SSHPublicKeyTypes:
    try:
        return serialization.load_ssh_public_key(base64.b64decode(encoded, validate=True))
    except (ValueError, UnsupportedAlgorithm):
        raise Refusal(Code.INVALID_KEY, "PublicKey is an OpenSSH public key in Base64.") from None


def create_keypair(region: Region, request: Json) -> Json:
    name = request["KeypairName"]
    if not re.fullmatch(r"[ -~]{1,255}", name):
        raise Refusal(Code.INVALID_NAME, "A keypair's name has 1 to 255 printable ASCII characters.")
    if region.live(Kind.KEYPAIR, KeypairName=name):
        raise Refusal(Code.DUPLICATE_KEY)
    shown_once = {}
    if "PublicKey" in request:
        public_key = _imported(request["PublicKey"])
    else:
        key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        public_key = key.public_key()
        shown_once["PrivateKey"] = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        ).decode()
    key_type, blob = public_key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).split()
    fingerprint = hashlib.md5(base64.b64decode(blob), usedforsecurity=False).digest().hex(":")
    body = {"KeypairName": name, "KeypairType": key_type.decode(), "KeypairFingerprint": fingerprint}
    return {"Keypair": region.add(Kind.KEYPAIR, body).body | shown_once}


def delete_keypair(region: Region, request: Json) -> Json:
    if exactly_one(request, "KeypairId", "KeypairName") == "KeypairId":
        region.remove(region.get(Kind.KEYPAIR, request["KeypairId"]))
    else:
        region.remove(get_by_name(region, request["KeypairName"]))
    return {}


ACTIONS = {"CreateKeypair": create_keypair, "DeleteKeypair": delete_keypair}
