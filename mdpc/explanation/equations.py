"""`mdpc.equations`: the Bellman equations as sympy objects that also print themselves."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, Fault, LimitError, SpecError
from mdpc.base.files import PathLike
from mdpc.explanation.bellman import Bellman, Equation, Of
from mdpc.explanation.typesetting import Algebra, Latex, Text
from mdpc.explanation.working import linear_system
from mdpc.explore.python.emitter import State
from mdpc.io.loading import as_model
from mdpc.model.model import Model
from mdpc.solvers.request import check_step
from mdpc.symbolic.parametric_model import read_symbolic_policy


class Equations(list[Any]):
    """A list of `sympy.Eq`, each with an unknown such as `Symbol("V(A)")` on its left."""

    def __init__(self, trees: Sequence[Equation], names: Sequence[str]) -> None:
        super().__init__(map(Algebra(names).equation, trees))
        self._trees, self._names = trees, names

    @property
    def unknowns(self) -> list[Any]:
        return [equation.lhs for equation in self]

    def text(self) -> str:
        return "\n".join(line for x in self._trees for line in Text(self._names).lines(x))

    def latex(self) -> str:
        return Latex(self._names).aligned(self._trees)

    def markdown(self) -> str:
        return f"$$\n{self.latex()}\n$$"

    __str__ = text
    _repr_markdown_ = markdown


class MatrixForm(NamedTuple):
    """In sympy, over the states that are not terminal, so V is `(I - discount * P).solve(r)`."""

    states: list[str]
    P: Any
    r: Any
    discount: Any


def equations(
    model: Model | PathLike,
    policy: Any = None,
    *,
    of: Of = "V",
    symbolic: Any = True,
    state: object = None,
    step: int | None = None,
) -> Equations:
    """The optimality equations or, under a policy, the expectation equations, for V or for Q.

    `symbolic` is True to keep every parameter a symbol, False for none, or their names. `state`
    and `step` pick the equations of one state, and of one step of a horizon.
    """
    model = as_model(model)
    if of not in ("V", "Q"):
        raise SpecError(f'equations are of "V" or of "Q", not of {of!r}')
    bellman = Bellman(model, read_symbolic_policy(model, policy), symbolic)
    steps = _steps(model, step, of)
    states = bellman.tableau.states() if state is None else [state_of(model, state)]
    size = len(model.graph.successor) if state is None else 1
    if size * len(steps) > limits.EQUATION_TERMS:
        message = f"these equations have over {limits.EQUATION_TERMS:,} terms"
        raise LimitError(
            Diagnostic(message, notes=("ask for those of one `state` or `step`",)),
            limit="EQUATION_TERMS",
        )
    with at_other_values():
        states = list(states)
        trees = [x for at in steps for each in states for x in bellman.equations(each, of, at)]
    return Equations(trees, bellman.names)


def matrix_form(model: Model | PathLike, policy: Any = None, *, symbolic: Any = True) -> MatrixForm:
    """V = r + γPV for a policy, or for the one that is optimal at the current values."""
    import sympy

    model = as_model(model)
    if model.state_count**2 > 5 * limits.EQUATION_TERMS:
        raise LimitError(
            f"a matrix of {model.state_count:,} rows is too large for sympy", limit="EQUATION_TERMS"
        )
    bellman = Bellman(model, read_symbolic_policy(model, policy), symbolic)
    with at_other_values():
        system, algebra = linear_system(bellman, bellman.solution(0)), Algebra(bellman.names)
    size = len(system.states)
    square = sympy.Matrix(size, size, [algebra(x) for row in system.P for x in row])
    rewards = sympy.Matrix(size, 1, list(map(algebra, system.r)))
    return MatrixForm(system.states, square, rewards, algebra(bellman.discount))


@contextmanager
def at_other_values() -> Iterator[None]:
    """Around work on states that the parameters' current values do not reach."""
    try:
        yield
    except Fault as fault:
        advice = "this arises at other values of the parameters; --symbolic none avoids them"
        raise SpecError(fault.diagnostic(advice)) from None


def _steps(model: Model, step: int | None, of: Of) -> Sequence[int | None]:
    check_step(model, step or 0)
    if (horizon := model.objective.horizon) is None:
        return [None]
    steps = range(horizon + (of == "V"))
    return steps if step is None else steps[step : step + 1]


def state_of(model: Model, key: object) -> State:
    try:
        return model.states.values([model.states.locate(key)])[0]
    except KeyError as error:
        raise SpecError(error.args[0]) from None
