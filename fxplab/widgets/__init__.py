"""The widgets for notebooks. They show what the other parts compute."""

from fxplab.widgets.lab import Lab
from fxplab.widgets.number import Number

__all__ = ["Lab", "Number"]
