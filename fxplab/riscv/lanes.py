"""The language in which the instruction table says what an instruction means.

A meaning is a formula over lanes of exact integers: nothing wraps until the result is written to its register. The
formula is only recorded here, with the range of each step; the emulator turns it into host code.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, eq=False)
class Lanes:
    """`count` integers from `low` to `high`, which `operation` makes of `arguments`. One lane goes with any count."""

    operation: str
    arguments: tuple["Lanes", ...]
    count: int
    low: int
    high: int
    detail: Any = None

    @property
    def is_constant(self) -> bool:
        """Whether there is nothing to work out: the range leaves only one value, and no flag depends on it."""
        return self.low == self.high and self.operation != "clip"

    @property
    def bits(self) -> int:
        """The width that holds every value of the range, with a sign bit only if it needs one."""
        return bits_for(self.low, self.high)

    def __add__(self, other: "Operand") -> "Lanes":
        return _monotonic("add", self, other, lambda left, right: left + right)

    def __sub__(self, other: "Operand") -> "Lanes":
        return _monotonic("sub", self, other, lambda left, right: left - right)

    def __mul__(self, other: "Operand") -> "Lanes":
        return _monotonic("mul", self, other, lambda left, right: left * right)

    def __lshift__(self, amount: "Operand") -> "Lanes":
        return _monotonic("shl", self, amount, lambda value, by: value << by)

    def __rshift__(self, amount: "Operand") -> "Lanes":
        return _monotonic("shr", self, amount, lambda value, by: value >> by)

    def __neg__(self) -> "Lanes":
        return constant(0) - self

    def __abs__(self) -> "Lanes":
        return maximum(self, -self)

    def __and__(self, other: "Operand") -> "Lanes":
        other = _lanes(other)
        if self.is_constant and other.is_constant:
            return constant(self.low & other.low)
        masks = [side.high for side in (self, other) if side.low >= 0]
        return _node("and", (self, other), (0, min(masks))) if masks else _bitwise("and", self, other)

    def __or__(self, other: "Operand") -> "Lanes":
        return _bitwise("or", self, other)

    def __xor__(self, other: "Operand") -> "Lanes":
        return _bitwise("xor", self, other)

    def __floordiv__(self, other: "Lanes") -> "Lanes":
        """RISC-V's division: toward zero, all ones for a zero divisor, and the one overflow wraps."""
        return _bitwise("divide", self, other)

    def __mod__(self, other: "Lanes") -> "Lanes":
        """RISC-V's remainder: it has the dividend's sign, and is the dividend for a zero divisor."""
        return _bitwise("remainder", self, other)

    def __lt__(self, other: "Operand") -> "Lanes":
        return _node("less", (self, other), (0, 1))

    def __ge__(self, other: "Operand") -> "Lanes":
        return (self < other) ^ 1

    def equals(self, other: "Operand") -> "Lanes":
        """1 where the lanes are equal, else 0."""
        return _node("equal", (self, other), (0, 1))

    def __getitem__(self, which: int | slice) -> "Lanes":
        """Some of the lanes. Lane 0 is the least significant."""
        indices = range(self.count)[which]
        return pick([self], [indices] if isinstance(indices, int) else indices)

    def sums(self, group: int | None = None) -> "Lanes":
        """The sum of each `group` neighbouring lanes, or of them all."""
        group = group or self.count
        if group == 1:
            return self
        return Lanes("sums", (self,), self.count // group, self.low * group, self.high * group, group)


Operand = Lanes | int


def signed_bits(low: int, high: int) -> int:
    """How many bits a two's complement integer needs for every value from `low` to `high`."""
    return max((end if end >= 0 else ~end).bit_length() for end in (low, high)) + 1


def bits_for(low: int, high: int) -> int:
    """The width that holds a range: two's complement if it has negatives, else unsigned."""
    return high.bit_length() if low >= 0 else signed_bits(low, high)


def limits(bits: int, signed: bool) -> tuple[int, int]:
    """The least and the greatest integer of a width."""
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)


def constant(value: int) -> Lanes:
    """One known lane."""
    return Lanes("constant", (), 1, value, value)


def source(name: str, bits: int, signed: bool, count: int = 1) -> Lanes:
    """The lanes of the operand `name`."""
    return Lanes("source", (), count, *limits(bits, signed), name)


def minimum(left: Lanes, right: Operand) -> Lanes:
    """The lesser of each two lanes."""
    return _monotonic("min", left, right, min)


def maximum(left: Lanes, right: Operand) -> Lanes:
    """The greater of each two lanes."""
    return _monotonic("max", left, right, max)


def clip(value: Lanes, low: Operand, high: Operand) -> Lanes:
    """Saturate: keep each lane within the limits, and set the vxsat flag if that changes any."""
    low, high = _lanes(low), _lanes(high)
    if low.high <= value.low and value.high <= high.low:
        return value
    return _node("clip", (value, low, high), (low.low, high.high))


def pick(sources: list[Lanes], indices: Iterable[int]) -> Lanes:
    """Lanes by number from one source, or from two of equal length with the second numbered after the first."""
    chosen = tuple(indices)
    low, high = min(side.low for side in sources), max(side.high for side in sources)
    return Lanes("pick", tuple(sources), len(chosen), low, high, chosen)


def join(low: Lanes, high: Lanes) -> Lanes:
    """The lanes of `low`, then those of `high`."""
    return pick([low, high], range(2 * low.count))


def interleave(even: Lanes, odd: Lanes) -> Lanes:
    """Lanes from the two in turn."""
    return pick([even, odd], (index + side for index in range(even.count) for side in (0, even.count)))


def signed_field(value: Lanes, bits: int) -> Lanes:
    """The low `bits` bits, read as a signed number."""
    sign = 1 << bits - 1
    return ((value + sign) & 2 * sign - 1) - sign


def round_right(value: Lanes, amount: Operand) -> Lanes:
    """Shift right, and add the last bit that fell off: round to nearest, ties up."""
    amount = _lanes(amount)
    return (value >> amount) + ((value >> maximum(amount - 1, 0)) & minimum(amount, 1))


def shift_either_way(value: Lanes, amount: Lanes, rounding: bool, most_right: int | None = None) -> Lanes:
    """Shift left by a positive amount, or right by a negative one."""
    left = minimum(maximum(amount, 0), value.bits)
    right = minimum(maximum(-amount, 0), most_right or value.bits)
    return (round_right(value, right) if rounding else value >> right) << left


def ieee(name: str, *arguments: Lanes, bits: int = 32, signed: bool = False) -> Lanes:
    """An IEEE 754 single-precision operation. Floats come and go as their 32 bits."""
    return Lanes("ieee", arguments, 1, *limits(bits, signed), name)


def _lanes(operand: Operand) -> Lanes:
    return constant(operand) if isinstance(operand, int) else operand


def _node(operation: str, operands: Iterable[Operand], bounds: tuple[int, int]) -> Lanes:
    arguments = tuple(_lanes(operand) for operand in operands)
    return Lanes(operation, arguments, max(argument.count for argument in arguments), *bounds)


def _monotonic(operation: str, left: Lanes, right: Operand, function: Callable[[int, int], int]) -> Lanes:
    """An operation whose extremes lie at the extremes of its arguments."""
    right = _lanes(right)
    corners = [function(first, second) for first in (left.low, left.high) for second in (right.low, right.high)]
    return _node(operation, (left, right), (min(corners), max(corners)))


def _bitwise(operation: str, left: Lanes, right: Operand) -> Lanes:
    """An operation whose result is any integer as wide as its arguments."""
    right = _lanes(right)
    low, high = min(left.low, right.low), max(left.high, right.high)
    return _node(operation, (left, right), limits(bits_for(low, high), low < 0))
