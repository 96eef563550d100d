"""From a model to LLVM IR with P intrinsics, and on to RISC-V machine code."""

from fxplab.compiler.program import Program, Run, build
from fxplab.compiler.source import generate_ir

__all__ = ["Program", "Run", "build", "generate_ir"]
