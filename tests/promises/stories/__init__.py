"""The stories that the crash matrix runs."""

from tests.promises.stories.azure_core import BORROWED, OWN, TAKEN_OVER

STORIES = [
    OWN,
    BORROWED,
    TAKEN_OVER,
]
