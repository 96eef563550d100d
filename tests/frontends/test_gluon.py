"""Live Gluon blocks, against MXNet's own results."""

import numpy as np
import pytest
from support.onnx_models import as_tuple, assert_close, labels

import fxplab

mx = pytest.importorskip("mxnet")
nn = mx.gluon.nn


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def trained(block, shape):
    """With every parameter away from its default, BatchNorm's statistics too."""
    mx.random.seed(0)
    block.initialize(mx.init.Xavier(magnitude=4))
    block(mx.nd.zeros(shape))
    for parameter in block.collect_params(".*(gamma|beta|mean|var|bias)").values():
        parameter.set_data(parameter.data() + mx.nd.random.uniform(-0.2, 0.2, parameter.shape))
    return block


def small(container=nn.HybridSequential):
    block = container(prefix="net_")
    with block.name_scope():
        block.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dropout(0.5), nn.Dense(3))
    return block


@pytest.mark.parametrize(
    ("name", "size"),
    [("resnet18_v1", 32), ("resnet18_v2", 32), ("mobilenet0.25", 32), ("mobilenetv2_0.25", 32), ("squeezenet1.1", 224)],
)
def test_model_zoo(name, size):
    x = noise(1, 3, size, size)
    block = trained(mx.gluon.model_zoo.vision.get_model(name, classes=10), x.shape)
    assert_close(fxplab.from_mxnet(block, {"data": x.shape}).run_float(x), block(mx.nd.array(x)).asnumpy())


@pytest.mark.parametrize("container", [nn.HybridSequential, nn.Sequential])
@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("deferred", [False, True])
@pytest.mark.filterwarnings("ignore:All children")
def test_blocks_in_every_state(container, hybridized, deferred):
    block, x = small(container), noise(2, 1, 8, 8)
    block.initialize() if deferred else trained(block, x.shape)
    block.hybridize(hybridized)
    model = fxplab.from_mxnet(block, {"data": (1, 1, 8, 8)})
    assert_close(model.run_float(x), block(mx.nd.array(x)).asnumpy())
    assert model.graph.tensors == (
        *("data", "net_conv0.weight", "net_conv0", "net_pool0", "net_dense0.weight", "net_dense0"),
    )
    assert block[0]._active == hybridized


def test_the_block_is_left_as_it_was_even_while_recording():
    block = small()
    block.initialize()
    with mx.autograd.record():
        fxplab.from_mxnet(block, (1, 1, 8, 8))
    assert (block[1].running_var.data().asnumpy() == 1).all()
    assert not block._active


class Imperative(mx.gluon.Block):
    def __init__(self):
        super().__init__()
        self.body, self.mixer = small(nn.Sequential), self.params.get("mixer", shape=(3, 2))

    def squash(self, x):
        return mx.nd.tanh(x / 2)

    def forward(self, x):
        return mx.nd.dot(self.squash(self.body(x)).reshape((0, -1)), self.mixer.data())


def test_a_plain_block_that_calls_ndarray_functions():
    x = noise(2, 1, 8, 8)
    block = trained(Imperative(), x.shape)
    assert_close(fxplab.from_mxnet(block, {"data": x.shape}).run_float(x), block(mx.nd.array(x)).asnumpy())


def test_blocks_under_the_numpy_interface():
    class Residual(mx.gluon.Block):
        def __init__(self):
            super().__init__()
            self.body = small(nn.Sequential)

        def forward(self, x):
            flow = mx.npx.relu(self.body(x) + x.mean(axis=(2, 3))) * 2 - x.max(axis=3).sum(axis=2) / 3
            return mx.np.concatenate([1 - flow, mx.np.tanh(flow)], axis=1).reshape(-1, 2, 3).transpose(0, 2, 1)

    mx.npx.set_np()
    try:
        block, x = Residual(), noise(2, 1, 8, 8)
        block.initialize()
        assert_close(fxplab.from_mxnet(block, {"data": x.shape}).run_float(x), block(mx.np.array(x)).asnumpy())
    finally:
        mx.npx.reset_np()


def test_several_inputs_and_outputs():
    class Pair(mx.gluon.HybridBlock):
        def hybrid_forward(self, functions, left, right):
            return left - right, [functions.concat(right, left)]

    left, right = noise(2, 3, 4)
    model = fxplab.from_mxnet(Pair(), {"left": (1, 4), "right": (1, 4)})
    difference, joined = as_tuple(model.run_float({"left": left, "right": right}))
    assert_close(difference, left - right)
    assert_close(joined, np.hstack([right, left]))


@pytest.mark.filterwarnings("ignore:Cannot decide type")
def test_an_exported_block_as_files_as_symbol_with_params_and_as_symbol_block(tmp_path):
    x, prefix = noise(2, 1, 8, 8), str(tmp_path / "net")
    block = trained(small(), x.shape)
    block.hybridize()
    expected = block(mx.nd.array(x)).asnumpy()
    block.export(prefix)
    symbol, arguments, auxiliary = mx.model.load_checkpoint(prefix, 0)
    sources = [
        (symbol, arguments, auxiliary),
        (symbol, mx.nd.load(f"{prefix}-0000.params")),
        (symbol, block.collect_params()),
        mx.gluon.SymbolBlock.imports(f"{prefix}-symbol.json", "data", f"{prefix}-0000.params"),
    ]
    for model in (fxplab.load(prefix, x.shape), *(fxplab.from_mxnet(each, {"data": x.shape}) for each in sources)):
        assert_close(model.run_float(x), expected)
        assert labels(model) == ["convolution + ReLU", "max pool", "reshape", "dense"]


def test_mistakes_are_named():
    with pytest.raises(fxplab.FxpError, match=r"net_conv0_weight.*initialize"):
        fxplab.from_mxnet(small(), {"data": (1, 1, 8, 8)})
    deferred = small()
    deferred.initialize()
    with pytest.raises(fxplab.FxpError, match="does not run on inputs of shapes"):
        fxplab.from_mxnet(deferred, {"data": (1, 8)})
    block = trained(small(), (1, 1, 8, 8))
    with pytest.raises(fxplab.FxpError, match=r"net_conv0.*\(3, 8, 8\)"):
        fxplab.from_mxnet(block, {"data": (1, 3, 8, 8)})
    with pytest.raises(fxplab.FxpError, match="one entry for each input"):
        fxplab.from_mxnet(block, {"a": (1, 1, 8, 8), "b": (1, 2)})
    with pytest.raises(fxplab.FxpError, match="Expected a Gluon block"):
        fxplab.from_mxnet("net-symbol.json", {"data": (1, 1, 8, 8)})
