from pydantic import Field

from trueup.model.base import Json, Model


class Intent(Model):
    """The checkpoint of a create. The workflow records it before the call is sent, and again with the new id."""

    token: str  # new each time, since an old one would resolve to its tombstone
    like: Json = Field(default_factory=dict)  # filters that select what the call makes
    before: list[str] = Field(default_factory=list)  # the ids that they selected beforehand
    lost: int = 0  # calls whose outcome was never learnt
    made: str = ""
    at: float  # when this was last added to, in seconds since the epoch

    def checkpoint(self) -> Json:
        return self.model_dump(mode="json", exclude_defaults=True)
