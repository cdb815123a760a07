"""A row of the table of results."""

from dataclasses import dataclass, field


@dataclass
class Row:
    """One measured figure. The names of its fields are the members of the JSON output."""

    measure: str
    value: float
    unit: str
    at_most: float | None = None
    """The target, if there is one."""
    floor: float | None = None
    """The best that any client could achieve, if that is known."""
    details: dict[str, object] = field(default_factory=dict)
    released: float | None = None
    """The same figure for the last release, from the same run."""

    @property
    def met(self) -> bool | None:
        return None if self.at_most is None else self.value <= self.at_most


def format_value(value: object) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return f"{value:,.0f}" if value >= 100 or value.is_integer() else f"{value:.3g}"
