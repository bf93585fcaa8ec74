"""Results as tidy pandas tables."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mdpc.base.arguments import require
from mdpc.learning.learn import Learning
from mdpc.model.graph import entries_of_rows, row_of_entries
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.solvers.comparison import Comparison
from mdpc.solvers.solution import Solution
from mdpc.solvers.vectors import Exact
from mdpc.solvers.views.data import value_names
from mdpc.sweeps import views as sweeps
from mdpc.sweeps.sweep import Sweep
from mdpc.verification.verdict import Verdict

if TYPE_CHECKING:
    import pandas

Columns = dict[str, Any]


def to_dataframe(subject: object) -> "pandas.DataFrame":
    require("pandas", "plot", "a data frame")
    import pandas

    match subject:
        case Sweep():
            rows = [row for point in subject for row in sweeps.rows(point, subject.has_states)]
            return pandas.DataFrame(rows, columns=sweeps.heading(subject.names, subject.has_states))
        case Learning():
            return pandas.DataFrame(
                {"seed": run.seed, **point._asdict()} for run in subject.runs for point in run.curve
            )
        case Verdict(comparison=Comparison() as comparison):
            return pandas.DataFrame(_of_comparison(comparison))
        case Verdict():
            return pandas.DataFrame(subject.diagnoses, columns=["id", "message"])
        case Model():
            return pandas.DataFrame(_of_model(subject))
        case Solution():
            return pandas.DataFrame(_of_solution(subject))
    raise TypeError(f"a {type(subject).__name__} has no table")


def _rows(model: Model) -> tuple[Array, Array]:
    """By index, the position and the choice of each row. A terminal state has the choice -1."""
    order = model.states.order
    first, choices = entries_of_rows(model.graph.first_choice, order)
    counts = np.diff(first)
    positions = np.repeat(order, np.maximum(counts, 1))
    spread = np.full(len(positions), -1)
    spread[np.repeat(counts > 0, np.maximum(counts, 1))] = choices
    return positions, spread


def _at(entries: Any, places: Array, missing: Any) -> Array:
    known = np.asarray(entries, object if missing is None else None)
    return np.asarray(np.append(known, missing)[places])


def _keys(model: Model, positions: Array, choices: Array | None, own: Columns) -> Columns:
    """The state, a column for each of its variables, and the action; then the table's own."""
    states = model.states
    names = np.array(states.keys(np.arange(len(states))), object)
    keys: Columns = {"state": names[positions], "index": states.indices[positions]}
    columns = states.layout.columns(states.words[positions])
    for (variable, *_), values in zip(states.layout.slots, columns, strict=True):
        if variable.name and variable.length is None:
            is_taken = variable.name in (*keys, "action", *own)
            if variable.labels is not None:
                is_flag = variable.labels == ("false", "true")
                values = values.astype(bool) if is_flag else np.array(variable.labels)[values]
            keys[f"state_{variable.name}" if is_taken else variable.name] = values
    if choices is not None:
        keys["action"] = _at(
            model.actions, _at(model.action_of_choice.astype(int), choices, -1), None
        )
    return keys | own


def _of_solution(solution: Solution) -> Columns:
    model, q = solution.model, solution.Q.vector
    (positions, choices), (q_name, v_name) = _rows(model), value_names(model)
    own: Columns = {} if solution.step is None else {"step": solution.step}
    own[q_name] = _at(q.floats, choices, np.nan)
    if isinstance(q, Exact):
        own["exact"] = _at(list(map(q.item, range(len(q.numbers)))), choices, None)
    else:
        own |= {"lower": _at(q.lower, choices, np.nan), "upper": _at(q.upper, choices, np.nan)}
    own |= {
        v_name: solution.V.vector.floats[positions],
        "best": _at(solution.is_best, choices, False),
    }
    if solution.evaluated is None:
        own["chosen"] = (choices >= 0) & (solution.choices[positions] == choices)
    else:
        weights = np.zeros(model.graph.choice_count)
        weights[solution.evaluated.choices] = solution.evaluated.weights.rounded.values
        own["probability"] = _at(weights, choices, np.nan)
    return _keys(model, positions, choices, own)


def _of_comparison(comparison: Comparison) -> Columns:
    answer, table, per_action = comparison
    model, sign = answer.model, answer.model.objective.sign
    positions, choices = _rows(model)
    if per_action:
        positions, at = positions[choices >= 0], choices[choices >= 0]
    else:
        positions = at = model.states.order[~model.graph.is_terminal()[model.states.order]]
    given, exact = sign * table[at], (answer.Q if per_action else answer.V).vector.floats[at]
    error = np.subtract(given, exact, out=np.zeros(len(at)), where=given != exact)
    own = {"agent": given, "exact": exact, "error": error}
    return _keys(model, positions, at if per_action else None, own)


def _of_model(model: Model) -> Columns:
    """A row for each outcome. One that ends the episode has no next state."""
    _, choices = _rows(model)
    choices = choices[choices >= 0]
    outcomes = model.law.rows(choices)
    choices = choices[row_of_entries(outcomes.first)]
    names = model.states.keys(np.arange(model.state_count))
    own = {
        "probability": outcomes.probability,
        "reward": outcomes.reward,
        "next_state": _at(
            names, np.where(outcomes.ended, -1, outcomes.successor.astype(int)), None
        ),
    }
    return _keys(model, model.graph.owners()[choices], choices, own)
