"""`mdpc.equations` and `mdpc.matrix_form`: the Bellman equations as sympy objects."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, Fault, LimitError, SpecError
from mdpc.base.files import PathLike
from mdpc.explanation.bellman import (
    BellmanSystem,
    Equation,
    Of,
    linear_system,
)
from mdpc.explanation.typesetting import EquationBlock, SympyPrinter
from mdpc.explore.interpreter import State
from mdpc.io.loading import as_model
from mdpc.model.model import Model
from mdpc.model.time_expansion import StatesAtStep
from mdpc.solvers.request import check_step
from mdpc.symbolic.parametric_model import read_symbolic_policy

if TYPE_CHECKING:
    from sympy import Eq, Expr, Matrix, Symbol


class Equations(list["Eq"]):
    """A list of `sympy.Eq`, each with an unknown such as `Symbol("V(A)")` on its left."""

    def __init__(self, trees: Sequence[Equation], names: Sequence[str]) -> None:
        super().__init__(map(SympyPrinter(names).equation, trees))
        self._block = EquationBlock(trees, names)

    @property
    def unknowns(self) -> list["Symbol"]:
        return [equation.lhs for equation in self]

    def text(self) -> str:
        return "\n".join(self._block.lines())

    def latex(self) -> str:
        return next(self._block.formulas())

    def markdown(self) -> str:
        return f"$$\n{self.latex()}\n$$"

    __str__ = text
    _repr_markdown_ = markdown


class MatrixForm(NamedTuple):
    """In sympy, over the states that are not terminal, so V is `(I - discount * P).solve(r)`."""

    states: list[str]
    P: "Matrix"
    r: "Matrix"
    discount: "Expr"


def equations(
    model: Model | PathLike,
    policy: object = None,
    *,
    of: Of = "V",
    symbolic: object = True,
    state: object = None,
    step: int | None = None,
) -> Equations:
    """The Bellman optimality equations or, under a policy, the expectation equations.

    Args:
        model: A model, or the path of one.
        policy: Anything that `evaluate` takes, or None for the optimality equations.
        of: "V" or "Q".
        symbolic: The parameters that stay symbols: True for all, False for none, or their names.
        state: The only state to give equations for.
        step: The only step of a horizon to give equations for.

    Returns:
        A list of `sympy.Eq`, which also has `unknowns`, `text()`, `latex()` and `markdown()`.

    Example:
        >>> print(mdpc.equations("specs/invest.mdp", of="Q", state="B"))
        Q(B, collect) = 5
    """
    model = as_model(model)
    model.require_finite("a list of equations")
    if of not in ("V", "Q"):
        raise SpecError(f'equations are of "V" or of "Q", not of {of!r}')
    bellman = BellmanSystem(model, read_symbolic_policy(model, policy), symbolic)
    steps = _steps(model, step, of)
    states = bellman.transitions.states() if state is None else [state_of(model, state, step or 0)]
    if model.states.horizon and step is not None:
        states = [each for each in states if each[0] == step]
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


def matrix_form(
    model: Model | PathLike, policy: object = None, *, symbolic: object = True
) -> MatrixForm:
    """The linear system V = r + γPV of a policy.

    Args:
        model: A model, or the path of one.
        policy: Anything that `evaluate` takes, or None for the policy that is optimal at the
            parameters' current values.
        symbolic: The parameters that stay symbols: True for all, False for none, or their names.

    Returns:
        The names of the n states that are not terminal, the sympy matrices `P` of shape (n, n)
        and `r` of shape (n, 1), and the `discount`.

    Example:
        >>> mdpc.matrix_form("specs/invest.mdp")
        MatrixForm(states=['A', 'B'], P=Matrix([ [0, 1], [0, 0]]), r=Matrix([ [0], [5]]),
        discount=gamma)
    """
    import sympy

    model = as_model(model)
    model.require_finite("the matrix form")
    if model.state_count**2 > 5 * limits.EQUATION_TERMS:
        raise LimitError(
            f"a matrix of {model.state_count:,} rows is too large for sympy", limit="EQUATION_TERMS"
        )
    bellman = BellmanSystem(model, read_symbolic_policy(model, policy), symbolic)
    with at_other_values():
        system, algebra = linear_system(bellman, bellman.solution(0)), SympyPrinter(bellman.names)
    size = len(system.states)
    square = sympy.Matrix(size, size, [algebra(x) for row in system.P for x in row])
    rewards = sympy.Matrix(size, 1, list(map(algebra, system.r)))
    return MatrixForm(system.states, square, rewards, algebra(bellman.discount))


@contextmanager
def at_other_values() -> Iterator[None]:
    """Reports a fault in a state that only other values of the parameters reach."""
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


def state_of(model: Model, key: object, step: int = 0) -> State:
    """In a time-expanded model, the state at this step, unless the key has its own."""
    states = model.states
    try:
        if states.horizon and states.position_of_key(key) is None:
            return states.values([StatesAtStep(states, step).locate(key)])[0]
        return states.values([states.locate(key)])[0]
    except KeyError as error:
        raise SpecError(error.args[0]) from None
