"""The checks pass the solutions, and nothing that is wrong."""

import math
import re
from functools import cache

import nbformat
import numpy as np
import pytest

import fxplab
from fxplab.course import check
from fxplab.course.checking import judge
from fxplab.course.exercises import EXERCISES
from fxplab.course.function_exercise import FunctionExercise
from fxplab.course.notebooks import lesson_names, notebook_text
from fxplab.widgets.magic import run_cell

FUNCTIONS = [name for name, exercise in EXERCISES.items() if isinstance(exercise, FunctionExercise)]
ASSEMBLY = [name for name in EXERCISES if name not in FUNCTIONS]


def verdict(name, answer, seed=0):
    return judge(name, answer, np.random.default_rng(seed))


@cache
def sources(solutions):
    """The answer cells by exercise, and the helpers that the lessons define for them."""
    cells = [cell for name in lesson_names() for cell in nbformat.reads(notebook_text(name, solutions), 4).cells]
    return {
        cell.id.removesuffix("-answer"): cell.source
        for cell in cells
        if cell.id.endswith("-answer") or cell.source.startswith("def point_for")
    }


@cache
def functions(solutions):
    namespace = {"np": np, "fxplab": fxplab, "math": math}
    for name, source in sources(solutions).items():
        if name not in ASSEMBLY:
            exec(source, namespace)
    return namespace


def assembled(name, source):
    line, cell = source.removeprefix("%%riscv").split("\n", 1)
    namespace = dict.fromkeys(["x", "w", "x8", "v8", "w8"], np.zeros(64, np.int16))
    run_cell(f"{line} --step", cell, namespace).close()
    return namespace[name]


def answer(name, solutions=True):
    return assembled(name, sources(solutions)[name]) if name in ASSEMBLY else functions(solutions)[name]


def test_the_lessons_set_each_exercise():
    assert {name for name in sources(True) if not name.startswith("cell-")} == set(EXERCISES)
    assert len(EXERCISES) >= 24


@pytest.mark.parametrize("name", EXERCISES)
def test_the_solution_passes_and_a_blank_does_not(name):
    solution = answer(name)
    assert [verdict(name, solution, seed).state for seed in range(3)] == ["right"] * 3
    assert verdict(name, answer(name, solutions=False)).state == "blank"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_neither_a_constant_nor_remembered_results_pass(name):
    seen = []

    def recording(*arguments):
        seen.append(answer(name)(*arguments))
        return seen[-1]

    assert verdict(name, recording, seed=1).state == "right"
    replay = iter(seen)
    assert verdict(name, lambda *_: seen[0], seed=1).state == "wrong"
    assert verdict(name, lambda *_: next(replay), seed=2).state == "wrong"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_usual_mistake_fails_with_its_own_hint(name):
    assert EXERCISES[name].mistakes
    for hint, mistake in EXERCISES[name].mistakes.items():
        found = verdict(name, mistake)
        assert (found.state, found.hint) == ("wrong", hint)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_result_of_the_wrong_kind_fails_without_raising(name):
    for result in ("text", [[1], [2, 3]], {"a": 1}, float("nan"), 10**400, object()):
        assert verdict(name, lambda *_, result=result: result).state == "wrong"


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("multiply_asm", r"srai.*\nsati.*", "", "Shift it right"),
        ("multiply_asm", "sati.*", "", "Saturate with sati"),
        ("multiply_asm", "a0, 15", "a0, 16", "16 bits need 15"),
        ("multiply_asm", "srai", "srli", "Use srai"),
        ("multiply_asm", "ret", "nop\nret", "too slow"),
        ("multiply_asm", r"(?s)mul .*15", "li a0, -6144", "should with"),
        ("dot16", "lw ", "lhu ", "every other value"),
        ("dot16", "pm2adda", "pm2add", "last pass"),
        ("dot16", "a2, -2", "a2, -1", "past the end"),
        ("dot16", "a0, a0, 4", "a0, a0, 2", "isaligned"),
        ("dot16", "mv .*", "", "Leave the result in a0"),
        ("dot16", "bnez a2, loop", "j loop", "memory"),
        ("dot8", "pm4adda.b", "pm2adda.h", "bytes now"),
        ("dot8", "pm4adda.b", "pm4addau.b", "signed"),
        ("dot8", "loop:", "loop: nop", "too slow"),
        ("two_dots", r"a0, t0\n(.*)a1, t1", r"a0, t1\n\1a1, t0", "swapped"),
        ("two_dots", "pm4adda.b t1", r"lw t2, \\offset(a0)\npm4adda.b t1", "too slow"),
    ],
)
def test_wrong_or_slow_assembly_fails(name, old, new, said):
    found = verdict(name, assembled(name, re.sub(old, new, sources(True)[name])))
    assert found.state == "wrong"
    assert said in found.finding + found.hint


def test_an_answer_that_raises_is_told_where():
    def to_raw(value, point):
        return value >> point

    found = verdict("to_raw", to_raw)
    assert found.state == "wrong"
    assert f"line {to_raw.__code__.co_firstlineno + 1}. TypeError" in found.finding


def test_an_answer_may_change_its_arguments():
    def sqnr(exact, approximate):
        approximate -= exact
        return 10 * np.log10((exact**2).sum() / (approximate**2).sum())

    assert verdict("sqnr", sqnr).state == "right"


def test_an_answer_of_the_wrong_kind_fails():
    assert verdict("to_raw", 44).state == verdict("dot16", len).state == "wrong"
    assert verdict("dot16", fxplab.Machine("rv32imp")).state == "wrong"
    with pytest.raises(fxplab.FxpError, match="no exercise 'raw'"):
        check("raw", int)


def test_a_check_raises_only_for_nbgrader(monkeypatch, capsys):
    monkeypatch.delenv("NBGRADER_EXECUTION", raising=False)
    check("multiply", lambda a, b, point: a * b)
    assert "Not yet" in capsys.readouterr().out
    monkeypatch.setenv("NBGRADER_EXECUTION", "autograde")
    check("multiply", answer("multiply"))
    for wrong in (lambda a, b, point: a * b, answer("multiply", solutions=False)):
        with pytest.raises(AssertionError):
            check("multiply", wrong)
