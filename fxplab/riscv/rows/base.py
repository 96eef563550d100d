"""The base integer instructions (I), multiply and divide (M), and access to control registers (Zicsr)."""

from fxplab.riscv.instruction import Instruction, Kind, Rows
from fxplab.riscv.lanes import signed_field


def instructions(xlen: int) -> list[Instruction]:
    """The rows that every target has."""
    rows = Rows(xlen)
    _arithmetic(rows)
    _multiply(rows)
    _memory(rows)
    _control(rows)
    _system(rows)
    if xlen == 64:
        _words(rows)
    return rows.instructions


# fmt: off
def _arithmetic(rows: Rows) -> None:
    last_bit = rows.xlen - 1
    row = rows.group("{} rs2 rs1 {} rd 0110011", Kind.ARITHMETIC)
    row("add", "0000000,000", "int = int, int", lambda rs1, rs2: rs1 + rs2, "Set rd to rs1 + rs2")
    row("sub", "0100000,000", "int = int, int", lambda rs1, rs2: rs1 - rs2, "Set rd to rs1 - rs2")
    row("and", "0000000,111", "int = int, int", lambda rs1, rs2: rs1 & rs2, "Set rd to the bitwise AND of rs1 and rs2")
    row("or", "0000000,110", "int = int, int", lambda rs1, rs2: rs1 | rs2, "Set rd to the bitwise OR of rs1 and rs2")
    row("xor", "0000000,100", "int = int, int", lambda rs1, rs2: rs1 ^ rs2, "Set rd to the bitwise XOR of rs1 and rs2")
    row("slt", "0000000,010", "int = int, int", lambda rs1, rs2: rs1 < rs2, "Set rd to 1 if rs1 < rs2, else to 0")
    row("sltu", "0000000,011", "int = uint, uint", lambda rs1, rs2: rs1 < rs2,
        "Set rd to 1 if rs1 < rs2 as unsigned numbers, else to 0")
    row("sll", "0000000,001", "int = int, int", lambda rs1, rs2: rs1 << (rs2 & last_bit), "Shift rs1 left by rs2")
    row("srl", "0000000,101", "uint = uint, int", lambda rs1, rs2: rs1 >> (rs2 & last_bit),
        "Shift rs1 right by rs2, filling with zeros")
    row("sra", "0100000,101", "int = int, int", lambda rs1, rs2: rs1 >> (rs2 & last_bit),
        "Shift rs1 right by rs2, keeping the sign (rounds down)")

    row = rows.group("simm[11:0] rs1 {} rd 0010011", Kind.ARITHMETIC)
    row("addi", "000", "int = int", lambda rs1, imm: rs1 + imm, "Set rd to rs1 + imm")
    row("andi", "111", "int = int", lambda rs1, imm: rs1 & imm, "Set rd to the bitwise AND of rs1 and imm")
    row("ori", "110", "int = int", lambda rs1, imm: rs1 | imm, "Set rd to the bitwise OR of rs1 and imm")
    row("xori", "100", "int = int", lambda rs1, imm: rs1 ^ imm, "Set rd to the bitwise XOR of rs1 and imm")
    row("slti", "010", "int = int", lambda rs1, imm: rs1 < imm, "Set rd to 1 if rs1 < imm, else to 0")
    row("sltiu", "011", "int = uint", lambda rs1, imm: rs1 < (imm & rs1.high),
        "Set rd to 1 if rs1 < imm as unsigned numbers, else to 0")

    amount = "0 uimm[4:0]" if rows.xlen == 32 else "uimm[5:0]"
    row = rows.group("{} " + amount + " rs1 {} rd 0010011", Kind.ARITHMETIC)
    row("slli", "000000,001", "int = int", lambda rs1, imm: rs1 << imm, "Shift rs1 left by imm")
    row("srli", "000000,101", "uint = uint", lambda rs1, imm: rs1 >> imm, "Shift rs1 right by imm, filling with zeros")
    row("srai", "010000,101", "int = int", lambda rs1, imm: rs1 >> imm,
        "Shift rs1 right by imm, keeping the sign (rounds down)")

    row = rows.group("uimm[19:0] rd {}", Kind.ARITHMETIC)
    row("lui", "0110111", "int32", lambda imm: imm << 12, "Set rd to imm shifted left by 12")
    row("auipc", "0010111", "uint", lambda pc, imm: pc + (signed_field(imm, 20) << 12),
        "Set rd to this instruction's address plus imm shifted left by 12")


def _multiply(rows: Rows) -> None:
    xlen = rows.xlen
    row = rows.group("0000001 rs2 rs1 {} rd 0110011", Kind.MULTIPLY)
    row("mul", "000", "int = int, int", lambda rs1, rs2: rs1 * rs2, "Set rd to the low half of rs1 × rs2")
    row("mulh", "001", "int = int, int", lambda rs1, rs2: rs1 * rs2 >> xlen, "Set rd to the high half of rs1 × rs2")
    row("mulhsu", "010", "int = int, uint", lambda rs1, rs2: rs1 * rs2 >> xlen,
        "Set rd to the high half of signed rs1 × unsigned rs2")
    row("mulhu", "011", "uint = uint, uint", lambda rs1, rs2: rs1 * rs2 >> xlen,
        "Set rd to the high half of rs1 × rs2, unsigned")
    row("div", "100", "int = int, int", lambda rs1, rs2: rs1 // rs2, "Divide rs1 by rs2, rounding toward zero")
    row("divu", "101", "uint = uint, uint", lambda rs1, rs2: rs1 // rs2, "Divide rs1 by rs2, unsigned")
    row("rem", "110", "int = int, int", lambda rs1, rs2: rs1 % rs2, "Set rd to the remainder of rs1 / rs2")
    row("remu", "111", "uint = uint, uint", lambda rs1, rs2: rs1 % rs2, "Set rd to the unsigned remainder of rs1 / rs2")


def _memory(rows: Rows) -> None:
    load = rows.group("simm[11:0] rs1 {} rd 0000011", Kind.LOAD)
    load("lb", "000", "int8 = uint", lambda rs1, imm: rs1 + imm, "Load a signed byte from address rs1 + imm into rd")
    load("lh", "001", "int16 = uint", lambda rs1, imm: rs1 + imm, "Load 16 signed bits from address rs1 + imm into rd")
    load("lw", "010", "int32 = uint", lambda rs1, imm: rs1 + imm, "Load 32 bits from address rs1 + imm into rd")
    load("lbu", "100", "uint8 = uint", lambda rs1, imm: rs1 + imm, "Load a byte from address rs1 + imm into rd")
    load("lhu", "101", "uint16 = uint", lambda rs1, imm: rs1 + imm, "Load 16 bits from address rs1 + imm into rd")
    store = rows.group("simm[11:5] rs2 rs1 {} simm[4:0] 0100011", Kind.STORE)
    store("sb", "000", "uint, int8", lambda rs1, imm: rs1 + imm, "Store the low byte of rs2 at address rs1 + imm")
    store("sh", "001", "uint, int16", lambda rs1, imm: rs1 + imm, "Store the low 16 bits of rs2 at address rs1 + imm")
    store("sw", "010", "uint, int32", lambda rs1, imm: rs1 + imm, "Store 32 bits of rs2 at address rs1 + imm")
    if rows.xlen == 64:
        load("ld", "011", "int = uint", lambda rs1, imm: rs1 + imm, "Load 64 bits from address rs1 + imm into rd")
        load("lwu", "110", "uint32 = uint", lambda rs1, imm: rs1 + imm, "Load 32 unsigned bits from address rs1 + imm")
        store("sd", "011", "uint, int", lambda rs1, imm: rs1 + imm, "Store all 64 bits of rs2 at address rs1 + imm")


def _control(rows: Rows) -> None:
    row = rows.group("simm[12|10:5] rs2 rs1 {} simm[4:1|11] 1100011", Kind.BRANCH)
    row("beq", "000", "int, int", lambda rs1, rs2: rs1.equals(rs2), "Jump if rs1 equals rs2")
    row("bne", "001", "int, int", lambda rs1, rs2: rs1.equals(rs2) ^ 1, "Jump if rs1 differs from rs2")
    row("blt", "100", "int, int", lambda rs1, rs2: rs1 < rs2, "Jump if rs1 < rs2")
    row("bge", "101", "int, int", lambda rs1, rs2: rs1 >= rs2, "Jump if rs1 ≥ rs2")
    row("bltu", "110", "uint, uint", lambda rs1, rs2: rs1 < rs2, "Jump if rs1 < rs2 as unsigned numbers")
    row("bgeu", "111", "uint, uint", lambda rs1, rs2: rs1 >= rs2, "Jump if rs1 ≥ rs2 as unsigned numbers")

    row = rows.group("{} rd {}", Kind.JUMP)
    row("jal", "simm[20|10:1|11|19:12],1101111", "uint", lambda pc, imm: pc + imm,
        "Jump, and keep the address to return to in rd")
    row("jalr", "simm[11:0] rs1 000,1100111", "uint = uint", lambda rs1, imm: (rs1 + imm) & -2,
        "Jump to address rs1 + imm, and keep the address to return to in rd")


def _system(rows: Rows) -> None:
    row = rows.group("csr {} rd 1110011", Kind.SYSTEM)
    row("csrrw", "rs1 001", "uint = uint", lambda csr, rs1: rs1, "Read csr into rd, then set it to rs1")
    row("csrrs", "rs1 010", "uint = uint", lambda csr, rs1: csr | rs1, "Read csr into rd, then set the bits in rs1")
    row("csrrc", "rs1 011", "uint = uint", lambda csr, rs1: csr & ~rs1, "Read csr into rd, then clear the bits in rs1")
    row("csrrwi", "uimm[4:0] 101", "uint", lambda csr, imm: imm, "Read csr into rd, then set it to imm")
    row("csrrsi", "uimm[4:0] 110", "uint", lambda csr, imm: csr | imm, "Read csr into rd, then set the bits in imm")
    row("csrrci", "uimm[4:0] 111", "uint", lambda csr, imm: csr & ~imm, "Read csr into rd, then clear the bits in imm")

    row = rows.group("{}", Kind.SYSTEM)
    row("fence", "............ ..... 000 ..... 0001111", "", None, "Finish earlier memory accesses before later ones")
    row("ecall", "000000000000 00000 000 00000 1110011", "", None, "Call the operating system")
    row("ebreak", "000000000001 00000 000 00000 1110011", "", None, "Stop for the debugger")
    row("wfi", "000100000101 00000 000 00000 1110011", "", None, "Wait for an interrupt")


def _words(rows: Rows) -> None:
    """RV64's arithmetic on the low 32 bits, whose result is always sign-extended."""
    row = rows.group("{} rs2 rs1 {} rd 0111011", Kind.ARITHMETIC)
    row("addw", "0000000,000", "int32 = int32, int32", lambda rs1, rs2: rs1 + rs2, "Set rd to rs1 + rs2, in 32 bits")
    row("subw", "0100000,000", "int32 = int32, int32", lambda rs1, rs2: rs1 - rs2, "Set rd to rs1 - rs2, in 32 bits")
    row("sllw", "0000000,001", "int32 = int32, int32", lambda rs1, rs2: rs1 << (rs2 & 31),
        "Shift 32 bits of rs1 left by rs2")
    row("srlw", "0000000,101", "int32 = uint32, int32", lambda rs1, rs2: rs1 >> (rs2 & 31),
        "Shift 32 bits of rs1 right by rs2, filling with zeros")
    row("sraw", "0100000,101", "int32 = int32, int32", lambda rs1, rs2: rs1 >> (rs2 & 31),
        "Shift 32 bits of rs1 right by rs2, keeping the sign")

    row = rows.group("{} rs1 {} rd 0011011", Kind.ARITHMETIC)
    row("addiw", "simm[11:0],000", "int32 = int32", lambda rs1, imm: rs1 + imm, "Set rd to rs1 + imm, in 32 bits")
    row("slliw", "0000000 uimm[4:0],001", "int32 = int32", lambda rs1, imm: rs1 << imm,
        "Shift 32 bits of rs1 left by imm")
    row("srliw", "0000000 uimm[4:0],101", "int32 = uint32", lambda rs1, imm: rs1 >> imm,
        "Shift 32 bits of rs1 right by imm, filling with zeros")
    row("sraiw", "0100000 uimm[4:0],101", "int32 = int32", lambda rs1, imm: rs1 >> imm,
        "Shift 32 bits of rs1 right by imm, keeping the sign")

    row = rows.group("0000001 rs2 rs1 {} rd 0111011", Kind.MULTIPLY)
    row("mulw", "000", "int32 = int32, int32", lambda rs1, rs2: rs1 * rs2, "Set rd to rs1 × rs2, in 32 bits")
    row("divw", "100", "int32 = int32, int32", lambda rs1, rs2: rs1 // rs2, "Divide rs1 by rs2, in 32 bits")
    row("divuw", "101", "int32 = uint32, uint32", lambda rs1, rs2: rs1 // rs2, "Divide rs1 by rs2, in 32 unsigned bits")
    row("remw", "110", "int32 = int32, int32", lambda rs1, rs2: rs1 % rs2, "The remainder of rs1 / rs2, in 32 bits")
    row("remuw", "111", "int32 = uint32, uint32", lambda rs1, rs2: rs1 % rs2,
        "The remainder of rs1 / rs2, in 32 unsigned bits")
