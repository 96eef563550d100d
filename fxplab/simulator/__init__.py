"""Running a graph in float and, bit for bit, in fixed point; and measuring the difference."""
