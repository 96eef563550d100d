"""FixedArray as a NumPy user expects it."""

import copy
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from fxplab import FixedArray, FxpError, quantize

pytestmark = pytest.mark.filterwarnings("error")
VALUES = np.array([[0.5, -1.25, 2.0], [0.25, 0.0, -0.75]])

EXACT_IN_BOTH = [
    *("a + a[0]", "a * a[:, :1]", "1 - a", "np.ones(3) + a", "np.float32(2) * a", "[1, 2, 3] - a", "a / 4", "+a"),
    *("a @ a.T", "a[0] @ a[1]", "a @ a[0]", "np.eye(2) @ a", "np.dot(a, a.T)", "a.dot(a[0])", "(a - 1) ** 2", "a**0"),
    *("a[1, 2]", "a[a > 0]", "a[[1, 0]]", "a[..., None]", "a[:0]", "a[:0] + 1", "a[:0].sum(0)", "a[:, :0] @ a[:0]"),
    *("a.reshape(3, 2)", "a.reshape((-1,))", "a.ravel()", "a.flatten()", "a[:1].squeeze()", "a.transpose(1, 0)"),
    *("a.sum()", "a.sum(-1)", "a.mean(0, keepdims=True)", "a.max(1)", "np.min(a)", "np.sum(a, axis=(0, 1))"),
    *("np.concatenate([a, a], axis=1)", "np.stack([np.ones(3), a[0]])", "np.where(a > 0, a, 0)", "np.sort(a)"),
    *("np.clip(a, -1, 1)", "np.clip(a, 0, None)", "np.maximum(0, a)", "np.abs(a)", "sum(a)", "max(a[0])"),
    *("np.zeros_like(a)", "np.broadcast_to(a, (2, 2, 3))", "np.expand_dims(a, 0)", "copy.deepcopy(a)"),
]
QUESTIONS = [
    *("a == 0.5", "a != a[0]", "0 < a", "np.zeros(3) >= a", "a < np.inf", "a.argmax(1)", "np.argmin(a)", "len(a)"),
    *("np.shape(a)", "np.allclose(a, a)", "np.isnan(a)", "np.count_nonzero(a)", "a.tolist()", "a[0, 0].item()"),
    *("float(a[0, 1])", "int(a[0, 1])", "bool(a[1, 1])", "f'{a[0, 0]:.3f}'", "np.asarray(a)", "np.array([a, a])"),
    *("np.asarray(a, dtype=np.float32)", "0.5 in a[0]", "0.5 in a", "np.array([a[0, 0], a[0, 1]])"),
]


def both(expression):
    return (eval(expression, {"np": np, "copy": copy, "a": a}) for a in (quantize(VALUES, "fxp16_8"), VALUES))


@pytest.mark.parametrize("expression", EXACT_IN_BOTH)
def test_results_stay_in_fixed_point(expression):
    fixed, floats = both(expression)
    assert isinstance(fixed, FixedArray)
    assert isinstance(fixed.raw, np.ndarray)
    assert (fixed.shape, fixed.tolist()) == (floats.shape, floats.tolist())


@pytest.mark.parametrize("expression", QUESTIONS)
def test_questions_get_numpys_answers(expression):
    fixed, floats = both(expression)
    assert not isinstance(fixed, FixedArray)
    assert np.array_equal(fixed, floats)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        *(("np.sin(a)", "to_float"), ("np.std(a)", "to_float"), ("np.add(a, 1, out=np.zeros((2, 3)))", "to_float")),
        *(("a + [1, 2]", "broadcast"), ("a < [1, 2]", "broadcast"), ("a @ a", "inner"), ("a.sum(2)", "no axis")),
        *(("a / a", "zero"), ("a + np.nan", "NaN"), ("a * np.inf", "infinite"), ("a + 'text'", "real numbers")),
        *(("a ** 0.5", "exponent"), ("a >> -1", "shift"), ("a.dot(a.T, 'wide')", "wrap32")),
        *(("a.cast('fxp8_4', 'up')", "nearest_even"), ("a.cast('fxp8_4', overflow='clip')", "saturate")),
    ],
)
def test_what_has_no_fixed_point_result_is_refused(expression, cause):
    with pytest.raises(FxpError, match=cause):
        next(both(expression))


def test_assignment_quantizes_and_reaches_views():
    a = quantize([1, 2, 3], "fxp8_2", "nearest")
    view = a[1:]
    a[0] = 0.4
    view += 0.2
    view *= 10
    assert a.tolist() == [0.5, 22.5, 31.75]
    with pytest.raises(FxpError, match="in place"):
        a += np.ones((2, 3))


@pytest.mark.parametrize(
    "values", [(1, 2), range(1, 3), [Fraction(1), Decimal(2)], [True, 2], np.array([1, 2], ">f4"), np.ma.array([1, 2])]
)
def test_numbers_as_people_bring_them(values):
    assert quantize(values, "fxp8_2").raw.tolist() == [4, 8]


@pytest.mark.parametrize("values", ["1.5", [1j], [[1, 2], [3]], None, {1: 2}, np.ma.array([1, 2], mask=[0, 1])])
def test_what_is_no_real_number_is_refused(values):
    with pytest.raises(FxpError):
        quantize(values, "fxp8_2")


def test_many_values_are_rounded_like_few():
    values = np.random.default_rng(0).normal(0, 3, (7, 5001)).T
    expected = np.floor(values * 32 + 0.5)
    assert np.array_equal(quantize(values, "fxp8_5", "nearest").raw, np.clip(expected, -128, 127))
    assert np.array_equal(quantize(values, "fxp8_5", "nearest", "wrap").raw, (expected + 128) % 256 - 128)


@pytest.mark.parametrize("raw", [[128], [-129], [0.5], [np.inf], [2**80]])
def test_raw_integers_must_fit(raw):
    with pytest.raises(FxpError, match="-128 to 127"):
        FixedArray(raw, "fxp8_2")
