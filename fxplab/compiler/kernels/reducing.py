"""Kernels that fold many values into one: pools, reductions and plain matrix products."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from fxplab.compiler.code import Pointer
from fxplab.compiler.floats import Float
from fxplab.compiler.kernels import lanewise, moving
from fxplab.compiler.layer import Layer, Number
from fxplab.compiler.scalar import Scalar, integer_type
from fxplab.compiler.tensors import ALIGNMENT, Tensor, channels_last
from fxplab.fixed.exact import Exact
from fxplab.graph import ops

_MOST_UNROLLED = 16


def fold(
    layer: Layer,
    tensors: Sequence[Tensor],
    starts: Sequence[Pointer],
    term: Callable[..., Number],
    largest: bool = False,
    unroll: int = _MOST_UNROLLED,
) -> Number:
    """The sum, or the largest, of `term` over the values of tensors that begin at `starts`."""
    code, shape, elements = layer.code, tensors[0].shape, [each.element for each in tensors]
    count, strides = math.prod(shape), [each.strides for each in tensors]

    def value_at(pointers: Sequence[Pointer]) -> Number:
        return term(*map(layer.load, pointers, elements))

    def combined(total: Number, value: Number) -> Number:
        return total.maximum(value) if largest else total + value

    if count <= (1 if layer.plain else unroll):
        total = None
        for pointers in code.each(shape, starts, strides, unroll):
            total = value_at(pointers) if total is None else combined(total, value_at(pointers))
        return total
    if layer.is_float:
        carried = [layer.number(-math.inf if largest else 0).value]
        for pointers in code.each(shape, starts, strides, unroll, carried):
            carried[0] = combined(Float(code, carried[0]), value_at(pointers)).value
        return Float(code, carried[0])
    # The first term tells the range of every term, and so the type that the total needs.
    first = value_at(starts)
    low, high = (first.low, first.high) if largest else (min(first.low, 0) * count, max(first.high, 0) * count)
    type = integer_type(code, low, high)
    carried = [first.held(type) if largest else type(0)]
    for pointers in code.each(shape, starts, strides, unroll, carried):
        value, so_far = value_at(pointers), Scalar(code, carried[0], low, high, first.point)
        carried[0] = (
            so_far.maximum(value).held(type) if largest else code.builder.add(carried[0], value.held(type), "sum")
        )
    return Scalar(code, carried[0], low, high, first.point)


def split_axes(tensor: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    """A tensor as the axes that are kept, and those that are folded, slowest first."""
    kept = [axis for axis in range(len(tensor.shape)) if axis not in axes]
    return tensor.transposed(kept), tensor.transposed([axis for axis in tensor.order if axis in axes])


def reduce(layer: Layer, op: ops.Reduce) -> None:
    """The maximum, mean or sum over axes."""
    kept, folded = split_axes(layer.first, op.axes)
    layer.begin(layer.first.order if op.keepdims else kept.order)
    output = split_axes(layer.output, op.axes)[0] if op.keepdims else layer.output
    for ((to, start),) in layer.rows([output, kept]):
        total = fold(layer, [folded], [start], lambda value: value, largest=op.kind == "max")
        layer.store([to], [layer.quotient(total, layer.number(folded.count)) if op.kind == "mean" else total])


def pool(layer: Layer, op: ops.Pool) -> None:
    """The maximum, average or sum of each window."""
    window, rank = op.window, len(layer.node.shape)
    source = layer.first.transposed(channels_last(rank))
    *spatial, channels = source.shape
    padded = None
    if (padded_shape := window.padded_shape(tuple(spatial))) != tuple(spatial):
        element = source.element if op.kind == "max" else source.element.with_zero()
        padded = Tensor.allocate("staged", element, (*padded_shape, channels))
    layer.begin(channels_last(rank), padded)
    if padded is not None:
        border = layer.lowest if op.kind == "max" else 0
        moving.copy(layer, source, moving.fill_around(layer, padded, window.before, tuple(spatial), border))
        source = padded
    output, steps = layer.output.transposed(channels_last(rank)), source.strides[:-1]
    corners = source.viewed(output.shape, [*map(int.__mul__, steps, window.stride), source.strides[-1]])
    taps = source.viewed(window.size, list(map(int.__mul__, steps, window.dilation)))
    if op.kind == "max" and _packed_maximum(layer, output, corners, taps):
        return
    counts = op.counts(layer.first.shape)[..., None]
    divisors = layer.constant("count", counts.astype(float) if layer.is_float else Exact.of(counts))
    tensors = [output, corners, *([divisors.broadcast(output.shape)] if op.kind == "average" else [])]
    for row in layer.rows(tensors, max(1, layer.unroll // taps.count)):
        for to, corner, *count in row:
            total = fold(layer, [taps], [corner], lambda value: value, largest=op.kind == "max")
            layer.store([to], [layer.quotient(total, layer.load(count[0], divisors.element)) if count else total])


def _packed_maximum(layer: Layer, output: Tensor, corners: Tensor, taps: Tensor) -> bool:
    mnemonic = lanewise.packed_instruction(layer, "maximum", [corners.element])
    if mnemonic is None or lanewise.activation_steps(layer) is None or taps.count > 4 * _MOST_UNROLLED:
        return False
    offsets = replace(taps, offset=0).offsets().ravel().tolist()
    tensors, word_bytes = moving.in_words([output, corners], math.gcd(layer.code.word_bytes, ALIGNMENT, *offsets))
    if word_bytes == output.element.size:
        return False
    for row in layer.rows(tensors, max(1, _MOST_UNROLLED // taps.count)):
        for to, corner in row:
            lanewise.combine_words(layer, mnemonic, [corner + offset for offset in offsets], to, word_bytes)
    return True


def matrix_product(layer: Layer, op: ops.MatMul) -> None:
    """A product whose right operand is no weight, so that nothing can be packed ahead of time."""
    layer.begin()
    (left, right), shape, modes = layer.operands(), layer.node.shape, layer.modes
    rows = left.viewed((*left.shape[:-1], 1), (*left.strides[:-1], 0)).broadcast(shape)
    columns = right.narrowed(len(right.shape) - 2, 0, 1).broadcast(shape)
    terms = [left.transposed([-1]), right.transposed([-2])]
    accumulator = "exact" if layer.is_float else modes.accumulator

    def product(first: Number, second: Number) -> Number:
        return layer.brought(first * second) if accumulator == "per_product" else first * second

    for ((to, *starts),) in layer.rows([layer.output, rows, columns]):
        total = fold(layer, terms, starts, product, unroll=4)
        layer.store([to], [total.wrapped(32) if accumulator == "wrap32" else total])
