"""The regret of a policy, with proved bounds that can be tightened until they decide a verdict."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import MdpcError
from mdpc.model.dynamics import Policy
from mdpc.model.graph import Graph, offsets
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.solvers.solution import Solution
from mdpc.solvers.vectors import Bounds, Exact, Vector
from mdpc.verification.values.answers import LARGEST_SANE, Answer, Goal

_TIED = 1e-9


class Regret(NamedTuple):
    """The value of `reference` minus that of `own`, in each state and from the start."""

    own: Solution
    reference: Solution
    by_state: Bounds
    at_start: Bounds

    @classmethod
    def between(cls, own: Solution, reference: Solution) -> "Regret":
        by_state, start = difference(reference.values, own.values), own.model.start
        starts, weights = start.graph.successor, start.probability.rounded.values
        if all(np.isfinite(x.values.take(starts).floats).all() for x in (own, reference)):
            return cls(own, reference, by_state, difference(reference.start, own.start))
        parts = by_state.floats, by_state.lower, by_state.upper
        return cls(own, reference, by_state, Bounds(*(weights[None] @ x[starts] for x in parts)))

    @property
    def is_exact(self) -> bool:
        return self.own.mode == self.reference.mode == "exact"


def regrets(policy: Policy | Sequence[Policy], references: Iterator[Solution]) -> Iterator[Regret]:
    """Ever tighter bounds on a policy's regret, given ever tighter solutions to compare with."""
    reference = next(references)
    owns = Goal(policy=policy).solutions(reference.model)
    own, step = next(owns), reference.step or 0
    yield Regret.between(own.at_step(step), reference)
    for tighter_own, tighter_reference in zip_longest(owns, references):
        own, reference = tighter_own or own, tighter_reference or reference
        yield Regret.between(own.at_step(step), reference.at_step(step))


def difference(first: Vector, second: Vector) -> Bounds:
    """`first - second`. An exact difference is rounded to a float, but never to 0."""
    if isinstance(first, Exact) and isinstance(second, Exact):
        exact = first.minus(second)
        floats = exact.floats
        floats[(floats == 0) & (exact.numbers != 0)] = np.finfo(float).tiny
        return Bounds(floats, floats, floats)
    first, second = (x.enclosed() if isinstance(x, Exact) else x for x in (first, second))
    return first.minus(second)


def uniform_over(graph: Graph, picks: Array) -> Policy:
    """The policy that is uniform over the marked choices of each state."""
    first = offsets(picks)[graph.first_choice]
    counts = np.diff(first)
    shares = Numbers.of(fmpq(1, max(count, 1)) for count in range(int(counts.max()) + 1))
    return Policy(first, np.flatnonzero(picks), shares.take(np.repeat(counts, counts)))


def greedy_regret(answer: Answer, table: Array) -> tuple[float | None, str | None]:
    """The regret of a table's greedy policy, and a note if it depends on how ties are broken."""
    update, model = answer.mean_update, answer.model
    table = np.where(answer.judged, table, answer.exact)
    q = update.action_values(answer.clipped(table).clip(-LARGEST_SANE, LARGEST_SANE))
    gaps = (update.best(q)[update.owner] - q).reshape(len(answer.steps), -1)
    actions = np.where(gaps == 0, model.action_of_choice, len(model.actions))
    lowest = -update.best(-actions.ravel().astype(float))[update.owner].reshape(gaps.shape)
    regret = _estimated_regret(answer, actions == lowest)
    if update.discount < 1 or regret == 0:
        return regret, None
    mixed = _estimated_regret(answer, gaps <= _TIED * answer.typical)
    if mixed is None or (regret is not None and regret <= mixed):
        return regret, None
    lost = "has no defined value" if regret is None else f"has the regret {regret:.6g}"
    note = f"the greedy policy breaks ties at random; one that takes the first of equals {lost}"
    return mixed, note


def _estimated_regret(answer: Answer, picks: Array) -> float | None:
    """For the report only. `picks` has shape (steps, choices), and marks the choices taken."""
    model = answer.model
    policies = [uniform_over(model.graph, row) for row in picks]
    try:
        optimum = answer.optimum.at_step(answer.step or 0)
        if optimum.step is None and model.discount < 1 and optimum.is_best[picks[0]].all():
            return 0.0
        policy = policies[0] if optimum.step is None else policies
        loss = next(regrets(policy, iter([optimum]))).at_start
    except MdpcError:
        return None
    return 0.0 if loss.lower[0] <= 0 <= loss.upper[0] else float(loss.floats[0])
