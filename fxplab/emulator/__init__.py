"""Runs RISC-V machine code from an ELF, and counts its instructions. It knows nothing of networks."""

from fxplab.emulator.disassembly import Line, disassemble, listing
from fxplab.emulator.executable import Executable
from fxplab.emulator.machine import Machine
from fxplab.emulator.tensors import TensorView

__all__ = ["Executable", "Line", "Machine", "TensorView", "disassemble", "listing"]
