"""The `/_sim/` API, by which a test looks at the clouds and makes them misbehave."""

from collections.abc import Sequence

from trueup.sim.cloud import Call, Cloud, Reply
from trueup.sim.faults import Fault, Faults, Holds
from trueup.sim.log import RequestLog

PREFIX = "/_sim/"


class Controls:
    def __init__(self, clouds: Sequence[Cloud]) -> None:
        self.faults = Faults()
        self.holds = Holds()
        self.log = RequestLog()
        self._clouds = clouds

    def handle(self, call: Call) -> Reply:
        try:
            return self._answer(call)
        except ValueError as error:
            return Reply(400, {"error": {"code": "InvalidControl", "message": str(error)}})

    def _answer(self, call: Call) -> Reply:
        scope = call.query.get("scope", "").lower()
        match call.method, call.path.removeprefix(PREFIX).rstrip("/"):
            case "GET", "resources":
                return Reply(200, {id: body for cloud in self._clouds for id, body in cloud.resources(scope).items()})
            case "GET", "requests":
                return Reply(200, [entry.describe() for entry in self.log.within(scope)])
            case "DELETE", "requests":
                self.log.clear(scope)
                return Reply(200, {})
            case "POST", "faults":
                fault = Fault.model_validate(call.json())
                self.faults.add(fault)
                return Reply(200, fault.model_dump(mode="json"))
            case "GET", "faults":
                return Reply(200, [fault.model_dump(mode="json") for fault in self.faults.within(scope)])
            case "DELETE", "faults":
                self.faults.clear(scope)
                return Reply(200, {})
            case "GET", "held":
                return Reply(200, [held.describe() for held in self.holds.within(scope)])
            case "POST", "release":
                return Reply(200, [held.describe() for held in self.holds.release(scope)])
        for cloud in self._clouds:
            if reply := cloud.control(call):
                return reply
        message = f"There is no control {call.method} {call.path}."
        return Reply(404, {"error": {"code": "UnknownControl", "message": message}})
