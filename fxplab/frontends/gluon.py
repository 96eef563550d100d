"""Live MXNet objects: Gluon blocks, and symbols with their parameters."""

import json
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from fxplab.errors import FxpError
from fxplab.frontends.inputs import given_shapes
from fxplab.frontends.mxnet_symbol import import_symbol
from fxplab.graph import Graph, Shape


def read_mxnet(network: Any, shapes: object = None) -> Graph:
    """The graph of a Gluon block, of (symbol, params), or of (symbol, arg_params, aux_params)."""
    mx: Any = sys.modules.get("mxnet")  # whoever holds such an object has imported it
    if mx and isinstance(network, mx.gluon.Block):
        return _read_block(mx, network, shapes)
    if mx and isinstance(network, tuple | list) and len(network) > 1 and isinstance(network[0], mx.sym.Symbol):
        params: dict[str, np.ndarray] = {}
        for group in network[1:]:
            params |= _as_arrays(mx, group)
        return import_symbol(json.loads(network[0].tojson()), params, shapes)
    raise FxpError(
        f"Expected a Gluon block, (symbol, params) or (symbol, arg_params, aux_params), got {type(network).__name__}. "
        "For a file, use fxplab.load."
    )


def _as_arrays(mx: Any, params: Any) -> dict[str, np.ndarray]:
    if not isinstance(params, Mapping | mx.gluon.ParameterDict):
        raise FxpError(f"Expected the parameters as a dictionary from names to arrays, got {type(params).__name__}.")
    arrays = {}
    for name, values in params.items():
        if isinstance(values, mx.gluon.Parameter):
            try:
                values = values.list_data()[0]
            except (RuntimeError, mx.MXNetError):
                continue  # reported as missing, if the network reads it
        arrays[str(name)] = values.asnumpy() if isinstance(values, mx.nd.NDArray) else np.asarray(values)
    return arrays


def _read_block(mx: Any, block: Any, shapes: Any) -> Graph:
    is_several = isinstance(shapes, list | tuple) and len(shapes) > 1 and isinstance(shapes[0], list | tuple)
    given = given_shapes(shapes, [f"data{index}" for index in range(len(shapes))] if is_several else ["data"])
    _finish_initializing(mx, block, given)
    try:
        outputs = block(*(mx.sym.var(name) for name in given or ["data"]))
        symbol = mx.sym.Group(_flattened(outputs))
    except Exception as error:  # the block is the user's own code
        raise FxpError(
            f"Cannot trace the {type(block).__name__} with inputs {list(given)}: {_last_line(error)}. "
            "Check that `shapes` has one entry for each input, or write it as a HybridBlock."
        ) from error
    return import_symbol(json.loads(symbol.tojson()), _as_arrays(mx, block.collect_params()), given, "The block", "it")


def _finish_initializing(mx: Any, block: Any, shapes: Mapping[str, Shape]) -> None:
    """Gluon draws deferred parameters in the first forward pass. Until then there are no values to import."""
    for parameter in block.collect_params().values():
        try:
            contexts = parameter.list_ctx()
        except RuntimeError:
            raise FxpError(
                f"The block's parameter {parameter.name!r} has no values. Call `initialize` or `load_parameters` first."
            ) from None
        try:
            parameter.list_data()
        except mx.gluon.parameter.DeferredInitializationError:
            try:
                with mx.autograd.pause():
                    block(*(mx.nd.zeros(shape, contexts[0], parameter.dtype) for shape in shapes.values()))
            except Exception as error:  # the block is the user's own code
                raise FxpError(
                    f"The block does not run on inputs of shapes {dict(shapes)}: {_last_line(error)}. Check `shapes`."
                ) from error
            return


def _flattened(outputs: Any) -> list[Any]:
    return [leaf for each in outputs for leaf in _flattened(each)] if isinstance(outputs, list | tuple) else [outputs]


def _last_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1].rstrip(".")
