"""Small tools that tests share."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import survmark as sm
from survmark.models.regression.fit import Summary

FIXTURES = Path(__file__).parent / "reference" / "fixtures"


def stored(name):
    return json.loads((FIXTURES / name).read_text())


def pick(result, measure, column="estimate", **labels):
    """One column of the rows of a result that match."""
    table = result.table()
    for name, value in {"measure": measure, **labels}.items():
        table = table[table[name] == value]
    assert len(table), f"no rows for {measure} {labels}"
    return table[column].to_numpy()


def table_as_in_r(fitted):
    """A model's table. Under weights, `se` is the plain sandwich, with no leverage in it."""
    if fitted.summary.df is None:
        return fitted.table()
    usual = Summary.from_information
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Summary, "from_information", lambda *a, leverage, **others: usual(*a, **others)
        )
        plain = fitted.model.prepare(fitted.fitter.sample).summarise()
    return fitted.table().assign(se=plain.table()["se"])


def cohort_of(time, event, **columns):
    """Event codes: 0 censored, 1 the event, 2 competing. A column `w` holds sampling weights."""
    return sm.Cohort(
        pd.DataFrame({"time": time, "event": event, **columns}),
        time="time",
        event="event",
        event_values=1,
        competing_values=2 if 2 in list(event) else None,
        weights="w" if "w" in columns else None,
    )


def random_columns(seed, n=150, *, competing=False, tied=True):
    """Times, events, two covariates and two columns of risks, for `cohort_of`."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n)).round(1 if tied else 9)
    times = [rng.exponential(4, n), rng.exponential(2 * np.exp(-0.8 * x - 0.5 * z))]
    times += [rng.exponential(5, n)] * competing
    time = np.min(times, axis=0)
    return pd.DataFrame(
        {
            "time": np.ceil(time * 5) / 5 if tied else time,
            "event": np.argmin(times, axis=0),
            "x": x,
            "z": z,
            "old": 1 / (1 + np.exp(0.5 - 0.6 * z)),
            "new": 1 / (1 + np.exp(0.5 - x - 0.6 * z)),
        }
    )
