"""`solve` and `evaluate`: the optimum of a model, and the value of a policy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack, overload

from mdpc.base.diagnostics import SpecError
from mdpc.base.files import PathLike
from mdpc.io.loading import as_model, with_entropy
from mdpc.model.model import Model
from mdpc.solvers.questions import answer
from mdpc.solvers.request import DEFAULT_TOLERANCE, Request
from mdpc.solvers.solution import Solution

if TYPE_CHECKING:
    from mdpc.control.solution import ControlSolution
    from mdpc.pctl.answers import Answer
    from mdpc.solvers.constrained.frontier import Frontier
    from mdpc.symbolic.solution import SymbolicSolution

Names = str | Sequence[object] | Literal[True]


class _Options(TypedDict, total=False):
    mode: str | None
    tolerance: float
    relative: bool
    step: int
    time_limit: float | None
    entropy: object
    occupancy: bool
    risk: bool
    rules: bool
    fully_observed: bool


@overload
def solve(
    model: Model | PathLike, *, symbolic: None = None, **options: Unpack[_Options]
) -> Solution: ...
@overload
def solve(model: Model | PathLike, *, frontier: str, **options: Unpack[_Options]) -> "Frontier": ...
@overload
def solve(
    model: Model | PathLike, *, symbolic: Names, **options: Unpack[_Options]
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
    entropy: object = None,
    occupancy: bool = False,
    risk: bool = False,
    rules: bool = False,
    fully_observed: bool = False,
    frontier: str | None = None,
) -> "Solution | SymbolicSolution | Frontier | ControlSolution | Answer":
    """Compute the optimal values, all optimal actions, and a policy that attains the values.

    Args:
        model: A model, or a path for `load`.
        mode: "exact" gives fractions, and "numeric" gives floats with proved bounds. By default,
            small rational models are solved exactly.
        symbolic: The parameters to give closed forms in, or True for all.
        tolerance: The most that numeric bounds may be apart.
        relative: Whether `tolerance` is in units of the largest value, or absolute.
        step: With a horizon, the step whose values are wanted.
        time_limit: The seconds that closed forms, or the bounds of a POMDP, may take.
        entropy: As for `load`.
        occupancy, risk, rules: Whether the solution's tables, JSON, CSV and report also show its
            `occupancy`, its `returns` and its `rules`. Those attributes work without this.
        fully_observed: Let the policy see the state, whatever `observe` shows.
        frontier: A measure to trade off against the objective.

    Returns:
        A `Solution`, with `V`, `Q`, `best`, `policy`, `start_value`, `measures` and `prices`. With
        `frontier`, a `Frontier` with its `vertices`. With real variables, a `ControlSolution` with
        its `feedback`. For a PRISM property that is more than one operator, an `Answer`. Where
        `observe` hides the state, a `PomdpSolution` with its `controller`.

    Raises:
        InfeasibleError: If no policy meets the model's requirements.

    Example:
        >>> solution = mdpc.solve("specs/invest.mdp")
        >>> solution.V["A"], solution.policy["A"]
        (Fraction(9, 2), 'invest')
    """
    model = with_entropy(as_model(model), entropy).fully_observed(fully_observed)
    wanted = {"occupancy": occupancy, "risk": risk, "rules": rules}
    if model.is_continuous:
        options = wanted | {"frontier": frontier is not None}
        return _regulator(model, None, options, mode, symbolic, step, tolerance, relative)
    if model.question is not None:
        from mdpc.pctl.compound import CompoundModel

        if isinstance(model, CompoundModel):
            others = {**wanted, "symbolic": symbolic, "frontier": frontier}
            return model.answer(mode, tolerance, relative, step=step, **others)
    if model.hides_state:
        from mdpc.pomdp.solve import solve_pomdp

        unfit = wanted | {"frontier": frontier is not None, "symbolic": bool(symbolic)}
        for name in filter(unfit.get, unfit):
            model.refuse_hidden_state(f"--{name} for the optimum")
        return solve_pomdp(
            model,
            mode=mode,
            tolerance=tolerance,
            relative=relative,
            step=step,
            time_limit=time_limit,
        )
    if frontier is not None:
        from mdpc.solvers.constrained.frontier import find_frontier

        model.refuse_hidden_state("--frontier for the optimum", [frontier])
        if any(wanted.values()):
            raise SpecError("a frontier has many policies: no --occupancy, --risk or --rules")
        if symbolic or step:
            raise SpecError("a frontier is in numbers and from the start: no closed form, no step")
        return find_frontier(model, frontier, Request.of(model, mode, tolerance, relative))
    if symbolic:
        return _symbolically(model, None, mode, symbolic, step, time_limit).analysed(**wanted)
    solution = answer(model, mode=mode, tolerance=tolerance, relative=relative, step=step)
    return solution.analysed(**wanted)


@overload
def evaluate(
    model: Model | PathLike, policy: object, *, symbolic: None = None, **options: Unpack[_Options]
) -> Solution: ...
@overload
def evaluate(
    model: Model | PathLike, policy: object, *, symbolic: Names, **options: Unpack[_Options]
) -> "SymbolicSolution": ...
def evaluate(
    model: Model | PathLike,
    policy: object,
    *,
    mode: str | None = None,
    symbolic: Names | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    relative: bool = True,
    step: int = 0,
    time_limit: float | None = None,
    entropy: object = None,
    occupancy: bool = False,
    risk: bool = False,
    rules: bool = False,
    fully_observed: bool = False,
) -> "Solution | SymbolicSolution | ControlSolution":
    """Compute the values of a given policy.

    Args:
        model: A model, or a path for `load`.
        policy: The name of a policy in the spec, "uniform", a file, a mapping from states to
            actions, an array, or a function of the state. With `observe`, also a controller.
        mode, symbolic, tolerance, relative, step, time_limit, entropy: As for `solve`.
        occupancy, risk, rules, fully_observed: As for `solve`; but only the optimum has rules.

    Returns:
        A `Solution`, whose `V` and `Q` are those of the policy.

    Example:
        >>> mdpc.evaluate("specs/invest.mdp", "mostly_invest").start_value
        Fraction(21, 5)
    """
    from mdpc.io.policies import read_policy

    model = with_entropy(as_model(model), entropy).fully_observed(fully_observed)
    wanted = {"occupancy": occupancy, "risk": risk, "rules": rules}
    if model.is_continuous:
        return _regulator(model, policy, wanted, mode, symbolic, step, tolerance, relative)
    if model.has_observe:
        from mdpc.pomdp.policies import as_controller, keyed_by_state
        from mdpc.pomdp.solve import evaluate_controller

        if (controller := as_controller(policy)) is not None and not symbolic:
            found = evaluate_controller(
                model, controller, mode=mode, tolerance=tolerance, relative=relative, step=step
            )
            return found.analysed(**wanted)
        policy = keyed_by_state(model, policy) if controller is None else controller
    if symbolic and policy is not None:
        return _symbolically(model, policy, mode, symbolic, step, time_limit).analysed(**wanted)
    given = read_policy(model, policy)
    solution = answer(model, given, mode=mode, tolerance=tolerance, relative=relative, step=step)
    return solution.analysed(**wanted)


def _regulator(
    model: Model,
    policy: object,
    unfit: dict[str, bool],
    *how: *tuple[str | None, Names | None, int, float, bool],
) -> "ControlSolution":
    from mdpc.control.solution import solve_regulator

    for name in filter(unfit.get, unfit):
        model.require_finite(f"--{name}")
    return solve_regulator(model, policy, *how)


def _symbolically(
    model: Model, policy: object, mode: str | None, names: Names, step: int, seconds: float | None
) -> "SymbolicSolution":
    from mdpc.symbolic.closed_forms import solve_symbolically

    if mode not in (None, "exact", "symbolic"):
        raise SpecError(f"closed forms are exact, so they do not go with the mode {mode!r}")
    return solve_symbolically(model, names, policy, step, seconds)
