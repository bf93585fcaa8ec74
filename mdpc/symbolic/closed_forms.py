"""Closed forms: over one parameter's whole interval, or around the current values of several."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice, product
from typing import Any

import numpy as np

from mdpc.base import deadline, limits, progress
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.numbers.derived import Derived
from mdpc.base.numbers.intervals import Interval
from mdpc.model.model import Model
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.request import check_step
from mdpc.solvers.solve import solve_model
from mdpc.symbolic.boxes import Corner
from mdpc.symbolic.conditions import Condition, conditions_of
from mdpc.symbolic.families import Family
from mdpc.symbolic.forms import value_at
from mdpc.symbolic.line import Cell, Line, Stage
from mdpc.symbolic.parameters import read_names, read_symbolic_policy
from mdpc.symbolic.pieces import Piece
from mdpc.symbolic.probes import NotRational, Probe, form_of
from mdpc.symbolic.solution import SymbolicSolution
from mdpc.symbolic.solvers import prepare

_MOST_DIRECTIONS = 16
# Past these, closed forms are not found in the default time. `--time-limit` lifts them.
_MOST_BRANCHES, _LARGEST_COMPONENT, _LARGEST_DECIDING_COMPONENT = 50_000, 1_100, 400
_INSTEAD = (
    "make the model smaller with --set, fix the policy with --policy, keep fewer parameters "
    "symbolic, or solve at many values with `mdpc sweep`"
)


def solve_symbolically(
    model: Model, symbolic: Any, policy: Any = None, step: int = 0, seconds: float | None = None
) -> SymbolicSolution:
    """The optimum or, given a policy in any form, its values."""
    names, policy = read_names(model, symbolic), read_symbolic_policy(model, policy)
    if model.question is not None and len(model.start.graph.successor) > 1:
        raise SpecError("a property's closed form needs a model with one start state")
    check_step(model, step)
    with limited(model, policy is None, seconds):
        family = Family(model, names, policy, model.states.words)
        if any(isinstance(x, Derived) for x in family.current) or not model.is_rational:
            raise NotRational("this has irrational numbers")
        if len(names) > 1:
            cell, conditions = _around(family, step)
            cells = [cell]
        else:
            cells, conditions = list(_along(family, step)), []
    given = model.named_policy(policy) if isinstance(policy, str) else policy
    current = solve_model(model, given, mode="exact", step=step)
    at_step = partial(solve_symbolically, model, names, policy, seconds=seconds)
    return SymbolicSolution(current, names, family.current, cells, conditions, at_step)


def _along(family: Family, step: int) -> Iterator[Cell]:
    line, (whole,) = Line(), family.box
    for cell in line.cover(whole, stages_of(family, line, step)):
        progress.report("finding the regions", _share(cell.interval, whole))
        yield cell


def stages_of(family: Family, probe: Probe, step: int) -> list[Stage]:
    """Compile, analyse the loops, and solve."""
    return [
        lambda _: family.at(probe.variables()),
        lambda instance: prepare(instance, probe, step),
        lambda solver: solver.solve(),
    ]


@contextmanager
def limited(model: Model, is_optimum: bool, seconds: float | None) -> Iterator[None]:
    """Around symbolic work. Whoever gives a time of their own is not refused in advance."""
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
    """A formula's degree is about the number of states that can all reach each other. With both
    choice and chance, so is the number of regions."""
    graph, branches = model.graph, len(model.graph.successor)
    if branches > _MOST_BRANCHES:
        return True
    if (horizon := model.objective.horizon) is not None:
        return branches * horizon > 100 * _MOST_BRANCHES
    has_regions = is_optimum and branches > graph.choice_count > graph.state_count
    most = _LARGEST_DECIDING_COMPONENT if has_regions else _LARGEST_COMPONENT
    return bool(np.bincount(Structure(graph).components().number).max() > most)


def _share(cell: Interval, whole: Interval) -> float | None:
    low, high = float(whole.low), float(whole.high)
    return (float(cell.high) - low) / (high - low) if 0 < high - low < float("inf") else None


def _around(family: Family, step: int) -> tuple[Cell, list[Condition]]:
    """The formulas of a neighbouring open cell, if they are right at the current values too, and
    else those of the edge that the values lie on."""
    choices = [
        [d for d, end in ((1, x.high), (-1, x.low)) if value != end] or [0]
        for value, x in zip(family.current, family.box, strict=True)
    ]
    exact = None
    for directions in islice(product(*choices), _MOST_DIRECTIONS):
        with suppress(SpecError, ZeroDivisionError):
            cell, conditions, is_edge = _at_corner(family, directions, step)
            if is_edge:
                exact = exact or _at_corner(family, [0] * len(choices), step)
                if not _meets(family.model, cell, exact[0], family.current):
                    continue
            return cell, conditions
    cell, conditions, _ = exact or _at_corner(family, [0] * len(choices), step)
    return cell, conditions


def _at_corner(
    family: Family, directions: Sequence[int], step: int
) -> tuple[Cell, list[Condition], bool]:
    """Also says whether the point lies on the edge of the cell."""
    probe = Corner(family.current, directions)
    compile_, analyse, solve = stages_of(family, probe, step)
    instance = compile_(None)
    compiled, probe.watched = probe.watched, []
    solver = analyse(instance)
    analysed, probe.watched = probe.watched, []
    solved = solve(solver)
    objective = instance.model.objective
    # Values are continuous in the probabilities if there is a discount or a horizon.
    may_jump = probe.has_jumps or (
        objective.horizon is None and probe.peek(1 - form_of(objective.discount)) == 0
    )
    conditions = [
        *conditions_of(analysed, probe, family.box, strict=True),
        *conditions_of(compiled, probe, family.box, strict=may_jump),
        *conditions_of(probe.watched, probe, family.box, strict=False),
    ]
    is_edge = any(
        x.relation == ">" and value_at(x.formula, family.current) == 0 for x in conditions
    )
    return Cell(Interval(), solved, 2), list(dict.fromkeys(conditions)), is_edge


def _meets(model: Model, cell: Cell, edge: Cell, point: Sequence[Any]) -> bool:
    ours, theirs = Piece(model, cell.result), Piece(model, edge.result)
    return all(
        value_at(ours.form(*x), point) == value_at(theirs.form(*x), point) for x in ours.entries()
    )
