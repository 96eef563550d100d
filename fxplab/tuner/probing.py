"""What a few tensors in fixed point do to the output while the rest of the network stays in float."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fxplab.fixed import Format
from fxplab.fixed.modes import Modes
from fxplab.fixed.rounding import ROUND_FLOATS, when_converting, when_shifting
from fxplab.graph import Graph
from fxplab.progress import progress_bar
from fxplab.simulator import batches
from fxplab.simulator.floating import float_layer
from fxplab.simulator.profile import decibels
from fxplab.simulator.samples import Samples
from fxplab.tuner.groups import is_probabilities

_MOST_SAMPLES, _FEWEST_SAMPLES = 256, 4
_WORK = 2e10  # for one trial of every layer, in multiply-accumulates
_WORK_PER_VALUE = 60  # moving a value through NumPy takes about as long as this many of them


@dataclass(frozen=True, eq=False)
class Trial:
    """The tensors to round, and the weights and biases (by layer) to use in place of the float ones."""

    formats: Mapping[str, Format]
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)
    biases: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass
class Damage:
    """What a trial did. `noise` is the outputs' squared error as a share of their power."""

    noise: float = 0.0
    saturated: dict[str, float] = field(default_factory=dict)  # by rounded tensor, as a share of its values

    @property
    def sqnr(self) -> float:
        """The same in dB."""
        return decibels(1.0, self.noise)


class Probe:
    """Runs trials on as many of the samples as the network's size allows."""

    def __init__(
        self, graph: Graph, samples: Samples, modes: Modes, bits: int, unsigned_inputs: Collection[str]
    ) -> None:
        self.graph, self.modes, self.available = graph, modes, len(samples)
        self.unsigned_inputs = unsigned_inputs
        work = sum(graph.multiply_accumulates(node) + _WORK_PER_VALUE * math.prod(node.shape) for node in graph.nodes)
        affordable = int(_WORK / max(work * len(graph.nodes), 1))
        self.samples = samples[: min(max(affordable, _FEWEST_SAMPLES), _MOST_SAMPLES)]
        self._dtype = np.float32 if bits <= 16 else np.float64
        self._weights = {name: values[None].astype(self._dtype) for name, values in graph.weights.items()}

    def run(self, trials: Sequence[Trial], what: str) -> list[Damage]:
        """The damage of each trial. `what` names the work in the progress bar."""
        if not trials:
            return []
        graph, damages = self.graph, [Damage() for _ in trials]
        power, errors = np.zeros(len(graph.outputs)), np.zeros((len(trials), len(graph.outputs)))
        spans = list(self.samples.spans(graph))
        with progress_bar(len(spans) * len(trials), what, "step") as bar, np.errstate(all="ignore"):
            for span in spans:
                reference = self._float_tensors(self.samples[span])
                wanted = self._compared(reference)
                power += [np.square(each).sum() for each in wanted]
                for trial, damage, error in zip(trials, damages, errors, strict=True):
                    got = self._compared(self._run_trial(trial, reference, damage))
                    error += [np.square(left - right).sum() for left, right in zip(got, wanted, strict=True)]
                    bar.update(1)
        # Each output counts the same, whatever its scale.
        noises = np.nan_to_num((errors / np.where(power > 0, power, 1)).mean(axis=1), nan=np.inf)
        return [replace(damage, noise=float(noise)) for damage, noise in zip(damages, noises, strict=True)]

    def _float_tensors(self, samples: Samples) -> dict[str, np.ndarray]:
        tensors = {name: batch.astype(self._dtype) for name, batch in samples.batches.items()} | self._weights
        for node in self.graph.nodes:
            tensors[node.name] = float_layer(node, [tensors[name] for name in node.inputs])
        return tensors

    def _compared(self, tensors: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        # A confident classifier's probabilities hardly move. Their square roots show harm to the runners-up too.
        outputs = [(name, tensors[name].astype(np.float64)) for name in self.graph.outputs]
        return [np.sqrt(np.abs(each)) if is_probabilities(self.graph, name) else each for name, each in outputs]

    def _run_trial(self, trial: Trial, reference: Mapping[str, np.ndarray], damage: Damage) -> dict[str, np.ndarray]:
        changed = {name: values[None].astype(self._dtype) for name, values in trial.weights.items()}
        for name in self.graph.inputs:
            if name in trial.formats:
                changed[name] = self._stored(name, reference[name], trial.formats[name], damage)
        for node in batches.walk(self.graph, changed):
            if any(name in changed for name in node.inputs):
                layer = replace(node, bias=trial.biases[node.name]) if node.name in trial.biases else node
                changed[node.name] = float_layer(layer, [changed.get(name, reference[name]) for name in node.inputs])
            if node.name in trial.formats:
                values = changed.get(node.name, reference[node.name])
                changed[node.name] = self._stored(node.name, values, trial.formats[node.name], damage)
        return {**reference, **changed}

    def _stored(self, name: str, values: np.ndarray, format: Format, damage: Damage) -> np.ndarray:
        is_input = name in self.graph.inputs
        rounding = (when_converting if is_input else when_shifting)(self.modes.rounding)
        raw = ROUND_FLOATS[rounding](np.ldexp(values, format.point))
        if is_input or self.modes.overflow == "saturate":
            fitted = np.clip(raw, format.raw_min, format.raw_max)
        else:
            fitted = (raw - format.raw_min) % 2**format.bits + format.raw_min
        share = np.count_nonzero(fitted != raw) / (len(self.samples) * raw[0].size)
        damage.saturated[name] = damage.saturated.get(name, 0.0) + share
        return np.ldexp(fitted, -format.point).astype(self._dtype, copy=False)
