"""What the lessons' notebooks import: the exercises' checks, and a few ways to show results."""

from fxplab.course.checking import check
from fxplab.course.showing import bars, code, lines, table

__all__ = ["bars", "check", "code", "lines", "table"]
