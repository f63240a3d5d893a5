"""The error bounds that docs/numerics.md states."""

import numpy as np
import pytest
from scipy import special

import onnxjit
from tests.support.models import parse

EVERY_KIND_OF_FLOAT = np.arange(0, 1 << 32, 1009, dtype=np.uint32).view(np.float32)


@pytest.mark.parametrize(
    ("op", "exact", "units"),
    [
        ("Exp", np.exp, 2),
        ("Log", np.log, 2),
        ("Sigmoid", special.expit, 3),
        ("Sin", np.sin, 3),
        ("Cos", np.cos, 3),
        ("Tanh", np.tanh, 7),
        ("Erf", special.erf, 7),
    ],
)
def test_units_in_the_last_place(op, exact, units):
    x = np.concatenate([EVERY_KIND_OF_FLOAT, np.linspace(-10, 10, 1 << 20, dtype=np.float32)])
    got = onnxjit.compile(parse(f"(float[N] x) => (y) {{ y = {op}(x) }}"))(x)
    with np.errstate(all="ignore"):
        want = exact(x.astype(np.float64))
        rounded = want.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    assert (np.abs(got[finite] - want[finite]) / np.spacing(np.abs(rounded[finite]))).max() <= units


def test_gelu_keeps_its_negative_tail():
    x = np.linspace(-12, 12, 100_001, dtype=np.float32)
    got = onnxjit.compile(parse("(float[N] x) => (y) { y = Gelu(x) }"))(x)
    np.testing.assert_allclose(got, x * special.ndtr(x.astype(np.float64)), rtol=3e-5)


@pytest.mark.parametrize(("op", "exact"), [("Exp", np.exp), ("Sigmoid", special.expit)])
def test_units_in_the_last_place_of_float64(op, exact):
    any_bits = np.random.default_rng(0).integers(1 << 64, size=10_000, dtype=np.uint64)
    ranges = np.linspace(-750, 750, 100_001), np.linspace(-2, 2, 100_001)
    x = np.concatenate([any_bits.view(float), *ranges, [np.inf, -np.inf, np.nan]])
    got = onnxjit.compile(parse(f"(double[N] x) => (y) {{ y = {op}(x) }}"))(x)
    with np.errstate(all="ignore"):
        want = exact(x.astype(np.longdouble))
        rounded = want.astype(float)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    assert (np.abs(got[finite] - want[finite]) / np.spacing(rounded[finite])).max() <= 3
