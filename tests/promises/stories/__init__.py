"""The stories that the crash matrix runs."""

from tests.promises.stories.azure_connected import CONNECTED
from tests.promises.stories.azure_core import BORROWED, HARSH_TENANT, OWN, TAKEN_OVER
from tests.promises.stories.azure_networks import SPOKE
from tests.promises.stories.azure_pool import POOL

STORIES = [
    OWN,
    BORROWED,
    TAKEN_OVER,
    SPOKE,
    HARSH_TENANT,
    CONNECTED,
    POOL,
]
