"""One line of the table."""

from dataclasses import dataclass, field


@dataclass
class Row:
    measure: str
    value: float
    unit: str
    at_most: float | None = None  # the target
    floor: float | None = None
    details: dict[str, object] = field(default_factory=dict)

    @property
    def met(self) -> bool | None:
        return None if self.at_most is None else self.value <= self.at_most


def figure(value: object) -> str:
    if not isinstance(value, float):
        return "" if value is None else str(value)
    return f"{value:,.0f}" if value >= 100 or value.is_integer() else f"{value:.3g}"
