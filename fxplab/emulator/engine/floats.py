"""RISC-V's single-precision operations in LLVM IR, exact in all five rounding modes.

The host rounds to nearest-even, so that mode is its own instruction. For the others a result is worked out as a
double that lies on the same side of every float and every tie as the exact result, and is then rounded by hand.
"""

from collections.abc import Callable

from fxplab.emulator.engine.handler import Handler
from fxplab.riscv.lanes import Lanes

NEAREST_EVEN, TOWARD_ZERO, DOWN, UP, NEAREST_AWAY = range(5)
_CANONICAL_NAN = 0x7FC00000
_TO_INTEGER = {NEAREST_EVEN: "roundeven", TOWARD_ZERO: "trunc", DOWN: "floor", UP: "ceil", NEAREST_AWAY: "round"}
_PREDICATES = {"equal": "oeq", "less": "olt", "at_most": "ole"}
# llvm.is.fpclass numbers the classes from the NaNs up, and fclass.s from minus infinity up to the NaNs.
_CLASS_TESTS = [1 << bit for bit in (*range(2, 10), 0, 1)]


def lower(code: Handler, value: Lanes, arguments: list[str]) -> str:
    """The bits of the result. The arguments are integers; the last is the rounding mode, if the operation has one."""
    return _OPERATIONS[value.detail](code, value, *arguments)


def _float(code: Handler, bits: str) -> str:
    return code.value(f"bitcast i32 {bits} to float")


def _double(code: Handler, bits: str) -> str:
    return code.value(f"fpext float {_float(code, bits)} to double")


def _bits(code: Handler, number: str) -> str:
    """RISC-V has one NaN, where hosts pass on their arguments'."""
    is_nan = code.value(f"fcmp uno float {number}, 0.0")
    number = code.value(f"select i1 {is_nan}, float {_float(code, str(_CANONICAL_NAN))}, float {number}")
    return code.value(f"bitcast float {number} to i32")


def _arithmetic(code: Handler, value: Lanes, *arguments: str) -> str:
    *operands, mode = arguments
    is_native = mode == str(NEAREST_EVEN)
    kind, suffix, convert = ("float", "f32", _float) if is_native else ("double", "f64", _double)
    numbers = [convert(code, operand) for operand in operands]
    if not is_native and value.detail == "fma":
        result = _sum_rounded_to_odd(code, code.value(f"fmul double {numbers[0]}, {numbers[1]}"), numbers[2], mode)
    elif not is_native and value.detail == "add":
        result = _sum_rounded_to_odd(code, numbers[0], numbers[1], mode)
    elif value.detail in ("fma", "sqrt"):
        result = code.value(f"call {kind} @llvm.{value.detail}.{suffix}({', '.join(f'{kind} {n}' for n in numbers)})")
    else:
        operation = {"add": "fadd", "multiply": "fmul", "divide": "fdiv"}[value.detail]
        result = code.value(f"{operation} {kind} {numbers[0]}, {numbers[1]}")
    return _bits(code, result if is_native else _narrow(code, result, mode))


def _sum_rounded_to_odd(code: Handler, left: str, right: str, mode: str) -> str:
    """If a sum is inexact, its odd neighbour: that is never a float or a tie, so rounding again does no harm."""
    total = code.value(f"fadd double {left}, {right}")
    right_part = code.value(f"fsub double {total}, {left}")  # Knuth's two-sum finds what the addition lost
    left_part = code.value(f"fsub double {total}, {right_part}")
    left_error, right_error = (
        code.value(f"fsub double {left}, {left_part}"),
        code.value(f"fsub double {right}, {right_part}"),
    )
    error = code.value(f"fadd double {left_error}, {right_error}")

    bits = code.value(f"bitcast double {total} to i64")
    signs = code.value(f"xor i64 {bits}, {code.value(f'bitcast double {error} to i64')}")
    toward_zero = code.value(f"add i64 {bits}, {code.value(f'ashr i64 {signs}, 63')}")
    odd = code.value(f"bitcast i64 {code.value(f'or i64 {toward_zero}, 1')} to double")
    total = code.value(f"select i1 {code.value(f'fcmp one double {error}, 0.0')}, double {odd}, double {total}")

    # When rounding down, x - x is -0.
    negated = code.value(f"fsub double {code.value(f'fneg double {left}')}, {right}")
    is_zero, is_down = code.value(f"fcmp oeq double {total}, 0.0"), code.value(f"icmp eq i32 {mode}, {DOWN}")
    use_negated = code.value(f"and i1 {is_zero}, {is_down}")
    return code.value(f"select i1 {use_negated}, double {code.value(f'fneg double {negated}')}, double {total}")


def _narrow(code: Handler, number: str, mode: str) -> str:
    """Round a double to a float. The bits of floats count up with their magnitude."""
    magnitude = code.value(f"call double @llvm.fabs.f64(double {number})")
    nearest = code.value(f"bitcast float {code.value(f'fptrunc double {magnitude} to float')} to i32")
    rounded = _double(code, nearest)
    went_up, went_down = (code.value(f"fcmp {test} double {rounded}, {magnitude}") for test in ("ogt", "olt"))
    below = code.value(f"sub i32 {nearest}, {code.resize(went_up, 1, 32)}")
    above = code.value(f"add i32 {nearest}, {code.resize(went_down, 1, 32)}")

    ends = code.value(f"fadd double {_double(code, below)}, {_double(code, above)}")
    is_tie = code.value(f"fcmp oeq double {ends}, {code.value(f'fmul double {magnitude}, 2.0')}")
    is_negative = code.value(f"fcmp olt double {number}, 0.0")
    choices = {
        TOWARD_ZERO: below,
        DOWN: code.value(f"select i1 {is_negative}, i32 {above}, i32 {below}"),
        UP: code.value(f"select i1 {is_negative}, i32 {below}, i32 {above}"),
        NEAREST_AWAY: code.value(f"select i1 {is_tie}, i32 {above}, i32 {nearest}"),
        NEAREST_EVEN: nearest,
    }
    chosen = _float(code, _by_mode(code, mode, "i32", choices.__getitem__))
    return code.value(
        f"call float @llvm.copysign.f32(float {chosen}, float {code.value(f'fptrunc double {number} to float')})"
    )


def _by_mode(code: Handler, mode: str, kind: str, choice: Callable[[int], str]) -> str:
    if mode.isdigit():
        return choice(int(mode))
    result = choice(NEAREST_EVEN)
    for other in (TOWARD_ZERO, DOWN, UP, NEAREST_AWAY):
        result = code.value(
            f"select i1 {code.value(f'icmp eq i32 {mode}, {other}')}, {kind} {choice(other)}, {kind} {result}"
        )
    return result


def _to_integer(code: Handler, value: Lanes, operand: str, mode: str) -> str:
    number, kind = _float(code, operand), f"i{value.bits}"
    whole = _by_mode(
        code, mode, "float", lambda how: code.value(f"call float @llvm.{_TO_INTEGER[how]}.f32(float {number})")
    )
    result = code.value(f"call {kind} @llvm.fpto{'s' if value.low < 0 else 'u'}i.sat.{kind}.f32(float {whole})")
    is_nan = code.value(f"fcmp uno float {number}, 0.0")
    return code.value(f"select i1 {is_nan}, {kind} {value.high if value.low < 0 else -1}, {kind} {result}")


def _from_integer(code: Handler, value: Lanes, integer: str, mode: str) -> str:
    source = value.arguments[0]
    convert, kind = "sitofp" if source.low < 0 else "uitofp", f"i{source.bits}"
    if mode == str(NEAREST_EVEN):
        return _bits(code, code.value(f"{convert} {kind} {integer} to float"))
    # Either part alone fits in a double.
    high, low = (code.value(f"and {kind} {integer}, {mask}") for mask in (-(2**16), 2**16 - 1))
    high, low = (code.value(f"{convert} {kind} {part} to double") for part in (high, low))
    return _bits(code, _narrow(code, _sum_rounded_to_odd(code, high, low, str(NEAREST_EVEN)), mode))


def _extreme(code: Handler, value: Lanes, left: str, right: str) -> str:
    """A NaN loses to any number, and -0 is less than +0."""
    first, second = _float(code, left), _float(code, right)
    wins = code.value(f"fcmp {'olt' if value.detail == 'min' else 'ogt'} float {first}, {second}")
    wins = code.value(f"or i1 {wins}, {code.value(f'fcmp uno float {second}, 0.0')}")
    result = code.value(f"select i1 {wins}, i32 {left}, i32 {right}")
    if_equal = code.value(f"{'or' if value.detail == 'min' else 'and'} i32 {left}, {right}")
    result = code.value(f"select i1 {code.value(f'fcmp oeq float {first}, {second}')}, i32 {if_equal}, i32 {result}")
    return _bits(code, _float(code, result))


def _compare(code: Handler, value: Lanes, left: str, right: str) -> str:
    holds = code.value(f"fcmp {_PREDICATES[value.detail]} float {_float(code, left)}, {_float(code, right)}")
    return code.resize(holds, 1, 32)


def _classify(code: Handler, value: Lanes, operand: str) -> str:
    number, result = _float(code, operand), "0"
    for bit, test in enumerate(_CLASS_TESTS):
        belongs = code.value(f"call i1 @llvm.is.fpclass.f32(float {number}, i32 {test})")
        result = code.value(f"select i1 {belongs}, i32 {1 << bit}, i32 {result}")
    return result


_OPERATIONS: dict[str, Callable[..., str]] = {
    **dict.fromkeys(("add", "multiply", "divide", "sqrt", "fma"), _arithmetic),
    **dict.fromkeys(("min", "max"), _extreme),
    **dict.fromkeys(_PREDICATES, _compare),
    "to_integer": _to_integer,
    "from_integer": _from_integer,
    "classify": _classify,
}
