"""The register tile: a few pixels by a few output channels, whose sums stay in registers through a dot product."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from llvmlite import ir

from fxplab.compiler.code import Pointer
from fxplab.compiler.floats import Float
from fxplab.compiler.kernels.dots import Dot
from fxplab.compiler.kernels.filters import Filters, Records
from fxplab.compiler.layer import Layer, Number
from fxplab.compiler.scalar import Scalar

_LOOP_BODY_INSTRUCTIONS = 450  # enough to make a loop's own cost 1 %
_LARGEST_OFFSET = 2000  # that a load can add to its base for free
_TILE_OVERHEAD, _UNPACKED_COST = 12, 2  # instructions per tile, and per result that cannot be narrowed with others


def choose_tile(layer: Layer, dot: Dot, pixels: int, choices: Sequence[int], width: int, steps: int) -> tuple[int, int]:
    """(pixels, accumulators per pixel) with the fewest instructions, for `pixels` x `width` dot products."""
    if layer.plain:
        return 1, min(choices)
    if layer.is_float:
        # Soft float calls functions, across which only 12 registers last.
        registers = 30 if layer.target.hard_float else 10
    else:
        # Of 28 registers, the others hold pointers and what a scalar product needs on its way.
        registers = 22 if dot.mnemonic else 10 if dot.per_product else 21
    each = -(-dot.total.size * dot.sums // layer.code.word_bytes)

    def cost(tile: tuple[int, int]) -> float:
        across, down = -(-pixels // tile[0]), -(-width // tile[1])
        unpacked = _UNPACKED_COST * pixels * width * (tile[1] % layer.packs != 0)
        work = steps * (pixels * down + width * across) + _TILE_OVERHEAD * across * down + unpacked
        return work * (1 + 0.03 * (pixels % tile[0] != 0) + 0.03 * (width % tile[1] != 0))  # a remainder is more code

    tiles = [(count, min(across, width)) for count in range(1, min(pixels, 8) + 1) for across in choices]
    return min([tile for tile in tiles if tile[0] * (tile[1] * each + 1) < registers] or tiles[:1], key=cost)


@dataclass(frozen=True, eq=False)
class Tile:
    """What all tiles of a layer share. The terms of a dot product lie `term_strides` apart in the input.

    In a `depthwise` tile each lane of the input is a channel of its own. Each accumulator's weights are zero in all
    lanes but one per sum, so the dot instruction picks its channel out with no unpacking.
    """

    layer: Layer
    filters: Filters
    records: Records
    accumulators: int
    term_shape: tuple[int, ...]
    term_strides: tuple[int, ...]
    depthwise: bool

    def write(self, windows: Sequence[Pointer], record: Pointer, outputs: Sequence[Pointer], channels: int) -> None:
        """`channels` results for each pixel, whose window and output start at these places."""
        layer, dot = self.layer, self.filters.dot
        width, size = min(self.accumulators, channels), dot.total.size * dot.sums
        starts = [layer.code.load(record + index * size, dot.accumulator_type, "bias") for index in range(width)]
        sums = starts * len(windows)
        self._accumulate(windows, record + self.records.weights_offset, sums)
        extras = [self._extras(record, channel) for channel in range(channels)]
        group = layer.packs
        for pixel, output in enumerate(outputs):
            own = sums[pixel * width : (pixel + 1) * width]
            for first in range(0, channels, group):
                some = range(first, min(first + group, channels))
                results = [self._exact(self._total(own, channel), extras[channel]) for channel in some]
                places = [output + channel * layer.output.element.size for channel in some]
                layer.store(places, results, "floor" if self.filters.rounded else None)

    def _accumulate(self, windows: Sequence[Pointer], weights: Pointer, sums: list[ir.Value]) -> None:
        layer, dot = self.layer, self.filters.dot
        width, word = len(sums) // len(windows), dot.lanes * dot.weight.size
        weight_strides = [self.accumulators * word * math.prod(self.term_shape[axis + 1 :]) for axis in range(3)]
        per_step = len(sums) * (1 if dot.mnemonic else 12 if dot.per_product else 3) + len(windows) + width
        unroll = max(1, min(_LOOP_BODY_INSTRUCTIONS // per_step, _LARGEST_OFFSET // (self.accumulators * word)))
        distances = [window.offset - windows[0].offset for window in windows]
        held: dict[Pointer, Number] = {}
        strides = [self.term_strides, weight_strides]
        for term, row in layer.code.each(self.term_shape, [windows[0], weights], strides, unroll, sums):
            # Neighbouring windows overlap, so most of what the last step loaded serves again.
            places = [term + distance for distance in distances]
            held = {at: held[at] if at in held else dot.load(layer, at, dot.data, "input") for at in places}
            for column in range(width):
                weight = dot.load(layer, row + column * word, dot.weight, "weight")
                for pixel, place in enumerate(places):
                    index = pixel * width + column
                    sums[index] = dot.step(layer, sums[index], held[place], weight)

    def _total(self, sums: Sequence[ir.Value], channel: int) -> Number:
        code, filters = self.layer.code, self.filters
        if self.layer.is_float:
            return Float(code, sums[channel])
        lane, index = divmod(channel, self.accumulators)
        value = sums[index]
        if filters.dot.split:
            value = filters.dot.joined(code, value)
        elif filters.dot.sums > 1 and self.depthwise:
            value = code.lane(value, lane, 32)
        elif filters.dot.sums > 1 and code.target.draft == "0.20":
            value = code.call("predsum.ws", value, 0, name="total")
            value = code.builder.trunc(value, ir.IntType(32), "total") if filters.high == 2**31 - 1 else value
        elif filters.dot.sums > 1:  # the upper lane of this product is the sum of both lanes
            both = code.builder.mul(code.as_integer(value), code.register(2**32 + 1), "total")
            value = code.lane(both, 1, 32)
        return Scalar(code, value, filters.low, filters.high)

    def _extras(self, record: Pointer, channel: int) -> dict[str, Scalar]:
        return {
            name: self.layer.load(record + (offset + channel * element.size), element, name)
            for name, (offset, element) in self.records.extras.items()
        }

    def _exact(self, total: Number, extras: dict[str, Scalar]) -> Number:
        if self.layer.is_float:
            return total
        total = total + extras["bias"] if "bias" in extras else total
        total = total.wrapped(32) if self.filters.wraps else total
        total = total * extras["factor"] if "factor" in extras else total
        total = total.shifted_right(extras["shift"], 0) if "shift" in extras else total
        return total.scaled(-self.filters.point)
