"""Models from and to the arrays of the MDP Toolbox and of QuantEcon."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.io.floats import ImportedFloats, ProbabilityRows
from mdpc.io.matrices import (
    Matrix,
    MatrixRows,
    as_matrix,
    as_numbers,
    entries_at,
    gather,
    is_sparse,
)
from mdpc.io.options import emit_warnings, read_objective, read_start, read_states
from mdpc.io.writers.end_components import EndComponentSummary
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, Graph, largest, offsets, row_of_entries
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.model.outcomes import ListedLaw
from mdpc.model.states import StateSpace
from mdpc.native.kernels import Array


class _StateActionPairs(NamedTuple):
    """Every pair of state and action that the arrays mention, in order of state and then action.

    Row `i` of `transitions[k]` is pair `pairs_of_rows[k][i]`. `rewards` has a number for each pair,
    or is laid out like `transitions`.
    """

    state_count: int
    states: Array
    actions: Array
    transitions: list[Matrix]
    pairs_of_rows: list[Array]
    rewards: Array | list[Matrix]


def from_arrays(
    P: Matrix,
    R: Matrix,
    discount: float | Fraction | str | None = None,
    *,
    state_indices: ArrayLike | None = None,
    action_indices: ArrayLike | None = None,
    horizon: int | None = None,
    start: ArrayLike | Mapping[int, float] | None = None,
    terminal: ArrayLike | set[int] | None = (),
    final_reward: ArrayLike | None = None,
    minimize: bool = False,
    average: bool = False,
) -> Model:
    """Makes a model whose states and actions are numbers. Arrays are copied, and never made dense.

    Args:
        P: `P[a][s, s']`, dense or sparse, as in the MDP Toolbox. With indices, [pairs, states].
        R: `R[s, a]`, `R[s]` or `R[a][s, s']`. With indices, [pairs] or [pairs, states]. A reward
            of -inf makes an action unavailable.
        discount: From 0 to 1. With a horizon it is 1 by default.
        state_indices: The state of each row of P, [pairs], as in QuantEcon.
        action_indices: The action of each row of P, [pairs].
        horizon: The number of steps.
        start: A state, or a probability for each. By default, uniform over those not terminal.
        terminal: The terminal states, as a list or a mask. Their rows are not read.
        final_reward: The value of each state after the horizon's last step, [states].
        minimize: Whether `R` and `final_reward` are costs.
        average: Whether the objective is the long-run average reward.

    Example:
        >>> P = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]  # stay, and switch
        >>> model = mdpc.from_arrays(P, [[0, 0], [1, 0]], discount=0.5)
        >>> mdpc.solve(model).V.to_numpy().tolist()
        [1.0, 2.0]
    """
    objective = read_objective(discount, horizon, minimize=minimize, average=average)
    if state_indices is None and action_indices is None:
        pairs = _by_action(P, R)
    else:
        pairs = _by_pair(P, R, state_indices, action_indices)
    count, sign = pairs.state_count, -1 if minimize else 1
    is_terminal = read_states(() if terminal is None else terminal, count, "terminal")
    pairs = _available(pairs, is_terminal, unavailable=-sign * np.inf)

    def name_of(choice: int) -> str:
        return f"state {pairs.states[choice]}, action {pairs.actions[choice]}"

    rows, successor = gather(_blocks(pairs.transitions, pairs), len(pairs.states))
    _check_entries(rows, successor, count, name_of)
    probability, notices = rows.probabilities(name_of)
    if isinstance(pairs.rewards, list):
        amounts = entries_at(_blocks(pairs.rewards, pairs), rows.first, successor)
        paid = _rewards(amounts, sign, lambda at: name_of(row_of_entries(rows.first)[at]))
        reward = paid.weighted(probability).row_sums(rows.first)
    else:
        paid, reward = None, _rewards(pairs.rewards, sign, name_of)
    graph = Graph(_first_choices(pairs, is_terminal), rows.first, successor)
    beginning, start_notices = read_start(start, is_terminal)
    model = Model(
        StateSpace.counted(count),
        range(int(pairs.actions.max(initial=0)) + 1),
        pairs.actions,
        Dynamics(graph, probability, reward),
        beginning,
        objective,
    )
    if paid is not None:
        ended = np.zeros(len(successor), bool)
        law = ListedLaw(model.states, rows.first, probability, successor, paid, ended)
        model = model.replace(joint_law=law)
    if final_reward is not None:
        finals = as_numbers(final_reward, "final_reward")
        if horizon is None or finals.shape != (count,):
            raise SpecError(
                f"final_reward needs a horizon, and one number for each of {count:,} states"
            )
        final = _rewards(finals * ~is_terminal, sign, "ending in state {}".format)
        model = model.replace(final_reward=final)
    return emit_warnings(model.with_warnings(*notices, *start_notices))


def _by_action(P: Matrix, R: Matrix) -> _StateActionPairs:
    transitions, shape = _matrix_per_action(P, "P")
    if len(shape) != 3 or shape[1] != shape[2] or 0 in shape:
        hint = "for a row per pair of state and action, give state_indices and action_indices"
        if len(shape) == 3 and shape[0] == shape[2]:
            hint = "for P[s, a, s'], pass P.transpose(1, 0, 2)"
        message = f"P must have the shape (actions, states, states), not {shape}"
        raise SpecError(Diagnostic(message, notes=(hint,)))
    width, count, _ = shape
    rewards, reward_shape = _matrix_per_action(R, "R")
    if reward_shape in ((count,), (count, width)):
        table = rewards.toarray() if is_sparse(rewards) else rewards
        rewards = np.broadcast_to(table.reshape(count, -1), (count, width)).reshape(-1)
    elif reward_shape != shape:
        expected = f"({count}, {width}), ({count},) or {shape}"
        raise SpecError(f"R must have the shape {expected} to go with P, not {reward_shape}")
    states = np.repeat(np.arange(count, dtype=INDEX), width)
    actions = np.tile(np.arange(width, dtype=INDEX), count)
    pairs_of_rows = [np.arange(action, count * width, width) for action in range(width)]
    return _StateActionPairs(count, states, actions, transitions, pairs_of_rows, rewards)


def _matrix_per_action(given: Matrix, name: str) -> tuple[Matrix, tuple[int, ...]]:
    """A list of matrices if there are three axes, and otherwise one array, with the shape."""
    is_list = isinstance(given, list | tuple) or getattr(given, "dtype", None) == np.dtype(object)
    if is_list and np.iterable(given) and any(np.ndim(m) == 2 for m in given if hasattr(m, "ndim")):
        matrices = [as_matrix(matrix, name) for matrix in given]
        if len(shapes := {matrix.shape for matrix in matrices}) > 1:
            raise SpecError(f"the matrices in {name} differ in shape: {sorted(shapes)}")
        return matrices, (len(matrices), *shapes.pop())
    whole = as_matrix(given, name)
    return list(whole) if whole.ndim == 3 else whole, whole.shape


def _by_pair(
    P: Matrix, R: Matrix, state_indices: object, action_indices: object
) -> _StateActionPairs:
    matrix, rewards = as_matrix(P, "P"), as_matrix(R, "R")
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise SpecError(f"with indices, P must have the shape (pairs, states), not {matrix.shape}")
    length, count = matrix.shape
    if count > limits.STATES:
        raise LimitError(f"P has more than the limit of {limits.STATES:,} states", limit="STATES")
    states = _indices(state_indices, length, count, "state_indices")
    actions = _indices(action_indices, length, limits.COLLECTION_SIZE, "action_indices")
    if rewards.shape not in ((length,), matrix.shape):
        expected = f"({length},) or {matrix.shape}"
        raise SpecError(f"R must have the shape {expected} to go with P, not {rewards.shape}")
    keys, pair_of_row = states * np.int64(limits.COLLECTION_SIZE) + actions, np.arange(length)
    if not (keys[1:] > keys[:-1]).all():
        order = np.argsort(keys, kind="stable")
        for at in np.flatnonzero(np.diff(keys[order]) == 0)[:1]:
            pair = f"state {states[order[at]]}, action {actions[order[at]]}"
            raise SpecError(f"rows {order[at]} and {order[at + 1]} are both for {pair}")
        states, actions, pair_of_row[order] = states[order], actions[order], np.arange(length)
        rewards = rewards[order] if rewards.ndim == 1 else rewards
    listed = rewards if rewards.ndim == 1 else [rewards]
    return _StateActionPairs(count, states, actions, [matrix], [pair_of_row], listed)


def _indices(given: object, length: int, limit: int, name: str) -> Array:
    indices = as_numbers(() if given is None else given, name)
    if indices.shape != (length,):
        raise SpecError(f"{name} must have one entry for each of the {length:,} rows of P")
    is_whole = (
        indices.dtype.kind in "iu" or (np.isfinite(1.0 * indices) & (indices == indices // 1)).all()
    )
    if not is_whole or indices.min() < 0 or indices.max() >= limit:
        raise SpecError(f"{name} must hold whole numbers from 0 to {limit - 1:,}")
    return indices.astype(INDEX)


def _available(
    pairs: _StateActionPairs, is_terminal: Array, unavailable: float
) -> _StateActionPairs:
    """Drops the pairs of terminal states, and those whose reward marks them as unavailable."""
    kept = ~is_terminal[pairs.states] if is_terminal.any() else np.ones(len(pairs.states), bool)
    rewards = pairs.rewards
    if not isinstance(rewards, list):
        kept &= rewards != unavailable
    if kept.all():
        return pairs
    number = np.where(kept, np.cumsum(kept) - 1, -1)
    return pairs._replace(
        states=pairs.states[kept],
        actions=pairs.actions[kept],
        pairs_of_rows=[number[rows] for rows in pairs.pairs_of_rows],
        rewards=rewards if isinstance(rewards, list) else rewards[kept],
    )


def _blocks(matrices: list[Matrix], pairs: _StateActionPairs) -> list[MatrixRows]:
    return list(map(MatrixRows, matrices, pairs.pairs_of_rows))


def _first_choices(pairs: _StateActionPairs, is_terminal: Array) -> Array:
    counts = np.bincount(pairs.states, minlength=pairs.state_count)
    for state in np.flatnonzero((counts == 0) & ~is_terminal)[:1]:
        hint = "if episodes end there, list it in terminal=[...]"
        raise SpecError(Diagnostic(f"state {state} has no available action", notes=(hint,)))
    return offsets(counts)


def _check_entries(
    rows: ProbabilityRows, successor: Array, count: int, name_of: Callable[[int], str]
) -> None:
    if largest(successor) >= count:
        raise SpecError("the sparse matrix P has a column index outside its shape")
    for choice in np.flatnonzero(~(rows.sums > 0))[:1].tolist():
        for at in range(rows.first[choice], rows.first[choice + 1]):
            if not (value := rows.floats.values[at]) > 0:
                step = f"from {name_of(choice)} to state {successor[at]}"
                raise SpecError(f"the probability of going {step} is {value}")
        hint = "mark an unavailable action by a reward of -inf, and an ending by terminal=[...]"
        message = f"the probabilities of {name_of(choice)} sum to 0, not 1"
        raise SpecError(Diagnostic(message, notes=(hint,)))


def _rewards(amounts: Array, sign: int, name_of: Callable[[int], str]) -> Numbers:
    for at in np.flatnonzero(~np.isfinite(amounts.astype(float, copy=False)))[:1].tolist():
        raise SpecError(f"the {'reward' if sign > 0 else 'cost'} of {name_of(at)} is {amounts[at]}")
    values, epsilon, exact = floats = ImportedFloats.of(amounts)
    if sign < 0:
        floats = ImportedFloats(0 - values, epsilon, None if exact is None else -exact)
    return floats.numbers()


class Arrays(NamedTuple):
    """Floats by state index. `R` and `final_reward` are rewards, even under `minimize cost`.

    The `absorbing` states loop on themselves, unpaid: those that are terminal or cannot be reached
    and, if any transition ends an episode, one more after the last index. `discount` is None for
    average reward. The indices are None in the Toolbox's layout.
    """

    P: Matrix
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
    """Gives a model's transition probabilities and mean rewards as arrays of floats.

    Args:
        model: The model.
        layout: "toolbox" gives `P[a][s, s']` and `R[s, a]`, where an unavailable action has the
            reward -inf. "pairs" gives QuantEcon's row for each pair of state and action.
        sparse: Whether P is made of SciPy's CSR matrices.

    Example:
        >>> arrays = mdpc.to_arrays(mdpc.load("specs/frozen_lake.mdp"), sparse=False)
        >>> arrays.P.shape, arrays.R.shape
        ((4, 16, 16), (16, 4))
    """
    from scipy.sparse import csr_matrix

    if layout not in ("toolbox", "pairs"):
        raise SpecError(f'the layout must be "toolbox" or "pairs", not {layout!r}')
    model.require_finite("export as arrays")
    model.objective.refuse_entropy("export as arrays")
    model.refuse_requirements("export as arrays")
    if model.hides_state:
        lost = Diagnostic("`observe` is left out, so a solver sees the state", severity="note")
        emit_warnings(model.replace(warnings=[lost]))
    if model.objective.must_end and EndComponentSummary.of(model).need_must_end(model):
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
