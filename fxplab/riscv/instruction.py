"""What a row of the instruction table holds, and the notation in which rows are written."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import Any

from fxplab.riscv.lanes import Lanes, clip, constant, limits, source

REGISTER_FIELDS = ("rd", "rs1", "rs2", "rs3")
_FIELD_BITS = {"rd": 5, "rs1": 5, "rs2": 5, "rs3": 5, "rm": 3, "csr": 12}


class Kind(Enum):
    """What sort of work an instruction does. It also says what the row's meaning gives."""

    PACKED_MAC = "packed multiply-accumulate"  # the meaning gives rd, as for the next four
    PACKED = "other packed"
    MULTIPLY = "scalar multiply and divide"
    ARITHMETIC = "scalar arithmetic"
    FLOAT = "float"
    LOAD = "load"  # the address
    STORE = "store"  # the address
    BRANCH = "branch"  # whether to jump to pc + imm
    JUMP = "jump"  # where to
    SYSTEM = "system"  # the CSR's new value, if there is a meaning


@dataclass(frozen=True)
class LaneType:
    """How an instruction reads or writes a register: as `count` lanes, from the low end."""

    bits: int
    count: int
    signed: bool
    is_float: bool = False

    @staticmethod
    def parse(text: str, xlen: int) -> "LaneType":
        """`i8` or `u8` fills the register with lanes, `i8x4` counts them; `int`, `uint32`, `float` are one number."""
        if text == "float":
            return LaneType(32, 1, signed=False, is_float=True)
        if scalar := re.fullmatch(r"(u?)int(\d*)", text):
            return LaneType(int(scalar[2] or xlen), 1, signed=not scalar[1])
        bits, _, count = text[1:].partition("x")
        return LaneType(int(bits), int(count or xlen // int(bits)), signed=text[0] == "i")

    @property
    def total_bits(self) -> int:
        """The width of all lanes together."""
        return self.bits * self.count

    def split(self, register: int) -> list[int]:
        """The lanes of a register's value, least significant first."""
        low, _ = limits(self.bits, self.signed)
        return [((register >> self.bits * lane) - low) % (1 << self.bits) + low for lane in range(self.count)]

    def __str__(self) -> str:
        letter = "f" if self.is_float else "i" if self.signed else "u"
        return f"{letter}{self.bits}" + (f"x{self.count}" if self.count > 1 else "")


@dataclass(frozen=True)
class Field:
    """An operand's place in the instruction word: runs of (lowest bit in the value, lowest in the word, length)."""

    runs: tuple[tuple[int, int, int], ...]
    signed: bool = False

    @cached_property
    def bits(self) -> int:
        """The width of the value."""
        return max(low + length for low, _, length in self.runs)

    def extract(self, word: int) -> int:
        """The value in a word."""
        value = 0
        for low, position, length in self.runs:
            value |= (word >> position & (1 << length) - 1) << low
        return value - (value >> self.bits - 1 << self.bits) if self.signed else value

    def place(self, value: int) -> int:
        """The bits of the word that hold `value`."""
        return sum((value >> low & (1 << length) - 1) << position for low, position, length in self.runs)


@dataclass(frozen=True, eq=False)
class Instruction:
    """One row of the table. A word is this instruction if `word & mask == match`."""

    mnemonic: str
    xlen: int
    match: int
    mask: int
    fields: Mapping[str, Field]
    types: Mapping[str, LaneType]
    meaning: Callable[..., Any] | None
    saturates_result: bool
    kind: Kind
    explanation: str
    intrinsic: str | None

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        """What the meaning reads: its parameters are named after the fields, or `pc`."""
        return self.meaning.__code__.co_varnames[: self.meaning.__code__.co_argcount] if self.meaning else ()

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The register fields that are read: `rd` too, and first, if the instruction accumulates."""
        return tuple(name for name in self.types if name != "rd" or name in self.parameters)

    def is_pair(self, name: str) -> bool:
        """Whether the operand is an even register (the low half) together with the next one."""
        return self.types[name].total_bits > self.xlen

    def operands(self, word: int) -> dict[str, int]:
        """The value of each field in a word."""
        return {name: field.extract(word) for name, field in self.fields.items()}

    def is_step(self, word: int) -> bool:
        """Whether the word adds a constant to a register in place, as a loop does to its counter and pointers."""
        operands = self.operands(word)
        return self.mnemonic in ("addi", "addiw") and operands["rd"] == operands["rs1"] != 0

    def encode(self, **operands: int) -> int:
        """The word with these operands."""
        return self.match | sum(self.fields[name].place(value) for name, value in operands.items())

    def formula(self, **known: int) -> Lanes:
        """The meaning over this instruction's operands, with those in `known` as constants."""
        assert self.meaning is not None
        result = self.meaning(
            *(constant(known[name]) if name in known else self._lanes(name) for name in self.parameters)
        )
        return (
            clip(result, *limits(self.types["rd"].bits, self.types["rd"].signed)) if self.saturates_result else result
        )

    def _lanes(self, name: str) -> Lanes:
        if name == "pc":
            return source(name, self.xlen, signed=False)
        if name in self.types:
            return source(name, self.types[name].bits, self.types[name].signed, self.types[name].count)
        return source(name, self.fields[name].bits, self.fields[name].signed)


class Rows:
    """The rows of one extension at one register width.

    `name_intrinsic` gives the template of a C intrinsic's name from the mnemonic and from what the row says of it.
    """

    def __init__(self, xlen: int, name_intrinsic: Callable[[str, str | None], str] | None = None) -> None:
        self.xlen = xlen
        self.instructions: list[Instruction] = []
        self._name_intrinsic = name_intrinsic

    def group(self, layout: str, kind: Kind) -> Callable[..., None]:
        """A function that adds rows of one layout: the word from bit 31 down, with `{}` for the bits that differ.

        A row is: mnemonic, those bits, the register types (`"sat i16 = i16, i16"` for rd, rs1, rs2, where `sat`
        saturates the exact result instead of wrapping it), meaning, explanation, and any irregular intrinsic name.
        """

        def add(
            mnemonic: str,
            bits: str,
            signature: str,
            meaning: Callable[..., Any] | None,
            explanation: str,
            intrinsic: str | None = None,
        ) -> None:
            match, mask, fields = _parse_layout(layout.format(*bits.split(",")))
            registers = [name for name in REGISTER_FIELDS if name in fields]
            type_names = re.findall(r"\w+", signature.removeprefix("sat "))
            types = {name: LaneType.parse(text, self.xlen) for name, text in zip(registers, type_names, strict=True)}
            for name in registers:
                [(low, position, length)] = fields[name].runs
                if types[name].total_bits > self.xlen and low == 0:  # a pair's number must be even
                    fields[name] = replace(fields[name], runs=((1, position + 1, length - 1),))
                    mask |= 1 << position
            name_in_c = self._name_intrinsic(mnemonic, intrinsic).format(**types) if self._name_intrinsic else None
            saturates = signature.startswith("sat ")
            self.instructions.append(
                Instruction(
                    mnemonic, self.xlen, match, mask, fields, types, meaning, saturates, kind, explanation, name_in_c
                )
            )

        return add


def _parse_layout(layout: str) -> tuple[int, int, dict[str, Field]]:
    """Read the specification's notation: `0`, `1`, `.` for any bit, `rs1`, `rd[4:1]`, `simm[12|10:5]`, `uimm[3:0]`."""
    match = mask = 0
    position = 32
    fields: dict[str, Field] = {}
    for token in layout.split():
        if token[0] in "01.":
            for bit in token:
                position -= 1
                match |= (bit == "1") << position
                mask |= (bit != ".") << position
            continue
        written, _, spans = token.removesuffix("]").partition("[")
        name = "imm" if written.endswith("imm") else written
        for span in (spans or f"{_FIELD_BITS[name] - 1}:0").split("|"):
            ends = [int(end) for end in span.split(":")]
            length = ends[0] - ends[-1] + 1
            position -= length
            earlier = fields[name].runs if name in fields else ()
            fields[name] = Field((*earlier, (ends[-1], position, length)), signed=written == "simm")
    assert position == 0, f"{layout} is not 32 bits long"
    return match, mask, fields
