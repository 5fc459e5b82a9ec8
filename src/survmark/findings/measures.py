"""What a measure says of itself."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Description:
    """How to name, print, judge and cite one of a measure's numbers."""

    label: str
    better: Literal["higher", "lower"] | None = None
    """None if neither is, as for a ratio that should be 1."""
    digits: int = 3
    """Decimals, of the percentage if `percent`."""
    percent: bool = False
    sources: tuple[str, ...] = ()
    """The papers that define it, each as a line in a list of references."""
    topic: str | None = None
    """The topic of the report that shows it. Without one, it gets a default table."""
    headline: bool = True
    """Whether it is in a study's table of the figures to quote."""


def base_name(measure: str) -> str:
    """The measure of which this is a difference or an average over time, or else itself."""
    return measure.removeprefix("delta_").removeprefix("integrated_")
