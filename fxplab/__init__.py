"""Learn and choose fixed-point formats for neural networks, down to the RISC-V instruction."""

from fxplab.errors import FxpError, FxpWarning

__all__ = ["FxpError", "FxpWarning"]
