"""The graph's per-sample axes and views, applied to arrays whose axis 0 is the batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np

from fxplab.graph import Graph, Node, ops

Value = TypeVar("Value")


def batch_axes(axes: Sequence[int]) -> tuple[int, ...]:
    """A sample's axes, counted in a batch."""
    return tuple(axis + 1 for axis in axes)


def with_rank(batch: np.ndarray, rank: int) -> np.ndarray:
    """With axes of length 1 after the batch axis, so that samples broadcast against samples of `rank` axes."""
    return batch.reshape(len(batch), *(1,) * (rank + 1 - batch.ndim), *batch.shape[1:])


def per_channel(values: np.ndarray, node: Node) -> np.ndarray:
    """One value per output channel, shaped to broadcast against the node's output."""
    assert isinstance(node.op, ops.Weighted)
    return values.reshape(-1, *(1,) * (len(node.shape) - 1 - node.op.channel_axis(len(node.shape))))


def view(batch: np.ndarray, op: ops.Op) -> np.ndarray:
    """A reshape, transpose or slice of each sample."""
    if isinstance(op, ops.Reshape):
        return batch.reshape(len(batch), *op.shape)
    if isinstance(op, ops.Transpose):
        return batch.transpose(0, *batch_axes(op.order))
    assert isinstance(op, ops.Slice)
    stepped = batch[(slice(None), *(slice(start, None, step) for start, step in zip(op.start, op.step, strict=True)))]
    return stepped[(slice(None), *map(slice, op.count))]


def pad(batch: np.ndarray, op: ops.Pad, value: float) -> np.ndarray:
    """Each sample padded, with `value` in the constant mode."""
    widths = [(0, 0), *zip(op.before, op.after, strict=True)]
    options = {"constant_values": value} if op.mode == "constant" else {}
    return np.pad(batch, widths, op.mode, **options)  # type: ignore[call-overload]


def concatenate(batches: Sequence[np.ndarray], axis: int) -> np.ndarray:
    """Joined along a sample's `axis`. A constant is a batch of one, and repeats."""
    samples = max(map(len, batches))
    return np.concatenate([np.broadcast_to(each, (samples, *each.shape[1:])) for each in batches], axis + 1)


def walk(graph: Graph, values: dict[str, Value]) -> Iterator[Node]:
    """Each layer in turn, for the caller to add its result to `values`. Results that are spent are dropped."""
    for node in graph.nodes:
        yield node
        for name in set(node.inputs):
            if graph.consumers[name][-1] is node and name not in graph.outputs:
                values.pop(name, None)


def run_layers(graph: Graph, given: Mapping[str, Value], layer: Callable[[Node, list[Value]], Value]) -> list[Value]:
    """The graph's outputs, given its inputs and weights and a way to compute one layer."""
    values = dict(given)
    for node in walk(graph, values):
        values[node.name] = layer(node, [values[name] for name in node.inputs])
    return [values[name] for name in graph.outputs]
