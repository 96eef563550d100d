"""Convolution and dense layers: loops over blocks of output channels and rows of pixels, around a register tile."""

import math

import numpy as np

from fxplab.compiler.code import Pointer, advanced
from fxplab.compiler.kernels.filters import Filters, Records, pack_records, prepare_filters
from fxplab.compiler.kernels.staging import Staging, plan_staging, write_staging
from fxplab.compiler.kernels.tile import Tile, choose_tile
from fxplab.compiler.layer import Layer
from fxplab.compiler.tensors import Tensor, channels_last, merged_axes, round_up
from fxplab.graph import Window, ops

_TILE_WIDTHS = (1, 2, 3, 4, 6, 8, 16)


def convolution(layer: Layer, op: ops.Conv) -> None:
    """1-D and 2-D, grouped or depthwise."""
    source, window = layer.first, op.window.as_2d()
    if len(source.shape) == 2:
        source = source.viewed((source.shape[0], 1, source.shape[1]), (source.strides[0], 0, source.strides[1]))
    filters = prepare_filters(layer, source.element.with_zero())
    weights = filters.weights.reshape(*filters.weights.shape[:2], *window.size).transpose(0, 2, 3, 1)
    depthwise = op.groups == source.shape[0] == len(weights) > 1
    groups = 1 if depthwise else op.groups
    (channels, height, width), (channel, row, column) = source.shape, source.strides
    per_group = channels // groups
    pixels = source.viewed((height, width, groups, per_group), (row, column, per_group * channel, channel))
    _write(layer, filters, weights, pixels, window, depthwise, channels_last(len(layer.node.shape)))


def dense(layer: Layer, op: ops.Dense) -> None:
    """As a 1 x 1 convolution over one row, which has a pixel for each vector in the input."""
    source = layer.first.reshaped((1, math.prod(layer.node.shape[:-1]), 1, layer.first.shape[-1]))
    assert source is not None, "lowering copies an input whose vectors are not evenly spaced"
    filters = prepare_filters(layer, source.element.with_zero())
    weights = filters.weights if layer.column_order is None else filters.weights[:, layer.column_order]
    _write(layer, filters, weights[:, None, None, :], source, Window((1, 1)), False, None)


def _write(
    layer: Layer,
    filters: Filters,
    weights: np.ndarray,
    source: Tensor,
    window: Window,
    depthwise: bool,
    order: tuple[int, ...] | None,
) -> None:
    """`weights` has axes (output channel, row, column, channel) and `source` (row, column, group, channel)."""
    dot, groups = filters.dot, source.shape[2]
    spatial, per_group = window.output_shape(source.shape[:2]), len(weights) // groups
    staging = plan_staging(source, window, dot, filters.zero, 0 if depthwise else math.prod(spatial) * per_group)
    code = layer.begin(order, staging.copy)
    write_staging(layer, staging)
    _explain(layer, filters)

    row, column, group, channel = staging.pixels.strides
    channel = channel if dot.lanes == 1 else dot.data.size
    (down, across), size = staging.window.stride, layer.output.element.size
    pixel_strides = [(row * down, column * across), (spatial[1] * len(weights) * size, len(weights) * size)]
    *rows, (pixels, pixel_steps) = merged_axes(spatial, pixel_strides) or [(1, [0, 0])]
    row_count, row_steps = rows[0] if rows else (1, [0, 0])

    words = _depthwise_words(weights, filters) if depthwise else _dense_words(weights, staging, dot.lanes)
    # Channels come before columns, so that one step after another reads overlapping windows.
    term_shape = words.shape[1:4]
    term_strides = (row * staging.window.dilation[0], channel * dot.lanes, column * staging.window.dilation[1])
    widths = [dot.lanes // dot.sums] if depthwise else _TILE_WIDTHS
    columns = widths[0] if depthwise else per_group
    tile_pixels, accumulators = choose_tile(layer, dot, pixels, widths, columns, math.prod(term_shape))
    block = dot.lanes if depthwise else accumulators
    records = _records(filters, words, groups, block, depthwise)
    tile = Tile(layer, filters, records, accumulators, term_shape, term_strides, depthwise)

    table = code.table("weights", records.data)
    starts = [layer.pointer(staging.pixels), layer.pointer(layer.output), table]
    for in_group in code.loop("group", groups, starts, [group, per_group * size, len(records.data) // groups]):
        block_steps = [channel * block if depthwise else 0, block * size, records.size]
        whole, rest = divmod(per_group, block)

        def write_block(pointers: list[Pointer], channels: int) -> None:
            *places, record = pointers
            for in_row in code.loop("row", row_count, places, row_steps):
                for first, count in code.blocks("pixel", pixels, tile_pixels, in_row, pixel_steps):
                    windows, outputs = zip(*(advanced(first, pixel_steps, at) for at in range(count)), strict=True)
                    tile.write(windows, record, outputs, channels)

        for pointers in code.loop("channel", whole, in_group, block_steps):
            write_block(pointers, block)
        if rest:
            write_block(advanced(in_group, block_steps, whole), rest)


def _explain(layer: Layer, filters: Filters) -> None:
    if layer.is_float:
        return
    dot = filters.dot
    how = f"{dot.lanes} products at a time with {dot.mnemonic}" if dot.mnemonic else "one product at a time"
    layer.code.comment(f"{how}, summed in {8 * dot.total.size} bits")
    points = layer.simulator.plan.points(layer.node.inputs[1])
    if np.ptp(points) == 0:
        layer.explain_shift(layer.first.element.point + int(np.max(points)), "a product")
    else:
        layer.code.comment("each output channel has a point of its own, and so a shift of its own")
    if filters.rounded and layer.modes.rounding in ("nearest", "ceil"):
        layer.code.comment(f"the bias includes what makes that shift round to {layer.modes.rounding}")


def _dense_words(weights: np.ndarray, staging: Staging, lanes: int) -> np.ndarray:
    """Axes (output channel, row, word, column, lane), with zeros in the lanes that fill a word up."""
    if staging.unfolded:
        weights = weights.reshape(*weights.shape[:2], 1, -1)
    padded = np.zeros((*weights.shape[:3], round_up(weights.shape[3], lanes)), weights.dtype)
    padded[..., : weights.shape[3]] = weights
    return padded.reshape(*weights.shape[:3], -1, lanes).transpose(0, 1, 3, 2, 4)


def _depthwise_words(weights: np.ndarray, filters: Filters) -> np.ndarray:
    """The same axes, with each channel's weight alone in the lane that holds that channel."""
    channels, lanes = np.arange(len(weights)), filters.dot.lanes
    words = np.zeros((len(weights), weights.shape[1], 1, weights.shape[2], lanes), weights.dtype)
    words[channels, :, 0, :, channels % lanes] = weights[..., 0]
    return words


def _records(filters: Filters, words: np.ndarray, groups: int, block: int, depthwise: bool) -> Records:
    dot, per_group = filters.dot, len(words) // groups
    channels = np.full((groups, round_up(per_group, block)), -1)
    channels[:, :per_group] = np.arange(len(words)).reshape(groups, per_group)
    channels = channels.reshape(-1, block)
    steps = words.reshape(len(words), -1, dot.lanes)
    blocks = np.concatenate([steps, np.zeros_like(steps[:1])])[channels]
    if depthwise:  # channels that fall in different sums of a register share an accumulator
        sums = channels.reshape(len(channels), dot.sums, -1).transpose(0, 2, 1)
        blocks = blocks.reshape(len(channels), dot.sums, -1, *steps.shape[1:]).sum(axis=1)
    else:
        sums = np.stack([channels, *[np.full_like(channels, -1)] * (dot.sums - 1)], axis=-1)
    return pack_records(filters, blocks.transpose(0, 2, 1, 3), channels, sums)
