"""One module for each view. Each turns a Scene into a panel's Content, and into plotly figures."""

from collections.abc import Callable
from dataclasses import dataclass

from fxplab.widgets.markup import Content, Figure
from fxplab.widgets.scene import Scene
from fxplab.widgets.views import code, histograms, layers, run, samples, summary, sweep


@dataclass(frozen=True)
class View:
    """`ahead` says that it is cheap enough to be drawn for every position of the slider in advance."""

    content: Callable[[Scene], Content]
    ahead: bool = True


TABS = {
    "overview": View(histograms.overview),
    "values": View(histograms.values),
    "error": View(histograms.errors),
    "layers": View(layers.layers),
    "sweep": View(sweep.sweep),
    "samples": View(samples.samples, ahead=False),
    "code": View(code.code, ahead=False),
    "run": View(run.run, ahead=False),
}
HEADER = {
    "format": View(summary.format_bits),
    "summary": View(summary.summary),
    "notices": View(summary.notices, ahead=False),
}
FIGURES: dict[str, Callable[[Scene], Figure]] = {
    "values": histograms.values_figure,
    "bits": histograms.bits_figure,
    "error": histograms.error_figure,
    "rounding": histograms.rounding_figure,
    "clipping": histograms.clipping_figure,
    "sources": histograms.inheritance_figure,
    "layers": layers.layers_figure,
    "sweep": sweep.sweep_figure,
    "sqnr": sweep.sqnr_figure,
    "samples": samples.samples_figure,
    "code": code.code_figure,
    "run": run.run_figure,
}
