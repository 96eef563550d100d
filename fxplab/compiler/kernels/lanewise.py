"""Arithmetic on all lanes of a register at once."""

from collections.abc import Sequence

from llvmlite import ir

from fxplab.compiler import narrowing
from fxplab.compiler.code import INT32, Code, Pointer
from fxplab.compiler.kernels.moving import in_words
from fxplab.compiler.layer import Layer, is_word
from fxplab.compiler.scalar import Scalar
from fxplab.compiler.tensors import Element, Tensor
from fxplab.fixed.rounding import when_shifting

# (operation, lane bytes, signed) -> the saturating instruction in draft 0.20, and in 0.9
_SATURATING = {
    ("add", 1, True): ("psadd.b", "kadd8"),
    ("add", 1, False): ("psaddu.b", "ukadd8"),
    ("add", 2, True): ("psadd.h", "kadd16"),
    ("subtract", 1, True): ("pssub.b", "ksub8"),
    ("subtract", 1, False): ("pssubu.b", "uksub8"),
    ("subtract", 2, True): ("pssub.h", "ksub16"),
    ("maximum", 1, True): ("pmax.b", "smax8"),
    ("maximum", 1, False): ("pmaxu.b", "umax8"),
    ("maximum", 2, True): ("pmax.h", "smax16"),
    ("minimum", 1, True): ("pmin.b", "smin8"),
    ("minimum", 2, True): ("pmin.h", "smin16"),
}


def packed_instruction(layer: Layer, kind: str, operands: Sequence[Element]) -> str | None:
    """The instruction that does `kind` in each lane, if the operands are stored as the result is."""
    if layer.is_float or layer.plain or not layer.target.draft:
        return None
    format = layer.format
    whole = Element.of(format)
    alike = all(
        (each.size, each.point) == (whole.size, whole.point) and whole.low <= each.low <= each.high <= whole.high
        for each in operands
    )
    saturates_alike = format.bits == 8 * whole.size and layer.modes.overflow == "saturate"
    pair = _SATURATING.get((kind, whole.size, format.signed))
    return pair[layer.target.draft == "0.9"] if pair and alike and saturates_alike else None


def activation_steps(layer: Layer) -> list[tuple[str, int]] | None:
    """The packed instructions and constants that do the layer's activation, or None if there are none for it."""
    whole, kept, steps = Element.of(layer.format), layer.element, []
    for kind, limit, end in (("maximum", kept.low, whole.low), ("minimum", kept.high, whole.high)):
        if limit != end:
            if (mnemonic := packed_instruction(layer, kind, [])) is None:
                return None
            steps.append((mnemonic, narrowing.splat(limit, 8 * whole.size, layer.target.xlen)))
    return steps


def combine_words(layer: Layer, mnemonic: str, origins: Sequence[Pointer], to: Pointer, word_bytes: int) -> None:
    """Fold words together with a packed instruction, apply the activation, and store."""
    code, type = layer.code, ir.IntType(8 * word_bytes)
    result = code.load(origins[0], type, "lanes")
    for origin in origins[1:]:
        result = code.call(mnemonic, result, code.load(origin, type, "lanes"), name="combined")
    for step, limit in activation_steps(layer) or ():
        result = code.call(step, result, limit, name="activated")
    code.store(to, code.as_type(result, type))


def combine(layer: Layer, kind: str, left: Tensor, right: Tensor) -> bool:
    """Write the layer with one packed instruction per word, if there is one for it."""
    mnemonic = packed_instruction(layer, kind, [left.element, right.element])
    if mnemonic is None or activation_steps(layer) is None:
        return False
    shape = layer.node.shape
    tensors, word_bytes = in_words([layer.output, left.broadcast(shape), right.broadcast(shape)], layer.code.word_bytes)
    for row in layer.rows(tensors, layer.unroll):
        for to, *origins in row:
            combine_words(layer, mnemonic, origins, to, word_bytes)
    return True


def multiplies_in_lanes(layer: Layer) -> bool:
    """The proposal's rule: an intrinsic when lanes of 8 or 16 bits make up 32 or 64 bits."""
    format = layer.format
    narrow = all(layer.simulator.format(name).bits <= format.bits for name in layer.node.inputs)
    return bool(layer.target.draft) and format.bits in (8, 16) and format.bits * format.lanes in (32, 64) and narrow


def multiply(layer: Layer, left: Tensor, right: Tensor) -> None:
    """Widening products of whole registers, and then the shift that puts the point back."""
    code, bits, shape = layer.code, layer.format.bits, layer.node.shape
    lanes, elements = 32 // bits, (left.element, right.element)
    # The instructions take signed lanes, so a large unsigned value goes in less half its range.
    offsets = [1 << (bits - 1) if each.high >= 1 << (bits - 1) else 0 for each in elements]
    point = left.element.point + right.element.point
    for row in layer.rows([layer.output, left.broadcast(shape), right.broadcast(shape)], layer.format.lanes):
        for start in range(0, len(row), lanes):
            places, *origins = zip(*row[start : start + lanes], strict=True)
            words = [_word(code, *each, bits) for each in zip(origins, elements, offsets, strict=True)]
            products = _widening_products(code, words, bits)
            if any(offsets) or not _narrowed_at_once(layer, products[0], point, places):
                values = [_product(code, products, lane, bits).scaled(-point) for lane in range(len(places))]
                if any(offsets):
                    values = [
                        _restored(value, layer.load(first, left.element), layer.load(second, right.element), offsets)
                        for value, first, second in zip(values, *origins, strict=True)
                    ]
                layer.store(places, values)


def _word(code: Code, origins: Sequence[Pointer], element: Element, offset: int, bits: int) -> ir.Value:
    builder = code.builder
    if 8 * element.size == bits and is_word(origins, element.size, 4) and not offset:
        return code.load(origins[0], INT32, "operand")
    word = INT32(0)
    for lane, origin in enumerate(origins):
        value = Scalar.load(code, origin, element, "operand")
        field = (value - value.constant(offset, value.point)).wrapped(bits, signed=False).held(INT32)
        word = builder.or_(word, builder.shl(field, INT32(lane * bits), "lane"), "lanes") if lane else field
    return word


def _widening_products(code: Code, words: Sequence[ir.Value], bits: int) -> list[ir.Value]:
    """All products in one value, or those of the even lanes and those of the odd ones."""
    if code.target.draft == "0.9":
        mnemonics = [f"smul{bits}"]
    elif code.target.xlen == 32:
        mnemonics = ["pwmul.b" if bits == 8 else "pwmul.h"]
    else:
        mnemonics = ["pmul.h.b00", "pmul.h.b11"] if bits == 8 else ["pmul.w.h00", "pmul.w.h11"]
    return [code.call(mnemonic, *words, name="products") for mnemonic in mnemonics]


def _narrowed_at_once(layer: Layer, products: ir.Value, point: int, places: Sequence[Pointer]) -> bool:
    code, stored, rounding = layer.code, layer.element, when_shifting(layer.modes.rounding)
    shift = point - stored.point
    suits = narrowing.can_narrow(code, stored) and code.target.xlen == 32 and layer.modes.overflow == "saturate"
    suits &= rounding in ("floor", "nearest") and 0 <= shift < 16 * stored.size and is_word(places, stored.size, 4)
    if not suits or (stored.size == 1 and stored.high >= 128):
        return False
    if stored.size == 1:
        narrowing.narrow_halves(code, products, shift, rounding == "nearest", stored, places[0])
    else:
        narrowing.narrow_pairs(code, [products], shift, rounding == "nearest", stored, places[0])
    return True


def _product(code: Code, products: Sequence[ir.Value], lane: int, bits: int) -> Scalar:
    position, part = divmod(lane, len(products))
    value = code.lane(products[part], position, 2 * bits)
    return Scalar(code, value, -(4 ** (bits - 1)), 4 ** (bits - 1))


def _restored(product: Scalar, left: Scalar, right: Scalar, offsets: Sequence[int]) -> Scalar:
    """a * b from (a - p) * (b - q)."""
    less_left, less_right = left.constant(offsets[0], left.point), right.constant(offsets[1], right.point)
    return product + left * less_right + right * less_left - less_left * less_right
