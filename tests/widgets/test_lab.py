"""The Lab without a browser: its traits, and what its panels are given to show."""

import itertools
import json
import random
import subprocess
import sys
import threading
from xml.etree import ElementTree

import ipywidgets
import numpy as np
import plotly.graph_objects
import pytest
from support import networks
from support.lab_models import regression
from support.random_networks import random_case

import fxplab
from fxplab import FxpError
from fxplab.compiler import binary
from fxplab.widgets import Number
from fxplab.widgets.views import FIGURES, TABS

pytestmark = pytest.mark.filterwarnings(
    "ignore::fxplab.FxpWarning", "error::pytest.PytestUnhandledThreadExceptionWarning"
)


@pytest.fixture(scope="module")
def lenet():
    model, x, labels = fxplab.examples.load()
    return model, x[:60], labels[:60]


@pytest.fixture(scope="module")
def tuned(lenet):
    return fxplab.tune(*lenet)


@pytest.fixture
def lab(lenet):
    lab = fxplab.Lab(*lenet)
    yield lab
    lab.close()


def control(widget, kind, description):
    if isinstance(widget, kind) and widget.description == description:
        return widget
    return next(filter(None, (control(child, kind, description) for child in getattr(widget, "children", ()))), None)


def click(lab, name):
    control(lab, ipywidgets.Button, name).click()
    assert lab.wait(120)


def shown(lab, name):
    if name in TABS:
        lab._screen.tabs.selected_index = list(TABS).index(name)
    assert lab.wait(120)
    return lab._screen.panels[name].content.html


def send(lab, *command):
    lab._screen.panels["samples"]._on_message(None, list(command), [])


def test_traits_change_the_model_at_once(lab, lenet):
    lab.point, lab.rounding, lab.overflow, lab.accumulator = np.int64(10), "nearest", "wrap", "wrap32"
    wanted = lenet[0].with_format("fxp16_10", "nearest", "wrap", "wrap32")
    assert lab.model.formats == wanted.formats and lab.model.plan.modes == wanted.plan.modes
    slider = control(lab, ipywidgets.IntSlider, "point position (fraction bits)")
    assert slider.value == 10
    slider.value = 4
    assert (lab.point, lab.model.formats["conv1"].point) == (4, 4)


def test_another_width_keeps_the_integer_bits(lab):
    lab.point, lab.bits = 4, 8
    assert (lab.point, lab._controls.slider.value, str(lab.model.formats["fc1"])) == (-4, -4, "fxp8_-4")
    lab.bits = 32
    assert (lab.point, lab._controls.slider.value) == (20, 20)


@pytest.mark.parametrize(
    "trait, value",
    [
        ("point", 1.5),
        ("point", 999),
        ("point", None),
        ("bits", 64),
        ("rounding", "up"),
        ("rounding", None),
        ("target", "x86"),
        ("tensor", "fc9"),
        ("model", 3),
    ],
)
def test_a_bad_value_is_refused_and_changes_nothing(lab, trait, value):
    before = getattr(lab, trait), lab.model
    with pytest.raises(FxpError):
        setattr(lab, trait, value)
    assert (getattr(lab, trait), lab.model) == before


def test_bad_arguments_are_refused(lenet, lab):
    model, x, labels = lenet
    for arguments in [(model, x[:, :, :5]), (model, x, labels[:3]), (model.with_format("float32"), x), ("lenet", x)]:
        with pytest.raises(FxpError):
            fxplab.Lab(*arguments)
    with pytest.raises(FxpError, match="layers"):
        lab.view("tensors")


def test_an_observer_hears_of_every_change_and_may_make_its_own(lab):
    heard = []
    lab.observe(lambda change: heard.append((change.new, lab.model.formats["fc1"].point)), "point")
    lab.observe(lambda change: setattr(lab, "rounding", "nearest"), "bits")
    lab.bits = 8
    assert heard == [(5, 5)]
    assert (lab.bits, lab.rounding, lab.model.rounding) == (8, "nearest", "nearest")


def test_with_mixed_formats_the_slider_moves_one_tensor_and_back(lenet, tuned):
    tuned = tuned.with_format(["fxp8_7", "fxp8_9"] * 8, tensor="conv2.weight")
    lab = fxplab.Lab(tuned, *lenet[1:])
    lab.tensor = "conv2.weight"
    lab.point += 1
    assert [name for name in tuned.formats if lab.model.formats[name] != tuned.formats[name]] == ["conv2.weight"]
    assert [each.point - 1 for each in lab.model.formats["conv2.weight"]] == [
        each.point for each in tuned.formats["conv2.weight"]
    ]
    lab.point -= 1
    assert lab.model is tuned
    lab.tensor, lab.per_tensor = "fc2", False
    assert set(lab.model.formats.values()) == {tuned.formats["fc2"]}
    lab.undo()
    assert lab.per_tensor and lab.model is tuned


@pytest.mark.parametrize("seed", range(6))
def test_copy_as_python_reproduces_any_history(lenet, tuned, seed):
    given, x, labels = (tuned if seed % 2 else lenet[0]), lenet[1][:4], lenet[2][:4]
    lab, chance = fxplab.Lab(given, x, labels), random.Random(seed)
    choices = {
        "point": range(-2, 18),
        "bits": (8, 12, 16),
        "tensor": list(given.formats),
        "per_tensor": (True,) * 3 + (False,),
    }
    choices |= {"rounding": ("nearest", "floor"), "overflow": ("wrap", "saturate"), "target": ("rv64imp", "rv32im")}
    for _ in range(12):
        trait = chance.choice([*choices, "undo"])
        lab.undo() if trait == "undo" else setattr(lab, trait, chance.choice(choices[trait]))
    names = {"fxplab": fxplab, "model": given, "x": x, "labels": labels}
    exec(lab.as_python(), names)
    assert names["lab"]._state.traits == lab._state.traits
    assert names["model"].formats == lab.model.formats
    assert names["model"].plan.raw_weights.keys() == lab.model.plan.raw_weights.keys()
    assert np.array_equal(names["model"].run(x).raw, lab.model.run(x).raw)


def test_auto_tune_gives_what_its_python_does(lab, lenet, tuned):
    lab.bits = 8
    click(lab, "Auto-tune")
    assert lab.model.formats == tuned.formats and lab.per_tensor
    assert "fxplab.tune(model, x, labels, bits=8)" in lab.as_python()
    lab.undo()
    assert (str(lab.model.formats["conv1"]), lab.per_tensor) == ("fxp8_5", False)


def test_the_advice_leads_to_the_best_point(lab, lenet):
    best = fxplab.sweep(*lenet, points=range(17)).sqnr.argmax()
    for point in range(17):
        lab.point = point
        way = "slider right" if point < best else "slider left" if point > best else "or Auto-tune"
        assert way in shown(lab, "summary"), point


def test_the_advice_does_not_go_back_and_forth_where_no_single_format_works():
    model, x, _ = fxplab.examples.load("resnet")
    lab, visited = fxplab.Lab(model, x[:10]), []
    while "Auto-tune" not in (summary := shown(lab, "summary")):
        assert lab.point not in visited
        visited.append(lab.point)
        lab.point += 1 if "slider right" in summary else -1
    lab.close()


def test_the_advice_leaves_a_tuned_format_alone_until_it_is_moved(lenet, tuned):
    lab = fxplab.Lab(tuned, *lenet[1:])
    assert "whose format is tuned" in shown(lab, "summary")
    lab.point += 3
    assert "of fc2 saturate, so move the slider left" in shown(lab, "summary")
    lab.close()


def test_value_axes_stay_still_and_every_value_is_drawn(lab, lenet):
    axes = set()
    for point in (3, 13, 16):
        lab.point = point
        figures = [lab.figure(name) for name in ("values", "bits", "error")]
        axes.add(tuple((figure.layout.xaxis.range, figure.layout.yaxis.range) for figure in figures))
        tensor, totals = (
            lab.model.profile(lenet[1])["fc2"],
            {trace.name: sum(filter(None, trace.y)) for trace in figures[0].data},
        )
        assert totals["held"] + totals.get("past the range", 0) == pytest.approx(
            100 * (1 - tensor.zeros / tensor.count), abs=0.01
        )
    assert len(axes) == 1
    piles = figures[0].data[-1]
    assert sum(filter(None, piles.y)) == pytest.approx(100 * tensor.saturated)
    assert set(piles.x) == {tensor.format.min, tensor.format.max, None}


def test_every_figure_is_an_ordinary_plotly_figure(lab, lenet):
    lab.point = 15
    figures = {name: lab.figure(name) for name in FIGURES}
    assert all(isinstance(figure, plotly.graph_objects.Figure) and figure.data for figure in figures.values())
    swept, curve = fxplab.sweep(*lenet, points=range(17)), figures["sweep"].data[1]
    assert curve.y == pytest.approx(100 * swept.accuracy, abs=0.01)


def test_a_partial_result_says_so_and_a_stale_one_is_marked(lab, monkeypatch):
    lab.wait()
    permits, measure = threading.Semaphore(0), lab._profiles._measure_chunk
    reported = threading.Event()

    def held_back(*arguments, **options):
        permits.acquire(timeout=60)
        measure(*arguments, **options)
        reported.set()

    monkeypatch.setattr(lab._profiles, "_measure_chunk", held_back)
    lab.point = 2
    summary = lab._screen.panels["summary"]
    assert summary.content is None and summary._frame["point"] is None
    permits.release()
    assert reported.wait(60)
    assert "partial: " in summary.content.html
    permits.release(100)
    assert "partial" not in shown(lab, "summary")


def test_a_failing_toolchain_shows_in_place_and_the_lab_goes_on(lab, monkeypatch):
    with monkeypatch.context() as patch:
        compile_ir = binary.compile_ir
        patch.setattr(binary, "compile_ir", lambda text, target: compile_ir("this is not IR", target))
        click(lab, "Run")
        assert 'role="alert"' in shown(lab, "run") and "Unexpected" not in shown(lab, "run")
        assert 'role="alert"' in shown(lab, "code") and "ashr" in shown(lab, "code")
    click(lab, "Run")
    assert "The bits match" in shown(lab, "run")
    lab.point = 9
    assert "The bits match" not in shown(lab, "run")


def test_run_notices_bits_that_differ(lab, monkeypatch):
    monkeypatch.setattr(
        "fxplab.widgets.views.run.compiled", lambda scene: fxplab.build(scene.model.with_format("fxp16_12"))
    )
    click(lab, "Run")
    assert "The bits differ" in shown(lab, "run")


@pytest.mark.parametrize("ending", ["lab.wait()", "lab.point = 3"])
def test_a_script_with_a_lab_exits_cleanly(ending):
    script = f"import fxplab\nmodel, x, _ = fxplab.examples.load()\nlab = fxplab.Lab(model, x[:30])\n{ending}"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=90)
    assert (result.returncode, result.stderr) == (0, "")


def check_every_view(lab):
    def check(name):
        html = shown(lab, name)
        assert 'role="alert"' not in html, (name, lab.tensor, html)
        json.dumps(lab._screen.panels[name]._frame, allow_nan=False)
        return html

    for name in ("layers", "sweep", "samples", "code", "summary"):
        check(name)
    for tensor, name in itertools.product(list(lab.model.formats)[-6:], ("overview", "values", "error")):
        lab.tensor = tensor
        check(name)
    send(lab, "follow", 0)
    assert "with the most error" in check("samples")
    ElementTree.fromstring(lab._repr_mimebundle_()["image/svg+xml"])
    lab.close()


@pytest.mark.parametrize("seed", range(16))
def test_every_view_of_a_random_network(seed):
    check_every_view(fxplab.Lab(*random_case(seed)))


@pytest.mark.parametrize("name", ["sine_keras2onnx", "mtcnn_det1", "tiny_autoencoder"])
def test_every_view_of_a_real_network_without_classes(name):
    reference = networks.load(name)
    check_every_view(fxplab.Lab(reference.model, reference.x[:4]))


def test_scalar_samples_and_all_zeros():
    check_every_view(fxplab.Lab(fxplab.from_function(lambda a: a * a, {"a": (1,)}), np.zeros(3)))


def test_a_regression_has_no_accuracy_and_names_stay_text():
    lab = fxplab.Lab(*regression("<b onclick='x'>\0"))
    lab.tensor = lab.model.graph.nodes[0].name
    assert "accuracy" not in shown(lab, "summary") and "top output" not in shown(lab, "summary")
    click(lab, "Run")
    for name in (*TABS, "summary"):
        assert "<b onclick" not in shown(lab, name) + json.dumps(
            [each["layout"] for each in lab._screen.panels[name].content.figures]
        )
    check_every_view(lab)


def test_a_number_multiplies_and_its_bits_flip():
    number = Number([0.5, -0.3], "fxp16_10", times=0.5)
    assert number.product.raw.tolist() == [256, -154] and "shift right by 10" in number._panel.content.html
    number._panel._on_message(None, ["flip", 0, 15], [])
    assert number.array.raw[0] == 512 - 32768
    number._panel._on_message(None, ["type", 0, "nan"], [])
    assert "is not a number" in number._panel.content.html and number.array.raw[0] == 512 - 32768


def test_moving_a_numbers_point_keeps_its_value_or_its_bits():
    number = Number(0.3, "fxp8_6")
    number._slider.value = 1
    assert number.array.raw == 0
    number._slider.value, number._keeps_bits.value, number._slider.value = 6, True, 0
    assert float(number.array) == 19
    number._width.value = 16
    assert (str(number.array.format), float(number.array)) == ("fxp16_8", 19)


@pytest.mark.parametrize("arguments", [(np.zeros(17),), ([],), (np.nan,), (1, "q7"), (1, "fxp8_4", [1, 2])])
def test_a_number_refuses_what_it_cannot_show(arguments):
    with pytest.raises(FxpError):
        Number(*arguments)
