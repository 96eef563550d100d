import numpy as np
import pytest

from fxplab import FxpError
from fxplab.graph import Activation, GraphBuilder, Window, builder, ops


@pytest.fixture
def network():
    network = GraphBuilder()
    network.input("x", (2, 4, 4))
    return network


@pytest.mark.parametrize(
    ("op", "constants", "cause"),
    [
        (ops.Conv(Window((3, 3))), [np.ones((4, 3, 3, 3))], "does not suit"),
        (ops.Conv(Window((5, 5))), [np.ones((4, 2, 5, 5))], "does not fit"),
        (ops.Conv(Window((1, 1)), groups=2), [np.ones((3, 1, 1, 1))], "2 group"),
        (ops.Dense(), [np.full((3, 4), np.nan)], r"NaN or infinity at index \(0, 0\)"),
        (ops.Dense(), [], "2 operand"),
        (ops.Dense(), ["x"], "must be a constant"),
        (ops.Binary("add"), [np.ones(3)], "broadcast"),
        (ops.Binary("add"), ["absent"], "earlier layer"),
        (ops.Divide(np.zeros(1)), [], "zero"),
        (ops.Pool("max", Window((1, 1), before=(1, 1))), [], "wholly outside"),
        (ops.Pad((0, 2**15, 2**15), (0, 0, 0)), [], "over the limit"),
        (ops.Pool("sum", Window((1, 1), (2**20, 2**20), before=(2**20, 2**20))), [], "over the limit"),
        (ops.Reshape((5,)), [], "cannot become"),
        (ops.Slice((0, 0, 3), (1, 1, 1), (1, 1, 2)), [], "outside"),
        (ops.Softmax((3,)), [], "axes"),
    ],
)
def test_a_layer_that_cannot_be_is_refused_by_name(network, op, constants, cause):
    with pytest.raises(FxpError, match=f"Layer 'mine'.*{cause}"):
        network.add("mine", op, "x", *constants)
    assert list(network.shapes) == ["x"]


def test_names_are_made_unique_and_unused_layers_dropped(network):
    names = [network.add("x", ops.Dense(), "x", np.eye(4)) for _ in range(2)]
    graph = network.finish(names[1:])
    assert graph.tensors == ("x", "x_3.weight", "x_3")


def test_a_graph_keeps_its_own_copy_of_a_weight(network):
    weight = np.eye(4)
    graph = network.finish([network.add("dense", ops.Dense(), "x", weight)])
    weight[:] = 0
    assert graph.weights["dense.weight"].trace() == 4
    assert not graph.weights["dense.weight"].flags.writeable


def test_a_view_has_the_format_of_its_source(network):
    view = network.add("flat", ops.Reshape((32,)), network.add("turned", ops.Transpose((2, 1, 0)), "x"))
    graph = network.finish([view])
    assert (graph.source(view), graph.tensors) == ("x", ("x",))


def test_the_number_of_layers_is_limited(network, monkeypatch):
    monkeypatch.setattr(builder, "MAX_LAYERS", 1)
    network.add("relu", ops.Clip(), "x", activation=Activation(0.0))
    with pytest.raises(FxpError, match="limit of 1 layers"):
        network.add("relu", ops.Clip(), "x", activation=Activation(0.0))
