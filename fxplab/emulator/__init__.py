"""Runs RISC-V machine code from an ELF, and counts its instructions. It knows nothing of networks."""

from fxplab.emulator.debugger import Debugger
from fxplab.emulator.disassembly import Line, disassemble, listing
from fxplab.emulator.executable import Executable
from fxplab.emulator.machine import Machine
from fxplab.emulator.profiler import Profile, profile
from fxplab.emulator.tensors import TensorView
from fxplab.riscv.assembler import assemble

__all__ = [
    "Debugger",
    "Executable",
    "Line",
    "Machine",
    "Profile",
    "TensorView",
    "assemble",
    "disassemble",
    "listing",
    "profile",
]
