"""Mistakes that other fixed-point tools have shipped, each through FixedArray and through a network."""

import numpy as np
import pytest
from support.layers import one_layer

from fxplab import FixedArray, Format, FxpError, quantize
from fxplab.graph import Activation, Window, ops

pytestmark = pytest.mark.filterwarnings("error", "ignore::fxplab.FxpWarning")


def copying(format, count, **modes):
    return one_layer(ops.Concat(0), (count,), format, **modes)


@pytest.mark.parametrize(
    ("values", "format", "rounding", "raw"),
    [
        ([5 / 16384, -5 / 16384], "fxp16_13", "nearest", [3, -2]),
        ([5 / 16384, -5 / 16384], "fxp16_13", "nearest_even", [2, -2]),
        ([5 / 16384, -5 / 16384], "fxp16_13", "nearest_away", [3, -3]),
        ([5 / 16384, -5 / 16384], "fxp16_13", "truncate", [2, -2]),
        ([103], "fxp8_-2", "nearest", [26]),
        ([1e30, 3.99995, np.inf, -np.inf], "fxp16_13", "nearest", [32767, 32767, 32767, -32768]),
        ([0.49999999999999994], "fxp8_0", "nearest", [0]),
        ([5e-324, -5e-324], "fxp8_-4", "ceil", [1, 0]),
    ],
)
def test_converting(values, format, rounding, raw):
    assert quantize(values, format, rounding).raw.tolist() == raw
    assert copying(format, len(values), rounding=rounding).run([values]).raw.tolist() == [raw]


@pytest.mark.parametrize(
    ("raw", "rounding", "shifted"),
    [
        ([93], "nearest", [12]),
        ([93], "floor", [11]),
        ([-1000, -1004], "nearest", [-125, -125]),
        ([-1000, -1004], "nearest_away", [-125, -126]),
        ([-1], "truncate", [-1]),
    ],
)
def test_moving_the_point(raw, rounding, shifted):
    array = FixedArray(raw, "fxp16_10")
    assert array.cast("fxp16_7", rounding).raw.tolist() == shifted
    model = copying("fxp16_10", len(raw), rounding=rounding).with_format("fxp16_7", tensor="layer")
    assert model.run(array).raw.tolist() == [shifted]


def test_a_sum_past_64_bits_is_exact():
    top = FixedArray([2147483647] * 3, "fxp32_31")
    assert (top @ top).raw == 2147483647
    model = one_layer(ops.Dense(), (3,), "fxp32_31", top.to_float()[None])
    assert model.run(top).raw.item() == 2147483647
    low_bits = model.with_format(overflow="wrap").with_format("ufxp32_62", tensor="layer").run(top)
    high_bits = model.with_format("ufxp32_30", tensor="layer").run(top)
    assert high_bits.raw.item() * 2**32 + low_bits.raw.item() == 13835058042397261827


def test_two_lanes_at_the_minimum():
    lowest = FixedArray([-32768, -32768], "fxp16_0x2")
    assert (lowest @ lowest).raw == 32767
    assert lowest.dot(lowest, accumulator="wrap32").raw == -32768
    model = one_layer(ops.Dense(), (2,), "fxp16_0x2", lowest.to_float()[None]).with_format("ufxp32_0", tensor="layer")
    assert model.run(lowest).raw.item() == 2147483648


def test_nan_is_refused_with_its_index():
    with pytest.raises(FxpError, match="index 1"):
        quantize([1.0, np.nan], "fxp16_13")
    with pytest.raises(FxpError, match="index 1"):
        copying("fxp16_13", 2).run([1.0, np.nan])


@pytest.mark.parametrize(("raw", "count"), [(7, 4), (30000, 9)])
def test_an_average_neither_divides_early_nor_overflows(raw, count):
    values = FixedArray([[raw] * count], "fxp16_13")
    assert values.mean().raw == raw
    for op in (ops.Pool("average", Window((count,))), ops.Reduce("mean", (1,))):
        assert one_layer(op, (1, count), "fxp16_13").run(values).raw.item() == raw


def test_padding_never_wins_a_maximum():
    model = one_layer(ops.Pool("max", Window((4, 4), before=(1, 1), after=(1, 1))), (1, 2, 2), "fxp8_0")
    x = [[[-2, -4], [-6, -8]]]
    assert model.run(x).raw.item() == model.run_float(x).item() == -2


def test_overhang_adds_a_window_that_counts_only_real_values():
    x = [[3, 3, 3, 3, 6, 8]]
    valid, full = (ops.Pool("average", Window((3,), (2,), overhang=(past,)), True) for past in (0, 1))
    assert one_layer(valid, (1, 6), "fxp8_0").run(x).raw.ravel().tolist() == [3, 4]
    assert one_layer(full, (1, 6), "fxp8_0").run(x).raw.ravel().tolist() == [3, 4, 7]


def test_the_activation_comes_before_wrapping():
    model = one_layer(ops.Dense(), (1,), "fxp8_0", np.array([[2.0]]), activation=Activation(0.0), overflow="wrap")
    assert model.run([[-100], [100]]).raw.ravel().tolist() == [0, -56]


def test_all_three_q_notations():
    assert list(Format.parse("fxp16_13").q_notations.values()) == ["Q3.13", "Q2.13", "ap_fixed<16,3>"]
