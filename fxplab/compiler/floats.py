"""One float32 value in IR, for the baseline. It has its own exp, log and root, since there is no C library."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from llvmlite import ir

from fxplab.compiler.code import INT32, Code, Pointer
from fxplab.compiler.routines import call_routine
from fxplab.compiler.tensors import Element
from fxplab.graph import Activation, ops

FLOAT32 = ir.FloatType()
_FRACTION_BITS, _EXPONENT_BIAS = 23, 127
_LN2_HIGH = 0.693359375  # few enough bits that its multiples are exact


@dataclass(frozen=True, eq=False)
class Float:
    """A value with the methods of Scalar that kernels share."""

    code: Code
    value: ir.Value

    def store(self, pointer: Pointer, element: Element) -> None:
        """To memory."""
        self.code.store(pointer, self.value)

    def constant(self, value: float) -> "Float":
        """A number to compute with beside this one."""
        with np.errstate(over="ignore"):
            return Float(self.code, FLOAT32(float(np.float32(value))))

    def _operand(self, other: "Float | float") -> ir.Value:
        return (other if isinstance(other, Float) else self.constant(other)).value

    def __add__(self, other: "Float | float") -> "Float":
        return Float(self.code, self.code.builder.fadd(self.value, self._operand(other), "sum", ["contract"]))

    def __sub__(self, other: "Float | float") -> "Float":
        return Float(self.code, self.code.builder.fsub(self.value, self._operand(other), "difference"))

    def __mul__(self, other: "Float | float") -> "Float":
        return Float(self.code, self.code.builder.fmul(self.value, self._operand(other), "product", ["contract"]))

    def __truediv__(self, other: "Float | float") -> "Float":
        return Float(self.code, self.code.builder.fdiv(self.value, self._operand(other), "quotient"))

    def __neg__(self) -> "Float":
        return Float(self.code, self.code.builder.fneg(self.value, "negated"))

    def _extreme(self, other: "Float | float", name: str, comparison: str) -> "Float":
        builder, operands = self.code.builder, [self.value, self._operand(other)]
        if self.code.target.hard_float:
            return self._builtin(f"{name}num", *operands)
        return Float(self.code, builder.select(builder.fcmp_ordered(comparison, *operands, "wins"), *operands, name))

    def _builtin(self, name: str, *operands: ir.Value) -> "Float":
        type = ir.FunctionType(FLOAT32, [FLOAT32] * len(operands))
        function = self.code.module.declare_intrinsic(f"llvm.{name}", [FLOAT32], type)
        return Float(self.code, self.code.builder.call(function, operands, name))

    def maximum(self, other: "Float | float") -> "Float":
        """The larger."""
        return self._extreme(other, "max", ">")

    def minimum(self, other: "Float | float") -> "Float":
        """The smaller."""
        return self._extreme(other, "min", "<")

    def if_negative(self, then: "Float", otherwise: "Float") -> "Float":
        """`then` if this has its sign set, else `otherwise`."""
        builder = self.code.builder
        negative = builder.icmp_signed("<", builder.bitcast(self.value, INT32, "bits"), INT32(0), "is.negative")
        return Float(self.code, builder.select(negative, then.value, otherwise.value, "chosen"))

    def activated(self, activation: Activation | None) -> "Float":
        """After a ReLU or clip."""
        if activation is None:
            return self
        raised = self.maximum(activation.low) if math.isfinite(activation.low) else self
        return raised.minimum(activation.high) if math.isfinite(activation.high) else raised

    def exp(self) -> "Float":
        """e to this power."""
        return Float(self.code, call_routine(self.code, "exp", _define_exp, self.value))

    def log(self) -> "Float":
        """The natural logarithm of a positive value."""
        return Float(self.code, call_routine(self.code, "log", _define_log, self.value))

    def root(self) -> "Float":
        """The square root of a positive value."""
        return self._builtin("sqrt", self.value) if self.code.target.hard_float else (self.log() * 0.5).exp()

    def curve(self, op: ops.Curve) -> "Float":
        """A sigmoid, tanh, exp or one of their kin."""
        match op.kind:
            case "exp":
                return self.exp()
            case "tanh":
                return self.constant(1) - self.constant(2) / ((self + self).exp() + 1)
            case "hard_sigmoid":
                return (self * op.slope + op.offset).activated(Activation(0, 1))
            case "hard_swish":
                return self * (self * (1 / 6) + 0.5).activated(Activation(0, 1))
        return (self if op.kind == "swish" else self.constant(1)) / ((-self).exp() + 1)


def _polynomial(value: Float, coefficients: Sequence[float]) -> Float:
    total = value.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * value + coefficient
    return total


def _define_exp(code: Code, argument: ir.Value) -> None:
    # exp(x) = 2**n * exp(x - n ln 2), with n the nearest whole number to x / ln 2.
    builder = code.builder
    power = Float(code, argument).activated(Activation(-88, 88.3))
    biased = builder.fptosi((power * (1 / math.log(2)) + (_EXPONENT_BIAS + 0.5)).value, INT32, "biased")
    whole = Float(code, builder.sitofp(builder.sub(biased, INT32(_EXPONENT_BIAS), "exponent"), FLOAT32, "whole"))
    rest = power - whole * _LN2_HIGH - whole * (math.log(2) - _LN2_HIGH)
    scale = builder.bitcast(builder.shl(biased, INT32(_FRACTION_BITS), "bits"), FLOAT32, "scale")
    builder.ret((_polynomial(rest, [1 / math.factorial(order) for order in range(7)]) * Float(code, scale)).value)


def _define_log(code: Code, argument: ir.Value) -> None:
    # log(m * 2**n) = n ln 2 + 2 atanh((m - 1) / (m + 1)), with m from 1 to 2.
    builder = code.builder
    bits = builder.bitcast(argument, INT32, "bits")
    exponent = builder.sub(builder.lshr(bits, INT32(_FRACTION_BITS), "biased"), INT32(_EXPONENT_BIAS), "exponent")
    unscaled = builder.sub(bits, builder.shl(exponent, INT32(_FRACTION_BITS), "scale"), "unscaled")
    significand = Float(code, builder.bitcast(unscaled, FLOAT32, "significand"))
    ratio = (significand - 1) / (significand + 1)
    series = ratio * _polynomial(ratio * ratio, [2 / order for order in range(1, 14, 2)])
    builder.ret((series + Float(code, builder.sitofp(exponent, FLOAT32, "whole")) * math.log(2)).value)
