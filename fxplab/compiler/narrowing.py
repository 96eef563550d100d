"""Shift, round, ReLU, saturate and store a register's worth of results at once, with P draft 0.20."""

from collections.abc import Sequence

from llvmlite import ir

from fxplab.compiler.code import INT32, INT64, Code, Pointer
from fxplab.compiler.scalar import Scalar
from fxplab.compiler.tensors import Element


def can_narrow(code: Code, stored: Element) -> bool:
    """Whether there are instructions that saturate to the range of `stored`."""
    return code.target.draft == "0.20" and stored.size <= 2 and stored.high < 2**15


def splat(value: int, lane_bits: int, bits: int) -> int:
    """A register with `value` in every lane."""
    return sum((value % (1 << lane_bits)) << shift for shift in range(0, bits, lane_bits))


def narrow(code: Code, values: Sequence[Scalar], stored: Element, rounding: str, pointer: Pointer) -> bool:
    """Store 32 bits of results, saturated to the range of `stored`. False, with no code, if they are too wide."""
    shift = values[0].point - stored.point
    if shift < 0 or any(value.point != values[0].point or not value.fits(64) for value in values):
        return False
    if not all(value.fits(32) for value in values) or shift > 31 or rounding not in ("floor", "nearest"):
        values, shift = [_to_32_bits(value, stored.point, rounding) for value in values], 0
    pairs = [
        _pair(code, low.held(INT32), high.held(INT32)) for low, high in zip(values[::2], values[1::2], strict=True)
    ]
    narrow_pairs(code, pairs, shift, rounding == "nearest", stored, pointer)
    return True


def _to_32_bits(value: Scalar, point: int, rounding: str) -> Scalar:
    code, shift = value.code, value.point - point
    if code.target.xlen == 32 and not value.fits(32) and shift < 64 and rounding in ("floor", "nearest"):
        narrowed = code.call("nclipi" if rounding == "floor" else "nclipri", value.held(INT64), shift, name="shifted")
        return Scalar(code, narrowed, -(2**31), 2**31 - 1, point)
    return value.at_point(point, rounding).clipped(-(2**31), 2**31 - 1)


def _pair(code: Code, low: ir.Value, high: ir.Value) -> ir.Value:
    if code.target.xlen == 64:
        # Only the low halves count, so the extension may leave anything above them.
        return code.call("pack", _widened(code, low), _widened(code, high), name="pair")
    return code.pair(low, high)


def _widened(code: Code, value: ir.Value) -> ir.Value:
    if isinstance(value, ir.CastInstr) and value.opname == "trunc" and value.operands[0].type == INT64:
        return value.operands[0]
    return code.builder.sext(value, INT64, "wide")


def narrow_pairs(code: Code, pairs: Sequence[ir.Value], shift: int, rounds: bool, stored: Element, to: Pointer) -> None:
    """The same, from pairs of 32-bit lanes: one pair for 16-bit results, two for 8-bit ones."""
    if code.target.xlen == 32:
        words = [code.call("pnclipri.h" if rounds else "pnclipi.h", pair, shift, name="narrowed") for pair in pairs]
        halves = _pair(code, *map(code.as_integer, words)) if stored.size == 1 else words[0]
    else:
        if shift:
            pairs = [code.call("psrari.w" if rounds else "psrai.w", pair, shift, name="shifted") for pair in pairs]
        halves = code.call("pnclipp.h", pairs[0], pairs[-1], name="narrowed")
    if stored.size == 1:
        narrow_halves(code, halves, 0, False, stored, to)
    else:
        code.store(to, code.as_type(_limited(code, halves, stored, 16), INT32))


def narrow_halves(code: Code, halves: ir.Value, shift: int, rounds: bool, stored: Element, to: Pointer) -> None:
    """The same, from four 16-bit lanes to 8-bit results. Only RV32 can shift on the way."""
    on_rv32 = code.target.xlen == 32
    if stored.high < 128:
        mnemonic = "pnclipp.b" if not on_rv32 else "pnclipri.b" if rounds else "pnclipi.b"
        word = _limited(code, code.call(mnemonic, halves, shift if on_rv32 else halves, name="narrowed"), stored, 8)
    else:
        # The unsigned narrowing takes unsigned lanes, so the negative ones go first.
        assert shift == 0
        halves = code.call("pmax.dh" if on_rv32 else "pmax.h", halves, splat(stored.low, 16, 64), name="raised")
        word = code.call("pnclipriu.b" if on_rv32 else "pnclipup.b", halves, 0 if on_rv32 else halves, name="narrowed")
        if stored.high < 255:  # min(x, high) is x less whatever it exceeds high by
            excess = code.call("pssubu.b", word, splat(stored.high, 8, code.target.xlen), name="excess")
            word = code.call("psub.b", word, excess, name="lowered")
    code.store(to, code.as_type(word, INT32))


def _limited(code: Code, word: ir.Value, stored: Element, lane_bits: int) -> ir.Value:
    suffix, half = "b" if lane_bits == 8 else "h", 1 << (lane_bits - 1)
    if stored.low > -half:
        word = code.call(f"pmax.{suffix}", word, splat(stored.low, lane_bits, code.target.xlen), name="raised")
    if stored.high < half - 1:
        word = code.call(f"pmin.{suffix}", word, splat(stored.high, lane_bits, code.target.xlen), name="lowered")
    return word
