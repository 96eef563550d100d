"""The multiply-accumulate at the heart of a convolution or dense layer: packed where the target and the ranges allow."""

from dataclasses import dataclass, replace

from llvmlite import ir

from fxplab.compiler.code import Code, Pointer
from fxplab.compiler.floats import FLOAT32, Float
from fxplab.compiler.layer import Layer, Number
from fxplab.compiler.tensors import Element, signed_bits


@dataclass(frozen=True)
class Dot:
    """One step of a dot product. It takes `lanes` inputs and weights, and adds to `sums` totals in one accumulator.

    Without a `mnemonic` it is a plain multiply and add. `total` is how each sum is held.
    """

    data: Element
    weight: Element
    total: Element
    mnemonic: str | None = None
    lanes: int = 1
    sums: int = 1
    weight_first: bool = False
    per_product: bool = False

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
            return code.call(
                self.mnemonic, accumulator, *((weight, data) if self.weight_first else (data, weight)), name="sum"
            )
        if self.total.is_float:
            return (Float(code, accumulator) + data * weight).value
        product = layer.brought(data * weight) if self.per_product else data * weight
        return code.builder.add(accumulator, product.held(accumulator.type), "sum")


def choose_dot(
    layer: Layer, data: Element, weight: Element, products: tuple[int, int], sums: tuple[int, int], wraps: bool = False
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
    return Dot(data, weight, total, per_product=accumulator == "per_product")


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
