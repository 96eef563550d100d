"""Sweeps over point positions, and the search for each tensor's format."""

from fxplab.tuner.baseline import by_largest_value
from fxplab.tuner.sweeping import Sweep, sweep
from fxplab.tuner.tuning import tune

__all__ = ["Sweep", "by_largest_value", "sweep", "tune"]
