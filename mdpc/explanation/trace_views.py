"""A textbook algorithm's sweeps, as a document, JSON or CSV."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from mdpc.base.numbers.numerals import exact_text, from_python, json_float, to_float
from mdpc.explanation.documents import Block, Document, Section, Table
from mdpc.explanation.traces import Sweep, Trace
from mdpc.explanation.typesetting import exact_numeral, numeral
from mdpc.render.captions import describe
from mdpc.render.columns import counted
from mdpc.render.encoding import csv_row, dumps
from mdpc.solvers.tables import ByState

_MOST_STATES, _MOST_ROWS, _LAST_ROWS = 4, 21, 2
_MEASURES = ("change", "distance", "bound")
# A run that stops this many of its last changes away from the answer has not found it.
_ASTRAY = 1e6


def as_document(
    trace: Trace, states: list[int] | None = None, *, everything: bool = False
) -> Document:
    """With a column for each of the states, given by position."""
    model, is_rounds = trace.book.model, bool(trace.policies)
    acting = [at for at in model.states.order.tolist() if model.graph.choices(at)]
    if states is None:
        states = (
            acting
            if everything or len(acting) <= _MOST_STATES
            else sorted(acting)[: _MOST_STATES - 1]
        )
    deciding = [at for at in states if len(model.graph.choices(at)) > 1]
    heading = ["round" if is_rounds else "sweep"]
    heading += (f"π({name})" for name in model.states.names(deciding) if is_rounds)
    heading += (f"V({name})" for name in model.states.names(states))
    heading += (f"greedy({name})" for name in model.states.names(deciding))
    rows = [[*heading, *_MEASURES]]
    is_cut = not everything and len(trace) > _MOST_ROWS
    for sweep in [*trace[: _MOST_ROWS // 2 + 1], None, *trace[-_LAST_ROWS:]] if is_cut else trace:
        rows.append(
            ["…"] + [""] * (len(rows[0]) - 1)
            if sweep is None
            else _row(trace, sweep, states, deciding)
        )
    blocks: list[Block] = [Table(rows), _legend(trace), _ending(trace)]
    if is_cut or len(states) < len(acting):
        blocks.append("--all shows every sweep and state, and --state one of them.")
    how = "in fractions" if trace.mode == "exact" else "in floats"
    title = f"{trace.name.capitalize()}, {how}"
    return Document([Section("model", "", [describe(model)]), Section("sweeps", title, blocks)])


def _row(trace: Trace, sweep: Sweep, states: list[int], deciding: list[int]) -> list[str]:
    names = trace.book.model.states.names(deciding)
    taken = [sweep.policy[name] for name in names if trace.policies]
    values = sweep.V.vector
    return [
        str(sweep.number),
        *("(a mix)" if isinstance(action, dict) else str(action) for action in taken),
        *(_shown(values.item(at)) for at in states),
        *("" if (action := sweep.greedy_at(at)) is None else str(action) for at in deciding),
        *(_shown(getattr(sweep, measure)) for measure in _MEASURES),
    ]


def _shown(number: Fraction | float | None) -> str:
    if not isinstance(number, Fraction):
        return "" if number is None else numeral(number)
    exact = from_python(number)
    return numeral(exact) if exact_numeral(exact) else f"≈{numeral(exact)}"


def _legend(trace: Trace) -> str:
    objective = trace.book.model.objective
    goal = "the optimal values" if trace.book.policy is None else "the policy's values"
    text = f"change is the largest since the row before; distance is the true one, from {goal}"
    if objective.horizon is not None:
        return f"{text} at step 0. Sweep k holds the values with k decisions left."
    if objective.discount == 1:
        return f"{text}. At discount 1 nothing contracts, so there is no bound."
    formula = "max |TV − V| / (1 − γ)" if trace.policies else "γ / (1 − γ) times the change"
    return f"{text}; bound is {formula}, which the distance cannot exceed."


def _ending(trace: Trace) -> str:
    last, count = trace[-1], counted(len(trace) - 1, "improvement" if trace.policies else "sweep")
    if trace.book.model.objective.horizon is not None:
        return f"{'Reached step 0' if trace.converged else 'Stopped'} after {count}."
    if not trace.converged:
        return f"Stopped after {count}, before it had settled."
    ending = f"{'The policy is stable' if trace.policies else 'Settled'} after {count}."
    noise = 0 if trace.mode == "exact" else 1e-6 * max(abs(trace.V.vector.floats))
    slack = 0 if trace.policies else _ASTRAY * (last.change or 0)
    if last.bound is None and (last.distance or 0) > slack + noise:
        ending += " But these are not the true values: at discount 1 the algorithm can stop short."
    return ending


def _number(number: Fraction | float | None) -> dict[str, Any] | None:
    if isinstance(number, Fraction):
        exact = from_python(number)
        return {"value": to_float(exact), "exact": exact_text(exact)}
    return None if number is None else {"value": json_float(number)}


def _entries(table: ByState[Any], keys: Sequence[str | int] | None) -> dict[Any, Any]:
    return dict(table.items()) if keys is None else {key: table[key] for key in keys}


def as_json(trace: Trace, states: list[int] | None = None) -> Iterator[str]:
    model = trace.book.model
    keys = None if states is None else model.states.keys(states)
    facts = {
        "algorithm": trace.name,
        "mode": trace.mode,
        "objective": model.objective.noun,
        "converged": trace.converged,
    }
    yield dumps(facts)[:-1] + ',\n "sweeps": ['
    for sweep in trace:
        data = {
            "sweep": sweep.number,
            "v": {key: _number(value) for key, value in _entries(sweep.V, keys).items()},
            **({"policy": _entries(sweep.policy, keys)} if trace.policies else {}),
            "greedy": _entries(sweep.greedy, keys),
            **{measure: _number(getattr(sweep, measure)) for measure in _MEASURES},
        }
        yield "," * bool(sweep.number) + "\n  " + dumps(data, default=float)
    yield "]}\n"


def as_csv(trace: Trace, states: list[int] | None = None) -> Iterator[str]:
    """One row per sweep and state."""
    model = trace.book.model
    keys = None if states is None else model.states.keys(states)
    name = "cost" if model.objective.minimize else "value"
    yield csv_row(["sweep", "state", name, "greedy", *_MEASURES])
    for sweep in trace:
        measures = ["" if (x := getattr(sweep, name)) is None else float(x) for name in _MEASURES]
        values, greedy = _entries(sweep.V, keys), _entries(sweep.greedy, keys)
        for (key, value), action in zip(values.items(), greedy.values(), strict=True):
            yield csv_row([sweep.number, key, float(value), action, *measures])
