"""The instruction table's rows, one module per extension. `Rows.group` explains the notation."""
