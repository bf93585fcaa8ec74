"""Closed forms: on one parameter's whole interval, or around the current values of several."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice, product

import numpy as np

from mdpc.base import deadline, limits, progress
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.parametric import Parametric
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.pomdp.controller import Controller, named_chain
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.request import check_step
from mdpc.solvers.solve import solve_model
from mdpc.symbolic.multivariate import Condition, PerturbationOracle, conditions_of
from mdpc.symbolic.parametric_model import (
    ParametricModel,
    read_names,
    read_symbolic_policy,
    with_named_constants,
)
from mdpc.symbolic.pieces import Piece
from mdpc.symbolic.sign_oracle import NotRational, SignOracle, untraced, value_at
from mdpc.symbolic.solution import SymbolicSolution
from mdpc.symbolic.solvers import prepare
from mdpc.symbolic.univariate import Cell, Stage, UnivariateOracle

_MOST_DIRECTIONS = 16
# Past these, closed forms are not found in the default time. `--time-limit` lifts them.
_MOST_BRANCHES, _LARGEST_SCC, _LARGEST_SCC_WITH_REGIONS = 50_000, 1_100, 400
_INSTEAD = (
    "make the model smaller with --set, fix the policy with --policy, keep fewer parameters "
    "symbolic, or solve at many values with `mdpc sweep`"
)


def solve_symbolically(
    model: Model, symbolic: object, policy: object, step: int, seconds: float | None
) -> SymbolicSolution:
    """The optimal values or a policy's values, as functions of the named parameters."""
    model.objective.refuse_entropy("a closed form")
    if policy is None:
        model.refuse_requirements("a closed form of the optimum")
    model = with_named_constants(model, symbolic)
    names, policy = read_names(model, symbolic), read_symbolic_policy(model, policy)
    if isinstance(model.objective.entropy, Parametric):
        raise SpecError("a closed form does not go with an `entropy` that depends on a parameter")
    if model.question is not None and len(model.start.graph.successor) > 1:
        raise SpecError("a property's closed form needs a model with one start state")
    check_step(model, step)
    if step and model.states.horizon:
        raise SpecError("this model depends on the step, so it has closed forms only at step 0")
    with within_limits(model, policy is None, seconds):
        parametric = ParametricModel(model, names, policy, model.states.words)
        if any(isinstance(x, Derived) for x in parametric.current) or not model.is_rational:
            raise NotRational("this has irrational numbers")
        if len(names) > 1:
            cell, conditions = _region_around_point(parametric, step)
            cells = [cell]
        else:
            cells, conditions = list(_decompose_interval(parametric, step)), []
    solved, given = model, model.named_policy(policy) if isinstance(policy, str) else policy
    if isinstance(given, Controller):
        solved = named_chain(model, given)
        given = Policy.uniform(solved.graph)
    current = solve_model(solved, given, mode="exact", step=step).at_step(step)
    at_step = partial(solve_symbolically, model, names, policy, seconds=seconds)
    return SymbolicSolution(current, names, parametric.current, cells, conditions, at_step)


def _decompose_interval(parametric: ParametricModel, step: int) -> Iterator[Cell]:
    oracle, (whole,) = UnivariateOracle(), parametric.box
    for cell in oracle.decompose(whole, stages_of(parametric, oracle, step)):
        progress.report("finding the regions", _share(cell.interval, whole))
        yield cell


def stages_of(parametric: ParametricModel, oracle: SignOracle, step: int) -> list[Stage]:
    """Compile, analyse the graph, and solve. Each stage takes the result of the one before."""
    return [
        lambda _: parametric.at(oracle.variables()),
        lambda instance: prepare(instance, oracle, step),
        lambda solver: solver.solve(),
    ]


@contextmanager
def within_limits(model: Model, is_optimum: bool, seconds: float | None) -> Iterator[None]:
    """Sets a deadline for symbolic work. Without `seconds`, a large model is refused at once."""
    if seconds is not None and not seconds > 0:
        raise SpecError(f"the time limit must be a positive number of seconds, but is {seconds}")
    size = f"{model.state_count:,} states and {len(model.graph.successor):,} branches"
    more = "--time-limit SECONDS allows a longer try"
    if seconds is None and is_too_large(model, is_optimum):
        message = f"with {size}, this model is too large for closed forms"
        raise LimitError(Diagnostic(message, notes=(_INSTEAD, more)))
    seconds = seconds or limits.SYMBOLIC_SECONDS
    try:
        with deadline.after(seconds):
            yield
    except deadline.OutOfTime:
        message = f"closed forms for these {size} take more than {seconds:g} s"
        raise LimitError(Diagnostic(message, notes=(_INSTEAD, more))) from None


def is_too_large(model: Model, is_optimum: bool) -> bool:
    """Whether closed forms are unlikely to be found in the default time.

    The degree of a value is about the size of the largest SCC. In a model with both choice and
    chance, so is the number of regions.
    """
    graph, branches = model.graph, len(model.graph.successor)
    if branches > _MOST_BRANCHES:
        return True
    if (horizon := model.objective.horizon) is not None:
        return branches * horizon > 100 * _MOST_BRANCHES
    has_regions = is_optimum and branches > graph.choice_count > graph.state_count
    most = _LARGEST_SCC_WITH_REGIONS if has_regions else _LARGEST_SCC
    return bool(np.bincount(Structure(graph).components().number).max() > most)


def _share(cell: Interval, whole: Interval) -> float | None:
    low, high = float(whole.low), float(whole.high)
    return (float(cell.high) - low) / (high - low) if 0 < high - low < float("inf") else None


def _region_around_point(parametric: ParametricModel, step: int) -> tuple[Cell, list[Condition]]:
    """Closed forms that hold at the current values, and the conditions under which they hold.

    They are those of an adjacent open cell if these are right at the current values too, and
    otherwise those of the boundary that the values lie on.
    """
    choices = [
        [d for d, end in ((1, x.high), (-1, x.low)) if value != end] or [0]
        for value, x in zip(parametric.current, parametric.box, strict=True)
    ]
    exact = None
    for directions in islice(product(*choices), _MOST_DIRECTIONS):
        with suppress(SpecError, ZeroDivisionError):
            cell, conditions, on_boundary = _solve_perturbed(parametric, directions, step)
            if on_boundary:
                exact = exact or _solve_perturbed(parametric, [0] * len(choices), step)
                if not _agrees_at(parametric.model, cell, exact[0], parametric.current):
                    continue
            return cell, conditions
    cell, conditions, _ = exact or _solve_perturbed(parametric, [0] * len(choices), step)
    return cell, conditions


def _solve_perturbed(
    parametric: ParametricModel, directions: Sequence[int], step: int
) -> tuple[Cell, list[Condition], bool]:
    """Solves an infinitesimal step from the current values. Also returns the cell's conditions, and
    whether the current values lie on its boundary."""
    oracle = PerturbationOracle(parametric.current, directions)
    compile_, analyse, solve = stages_of(parametric, oracle, step)
    instance = compile_(None)
    compiled, oracle.recorded = oracle.recorded, []
    solver = analyse(instance)
    analysed, oracle.recorded = oracle.recorded, []
    solution = solve(solver)
    objective = instance.model.objective
    # Values are continuous in the probabilities if there is a discount or a horizon.
    may_jump = oracle.is_discontinuous or (
        objective.horizon is None and oracle.peek_sign(1 - untraced(objective.discount)) == 0
    )
    conditions = [
        *conditions_of(analysed, oracle, parametric.box, strict=True),
        *conditions_of(compiled, oracle, parametric.box, strict=may_jump),
        *conditions_of(oracle.recorded, oracle, parametric.box, strict=False),
    ]
    on_boundary = any(
        x.relation == ">" and value_at(x.formula, parametric.current) == 0 for x in conditions
    )
    return Cell(Interval(), solution, 2), list(dict.fromkeys(conditions)), on_boundary


def _agrees_at(model: Model, cell: Cell, boundary: Cell, point: Sequence[Number]) -> bool:
    ours, theirs = Piece(model, cell.result), Piece(model, boundary.result)
    return all(
        value_at(ours.closed_form(*x), point) == value_at(theirs.closed_form(*x), point)
        for x in ours.entries()
    )
