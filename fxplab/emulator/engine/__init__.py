"""The two engines, an interpreter and a translator, which both turn the instruction table into code for the host.

Each guest instruction has a slot with its decoded operands and the address of a handler. A handler does its work and
then jumps to the next slot's handler. The interpreter is one handler per row of the table. The translator compiles a
hot run of instructions into one handler, which takes the place of the first of them.
"""
