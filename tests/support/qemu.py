"""Programs that run alike on our emulator and under qemu-user, so that the two can be compared."""

import subprocess
import tempfile
from pathlib import Path

from fxplab.riscv.toolchain import compile_object, link

# Our emulator stops at the store to tohost. qemu goes on, and writes the signature to its standard output.
START = """
.section .text.start
.globl _start
_start:
    la sp, stack_top
    call main
    li t0, 1
    sw t0, tohost, t1
    li a0, 1
    la a1, begin_signature
    la a2, end_signature
    sub a2, a2, a1
    li a7, 64
    ecall
    li a0, 0
    li a7, 93
    ecall
.data
.balign 8
.globl tohost
tohost: .dword 0
"""
LAYOUT = """
ENTRY(_start)
SECTIONS {
  . = 0x80000000;
  .text : { *(.text.start) *(.text .text.*) }
  .data : ALIGN(4096) { *(.rodata .rodata.* .srodata .srodata.* .data .data.* .sdata .sdata.*) }
  .signature : ALIGN(16) { begin_signature = .; *(.signature) end_signature = .; }
  .bss : ALIGN(16) { *(.bss .bss.* .sbss .sbss.*) . = ALIGN(16) + 65536; stack_top = .; }
}
"""


def build(source, language, target, flags=()):
    """An ELF that calls the source's `main`, whose results are what it leaves in the section `.signature`."""
    objects = [compile_object(START, "assembly", target), compile_object(source, language, target, flags)]
    return link(objects, target, LAYOUT)


def signature(machine, executable):
    begin, end = executable.symbols["begin_signature"], executable.symbols["end_signature"]
    return machine.read(begin, end - begin)


def run(qemu, elf):
    """What the program writes to its standard output under this qemu."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "program")
        path.write_bytes(elf)
        path.chmod(0o700)
        return subprocess.run([qemu, path], check=True, capture_output=True, timeout=300).stdout
