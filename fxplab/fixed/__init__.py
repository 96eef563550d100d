"""Fixed-point numbers: formats, rounding, overflow and arrays. Knows only NumPy."""

from fxplab.fixed.array import FixedArray, quantize
from fxplab.fixed.format import Format

__all__ = ["FixedArray", "Format", "quantize"]
