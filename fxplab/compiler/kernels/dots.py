"""The multiply-accumulate of a convolution or dense layer: packed where the target and the ranges allow."""

from dataclasses import dataclass, replace

import numpy as np
from llvmlite import ir

from fxplab.compiler.code import INT32, Code, Pointer
from fxplab.compiler.floats import FLOAT32, Float
from fxplab.compiler.layer import Layer, Number
from fxplab.compiler.tensors import Element
from fxplab.riscv.lanes import signed_bits

_SPLIT = 16


@dataclass(frozen=True)
class Dot:
    """One step of a dot product. It takes `lanes` inputs and weights, and adds to `sums` totals in one accumulator.

    Without a `mnemonic` it is a plain multiply and add. `total` is how each sum is held.

    A 64-bit add takes RV32 five instructions. A `split` accumulator takes three: one register wraps at 32 bits, and
    another sums each product's bits from the 16th up. Together they give the exact total, as `joined` works out.
    """

    data: Element
    weight: Element
    total: Element
    mnemonic: str | None = None
    lanes: int = 1
    sums: int = 1
    weight_first: bool = False
    per_product: bool = False
    split: bool = False

    @property
    def accumulator_type(self) -> ir.Type:
        """The IR type that holds all the sums."""
        return FLOAT32 if self.total.is_float else ir.IntType(8 * self.total.size * self.sums)

    def load(self, layer: Layer, pointer: Pointer, element: Element, name: str) -> Number:
        """One step's inputs, or its weights."""
        if self.mnemonic is None:
            return layer.load(pointer, element, name)
        code = layer.code
        return code.as_type(code.load(pointer, code.register, name), code.intrinsic(self.mnemonic).ftype.args[1])

    def step(self, layer: Layer, accumulator: ir.Value, data: Number, weight: Number) -> ir.Value:
        """The accumulator with this step's products added."""
        code: Code = layer.code
        if self.mnemonic:
            operands = (weight, data) if self.weight_first else (data, weight)
            return code.call(self.mnemonic, accumulator, *operands, name="sum")
        if self.total.is_float:
            return (Float(code, accumulator) + data * weight).value
        product = layer.brought(data * weight) if self.per_product else data * weight
        if not self.split:
            return code.builder.add(accumulator, product.held(accumulator.type), "sum")
        low = code.builder.add(code.lane(accumulator, 0, 32), product.held(INT32), "low")
        high = code.builder.add(
            code.lane(accumulator, 1, 32), product.scaled(-_SPLIT).at_point(product.point).held(INT32), "high"
        )
        return code.pair(low, high)

    def started(self, start: np.ndarray) -> np.ndarray:
        """The accumulators that stand for these totals."""
        return start % 2**32 + (start >> _SPLIT << 32) if self.split else start

    def joined(self, code: Code, accumulator: ir.Value) -> ir.Value:
        """The total in a split accumulator. The bits that the upper sum dropped add up to less than 2**32."""
        builder, type = code.builder, accumulator.type
        rough = builder.shl(builder.sext(code.lane(accumulator, 1, 32), type, "high"), type(_SPLIT), "rough")
        dropped = builder.sub(code.lane(accumulator, 0, 32), builder.trunc(rough, INT32, "rough"), "dropped")
        return builder.add(rough, builder.zext(dropped, type, "dropped"), "total")


def choose_dot(
    layer: Layer,
    data: Element,
    weight: Element,
    products: tuple[int, int],
    sums: tuple[int, int],
    terms: int,
    wraps: bool,
) -> Dot:
    """The fastest exact step, given the range of the sums without the bias (`products`) and with it.

    If the sums are to wrap at 32 bits, only those low bits need be right.
    """
    target, accumulator = layer.target, layer.modes.accumulator
    if target.draft and accumulator != "per_product":
        packed = _packed_dot(layer, data, weight, signed_bits(*(sums if wraps else products)) <= 32, wraps)
        if packed is not None:
            return packed
    bits = 32 if wraps else signed_bits(*sums)
    total = _holder(max(target.xlen, 1 << (bits - 1).bit_length()))
    split = target.xlen == 32 and 32 < bits < 32 + _SPLIT and terms < 2 ** (32 - _SPLIT) and not layer.plain
    return Dot(data, weight, total, per_product=accumulator == "per_product", split=split)


def _holder(bits: int) -> Element:
    return Element(bits // 8, -(1 << (bits - 1)), (1 << (bits - 1)) - 1)


def _packed_dot(layer: Layer, data: Element, weight: Element, safe_in_32: bool, may_wrap: bool) -> Dot | None:
    xlen, old_draft = layer.target.xlen, layer.target.draft == "0.9"
    data_kind, weight_kind = _byte_kind(data), _byte_kind(weight)
    if data_kind and weight_kind and data.size == 1 and (safe_in_32 or may_wrap):
        both = {"ss": ("pm4adda.b", "smaqa"), "uu": ("pm4addau.b", "umaqa")}
        mnemonic = both.get(data_kind + weight_kind, ("pm4addasu.b", "smaqa.su"))[old_draft]
        return Dot(data, replace(weight, size=1), _holder(32), mnemonic, xlen // 8, xlen // 32, data_kind > weight_kind)
    if max(signed_bits(each.low, each.high) for each in (data, weight)) > 16 or data.size > 2:
        return None
    data, weight = replace(data, size=2), replace(weight, size=2)
    # RV64's wide sum costs nothing extra. 0.9's kmada saturates, so it cannot stand in for wrapping.
    if xlen == 32 and (safe_in_32 or (may_wrap and not old_draft)):
        return Dot(data, weight, _holder(32), "kmada" if old_draft else "pm2adda.h", 2)
    wide = "smalda" if old_draft else "pm2wadda.h" if xlen == 32 else "pm4adda.h"
    return Dot(data, weight, _holder(64), wide, xlen // 16)


def _byte_kind(element: Element) -> str:
    """Whether the values fit in a signed byte, an unsigned one, or neither."""
    if signed_bits(element.low, element.high) <= 8:
        return "s"
    return "u" if element.low >= 0 and element.high < 256 else ""
