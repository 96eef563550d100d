"""The checks of lesson 6: assembly that must be both right and short."""

from typing import Any

import numpy as np
from numpy.random import Generator

from fxplab.course.assembly_exercise import AssemblyExercise
from fxplab.course.exercises.draws import whole
from fxplab.fixed import FixedArray

_LOOP_HINT = "Step each pointer by the bytes that a pass reads, and the count by the values. Leave the result in a0."
_SET_UP = 8  # instructions allowed outside the loop


def _multiply(a: int, b: int, overflow: str = "saturate") -> list[int]:
    return [int((FixedArray(a, "fxp16_13", overflow=overflow) * FixedArray(b, "fxp16_13")).raw)]


def _vectors(random: Generator, how_many: int, storage: str) -> tuple[Any, ...]:
    count, bound = 16 * whole(random, 1, 16), min(np.iinfo(storage).max, 2000)
    return *random.integers(-bound, bound, (how_many, count)).astype(storage), count


def _dots(x: np.ndarray, *rows: np.ndarray) -> list[int]:
    """As 32-bit registers hold them."""
    return [int((x.astype(np.int64) @ row).astype(np.int32)) for row in rows]


EXERCISES = {
    "multiply_asm": AssemblyExercise(
        lambda random: (whole(random, -32768, 32767), whole(random, -32768, 32767)),
        _multiply,
        lambda a, b: 4,
        "Use mul, then srai, then sati. The immediate of sati counts the bits besides the sign.",
        "One sati does the work of both comparisons.",
        {
            "The product has its point at 26. Shift it right.": lambda a, b: [a * b],
            "Large products do not fit in 16 bits. Saturate with sati.": lambda a, b: [a * b >> 13],
            "The immediate of sati counts the bits besides the sign, so 16 bits need 15.": (
                lambda a, b: [int(np.clip(a * b >> 13, -(2**16), 2**16 - 1))]
            ),
            "srli shifts zeros in, which ruins a negative number. Use srai.": (
                lambda a, b: [min(a * b % 2**32 >> 13, 32767)]
            ),
        },
    ),
    "dot16": AssemblyExercise(
        lambda random: _vectors(random, 2, "<i2"),
        lambda x, w, count: _dots(x, w),
        lambda x, w, count: 7 * count // 2 + _SET_UP,
        _LOOP_HINT,
        "Load two values at once with lw, and let pm2adda.h do both products.",
        {
            "Only every other value counts. Load with lw, to fill both lanes.": (
                lambda x, w, count: _dots(x[::2], w[::2])
            ),
            "Only the last pass counts. Use pm2adda.h, which adds to its destination.": (
                lambda x, w, count: _dots(x[-2:], w[-2:])
            ),
            "The loop runs past the end. A pass now uses two values, so count down by 2.": (
                lambda x, w, count: [_dots(x, w)[0] + count * 0x0505**2]
            ),
        },
    ),
    "dot8": AssemblyExercise(
        lambda random: _vectors(random, 2, "<i1"),
        lambda x, w, count: _dots(x, w),
        lambda x, w, count: count + _SET_UP,
        _LOOP_HINT,
        "Unroll: read the words at offsets 0, 4, 8 and 12 in one pass, and step the pointers once, by 16.",
        {
            "The lanes are bytes now. Use pm4adda.b.": lambda x, w, count: _dots(x.view("<i2"), w.view("<i2")),
            "Both vectors are signed. Use pm4adda.b.": lambda x, w, count: _dots(x.view("u1"), w.view("u1")),
        },
    ),
    "two_dots": AssemblyExercise(
        lambda random: _vectors(random, 3, "<i1"),
        lambda x, v, w, count: _dots(x, v, w),
        lambda x, v, w, count: 13 * count // 8 + _SET_UP,
        "Keep the two sums in two spare registers, step all three pointers, and move the sums to a0 and a1 at the end.",
        "Load each word of x once, use it for both rows, and unroll to 16 values a pass.",
        {"The results are swapped: x·v goes in a0.": lambda x, v, w, count: _dots(x, w, v)},
    ),
}
