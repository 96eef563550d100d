"""Where a program's instructions go."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fxplab.emulator import faults
from fxplab.emulator.disassembly import disassemble
from fxplab.emulator.engine.layout import Cell
from fxplab.emulator.machine import DEFAULT_LIMIT, Machine, as_count, interpreted_copy
from fxplab.emulator.walk import Walk
from fxplab.riscv.instruction import Kind
from fxplab.riscv.table import decode
from fxplab.riscv.targets import Target

OUTSIDE_LAYERS = "(outside layers)"
LOOP_OVERHEAD = "loop overhead"


@dataclass(frozen=True)
class Saturation:
    """An instruction that saturated in one or more lanes, `count` times, while `layer` ran."""

    layer: str
    address: int
    text: str
    count: int


@dataclass(frozen=True)
class Profile:
    """The instruction counts of one run. Layers are in the order in which they ran, and `peak_stack` is in bytes."""

    by_layer_and_kind: Mapping[str, Mapping[str, int]]
    by_address: Mapping[int, int]
    saturations: tuple[Saturation, ...]
    peak_stack: int

    @property
    def instructions(self) -> int:
        """The total."""
        return sum(self.by_layer.values())

    @property
    def by_layer(self) -> dict[str, int]:
        """The count for each layer, with the helpers that it called."""
        return {layer: sum(kinds.values()) for layer, kinds in self.by_layer_and_kind.items()}

    @property
    def by_kind(self) -> dict[str, int]:
        """The count for each kind of work, largest first."""
        return dict(sum(map(Counter, self.by_layer_and_kind.values()), Counter()).most_common())

    def __repr__(self) -> str:
        saturated: Counter[str] = Counter()
        for saturation in self.saturations:
            saturated[saturation.layer] += saturation.count
        width = max(map(len, [*self.by_layer, *self.by_kind]), default=0)

        def row(name: str, count: int) -> str:
            return f"  {name:<{width}} {count:>13,} {count / self.instructions:6.1%}"

        lines = [f"{self.instructions:,} instructions (not cycles), {self.peak_stack:,} bytes of stack", "By layer:"]
        for layer, count in self.by_layer.items():
            lines.append(row(layer, count) + (f"  {saturated[layer]:,} saturated" if saturated[layer] else ""))
        return "\n".join([*lines, "By kind:", *(row(kind, count) for kind, count in self.by_kind.items())])


def profile(machine: Machine, layers: Mapping[str, str] | None = None, limit: int = DEFAULT_LIMIT) -> Profile:
    """Run a copy of a loaded machine to its end, and count. `layers` maps function symbols to the layers' names."""
    _, core, executable = interpreted_copy(machine)
    by_layer: dict[str, Counter[int]] = {}
    saturated: Counter[tuple[str, int]] = Counter()

    def collect(layer: str | None) -> None:
        name = OUTSIDE_LAYERS if layer is None else layer
        if counts := _take(core.slots["count"], executable.code):
            by_layer.setdefault(name, Counter()).update(counts)
        saturated.update(
            {(name, address): count for address, count in _take(core.saturations, executable.code).items()}
        )

    walk = Walk(core, layers or {}, on_leaving=collect)
    walk.advance(as_count(limit))
    if core.exit_code is None:
        raise faults.endless(core.instructions, core.place)
    collect(walk.layer)

    by_address: Counter[int] = Counter()
    by_kind: dict[str, Counter[str]] = {layer: Counter() for layer in by_layer}
    for layer, counts in by_layer.items():
        by_address.update(counts)
        for address, count in counts.items():
            by_kind[layer][_kind(machine.target, core.word_at(address) or 0)] += count
    saturations = tuple(
        Saturation(layer, address, disassemble(executable, [address])[0].text, count)
        for (layer, address), count in saturated.items()
    )
    stack = max(0, core.state[Cell.HIGHEST_SP] - core.state[Cell.LOWEST_SP] - 1)
    kinds = {layer: dict(counts.most_common()) for layer, counts in by_kind.items()}
    return Profile(kinds, dict(sorted(by_address.items())), saturations, stack)


def _take(counters: np.ndarray, code: range) -> dict[int, int]:
    """The counters that are not zero, by address. They then start again."""
    used = np.flatnonzero(counters)
    counts = dict(zip((code[index] for index in used.tolist()), counters[used].tolist(), strict=True))
    counters[used] = 0
    return counts


def _kind(target: Target, word: int) -> str:
    """Loop overhead is branches, jumps, and stepping a register by a constant."""
    row = decode(target, word)
    assert row is not None
    return LOOP_OVERHEAD if row.is_step(word) or row.kind in (Kind.BRANCH, Kind.JUMP) else row.kind.value
