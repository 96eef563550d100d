"""A program's code as text."""

from collections.abc import Iterable
from dataclasses import dataclass

from fxplab.emulator.executable import Executable
from fxplab.riscv.syntax import describe, jump_target
from fxplab.riscv.table import decode


@dataclass(frozen=True)
class Line:
    """One instruction. `function` is the symbol that it belongs to, if any."""

    address: int
    word: int
    text: str
    explanation: str
    function: str | None

    def __str__(self) -> str:
        mnemonic, _, operands = self.text.partition(" ")
        return f"{self.address:8x}:  {self.word:08x}  {mnemonic:<11} {operands}".rstrip()


def disassemble(executable: Executable, addresses: Iterable[int] | None = None) -> list[Line]:
    """The instructions at `addresses`, or all of them. Addresses outside the code are left out."""
    wanted = executable.code if addresses is None else addresses
    return [_line(executable, address) for address in wanted if address in executable.code]


def listing(lines: Iterable[Line]) -> str:
    """Lines as text, with a heading for each function."""
    text: list[str] = []
    function = None
    for line in lines:
        if line.function not in (function, None):
            text += ["", f"{line.function}:"]
        function = line.function
        text.append(str(line))
    return "\n".join(text).lstrip("\n") + "\n"


def _line(executable: Executable, address: int) -> Line:
    word = executable.words[executable.code.index(address)]
    text, explanation = describe(executable.target, word, address)
    row = decode(executable.target, word)
    destination = jump_target(row, word, address) if row else None
    if destination is not None and (callee := executable.function_at(destination)) and callee.address == destination:
        text += f" <{callee.name}>"
    function = executable.function_at(address)
    return Line(address, word, text, explanation, function.name if function else None)
