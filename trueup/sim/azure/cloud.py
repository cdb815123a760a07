"""Azure, as the server sees it."""

from trueup.sim.cloud import Call, Json, Reply, Site


class Azure:
    def __init__(self, site: Site) -> None:
        self._site = site

    def env(self) -> dict[str, str]:
        return {
            "TRUEUP_AZURE_ENDPOINT": self._site.url,
            "AZURE_AUTHORITY_HOST": self._site.url,
            "AZURE_TENANT_ID": "11111111-1111-1111-1111-111111111111",
            "AZURE_CLIENT_ID": "22222222-2222-2222-2222-222222222222",
            "AZURE_CLIENT_SECRET": "simulated-client-secret",
            "AZURE_SUBSCRIPTION_ID": "00000000-0000-0000-0000-000000000000",
            "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
        }

    def claims(self, path: str) -> bool:
        return True

    def account(self, call: Call) -> str:
        return ""

    async def handle(self, call: Call) -> Reply:
        return self.error(404, "NotFound", f"There is nothing at {call.path}.")

    def error(self, status: int, code: str | None, message: str) -> Reply:
        return Reply(status, {"error": {"code": code, "message": message}}, code=code)

    def control(self, call: Call) -> Reply | None:
        return None

    def resources(self, scope: str) -> dict[str, Json]:
        return {}
