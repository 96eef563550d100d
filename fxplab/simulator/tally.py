"""Running totals for one tensor, of a size that does not grow with the samples."""

import math
from dataclasses import dataclass

import numpy as np

from fxplab.fixed import Format
from fxplab.fixed.rounding import round_number
from fxplab.simulator.histogram import FATES, FLUSHED, HELD, OVERFLOWED, SATURATED, BitBins, LinearBins
from fxplab.simulator.plan import TensorFormat, channel_formats
from fxplab.simulator.profile import Error, Losses, TensorProfile

_HUGE = 1e140  # sums of its square stay finite


@dataclass(frozen=True, eq=False)
class Observation:
    """A chunk of one tensor, at each step from the float network to what was stored. All are float64 or masks."""

    reference: np.ndarray  # in the float network
    local: np.ndarray  # from the float layer, given the fixed-point inputs
    wanted: np.ndarray  # from those inputs and the quantized weights, exactly
    stored: np.ndarray
    saturated: np.ndarray
    overflowed: np.ndarray | None = None


def finite(values: np.ndarray) -> np.ndarray:
    """With whatever overflowed float64 brought back to a size that can be squared."""
    if values.min() >= -_HUGE and values.max() <= _HUGE:
        return values
    return np.clip(np.nan_to_num(values), -_HUGE, _HUGE)


def squares(values: np.ndarray) -> float:
    """The sum of squares of a flat array."""
    return float(np.einsum("i,i", values, values))


class _ErrorTally:
    def __init__(self) -> None:
        self._sum = self._squares = 0.0
        self._bins = LinearBins()

    def add(self, errors: np.ndarray) -> None:
        errors = errors.compress(errors != 0)
        self._sum += float(errors.sum())
        self._squares += squares(errors)
        self._bins.add(errors)

    def error(self, count: int) -> Error:
        return Error(self._sum / max(count, 1), math.sqrt(self._squares / max(count, 1)), self._bins.histogram())


class Tally:
    """Takes Observations and gives a TensorProfile."""

    def __init__(self) -> None:
        self._count = self._zeros = 0
        self._low, self._high = math.inf, -math.inf
        self._power = self._peak = self._weights_loss = 0.0
        self._fates, self._losses = np.zeros(len(FATES), np.int64), np.zeros(len(FATES))
        self._values, self._magnitudes = LinearBins(), BitBins()
        self._total, self._own, self._inherited, self._rounding, self._clipping = (_ErrorTally() for _ in range(5))

    def add(self, seen: Observation) -> None:
        """Count one chunk."""
        order = np.argsort(seen.stored.strides, kind="stable")[::-1]  # that of memory, which needs no copy

        def flat(values: np.ndarray) -> np.ndarray:
            return values.transpose(order).ravel()

        reference, local, wanted = (finite(flat(each)) for each in (seen.reference, seen.local, seen.wanted))
        stored = flat(seen.stored)
        self._count += stored.size
        self._low, self._high = min(self._low, float(wanted.min())), max(self._high, float(wanted.max()))
        self._power += squares(reference)
        self._peak = max(self._peak, float(reference.max()), -float(reference.min()))
        self._weights_loss += squares(wanted - local)
        self._total.add(stored - reference)
        self._own.add(stored - local)
        self._inherited.add(local - reference)

        fates = ((stored == 0) & (wanted != 0)).view(np.int8) * np.int8(FLUSHED)
        fates[flat(seen.saturated)] = SATURATED
        if seen.overflowed is not None:
            fates[flat(seen.overflowed)] = OVERFLOWED
        telling = np.flatnonzero((wanted != 0) | (stored != 0) | (fates != HELD))
        self._zeros += stored.size - telling.size
        self._add_fates(wanted[telling], stored[telling], fates[telling].astype(np.intp))

    def _add_fates(self, wanted: np.ndarray, stored: np.ndarray, fates: np.ndarray) -> None:
        errors = stored - wanted
        self._fates += np.bincount(fates, minlength=len(FATES))
        self._losses += np.bincount(fates, errors * errors, minlength=len(FATES))
        self._rounding.add(errors.compress(fates < SATURATED))
        self._clipping.add(errors.compress(fates >= SATURATED))
        self._values.add(wanted, fates)
        self._magnitudes.add(wanted.compress(wanted != 0), fates.compress(wanted != 0))

    def profile(self, name: str, role: str, label: str, format: TensorFormat, rounding: str) -> TensorProfile:
        """The figures so far. `rounding` is the mode that took the wanted values to the stored ones."""
        count, shares, losses = self._count, (self._fates / self._count).tolist(), (self._losses / self._count).tolist()
        return TensorProfile(
            name,
            role,
            label,
            format,
            count,
            zeros=self._zeros,
            saturated=shares[SATURATED],
            flushed=shares[FLUSHED],
            overflowed=shares[OVERFLOWED],
            low=self._low,
            high=self._high,
            integer_bits=integer_bits_needed(self._low, self._high, channel_formats(format)[0], rounding),
            power=self._power / count,
            float_peak=self._peak,
            losses=Losses(
                losses[SATURATED], losses[HELD], losses[FLUSHED], losses[OVERFLOWED], self._weights_loss / count
            ),
            values=self._values.histogram(),
            magnitudes=self._magnitudes.histogram(),
            error=self._total.error(count),
            own_error=self._own.error(count),
            inherited_error=self._inherited.error(count),
            rounding_error=self._rounding.error(int(self._fates[:SATURATED].sum())),
            clipping_error=self._clipping.error(int(self._fates[SATURATED:].sum())),
        )


def integer_bits_needed(low: float, high: float, format: Format, rounding: str) -> int:
    """The fewest integer bits, at the format's width, with which neither extreme saturates.

    Values below zero need a sign, so for them the answer is that of the signed format.
    """
    holder = Format(format.bits, 0, signed=format.signed or low < 0)
    if low == high == 0:
        return int(holder.signed)
    point = holder.bits - math.frexp(max(high, -low))[1] + 1
    while round_number(low, point, rounding) < holder.raw_min or round_number(high, point, rounding) > holder.raw_max:
        point -= 1
    return holder.bits - point
