"""The notebooks are current and well formed, and each runs to its end in a fresh kernel."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest

from fxplab.course.notebooks import TOUR, lesson_names, notebook_text

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
each_lesson = pytest.mark.parametrize("lesson", lesson_names())


def executed(text, folder):
    notebook = nbformat.reads(text, 4)
    nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": str(folder)}}).execute()
    return notebook


def marks(notebook):
    """The first word of each check's output."""
    checks = [cell for cell in notebook.cells if cell.id.endswith("-check")]
    assert all(len(cell.outputs) == 1 for cell in checks)
    return {cell.outputs[0].data["text/plain"].split()[0] for cell in checks}


def test_the_committed_notebooks_are_current():
    committed = {path.stem: path.read_text(encoding="utf-8") for path in NOTEBOOKS.glob("*.ipynb") if path.name != TOUR}
    assert committed == {lesson: notebook_text(lesson) for lesson in lesson_names()}, (
        "Delete the lessons in notebooks/, and run `fxplab notebooks notebooks`."
    )


@each_lesson
def test_a_lesson_is_well_formed(lesson):
    student, solved = (nbformat.reads(notebook_text(lesson, solutions), 4) for solutions in (False, True))
    nbformat.validate(student)
    prose = "\n".join(cell.source for cell in student.cells if cell.cell_type == "markdown")
    assert prose.count("**Predict.**") >= 3 and "Binder" in prose and "```" not in prose
    assert all((NOTEBOOKS / link).exists() for link in re.findall(r"\]\((.*?\.ipynb)\)", prose))
    for blank, filled in zip(student.cells, solved.cells, strict=True):
        assert (blank.source != filled.source) == blank.metadata.get("nbgrader", {}).get("solution", False)
        assert "SOLUTION" not in blank.source and not blank.source.startswith("assert")


@pytest.mark.notebook
@each_lesson
def test_a_student_notebook_runs_with_its_exercises_blank(lesson, tmp_path, monkeypatch):
    # An mxnet that cannot be imported, as on most platforms.
    (tmp_path / "mxnet.py").write_text("raise ImportError('no mxnet here')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert marks(executed(notebook_text(lesson), tmp_path)) == {"○"}


@pytest.mark.notebook
@each_lesson
def test_the_solutions_pass_and_the_prose_is_true(lesson, tmp_path):
    assert marks(executed(notebook_text(lesson, solutions=True, claims=True), tmp_path)) == {"✓"}


@pytest.mark.notebook
def test_the_tour_runs(tmp_path):
    notebook = executed((NOTEBOOKS / TOUR).read_text(encoding="utf-8"), tmp_path)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
