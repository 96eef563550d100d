"""Small functions in LLVM IR, compiled for the computer that we run on."""

import ctypes
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

_LOCK = threading.Lock()  # JupyterLab runs widget handlers on a second thread


@cache
def _features() -> str:
    import llvmlite.binding as llvm

    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot ask on every system
        return ""


def has_wide_vectors() -> bool:
    """Whether the processor has 32 vector registers of 64 bytes."""
    return "+avx512f" in _features()


class HostFunction:
    """The IR's `@run`, which returns nothing. Call it with contiguous arrays (as `ptr`) and integers (as `i64`).

    Its code is never freed, so make each one once.
    """

    def __init__(self, source: str) -> None:
        import llvmlite.binding as llvm

        with _LOCK:
            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
            target = llvm.Target.from_triple(llvm.get_process_triple())
            machine = target.create_target_machine(llvm.get_host_cpu_name(), _features(), opt=2, jit=True)
            context = llvm.create_context()  # the global one is not safe to share with other threads
            module = llvm.parse_assembly(source, context)
            module.verify()
            module.triple, module.data_layout = llvm.get_process_triple(), str(machine.target_data)
            passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
            passes.getModulePassManager().run(module, passes)
            engine = llvm.create_mcjit_compiler(module, machine)
            engine.finalize_object()
            self._run: Callable[..., None] = ctypes.CFUNCTYPE(None)(engine.get_function_address("run"))
            engine.detach()
            context.detach()

    def __call__(self, *arguments: np.ndarray | int) -> None:
        self._run(*map(_argument, arguments))


def _argument(value: np.ndarray | int) -> Any:
    if not isinstance(value, np.ndarray):
        return ctypes.c_int64(value)
    assert value.flags.c_contiguous
    return ctypes.c_void_p(value.ctypes.data)
