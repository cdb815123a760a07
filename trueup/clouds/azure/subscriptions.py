import re

from trueup.clouds.accounts import Accounts

_IN_AN_ID = re.compile(r"(?:^|[/\s])subscriptions/+([^/]+)/+(?:resourceGroups|providers)/", re.IGNORECASE)


def _named_by(field: str, text: str) -> list[str]:
    return [text] if field == "subscriptionId" and text else _IN_AN_ID.findall(text)


SUBSCRIPTIONS = Accounts("subscription", "TRUEUP_AZURE_SUBSCRIPTIONS", "AZURE_SUBSCRIPTION_ID", _named_by)
