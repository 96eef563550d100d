"""What packed instructions do, each as a meaning with its explanation. Both drafts and all lane widths share these."""

from collections.abc import Callable

from fxplab.riscv.lanes import Lanes, clip, constant, interleave, maximum, minimum, round_right

Behaviour = tuple[Callable[..., Lanes], str]
EVEN, ODD = slice(0, None, 2), slice(1, None, 2)
_PARITY = ("even", "odd")

ADD: Behaviour = (lambda rs1, rs2: rs1 + rs2, "Add rs1 and rs2")
SUBTRACT: Behaviour = (lambda rs1, rs2: rs1 - rs2, "Subtract rs2 from rs1")
HALF_SUM: Behaviour = (lambda rs1, rs2: rs1 + rs2 >> 1, "Halve the exact sum of rs1 and rs2, rounding down")
HALF_DIFFERENCE: Behaviour = (lambda rs1, rs2: rs1 - rs2 >> 1, "Halve the exact rs1 - rs2, rounding down")
MINIMUM: Behaviour = (lambda rs1, rs2: minimum(rs1, rs2), "Take the lesser of rs1 and rs2")
MAXIMUM: Behaviour = (lambda rs1, rs2: maximum(rs1, rs2), "Take the greater of rs1 and rs2")
ABSOLUTE: Behaviour = (lambda rs1: abs(rs1), "Take the absolute value of rs1")

SHIFT_LEFT: Behaviour = (lambda rs1, imm: rs1 << imm, "Shift rs1 left by imm")
SHIFT_RIGHT: Behaviour = (lambda rs1, imm: rs1 >> imm, "Shift rs1 right by imm, rounding down")
ROUND_RIGHT: Behaviour = (lambda rs1, imm: round_right(rs1, imm), "Shift rs1 right by imm, rounding to nearest")
CLIP_SIGNED: Behaviour = (
    lambda rs1, imm: clip(rs1, -(constant(1) << imm), (constant(1) << imm) - 1),
    "Saturate rs1 to a sign and imm bits",
)
CLIP_UNSIGNED: Behaviour = (
    lambda rs1, imm: clip(rs1, 0, (constant(1) << imm) - 1),
    "Saturate rs1 to imm unsigned bits, so that negatives become 0",
)

MULTIPLY: Behaviour = (lambda rs1, rs2: rs1 * rs2, "Multiply rs1 by rs2, keeping the whole product")
MULTIPLY_ADD: Behaviour = (lambda rd, rs1, rs2: rd + rs1 * rs2, "Add the product of rs1 and rs2 to rd")
HIGH: Behaviour = (lambda rs1, rs2: rs1 * rs2 >> rs1.bits, "Multiply rs1 by rs2, keeping the high half")
HIGH_ROUNDED: Behaviour = (
    lambda rs1, rs2: round_right(rs1 * rs2, rs1.bits),
    "Multiply rs1 by rs2, keeping the high half, rounded to nearest",
)
FRACTIONS: Behaviour = (
    lambda rs1, rs2: rs1 * rs2 >> rs1.bits - 1,
    "Multiply rs1 by rs2 as fractions from -1 to just under 1, rounding down",
)
FRACTIONS_ROUNDED: Behaviour = (
    lambda rs1, rs2: round_right(rs1 * rs2, rs1.bits - 1),
    "Multiply rs1 by rs2 as fractions from -1 to just under 1, rounding to nearest",
)


def shift_by_register(direction: str, mask: int) -> Behaviour:
    """A shift `left`, `right`, or right and rounded to `nearest`, by the bits of rs2 in `mask`."""
    return {
        "left": (lambda rs1, rs2: rs1 << (rs2 & mask), "Shift rs1 left by rs2"),
        "right": (lambda rs1, rs2: rs1 >> (rs2 & mask), "Shift rs1 right by rs2, rounding down"),
        "nearest": (lambda rs1, rs2: round_right(rs1, rs2 & mask), "Shift rs1 right by rs2, rounding to nearest"),
    }[direction]


def dot(group: int) -> Behaviour:
    """A dot product of each `group` neighbouring lanes."""
    return lambda rs1, rs2: (rs1 * rs2).sums(group), f"Multiply the lanes of rs1 and rs2, and sum each {group} products"


def dot_add(group: int) -> Behaviour:
    """A dot product of each `group` neighbouring lanes, added to rd."""
    return (
        lambda rd, rs1, rs2: rd + (rs1 * rs2).sums(group),
        f"Multiply the lanes of rs1 and rs2, and add each {group} products to a sum in rd",
    )


def parts(first: int, second: int) -> Behaviour:
    """The products of the even (0) or odd (1) lanes of each source."""
    return (
        lambda rs1, rs2: rs1[first::2] * rs2[second::2],
        f"Multiply the {_PARITY[first]} lanes of rs1 by the {_PARITY[second]} lanes of rs2",
    )


def parts_add(first: int, second: int) -> Behaviour:
    """The products of the even (0) or odd (1) lanes of each source, added to rd."""
    products, explanation = parts(first, second)
    return lambda rd, rs1, rs2: rd + products(rs1, rs2), f"{explanation}, and add to rd"


def pair(first: int, second: int) -> Behaviour:
    """The even (0) or odd (1) lanes of each source side by side, with those of rs1 below."""
    return (
        lambda rs1, rs2: interleave(rs1[first::2], rs2[second::2]),
        f"Pair each {_PARITY[first]} lane of rs1 (below) with the {_PARITY[second]} lane of rs2 (above)",
    )
