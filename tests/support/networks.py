"""The 15 public reference networks, where they lie beside the checkout."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

import fxplab
from support import shared

MXNET_NAMES = (
    *("mnist_lenet", "mnist_mlp_gluon", "mnist_mlp_module", "mobileface_v1"),
    *("mtcnn_det1", "mtcnn_det2", "mtcnn_det3"),
)
ONNX_NAMES = (
    *("mnist_cntk", "mnist_pytorch", "sine_keras2onnx", "tiny_autoencoder"),
    *("tiny_dscnn", "tiny_resnet8", "tiny_vww", "ultraface_slim"),
)
NAMES = MXNET_NAMES + ONNX_NAMES


@dataclass(frozen=True)
class Reference:
    """A model in fxp16_13, its samples, and its own framework's outputs. Labels go with the last output."""

    model: "fxplab.Model"
    x: np.ndarray
    outputs: tuple[np.ndarray, ...]
    labels: np.ndarray | None


def path(name) -> Path:
    folder = shared("models", name)
    return next(folder.glob("*-symbol.json" if name in MXNET_NAMES else "*.onnx"))


@cache
def load(name) -> Reference:
    with np.load(shared("models", name, "sample.npz")) as stored:
        x = stored["x"].astype(np.float32)
        outputs = tuple(stored[key] for key in ("out", "out1", "out2") if key in stored)
        labels = stored.get("y")
        shapes = {str(stored["input_name"][0]): (1, *x.shape[1:])} if name in MXNET_NAMES else None
    x.flags.writeable = False
    return Reference(fxplab.load(path(name), shapes), x, outputs, labels)
