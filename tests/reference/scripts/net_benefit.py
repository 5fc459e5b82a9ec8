"""Reference net benefits. From the repository's root, after measures.R, with dcurves installed."""

import json
from importlib.metadata import version
from pathlib import Path

import pandas as pd
from dcurves import dca

FIXTURES = Path("tests/reference/fixtures")
data = pd.read_csv(FIXTURES / "measures.csv")
thresholds = [0.2, 0.3, 0.4, 0.5]
values = {"source": f"dcurves {version('dcurves')}", "horizon": 2.5, "thresholds": thresholds}
for time in ("smooth", "tied"):
    table = dca(data.copy(), "any", ["old", "new"], thresholds, time=2.5, time_to_outcome_col=time)
    values[time] = {name: list(part["net_benefit"]) for name, part in table.groupby("model")}
(FIXTURES / "net_benefit.json").write_text(json.dumps(values) + "\n")
