"""The formats that the largest values dictate: the simple rule that tuning has to beat."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fxplab.errors import FxpError
from fxplab.fixed import Format
from fxplab.fixed.modes import Modes
from fxplab.graph import Graph
from fxplab.model import Model
from fxplab.simulator import batches
from fxplab.simulator.floating import float_layer, float_weights
from fxplab.simulator.plan import Plan
from fxplab.simulator.samples import Samples

POINT_LIMIT = 120  # inside what a Format allows, with room to search on both sides


def by_largest_value(model: Model, x: Any, bits: int = 8) -> Model:
    """The model in signed formats, each with the finest point at which the tensor's largest float magnitude fits."""
    peaks = largest_values(model.graph, Samples.check(model.graph, x))
    widest = Format(bits, 0)
    formats = {name: Format(bits, finest_point(peaks[name], widest)) for name in model.graph.tensors}
    return replace(model, plan=Plan(formats, Modes("nearest")))


def largest_values(graph: Graph, samples: Samples) -> dict[str, float]:
    """Each tensor's largest magnitude in the float network."""
    samples.require_finite()
    peaks = dict.fromkeys(graph.shapes, 0.0)

    def note(name: str, values: np.ndarray) -> None:
        peaks[name] = max(peaks[name], largest_magnitude(name, values))

    for name, values in graph.weights.items():
        note(name, values)
    for span in samples.spans(graph):
        tensors = samples[span].floats()
        for name, values in tensors.items():
            note(name, values)
        tensors |= float_weights(graph)
        for node in batches.walk(graph, tensors):
            tensors[node.name] = float_layer(node, [tensors[name] for name in node.inputs])
            note(node.name, tensors[node.name])
    return peaks


def largest_magnitude(name: str, values: np.ndarray) -> float:
    """The largest magnitude, which must be one that float32 can hold."""
    peak = max(float(values.max()), -float(values.min()))
    if not peak <= float(np.finfo(np.float32).max):
        raise FxpError(
            f"{name!r} overflows even in float on these samples, so no format can hold it. "
            "Check that the samples are scaled as they were in training."
        )
    return peak


def finest_point(peak: float, width: Format) -> int:
    """The most fraction bits with which a format of this width and sign holds `peak`. Zero counts as just under 1."""
    point = width.bits - width.signed - math.frexp(peak)[1]
    if math.ldexp(peak, point) >= width.raw_max + 0.5:
        point -= 1
    return min(max(point, -POINT_LIMIT), POINT_LIMIT)
