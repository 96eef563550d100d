"""Writing one IR function: pointers, loops, memory and intrinsics."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from llvmlite import ir

from fxplab.compiler.tensors import ALIGNMENT, merged_axes, round_up
from fxplab.riscv.intrinsics import intrinsic
from fxplab.riscv.targets import Target

BYTE, INT32, INT64, POINTER = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.PointerType()


@dataclass(frozen=True)
class Pointer:
    """`offset` bytes past an IR value that is known to be a multiple of `alignment`."""

    base: ir.Value
    name: str
    offset: int = 0
    alignment: int = ALIGNMENT

    def __add__(self, count: int) -> "Pointer":
        return Pointer(self.base, self.name, self.offset + count, self.alignment)

    def is_aligned(self, size: int) -> bool:
        """Whether `size` bytes may be accessed at once here."""
        return math.gcd(self.alignment, self.offset) % size == 0


def identifier(name: str) -> str:
    """A user's name reduced to what is safe in IR, assembly and C."""
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[-48:] or "unnamed"


def bits_of(type: ir.Type) -> int:
    """The width of an integer or of a whole vector."""
    return type.count * type.element.width if isinstance(type, ir.VectorType) else type.width


def constant_data(module: ir.Module, name: str, data: bytes) -> Pointer:
    """Read-only bytes in the module."""
    data = data.ljust(round_up(len(data), ALIGNMENT), b"\0")
    value = ir.Constant(ir.ArrayType(BYTE, len(data)), bytearray(data))
    variable = ir.GlobalVariable(module, value.type, module.get_unique_name(name))
    variable.initializer, variable.global_constant, variable.linkage, variable.align = (
        value,
        True,
        "internal",
        ALIGNMENT,
    )
    variable.type = POINTER
    return Pointer(variable, name.rpartition(".")[2])


class Code:
    """A function under construction. `plain` asks for loops that are easy to read, with nothing unrolled."""

    def __init__(self, function: ir.Function, target: Target, plain: bool = False) -> None:
        self.function, self.module, self.target, self.plain = function, function.module, target, plain
        self.builder = ir.IRBuilder(function.append_basic_block("entry"))
        self.register = ir.IntType(target.xlen)
        self.word_bytes = target.xlen // 8
        self.tables: dict[tuple[str, bytes], Pointer] = {}
        function.attributes.add("nounwind")

    def comment(self, text: str) -> None:
        """A line for the reader. A name inside it must have gone through `ascii`."""
        self.builder.comment(text)

    def table(self, name: str, data: bytes) -> Pointer:
        """Constant bytes that belong to this function, stored once however often they are asked for."""
        if (name, data) not in self.tables:
            self.tables[name, data] = constant_data(self.module, f"{self.function.name}.{name}", data)
        return self.tables[name, data]

    def address(self, pointer: Pointer, name: str = "") -> ir.Value:
        """The pointer as one IR value."""
        if pointer.offset == 0:
            return pointer.base
        offset = self.register(pointer.offset)
        return self.builder.gep(pointer.base, [offset], name=name or f"{pointer.name}.at", source_etype=BYTE)

    def indexed(self, pointer: Pointer, index: ir.Value, size: int) -> Pointer:
        """`index` values of `size` bytes further on."""
        base = self.builder.gep(pointer.base, [index], name=f"{pointer.name}.at", source_etype=ir.IntType(8 * size))
        return Pointer(base, pointer.name, pointer.offset, math.gcd(pointer.alignment, size))

    def load(self, pointer: Pointer, type: ir.Type, name: str = "") -> ir.Value:
        """An integer or a float."""
        return self.builder.load(self.address(pointer), name or "value", self._alignment(pointer, type), typ=type)

    def store(self, pointer: Pointer, value: ir.Value) -> None:
        """An integer, a float or a vector."""
        value = self.as_integer(value)
        self.builder.store(value, self.address(pointer), self._alignment(pointer, value.type))

    def _alignment(self, pointer: Pointer, type: ir.Type) -> int:
        size = min(4 if isinstance(type, ir.FloatType) else type.width // 8, self.word_bytes)
        assert pointer.is_aligned(size), "small cores trap on misaligned accesses"
        return size

    def as_integer(self, value: ir.Value) -> ir.Value:
        """A vector's bits. Outside an intrinsic LLVM would take a vector apart lane by lane."""
        if not isinstance(value.type, ir.VectorType):
            return value
        return self.builder.bitcast(value, ir.IntType(bits_of(value.type)), f"{value.name.partition('.')[0]}.bits")

    def as_type(self, value: ir.Value | int, type: ir.Type) -> ir.Value:
        """The same bits as an integer or vector type, cut or zero-extended if the width differs."""
        if isinstance(value, int):
            value = ir.IntType(bits_of(type))(value)
        if value.type == type:
            return value
        name = getattr(value, "name", "constant").partition(".")[0]
        if (bits := bits_of(type)) != bits_of(value.type):
            resize = self.builder.zext if bits > bits_of(value.type) else self.builder.trunc
            value = resize(self.as_integer(value), ir.IntType(bits), name)
        return value if value.type == type else self.builder.bitcast(value, type, f"{name}.lanes")

    def lane(self, word: ir.Value, lane: int, bits: int) -> ir.Value:
        """One lane of a register or pair, as an integer of its own width."""
        word = self.as_integer(word)
        if lane:
            word = self.builder.ashr(word, word.type(lane * bits), "lane")
        return self.builder.trunc(word, ir.IntType(bits), "lane")

    def pair(self, low: ir.Value, high: ir.Value) -> ir.Value:
        """Two 32-bit values as one of 64. On RV32 that is a pair of registers, and takes no instruction."""
        upper = self.builder.shl(self.builder.zext(high, INT64, "upper"), INT64(32), "upper")
        return self.builder.or_(self.builder.zext(low, INT64, "lower"), upper, "pair")

    def intrinsic(self, mnemonic: str) -> ir.Function:
        """The function around one P instruction."""
        return intrinsic(self.module, self.target, mnemonic)

    def call(self, mnemonic: str, *arguments: ir.Value | int, name: str) -> ir.Value:
        """One P instruction, on arguments of any type that has the right bits."""
        function = self.intrinsic(mnemonic)
        typed = [self.as_type(value, type) for value, type in zip(arguments, function.ftype.args, strict=True)]
        return self.builder.call(function, typed, name)

    def loop(
        self, name: str, count: int, pointers: Sequence[Pointer], steps: Sequence[int], carried: list | None = None
    ) -> Iterator[list[Pointer]]:
        """A loop around the body of the `for` statement that this is used in, which Python runs once.

        Each round moves the pointers on by their steps. The body replaces the values in `carried` for the next round.
        """
        if count <= 1:
            yield from [list(pointers)] * count
            return
        builder, carried = self.builder, [] if carried is None else carried
        moving = [index for index, step in enumerate(steps) if step]
        starts = [self.address(pointers[index], f"{pointers[index].name}.start") for index in moving]
        # The first pointer that moves doubles as the counter.
        last = self.address(pointers[moving[0]] + count * steps[moving[0]], f"{name}.end") if moving else INT32(count)
        starts = starts or [INT32(0)]
        firsts, before = [*starts, *map(self.as_integer, carried)], builder.block
        names = [pointers[index].name for index in moving] or [f"{name}.count"]
        body = self.function.append_basic_block(f"each.{name}")
        builder.branch(body)
        builder.position_at_end(body)
        phis = [builder.phi(first.type, names[at] if at < len(names) else "sum") for at, first in enumerate(firsts)]
        inside = list(pointers)
        for index, phi in zip(moving, phis, strict=False):
            alignment = math.gcd(pointers[index].alignment, pointers[index].offset, steps[index])
            inside[index] = Pointer(phi, pointers[index].name, 0, alignment)
        carried[:] = phis[len(starts) :]
        yield inside
        carried[:] = map(self.as_integer, carried)
        nexts = [self.address(inside[index] + steps[index], f"{inside[index].name}.next") for index in moving]
        nexts = nexts or [builder.add(phis[0], INT32(1), f"{name}.next")]
        for phi, first, following in zip(phis, firsts, [*nexts, *carried], strict=True):
            phi.add_incoming(first, before)
            phi.add_incoming(following, builder.block)
        done = self.function.append_basic_block(f"{name}.done")
        builder.cbranch(builder.icmp_unsigned("!=", nexts[0], last, f"{name}.more"), body, done)
        builder.position_at_end(done)

    def blocks(
        self,
        name: str,
        count: int,
        size: int,
        pointers: Sequence[Pointer],
        steps: Sequence[int],
        carried: list | None = None,
    ) -> Iterator[tuple[list[Pointer], int]]:
        """A loop over `count` things, `size` at a time, and then the rest. Gives the pointers and how many to do."""
        rounds, rest = divmod(count, size)
        for inside in self.loop(name, rounds, pointers, [step * size for step in steps], carried):
            yield inside, size
        if rest:
            yield advanced(pointers, steps, rounds * size), rest

    def rows(
        self,
        shape: Sequence[int],
        pointers: Sequence[Pointer],
        strides: Sequence[Sequence[int]],
        unroll: int = 1,
        carried: list | None = None,
    ) -> Iterator[list[list[Pointer]]]:
        """Nested loops over tensors of one shape. Gives the pointers for up to `unroll` neighbours in a row."""
        yield from self._nest(merged_axes(shape, strides) or [(1, [0] * len(pointers))], pointers, unroll, carried)

    def _nest(
        self, loops: list[tuple[int, list[int]]], pointers: Sequence[Pointer], unroll: int, carried: list | None
    ) -> Iterator[list[list[Pointer]]]:
        (length, steps), *inner = loops
        size = max(1, unroll // math.prod(count for count, _ in inner))
        for starts, count in self.blocks("row" if inner else "value", length, size, pointers, steps, carried):
            row = [advanced(starts, steps, index) for index in range(count)]
            if not inner:
                yield row
            for each in row if inner else ():
                yield from self._nest(inner, each, unroll, carried)

    def each(
        self,
        shape: Sequence[int],
        pointers: Sequence[Pointer],
        strides: Sequence[Sequence[int]],
        unroll: int = 1,
        carried: list | None = None,
    ) -> Iterator[list[Pointer]]:
        """Like `rows`, one value at a time. The plain form unrolls nothing."""
        for row in self.rows(shape, pointers, strides, 1 if self.plain else unroll, carried):
            yield from row


def advanced(pointers: Sequence[Pointer], steps: Sequence[int], count: int) -> list[Pointer]:
    """Each pointer `count` of its steps further on."""
    return [pointer + step * count for pointer, step in zip(pointers, steps, strict=True)]
