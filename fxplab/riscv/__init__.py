"""RISC-V itself: the targets, one row per instruction, and the toolchain. Nothing here knows of networks."""

from fxplab.riscv.targets import TARGETS, Target

__all__ = ["TARGETS", "Target"]
