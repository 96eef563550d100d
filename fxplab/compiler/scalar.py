"""One exact fixed-point value in IR: the compiler's counterpart to the simulator's Exact."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from llvmlite import ir

from fxplab.compiler import routines
from fxplab.compiler.code import Code, Pointer
from fxplab.compiler.tensors import Element
from fxplab.fixed import Format
from fxplab.fixed.rounding import divide, when_shifting
from fxplab.riscv.lanes import signed_bits


def integer_type(code: Code, low: int, high: int) -> ir.IntType:
    """A register, or as many as these values need."""
    return ir.IntType(max(code.target.xlen, 1 << (signed_bits(low, high) - 1).bit_length()))


@dataclass(frozen=True, eq=False)
class Scalar:
    """`value / 2**point`, where the signed integer `value` is known to lie from `low` to `high`.

    Each operation works out its result's range first and picks a type that holds it, so none can overflow. Where
    the range is one number, no code is emitted and `value` is not used.
    """

    code: Code
    value: ir.Value
    low: int
    high: int
    point: int = 0

    @classmethod
    def load(cls, code: Code, pointer: Pointer, element: Element, name: str = "") -> "Scalar":
        """From memory."""
        if element.low == element.high:
            return cls(code, None, element.low, element.high, element.point)
        value = code.load(pointer, ir.IntType(8 * element.size), name)
        type = integer_type(code, element.low, element.high)
        if type.width > value.type.width:
            value = (code.builder.sext if element.low < 0 else code.builder.zext)(
                value, type, f"{name or 'value'}.wide"
            )
        return cls(code, value, element.low, element.high, element.point)

    def store(self, pointer: Pointer, element: Element) -> None:
        """To memory. The value is in the element's range already."""
        self.code.store(pointer, self.held(ir.IntType(8 * element.size)))

    def fits(self, bits: int) -> bool:
        """Whether a signed integer of `bits` bits is sure to hold it."""
        return signed_bits(self.low, self.high) <= bits

    def held(self, type: ir.IntType) -> ir.Value:
        """The integer in `type`; its low bits, if that is too narrow."""
        if self.low == self.high:
            half = 1 << (type.width - 1)
            return type((self.low + half) % (2 * half) - half)
        resize = self.code.builder.sext if type.width > self.value.type.width else self.code.builder.trunc
        return self.value if type == self.value.type else resize(self.value, type, self.value.name.partition(".")[0])

    def constant(self, raw: int, point: int = 0) -> "Scalar":
        """A number to compute with beside this one."""
        return Scalar(self.code, None, raw, raw, point)

    def scaled(self, exponent: int) -> "Scalar":
        """Times `2**exponent`: the same integer with the point moved."""
        return replace(self, point=self.point - exponent)

    def _type(self, *others: "Scalar") -> ir.IntType:
        group = (self, *others)
        return integer_type(self.code, min(each.low for each in group), max(each.high for each in group))

    def _emit(self, operation: str, other: "Scalar", low: int, high: int, point: int, name: str) -> "Scalar":
        result = Scalar(self.code, None, low, high, point)
        if low == high:
            return result
        # The low bits of a sum, a product or a left shift depend only on the operands' low bits.
        type = result._type(self, other) if operation == "ashr" else result._type()
        return replace(result, value=getattr(self.code.builder, operation)(self.held(type), other.held(type), name))

    def _aligned(self, other: "Scalar") -> tuple["Scalar", "Scalar"]:
        point = max(self.point, other.point)
        return self.at_point(point), other.at_point(point)

    def __add__(self, other: "Scalar") -> "Scalar":
        left, right = self._aligned(other)
        if right.low == right.high == 0:
            return left
        return left._emit("add", right, left.low + right.low, left.high + right.high, left.point, "sum")

    def __sub__(self, other: "Scalar") -> "Scalar":
        left, right = self._aligned(other)
        return left._emit("sub", right, left.low - right.high, left.high - right.low, left.point, "difference")

    def __neg__(self) -> "Scalar":
        return self.constant(0, self.point) - self

    def __mul__(self, other: "Scalar") -> "Scalar":
        corners = [left * right for left in (self.low, self.high) for right in (other.low, other.high)]
        return self._emit("mul", other, min(corners), max(corners), self.point + other.point, "product")

    def _extreme(self, other: "Scalar", pick: Callable[[int, int], int]) -> "Scalar":
        left, right = self._aligned(other)
        result = replace(left, low=pick(left.low, right.low), high=pick(left.high, right.high))
        if left.high <= right.low or right.high <= left.low:
            return left if (left.high <= right.low) == (pick is min) else right
        code, type, name = self.code, left._type(right), "larger" if pick is max else "smaller"
        first, second = left.held(type), right.held(type)
        if code.target.draft and type == code.register:
            return replace(result, value=code.call(pick.__name__, first, second, name=name))
        wins = code.builder.icmp_signed(">" if pick is max else "<", first, second, f"is.{name}")
        return replace(result, value=code.builder.select(wins, first, second, name))

    def maximum(self, other: "Scalar") -> "Scalar":
        """The larger."""
        return self._extreme(other, max)

    def minimum(self, other: "Scalar") -> "Scalar":
        """The smaller."""
        return self._extreme(other, min)

    def if_negative(self, then: "Scalar", otherwise: "Scalar") -> "Scalar":
        """`then` if this is below zero, else `otherwise`."""
        then, otherwise = then._aligned(otherwise)
        if self.high < 0 or self.low >= 0:
            return then if self.high < 0 else otherwise
        builder, type = self.code.builder, then._type(otherwise)
        negative = builder.icmp_signed("<", self.value, self.value.type(0), "is.negative")
        value = builder.select(negative, then.held(type), otherwise.held(type), "chosen")
        return Scalar(self.code, value, min(then.low, otherwise.low), max(then.high, otherwise.high), then.point)

    def clipped(self, low: int, high: int) -> "Scalar":
        """With the raw integer kept from `low` to `high`."""
        both_ends = self.low < low < high < self.high
        clip = both_ends and self.fits(32) and _clip_instruction(self.code, low, high)
        if not clip:
            return self.maximum(self.constant(low, self.point)).minimum(self.constant(high, self.point))
        code = self.code
        value = code.as_integer(code.call(clip, self.held(code.register), high.bit_length(), name="saturated"))
        if clip.endswith("32"):  # on RV64 only the low lane is ours
            value = code.as_type(value, ir.IntType(32))
        return Scalar(code, value, low, high, self.point)

    def wrapped(self, bits: int, signed: bool = True) -> "Scalar":
        """With only the low `bits` bits kept."""
        low = -(1 << (bits - 1)) if signed else 0
        high = low + (1 << bits) - 1
        if low <= self.low and self.high <= high:
            return self
        if self.low == self.high:
            return self.constant((self.low - low) % (1 << bits) + low, self.point)
        extend = self.code.builder.sext if signed else self.code.builder.zext
        value = extend(self.held(ir.IntType(bits)), integer_type(self.code, low, high), "wrapped")
        return Scalar(self.code, value, low, high, self.point)

    def fitted(self, format: Format, overflow: str) -> "Scalar":
        """Already at the format's point, brought into its range."""
        if overflow == "wrap":
            return self.wrapped(format.bits, format.signed)
        return self.clipped(format.raw_min, format.raw_max)

    def at_point(self, point: int, rounding: str = "floor") -> "Scalar":
        """Shifted to `point`, rounding once if bits are lost."""
        if point == self.point:
            return self
        if point > self.point:
            left = point - self.point
            return self._emit("shl", self.constant(left), self.low << left, self.high << left, point, "aligned")
        # Any shift past the top bit gives what this one does.
        right = min(self.point - point, signed_bits(self.low, self.high) + 1)
        return replace(self, point=0)._quotient(self.constant(1 << right), rounding).scaled(-point)

    def shifted_right(self, amount: "Scalar", point: int) -> "Scalar":
        """The raw integer shifted right by less than a register's width, to stand at `point`."""
        ends = [end >> count for end in (self.low, self.high) for count in (amount.low, amount.high)]
        return self._emit("ashr", amount, min(ends), max(ends), point, "shifted")

    def divided(self, divisor: "Scalar", point: int, rounding: str) -> "Scalar":
        """The quotient by a positive value, rounded once at `point`."""
        dividend = self.at_point(max(self.point, point + divisor.point))
        divisor = replace(divisor, low=max(divisor.low, 1)).at_point(dividend.point - point)
        return replace(dividend, point=0)._quotient(replace(divisor, point=0), rounding).scaled(-point)

    def _quotient(self, divisor: "Scalar", rounding: str) -> "Scalar":
        ends = [divide(end, by, rounding) for end in (self.low, self.high) for by in (divisor.low, divisor.high)]
        if min(ends) == max(ends):
            return self.constant(ends[0])
        quotient = (self + self._offset(divisor, rounding))._floor_quotient(divisor)
        return replace(quotient, low=min(ends), high=max(ends))

    def _offset(self, divisor: "Scalar", rounding: str) -> "Scalar":
        """What to add so that floor division rounds as asked, as in fixed/rounding.py."""
        zero, one, two = map(self.constant, range(3))
        match when_shifting(rounding):
            case "ceil":
                return divisor - one
            case "toward_zero":
                return self.if_negative(divisor - one, zero)
            case "nearest":
                return divisor._floor_quotient(two)
            case "nearest_even":
                return (divisor - one + self._floor_quotient(divisor).wrapped(1, signed=False))._floor_quotient(two)
            case "nearest_away":
                return self.if_negative((divisor - one)._floor_quotient(two), divisor._floor_quotient(two))
        return zero

    def _floor_quotient(self, divisor: "Scalar") -> "Scalar":
        ends = [end // by for end in (self.low, self.high) for by in (divisor.low, divisor.high)]
        if min(ends) == max(ends):
            return self.constant(ends[0])
        if divisor.low == divisor.high and divisor.low.bit_count() == 1:
            shift = min(divisor.low.bit_length() - 1, self._type().width - 1)
            return self.shifted_right(self.constant(shift), 0) if shift else self
        builder, type = self.code.builder, self._type(divisor)
        dividend = self.held(type)
        # For a negative n, floor(n / d) is ~(~n / d).
        sign = builder.ashr(dividend, type(type.width - 1), "sign") if self.low < 0 else None
        magnitude = builder.xor(dividend, sign, "magnitude") if sign else dividend
        quotient = routines.divide_unsigned(self.code, magnitude, divisor.held(type))
        return Scalar(self.code, builder.xor(quotient, sign, "quotient") if sign else quotient, min(ends), max(ends))

    def look_up(self, entries: np.ndarray, point: int, name: str = "") -> "Scalar":
        """The raw integer in `entries`, standing at `point`, that this whole number indexes."""
        code, element = self.code, Element.holding(entries, point)
        table = code.table(name, element.encode(entries).tobytes())
        return Scalar.load(code, code.indexed(table, self.held(code.register), element.size), element, "entry")

    def root(self) -> "Scalar":
        """The square root, rounded down at half of this even point."""
        value = routines.square_root(self.code, self.held(self._type()))
        return Scalar(self.code, value, math.isqrt(self.low), math.isqrt(self.high), self.point // 2)


def _clip_instruction(code: Code, low: int, high: int) -> str | None:
    """The one P instruction that clips to these bounds. Spike refuses draft 0.20's on RV32."""
    if (high + 1).bit_count() != 1 or high < 0 or low not in (0, ~high) or high >= 2**31:
        return None
    if code.target.draft == "0.9":
        return "sclip32" if low else "uclip32"
    if code.target.draft and code.target.xlen == 64:
        return "sati" if low else "usati"
    return None
