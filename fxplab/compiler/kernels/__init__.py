"""One kernel per operator. Each takes a Layer and writes its function."""

from collections.abc import Callable

from fxplab.compiler.kernels import convolution, elementwise, moving, normalizing, reducing
from fxplab.compiler.layer import Layer
from fxplab.graph import ops

KERNELS: dict[type[ops.Op], Callable[..., None]] = {
    ops.Conv: convolution.convolution,
    ops.Dense: convolution.dense,
    ops.MatMul: reducing.matrix_product,
    ops.Pool: reducing.pool,
    ops.Reduce: reducing.reduce,
    ops.Scale: elementwise.scale,
    ops.Binary: elementwise.binary,
    ops.Divide: elementwise.divide,
    ops.Clip: elementwise.clip,
    ops.Curve: elementwise.curve,
    ops.Softmax: normalizing.softmax,
    ops.L2Normalize: normalizing.l2_normalize,
    ops.Concat: moving.concat,
    ops.Pad: moving.pad,
}


def write_kernel(layer: Layer) -> None:
    """Write the layer's function. A view that comes here is one that takes a copy."""
    KERNELS.get(type(layer.node.op), moving.materialize)(layer, layer.node.op)
    layer.code.builder.ret_void()
