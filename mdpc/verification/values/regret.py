"""What a policy loses against another, by their exact values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import MdpcError
from mdpc.model.dynamics import Policy
from mdpc.model.graph import offsets
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_model
from mdpc.solvers.vectors import Bounds, Exact, Vector
from mdpc.verification.values.answers import LARGEST_SANE, Answer

_TIED = 1e-9


class Loss(NamedTuple):
    """In each state, and on average over the start. With bounds, a loss that they cannot tell from
    0 is 0."""

    own: Solution
    by_state: Array
    regret: float


def loss_of(policy: Policy | Sequence[Policy], reference: Solution) -> Loss:
    model = reference.model
    own = solve_model(model, policy, step=reference.step or 0)
    vectors: list[Vector] = [reference.values, own.values]
    if own.mode != reference.mode:
        vectors = [x.enclosed() if isinstance(x, Exact) else x for x in vectors]
    best: Any = vectors[0]
    shortfall = best.shortfall(vectors[1])
    by_state = shortfall.floats
    if isinstance(shortfall, Bounds):
        by_state = np.where((shortfall.lower <= 0) & (shortfall.upper >= 0), 0, by_state)
    start = model.start
    return Loss(
        own, by_state, float(by_state[start.graph.successor] @ start.probability.rounded.values)
    )


def greedy_regret(answer: Answer, table: Array) -> tuple[float | None, str | None]:
    """The regret of a table's greedy policy, and a note if it hangs on how ties are broken."""
    learner, model = answer.mean_learner, answer.model
    table = np.where(answer.judged, table, answer.exact)
    q = learner.action_values(answer.clipped(table).clip(-LARGEST_SANE, LARGEST_SANE))
    gaps = (learner.best(q)[learner.owner] - q).reshape(len(answer.steps), -1)
    actions = np.where(gaps == 0, model.action_of_choice, len(model.actions))
    lowest = -learner.best(-actions.ravel().astype(float))[learner.owner].reshape(gaps.shape)
    regret = _regret(answer, actions == lowest)
    if learner.discount < 1 or regret == 0:
        return regret, None
    mixed = _regret(answer, gaps <= _TIED * answer.largest + answer.doubt.max())
    if mixed is None or (regret is not None and regret <= mixed):
        return regret, None
    lost = "has no defined value" if regret is None else f"has the regret {regret:.6g}"
    return (
        mixed,
        f"the greedy policy breaks ties at random; one that takes the first of equals {lost}",
    )


def _regret(answer: Answer, picks: Array) -> float | None:
    """`picks` marks each step's choices, which share their state evenly."""
    graph, policies = answer.model.graph, []
    for row in picks:
        first = offsets(row)[graph.first_choice]
        counts = np.diff(first)
        shares = Numbers.of(fmpq(1, max(count, 1)) for count in range(int(counts.max()) + 1))
        policies.append(Policy(first, np.flatnonzero(row), shares.take(np.repeat(counts, counts))))
    try:
        optimum = answer.optimum.at_step(answer.step or 0)
        if answer.model.objective.horizon is not None:
            return loss_of(policies, optimum).regret
        if answer.mean_learner.discount < 1 and optimum.is_best[picks[0]].all():
            return 0.0
        return loss_of(policies[0], optimum).regret
    except MdpcError:
        return None
