"""Outscale as the server sees it: authenticate, throttle, validate, act, and validate the reply."""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable

from trueup.sim.cloud import Call, Json, Reply, Site
from trueup.sim.outscale import (
    contract,
    gateways,
    keypairs,
    load_balancers,
    nets,
    public_ips,
    reads,
    routing,
    security_groups,
    tags,
    vms,
)
from trueup.sim.outscale.errors import Code, Refusal, not_simulated
from trueup.sim.outscale.limits import Lockout, Throttle
from trueup.sim.outscale.region import Kind, Region, Resource
from trueup.sim.outscale.signature import Signature
from trueup.sim.outscale.timing import Timing

ACCESS_KEY = "SIMULATEDACCESSKEY00"
SECRET_KEY = "SIMULATEDSECRETKEY0000000000000000000000"

ACTIONS: dict[str, Callable[[Region, Json], Json]] = {
    **reads.ACTIONS,
    **tags.ACTIONS,
    **nets.ACTIONS,
    **gateways.ACTIONS,
    **public_ips.ACTIONS,
    **routing.ACTIONS,
    **security_groups.ACTIONS,
    **load_balancers.ACTIONS,
    **keypairs.ACTIONS,
    **vms.ACTIONS,
}

_PREFIX = "/api/v1/"
_TABLE = "outscale"
_CAN_FAIL_LATER = ("CreateNatService", "CreateLoadBalancer", "CreateVms")
_USUAL_CODES = {
    400: Code.INVALID_PARAMETER,
    401: Code.AUTHENTICATION_FAILED,
    409: Code.INVALID_STATE,
    413: Code.INVALID_PARAMETER,
    429: Code.ACCOUNT_THROTTLED,
}


class Outscale:
    """One account in each region. The signature's scope says which region a call is for."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._timing = Timing.of(site.profile)
        self._lockouts: defaultdict[str, Lockout] = defaultdict(Lockout)
        self._throttles: defaultdict[str, Throttle] = defaultdict(Throttle)
        self._regions: dict[str, Region] = {}
        for name, saved in site.store.load(_TABLE).items():
            resources = [Resource(**fields | {"kind": Kind(fields["kind"])}) for fields in saved]
            self._regions[name] = Region(name, self._timing, {resource.key: resource for resource in resources})

    def env(self) -> dict[str, str]:
        return {
            "OSC_ENDPOINT_API": self._site.url + _PREFIX.rstrip("/"),
            "OSC_ACCESS_KEY": ACCESS_KEY,
            "OSC_SECRET_KEY": SECRET_KEY,
            "OSC_REGION": "eu-west-2",
        }

    def claims(self, path: str) -> bool:
        return path.startswith(_PREFIX)

    def account(self, call: Call) -> str:
        signature = Signature.parse(call.headers)
        return signature.region if signature else ""

    async def handle(self, call: Call) -> Reply:
        action = call.path.removeprefix(_PREFIX)
        try:
            region = self._region(self._authenticate(call))
            if self._site.profile.rate_limits:
                self._throttles[region.name].admit(action, region.now)
            request = _parse(action, call)
            answer = {} if request.pop("DryRun", False) else self._act(region, action, request, call)
        except Refusal as refusal:
            return _refuse(refusal, refusal.status)
        return Reply(200, _checked(f"{action}Response", answer))

    def error(self, status: int, code: str | None, message: str) -> Reply:
        if code is None:
            return _refuse(Refusal(_USUAL_CODES.get(status, Code.INTERNAL_ERROR), message), status)
        if code.isdecimal():
            return _refuse(Refusal(int(code), message), status)
        errors = [{"Code": code, "Type": "DefaultError", "Details": message}]
        return Reply(status, _checked("ErrorResponse", {"Errors": errors}), code=code)

    def control(self, call: Call) -> Reply | None:
        return None

    def resources(self, scope: str) -> dict[str, Json]:
        found: dict[str, Json] = {}
        for name, known in self._regions.items():
            if scope not in name and not any(scope in resource.id.lower() for resource in known.resources.values()):
                continue
            for resource in self._region(name).resources.values():
                if not resource.is_tombstone and (scope in name or scope in resource.id.lower()):
                    # A load balancer has only its name, which another region may use too.
                    found[f"{resource.id}@{name}" if resource.id in found else resource.id] = resource.body
        return found

    def _region(self, name: str) -> Region:
        region = self._regions.setdefault(name, Region(name, self._timing))
        region.advance(time.time())
        nets.count_available_ips(region)
        return region

    def _authenticate(self, call: Call) -> str:
        if call.method != "POST":
            raise Refusal(Code.METHOD_NOT_ALLOWED)
        signature = Signature.parse(call.headers)
        if signature is None:
            raise Refusal(Code.AUTHENTICATION_FAILED)
        now, failure = time.time(), None
        if signature.access_key != ACCESS_KEY:
            failure = Refusal(Code.UNKNOWN_ACCESS_KEY)
        elif not signature.is_valid(SECRET_KEY, call.path, call.headers, call.body, now):
            failure = Refusal(Code.AUTHENTICATION_FAILED)
        self._lockouts[signature.region].attempt(failure, now)
        return signature.region

    def _act(self, region: Region, action: str, request: Json, call: Call) -> Json:
        region.just_started.clear()
        answer = ACTIONS[action](region, request)
        for resource in list(region.just_started):
            if call.failure and action in _CAN_FAIL_LATER:
                # Outscale has no failed state and no operation to ask: the resource just never comes up.
                region.retire(resource, resource.body["State"])
            if call.stall:
                call.stall(region.stall(resource))
        if not action.startswith("Read"):
            self._site.store.put(_TABLE, region.name, [vars(resource) for resource in region.resources.values()])
        return answer


def _parse(action: str, call: Call) -> Json:
    if not contract.is_documented(action):
        raise Refusal(Code.NO_SUCH_CALL, f"There is no call {action}.")
    if action not in ACTIONS:
        raise not_simulated(action, Code.NO_SUCH_CALL)
    try:
        request = call.json()
    except ValueError as error:
        raise Refusal(Code.INVALID_PARAMETER, f"The request cannot be read: {error}.") from None
    contract.check_request(action, request)
    return request


def _checked(schema: str, answer: Json) -> Json:
    body = answer | {"ResponseContext": {"RequestId": str(uuid.uuid4())}}
    contract.check_reply(schema, body)
    return body


def _refuse(refusal: Refusal, status: int) -> Reply:
    return Reply(status, _checked("ErrorResponse", refusal.body()), code=str(refusal.code))
