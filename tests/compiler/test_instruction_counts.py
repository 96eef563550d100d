"""Instruction counts are exact, so the kernels' quality can be a test."""

import pytest
from support import networks
from support.layer_cases import LAYERS, layer_case

import fxplab
from fxplab.emulator import disassemble
from fxplab.tuner import by_largest_value

# per multiply-accumulate, in the order of LAYERS
MOST = {
    "rv32imp": (0.43, 0.48, 2.0, 0.56),
    "rv32imp-0.9": (0.43, 0.48, 2.0, 0.56),
    "rv64imp": (0.24, 0.29, 1.5, 0.30),
    "rv64imp-0.9": (0.24, 0.29, 1.5, 0.30),
    # A weak baseline would flatter P. A multiply and an add are 2, and a fused float one is 1.
    "rv32im": (2.5, 2.7, 3.3, 3.15),
    "rv32imf": (1.45, 1.55, 2.2, 2.15),
}


@pytest.mark.parametrize("target", MOST)
@pytest.mark.parametrize("index", range(len(LAYERS)))
def test_single_layers(target, index):
    model, x, products = layer_case(list(LAYERS)[index])
    program = fxplab.build(model.with_format("float32") if target == "rv32imf" else model, target)
    profile = program.profile(x)
    assert profile.instructions / products <= MOST[target][index]
    on_stack = [line.address for line in disassemble(program.executable) if "(sp)" in line.text]
    assert sum(profile.by_address.get(address, 0) for address in on_stack) < 0.01 * profile.instructions


@pytest.mark.parametrize(
    ("name", "bits", "millions"),
    [
        ("tiny_resnet8", 8, 6.0),
        ("tiny_dscnn", 8, 2.0),
        ("tiny_vww", 8, 6.0),
        ("tiny_autoencoder", 8, 0.16),
        ("tiny_resnet8", 16, 12.5),
    ],
)
def test_whole_networks(name, bits, millions):
    reference = networks.load(name)
    program = fxplab.build(by_largest_value(reference.model, reference.x[:16], bits), "rv32imp")
    profile = program.profile(reference.x[:1])
    assert profile.instructions <= millions * 1e6
    if (name, bits) == ("tiny_resnet8", 8):
        assert program.ram_bytes + profile.peak_stack <= 64_000
        assert program.code_bytes + program.weight_bytes <= 160_000


def test_the_example_gains_from_packing():
    model, x, _ = fxplab.examples.load("lenet")
    narrow = by_largest_value(model, x[:16], 8)
    packed, scalar = (fxplab.build(narrow, target).emulate(x[:1]).instructions for target in ("rv32imp", "rv32im"))
    assert scalar > 5 * packed


@pytest.mark.parametrize(("format", "signed"), [("ufxp8_5", "fxp8_4"), ("ufxp16_13", "fxp16_12")])
def test_unsigned_inputs_stay_packed(format, signed):
    model, x, _ = layer_case(next(iter(LAYERS)))
    counts = [fxplab.build(model.with_format(each, tensor="x")).emulate(x).instructions for each in (format, signed)]
    assert counts[0] < 1.1 * counts[1]
