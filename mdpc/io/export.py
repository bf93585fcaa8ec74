"""A model as the arrays that other solvers take."""

from typing import Any, Literal, NamedTuple

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import LimitError, SpecError
from mdpc.io.writers.loops import Loops
from mdpc.model.graph import row_of_entries
from mdpc.model.model import Model
from mdpc.native.kernels import Array


class Arrays(NamedTuple):
    """Floats by state index. `R` and `final_reward` are rewards, even under `minimize cost`.

    The `absorbing` states loop on themselves, unpaid: those that are terminal or cannot be reached
    and, if any transition ends an episode, one more after the last index. `discount` is None for
    average reward. The indices are None in the Toolbox's layout.
    """

    P: Any
    R: Array
    discount: float | None
    state_indices: Array | None
    action_indices: Array | None
    start: Array
    absorbing: Array
    horizon: int | None
    final_reward: Array | None


def to_arrays(
    model: Model, layout: Literal["toolbox", "pairs"] = "toolbox", *, sparse: bool = True
) -> Arrays:
    """`P[a][s, s']` and `R[s, a]`, with a reward of -inf for an unavailable action, or QuantEcon's
    row for each pair of state and action. Rewards are means."""
    from scipy.sparse import csr_matrix

    if layout not in ("toolbox", "pairs"):
        raise SpecError(f'the layout must be "toolbox" or "pairs", not {layout!r}')
    if model.objective.must_end and Loops.of(model).need_must_end(model):
        raise SpecError("arrays cannot say that never reaching the target is worth infinity")
    (graph, probability, reward), width = model.dynamics, max(1, len(model.actions))
    index = np.append(model.states.indices, model.states.index_count)
    count = model.states.index_count + graph.has_end()
    owners = index[graph.owners()]
    absorbing = np.bincount(owners, minlength=count) == 0
    real = owners * width + model.action_of_choice
    length = count * width if layout == "toolbox" else len(real) + int(absorbing.sum())
    if 8 * length * (3 if sparse else count) > limits.TABLE_BYTES:
        raise LimitError(
            f'these arrays would take over {limits.TABLE_BYTES:,} bytes; use sparse "pairs"',
            limit="TABLE_BYTES",
        )
    if layout == "toolbox":
        pairs = np.arange(length)
    else:
        pairs = np.sort(np.concatenate([real, np.flatnonzero(absorbing) * width]))
    (states, actions), row = np.divmod(pairs, width), np.searchsorted(pairs, real)
    R = np.where(absorbing[states], 0, -np.inf)
    R[row] = reward.rounded.values
    staying = np.flatnonzero(np.bincount(row, minlength=length) == 0)
    rows = np.concatenate([row[row_of_entries(graph.first_branch)], staying])
    columns = np.concatenate([index[graph.successor], states[staying]])
    chances = np.concatenate([probability.rounded.values, np.ones(len(staying))])
    P = csr_matrix((chances, (rows, columns)), shape=(length, count))
    start = np.bincount(
        index[model.start.graph.successor], model.start.probability.rounded.values, count
    )
    final, objective = None, model.objective
    if model.final_reward is not None:
        final = np.bincount(index[:-1], model.final_reward.rounded.values, count)
    discount = None if objective.is_per_step else model.discount
    rest = start, absorbing, objective.horizon, final
    if layout == "pairs":
        return Arrays(P if sparse else P.toarray(), R, discount, states, actions, *rest)
    by_action = [P[action::width] for action in range(width)]
    dense = None if sparse else np.stack([matrix.toarray() for matrix in by_action])
    return Arrays(
        by_action if sparse else dense, R.reshape(count, width), discount, None, None, *rest
    )
