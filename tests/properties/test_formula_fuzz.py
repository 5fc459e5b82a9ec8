"""Any text and any damaged design ends in a finite matrix or an InputError."""

import random

import numpy as np
import pandas as pd
import pytest

from survmark import InputError
from survmark.data.formulas.design import Design
from survmark.data.formulas.expressions import FUNCTIONS
from survmark.data.formulas.formula import Formula
from survmark.errors import collect_warnings

ROWS = np.arange(30)
FRAME = pd.DataFrame({"x": ROWS + 1.0, "z": ROWS % 3, "g": list("ab") * 15, "a b": ROWS**2})
ATOMS = ["x", "x", "x", "z", "g", "`a b`", "2", "3", "0", "1e308", "1e999", "'a'", "[1, 2, 5]"]
OPERATORS = [*"+++**::^/<>&|,=", " - ", "**", "==", "//"]
NOISE = [*"()[]{}`'\"\\~.,;%!=-+*^: \n\0é²\ud800", "()", "''", "ref=", "Inf", "exit()", "_0", "c("]
JUNK = [None, True, -1, 0, 10**400, 1e-320, 1e307, np.nan, "", "a", "x", [], {}, [[]], {"x": []}]


def random_formula(rng, depth=0):
    kind = rng.random() + depth / 8
    if kind > 0.9:
        return rng.choice(ATOMS)
    parts = [random_formula(rng, depth + 1) for _ in range(2)]
    if kind < 0.45:
        return rng.choice(["{}", "{}", "({})"]).format(rng.choice(OPERATORS).join(parts))
    return f"{rng.choice(FUNCTIONS)}({parts[0]}{rng.choice(['', '', ', ' + rng.choice(ATOMS)])})"


@pytest.mark.parametrize(("seed", "count"), [(1, 3000)])
def test_formulas(seed, count):
    rng, accepted = random.Random(seed), 0
    for _ in range(count):
        text = random_formula(rng, rng.randrange(4))
        while rng.random() < 0.35:
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(NOISE) + text[at + rng.randrange(3) :]
        try:
            with collect_warnings(quiet=True):
                design = Design.learn(Formula(text), FRAME, ROWS)
            matrix = design.matrix(FRAME, ROWS)
        except InputError:
            continue
        accepted += 1
        assert np.isfinite(matrix).all(), text
        assert Design.from_dict(design.to_dict()).notes() == design.notes(), text
        assert Formula(" + ".join(design.terms) or "1").terms == tuple(design.terms), text
    assert accepted > count / 20


@pytest.mark.parametrize(("seed", "count"), [(1, 1500)])
def test_damaged_designs(seed, count):
    rng, refused = random.Random(seed), 0
    text = "g * rcs(scale(x), 4) + C(z, ref=1) + cut(x, [9, 20]) + rcs(z, [0, 1, 2]) + I(g == 'a')"
    design = Design.learn(Formula(text), FRAME, ROWS)
    for _ in range(count):
        saved = holder = design.to_dict()
        while True:
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not isinstance(holder[key], dict | list) or rng.random() < 0.2:
                break
            holder = holder[key]
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = rng.choice(JUNK)
        try:
            assert np.isfinite(Design.from_dict(saved).matrix(FRAME, ROWS)).all()
        except InputError:
            refused += 1
    assert refused > count / 2
