"""The top of the Lab: the format, the headline figures, and what to do next."""

from collections.abc import Callable

from markupsafe import Markup

from fxplab.errors import FxpError
from fxplab.simulator.plan import format_text
from fxplab.simulator.profile import Profile, TensorProfile, share_text
from fxplab.widgets import markup
from fxplab.widgets.background import Pending
from fxplab.widgets.markup import Content, decibels, joined, note, number, problem, tag
from fxplab.widgets.scene import Scene
from fxplab.widgets.state import setting_text
from fxplab.widgets.views.run import instruction_count

_HARMLESS_DB = 60  # an error of a thousandth of the signal
_COUNT_DELAY = 0.7  # so that neither a drag nor a run of key presses starts a compiler


def format_bits(scene: Scene) -> Content:
    """The format's bits with the point between them, its range and its step."""
    format, state = scene.state.format, scene.state
    cells = []
    for position in reversed(range(format.bits)):
        kind = markup.bit_kind(format, position)
        weight = number((-1 if kind == "sign" else 1) * format.step * 2**position, 10)
        cells.append(tag(f"span.bit.{kind}", kind[0].replace("w", "i"), title=f"This bit is worth {weight}"))
    name = format_text(scene.model.formats[state.tensor])
    facts = f" for {state.tensor if state.per_tensor else 'every tensor'}: range {number(format.min, 6)} to "
    facts += f"{number(format.max, 6)}, step {number(format.step, 3)}"
    key = tag("span.note", " (sign, integer, fraction)")
    return Content(joined([tag("div", markup.word(format, cells, "s", True), key), tag("div", tag("b", name), facts)]))


def summary(scene: Scene) -> Content:
    """The headline figures and one sentence of advice."""
    count, failure = _count(scene)  # first, so that a move calls off the count for the position before
    profile, pinned = scene.profile, scene.pinned
    partial = scene.is_partial(profile)
    basis = f"partial: {profile.samples:,} of {len(scene.data.samples):,} samples"

    def tile(label: str, figure: Callable[[Profile], str], beside: str = "") -> Markup:
        value = [tag("b", figure(profile)), " ", tag("span.note", beside)]
        return tag(f"div.tile.{'partial' * partial}", note(label), value, pinned and note(f"pinned: {figure(pinned)}"))

    tiles, name = [], scene.state.tensor
    if profile.accuracy is not None:
        tiles.append(tile("accuracy", lambda each: f"{each.accuracy:.1%}", f"float {profile.float_accuracy:.1%}"))
    elif scene.classifies:
        tiles.append(tile("same top output as float", lambda each: f"{each.agreement:.1%}"))
    overall = f"all tensors {share_text(_saturated(profile))}"
    tiles.append(tile(f"saturated in {name}", lambda each: share_text(each[name].saturated), overall))
    tiles.append(tile("output signal to noise (SQNR)", lambda each: decibels(each.sqnr)))
    tiles.append(
        tag("div.tile", note("instructions per sample"), tag("b", count), " ", tag("span.note", scene.state.target))
    )
    sentence, hurts = advice(scene)
    pin = scene.choices.pinned and note(f"Pinned: {setting_text(scene.choices.pinned)}")
    sentence_box = tag(f"div.advice.{'hurts' * hurts}", tag("span", partial and tag("b", f"({basis}) "), sentence))
    return Content(joined([tag("div.tiles", tiles), sentence_box, pin, failure and problem(failure)]))


def notices(scene: Scene) -> Content:
    """What the last action has to say: an error, a message, or the Python that was asked for."""
    choices, parts = scene.choices, []
    if choices.error:
        parts.append(problem(choices.error))
    if choices.message:
        parts.append(tag("div.verdict", choices.message, role="status"))
    if choices.python:
        lines = tag("div.listing.python", [tag("div", line) for line in python_lines(scene)])
        parts += [lines, tag("div.row", tag("button", "Copy", type="button", data_copy=".python"))]
    return Content(joined(parts))


def python_lines(scene: Scene) -> list[str]:
    """The lines that reproduce the Lab, given the `model`, `x` and `labels` that it was made from."""
    state = scene.state
    lines = [*state.python, f"lab = fxplab.Lab(model, x{', labels' * (scene.data.labels is not None)})"]
    lines.append(f"lab.tensor, lab.per_tensor, lab.target = {state.tensor!r}, {state.per_tensor}, {state.target!r}")
    return lines


def advice(scene: Scene) -> tuple[str, bool]:
    """One sentence on what hurts most and which way to move, and whether it hurts at all."""
    profile, state = scene.profile, scene.state
    losses = [(loss / tensor.power, tensor, cause) for tensor, cause, loss in _losses(profile) if tensor.power]
    loss, worst, cause = max(losses, key=lambda each: each[0], default=(0, scene.tensor, ""))
    if not loss:
        return "Nothing is lost: these formats hold every value exactly.", False
    move = f"select {worst.name} and move" if state.per_tensor and worst.name != state.tensor else "move"
    if cause == "accumulator":
        overflows = f"The accumulator of {worst.name} overflows for {share_text(worst.overflowed)} of its values"
        return f"{overflows}: move the slider left, or choose the exact accumulator under More.", True
    if worst.name in scene.model.plan.reasons and profile.sqnr <= _HARMLESS_DB:
        # The tuner weighed the other points by their error at the output, which says more than this tensor's own loss.
        return f"Most is lost to {cause} in {worst.name}, whose format is tuned: try a greater width.", False
    if cause == "clipping" and worst.name not in scene.model.plan.reasons:
        fate = "wrap round" if scene.model.overflow == "wrap" and worst.role == "layer" else "saturate"
        share = f"{share_text(worst.saturated)} of the values of {worst.name} {fate}"
        return f"Range hurts most: {share}, so {move} the slider left.", True
    if profile.sqnr > _HARMLESS_DB:
        return f"Little is lost, mostly to {cause} in {worst.name}: try a narrower width.", False
    harm = f"{worst.name} is rounded to steps that are too coarse"
    if cause == "flushing":
        harm = f"{share_text(worst.flushed)} of the values of {worst.name} are flushed to zero"
    moved = [worst] if state.per_tensor else profile.values()
    full = [
        each
        for each in moved
        if each.integer_bits >= scene.model.plan.format(scene.model.graph, each.name).integer_bits
    ]
    if full:
        way_out = "try a greater width" + ("" if state.per_tensor else " or Auto-tune")
        obstacle = "it" if worst in full else full[-1].name
        return f"Precision hurts most: {harm}, but {obstacle} has no range to spare, so {way_out}.", True
    return f"Precision hurts most: {harm}, so {move} the slider right.", True


def _losses(profile: Profile) -> list[tuple[TensorProfile, str, float]]:
    # What a layer loses through its weights is put down to the weight's own tensor, which knows why.
    causes = ("clipping", "rounding", "flushing", "accumulator")
    return [(tensor, cause, getattr(tensor.losses, cause)) for tensor in profile.values() for cause in causes]


def _saturated(profile: Profile) -> float:
    """The share of all the values that one sample meets, weights included."""
    sizes = [each.count / (1 if each.role == "weight" else profile.samples) for each in profile.values()]
    return sum(size * each.saturated for size, each in zip(sizes, profile.values(), strict=True)) / sum(sizes)


def _count(scene: Scene) -> tuple[str, FxpError | None]:
    try:
        count = scene.result("count", scene.build_key, lambda: instruction_count(scene), _COUNT_DELAY)
    except Pending:
        return "…", None
    except FxpError as error:
        return "none", error
    return f"{count:,}", None
