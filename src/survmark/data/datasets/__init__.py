"""The example data. Sources and columns are in docs/datasets.md."""

from importlib.resources import files

import pandas as pd

from survmark.errors import check_choice
from survmark.files.exact_csv import read_exact_csv

DATASETS = ("pbc", "flchain", "rotterdam", "gbsg", "kidney_simulated")

# R's order of levels, where it is not alphabetical: the first is a model's reference.
_LEVELS = {("pbc", "sex"): ["m", "f"], ("rotterdam", "size"): ["<=20", "20-50", ">50"]}


def load_dataset(name: str) -> pd.DataFrame:
    """Return a fresh copy of an example data set.

    "pbc", "flchain", "rotterdam" and "gbsg" are real cohorts from R's `survival` package, with
    its column names, row order and factor levels. "kidney_simulated" is a simulated trial.
    """
    check_choice("The data set's name", name, DATASETS)
    with (files(__name__) / f"{name}.csv").open("rb") as file:
        table = read_exact_csv(file)
    for column in table.select_dtypes(exclude="number"):
        table[column] = pd.Categorical(table[column], categories=_LEVELS.get((name, str(column))))
    return table
