"""`pandas.read_csv` with floats that are exact to the last digit."""

from typing import Any

import pandas as pd

# pandas 3.1 made exact parsing the default, and deprecated the option.
_VERSION = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _VERSION < (3, 1) else {}


def read_exact_csv(source: Any, **options: Any) -> pd.DataFrame:
    table: pd.DataFrame = pd.read_csv(source, **options, **_EXACT)
    return table
