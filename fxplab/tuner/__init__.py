"""Sweeps over point positions, and the search for each tensor's format."""

from fxplab.tuner.baseline import by_largest_value

__all__ = ["by_largest_value"]
