"""Every exercise's check, by the name that its lesson gives it. Wherever it can be, fxplab itself is the judge."""

from fxplab.course.assembly_exercise import AssemblyExercise
from fxplab.course.exercises import arithmetic, assembly, compiling, deploying, networks
from fxplab.course.function_exercise import FunctionExercise

EXERCISES: dict[str, FunctionExercise | AssemblyExercise] = {
    **arithmetic.EXERCISES,
    **networks.EXERCISES,
    **compiling.EXERCISES,
    **assembly.EXERCISES,
    **deploying.EXERCISES,
}
