"""Random conditions against pandas, and random equations against plain arithmetic."""

import operator
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import survmark as sm
from survmark.data.conditions import Condition

TRIALS = 100
SIGNS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}
RNG, N = np.random.default_rng(0), 60
PLAIN = pd.DataFrame(
    {
        "dose": RNG.integers(-3, 4, N) / 10,
        "NT-pro BNP": RNG.integers(0, 5, N),
        "arm": RNG.choice(["A & B", "o'k", 'a "b" | c', "_0", "x == 1"], N),
        "seen": pd.Timestamp("1969-12-29") + pd.to_timedelta(RNG.integers(0, 144, N), "h"),
    }
).mask(RNG.random((N, 4)) < 0.15)
STORED = {
    "dose": ["float32", "Float32", "Float64", "float32[pyarrow]", "category", object, "string"],
    "NT-pro BNP": [float, "Int64", "int8[pyarrow]", "category"],
    "arm": [object, "category", "string", pd.ArrowDtype(pa.string())],
}
ZONED = PLAIN["seen"].dt.tz_localize("Asia/Tokyo")
DATES = [PLAIN["seen"], ZONED, ZONED.astype("string"), PLAIN["seen"].dt.date]
DATES += [ZONED.astype(pd.ArrowDtype(pa.timestamp("s", "Asia/Tokyo")))]


def comparison(rng):
    """Its text, and the rows that meet it."""
    name, sign, gap = rng.choice(list(PLAIN)), rng.choice(list(SIGNS)), rng.choice(["", " ", "\n"])
    column = PLAIN[name].dt.floor("D") if name == "seen" else PLAIN[name]
    typed = rng.choice([f"`{name}`", f"Q('{name.upper()}')", f"(`{name}`)"])
    low, high = sorted(rng.choices(column.dropna().tolist(), k=2))

    def spelled(value):
        if name == "arm":
            return f'"{value}"' if "'" in value else f"'{value}'"
        return f"'{value:%Y-%m-%d}'" if name == "seen" else str(value)

    if (form := rng.randrange(5)) == 0:
        return rng.choice([(f"{typed} == ''", column.isna()), (f'{typed} != ""', column.notna())])
    if name == "arm":
        sign = rng.choice(["==", "!="])
    elif form == 1:
        return f"{spelled(low)} < {typed} <= {spelled(high)}", (low < column) & (column <= high)
    compare = getattr(operator, SIGNS[sign])
    if form == 2:
        return gap.join([spelled(low), sign, typed]), compare(low, column)
    return gap.join([typed, sign, spelled(low)]), compare(column, low)


def condition(rng, depth):
    """As `comparison`. & binds before |, with no brackets to say so."""
    if not depth or rng.random() < 0.3:
        return comparison(rng)
    (a, in_a), (b, in_b), (c, in_c) = comparison(rng), condition(rng, depth - 1), comparison(rng)
    return rng.choice(
        [(f"{a} | ({b}) & {c}", in_a | (in_b & in_c)), (f"{a}&&({b})||{c}", (in_a & in_b) | in_c)]
    )


def test_where_picks_the_rows_that_pandas_does():
    rng = random.Random(0)
    for _ in range(TRIALS):
        table = PLAIN.astype({name: rng.choice(kinds) for name, kinds in STORED.items()})
        table["seen"] = rng.choice(DATES)
        text, expected = condition(rng, 2)
        if expected.any():
            assert Condition.of(table, text).rows.tolist() == expected.tolist(), text
        else:
            with pytest.raises(sm.InputError, match="No row meets"):
                Condition.of(table, text)


@pytest.mark.parametrize("text", ["a == 0 | 1", "a == (1 | 2)", "a != 1-2"])
def test_where_refuses_a_list_of_values(text):
    with pytest.raises(sm.InputError, match="a comparison of its own"):
        Condition.of(pd.DataFrame({"a": [0, 1, 2]}), text)


def test_a_gap_is_not_true_within_a_sum():
    table = pd.DataFrame({"a": [1, np.nan, 0], "b": [1, 1, 1]})
    assert Condition.of(table, "(a & b) + b == 2").rows.tolist() == [True, False, False]


@pytest.mark.parametrize("kind", [int, str])
def test_long_identifiers_differ_from_their_neighbours(kind):
    table = pd.DataFrame({"id": [10**17, 10**17 + 1]}).astype(kind)
    assert Condition.of(table, f"id != {10**17 + 1}").rows.tolist() == [True, False]


@pytest.mark.parametrize("text", ["(id) != 17", "id != (17)", "17 != id", "id != -17"])
def test_an_identifier_is_withheld_however_it_is_written(text):
    assert "17" not in Condition.of(pd.DataFrame({"id": range(-20, 20)}), text).shown()


MINUS, DASH, TIMES, DOT = (
    "\N{MINUS SIGN}",
    "\N{EN DASH}",
    "\N{MULTIPLICATION SIGN}",
    "\N{MIDDLE DOT}",
)
SUBJECTS = pd.DataFrame(RNG.uniform(1, 3, (5, 3)), columns=["age", "e", "x1"])


def weight(rng):
    whole, digits = rng.randint(1, 9), rng.randint(11, 99)
    return rng.choice(
        [
            (f"{whole}{rng.choice(['.', DOT])}{digits}", whole + digits / 100),
            (f"{whole}.5e{rng.choice(['-', MINUS, DASH])}2", (whole + 0.5) / 100),
            (f"{whole}{rng.choice([TIMES, DOT, ' x '])}10{rng.choice(['⁻²', '^-2'])}", whole / 100),
        ]
    )


def factor(rng, depth):
    name = rng.choice(list(SUBJECTS))
    x = SUBJECTS[name].to_numpy()
    text, inner = total(rng, depth - 1) if depth else (name, x)
    return rng.choice(
        [
            (name, x),
            (f"{name}²", x**2),
            (f"({name}/10)^{MINUS}2", (x / 10) ** -2),
            (f"ln({name})", np.log(x)),
            (f"\N{SQUARE ROOT}{name}", np.sqrt(x)),
            (f"({name} ≥ 2)", 1.0 * (x >= 2)),
            (f"({text})", inner),
            (f"({text})^2", inner**2),
            (f"max({text}, 2)", np.maximum(inner, 2)),
        ]
    )


def total(rng, depth):
    """A sum as a journal might print it, and its value."""
    text, value = "", 0.0
    for _ in range(rng.randint(1, 3)):
        (term, product), sign = weight(rng), rng.choice(["+", "-", MINUS, DASH])
        for _ in range(rng.randint(1, 2)):
            (written, own), name = factor(rng, depth), rng.choice(list(SUBJECTS))
            term, product = term + rng.choice(["*", TIMES, DOT, " x "]) + written, product * own
        if rng.random() < 0.3:
            term, product = f"{term} / {name}^2", product / SUBJECTS[name].to_numpy() ** 2
        text += rng.choice(["", " "]).join(["", sign, term])
        value = value + (product if sign == "+" else -product)
    return text, value


def test_an_equation_is_plain_arithmetic():
    rng = random.Random(0)
    for _ in range(TRIALS):
        text, expected = total(rng, 1)
        score = sm.Published(text)
        assert_allclose(score.score(SUBJECTS), expected, 1e-9, 1e-9, err_msg=text)
        assert sm.Published(score.parts.text).parts.weights == score.parts.weights


@pytest.mark.parametrize("text", ["min(age, 0,9)", "max(1,5 * age, e)", "min(age/0,7, 1)"])
def test_a_decimal_comma_makes_no_further_argument(text):
    with pytest.raises(sm.InputError, match="decimal point"):
        sm.Published(text)
    assert sm.Published(text.replace(",", ", ")).columns
