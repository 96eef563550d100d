"""The integer arithmetic of each operator, written once for the simulator and the compiler.

A `Number` is an Exact, which computes on arrays, or the compiler's Scalar, which emits the same steps as IR.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from fxplab.fixed import Format
from fxplab.fixed.modes import Modes
from fxplab.fixed.rounding import round_number
from fxplab.graph import Activation, ops
from fxplab.simulator import tables

Number = Any
UNBOUNDED = 2**2048

BINARY: dict[str, Callable[[Number, Number], Number]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "maximum": lambda left, right: left.maximum(right),
    "minimum": lambda left, right: left.minimum(right),
    "prelu": lambda value, slope: value.if_negative(value * slope, value),
}


def activation_limits(activation: Activation | None, point: int, rounding: str) -> tuple[int, int]:
    """The raw bounds of a ReLU or clip. Rounding keeps order, so clipping after it is as good as before."""
    low, high = (activation.low, activation.high) if activation else (-math.inf, math.inf)
    return (
        -UNBOUNDED if math.isinf(low) else round_number(low, point, rounding),
        UNBOUNDED if math.isinf(high) else round_number(high, point, rounding),
    )


def saturation_limits(activation: Activation | None, format: Format, rounding: str) -> tuple[int, int]:
    """The one pair of raw bounds that does an activation and then saturation."""
    low, high = activation_limits(activation, format.point, rounding)
    return min(max(low, format.raw_min), format.raw_max), min(max(high, format.raw_min), format.raw_max)


def finish(exact: Number, activation: Activation | None, format: Format, modes: Modes) -> Number:
    """What every layer ends with: round, activation, overflow."""
    rounded = exact.at_point(format.point, modes.rounding)
    if modes.overflow == "saturate":
        return rounded.clipped(*saturation_limits(activation, format, modes.rounding))
    return rounded.clipped(*activation_limits(activation, format.point, modes.rounding)).fitted(format, "wrap")


def curve(op: ops.Curve, value: Number, source: Format, result: Format) -> Number:
    """A sigmoid, tanh, exp or one of their kin, before rounding."""
    looked_up = tables.curve_table(op, source, result).at(value)
    return looked_up + value.clipped(0, UNBOUNDED) if op.kind in tables.GATED else looked_up


def softmax_power(distance: Number, source: Format, result: Format) -> Number:
    """exp(-distance), for a value that lies `distance` below the largest."""
    table = tables.decay_table(source, result)
    return table.at(distance).at_point(table.point, "nearest").clipped(0, 1 << table.point)


def logarithm(total: Number, terms: int, result: Format) -> Number:
    """The logarithm of a sum of `terms` softmax powers, which lies from 1 to `terms`."""
    table = tables.logarithm_table(tables.softmax_point(result))
    halvings = total.constant(0)
    for step in (16, 8, 4, 2, 1):
        if 2**step <= terms:
            excess = total - total.constant(2**step)
            total = excess.if_negative(total, total.scaled(-step).at_point(total.point))
            halvings = excess.if_negative(halvings, halvings + total.constant(step))
    log2 = total.constant(round_number(math.log(2), table.point, "nearest"), table.point)
    return table.at(total).at_point(table.point, "nearest") + halvings * log2


def l2_norm(op: ops.L2Normalize, squares: Number, result: Format) -> Number:
    """The positive divisor of an L2 normalization, with more significant bits than the result has."""
    point = squares.point + 2 * (result.bits + 4)
    total = squares.at_point(point) + squares.constant(round_number(op.epsilon, point, "nearest"), point)
    return total.clipped(max(round_number(op.minimum, point, "nearest"), 1), UNBOUNDED).root()
