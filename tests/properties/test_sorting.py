import numpy as np
import pytest
from numpy.testing import assert_array_equal

from survmark.kernels.sorting import sort_rows

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    "values",
    [
        RNG.normal(size=(3, 500)),
        RNG.normal(size=(2, 500)).round(),  # ties, with both zeros
        RNG.normal(size=(1, 256)).repeat(2, axis=1) * (1 + 1e-15 * RNG.integers(0, 3, 512)),
        1e9 + RNG.random((2, 5000)) * 1e-4,  # told apart by the low bits alone
        np.array([[np.inf, 5e-324, -np.inf, -5e-324, 0.0]]),
        np.ones((1, 1)),
    ],
)
def test_it_is_a_stable_sort(values):
    order, ordered = sort_rows(values)
    assert_array_equal(order, np.argsort(values, axis=1, kind="stable"))
    assert_array_equal(ordered, np.sort(values, axis=1))
