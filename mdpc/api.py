"""The optimum of a model, and the value of a policy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack, overload

from mdpc.base.diagnostics import SpecError
from mdpc.base.files import PathLike
from mdpc.io.loading import as_model
from mdpc.model.model import Model
from mdpc.solvers.questions import answer
from mdpc.solvers.request import DEFAULT_TOLERANCE
from mdpc.solvers.solution import Solution

if TYPE_CHECKING:
    from mdpc.symbolic.solution import SymbolicSolution

Names = str | Sequence[Any] | Literal[True]


class _How(TypedDict, total=False):
    mode: str | None
    tolerance: float
    relative: bool
    step: int
    time_limit: float | None


@overload
def solve(model: Model | PathLike, *, symbolic: None = None, **how: Unpack[_How]) -> Solution: ...
@overload
def solve(
    model: Model | PathLike, *, symbolic: Names, **how: Unpack[_How]
) -> "SymbolicSolution": ...
def solve(
    model: Model | PathLike,
    *,
    mode: str | None = None,
    symbolic: Names | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    relative: bool = True,
    step: int = 0,
    time_limit: float | None = None,
) -> "Solution | SymbolicSolution":
    """Optimal values, all best actions, and a policy that attains the values.

    `mode` is "exact" or "numeric"; without it, small rational models are solved exactly. Numeric
    bounds are at most `tolerance` apart, in units of the largest value unless `relative` is false.
    `step` picks the step of a horizon. `symbolic` names parameters to give closed forms in, which
    may take `time_limit` seconds.
    """
    model = as_model(model)
    if symbolic:
        return _symbolically(model, None, mode, symbolic, step, time_limit)
    return answer(model, mode=mode, tolerance=tolerance, relative=relative, step=step)


@overload
def evaluate(
    model: Model | PathLike, policy: Any, *, symbolic: None = None, **how: Unpack[_How]
) -> Solution: ...
@overload
def evaluate(
    model: Model | PathLike, policy: Any, *, symbolic: Names, **how: Unpack[_How]
) -> "SymbolicSolution": ...
def evaluate(
    model: Model | PathLike,
    policy: Any,
    *,
    mode: str | None = None,
    symbolic: Names | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    relative: bool = True,
    step: int = 0,
    time_limit: float | None = None,
) -> "Solution | SymbolicSolution":
    """The values of a policy, given as a name, a file, a mapping, an array or a function."""
    from mdpc.io.policies import read_policy

    model = as_model(model)
    if symbolic and policy is not None:
        return _symbolically(model, policy, mode, symbolic, step, time_limit)
    given = read_policy(model, policy)
    return answer(model, given, mode=mode, tolerance=tolerance, relative=relative, step=step)


def _symbolically(
    model: Model, policy: Any, mode: str | None, names: Names, step: int, seconds: float | None
) -> "SymbolicSolution":
    from mdpc.symbolic.closed_forms import solve_symbolically

    if mode not in (None, "exact", "symbolic"):
        raise SpecError(f"closed forms are exact, so they do not go with the mode {mode!r}")
    return solve_symbolically(model, names, policy, step, seconds)
