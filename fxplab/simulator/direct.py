"""A convolution that reads its windows in place and ends each sum while it is still in a register.

BLAS needs every window copied out first, and NumPy then takes a pass over the result for each further step. This
does the same floating-point arithmetic, so it is exact under the same bounds.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from fxplab.fixed.exact import carrier
from fxplab.graph.ops import Conv, Shape
from fxplab.simulator.host import HostFunction, has_wide_vectors

TYPES = (np.float32, np.float64)
_CACHE_LINE = 64
_FEWEST_PRODUCTS = 2**15  # below this, a layer would not repay compiling
_MOST_WEIGHTS_PER_POSITION = 1000  # above this, it would not repay rearranging them


def suits(op: Conv, data: Shape, weight: Shape) -> bool:
    """Whether this is faster than NumPy for the layer. Of grouped convolutions, it does the depthwise ones."""
    positions, weights = math.prod(op.window.output_shape(data[1:])), math.prod(weight)
    if op.groups > 1:
        return op.groups == data[0] == weight[0] and positions * weights >= _FEWEST_PRODUCTS // 4
    return weights <= _MOST_WEIGHTS_PER_POSITION * positions and positions * weights >= _FEWEST_PRODUCTS


@dataclass(frozen=True, eq=False)
class Ending:
    """Each result is `clip(floor((start + products) * scale), low, high)`, with no floor where there is no scale.

    `start` and `scale` may have a value per output channel.
    """

    start: np.ndarray | float = 0.0
    scale: np.ndarray | None = None
    low: float = -math.inf
    high: float = math.inf


class DirectConvolution:
    """A layer's weight, laid out for the compiled loop, which computes in the weight's type."""

    def __init__(self, op: Conv, weight: np.ndarray, ending: Ending) -> None:
        rounds = ending.scale is not None
        # Rounded results usually fit a narrower type, which halves the work of the layers that read them.
        self._result_type = np.dtype(carrier(int(max(-ending.low, ending.high)))) if rounds else weight.dtype
        self._channels, self.dtype = len(weight), weight.dtype
        self._lanes = _CACHE_LINE // weight.itemsize
        self._lanes *= 2 if has_wide_vectors() and self._channels > self._lanes else 1
        self._depthwise = op.groups > 1
        if self._depthwise:  # whole vectors are read from the data, and must not reach past it
            self._lanes = math.gcd(self._lanes, self._channels)
        self._filters = self._in_blocks(np.moveaxis(weight, 1, -1).reshape(self._channels, -1).T)
        rows = ending.start, 1.0 if ending.scale is None else ending.scale, ending.low, ending.high
        self._ending = self._in_blocks(np.stack(np.broadcast_arrays(*map(np.atleast_1d, rows))))
        self._function = _compiled(weight.itemsize, self._result_type.itemsize, self._lanes, self._depthwise, rounds)

    def _in_blocks(self, rows: np.ndarray) -> np.ndarray:
        padded = np.zeros((len(rows), self._channels + -self._channels % self._lanes), self.dtype)
        padded[:, : self._channels] = rows
        blocks = _aligned((padded.shape[1] // self._lanes, len(rows), self._lanes), self.dtype)
        blocks[...] = padded.reshape(len(rows), -1, self._lanes).transpose(1, 0, 2)
        return blocks

    def __call__(self, patches: np.ndarray) -> np.ndarray:
        """From the view that `windows` gives to an array with axes (sample, row, column, channel)."""
        blocks, terms, _ = self._filters.shape
        window = (*patches.shape[3:5], 1) if self._depthwise else patches.shape[3:]
        assert patches.dtype == self.dtype and math.prod(window) == terms
        assert not self._depthwise or (patches.shape[5], patches.strides[5]) == (self._channels, patches.itemsize)
        corners = _offsets(patches.shape[:3], patches.strides[:3], _tile_positions())
        taps, positions = _offsets(window, patches.strides[3:], 1), math.prod(patches.shape[:3])
        result = _aligned((len(corners) * self._channels + self._lanes,), self._result_type)
        first_value = patches[:1, :1, :1, :1, :1, :1]
        weights = self._filters, self._ending, blocks
        self._function(first_value, corners, len(corners), taps, terms, *weights, result, self._channels)
        return result[: positions * self._channels].reshape(*patches.shape[:3], self._channels)


def _aligned(shape: Shape, dtype: np.dtype) -> np.ndarray:
    # A vector that straddles two cache lines takes twice as long to move.
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


@cache
def _tile_positions() -> int:
    """How many positions are computed together: as many as there are registers for."""
    return 8 if has_wide_vectors() else 6


@lru_cache(maxsize=64)
def _offsets(shape: Shape, strides: Shape, multiple: int) -> np.ndarray:
    """The distance in bytes to each value of a view. The first is repeated at the end to fill up a `multiple`."""
    outer, middle, inner = (
        np.arange(length, dtype=np.int64) * stride for length, stride in zip(shape, strides, strict=True)
    )
    offsets = (outer[:, None, None] + middle[:, None] + inner).ravel()
    return np.pad(offsets, (0, -len(offsets) % multiple))


@cache
def _compiled(itemsize: int, result_itemsize: int, lanes: int, depthwise: bool, rounds: bool) -> HostFunction:
    number = "double" if itemsize == 8 else "float"
    vector, suffix = f"<{lanes} x {number}>", f"v{lanes}f{8 * itemsize}"
    narrowing, result_number = ("bitcast", number) if result_itemsize == itemsize else ("fptrunc", "float")
    stored = f"<{lanes} x {result_number}>"

    def each_position(lines: str) -> str:
        return "".join(lines.replace("#", str(position)) for position in range(_tile_positions()))

    ending = "".join(
        f"""
  %{name}.at = getelementptr {vector}, ptr %ending, i64 {row}
  %{name} = load {vector}, ptr %{name}.at, align 1"""
        for row, name in enumerate(("start", "scale", "low", "high"))
    )
    find_window = each_position(f"""
  %position# = add i64 %first, #
  %corner#.at = getelementptr i64, ptr %corners, i64 %position#
  %corner# = load i64, ptr %corner#.at
  %window# = getelementptr i8, ptr {"%block_data" if depthwise else "%data"}, i64 %corner#""")
    sums = each_position(f"""
  %sum# = phi {vector} [%start, %tile], [%total#, %product]""")
    one_value_for_all = f"""
  %value# = load {number}, ptr %value#.at, align 1
  %lane# = insertelement {vector} poison, {number} %value#, i64 0
  %values# = shufflevector {vector} %lane#, {vector} poison, <{lanes} x i32> zeroinitializer"""
    load_values = f"\n  %values# = load {vector}, ptr %value#.at, align 1" if depthwise else one_value_for_all
    add_product = each_position(f"""
  %value#.at = getelementptr i8, ptr %window#, i64 %tap{load_values}
  %total# = call {vector} @llvm.fmuladd.{suffix}({vector} %values#, {vector} %weights, {vector} %sum#)""")
    rounded = "%floor#" if rounds else "%scaled#"
    end_and_store = each_position(f"""
  %scaled# = fmul {vector} %total#, %scale
  %floor# = call {vector} @llvm.floor.{suffix}({vector} %scaled#)
  %above# = fcmp ugt {vector} {rounded}, %low
  %raised# = select <{lanes} x i1> %above#, {vector} {rounded}, {vector} %low
  %below# = fcmp ult {vector} %raised#, %high
  %ended# = select <{lanes} x i1> %below#, {vector} %raised#, {vector} %high
  %row# = mul i64 %position#, %channel_count
  %output# = getelementptr {result_number}, ptr %output, i64 %row#
  %result# = {narrowing} {vector} %ended# to {stored}
  store {stored} %result#, ptr %output#, align 1""")
    return HostFunction(f"""
declare {vector} @llvm.fmuladd.{suffix}({vector}, {vector}, {vector})
declare {vector} @llvm.floor.{suffix}({vector})

define void @run(ptr %data, ptr %corners, i64 %positions, ptr %taps, i64 %terms, ptr %all_filters, ptr %endings,
                 i64 %blocks, ptr %outputs, i64 %channel_count) {{
entry:
  br label %channels
channels:
  ; The last block goes first: its spare lanes spill into the next position, whose own results then replace them.
  %blocks_left = phi i64 [%blocks, %entry], [%block, %channels_done]
  %block = sub i64 %blocks_left, 1
  %terms_before = mul i64 %block, %terms
  %filters = getelementptr {vector}, ptr %all_filters, i64 %terms_before
  %ending = getelementptr [4 x {vector}], ptr %endings, i64 %block
  %block_data = getelementptr {vector}, ptr %data, i64 %block
  %output = getelementptr {stored}, ptr %outputs, i64 %block
  br label %tile
tile:
  %first = phi i64 [0, %channels], [%next_first, %store]{ending}{find_window}
  br label %product
product:
  %term = phi i64 [0, %tile], [%next_term, %product]{sums}
  %tap.at = getelementptr i64, ptr %taps, i64 %term
  %tap = load i64, ptr %tap.at
  %weights.at = getelementptr {vector}, ptr %filters, i64 %term
  %weights = load {vector}, ptr %weights.at, align 1{add_product}
  %next_term = add i64 %term, 1
  %more_terms = icmp slt i64 %next_term, %terms
  br i1 %more_terms, label %product, label %store
store:{end_and_store}
  %next_first = add i64 %first, {_tile_positions()}
  %more_positions = icmp slt i64 %next_first, %positions
  br i1 %more_positions, label %tile, label %channels_done
channels_done:
  %more_blocks = icmp sgt i64 %block, 0
  br i1 %more_blocks, label %channels, label %done
done:
  ret void
}}""")
