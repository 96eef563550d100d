"""Division and square root for integers of any width, so that a program needs no run-time library."""

from collections.abc import Callable

from llvmlite import ir

from fxplab.compiler.code import Code


def call_routine(code: Code, name: str, define: Callable[..., None], *arguments: ir.Value) -> ir.Value:
    """Call a helper, which `define(code, *parameters)` writes on first use. Its result is like its first argument."""
    type = arguments[0].type
    symbol = f"{name}.{type}"
    if symbol not in code.module.globals:
        function = ir.Function(code.module, ir.FunctionType(type, [each.type for each in arguments]), symbol)
        function.linkage = "internal"
        define(Code(function, code.target), *function.args)
    return code.builder.call(code.module.globals[symbol], arguments, name)


def divide_unsigned(code: Code, dividend: ir.Value, divisor: ir.Value) -> ir.Value:
    """The quotient of two integers whose top bits are clear."""
    if dividend.type == code.register:
        return code.builder.udiv(dividend, divisor, "quotient")
    return call_routine(code, "divide", _long_division, dividend, divisor)


def square_root(code: Code, value: ir.Value) -> ir.Value:
    """The square root, rounded down, of an integer whose top bit is clear."""
    return call_routine(code, "root", _square_root, value)


def _phis(builder: ir.IRBuilder, block: ir.Block, **firsts: ir.Value) -> list[ir.PhiInstr]:
    before = builder.block
    builder.position_at_end(block)
    phis = [builder.phi(first.type, name) for name, first in firsts.items()]
    for phi, first in zip(phis, firsts.values(), strict=True):
        phi.add_incoming(first, before)
    return phis


def _repeat_while(
    builder: ir.IRBuilder, condition: ir.Value, phis: list[ir.PhiInstr], nexts: list[ir.Value], done: ir.Block
) -> None:
    for phi, following in zip(phis, nexts, strict=True):
        phi.add_incoming(following, builder.block)
    builder.cbranch(condition, builder.block, done)


def _long_division(code: Code, dividend: ir.Value, divisor: ir.Value) -> None:
    builder, zero, one = code.builder, dividend.type(0), dividend.type(1)
    align, subtract, done = map(code.function.append_basic_block, ("align", "subtract", "done"))
    builder.branch(align)
    (aligned,) = _phis(builder, align, aligned=divisor)
    doubled = builder.shl(aligned, one, "doubled")
    _repeat_while(builder, builder.icmp_unsigned("<=", doubled, dividend, "fits"), [aligned], [doubled], subtract)

    part, rest, quotient = phis = _phis(builder, subtract, part=aligned, rest=dividend, quotient=zero)
    fits = builder.icmp_unsigned("<=", part, rest, "fits")
    left = builder.select(fits, builder.sub(rest, part, "less"), rest, "left")
    longer = builder.or_(builder.shl(quotient, one, "shifted"), builder.zext(fits, dividend.type, "bit"), "longer")
    halved = builder.lshr(part, one, "halved")
    _repeat_while(builder, builder.icmp_unsigned("!=", part, divisor, "more"), phis, [halved, left, longer], done)
    builder.position_at_end(done)
    builder.ret(longer)


def _square_root(code: Code, value: ir.Value) -> None:
    builder, type = code.builder, value.type
    digit, done = map(code.function.append_basic_block, ("digit", "done"))
    builder.branch(digit)
    bit, rest, root = phis = _phis(builder, digit, bit=type(1 << (type.width - 2)), rest=value, root=type(0))
    trial, halved = builder.add(root, bit, "trial"), builder.lshr(root, type(1), "halved")
    fits = builder.icmp_unsigned("<=", trial, rest, "fits")
    left = builder.select(fits, builder.sub(rest, trial, "less"), rest, "left")
    longer = builder.select(fits, builder.add(halved, bit, "with.bit"), halved, "longer")
    lower = builder.lshr(bit, type(2), "lower")
    _repeat_while(builder, builder.icmp_unsigned("!=", lower, type(0), "more"), phis, [lower, left, longer], done)
    builder.position_at_end(done)
    builder.ret(longer)
