"""Single-precision floating point (F). `rm` is the rounding mode."""

from fxplab.riscv.instruction import Instruction, Kind, Rows
from fxplab.riscv.lanes import ieee

SIGN = 1 << 31


# fmt: off
def instructions(xlen: int) -> list[Instruction]:
    """The rows of F."""
    rows = Rows(xlen)
    rows.group("simm[11:0] rs1 {} rd 0000111", Kind.LOAD)(
        "flw", "010", "float = uint", lambda rs1, imm: rs1 + imm, "Load a float from address rs1 + imm into rd")
    rows.group("simm[11:5] rs2 rs1 {} simm[4:0] 0100111", Kind.STORE)(
        "fsw", "010", "uint, float", lambda rs1, imm: rs1 + imm, "Store the float rs2 at address rs1 + imm")

    row = rows.group("rs3 00 rs2 rs1 rm rd {}", Kind.FLOAT)
    fused = "float = float, float, float"
    row("fmadd.s", "1000011", fused, lambda rs1, rs2, rs3, rm: ieee("fma", rs1, rs2, rs3, rm),
        "Set rd to rs1 × rs2 + rs3, rounded once")
    row("fmsub.s", "1000111", fused, lambda rs1, rs2, rs3, rm: ieee("fma", rs1, rs2, rs3 ^ SIGN, rm),
        "Set rd to rs1 × rs2 - rs3, rounded once")
    row("fnmsub.s", "1001011", fused, lambda rs1, rs2, rs3, rm: ieee("fma", rs1 ^ SIGN, rs2, rs3, rm),
        "Set rd to -rs1 × rs2 + rs3, rounded once")
    row("fnmadd.s", "1001111", fused, lambda rs1, rs2, rs3, rm: ieee("fma", rs1 ^ SIGN, rs2, rs3 ^ SIGN, rm),
        "Set rd to -rs1 × rs2 - rs3, rounded once")

    row = rows.group("{} rs2 rs1 {} rd 1010011", Kind.FLOAT)
    binary = "float = float, float"
    row("fadd.s", "0000000,rm", binary, lambda rs1, rs2, rm: ieee("add", rs1, rs2, rm), "Set rd to rs1 + rs2")
    row("fsub.s", "0000100,rm", binary, lambda rs1, rs2, rm: ieee("add", rs1, rs2 ^ SIGN, rm), "Set rd to rs1 - rs2")
    row("fmul.s", "0001000,rm", binary, lambda rs1, rs2, rm: ieee("multiply", rs1, rs2, rm), "Set rd to rs1 × rs2")
    row("fdiv.s", "0001100,rm", binary, lambda rs1, rs2, rm: ieee("divide", rs1, rs2, rm), "Set rd to rs1 / rs2")
    row("fmin.s", "0010100,000", binary, lambda rs1, rs2: ieee("min", rs1, rs2), "Set rd to the lesser of rs1 and rs2")
    row("fmax.s", "0010100,001", binary, lambda rs1, rs2: ieee("max", rs1, rs2), "Set rd to the greater of rs1 and rs2")
    row("fsgnj.s", "0010000,000", binary, lambda rs1, rs2: rs1 & SIGN - 1 | rs2 & SIGN, "Copy rs1 with the sign of rs2")
    row("fsgnjn.s", "0010000,001", binary, lambda rs1, rs2: rs1 & SIGN - 1 | (rs2 ^ SIGN) & SIGN,
        "Copy rs1 with the opposite of the sign of rs2")
    row("fsgnjx.s", "0010000,010", binary, lambda rs1, rs2: rs1 ^ rs2 & SIGN, "Copy rs1, negated if rs2 is negative")
    compare = "int = float, float"
    row("feq.s", "1010000,010", compare, lambda rs1, rs2: ieee("equal", rs1, rs2), "Set rd to 1 if rs1 equals rs2")
    row("flt.s", "1010000,001", compare, lambda rs1, rs2: ieee("less", rs1, rs2), "Set rd to 1 if rs1 < rs2")
    row("fle.s", "1010000,000", compare, lambda rs1, rs2: ieee("at_most", rs1, rs2), "Set rd to 1 if rs1 ≤ rs2")

    row = rows.group("{} rs1 {} rd 1010011", Kind.FLOAT)
    row("fsqrt.s", "0101100 00000,rm", "float = float", lambda rs1, rm: ieee("sqrt", rs1, rm), "The square root of rs1")
    row("fclass.s", "1110000 00000,001", "int = float", lambda rs1: ieee("classify", rs1),
        "Set the bit of rd that says what sort of float rs1 is")
    row("fmv.x.w", "1110000 00000,000", "int32 = float", lambda rs1: rs1, "Copy the bits of the float rs1 to rd")
    row("fmv.w.x", "1111000 00000,000", "float = int32", lambda rs1: rs1, "Copy the bits of rs1 to the float rd")
    row("fcvt.w.s", "1100000 00000,rm", "int32 = float", lambda rs1, rm: ieee("to_integer", rs1, rm, signed=True),
        "Round the float rs1 to a 32-bit integer")
    row("fcvt.wu.s", "1100000 00001,rm", "int32 = float", lambda rs1, rm: ieee("to_integer", rs1, rm),
        "Round the float rs1 to an unsigned 32-bit integer")
    row("fcvt.s.w", "1101000 00000,rm", "float = int32", lambda rs1, rm: ieee("from_integer", rs1, rm),
        "Convert the 32-bit integer rs1 to a float")
    row("fcvt.s.wu", "1101000 00001,rm", "float = uint32", lambda rs1, rm: ieee("from_integer", rs1, rm),
        "Convert the unsigned 32-bit integer rs1 to a float")
    if xlen == 64:
        row("fcvt.l.s", "1100000 00010,rm", "int = float",
            lambda rs1, rm: ieee("to_integer", rs1, rm, bits=64, signed=True), "Round the float rs1 to an integer")
        row("fcvt.lu.s", "1100000 00011,rm", "uint = float", lambda rs1, rm: ieee("to_integer", rs1, rm, bits=64),
            "Round the float rs1 to an unsigned integer")
        row("fcvt.s.l", "1101000 00010,rm", "float = int", lambda rs1, rm: ieee("from_integer", rs1, rm),
            "Convert the integer rs1 to a float")
        row("fcvt.s.lu", "1101000 00011,rm", "float = uint", lambda rs1, rm: ieee("from_integer", rs1, rm),
            "Convert the unsigned integer rs1 to a float")
    return rows.instructions
