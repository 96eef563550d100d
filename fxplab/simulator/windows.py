"""Sliding windows over batches, in whatever number type the arrays have.

Arrays have the graph's axis order, but their memory is channels-last, which is what makes the products fast.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from fxplab.graph import Window
from fxplab.graph.ops import Conv, Pool


def windows(batch: np.ndarray, window: Window, fill: object = 0) -> np.ndarray:
    """A view with axes (sample, row, column, window row, window column, channel). A 1-D input is one row."""
    window, batch = window.as_2d(), batch if batch.ndim == 4 else batch[:, :, None]
    samples, channels, height, width = batch.shape
    pixels = batch.transpose(0, 2, 3, 1)
    if (padded_shape := window.padded_shape((height, width))) != (height, width):
        top, left = window.before
        padded = np.full((samples, *padded_shape, channels), fill, batch.dtype)
        padded[:, top : top + height, left : left + width] = pixels
        pixels = padded
    sample, row, column, channel = pixels.strides
    steps = (row * window.stride[0], column * window.stride[1], row * window.dilation[0], column * window.dilation[1])
    shape = (samples, *window.output_shape((height, width)), *window.size, channels)
    return as_strided(pixels, shape, (sample, *steps, channel), writeable=False)


def patch_matrices(patches: np.ndarray, groups: int) -> np.ndarray:
    """Windows as one matrix per group: (group, position, term)."""
    grouped = np.moveaxis(patches.reshape(*patches.shape[:-1], groups, -1), -2, 0)
    return grouped.reshape(groups, patches.shape[0] * patches.shape[1] * patches.shape[2], -1)


def filter_matrices(weight: np.ndarray, groups: int) -> np.ndarray:
    """A convolution's weight as one matrix per group: (group, term, output channel)."""
    return np.moveaxis(weight, 1, -1).reshape(groups, len(weight) // groups, -1).transpose(0, 2, 1)


def from_matrices(products: np.ndarray, batch: np.ndarray, window: Window) -> np.ndarray:
    """The products of those matrices as the convolution's output."""
    spatial = window.output_shape(batch.shape[2:])
    return np.moveaxis(products.transpose(1, 0, 2).reshape(len(batch), *spatial, -1), -1, 1)


def convolve(batch: np.ndarray, weight: np.ndarray, op: Conv) -> np.ndarray:
    """A convolution without bias."""
    patches, filters = windows(batch, op.window), filter_matrices(weight, op.groups)
    if op.groups == batch.shape[1] == len(weight) > 1:
        taps = np.ascontiguousarray(filters[..., 0].T).reshape(patches.shape[3:])
        return _channels_first(np.einsum("nhwijc,ijc->nhwc", patches, taps), batch.ndim)
    return from_matrices(patch_matrices(patches, op.groups) @ filters, batch, op.window)


def pool(batch: np.ndarray, op: Pool, lowest: object) -> np.ndarray:
    """The maximum of each window, or else its sum. `lowest` is below every value."""
    combine = np.maximum if op.kind == "max" else np.add
    patches = windows(batch, op.window, lowest if op.kind == "max" else 0)
    taps = [patches[:, :, :, row, column] for row, column in np.ndindex(*patches.shape[3:5])]
    result = taps[0].copy()
    for tap in taps[1:]:
        combine(result, tap, out=result)
    return _channels_first(result, batch.ndim)


def _channels_first(pixels: np.ndarray, rank: int) -> np.ndarray:
    return np.moveaxis(pixels if rank == 4 else pixels[:, 0], -1, 1)
