import subprocess
import sys

import pytest

import fxplab


def test_importing_loads_nothing_heavy():
    script = "import sys, fxplab; fxplab.quantize(0.5, 'fxp8_4') * 2; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "fxplab.fixed" in loaded
    assert not {"mxnet", "onnx", "plotly", "llvmlite"} & set(loaded)


@pytest.mark.parametrize("name", fxplab.__all__)
def test_every_public_name_has_a_docstring(name):
    public = getattr(fxplab, name)
    assert public.__doc__
    for member_name, member in vars(public).items() if isinstance(public, type) else ():
        if not member_name.startswith("_") and (callable(member) or isinstance(member, property | classmethod)):
            assert member.__doc__, member_name
