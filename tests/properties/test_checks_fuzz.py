"""`check` on odd tables: it never crashes, and finds the same in any order of the rows."""

import numpy as np
import pandas as pd
import pytest

import survmark as sm

NAMES = ["id", "study_id", "age", "time", "status", "cens", "alive", "entry", "visit", "a`b", "o'k"]
NAMES += ["start_date", "death_date", "last_contact"]
CELLS = [
    [0, 1], [0, 1, 2, 3, 9], ["F", "M", "Female"], ["Dead", "dead", "Alive", " "], [True, False],
    [None], [1e308, -1e308, np.inf, 0, 99], ["<0.1", "1.5", "n.d.", "999"], [999], range(18, 90),
    range(42000, 45000), ["0001-01-01", "9999-12-31", "2020-01-01"], [2**70, 1, "a", 2.5],
    pd.date_range("2015", "2020", tz="Asia/Tokyo"), pd.to_timedelta(range(-5, 900), "D"),
    pd.period_range("2020", "2030", freq="M"),
]  # fmt: skip
KINDS = [lambda s: s, lambda s: s.astype("category"), lambda s: s.astype(object)]


def findings(table):
    found = sm.check(table.reset_index(drop=True))
    problems = found.table()[["column", "rows"]].to_numpy().tolist()
    return problems, found.columns().to_numpy().tolist(), found.likely, found.settings()


@pytest.mark.parametrize("seed", range(20))
def test_odd_tables(seed):
    rng = np.random.default_rng(seed)
    n, table = rng.choice([1, 3, 40, 150]), {}
    for name in rng.choice(NAMES, 5, replace=False).tolist():
        cells = pd.Series(CELLS[rng.integers(len(CELLS))]).sample(n, replace=True, random_state=rng)
        cells = cells.reset_index(drop=True).mask(rng.random(n) < rng.choice([0, 0.2, 0.9]))
        table[name] = KINDS[rng.integers(len(KINDS))](cells)
    frame = pd.DataFrame(table)
    assert findings(frame) == findings(frame.sample(frac=1, random_state=rng))


def test_the_first_rows_of_a_sorted_table_do_not_decide():
    row = np.arange(1500)
    table = pd.DataFrame({"study_id": row // 75, "dose": (row - 1400).clip(0)})
    table["note"] = pd.Series(row).astype(str).radd("note ").where((row < 20) | (row > 1300))
    assert findings(table) == findings(table.sample(frac=1, random_state=0))
    assert not findings(table)[0]


@pytest.mark.parametrize("codes", [[-5], [1000], [-5, 1000, 1000], [-2, -3, 500]], ids=str)
@pytest.mark.parametrize("name", ["age", "Age (years)", "age_at_diagnosis"])
def test_impossible_ages(name, codes, pbc):
    table = pbc.data.rename(columns={"age": name})
    table.loc[table.index[: len(codes)], name] = codes
    assert findings(table)[0] == [[name, len(codes)]]
    with pytest.raises(sm.InputError, match="code for unknown"):
        sm.Cox(f"`{name}`").fit(sm.Cohort(table, **pbc.settings()))
    with pytest.raises(sm.InputError, match="code for unknown"):
        sm.screen(sm.Cohort(table, **pbc.settings()), name, 1826)


def test_centred_ages_and_other_units_pass(pbc):
    age, months = pbc.data["age"], np.random.default_rng(0).exponential(30, 418)
    for values in (age - 50, age - 29, (age - 50) / 10, age * 12, age * 2, months):
        assert not findings(pd.DataFrame({"age": np.round(values)}))[0]


@pytest.mark.parametrize("name", ["cens", "os_cens", "surv"])
def test_a_flag_that_could_go_either_way_is_never_guessed(name):
    table = {"time": [1, 2, 3], name: [1, 0, 1]}
    with pytest.raises(sm.InputError, match="no event in others"):
        sm.Cohort(table, time="time", event=name)
    assert sm.check(table).settings() == {"time": "time", "event": name}
    assert sm.Cohort(table, time="time", event=name, event_values=0).status.tolist() == [0, 1, 0]
