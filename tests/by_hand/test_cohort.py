import dataclasses
import io
import json
import pickle
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from survmark import Cohort, InputError, SurvmarkWarning
from survmark.data.columns import categories, describe_rows, missing_rows, numeric_column
from survmark.data.horizons import parse_horizons
from survmark.time_units import format_time


def cohort(status=(1, 0, 1), time=None, **options):
    time = range(len(status)) if time is None else time
    return Cohort({"t": time, "e": status}, time="t", event="e", **options)


def dated(starts, ends, **options):
    data = {"from": starts, "to": ends, "e": [1] * len(starts)}
    return Cohort(data, time="to", start="from", event="e", **options)


@pytest.mark.parametrize(
    ("status", "options", "expected"),
    [
        ([1, 1], {}, [1, 1]),
        ([True, False, None], {}, [1, 0, -1]),
        (["TRUE", "false", " "], {}, [1, 0, -1]),
        (pd.array([1, None, 0], dtype="Int64"), {}, [1, -1, 0]),
        ([1, 0], {"event_values": 0}, [0, 1]),
        ([1.0, 2.0, np.nan], {"event_values": "2"}, [0, 1, -1]),
        ([0, 1, 2], {"event_values": np.array([1, 2])}, [0, 1, 1]),
        ([0, 1, 2, 3], {"event_values": 2, "competing_values": [3, "1"]}, [0, 3, 1, 2]),
        ([0, 1, 2], {"event_values": 2, "censored_values": {0, 1}}, [0, 0, 1]),
        (["Alive", "Dead "], {"event_values": "Dead"}, [0, 1]),
        (pd.Categorical(["b", "a"], ["a", "b", "unused"]), {"event_values": "a"}, [0, 1]),
    ],
)
def test_status(status, options, expected):
    made = cohort(status, **options)
    assert made.status.tolist() == expected
    again = Cohort(made.data, **json.loads(json.dumps(made.settings())))
    assert again.status.tolist() == expected


@pytest.mark.parametrize(
    ("status", "options", "message"),
    [
        ([1, 2, 2], {}, r"1 \(1 row\), 2 \(2 rows\).*event_values"),
        ([0, 1, 2], {}, "event_values"),
        (["Alive", "Dead"], {}, r"'Alive' \(1 row\), 'Dead' \(1 row\)"),
        ([0, 1, 2], {"event_values": 2}, "leaves 0, 1 unexplained.*censored_values"),
        ([0, 1, 2], {"event_values": 2, "censored_values": 0}, "leaves 1 unexplained"),
        (["Dead", "Graft"], {"event_values": ["Dead", "grft"]}, "'grft', which never occurs"),
        ([0, 1], {"event_values": 1, "competing_values": "1.0"}, "named twice"),
        ([0, 1], {"event_values": []}, "event_values is empty"),
        ([0, 0], {}, "No row has an event"),
        ([None, None], {}, "no values"),
        ([0, 1], {"time": [1, None]}, "No row with an event"),
        ([1, 1], {"time": [1, -2]}, r"'t' is negative in row 2 \(-2\)"),
        ([1, 1], {"time": [np.inf, 1]}, "'t' is infinite .* row 1"),
        ([1, 1], {"time": ["1", ">60"]}, "'>60' in row 2"),
        ([1], {"time": ["31/01/2020"]}, "holds dates.*start"),
        ([1], {"time": pd.to_datetime(["2020-01-31"])}, "holds dates.*start"),
        ([1, 1], {"time": [1]}, "differ in length"),
        ([1], {"weights": "t"}, "both 't'"),
        ([1], {"weights": "ee"}, "Did you mean 'e'"),
        ([1], {"time_unit": "hours"}, "time_unit"),
        ([1], {"date_order": "dmy"}, "give start"),
        ([], {}, "no rows"),
    ],
)
def test_refusals(status, options, message):
    with pytest.raises(InputError, match=message):
        cohort(status, **options)


@pytest.mark.parametrize("name", ["CNSR", "censored"])
def test_a_censoring_flag_needs_event_values(name):
    data = {"t": [1, 2], name: [0, 1]}
    with pytest.raises(InputError, match="event_values"):
        Cohort(data, time="t", event=name)
    assert Cohort(data, time="t", event=name, event_values=0).status.tolist() == [1, 0]


def test_a_validation_cohort_may_lack_a_cause():
    development = cohort([0, 1, 2], event_values=1, competing_values=2)
    with pytest.warns(SurvmarkWarning, match="status 2"):
        assert Cohort({"t": [1, 2], "e": [0, 1]}, **development.settings()).n_causes == 2


def test_weights():
    def weighted(weights):
        return Cohort(
            {"t": [1, 2, 3], "e": [1, 0, 1], "w": weights}, time="t", event="e", weights="w"
        )

    np.testing.assert_array_equal(weighted([2, 0, None]).weights, [2, 0, np.nan])
    with pytest.raises(InputError, match="'w' is negative in row 2"):
        weighted([1, -1, 1])
    with pytest.raises(InputError, match="No row with an event"):
        weighted([0, 1, 0])


def test_the_cohort_is_its_own():
    frame = pd.DataFrame({"t": [0.0, 2.0], "e": [1, 0], 7: [3, 4]}, index=[9, 9])
    made = Cohort(frame, time="t", event="e")
    frame.iloc[0, 0] = 5.0
    assert made.time.tolist() == made.data["t"].tolist() == [0, 2]
    assert list(made.data) == ["t", "e", "7"]
    assert list(frame.index) == [9, 9] != list(made.data.index)
    assert made.time.flags.writeable
    with pytest.raises(dataclasses.FrozenInstanceError):
        made.time = None
    copy = pickle.loads(pickle.dumps(made))
    assert repr(copy) == "Cohort(2 rows, 1 event, 1 censored, follow-up to 2)"


def test_other_tables():
    grade = pl.Series(["low", "high", None], dtype=pl.Enum(["low", "high"]))
    frame = pl.DataFrame({"t": [1, None, 3], "e": [True, None, False], "g": grade})
    made = Cohort(frame, time="t", event="e")
    assert made.status.tolist() == [1, -1, 0]
    assert categories(made.data, "g", np.arange(2))[1] == ["low", "high"]
    for data, message in [
        ("cohort.csv", "read_table"),
        (frame.lazy(), "collect"),
        ({"t": 1, "e": 1}, "a value per row"),
        (pd.DataFrame([[1, 1, 1]], columns=["t", "e", "t"]), "named 't'"),
    ]:
        with pytest.raises(InputError, match=message):
            Cohort(data, time="t", event="e")


@pytest.mark.parametrize(
    "end",
    [
        *("2020-02-13", "2020/2/13", "13/02/2020", "2/13/20", "13.2.2020", "13 Feb 2020"),
        *("13FEB2020", "13-Feb-20", "February 13th, 2020", "2/13/2020 12:00 AM", 20200213),
        *("2020-02-13T01:00:00+01:00", date(2020, 2, 13), pd.Timestamp("2020-02-13")),
    ],
)
def test_date_forms(end):
    made = dated(["2020-01-31"] * 2, [end, None])
    np.testing.assert_array_equal(made.time, [13, np.nan])
    assert made.time_unit == "days"


def test_day_and_month():
    starts, ends = ["01/02/2020"], ["01/03/2020"]
    with pytest.raises(InputError, match=r"ambiguous.*date_order"):
        dated(starts, ends)
    assert dated(starts, ends, date_order="dmy").time[0] == 29
    assert dated(starts, ends, date_order="mdy", time_unit="weeks").time[0] == 1 / 7
    assert dated(starts, ["13/02/2020"]).time[0] == 12


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ("13/01/2020", "02/14/2020", "one order"),
        ("2020-01-01", "2020-02-30", "'2020-02-30' in row 1"),
        ("2020-01-01", "March 2020", "must hold dates"),
        ("2020-01-01", "Mar 2020", "must hold dates"),
        ("2020-01-01", "2019-01-01", "before 'from' in row 1"),
        ("19-01-05", "20-01-15", "which part is the year"),
        (50, 62, "must hold dates"),
    ],
)
def test_bad_dates(start, end, message):
    with pytest.raises(InputError, match=message):
        dated([start], [end])


def test_durations():
    made = cohort([1, 0], pd.to_timedelta([730.5, None], unit="D"), time_unit="years")
    np.testing.assert_array_equal(made.time, [2, np.nan])


def test_fingerprint():
    def of(frame):
        return Cohort(frame, time="t", event="e").fingerprint(["x", "g"])

    frame = pd.DataFrame(
        {"t": [1, 2, 3], "e": [1, 0, 1], "x": [1 / 3, None, -0.0], "g": ["a", "b", None]}
    )
    workbook = io.BytesIO()
    frame.to_excel(workbook)
    same = [
        frame[::-1],
        frame.astype({"t": float, "e": bool, "g": "category", "x": "float32"}),
        frame.assign(x=["0.333333333333333", "", "0"], unused=1),
        pd.read_csv(io.StringIO(frame.to_csv())),
        pd.read_excel(workbook, engine="openpyxl"),
    ]
    # Saved models hold this hash, so it must never change.
    assert {of(each)[:16] for each in [frame, *same]} == {"cb0ba9c8ad14cd9b"}
    other = [frame[:2], frame.assign(g=["b", "a", None]), frame.assign(e=1), frame.fillna({"x": 0})]
    assert len({of(each) for each in [frame, *other]}) == 5


def test_columns():
    frame = pd.DataFrame({"x": [" 10", 9.0, "", None, "1e1"], "g": list("bBaab")})
    np.testing.assert_array_equal(numeric_column(frame, "x"), [10, 9, np.nan, np.nan, 10])
    assert missing_rows(frame, "x").tolist() == [False, False, True, True, False]
    codes, levels = categories(frame, "x", np.array([4, 1, 0]))
    assert (codes.tolist(), levels) == ([1, 0, 1], ["9", "10"])
    assert categories(frame, "g", np.arange(5))[1] == ["a", "b"]
    assert describe_rows(frame, [2, 6, 8, *range(20, 32)]) == "rows 3, 7, 9 and 12 more"
    with pytest.raises(InputError, match="like an identifier"):
        categories(pd.DataFrame({"id": [f"P{i}" for i in range(50)]}), "id", np.arange(50))


def test_horizons():
    assert parse_horizons(["5y", "18 months", "90d", "1826", 0.5], "days").tolist() == [
        *(1826.25, 547.875, 90, 1826, 0.5)
    ]
    assert parse_horizons("18m", "years").tolist() == [1.5]
    assert parse_horizons(np.array(3), None).tolist() == [3]
    times = [(5, "years"), (1826, "days"), (1826, None), (365.25, "days")]
    assert [format_time(*time) for time in times] == ["5 years", "1826 days", "time 1826", "1 year"]
    with pytest.raises(InputError, match="time_unit"):
        parse_horizons("5y", None)


@pytest.mark.parametrize(
    "values", [[], None, True, np.nan, -1, "5 lightyears", ["1y", "12m"], [[1, 2]], range(10**9)]
)
def test_bad_horizons(values):
    with pytest.raises(InputError, match="horizons"):
        parse_horizons(values, "days")
